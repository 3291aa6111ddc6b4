"""Calls: binding arguments, specialising and inlining functions, making objects, and running generators."""

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from worldwright.compiler import layout
from worldwright.compiler.front._attributes import Attributes
from worldwright.compiler.front._builder import Label, Unreachable, Val, register_types
from worldwright.compiler.front._frames import Frame, Star
from worldwright.compiler.front._memory import BYTES, NOT_CONSTANT
from worldwright.compiler.kinds import (
    SAME_NUMBERS,
    BoundMethod,
    Closure,
    Generator,
    full_name,
    is_foreign,
    is_plain_class,
    is_scalar_subclass,
)
from worldwright.compiler.models import (
    BY_NAME,
    DECORATED,
    FOLDED,
    HELPERS,
    MODELS,
    OUTSIDE_MODULES,
    REPLACEMENTS,
    ROW_COPIES,
)
from worldwright.compiler.purity import is_pure_function, is_pure_method
from worldwright.compiler.reads import MISSING
from worldwright.compiler.source import Definition, NoSource, is_library
from worldwright.compiler.types import Atom, Form, Kind, Type, plain, widen

INTRINSICS: dict[int, Callable[..., Val]] = {}  # by the id of the function that each compiles
DEEPEST_INLINING = 40
LONGEST_STAR = 6  # the lengths that are compiled for a starred argument of any length
_GENERATED = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__")


def dataclass_fields(cls: type, method: Any) -> tuple[tuple[Any, ...], ...]:
    """For the class that `method` was made for: each field's name, how it is passed, its default and its factory."""
    owner: Any = next(base for base in cls.__mro__ if vars(base).get("__init__") is method)
    real, rows = dataclasses.fields(owner), []
    for field in owner.__dataclass_fields__.values():
        if field in real or field.name in method.__code__.co_varnames:
            given = [MISSING if x is dataclasses.MISSING else x for x in (field.default, field.default_factory)]
            rows.append((field.name, field.init, field.kw_only is True, field in real, *given))
    return tuple(rows)


