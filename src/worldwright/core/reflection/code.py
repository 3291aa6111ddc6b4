"""What a function or a class reads, found from its bytecode."""

import contextlib
import dis
import functools
import inspect
import itertools
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from worldwright.core.errors import UsageError

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
_LOAD_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_ONLY_WRITE = {"append", "extend", "add", "update", "insert", "appendleft", "write"}  # as in `LOG.append(x)`
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter"}
_FRAMEWORKS = ("worldwright", "gymnasium", "pettingzoo")  # they use those for their own attributes alone
CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


class Names(NamedTuple):
    """What a piece of code names, the functions inside it included."""

    chains: tuple[tuple[str, ...], ...]  # each global or free variable that it reads, then the attributes taken
    imports: tuple[str, ...]  # the modules that it imports as it runs
    attributes: frozenset[str]  # those that it reads of anything


def instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Those of `code`, and of the functions inside it."""
    yield from (op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions(constant)


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    ops = list(instructions(code))
    chains: dict[tuple[str, ...], None] = {}
    for i, op in enumerate(ops):
        if op.opname in ("LOAD_GLOBAL", "LOAD_NAME") or (op.opname == "LOAD_DEREF" and op.argval in code.co_freevars):
            taken = itertools.takewhile(
                lambda later: later.opname in _LOAD_ATTRIBUTE, itertools.islice(ops, i + 1, None)
            )
            chains[op.argval, *(later.argval for later in taken)] = None
    imports = tuple(op.argval for op in ops if op.opname == "IMPORT_NAME")
    return Names(tuple(chains), imports, frozenset(op.argval for op in ops if op.opname in _LOAD_ATTRIBUTE))


def values_read(function: types.FunctionType) -> Iterator[Any]:
    """The globals and free variables that `function` reads. Of a module or a class, just the member that it takes."""
    names = names_in(function.__code__)
    free = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for first, *taken in names.chains:
        try:
            value = free[first].cell_contents if first in free else function.__globals__[first]
        except (KeyError, ValueError):  # a built-in, or not set yet
            continue
        with contextlib.suppress(AttributeError):
            while taken and isinstance(value, types.ModuleType | type):
                if isinstance(value, type):
                    yield value
                value = inspect.getattr_static(value, taken[0])
                del taken[0]
        if not (taken and taken[0] in _ONLY_WRITE and type(value).__module__ in ("builtins", "collections", "_io")):
            yield value
    yield from (sys.modules[name] for name in names.imports if name in sys.modules)


def functions_of(member: object) -> list[types.FunctionType]:
    """The plain functions behind a class's member or a decorated function."""
    if isinstance(member, types.FunctionType):
        return [member]
    if isinstance(member, property):
        return functions_of(member.fget)
    if isinstance(member, functools.cached_property | functools.partialmethod):
        return functions_of(member.func)
    inner = getattr(member, "__dict__", {}).get("__wrapped__") or getattr(member, "__func__", None)
    return functions_of(inner) if inner and not isinstance(member, type) else []


def package_of(thing: Any) -> str:
    """The top-level package in which a module, a class or a function was written."""
    if isinstance(thing, types.FunctionType):  # `functools.wraps` changes its `__module__`
        return str(thing.__globals__.get("__name__")).partition(".")[0]
    return str(thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__).partition(".")[0]


@functools.cache
def is_library(package: str) -> bool:
    """Whether it is ours, Python's own or installed, and so not what a user is editing."""
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if place is None:
        return package in sys.stdlib_module_names
    installed = place.startswith(_LIBRARY_FOLDERS) or "site-packages" in place
    return package == "worldwright" or (installed and package != "__main__")


def may_read(name: str, classes: Iterable[type], through: Iterable[str] | None = None) -> bool:
    """Whether the methods `through` of these classes may read an attribute of this name, in themselves or in helpers.

    By default they are all but the constructors.
    """
    classes = [base for cls in classes for base in cls.__mro__ if package_of(base) not in sys.stdlib_module_names]
    packages = {package_of(cls) for cls in classes} - {"worldwright"}
    members = [(key, member) for cls in classes for key, member in vars(cls).items() if key not in CONSTRUCTORS]
    pending = [member for key, member in members if through is None or key in through]
    seen: set[int] = set()
    while pending:
        if id(member := pending.pop()) in seen:
            continue
        seen.add(id(member))
        for function in functions_of(member):
            names = names_in(function.__code__)
            dynamic = _ANY_ATTRIBUTE & {*names.attributes, *(chain[0] for chain in names.chains)}
            if name in names.attributes or (dynamic and package_of(function) not in _FRAMEWORKS):
                return True
            pending += [member for key, member in members if key in names.attributes]
            for value in values_read(function):
                if isinstance(value, type | types.FunctionType) and (
                    package_of(value) in packages or not is_library(package_of(value))
                ):
                    pending += vars(value).values() if isinstance(value, type) and value not in classes else [value]
    return False


def mentions(cls: type, text: str) -> bool:
    """Whether a method of `cls` holds this string, alone or as a key of a dict that it builds."""
    bases = (base for base in cls.__mro__ if package_of(base) not in (*_FRAMEWORKS, *sys.stdlib_module_names))
    pending: list[Any] = [f.__code__ for base in bases for member in vars(base).values() for f in functions_of(member)]
    while pending:
        if isinstance(constant := pending.pop(), types.CodeType):
            pending += [*constant.co_consts]
        elif isinstance(constant, tuple):
            pending += constant
        elif isinstance(constant, str) and constant == text:
            return True
    return False


def unread_error(attribute: str, env_name: str) -> UsageError:
    return UsageError(
        f"Changing `{attribute}` would have no effect: nothing in {env_name} reads it once it is built. If __init__ "
        "derives another value from it, change that one, or derive it where it is used."
    )
