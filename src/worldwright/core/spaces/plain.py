"""Walking spaces, and their elements as NumPy arrays. It imports no JAX.

Wherever a space is taken, a plain dict of spaces by group is taken too.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from worldwright.core.errors import ContractError
from worldwright.core.types import Groups, PyTree

MASK = "action_mask"
NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
CHOICE_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_ARRAY_TYPES = ARRAY_SPACES  # isinstance is slow on the abstract bases of the other spaces


class ArrayForm:
    """Marks a space of arrays that stands for one of another kind: see `mapping`."""


def map_space(fn: Callable[..., Any], space: Any, *values: PyTree, where: str = "value") -> Any:
    """Apply `fn(leaf space, *leaf values)` throughout a Dict, a Tuple or a dict of spaces by group."""
    return map_space_named(lambda _, *leaves: fn(*leaves), space, *values, where=where)


def map_space_named(fn: Callable[..., Any], space: Any, *values: PyTree, where: str) -> Any:
    """As `map_space`, giving `fn` each leaf's description first."""
    if isinstance(space, Mapping):
        for value in values:
            if not isinstance(value, Mapping) or set(value) != set(space.keys()):
                got = f"has the keys {list(value)}" if isinstance(value, Mapping) else "is not a dict"
                raise ContractError(f"The {where} {got}, but its space needs the keys {list(space.keys())}.")
        return {
            key: map_space_named(fn, part, *(value[key] for value in values), where=f"{where}[{key!r}]")
            for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        if any(not isinstance(value, tuple | list) or len(value) != len(space) for value in values):
            raise ContractError(f"The {where} must be a tuple of {len(space)}, as its space is {space}.")
        return tuple(
            map_space_named(fn, part, *(value[i] for value in values), where=f"{where}[{i}]")
            for i, part in enumerate(space)
        )
    if not isinstance(space, ARRAY_SPACES):
        raise ContractError(
            f"The space of the {where} is {space!r}, which is not made of fixed-size arrays. Use Gymnasium's "
            "Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )
    return fn(where, space, *values)


def leaves_of(space: Any, value: PyTree) -> list[Any]:
    """The arrays in an element of `space`, in the order in which JAX flattens it. Nothing is checked."""
    if type(space) in _ARRAY_TYPES:
        return [value]
    if isinstance(space, Mapping):
        return [leaf for key in sorted(space.keys()) for leaf in leaves_of(space[key], value[key])]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space) for leaf in leaves_of(part, value[i])]
    return [value]


def rebuilt(space: Any, leaves: list[Any]) -> PyTree:
    """The inverse of `leaves_of`. Uses up `leaves`."""
    if type(space) in _ARRAY_TYPES:
        return leaves.pop(0)
    if isinstance(space, Mapping):
        return {key: rebuilt(space[key], leaves) for key in sorted(space.keys())}
    return tuple(rebuilt(part, leaves) for part in space) if isinstance(space, spaces.Tuple) else leaves.pop(0)


def leaf_spaces(space: Any) -> list[Any]:
    """The array spaces in `space`, in the order of `leaves_of`."""
    return leaves_of(space, space)


def covering(row_spaces: Sequence[Any]) -> Any:
    """The smallest space that holds all of `row_spaces`, which differ at most in their bounds."""
    first = row_spaces[0]
    if isinstance(first, ArrayForm) or all(space is first for space in row_spaces):
        return first
    if isinstance(first, spaces.Box):
        low, high = np.min([s.low for s in row_spaces], axis=0), np.max([s.high for s in row_spaces], axis=0)
        box = copy.copy(first)  # with its marks
        vars(box).update(vars(spaces.Box(np.asarray(low), np.asarray(high), first.shape, first.dtype)))
        return box
    if isinstance(first, dict | spaces.Dict):
        return type(first)([(key, covering([space[key] for space in row_spaces])) for key in first])
    if isinstance(first, spaces.Tuple):
        return spaces.Tuple([covering(parts) for parts in zip(*row_spaces, strict=True)])
    return first


def stacked(space: Any, groups: Groups) -> Any:
    """The space of whole values, which have an agent axis where there are groups."""
    return spaces.Dict({group: batch_space(space[group], n) for group, n in groups.items()}) if groups else space


def to_numpy(value: PyTree, space: Any) -> PyTree:
    """A fresh NumPy copy of `value` in exactly the space's dtypes, as Gymnasium wants it."""

    def leaf(space: Any, value: PyTree) -> Any:
        array = _widened(space, value)
        return array[()] if isinstance(space, spaces.Discrete) else array

    return map_space(leaf, space, value)


def _widened(space: Any, value: Any) -> np.ndarray:
    """A copy in the space's dtype. A bound that float32 has rounded, perhaps outwards, becomes the bound again."""
    rounded = space.dtype == np.float64 and getattr(value, "dtype", None) == np.float32
    if rounded and (space.bounded_below | space.bounded_above).any():
        value = np.asarray(value)
        with np.errstate(over="ignore"):
            low, high = space.low.astype(np.float32), space.high.astype(np.float32)
        return np.where(value == low, space.low, np.where(value == high, space.high, value))
    return np.array(value, dtype=space.dtype)


