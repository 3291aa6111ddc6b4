"""Expressions, and conditions that narrow the types of variables."""

import ast
import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

from worldwright.compiler.front._builder import Label, Unreachable, Val
from worldwright.compiler.front._frames import Star
from worldwright.compiler.front._operators import Operators
from worldwright.compiler.kinds import BoundMethod, full_name
from worldwright.compiler.models import BY_NAME, MODELS, REPLACEMENTS
from worldwright.compiler.reads import MISSING
from worldwright.compiler.source import assigned, constant_set, is_library, names_used
from worldwright.compiler.types import Form

OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge},
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_MOST_OPTIONAL_KEYWORDS = 2
_TYPE_TESTS = ("isinstance", "type", "callable", "hasattr", "defines", "is_fixed")


class Expressions(Operators):
    def evaluate(self, node: ast.expr) -> Val:
        if type(node) is ast.Name:
            return self.read_variable(node.id)
        if type(node) is ast.Constant:
            return self.constant(node.value)
        if (method := getattr(self, f"_{type(node).__name__}", None)) is None:
            self.leave(f"uses {type(node).__name__}, which is not compiled")
        path = self.path
        self.path += (node,)
        value = method(node)
        self.path = path
        return value

    # Variables

    def is_local(self, name: str) -> bool:
        definition = self.frame.definition
        return name in definition.locals or name in definition.captured or name in self.frame.renamed

    def is_cell(self, name: str) -> bool:
        return name in self.frame.definition.cells and name not in self.frame.renamed

    def read_variable(self, name: str) -> Val:
        if not self.is_local(name):
            if (found := self.ask("variable", self.frame.definition.home, name)) is MISSING:
                self.leave(f"reads `{name}`, which is not defined")
            return self.constant(found)
        value = self._held(name)
        return self.within(name, self.helper, "cell_value", value) if self.is_cell(name) else value

    def _held(self, name: str) -> Val:
        value = self.force(self.variables.get(key := self.frame.key(name), self.unset))
        if value.type[0].kind.form is Form.UNSET:
            reason = f"reads `{name}` before it has a value"
            self.leave(reason) if len(value.type) == 1 else self.leave_if(
                self.emit(f"icmp eq i64 {value.regs[0]}, 0"), reason
            )
            rest = value.type[1:]
            self.variables[key] = value = Val(rest, value.regs) if len(rest) > 1 else self.unbox(rest[0], value.regs[1])
        return value

    def write_variable(self, name: str, value: Val) -> None:
        if not self.is_local(name):
            self.outside(f"assigns to `{name}`, which all rows share. Keep it on the instance, as self.{name}")
        if self.is_cell(name):
            self.helper("set_cell", self._held(name), value)
        else:
            self.variables[self.frame.key(name)] = value if value is self.unset else Val(value.type, value.regs)

    def changed_by(self, node: Any) -> list[Hashable]:
        """The variables that may change while this statement or comprehension runs."""
        if not hasattr(node, "assigns"):
            node.assigns = sorted(assigned(node))
            node.yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
        keys = [self.frame.key(name) for name in node.assigns if not self.is_cell(name)]
        return keys + self.frame.consumer_assigns if node.yields else keys

    def mangled(self, name: str) -> str:
        owner = self.frame.definition.owner.lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    # Conditions

    def branch(self, node: ast.expr, yes: Label, no: Label) -> None:
        """Jump to one label or the other. Where a variable's type decides, it is narrowed on each side."""
        self.attempt(self.within, node, self._branch, node, yes, no)

    def _branch(self, node: ast.expr, yes: Label, no: Label) -> None:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.branch(node.operand, no, yes)
        if isinstance(node, ast.BoolOp):
            for operand in node.values[:-1]:
                more = Label()
                self.branch(operand, *((more, no) if isinstance(node.op, ast.And) else (yes, more)))
                self.land(more)
            return self.branch(node.values[-1], yes, no)
        if (
            isinstance(node, ast.Compare)
            and isinstance(node.left, ast.NamedExpr)
            and isinstance(node.ops[0], ast.Is | ast.IsNot)
        ):
            self.evaluate(node.left)
            return self._branch(_after_assignment(node), yes, no)
        name = _tested_name(node)
        if name and self.is_local(name) and not self.is_cell(name) and len((value := self._held(name)).type) > 1:

            def narrowed(one: Val) -> None:
                self.variables[self.frame.key(name)] = one
                self.test(self.evaluate(node), yes, no)

            return self.each_alternative(value, narrowed)
        return self.test(self.evaluate(node), yes, no)

    def _IfExp(self, node: ast.IfExp) -> Val:
        yes, no, done = Label(), Label(), Label()
        self.branch(node.test, yes, no)
        for label, side in ((yes, node.body), (no, node.orelse)):
            self.land(label)
            self.attempt(lambda side=side: self.jump(done, self.evaluate(side)))
        return self.landed(done)

    def _BoolOp(self, node: ast.BoolOp) -> Val:
        done = Label()

        def operand(part: ast.expr, more: Label) -> None:
            def decide(value: Val) -> None:
                if name and len(held.type) > 1 and isinstance(part, ast.Name):
                    self.variables[self.frame.key(name)] = value
                stop = Label()
                self.test(value, *((more, stop) if isinstance(node.op, ast.And) else (stop, more)))
                self.land(stop)
                is_flag = value.atom.kind.python is bool
                self.jump(done, self.constant(isinstance(node.op, ast.Or)) if is_flag else value)

            name = _tested_name(part)
            name = name if name and self.is_local(name) and not self.is_cell(name) else None
            if name and not isinstance(part, ast.Name) and not (isinstance(part, ast.Compare) and len(part.ops) > 1):
                stop = Label()
                self.branch(part, *((more, stop) if isinstance(node.op, ast.And) else (stop, more)))
                self.land(stop)
                return self.jump(done, self.constant(isinstance(node.op, ast.Or)))
            held = self.evaluate(part)
            return self.each_alternative(held, decide) if len(held.type) > 1 else decide(held)

        for part in node.values[:-1]:
            self.attempt(operand, part, more := Label())
            self.land(more)
        self.attempt(lambda: self.jump(done, self.evaluate(node.values[-1])))
        return self.landed(done)

    def _Compare(self, node: ast.Compare) -> Val:
        done = Label()

        def chain() -> None:
            left = self.evaluate(node.left)
            for op, part in zip(node.ops, node.comparators, strict=True):
                right = self.sequence(part) if isinstance(op, ast.In | ast.NotIn) else self.evaluate(part)
                result, left = self.within(part, self._compare_pair, op, left, right), right
                if part is not node.comparators[-1]:
                    self.test(result, more := Label(), stop := Label())
                    self.land(stop)
                    self.jump(done, result)
                    self.landed(more)
            self.jump(done, result)

        self.attempt(chain)
        return self.landed(done)

    def _compare_pair(self, op: ast.cmpop, left: Val, right: Val) -> Val:
        if type(op) in OPERATORS:
            return self.binary(OPERATORS[type(op)], left, right)
        result = self.identical(left, right) if isinstance(op, ast.Is | ast.IsNot) else self.contains(right, left)
        return self.negation(result) if isinstance(op, ast.IsNot | ast.NotIn) else result

    # Operators

    def _BinOp(self, node: ast.BinOp) -> Val:
        return self.binary(OPERATORS[type(node.op)], self.evaluate(node.left), self.evaluate(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Val:
        value = self.evaluate(node.operand)
        return self.negation(value) if isinstance(node.op, ast.Not) else self.unary(OPERATORS[type(node.op)], value)

    def _NamedExpr(self, node: ast.NamedExpr) -> Val:
        if self.frame.definition.name == "<genexpr>":
            self.leave("uses := in a generator expression. Use a list comprehension")
        self.write_variable(node.target.id, value := self.evaluate(node.value))
        return value

    def _Attribute(self, node: ast.Attribute) -> Val:
        base = node.value
        if isinstance(base, ast.Call) and isinstance(base.func, ast.Name) and base.func.id == "super":
            definition = self.frame.definition
            given = base.args or [ast.Name(name, ast.Load()) for name in ("__class__", *definition.positional[:1])]
            cls, *receiver = map(self.evaluate, given)
            if not receiver or not isinstance(self.known(cls), type):
                self.leave("calls super() outside a method")
            return self.inherited(self.known(cls), receiver[0], node.attr)
        return self.attribute(self.evaluate(base), self.mangled(node.attr))

    def _Subscript(self, node: ast.Subscript) -> Val:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> Val:
        parts = [self.evaluate(part) if part else self.constant(None) for part in (node.lower, node.upper, node.step)]
        return self.record(self.kind("model", MODELS[slice]), parts)

    # Displays

    def _items(self, nodes: list[ast.expr], evaluate: Callable[[ast.expr], Val]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(evaluate(node))
            elif (
                len((value := self.evaluate(node.value)).type) == 1
                and value.atom.is_flat
                and issubclass(value.atom.kind.python, tuple)
            ):
                items += self.fields(value)
            else:
                items.append(Star(self.within(node, self.helper, "indexable", value)))
        return items

    def sequence(self, node: ast.expr) -> Val:
        """A value that will only be read as a sequence, so that a list's display can be a tuple."""
        if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(part, ast.Starred) for part in node.elts):
            return self.make_tuple([self.evaluate(part) for part in node.elts])
        return self.evaluate(node)

    def _array_like(self, node: ast.expr) -> Val:
        """As `sequence`, at every depth."""
        if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(part, ast.Starred) for part in node.elts):
            return self.make_tuple([self._array_like(part) for part in node.elts])
        return self.evaluate(node)

    def _collect(self, maker: str, method: str, many: str, items: list[Any]) -> Val:
        made = self.helper(maker, self.constant(len(items)))
        for i, item in enumerate(items):
            self.within(i, self.call_method, made, *((many, item.items) if isinstance(item, Star) else (method, item)))
        return made

    def _Tuple(self, node: ast.Tuple) -> Val:
        items = self._items(node.elts, self.evaluate)
        if not any(isinstance(item, Star) for item in items):
            return self.make_tuple(items)
        return self.call_function(tuple, [self._collect("new_list", "append", "extend", items)], {})

    def _List(self, node: ast.List) -> Val:
        items = self._items(node.elts, self.evaluate)
        if any(isinstance(item, Star) for item in items):
            return self._collect("new_list", "append", "extend", items)
        return self.helper("list_of", self.make_tuple(items))

    def _Set(self, node: ast.Set) -> Val:
        frozen = len(node.elts) > 2 and self._frozen(node)
        return self._collect(
            "new_set", "add", "update", [Star(frozen)] if frozen else self._items(node.elts, self.evaluate)
        )

    def _frozen(self, node: ast.Set) -> Val | None:
        """The frozen set that CPython keeps for a display of literals, which decides the order."""
        if not all(_is_literal(part) for part in node.elts):
            return None
        items = tuple(self.known(self.evaluate(part)) for part in node.elts)
        return self.constant(self.ask("call", constant_set, self.frame.definition.home, items))

    def _Dict(self, node: ast.Dict) -> Val:
        made = self.helper("new_dict", self.constant(len(node.keys)))
        distinct = len({key.value for key in node.keys if isinstance(key, ast.Constant)}) == len(node.keys)
        for key, value in zip(node.keys, node.values, strict=True):
            given = [self.evaluate(part) for part in (key, value) if part]
            self.within(
                value, self.call_method, made, "_add" if distinct else "__setitem__" if key else "update", *given
            )
        return made

    def _ListComp(self, node: ast.ListComp) -> Val:
        return self._comprehension(node, "new_list", "append", [node.elt])

    def _SetComp(self, node: ast.SetComp) -> Val:
        return self._comprehension(node, "new_set", "add", [node.elt])

    def _DictComp(self, node: ast.DictComp) -> Val:
        return self._comprehension(node, "new_dict", "__setitem__", [node.key, node.value])

    def _comprehension(self, node: Any, maker: str, method: str, parts: list[ast.expr]) -> Val:
        frame, outermost = self.frame, self.iterable(node.generators[0].iter)
        is_whole = maker == "new_list" and not node.generators[0].ifs
        room = self.within("room", self.helper, "room_for", outermost) if is_whole else self.constant(4)
        made, outer, assigns = self.helper(maker, room), frame.renamed, self.changed_by(node)
        identity = self.instance.paths[self.path]
        frame.renamed = outer | {name: (identity, name) for c in node.generators for name in assigned(c.target)}

        def loop(clauses: list[ast.comprehension], source: Val) -> None:
            def body(item: Val) -> None:
                skip = Label()
                self.attempt(turn, item, skip)
                self.jump(skip)
                self.land(skip)

            def turn(item: Val, skip: Label) -> None:
                self.assign(clauses[0].target, item)
                for test in clauses[0].ifs:
                    self.branch(test, kept := Label(), skip)
                    self.landed(kept)
                if clauses[1:]:
                    loop(clauses[1:], self.iterable(clauses[1].iter))
                else:
                    self.call_method(made, method, *map(self.evaluate, parts))

            self.within(clauses[0], self.iterate, source, body, assigns)

        try:
            loop(node.generators, outermost)
        finally:
            frame.renamed = outer
        if self.block is None:
            raise Unreachable
        self.variables = {k: v for k, v in self.variables.items() if k[0] != identity}  # type: ignore[index]
        return made

    def _JoinedStr(self, node: ast.JoinedStr) -> Val:
        parts = [self.evaluate(part) for part in node.values]
        return self.fold_strings(lambda *texts: "".join(texts), parts) or self.helper(
            "concatenated", self.make_tuple(parts)
        )

    def _FormattedValue(self, node: ast.FormattedValue) -> Val:
        value = self.evaluate(node.value)
        if node.conversion >= 0:
            value = self.call_function({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], [value], {})
        return self.call_function(
            format, [value, self.evaluate(node.format_spec) if node.format_spec else self.constant("")], {}
        )

    # Functions

    def closure(self, node: Any) -> tuple[Any, list[Val]]:
        """The definition of a nested function, and the variables that it captures."""
        if not hasattr(node, "uses"):
            node.uses = names_used(node)
        captured = tuple(name for name in node.uses if self.is_local(name))
        if isinstance(node, ast.GeneratorExp):
            own = {name for clause in node.generators for name in assigned(clause.target)}
            inner = [node.elt, *node.generators[0].ifs, *node.generators[1:]]
            captured = tuple(name for name in captured if name not in own and any(name in names_used(x) for x in inner))
        question = (
            self.frame.definition,
            node.lineno,
            node.col_offset,
            captured,
            tuple(filter(self.is_cell, captured)),
        )
        definition = self.solver.nested(*question)
        return definition, [self._held(name) for name in captured]

    def _Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Val:
        defaults = [self.evaluate(part) for part in (*node.args.defaults, *node.args.kw_defaults) if part]
        definition, captured = self.closure(node)
        kind = self.kinds.closure(definition) if definition.is_library else self.kind("closure", definition)
        return self.record(kind, [*captured, *defaults])

    def _GeneratorExp(self, node: ast.GeneratorExp, token: bool = True) -> Val:
        outermost = self.iterable(node.generators[0].iter)
        definition, captured = self.closure(node)
        made = self.record(self.kinds.generator(definition), [self.constant(None), *captured, outermost])
        return self.with_token(made) if token and not self.frame.definition.is_library else made

    def iterable(self, node: ast.expr) -> Val:
        """A value that is iterated over at once, and only once."""
        if isinstance(node, ast.Call | ast.GeneratorExp):
            return self.within(node, self._Call if isinstance(node, ast.Call) else self._GeneratorExp, node, False)
        return (isinstance(node, ast.Set) and self._frozen(node)) or self.sequence(node)

    def _Call(self, node: ast.Call, token: bool = True) -> Val:
        callee = self.evaluate(node.func)
        evaluate = self._way_to_pass(callee)
        others = self.evaluate if evaluate == self.iterable else evaluate
        arguments = [*self._items(node.args[:1], evaluate), *self._items(node.args[1:], others)]
        given = [(each.arg, (others if each.arg else self.evaluate)(each.value)) for each in node.keywords]
        result = self._call_with(callee, arguments, {k: x for k, x in given if k}, [x for k, x in given if not k])
        return self.with_token(result) if token and not self.frame.definition.is_library else result

    def _way_to_pass(self, callee: Val) -> Callable[[ast.expr], Val]:
        kind = callee.type[0].kind
        function = (
            kind.value if len(callee.type) == 1 and (kind.form is Form.SINGLE or kind.methods is BoundMethod) else None
        )
        function = REPLACEMENTS.get(id(function)) or BY_NAME.get(full_name(function)) or function
        if kind.form is Form.SINGLE and "__call__" in vars(kind.methods):
            function = vars(kind.methods)["__call__"]
        if is_library(function) and function.__globals__.get("TAKES_ARRAY_LIKES"):  # type: ignore[union-attr]
            return self._array_like
        return self.iterable if getattr(function, "consumes", False) else self.evaluate

    def _call_with(self, callee: Val, arguments: list[Any], keywords: dict[str, Val], mappings: list[Val]) -> Val:
        """A call that is also given `**` of each mapping."""
        if not mappings:
            return self.call(callee, arguments, keywords)

        def go_on(more: dict[str, Val]) -> Val:
            if more.keys() & keywords.keys():
                self.leave("passes a keyword twice")
            return self.within(tuple(more), self._call_with, callee, arguments, keywords | more, mappings[1:])

        def spread(mapping: Val) -> Val:
            atom = mapping.atom
            if atom.kind.methods is MODELS["kwargs"]:
                return go_on(dict(zip(atom.kind.value, self.fields(mapping), strict=True)))
            if atom.kind.python is not dict:
                self.leave(f"passes ** of {self.describe(mapping)}")
            labels = [name for name in atom.detail.names(self.instance) if isinstance(name, tuple)]
            names = [label[1] for label in labels if atom.detail[label].read(self.instance)]
            return self._present(mapping, names, {}, len(names) <= _MOST_OPTIONAL_KEYWORDS, go_on)

        return self.split(mappings[0], spread)

    def _present(
        self,
        mapping: Val,
        names: list[str],
        found: dict[str, Val],
        optional: bool,
        go_on: Callable[[dict[str, Val]], Val],
    ) -> Val:
        """`go_on` with a dict's entries. If they are `optional`, it is compiled for each set that may be there."""
        if not names:
            self.helper("of_length", mapping, self.constant(len(found)), self.constant(True))
            return go_on(found)
        key, has, lacks, done = self.constant(names[0]), Label(), Label(), Label()
        self.test(self.within(names[0], self.contains, mapping, key), has, lacks)

        def side(more: dict[str, Val]) -> None:
            self.jump(done, self._present(mapping, names[1:], found | more, optional, go_on))

        self.land(has)
        self.attempt(lambda: side({names[0]: self.within(names[0], self.item, mapping, key)}))
        self.land(lacks)
        self.attempt(lambda: side({}) if optional else self.leave("passes ** of a dict whose keys vary"))
        return self.landed(done)

    def _Yield(self, node: ast.Yield) -> Val:
        assert self.frame.on_yield
        self.frame.on_yield(self.evaluate(node.value) if node.value else self.constant(None))
        if self.block is None:
            raise Unreachable
        return self.constant(None)

    def _YieldFrom(self, node: ast.YieldFrom) -> Val:
        assert self.frame.on_yield
        self.iterate(self.iterable(node.value), self.frame.on_yield, self.frame.consumer_assigns)
        if self.block is None:
            raise Unreachable
        return self.unset  # a generator's return value is not compiled, so using it leaves


def _tested_name(node: ast.expr) -> str | None:
    """The variable whose type may decide a condition."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        return _tested_name(node.left)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _TYPE_TESTS and node.args:
        return node.args[0].id if isinstance(node.args[0], ast.Name) else None
    return node.id if isinstance(node, ast.Name) else None


@functools.cache
def _after_assignment(node: Any) -> ast.Compare:
    """`(x := ...) is y` as `x is y`, so that x can be narrowed."""
    return ast.Compare(ast.Name(node.left.target.id, ast.Load()), node.ops, node.comparators)


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
