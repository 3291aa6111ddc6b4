"""Copies and comparisons of whatever an environment hands out."""

import collections
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

_ATOMS = {type(None), bool, int, float, str, bytes, np.bool_, np.int32, np.int64, np.float32, np.float64}
_DEEPEST = 5


def snapshot(value: Any, depth: int = 0) -> Any:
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


def changed_part(before: Any, after: Any) -> str:
    """Where two snapshots differ, as in `['stats']['sold']`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if before.get(key, ...) != after.get(key, ...):
                return f"[{key!r}]{changed_part(before.get(key), after.get(key))}"
    return ""


def unequal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Element by element, with NaN equal to NaN."""
    return (a != b) & ((a == a) | (b == b))


def first_row(flags: np.ndarray) -> tuple[int, int] | None:
    """The row and column of the first true entry in a table."""
    if not flags.any():
        return None
    row, column = divmod(int(flags.argmax()), flags.shape[1])
    return row, column