class Calls(Attributes):
    def call(self, callee: Val, arguments: list[Any], keywords: dict[str, Val]) -> Val:
        if len(callee.type) > 1:
            return self.split(callee, lambda one: self.call(one, arguments, keywords))
        kind = callee.atom.kind
        if kind.methods is BoundMethod:
            receiver = self.fields(callee)[0]
            if name := ROW_COPIES.get(id(self.known(receiver))):
                receiver = self.helper("row_copy", self.constant(name))
            return self.split(receiver, lambda one: self.call_function(kind.value, [one, *arguments], keywords))
        if kind.methods is Closure:
            fields, count = self.fields(callee), len(kind.value.captured)
            defaults = dict(zip(kind.value.with_default, fields[count:], strict=True))
            return self._bind(kind.value, fields[:count], arguments, keywords, defaults.__getitem__)
        if kind.form is Form.SINGLE:
            return self.call_function(kind.value, arguments, keywords)
        if kind.form is Form.OPAQUE and is_pure_method(kind.python):
            return self._call_python(callee, arguments, keywords)
        if (method := self.member(kind, "__call__")) is MISSING:
            self.leave(f"calls {self.describe(callee)}, which is not compiled")
        return self.call_function(method, [callee, *arguments], keywords)

    def call_function(self, function: Any, arguments: list[Any], keywords: dict[str, Val]) -> Val:
        """Call a Python object that is known while compiling."""
        if not is_library(function):
            if intrinsic := INTRINSICS.get(id(function)):
                return self._spread(arguments, lambda given: self._intrinsic(intrinsic, given, keywords))
            if id(function) in FOLDED and not keywords and not any(isinstance(x, Star) for x in arguments):
                if any(len(x.type) > 1 for x in arguments) and all(
                    a.kind.form is Form.SINGLE for x in arguments for a in x.type
                ):
                    return self.split_all(arguments, lambda each: self.call_function(function, each, {}))
                if folded := self.try_fold(function, arguments):
                    return folded
            if replacement := REPLACEMENTS.get(id(function)) or BY_NAME.get(full_name(function)):
                if keywords and is_pure_function(function) and not _takes(replacement, keywords):
                    return self._call_python(self.constant(function), arguments, keywords)
                function = replacement
            elif helper := DECORATED.get(getattr(function, "__code__", None)):
                function, arguments = helper, [self.constant(function), *arguments]
            elif type(function) is not types.FunctionType or is_foreign(function):
                return self._spread(arguments, lambda given: self._call_other(function, given, keywords))
            elif arguments and not isinstance(arguments[0], Star) and self._is_generated(function, arguments[0]):
                return self._spread(arguments, lambda given: self._call_generated(function, given, keywords))
            elif full_name(function).partition(".")[0] in OUTSIDE_MODULES:
                self._refuse(function)
        try:
            own = is_library(function)
            definition = self.kinds.definition(function) if own else self.ask("definition", function)
        except NoSource as error:
            self.leave(f"needs a function whose source is not at hand: {error}")
        return self._bind(
            definition, [], arguments, keywords, lambda name: self.constant(self.ask("default", function, name))
        )

    def _intrinsic(self, intrinsic: Callable[..., Val], arguments: list[Val], keywords: dict[str, Val]) -> Val:
        code = intrinsic.__code__
        most = len(arguments) + 1 if code.co_flags & 4 else code.co_argcount
        if keywords or not code.co_argcount - len(intrinsic.__defaults__ or ()) <= len(arguments) + 1 <= most:
            self.leave(f"calls {intrinsic.__name__.strip('_')} with arguments that are not compiled")
        first = arguments[0] if arguments else self.unset
        if len(first.type) > 1 and all(atom.kind.python is type for atom in first.type):  # one of several classes
            return self.split(first, lambda one: intrinsic(self, one, *arguments[1:]))
        return intrinsic(self, *arguments)

    def try_fold(self, function: Any, arguments: list[Val]) -> Val | None:
        """The result of a pure function, if its arguments are constants that cannot change, and it does not raise."""
        values = [self.known(argument) for argument in arguments]
        if any(value is NOT_CONSTANT for value in values) or not all(_is_immutable(x.type) for x in arguments):
            return None
        try:
            return self.constant(self.ask("call", function, *values))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None

    def _call_other(self, function: Any, arguments: list[Val], keywords: dict[str, Val]) -> Val:
        if isinstance(function, type):
            return self._construct(function, arguments, keywords)
        if isinstance(function, functools._lru_cache_wrapper):
            return self.call_function(self.ask("attribute", function, "__wrapped__"), arguments, keywords)
        is_method = isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType) and arguments
        if is_method and all(atom.kind.python is function.__objclass__ for atom in arguments[0].type):
            return self.call(self.attribute(arguments[0], function.__name__), arguments[1:], keywords)
        if (model := MODELS.get(type(function))) and "__call__" in vars(model):
            return self.call_function(vars(model)["__call__"], [self.constant(function), *arguments], keywords)
        if is_pure_function(function) or is_pure_method(type(function)):
            return self._call_python(self.constant(function), arguments, keywords)
        return self._refuse(function)

    def _call_python(self, function: Val, arguments: list[Any], keywords: dict[str, Val]) -> Val:
        return self.call_function(HELPERS["call_python"], [function, *arguments], keywords)

    def _refuse(self, function: Any) -> Any:
        package, _, name = full_name(function).partition(".")
        name = f"{package}.{name}".removeprefix("builtins.").removeprefix("None.") if name else type(function).__name__
        if package.lstrip("_") in OUTSIDE_MODULES:
            self.outside(
                f"calls {name}, which reaches outside the environment. Do that in __init__, or outside the class"
            )
        self.leave(f"calls {name}, which is not compiled. Call it in __init__, or write it out with loops and NumPy")

    def _construct(self, cls: Any, arguments: list[Val], keywords: dict[str, Val]) -> Val:
        if cls in SAME_NUMBERS:
            return self.helper("numpy_scalar", self.constant(SAME_NUMBERS[cls]), *arguments[:1])
        if issubclass(cls, enum.Enum) and len(arguments) == 1:
            return self.helper("enum_member", self.constant(cls), *arguments)
        if is_scalar_subclass(cls) and len(arguments) == 1:
            base = next(base for base in (int, float, str) if issubclass(cls, base))
            return self.record(self.kind("instance", cls), [self.call_function(base, arguments, {})])
        maker = self.ask("lookup", cls, "__new__")
        if issubclass(cls, tuple) and hasattr(cls, "_fields") and maker.__func__.__code__.co_filename == "<string>":
            names = self.ask("attribute", cls, "_fields")
            given = dict(zip(names, arguments, strict=False)) | keywords
            if len(given) != len(arguments) + len(keywords) or {*given, *cls._field_defaults} != set(names):
                self.leave(f"calls {cls.__name__} with the wrong arguments")
            function = self.ask("attribute", maker, "__func__")
            fields = [given.get(name) or self.constant(self.ask("default", function, name)) for name in names]
            return self.record(self.kind("instance", cls), fields)
        usual = type(cls).__call__ is type.__call__ and isinstance(maker, types.BuiltinFunctionType)
        if not (usual and is_plain_class(cls)) or inspect.isabstract(cls) or hasattr(cls, "__del__"):
            self._refuse(cls)
        made = self.new(self.kind("instance", cls))
        if (initialiser := self.member(made.atom.kind, "__init__")) is not MISSING:
            self.call_function(initialiser, [made, *arguments], keywords)
        elif arguments or (keywords and cls is not types.SimpleNamespace):
            self.leave(f"calls {cls.__name__} with arguments that it does not take")
        else:
            for name, value in keywords.items():
                self.set_attribute(made, name, value)
        return made

    def new(self, kind: Kind) -> Val:
        is_object = kind.form is Form.OBJECT
        size: Any = f"<size {kind.tag}>" if is_object else layout.SLOT * len(kind.slots)
        self.clear(block := self.allocate(size), size)
        return Val((Atom(kind, None, None if is_object else self.contents_here()),), (block,))

    def _is_generated(self, function: types.FunctionType, first: Val) -> bool:
        code = getattr(function, "__wrapped__", function).__code__
        return code.co_filename == "<string>" and all(dataclasses.is_dataclass(a.kind.python) for a in first.type)

    def _call_generated(self, function: Any, arguments: list[Val], keywords: dict[str, Val]) -> Val:
        """One of the methods that `dataclass` writes, which have no source."""
        target, *given = arguments
        if len(target.type) > 1:
            return self.split(target, lambda one: self._call_generated(function, [one, *given], keywords))
        if function.__name__ in _GENERATED:
            return self.helper("dataclass_method", self.constant(function.__name__), *arguments)
        if function.__name__ != "__init__":
            self.leave(f"calls `{function.__name__}` of a dataclass")
        fields = self.ask("call", dataclass_fields, target.atom.kind.python, function)
        values = dict(zip([name for name, init, by_name, *_ in fields if init and not by_name], given, strict=False))
        values, passed_on = values | keywords, []
        if len(values) != len(given) + len(keywords) or not values.keys() <= {row[0] for row in fields if row[1]}:
            self.leave(f"calls {self.describe(target)} with the wrong arguments")
        for name, init, _, stored, default, factory in fields:
            if name not in values and default is not MISSING:
                values[name] = self.constant(default)
            elif name not in values and factory is not MISSING:
                values[name] = self.within(name, self.call, self.constant(factory), [], {})
            elif name not in values and init:
                self.leave(f"calls {self.describe(target)} without `{name}`")
            if stored and name in values:
                self.set_attribute(target, name, values[name], target.atom.kind.python.__dataclass_params__.frozen)  # type: ignore[attr-defined]
            elif not stored:
                passed_on.append(values[name])
        if self.member(target.atom.kind, "__post_init__") is not MISSING:
            self.call_method(target, "__post_init__", *passed_on)
        return self.constant(None)

    # Binding

    def _spread(self, arguments: list[Any], action: Callable[[list[Val]], Val], lengths: range | None = None) -> Val:
        """`action` with starred arguments spread out, for each length that they are compiled for."""
        at = next((i for i, argument in enumerate(arguments) if isinstance(argument, Star)), None)
        if at is None:
            return action(arguments)
        items, done = arguments[at].items, Label()
        count = self.reg(self.call_function(len, [items], {}))
        lengths = range(1, LONGEST_STAR + 1) if lengths is None else lengths

        def with_length(length: int) -> None:
            self.path += (length,)
            spread = [*arguments[:at], *self.unpack(items, length), *arguments[at + 1 :]]
            self.jump(done, self._spread(spread, action))

        variables = self.variables
        for length in lengths:
            self.block, rest = self.fork(self.emit(f"icmp eq i64 {count}, {length}"))
            self.attempt(with_length, length)
            self.block, self.variables = rest, dict(variables)
        self.attempt(self.leave, "spreads a number of arguments that is not compiled")
        return self.landed(done)

    def _bind(
        self,
        definition: Definition,
        captured: list[Val],
        arguments: list[Any],
        keywords: dict[str, Val],
        default: Callable[[str], Val],
    ) -> Val:
        names, rest = definition.positional, None
        if any(isinstance(argument, Star) for argument in arguments):
            if (
                definition.marks.get("any_number")
                and len(arguments) == len(names) + 1
                and isinstance(arguments[-1], Star)
            ):
                arguments, rest = arguments[:-1], self.call_function(tuple, [arguments[-1].items], {})
            else:
                free = [name for name in names if name not in keywords]
                least = sum(name not in definition.with_default for name in free) - len(arguments) + 1
                lengths = None if definition.rest else range(max(least, 0), len(free) - len(arguments) + 2)
                return self._spread(
                    arguments, lambda given: self._bind(definition, captured, given, keywords, default), lengths
                )
        values = dict(zip(names, arguments, strict=False))
        by_name = {*names[len(definition.node.args.posonlyargs) :], *definition.keyword_only}
        extra = {name: value for name, value in keywords.items() if name not in by_name}
        twice = by_name & values.keys() & keywords.keys()
        if (len(arguments) > len(names) and not definition.rest) or (extra and not definition.keywords) or twice:
            what = f"`{next(iter(extra))}`" if extra else "these arguments"
            why = "is not compiled" if definition.is_library else "it does not take"
            self.leave(f"calls {definition.name.strip('_')} with {what}, which {why}")
        values |= {name: value for name, value in keywords.items() if name in by_name}
        if definition.rest:
            values[definition.rest] = rest or self.make_tuple(arguments[len(names) :])
        if definition.keywords:
            values[definition.keywords] = self.record(self.kinds.keywords(tuple(extra)), list(extra.values()))
        for name in definition.parameters:
            if name not in values and name not in definition.with_default:
                self.leave(f"calls {definition.name} without `{name}`")
        given = [*captured, *(values.get(name) or default(name) for name in definition.parameters)]
        return self._specialised(definition, given)

    def _specialised(self, definition: Definition, values: list[Val]) -> Val:
        """Split unions where the function asks for that, and always for NumPy's, which take one class of array."""
        always = definition.marks.get("specialised")
        for at, value in enumerate(values):
            is_array = definition.is_numpy and any(atom.kind.python is np.ndarray for atom in value.type)
            if len(value.type) > 1 and (always or is_array):
                before, after = values[:at], values[at + 1 :]
                break
        else:
            return self._invoke(definition, values)
        return self.split(value, lambda one: self._specialised(definition, [*before, one, *after]))

    def _invoke(self, definition: Definition, values: list[Val]) -> Val:
        if definition.is_generator:
            return self.record(self.kinds.generator(definition), [self.constant(None), *values])
        if definition.inline:
            return self.landed(self.inlined(definition, values))
        names = [*definition.captured, *definition.parameters]
        types_ = tuple(
            self._parameter_type(definition, name, value.type) for name, value in zip(names, values, strict=True)
        )
        callee = self.solver.instance(definition, types_, self.place)
        self.instance.callees.append(callee)
        regs = [
            reg for value, type_ in zip(values, callee.types, strict=True) for reg in self.convert(value, type_).regs
        ]
        llvm_types = [each for type_ in callee.types for each in register_types(type_)]
        passed = ", ".join(["ptr %context", *map(" ".join, zip(llvm_types, regs, strict=True))])
        result = callee.result.read(self.instance)
        returned = "{" + ", ".join(["i32", *register_types(result)]) + "}"
        outcome = self.emit(f"call fastcc {returned} <function {callee.number}>({passed})")
        self.effects += callee.has_effects
        if callee.can_fail or not result:
            self.check_status(self.emit(f"extractvalue {returned} {outcome}, 0"))
        if not result:
            self.end("unreachable")
            raise Unreachable
        count = len(register_types(result))
        return Val(result, tuple(self.emit(f"extractvalue {returned} {outcome}, {i + 1}") for i in range(count)))

    def _parameter_type(self, definition: Definition, name: str, type_: Type) -> Type:
        match definition.annotations.get(name):
            case "Static":
                return type_
            case "Plain":
                return plain(type_)
            case "Untyped":
                return tuple(Atom(atom.kind, None, self.solver.any_contents) for atom in type_)
        return widen(type_, keep=() if definition.is_library else (bool,))

    def inlined(
        self, definition: Definition, values: list[Val], consumer: tuple[Any, Any, bool] = (None, [], False)
    ) -> Label:
        """Compile a function's body here. It gives the paths on which it returns."""
        caller, path, place = self.frame, self.path, self.place
        if caller.depth > DEEPEST_INLINING or (not definition.is_library and definition in _definitions(caller)):
            self.leave("uses a generator within itself. Return a list instead")
        self.path += (definition,)
        self.frame = frame = Frame(definition, caller, self.instance.paths[self.path], caller.handler)
        frame.on_yield, frame.consumer_assigns, frame.always_resumed = consumer
        self.enter(values)
        self.frame, self.path, self.place = caller, path, place
        own = {frame.key(name) for name in (*definition.locals, *definition.captured)}
        return Label(
            (block, {k: v for k, v in variables.items() if k not in own}, value)
            for block, variables, value in frame.returns
        )

    def enter(self, values: list[Val]) -> None:
        """Compile the current frame's body, given its captured variables and its arguments."""
        frame, definition = self.frame, self.frame.definition
        given = dict(zip([*definition.captured, *definition.parameters], values, strict=True))
        self.variables = self.variables | {frame.key(name): value for name, value in given.items()}

        def start() -> None:
            for name in sorted(definition.cells - definition.captured_cells):
                self.variables[frame.key(name)] = cell = self.within(name, self.helper, "new_cell")
                if name in given:
                    self.helper("set_cell", cell, given[name])

        self.attempt(start)
        self.run(definition.body)
        self.jump(frame.returns, self.constant(None))

    def with_token(self, value: Val) -> Val:
        """A generator is immutable here, so one that the user holds gets a token, which its first use spends."""
        if not any(atom.kind.methods is Generator for atom in value.type):
            return value

        def marked(one: Val) -> Val:
            if one.atom.kind.methods is not Generator or self.fields(one)[0].regs:
                return one
            self.do(f"store i64 0, ptr {self.pointer(token := self.allocate(8, layout.RAW), layout.HEADER)}, {BYTES}")
            return self.record(one.atom.kind, [Val((Atom(self.kinds.block),), (token,)), *self.fields(one)[1:]])

        return self.split(value, marked)

    def run_generator(
        self, generator: Val, body: Callable[[Val], None], assigns: list[Hashable], always_resumed: bool = False
    ) -> None:
        """Compile a generator here, with `body` in place of each `yield`."""
        token, *values = self.fields(generator)
        if token.regs:
            self.helper("spend_token", token)
        consumer, place = self.frame, self.place

        def on_yield(item: Val) -> None:
            producer, inner_place = self.frame, self.place
            self.frame, self.place = consumer, place
            body(item)
            self.frame, self.place = producer, inner_place

        self.land(self.inlined(generator.atom.kind.value, values, (on_yield, assigns, always_resumed)))


def _takes(replacement: Any, keywords: dict[str, Val]) -> bool:
    parameters = inspect.signature(replacement).parameters
    return keywords.keys() <= parameters.keys() or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _definitions(frame: Frame | None) -> list[Definition]:
    return [frame.definition, *_definitions(frame.caller)] if frame else []


def _is_immutable(type_: Type) -> bool:
    atom = type_[0]
    if atom.is_flat:
        return all(map(_is_immutable, atom.detail))
    return atom.kind.form in (Form.NUMBER, Form.STRING, Form.SINGLE) or issubclass(atom.kind.python, enum.Enum)
