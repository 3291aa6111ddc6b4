"""Everything that compiling reads from live Python, in a log that another process can replay.

If each question has the same answer there, the machine code is the same, so it can come from the cache.
"""

import builtins
import functools
import hashlib
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from worldwright.compiler.kinds import Kinds, Observer
from worldwright.compiler.models import BY_NAME, HELPERS, REPLACEMENTS
from worldwright.compiler.source import Definition
from worldwright.compiler.types import Kind, signature

MISSING: Any = type("Missing", (), {})()
_PLAIN = (type(None), bool, int, str)
_UNEXPORTED = {id(cls): ("types", name) for name, cls in vars(types).items() if isinstance(cls, type)}
_UNEXPORTED[id(...)] = "builtins", "Ellipsis"
_BINDINGS = ("variable", "attribute", "lookup")


class Stale(Exception):
    """A question has another answer than when it was logged."""


class _Raised(NamedTuple):
    error: Exception


def lookup(cls: type, name: str, after: type | None = None) -> Any:
    """What a class or its bases define under a name. With `after`, only the bases that `super()` would try."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)


def variable(function: types.FunctionType, name: str) -> Any:
    """A name that a function takes from its closure, its module or the built-ins."""
    if name in (free := function.__code__.co_freevars):
        try:
            return function.__closure__[free.index(name)].cell_contents  # type: ignore[index]
        except ValueError:
            return MISSING
    return function.__globals__.get(name, getattr(builtins, name, MISSING))


def default(function: types.FunctionType, name: str) -> Any:
    code, given = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(given) : code.co_argcount]
    return (dict(zip(names, given, strict=True)) | (function.__kwdefaults__ or {}))[name]


def imported(name: str, function: types.FunctionType) -> types.ModuleType | None:
    """The module that an import within `function` names, if it has been imported."""
    return sys.modules.get(importlib.util.resolve_name(name, function.__globals__.get("__package__") or "."))


class Reads:
    def __init__(self, kinds: Kinds, observer: Observer) -> None:
        self._questions: dict[str, Callable[..., Any]] = {
            "variable": variable,
            "default": default,
            "attribute": lambda obj, name: getattr(obj, name, MISSING),
            "lookup": lookup,
            "call": lambda function, *arguments: function(*arguments),
            "module": imported,
            "constant": observer.constant,
            "definition": kinds.definition,
            "nested": Definition.nested,
            "kind": lambda method, *arguments: getattr(kinds, method)(*arguments),
        }
        self.log: list[Any] | None = []  # None once something was read that cannot be named
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._answers: dict[Any, tuple[Any, Any]] = {}
        self._bindings: dict[Any, tuple[Callable[..., Any], tuple[Any, ...], Any]] = {}
        kinds.on_new = observer.on_constant = self.know
        self.know(MISSING)

    def know(self, obj: Any) -> None:
        """Number an object, so that later questions can name it."""
        if type(obj) not in _PLAIN and id(obj) not in self._numbers:
            self._numbers[id(obj)] = len(self._objects)
            self._objects.append(obj)
            for part in obj if isinstance(obj, tuple) and len(obj) < 64 else ():
                self.know(part)
            if isinstance(obj, Definition):
                self.know(obj.home)

    def ask(self, question: str, *arguments: Any) -> Any:
        key = (question, *map(_key, arguments))
        if key not in self._answers:
            try:
                names = [self.name(argument) for argument in arguments]
            except LookupError:
                names, self.log = [], None
            answer, mark = self._outcome(question, arguments)
            self._answers[key] = answer, arguments  # the arguments stay alive, so their ids are not reused
            if self.log is not None:
                self.log.append([question, names, mark])
        if type(answer := self._answers[key][0]) is _Raised:
            raise answer.error
        return answer

    def replay(self, log: list[Any]) -> None:
        for question, names, mark in log:
            try:
                same = self._outcome(question, tuple(map(self.named, names)))[1] == mark
            except Exception as error:
                raise Stale from error
            if not same:
                raise Stale

    def changed(self) -> str | None:
        """The name of a global or a class attribute that now has another value than was compiled in."""
        for question, arguments, answer in self._bindings.values():
            if (now := question(*arguments)) is not answer and not _is_same(now, answer):
                return str(arguments[1])
        return None

    def _outcome(self, question: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        try:
            return self._answer(question, arguments)
        except Exception as error:  # the code that is compiled depends on that too
            return _Raised(error), ["raises", type(error).__name__]

    def _answer(self, question: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        answer = self._questions[question](*arguments)
        if question == "constant":
            return answer, signature(answer)
        mark = self._fingerprint(answer)
        self.know(answer)
        is_data = not (callable(answer) or isinstance(answer, types.ModuleType) or hasattr(answer, "__get__"))
        watched = question in _BINDINGS and is_data and answer is not MISSING and not _is_ours(arguments[0])
        if watched and _is_same(self._questions[question](*arguments), answer):
            read = self._questions[question]
            if question == "variable" and arguments[1] in arguments[0].__globals__ and not arguments[0].__closure__:
                read, arguments = dict.get, (arguments[0].__globals__, arguments[1])  # it is asked at every step
            self._bindings[id(arguments[0]), arguments[1]] = read, arguments, answer
        return answer, mark

    def _fingerprint(self, answer: Any) -> Any:
        if isinstance(answer, Definition):
            return [answer.name, answer.node.lineno, answer.node.col_offset, _digest(answer.text)]
        if isinstance(answer, Kind):
            return answer.tag
        if isinstance(answer, type):
            return [base.__qualname__ for base in answer.__mro__]
        if isinstance(answer, tuple):
            return [type(answer).__qualname__, *map(self._fingerprint, answer)]
        try:
            return self.name(answer)
        except LookupError:
            return [type(answer).__qualname__, str(getattr(answer, "__qualname__", ""))]

    def name(self, obj: Any) -> Any:
        """How the log names an object. It raises LookupError if there is no way to."""
        cls = type(obj)
        if cls in _PLAIN:
            return obj
        if cls in (float, complex) or isinstance(obj, np.number | np.bool_):
            return ["number", cls.__name__, np.array(obj).tobytes().hex()]
        if isinstance(obj, np.dtype) and obj.kind != "V":
            return ["dtype", obj.str]
        if cls is bytes:
            return ["bytes", obj.hex()]
        if cls is tuple and len(obj) < 64:
            return ["tuple", *map(self.name, obj)]
        if cls is slice or cls is range:
            return [cls.__name__, *map(self.name, (obj.start, obj.stop, obj.step))]
        if id(obj) in self._numbers:
            return ["known", self._numbers[id(obj)]]
        for table, functions in enumerate(_library()):  # many are made by factories, and have no name of their own
            if cls is types.FunctionType and obj in functions:
                return ["library", table, functions.index(obj)]
        name = ["named", *_UNEXPORTED.get(id(obj), _home(obj))]
        if self.named(name) is not obj:
            raise LookupError
        return name

    def named(self, name: Any) -> Any:
        match name:
            case ["number", cls, digits]:
                number = np.frombuffer(bytes.fromhex(digits), cls)[0]
                return number.item() if cls in ("float", "complex") else number
            case ["dtype", code]:
                return np.dtype(code)
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["tuple", *parts]:
                return tuple(map(self.named, parts))
            case ["slice" | "range" as cls, *parts]:
                return (slice if cls == "slice" else range)(*map(self.named, parts))
            case ["known", number]:
                return self._objects[number]
            case ["library", table, number]:
                return _library()[table][number]
            case ["named", module, path]:
                return functools.reduce(_part, path.split("."), sys.modules[module])
        return name


def _library() -> list[list[Any]]:
    return [list(table.values()) for table in (REPLACEMENTS, BY_NAME, HELPERS)]


def _part(obj: Any, name: str) -> Any:
    return getattr(obj, name, None)


def _key(obj: Any) -> Any:
    if type(obj) is tuple and len(obj) < 64:
        return tuple(map(_key, obj))
    return (type(obj), obj) if type(obj) in _PLAIN else id(obj)


def _home(obj: Any) -> tuple[str, str]:
    return str(getattr(obj, "__module__", "")), str(getattr(obj, "__qualname__", ""))


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str | np.generic) and bool(a == b))


def _is_ours(obj: Any) -> bool:
    """Whether it belongs to this package or to NumPy, whose constants nobody changes."""
    home = obj.__name__ if isinstance(obj, types.ModuleType) else _home(obj)[0]
    return home.partition(".")[0] in ("worldwright", "numpy", "gymnasium") or home in sys.stdlib_module_names


@functools.lru_cache(maxsize=256)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
