"""Statements."""

import ast
import contextlib
import operator
from collections.abc import Callable
from typing import Any

from worldwright.compiler.front._builder import Label, Val
from worldwright.compiler.front._expressions import OPERATORS, Expressions
from worldwright.compiler.front._memory import NOT_CONSTANT
from worldwright.compiler.instances import Place
from worldwright.compiler.models import MODELS


class Statements(Expressions):
    def run(self, body: list[ast.stmt]) -> None:
        for node in body:
            if self.block is None:
                return
            self.attempt(self._statement, node)

    def _statement(self, node: ast.stmt) -> None:
        if self.frame.definition.has_place:
            self.place = Place(self.frame.definition.file, node.lineno)
        self.path += (node,)
        if (method := getattr(self, f"_do_{type(node).__name__}", None)) is None:
            self.leave(f"uses {type(node).__name__}, which is not compiled")
        method(node)

    def _do_Pass(self, node: ast.stmt) -> None:
        pass

    _do_Global = _do_Nonlocal = _do_Pass

    def _do_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.evaluate(node.value)

    def _do_Return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else self.constant(None)
        self.jump(self.frame.returns, self.constant(None) if self.frame.on_yield else value)

    def _do_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            self.leave("decorates a function within a function, which is not compiled")
        self.write_variable(node.name, self._Lambda(node))

    def _do_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, first = self._module(alias.name), alias.name.partition(".")[0]
            self.write_variable(alias.asname or first, module if alias.asname else self._module(first))

    def _do_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module("." * node.level + (node.module or ""))
        for alias in node.names:
            self.write_variable(alias.asname or alias.name, self.attribute(module, alias.name))

    def _module(self, name: str) -> Val:
        if (module := self.ask("module", name, self.frame.definition.home)) is None:
            self.leave(f"imports {name}, which has not been imported yet. Import it at the top of the file")
        return self.constant(module)

    # Assignment

    def _do_Assign(self, node: ast.Assign) -> None:
        unpacked = all(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
        value = self.sequence(node.value) if unpacked else self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def assign(self, target: ast.expr, value: Val) -> None:
        if isinstance(target, ast.Name):
            self.write_variable(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), self.mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            self.within(
                target, self.call_method, self.evaluate(target.value), "__setitem__", self.evaluate(target.slice), value
            )
        elif isinstance(target, ast.Tuple | ast.List):
            values = self.within(target, self.unpack_around, value, target.elts, ast.Starred)
            for part, item in zip(target.elts, values, strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def unpack_around(self, value: Val, parts: list[Any], star: type) -> list[Val]:
        """A value for each part. One of them may be a star, which takes a list of the rest."""
        at = next((i for i, part in enumerate(parts) if isinstance(part, star)), None)
        if at is None:
            return self.unpack(value, len(parts))
        after = len(parts) - at - 1

        def spread(one: Val) -> Val:
            sequence = self.helper("at_least", one, self.constant(len(parts) - 1))
            indices = [*range(at), slice(at, -after or None), *range(-after, 0)]
            items = [self.within(i, self.item, sequence, self.constant(index)) for i, index in enumerate(indices)]
            if not (
                items[at].atom.is_flat and items[at].atom.kind is self.kinds.tuple and self.frame.definition.is_library
            ):
                items[at] = self.call_function(list, [items[at]], {})
            return self.make_tuple(items)

        return self.fields(self.split(value, spread))

    def _do_AugAssign(self, node: ast.AugAssign) -> None:
        target, op = node.target, OPERATORS[type(node.op)]

        def updated(old: Val) -> Val:
            return self.within("update", self.binary, op, old, self.evaluate(node.value), True)

        if isinstance(target, ast.Name):
            self.write_variable(target.id, updated(self.read_variable(target.id)))
        elif isinstance(target, ast.Attribute):
            owner, name = self.evaluate(target.value), self.mangled(target.attr)
            self.set_attribute(owner, name, updated(self.attribute(owner, name)))
        else:
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.call_method(owner, "__setitem__", index, updated(self.item(owner, index)))

    def _do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.within(
                    target, self.call_method, self.evaluate(target.value), "__delitem__", self.evaluate(target.slice)
                )
            elif isinstance(target, ast.Attribute) or (isinstance(target, ast.Name) and not self.is_cell(target.id)):
                self.assign(target, self.unset)
            else:
                self.leave("deletes something in a way that is not compiled")

    # Control

    def _do_If(self, node: ast.If) -> None:
        yes, no, done = Label(), Label(), Label()
        self.branch(node.test, yes, no)
        for label, body in ((yes, node.body), (no, node.orelse)):
            self.land(label)
            self.run(body)
            self.jump(done)
        self.land(done)

    def _turn(self, body: list[ast.stmt], leave: Label) -> None:
        """One turn of a loop, from which `break` jumps to `leave`."""
        self.frame.loops.append((leave, again := Label()))
        self.run(body)
        self.frame.loops.pop()
        self.jump(again)
        self.land(again)

    def _do_While(self, node: ast.While) -> None:
        done, finished = Label(), Label()

        def turn() -> None:
            self.branch(node.test, going := Label(), finished)
            self.land(going)
            self._turn(node.body, done)

        self.loop(self.changed_by(node), turn, user=not self.frame.definition.wraps)
        self.land(finished)
        self.run(node.orelse)
        self.jump(done)
        self.land(done)

    def _do_For(self, node: ast.For) -> None:
        done = Label()

        def turn(item: Val) -> None:
            self.attempt(self.assign, node.target, item)
            if self.block and self.frame.definition.has_place:
                self.effects += 1  # so that the loop burns fuel, and Ctrl-C is heard
            self._turn(node.body, done)

        self.attempt(self.iterate, self.iterable(node.iter), turn, self.changed_by(node))
        self.run(node.orelse)
        self.jump(done)
        self.land(done)

    def _do_Break(self, node: ast.Break) -> None:
        self.jump(self.frame.loops[-1][0])

    def _do_Continue(self, node: ast.Continue) -> None:
        self.jump(self.frame.loops[-1][1])

    # Exceptions. Only their classes are compiled: one that no `except` takes leaves, and Python raises it in full.

    def _do_Assert(self, node: ast.Assert) -> None:
        if __debug__:
            self.branch(node.test, holds := Label(), fails := Label())
            self.land(fails)
            self.attempt(self.throw, AssertionError)
            self.land(holds)

    def _do_Raise(self, node: ast.Raise) -> None:
        if node.exc is None and self.frame.caught:
            self.propagate(self.emit(f"trunc i64 {self.reg(self.frame.caught)} to i32"))
        named = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        cls = self.known(self.evaluate(named)) if named else None
        if isinstance(cls, type) and issubclass(cls, BaseException):
            self.throw(cls)
        self.leave("raises an exception")

    def _do_Try(self, node: ast.Try) -> None:
        if node.finalbody:
            self._finally(lambda: self._try(node), lambda: self.run(node.finalbody), node)
        else:
            self._try(node)

    def _try(self, node: ast.Try) -> None:
        frame, raised, done = self.frame, Label(), Label()
        outer, frame.handler = frame.handler, raised if node.handlers else frame.handler
        self.run(node.body)
        frame.handler = outer
        self.run(node.orelse)
        self.jump(done)
        status = self.land(raised)
        for handler in node.handlers:
            self.attempt(self._handle, handler, status, done, rest := Label())
            self.land(rest)
        self.attempt(lambda: self.propagate(self.emit(f"trunc i64 {self.reg(status)} to i32")))
        self.land(done)

    def _handle(self, handler: ast.ExceptHandler, status: Val, done: Label, rest: Label) -> None:
        classes = self.known(self.evaluate(handler.type)) if handler.type else BaseException
        if classes is NOT_CONSTANT:
            self.leave("catches exceptions whose classes are not constants")
        number = self.emit(f"and i64 {self.reg(status)}, 63")
        bit = self.emit(f"trunc i64 {self.emit(f'lshr i64 <catches {self.solver.catches[classes]}>, {number}')} to i1")
        self.test(self.flag(bit), caught := Label(), rest)
        self.land(caught)
        if handler.name:
            self.write_variable(handler.name, self.unset)
        outer, self.frame.caught = self.frame.caught, status
        self.run(handler.body)
        self.frame.caught = outer
        self.jump(done)

    def _finally(
        self, body: Callable[[], None], cleanup: Callable[[], Any], node: ast.stmt, raises: bool = True
    ) -> None:
        """`cleanup` on every way out of `body`. Unless it `raises`, an exception leaves instead."""
        frame = self.frame
        if (
            frame.on_yield
            and not frame.always_resumed
            and any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
        ):
            self.leave("yields within `with` or `finally`, which is not compiled")
        returns, loops, handler = frame.returns, frame.loops, frame.handler
        frame.returns, frame.loops, frame.handler = Label(), [(Label(), Label())], Label()
        self.attempt(body)
        self.jump(ordinary := Label())
        done, raised = Label(), frame.handler
        ways = [
            (frame.returns, returns),
            (ordinary, done),
            *zip(frame.loops[0], loops[-1] if loops else (), strict=False),
        ]
        frame.returns, frame.loops, frame.handler = returns, loops, handler
        for i, (inner, outer) in enumerate(ways):
            value = self.land(inner)
            self.attempt(self.within, i, cleanup)
            self.jump(outer, value)
        status = self.land(raised)
        self.attempt(lambda: self.within("raised", cleanup) if raises else self.leave("raises an exception in `with`"))
        self.attempt(lambda: self.propagate(self.emit(f"trunc i64 {self.reg(status)} to i32")))
        self.land(done)

    def _do_With(self, node: ast.With, first: int = 0) -> None:
        if first == len(node.items):
            return self.run(node.body)
        item, nothing = node.items[first], self.constant(None)
        if (
            isinstance(call := item.context_expr, ast.Call)
            and self.known(self.evaluate(call.func)) is contextlib.suppress
        ):
            rest: list[Any] = (
                [ast.copy_location(ast.With(node.items[first + 1 :], node.body), node)]
                if node.items[first + 1 :]
                else node.body
            )
            return self._try(ast.Try(rest, [ast.ExceptHandler(cls, None, []) for cls in call.args], [], []))
        manager = self.evaluate(item.context_expr)
        if all(atom.kind.methods is MODELS["generator context"] for atom in manager.type):
            return self._around(self.attribute(manager, "generator"), node, first)
        entered = self.within(item, self.call_method, manager, "__enter__")
        if item.optional_vars:
            self.assign(item.optional_vars, entered)
        return self._finally(
            lambda: self._do_With(node, first + 1),
            lambda: self.within(item, self.call_method, manager, "__exit__", nothing, nothing, nothing),
            node,
            raises=False,
        )

    def _around(self, generator: Val, node: ast.With, first: int) -> None:
        """The rest of a `with`, in place of the `yield` of a function under `contextmanager`."""
        if any(isinstance(part, ast.Return | ast.Break | ast.Continue | ast.Yield) for part in ast.walk(node)):
            self.leave("jumps out of a `with` whose manager is a generator, which is not compiled")

        def body(entered: Val) -> None:
            frame, target = self.frame, node.items[first].optional_vars
            handler, frame.handler = frame.handler, Label()
            self.attempt(self.assign, target, entered) if target else None
            self.attempt(self._do_With, node, first + 1)
            self.jump(done := Label())
            self.land(frame.handler)
            self.attempt(self.leave, "raises an exception in `with`")
            frame.handler = handler
            self.land(done)

        self.within(node.items[first], self.run_generator, generator, body, self.changed_by(node), True)

    # Pattern matching

    def _do_Match(self, node: ast.Match) -> None:
        subject, done = self.evaluate(node.subject), Label()

        def case(branch: ast.match_case, rest: Label) -> None:
            self._match(branch.pattern, subject, rest)
            if branch.guard:
                self.branch(branch.guard, holds := Label(), rest)
                self.land(holds)
            self.run(branch.body)
            self.jump(done)

        for branch in node.cases:
            self.attempt(case, branch, rest := Label())
            self.land(rest)
        self.jump(done)
        self.land(done)

    def _require(self, condition: Val, rest: Label) -> None:
        self.test(condition, holds := Label(), rest)
        self.landed(holds)

    def _match(self, pattern: ast.pattern, value: Val, rest: Label) -> None:
        """Go on where `value` matches, and jump to `rest` where it does not."""
        if len(value.type) > 1 and not (isinstance(pattern, ast.MatchAs) and not pattern.pattern):
            self.split(value, lambda one: self._match(pattern, one, rest))
        else:
            self.within(pattern, self._match_one, pattern, value, rest)

    def _match_one(self, pattern: ast.pattern, value: Val, rest: Label) -> None:
        match pattern:
            case ast.MatchValue(node):
                self._require(self.binary(operator.eq, value, self.evaluate(node)), rest)
            case ast.MatchSingleton(constant):
                self._require(self.identical(value, self.constant(constant)), rest)
            case ast.MatchAs(inner, name):
                if inner:
                    self._match(inner, value, rest)
                if name:
                    self.write_variable(name, value)
            case ast.MatchStar(name):
                self._match(ast.MatchAs(None, name), value, rest) if name else None
            case ast.MatchOr(options):
                matched = Label()
                for option in options:
                    self.attempt(self._match, option, value, other := Label())
                    self.jump(matched)
                    self.land(other)
                self.jump(rest)
                self.landed(matched)
            case ast.MatchSequence(parts):
                starred = any(isinstance(part, ast.MatchStar) for part in parts)
                self._require(
                    self.helper("fits_sequence", value, self.constant(len(parts)), self.constant(starred)), rest
                )
                for part, item in zip(parts, self.unpack_around(value, parts, ast.MatchStar), strict=True):
                    self._match(part, item, rest)
            case ast.MatchMapping(keys, parts, None):
                self._require(self.call_function(isinstance, [value, self.constant(dict)], {}), rest)
                for key, part in zip(map(self.evaluate, keys), parts, strict=True):
                    self._require(self.within(part, self.contains, value, key), rest)
                    self._match(part, self.within(part, self.item, value, key), rest)
            case ast.MatchClass(node, parts, names, named_parts):
                self._require(self.call_function(isinstance, [value, cls := self.evaluate(node)], {}), rest)
                in_order = self.known(self.attribute(cls, "__match_args__", self.constant((None,))))[: len(parts)]
                if len(in_order) < len(parts):
                    self.leave("matches more attributes than its class names")
                for name, part in zip([*in_order, *names], [*parts, *named_parts], strict=True):
                    self._match(part, self.within(name, self.attribute, value, name) if name else value, rest)
            case _:
                self.leave("uses a pattern that is not compiled")
