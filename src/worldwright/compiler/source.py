"""Reading source: from a live function to its syntax, and which names it binds and captures."""

import ast
import dataclasses
import functools
import linecache
import sys
import types
from collections.abc import Iterator
from typing import Any

FunctionNode = ast.FunctionDef | ast.Lambda
_NESTED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)


class NoSource(Exception):
    """A function's source cannot be found, or is not what the function was made from."""


@dataclasses.dataclass(eq=False)
class Definition:
    """A function as the front end needs it."""

    node: FunctionNode
    file: str
    text: str  # of the file
    owner: str  # the class whose private names it spells, or ""
    home: Any  # the live function that it is, or that it is nested in. Outer names are looked up there.
    is_closure: bool = False  # if so, its defaults and the variables that it closes over come with each call
    captured: tuple[str, ...] = ()  # the outer variables that it is given, before its own parameters
    captured_cells: frozenset[str] = frozenset()  # those of them that come in a cell

    def __post_init__(self) -> None:
        arguments, self.name = self.node.args, getattr(self.node, "name", "<lambda>")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(self.node.body), self.node.body)]
            if isinstance(self.node, ast.Lambda)
            else self.node.body
        )
        self.positional = [p.arg for p in (*arguments.posonlyargs, *arguments.args)]
        self.keyword_only = [p.arg for p in arguments.kwonlyargs]
        self.rest, self.keywords = (p.arg if p else "" for p in (arguments.vararg, arguments.kwarg))
        self.parameters = [*self.positional, *self.keyword_only, *filter(None, [self.rest, self.keywords])]
        self.with_default = self.positional[len(self.positional) - len(arguments.defaults) :]
        self.with_default += [p.arg for p, x in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if x]
        self.is_library = is_library(self.home)
        package = str(self.home.__globals__.get("__name__")).partition(".")[0]
        self.has_place = (
            not self.is_library and package not in sys.stdlib_module_names
        )  # a line that a message may name
        self.is_numpy = self.is_library and ".numpy." in self.home.__globals__["__name__"]
        self.wraps = self.is_library and self.home.__globals__.get("WRAPS_INTEGERS", False)
        self.marks = vars(self.home) if self.is_library and not self.is_closure else {}
        self.inline = self.marks.get("inline", self.is_library and self.is_closure)
        annotated = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs) if self.is_library else ()
        self.annotations = {p.arg: getattr(p.annotation, "id", "") for p in annotated}
        own = list(_own_nodes(self.body))
        self.is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own)
        self.declared_global = {name for node in own if isinstance(node, ast.Global) for name in node.names}
        outer = {name for node in own if isinstance(node, ast.Nonlocal) for name in node.names}
        self.locals = (set(self.parameters) | assigned(self.body)) - outer - self.declared_global
        nests = any(isinstance(node, _NESTED) for node in own)
        self.cells = (_rebound_after_capture(self, own) if nests else set()) | self.captured_cells

    def __repr__(self) -> str:
        return self.name

    def nested(self, line: int, column: int, captured: tuple[str, ...], cells: tuple[str, ...]) -> "Definition":
        """The function, lambda or generator expression that starts at this place in this one."""
        node: Any = self._nested[line, column]
        node = generator_function(node) if isinstance(node, ast.GeneratorExp) else node
        return Definition(node, self.file, self.text, self.owner, self.home, True, captured, frozenset(cells))

    @functools.cached_property
    def _nested(self) -> dict[tuple[int, int], ast.AST]:
        return {(n.lineno, n.col_offset): n for part in self.body for n in ast.walk(part) if isinstance(n, _NESTED)}

    def code(self) -> types.CodeType | None:
        """Python's code for it."""
        first = min(part.lineno for part in (self.node, *getattr(self.node, "decorator_list", ())))
        found = [c for c in _codes(self.home.__code__) if (c.co_firstlineno, c.co_name) == (first, self.name)]
        return next((code for code in found if len(found) == 1 or _spans(self.node, code)), None)


def constant_set(function: types.FunctionType, items: tuple[Any, ...]) -> frozenset[Any]:
    """The frozen set of these items among a function's constants."""
    constants = (each for code in _codes(function.__code__) for each in code.co_consts if type(each) is frozenset)
    return next(
        (each for each in constants if sorted(map(repr, each)) == sorted(map(repr, set(items)))), frozenset(items)
    )


def is_library(function: Any) -> bool:
    return bool(getattr(function, "__globals__", {}).get("TRUSTED_BY_COMPILER"))


def assigned(body: list[ast.stmt] | ast.AST) -> set[str]:
    """The names that these statements bind in their own scope."""
    return {name for name, _ in _bindings(body if isinstance(body, list) else [body])}


def _bindings(body: list[Any]) -> Iterator[tuple[str, Any]]:
    for node in _own_nodes(body):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, node
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0], node
        elif name := not isinstance(node, ast.Name) and getattr(node, "name", None):
            yield name, node


def _own_nodes(body: list[Any]) -> Iterator[ast.AST]:
    """The nodes that run in this scope. A comprehension's targets are its own."""
    stack = list(body)
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, (*_NESTED, ast.ClassDef)):
            stack += ast.iter_child_nodes(node)