def has_bound(bound: np.ndarray, declared: np.ndarray) -> np.ndarray:
    """Where a Box's bound is a real one. Spaces often give the largest float, or integer, in place of infinity."""
    return declared & (np.abs(bound.astype(float)) < (1e30 if bound.dtype.kind == "f" else 2**31 - 1))


def blank(space: Any) -> PyTree:
    """The element of `space` that is nearest to zero."""

    def leaf(space: Any) -> Any:
        zero = np.zeros(space.shape, space.dtype)
        return np.clip(zero, space.low, space.high) if hasattr(space, "low") else zero + getattr(space, "start", 0)

    return map_space(leaf, space)


def elements(space: Any, columns: list[np.ndarray]) -> list[PyTree]:
    """Each row's element of `space`, as a private copy."""
    if type(space) is spaces.Discrete:
        return columns[0].tolist()
    parts = [
        column.tolist() if isinstance(leaf, spaces.Discrete) else _rows(_widened(leaf, column))
        for leaf, column in zip(leaf_spaces(space), columns, strict=True)
    ]
    return parts[0] if type(space) in _ARRAY_TYPES else [rebuilt(space, [*row]) for row in zip(*parts, strict=True)]


def _rows(column: np.ndarray) -> list[np.ndarray]:
    """Each row as an array, also where the rows are scalars."""
    return list(column) if column.ndim > 1 else [column[row, ...] for row in range(len(column))]


def write_row(columns: list[np.ndarray], row: int, space: Any, value: PyTree) -> bool:
    """Copy an element of `space` into one row, and say whether it fitted."""
    try:
        for column, leaf in zip(columns, leaves_of(space, value), strict=True):
            if (leaf.shape if type(leaf) is np.ndarray else np.shape(leaf)) != column.shape[1:]:
                return False
            column[row] = leaf
    except (KeyError, IndexError, TypeError, ValueError):
        return False
    return True


def mask_of(obs: PyTree) -> Any:
    """The legal-move mask in an observation, or in its space, or None."""
    return obs.get(MASK) if isinstance(obs, Mapping) else None


def unmasked(space: Any) -> Any:
    """An observation, or its space, without its action mask."""
    return {name: part for name, part in space.items() if name != MASK} if isinstance(space, Mapping) else space


def choice_counts(space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> list[int]:
    """How many choices each component of a discrete action has."""
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    return [int(n) for n in np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]


def mask_entries(space: Any) -> int:
    """The entries of a mask for these actions: one for each choice of each component. A Box has none."""
    return sum(sum(choice_counts(leaf)) for leaf in leaf_spaces(space) if isinstance(leaf, CHOICE_SPACES))


def flat_mask(mask: PyTree, space: Any, xp: Any = np) -> Any:
    """One observation's mask as bool[entries], in the order in which `space` lists its parts, however it came."""
    if isinstance(mask, Mapping) and isinstance(space, Mapping):
        # A part that is left out, or None, is not restricted.
        parts = [flat_mask(mask.get(key), part, xp) for key, part in space.items()]
    elif isinstance(mask, Mapping):
        parts = [flat_mask(mask[key], None, xp) for key in sorted(mask)]
    elif isinstance(mask, tuple | list) and any(part is None or not _is_number(part) for part in mask[:1]):
        by_part = isinstance(space, spaces.Tuple) and len(space) == len(mask)
        parts = [flat_mask(part, space[i] if by_part else None, xp) for i, part in enumerate(mask)]
    else:
        return xp.ones(mask_entries(space), bool) if mask is None else xp.ravel(xp.asarray(mask)) != 0
    return xp.concatenate(parts)


def _is_number(value: Any) -> bool:
    return isinstance(value, NUMBERS) or getattr(value, "shape", None) == ()


def mask_parts(mask: Any) -> Callable[[Any], Any]:
    """A function that gives each leaf of an action space its part of a flat mask, or None, if called in turn."""
    used = 0

    def part(leaf: Any) -> Any:
        nonlocal used
        if mask is None or not isinstance(leaf, CHOICE_SPACES):
            return None
        used += (size := mask_entries(leaf))
        return mask[used - size : used]

    return part


def random_action(space: Any, obs: PyTree, rng: np.random.Generator) -> PyTree:
    """An action that the mask in `obs` allows. The space's own generator is left alone."""

    def drawn(space: Any) -> PyTree:
        space = copy.copy(space) if type(space) in _ARRAY_TYPES else copy.deepcopy(space)
        space.seed(int(rng.integers(2**31)))
        return space.sample()

    def leaf(space: Any) -> PyTree:
        if (legal := part_of(space)) is None:
            return drawn(space)
        scores = np.split(np.where(legal, rng.random(len(legal)), -1), np.cumsum(choice_counts(space))[:-1])
        chosen = np.reshape([part.argmax() for part in scores], space.shape or ()) + getattr(space, "start", 0)
        return np.asarray(chosen, space.dtype)[()]

    if (mask := mask_of(obs)) is None or not mask_entries(space):
        return drawn(space)
    part_of = mask_parts(flat_mask(mask, space))
    return map_space(leaf, space)
