"""The one mapping between declared observation spaces and the arrays that batches and policies hold. It imports no JAX.

| Declared | As arrays |
|---|---|
| Text, or any space of strings | `Utf8`: its bytes, padded with zeros |
| Sequence | `Padded`: its items, padded, and their number |
| A Box of integers that int32 cannot hold | The same Box, marked `WIDE`, which JAX holds as floats |

The array forms describe themselves, so `encoded` and `decoded` need no other space.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import (
    ARRAY_SPACES,
    ArrayForm,
    blank,
    elements,
    leaf_spaces,
    leaves_of,
    rebuilt,
    write_row,
)
from worldwright.core.types import PyTree

WIDE = "wide"  # JAX holds it as floats, so that no integer wraps round
FLAT = "flat"  # a network takes it as measurements, whatever its shape
POOLED, CENTRED = "pooled", "centred"  # a map that a network takes by zones; and one with the observer in its middle
NETWORK_MARKS = (FLAT, POOLED, CENTRED)
_MARK = "_worldwright_"
_TEXT_BYTES, _SEQUENCE_ITEMS = 512, 128  # where a space has no `max_length`
_INT32 = np.iinfo(np.int32)


class Utf8(spaces.Box, ArrayForm):
    """Text as uint8[size]."""

    def __init__(self, size: int) -> None:
        super().__init__(0, 255, (size,), np.uint8)


class Padded(spaces.Tuple, ArrayForm):
    """A sequence as `(items, length)`. The items have a leading axis of `capacity`."""

    def __init__(self, item: Any, capacity: int) -> None:
        items = batch_space(item, capacity)
        wide = [has_mark(leaf, WIDE) for leaf in leaf_spaces(item)]
        for leaf in (leaf for leaf, is_wide in zip(leaf_spaces(items), wide, strict=True) if is_wide):
            setattr(leaf, _MARK + WIDE, True)
        super().__init__((items, spaces.Box(0, capacity, (), np.int32)))
        self.item, self.capacity = item, capacity


def marked(box: spaces.Box, mark: str) -> spaces.Box:
    """A copy of `box` that carries `mark`. It still equals `box`."""
    box = copy.copy(box)
    setattr(box, _MARK + mark, True)
    return box


def with_network_marks(box: spaces.Box, marks: Iterable[str]) -> spaces.Box:
    """A copy of `box` with just these of the `NETWORK_MARKS`."""
    box = copy.copy(box)
    for mark in NETWORK_MARKS:
        vars(box).pop(_MARK + mark, None)
    vars(box).update({_MARK + mark: True for mark in marks})
    return box


def network_marks(space: Any) -> list[str]:
    return [mark for mark in NETWORK_MARKS if has_mark(space, mark)]


def has_mark(space: Any, mark: str) -> bool:
    return hasattr(space, _MARK + mark)


def array_space(space: Any, where: str = "observation") -> Any:
    """The space of the arrays that stand for observations from `space`; `space` itself, if they need no change."""
    if isinstance(space, ArrayForm):
        return space
    if isinstance(space, Mapping):
        parts = {key: array_space(part, f"{where}[{key!r}]") for key, part in space.items()}
        same = all(parts[key] is space[key] for key in parts)
        return space if same else parts if isinstance(space, dict) else spaces.Dict(list(parts.items()))
    if isinstance(space, spaces.Tuple):
        members = [array_space(part, f"{where}[{i}]") for i, part in enumerate(space)]
        return space if all(a is b for a, b in zip(members, space, strict=True)) else spaces.Tuple(members)
    if isinstance(space, spaces.Sequence):
        item = array_space(space.feature_space, f"item of the {where}")
        return Padded(item, getattr(space, "max_length", _SEQUENCE_ITEMS))
    if isinstance(space, spaces.Text):
        return Utf8(space.max_length * max((len(letter.encode()) for letter in space.character_set), default=1))
    if isinstance(space, ARRAY_SPACES):
        return _held(space, where)
    if isinstance(space, spaces.Space) and space.dtype is not None and space.dtype.kind == "U":
        return Utf8(getattr(space, "max_length", _TEXT_BYTES))
    raise ContractError(
        f"The space of the {where} is {space!r:.200}, which has no form as arrays of a fixed size. Show what it holds "
        "in a Box, Discrete, MultiDiscrete, MultiBinary, Text or Sequence, or a Dict or Tuple of them: "
        "gymnasium.wrappers.TransformObservation(env, function, space) converts an observation, and "
        "gymnasium.wrappers.FilterObservation(env, keys) keeps some of its parts."
    )


def _held(space: Any, where: str) -> Any:
    if isinstance(space, spaces.Box):
        wide = space.dtype.kind in "iu" and space.dtype.itemsize == 8 and space.low.size
        wide = wide and (space.low.min() < _INT32.min or space.high.max() > _INT32.max)
        return marked(space, WIDE) if wide and not has_mark(space, WIDE) else space
    if not isinstance(space, spaces.MultiBinary):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        if np.any(space.start < _INT32.min) or np.any(np.asarray(space.start, float) + counts - 1 > _INT32.max):
            raise ContractError(
                f"The space of the {where} is {space!r:.200}, whose values do not fit int32. Declare it as a Box of "
                "int64, which reaches the network by its value."
            )
    return space


def needs_encoding(space: Any) -> bool:
    """Whether an array space stands for any text or sequence."""
    if isinstance(space, ArrayForm):
        return True
    parts = space.values() if isinstance(space, Mapping) else space if isinstance(space, spaces.Tuple) else ()
    return any(map(needs_encoding, parts))


def encoded(space: Any, value: PyTree) -> PyTree:
    """An observation as an element of the array space `space`. One that is so already, or does not fit, stays."""
    if isinstance(space, Utf8):
        return _bytes_of(value, space.shape[0]) if isinstance(value, str) else value
    if isinstance(space, Padded):
        return value if _is_padded(space, value) else _padded(space, value)
    if isinstance(space, Mapping) and isinstance(value, Mapping):
        return {key: encoded(space[key], part) if key in space.keys() else part for key, part in value.items()}  # noqa: SIM118
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple | list) and len(value) == len(space):
        return tuple(map(encoded, space, value))
    return value


def decoded(space: Any, value: PyTree, declared: Any) -> PyTree:
    """The inverse of `encoded`, for one element in NumPy."""
    if isinstance(space, Utf8):
        return bytes(np.asarray(value, np.uint8)).rstrip(b"\0").decode()
    if isinstance(space, Padded):
        items, length = value
        columns = [np.asarray(column)[: int(length)] for column in leaves_of(space[0], items)]
        if declared.stack:
            return rebuilt(space[0], columns)
        return tuple(decoded(space.item, item, declared.feature_space) for item in elements(space.item, columns))
    if isinstance(space, Mapping):
        return {key: decoded(space[key], value[key], declared[key]) for key in declared}
    return tuple(map(decoded, space, value, declared)) if isinstance(space, spaces.Tuple) else value


def _bytes_of(text: str, size: int) -> np.ndarray:
    data = text.encode()
    if len(data) > size:
        raise ContractError(
            f"The observation holds a text of {len(data):,} bytes, {text!r:.60}, but its space has room for {size:,}. "
            "Set a larger `max_length` on that space."
        )
    return np.frombuffer(data.ljust(size, b"\0"), np.uint8)


def _is_padded(space: Padded, value: PyTree) -> bool:
    try:
        pairs = zip(leaf_spaces(space), leaves_of(space, value), strict=True)
        return isinstance(value, tuple) and len(value) == 2 and all(np.shape(x) == own.shape for own, x in pairs)
    except (KeyError, IndexError, TypeError, ValueError):
        return False


def _padded(space: Padded, value: PyTree) -> PyTree:
    columns = leaves_of(space[0], blank(space[0]))
    # Gymnasium's `stack=True` gives one array for each part of the items. A Tuple's parts are a tuple too.
    parts = isinstance(space.item, spaces.Tuple) and len(value) == len(space.item)
    if isinstance(value, Mapping) or (parts and all(isinstance(part, np.ndarray) for part in value)):
        value = elements(space.item, [np.asarray(column) for column in leaves_of(space.item, value)])
    if len(value) > space.capacity:
        raise ContractError(
            f"The observation holds a sequence of {len(value):,} items, but a batch has room for {space.capacity:,}. "
            f"Give its Sequence space a larger limit, as in `space.max_length = {2 * len(value)}`."
        )
    for row, item in enumerate(value):
        if not write_row(columns, row, space.item, encoded(space.item, item)):
            raise ContractError(f"The observation holds the item {item!r:.200}, which does not fit {space.item}.")
    return rebuilt(space[0], columns), np.int32(len(value))