def names_used(node: ast.AST) -> list[str]:
    """The names that a nested function may take from outside, in order."""
    used = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
    if isinstance(node, FunctionNode):
        outer = {name for n in ast.walk(node) if isinstance(n, ast.Nonlocal) for name in n.names}
        own = {p.arg for p in ast.walk(node.args) if isinstance(p, ast.arg)} | assigned(node.body)
        used = (used - own) | outer
    return sorted(used)


def _rebound_after_capture(definition: Definition, own: list[ast.AST]) -> set[str]:
    """The variables that must live in a cell, because a nested function could see them change."""
    used_at_once = {id(x) for n in own if isinstance(n, ast.Call) for x in (*n.args, *(k.value for k in n.keywords))}
    used_at_once |= {id(n.iter) for n in own if isinstance(n, ast.For | ast.comprehension)}
    loops = [n for n in own if isinstance(n, ast.For | ast.While)]
    bindings, cells = list(_bindings(definition.body)), set()
    for nested in own:
        if isinstance(nested, _NESTED):
            cells |= {name for n in ast.walk(nested) if isinstance(n, ast.Nonlocal) for name in n.names}
        if isinstance(nested, _NESTED) and id(nested) not in used_at_once:
            around = [loop.lineno for loop in loops if loop.lineno <= nested.lineno <= (loop.end_lineno or 0)]
            since, used = min([nested.lineno + isinstance(nested, ast.expr), *around]), names_used(nested)
            cells |= {name for name, node in bindings if name in used and node.lineno >= since}
    return cells & definition.locals


def generator_function(node: ast.GeneratorExp) -> ast.FunctionDef:
    """A generator expression as a function of its outermost iterable."""
    function: Any = ast.parse("def genexpr(outermost): pass").body[0]
    function.args.args[0].arg, function.name = ".0", "<genexpr>"
    function.body = comprehension_loops(node.generators, ast.Expr(ast.Yield(node.elt)), node)
    return ast.copy_location(function, node)


def comprehension_loops(clauses: list[ast.comprehension], innermost: ast.stmt, at: ast.expr) -> list[ast.stmt]:
    """The loops that a comprehension stands for. The outermost is over the variable ".0"."""
    body = ast.copy_location(innermost, at)
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = ast.copy_location(ast.If(test, [body], []), test)
        source = ast.Name(".0", ast.Load()) if clause is clauses[0] else clause.iter
        body = ast.copy_location(ast.For(clause.target, source, [body], []), at)
    return [ast.fix_missing_locations(body)]


def definition_of(function: types.FunctionType, captured: bool = False) -> Definition:
    """With `captured`, its closure and defaults are not constants, but come with each call."""
    code = function.__code__
    text = _library_text(code.co_filename) if is_library(function) else _text(code.co_filename, function.__globals__)
    candidates = _functions(text).get((code.co_firstlineno, code.co_name), []) if text else []
    if len(candidates) > 1:  # lambdas on one line: take the smallest whose body holds every instruction
        candidates = [pair for pair in candidates if _spans(pair[0], code)][-1:]
    if not candidates:
        raise NoSource(f"the source of {function.__qualname__} cannot be found. Define it in a file")
    if not is_library(function) and _outline(code) not in _outlines(text):
        raise NoSource(f"{code.co_filename} has changed since {function.__qualname__} was defined. Import it again")
    node, owner = candidates[0]
    free = code.co_freevars if captured else ()
    return Definition(node, code.co_filename, text, owner, function, captured, free, frozenset(free))


def _text(file: str, module: dict[str, Any] | None = None) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file, module))


_library_text = functools.cache(_text)


def _spans(function: Any, code: types.CodeType) -> bool:
    """Whether a lambda's body holds every instruction of `code`."""
    body = function.body
    spots = [(line, start or 0) for line, _, start, stop in code.co_positions() if line and (start or stop)]
    return all((body.lineno, body.col_offset) <= spot <= (body.end_lineno, body.end_col_offset) for spot in spots)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        yield from _codes(inner) if isinstance(inner, types.CodeType) else ()


@functools.lru_cache(maxsize=256)
def _functions(text: str) -> dict[tuple[int, str], list[tuple[FunctionNode, str]]]:
    """By first line and name: each function, with the class that it is in."""
    found: dict[tuple[int, str], list[tuple[FunctionNode, str]]] = {}
    lambdas = "lambda" in text and "TRUSTED_BY_COMPILER" not in text  # the library's are all within its functions

    def visit(node: ast.AST, owner: str) -> None:
        if isinstance(node, FunctionNode):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault((first, getattr(node, "name", "<lambda>")), []).append((node, owner))
        for child in ast.iter_child_nodes(node):
            if lambdas or not isinstance(child, ast.expr):
                visit(child, node.name if isinstance(node, ast.ClassDef) else owner)

    try:
        visit(ast.parse(text), "")
    except SyntaxError:
        return {}
    return found


@functools.lru_cache(maxsize=256)
def _outlines(text: str) -> set[str]:
    module = compile(text, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return set(map(_outline, _codes(module)))


def _outline(code: types.CodeType) -> str:
    """What a function's code has in common with its source, however that was compiled."""
    constants = [c for c in code.co_consts if isinstance(c, int | float) and not isinstance(c, bool)]
    return repr(
        (code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount], sorted(code.co_names), constants)
    )
