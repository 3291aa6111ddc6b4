"""Hashable snapshots of static values: equal snapshots may share a compilation."""

import collections
import dataclasses
import enum
import functools
import hashlib
import inspect
import logging
import pathlib
import types
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.reflection.code import CONSTRUCTORS, functions_of, is_library, names_in, package_of, values_read
from worldwright.core.trees import is_key

_PLAIN = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    enum.Enum,
    pathlib.PurePath,
    np.dtype,
    types.CodeType,
)
_DEEPEST = 8
_LARGEST_KEPT = 2**16  # bytes of an array; of a larger one only a digest is kept
_last_reads: weakref.WeakKeyDictionary[types.FunctionType, int] = weakref.WeakKeyDictionary()


class _Identity:
    """Compares by identity, and keeps the object alive so that its id is never reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def fingerprint(value: Any) -> Any:
    """What `value` holds now, and all that the user's code in it reads: globals, free variables and helpers.

    Types count, so `True`, `1` and `1.0` all differ.
    """
    walk = _Walk()
    own = walk.contents(value)
    return (own, walk.code_read()) if walk.pending else own


def hooks_fingerprint(cls: type) -> Hashable:
    """All that an environment's methods read, except its attributes, which may be traced."""
    walk = _Walk(package_of(cls))
    walk.seen |= {id(base): base for base in cls.__mro__}
    members: dict[tuple[type, str], Any] = {}
    for base in cls.__mro__[:-1]:
        edited = walk.is_users(base)  # of a library's class, only a function that was put there counts
        own = vars(base).items()
        members |= {
            (base, name): x for name, x in own if edited or (type(x) is types.FunctionType and walk.is_users(x))
        }
    if not members:
        return ()
    run = {key: member for key, member in members.items() if key[1] not in (*CONSTRUCTORS, "render", "render_text")}
    methods = [function for member in run.values() for function in functions_of(member) if walk.is_users(function)]
    walk.seen |= {id(method): method for method in methods}
    nested = [member for member in run.values() if isinstance(member, type)]
    # `type(self).limit` reads the class's own value, which is compiled in.
    by_class = {name for method in methods for name in _read_of_class(method)}
    constants = [member for (_, name), member in run.items() if name in by_class]
    return tuple(map(walk.function_reads, methods)), walk.contents([nested, constants]), walk.code_read()


def _read_of_class(method: types.FunctionType) -> frozenset[str]:
    names = names_in(method.__code__)
    return names.attributes if ("type",) in names.chains or "__class__" in names.attributes else frozenset()


class _Walk:
    """Takes values apart, and collects the user's functions, classes and modules that it meets."""

    def __init__(self, own_package: str | None = None) -> None:
        self.pending: list[Any] = []
        self.seen: dict[int, Any] = {}
        self._own_package = None if own_package == "worldwright" else own_package

    def is_users(self, code: Any) -> bool:
        return (package := package_of(code)) == self._own_package or not is_library(package)

    def contents(self, value: Any, within: tuple[int, ...] = ()) -> Any:
        if isinstance(value, float):
            return float, value.hex()  # NaN must equal itself
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return _array_fingerprint(value)
        if type(value) is spaces.Box and type(value.low) is np.ndarray:  # as below, but each reset asks
            return spaces.Box, _array_fingerprint(value.low), _array_fingerprint(value.high)
        if isinstance(value, Static | _Identity):
            return value
        code = value if isinstance(value, types.FunctionType | type | types.ModuleType) else type(value)
        if id(code) not in self.seen and self.is_users(code):
            self.seen[id(code)] = code
            self.pending.append(code)
        if id(value) in within or len(within) > _DEEPEST or (parts := self._parts(value)) is None:
            return _Identity(value)
        within = (*within, id(value))
        return type(value), tuple(self.contents(part, within) for part in parts)

    def function_reads(self, function: types.FunctionType) -> Hashable:
        given = [function.__defaults__, function.__kwdefaults__, *values_read(function)]
        return function.__code__, tuple(map(self.contents, given))

    def code_read(self) -> Hashable:
        """What the code that was met reads, and so on for the code that this meets."""
        found = []
        for code in self.pending:  # it grows
            if isinstance(code, types.FunctionType):
                found.append(reads := self.function_reads(code))
                if _last_reads.setdefault(code, hash(reads)) != hash(reads):
                    _last_reads[code] = hash(reads)
                    jax.clear_caches()  # `jit`, `scan` and `cond` know a helper by its identity alone
            else:
                owners = [code] if isinstance(code, types.ModuleType) else filter(self.is_users, code.__mro__)
                members = [item for owner in owners for item in list(vars(owner).items()) if _counts(*item)]
                found.append(tuple(self.contents(functions_of(member) or member) for _, member in members))
        return tuple(found)

    def _parts(self, value: Any) -> list[Any] | None:
        """The values that determine how `value` behaves, or None if we cannot see inside it."""
        if isinstance(value, spaces.Space):
            # Box's own == is approximate, and sampling changes a space's generator and cached text.
            kept = {k: v for k, v in vars(value).items() if k != "_np_random" and not k.endswith("_repr")}
            return [part for item in kept.items() for part in item]
        if isinstance(value, Mapping):
            return [part for item in value.items() for part in item]
        if isinstance(value, list | tuple | collections.deque):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, types.FunctionType):
            # The free variables of the user's own are left to `code_read`.
            closure = () if self.is_users(value) else value.__closure__ or ()
            cells = [cell.cell_contents for cell in closure if cell != types.CellType()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, type | types.ModuleType | logging.Logger):
            return None
        if callable(value) and (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")):  # jit, kernel
            return [_Identity(value), wrapped]
        if hasattr(type(value), "to_numpy") and package_of(type(value)) != "worldwright":  # a table of pandas
            columns = {name: value[name] for name in value.columns} if hasattr(value, "columns") else {0: value}
            return [{name: _column(column) for name, column in columns.items()}]
        if dataclasses.is_dataclass(value):
            return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        if self.is_users(type(value)):
            slots = [name for name, slot in inspect.getmembers_static(type(value), inspect.ismemberdescriptor)]
            return [getattr(value, "__dict__", None), *(getattr(value, name, None) for name in slots)]
        attributes = getattr(value, "__dict__", None)
        return [attributes] if attributes and not callable(value) else None


def _counts(name: str, member: object) -> bool:
    """Whether a member of a class or a module can change what code does."""
    return bool(functions_of(member)) or not name.startswith(("__", "_abc_"))


def _column(column: Any) -> Any:
    values = column.to_numpy()
    return values.astype(str) if values.dtype == object else values


def _array_fingerprint(array: Any) -> Hashable:
    if isinstance(array, jax.core.Tracer):
        return _Identity(array)
    if is_key(array):
        array = jax.random.key_data(array)
    data = np.asarray(array, order="C")
    if data.nbytes > _LARGEST_KEPT and not data.dtype.hasobject:
        return array.dtype, array.shape, hashlib.sha256(data.reshape(-1).view(np.uint8).data).digest()
    return array.dtype, array.shape, data.tobytes()


class Static:
    """A value that is compared and hashed by its fingerprint, for use in a pytree's static part."""

    __slots__ = ("_hash", "_key", "value")

    def __init__(self, value: Any, key: Hashable = None) -> None:
        self.value: Any = value.copy() if isinstance(value, np.ndarray) else value
        self._key = fingerprint(value) if key is None else key
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __repr__(self) -> str:
        return repr(self.value)
