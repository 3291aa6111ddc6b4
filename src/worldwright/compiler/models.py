"""How the library declares what it stands in for.

Library code is Python that only the compiler runs. Its modules set `TRUSTED_BY_COMPILER`, since it indexes memory
without checks of its own being added.
"""

import ctypes
import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

Value: TypeAlias = Any  # whatever the user's code passes: the function is compiled for each type
Static: TypeAlias = Any  # likewise, and a constant stays one, so the function is compiled for each value
Plain: TypeAlias = Any  # likewise, but which strings it can be is forgotten, so that fewer versions are compiled
Untyped: TypeAlias = Any  # a container whose items the function only moves, so that one version serves all

HELPERS: dict[str, Any] = {}  # what the front end itself calls, by name
FOLDED: set[int] = set()  # the ids of pure functions, which are run while compiling if their arguments are constants
ROW_COPIES: dict[int, str] = {}  # by the id of a global generator: the attribute of a row's root that holds its copy
OUTSIDE_MODULES = {"io", "os", "posix", "nt", "socket", "subprocess", "pathlib", "shutil", "threading", "requests"}
OUTSIDE_MODULES |= {"urllib", "http", "sqlite3", "queue", "multiprocessing"}
RARELY = "meets a rare case: "
CALLS_PYTHON = "python:call"  # the symbol through which compiled code calls the interpreter
EXAMPLES: dict[type, Any] = {}  # an instance of each class whose methods may be called there
REPLACEMENTS: dict[int, Callable[..., Any]] = {}  # by the id of a function or class
BY_NAME: dict[str, Callable[..., Any]] = {}  # for those of packages that may not be imported, by "package.name"
DECORATED: dict[Any, Callable[..., Any]] = {}  # by the code of the wrappers that a decorator makes
MODELS: dict[type | str, type] = {}  # by the class, or its "package.name"
_RESOLVERS: dict[str, Callable[[str], int]] = {}
_ORIGINALS: list[object] = []  # kept alive, so that their ids are never reused


def replaces(*originals: object) -> Callable[[F], F]:
    """Compile this function wherever one of `originals` is called. A string names one as "package.name"."""

    def register(function: F) -> F:
        for original in originals:
            if isinstance(original, str):
                BY_NAME[original] = function
            else:
                REPLACEMENTS[id(original)] = function
                _ORIGINALS.append(original)
        return function

    return register


def replaces_wrappers(decorator: Callable[..., Any]) -> Callable[[F], F]:
    """Compile this function wherever one that `decorator` has made is called. That comes as its first argument."""

    def register(function: F) -> F:
        DECORATED[decorator(lambda: None).__code__] = function
        return function

    return register


def models(*classes: type | str) -> Callable[[C], C]:
    """Instances of exactly these classes get this class's layout and methods."""

    def register(model: C) -> C:
        MODELS.update(dict.fromkeys(classes, model))
        model.python = classes[0]  # type: ignore[attr-defined]
        return model

    return register


def folded(*functions: object) -> None:
    FOLDED.update(map(id, functions))
    _ORIGINALS.extend(functions)


def consumes(function: F) -> F:
    """It only iterates over its first argument, once. So a list's display can be passed as a tuple."""
    function.consumes = True  # type: ignore[attr-defined]
    return function


def any_number(function: F) -> F:
    """Its `*arguments` may be a tuple whose length is not known while compiling."""
    function.any_number = True  # type: ignore[attr-defined]
    return function


def stays_inside(function: F) -> F:
    """The build is declined if this function can reach files, sockets or what rows share."""
    function.stays_inside = True  # type: ignore[attr-defined]
    return function


def resolves(prefix: str) -> Callable[[F], F]:
    """This function gives the addresses of the symbols "prefix:name", by name."""

    def register(function: F) -> F:
        _RESOLVERS[prefix] = function
        return function

    return register


def address_of(symbol: str) -> int:
    prefix, _, name = symbol.partition(":")
    return _RESOLVERS[prefix](name)


@resolves("c")
def _from_c_library(name: str) -> int:
    for library in (ctypes.CDLL("ucrtbase" if os.name == "nt" else None), ctypes.CDLL(getattr(math, "__file__", None))):
        if function := getattr(library, name, None):
            return int(ctypes.cast(function, ctypes.c_void_p).value or 0)
    raise Unsupported(f"needs the C library's `{name}`, which this system does not export")


def is_model(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, Container | Record)


class Unsupported(Exception):
    """Raised by a function that `fold` runs, to leave. Its message completes "This line ..."."""


def helper(function: F) -> F:
    """The front end calls it by its name, for some piece of syntax."""
    HELPERS[function.__name__] = function
    return function


def inline(function: F) -> F:
    """Compile it into each caller: constants stay, and the containers that it makes are the caller's own."""
    function.inline = True  # type: ignore[attr-defined]
    return function


def specialised(function: F) -> F:
    """Compile it for each alternative of its arguments' types, so that inside each has just one."""
    function.specialised = True  # type: ignore[attr-defined]
    return function


class Block:
    """Memory on the heap: slots, each a tag and a payload, or raw bytes."""


class Slots(NamedTuple):
    """A block of these values, for `pack`."""

    values: list[Any]


class Raw(NamedTuple):
    """A block of the bytes of a contiguous array, for `pack`. Equal `owner`s share one block."""

    data: Any
    owner: Any = None


EMPTY = type("Empty", (), {"__repr__": lambda self: "EMPTY"})()  # in `Slots`, a slot with no value


class Container:
    """The base of a mutable model. Its annotations are its fields: `int`, `float` or `Block`.

    The static methods below run in Python, and move an instance in and out of the heap.
    """

    python: Any

    @staticmethod
    def accepts(obj: Any) -> bool:
        """Whether `obj` can be modelled. If not, it is opaque."""
        return True

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        """The values in `obj`, by the name that `read` and `write` give their type."""
        return {}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        """The fields for `obj`."""
        raise NotImplementedError

    @classmethod
    def blank(cls) -> Any:
        """An instance for `unpack` to fill, so that it can contain itself. If None, `unpack` makes it."""
        return cls.python()

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> Any:
        """The inverse of `pack`. A block arrives as a list of values, or as an array of bytes."""
        raise NotImplementedError


class Record:
    """The base of an immutable model, which is made with `make`. Its annotations are its fields, of any type."""

    python: Any

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        """The class that models `obj`, or None if it is opaque."""
        return cls

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        """The Python object. A record whose class leaves this out cannot be kept from step to step."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Symbol:
    """A C function or other address in this process. Its name must mean the same in every process."""

    name: str  # "prefix:name", for `address_of`
    pure: bool = False  # whether it neither reads nor writes memory
    fixed: int | None = None  # how many arguments come before the `...`, if it has one
