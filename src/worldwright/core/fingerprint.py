"""Hashable snapshots of static values: equal snapshots may share a compilation."""

import dataclasses
import enum
import functools
import pathlib
import types
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.trees import is_key

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, enum.Enum, pathlib.PurePath, np.dtype)
_DEEPEST = 8


class _Identity:
    """Compares by identity, and keeps the object alive so that its id is never reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def fingerprint(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """What `value` holds now. Types count, so `True`, `1` and `1.0` all differ."""
    if isinstance(value, float):
        return float, value.hex()  # NaN must equal itself
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return _array_fingerprint(value)
    if id(value) in _within or len(_within) > _DEEPEST or (parts := _parts(value)) is None:
        return _Identity(value)
    within = (*_within, id(value))
    return type(value), tuple(fingerprint(part, within) for part in parts)


def _array_fingerprint(array: Any) -> Hashable:
    if isinstance(array, jax.core.Tracer):
        return _Identity(array)
    if is_key(array):
        array = jax.random.key_data(array)
    return array.dtype, array.shape, np.asarray(array).tobytes()


def _parts(value: Any) -> list[Any] | None:
    """The values that determine how `value` behaves, or None if we cannot see inside it."""
    if isinstance(value, spaces.Space):
        # Box's own == is approximate, and sampling changes a space's generator and cached text.
        kept = {k: v for k, v in vars(value).items() if k != "_np_random" and not k.endswith("_repr")}
        return [part for item in kept.items() for part in item]
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | types.ModuleType):
        return None
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    attributes = getattr(value, "__dict__", None)
    return [attributes] if attributes and not callable(value) else None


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
