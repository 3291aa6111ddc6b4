"""Snapshots and comparisons of whatever an environment returns."""

import collections
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_ATOMS = {type(None), bool, int, float, str, bytes, np.bool_, np.int32, np.int64, np.float32, np.float64}
_DEEPEST = 5


def snapshot(value: Any, depth: int = 0) -> object:
    """What `value` holds now, in a form that == compares, and in which NaN equals NaN."""
    if type(value) in _ATOMS or isinstance(value, np.generic):
        return value if value == value else "nan"
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.shape, hash(value.tobytes())
    if depth > _DEEPEST or callable(value) or isinstance(value, types.ModuleType):
        return None
    if isinstance(value, dict | Mapping):
        return {key: snapshot(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple | collections.deque | np.ndarray):
        return [snapshot(part, depth + 1) for part in (value.flat if isinstance(value, np.ndarray) else value)]
    if isinstance(value, set | bytearray):
        return value.copy()
    return snapshot(getattr(value, "__dict__", None), depth + 2)


def changed_part(before: object, after: object) -> str:
    """Where two snapshots differ, as in `['stats']['sold']`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if before.get(key, ...) != after.get(key, ...):
                return f"[{key!r}]{changed_part(before.get(key), after.get(key))}"
    return ""


def differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise `!=`, except that NaN equals NaN."""
    return (a != b) & ((a == a) | (b == b))


class Index(NamedTuple):
    step: int
    column: int


def first_true(flags: np.ndarray) -> Index | None:
    """The first true entry of bool[steps, columns]."""
    return Index(*divmod(int(flags.argmax()), flags.shape[1])) if flags.any() else None
