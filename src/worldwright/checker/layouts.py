"""Observations flattened into vectors, and actions built from vectors."""

import copy
import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import ARRAY_SPACES, MASK, choice_counts, leaf_spaces, leaves_of, rebuilt
from worldwright.core.types import PyTree, Space
from worldwright.core.values import as_array

_UNBOUNDED_REACH = 3.0  # how far an untrained policy strays where there is no bound
_NO_BOUND = 1e8  # such a number stands for infinity
_OPAQUE_CHOICES = 1000


class Leaf(NamedTuple):
    """One array of a space, and its columns in the flat vector."""

    path: str  # such as "['position']"
    space: Any
    columns: slice
    low: np.ndarray
    high: np.ndarray

    @property
    def opaque(self) -> bool:
        """Whether it is no array at all, such as text. It then takes one column."""
        return not isinstance(self.space, ARRAY_SPACES)


class Layout:
    """Where each array of a space lies in a flat vector, and the bounds of each column."""

    def __init__(self, space: Any, name: str) -> None:
        self.space, self.name, self.size = space, name, 0
        self.leaves: list[Leaf] = []
        for path, leaf in jax.tree.leaves_with_path(rebuilt(space, leaf_spaces(space))):
            low, high = (np.ravel(bound).astype(float) for bound in _bounds(leaf))
            self.leaves.append(
                Leaf(jax.tree_util.keystr(path), leaf, slice(self.size, self.size + len(low)), low, high)
            )
            self.size += len(low)
        self.low = np.concatenate([[], *(leaf.low for leaf in self.leaves)])
        self.high = np.concatenate([[], *(leaf.high for leaf in self.leaves)])

    def leaf_at(self, column: int) -> Leaf:
        return next(leaf for leaf in self.leaves if column < leaf.columns.stop)

    def describe(self, column: int) -> str:
        """A column as the author would index it, such as `obs['position'][1]`."""
        leaf = self.leaf_at(column)
        index = () if leaf.opaque else np.unravel_index(column - leaf.columns.start, leaf.space.shape)
        return self.name + leaf.path + (f"[{', '.join(map(str, index))}]" if index else "")


class ObservationLayout(Layout):
    def __init__(self, space: Space) -> None:
        super().__init__(space, "obs")
        self.features = np.ones(self.size, bool)  # the columns that are not the action mask
        for leaf in self.leaves:
            self.features[leaf.columns] = not leaf.path.startswith(f"[{MASK!r}]")
        by_path = {leaf.path: leaf for leaf in self.leaves}
        self.achieved_goal, self.desired_goal = by_path.get("['achieved_goal']"), by_path.get("['desired_goal']")
        self._plain = (space.shape, space.dtype) if isinstance(space, spaces.Box) else None
        self.nbytes = sum(len(p.low) * (8 if p.opaque else p.space.dtype.itemsize) for p in self.leaves)

    def flatten(self, obs: PyTree) -> tuple[np.ndarray, tuple[Any, ...]]:
        """A copy of `obs` as one vector, and each array's dtype, or its type if it has none."""
        if type(obs) is np.ndarray and (obs.shape, obs.dtype) == self._plain:  # the fast path
            return obs.flatten(), (obs.dtype,)
        try:
            values = leaves_of(self.space, obs)
        except (KeyError, IndexError, TypeError):
            raise ContractError(f"The observation {obs!r:.200} does not have the structure of {self.space}.") from None
        if type(obs) is dict and len(obs) > len(getattr(self.space, "spaces", obs)):
            raise ContractError(f"The observation has the keys {list(obs)}, which its space does not: {self.space}.")
        arrays, dtypes = [], []
        for leaf, value in zip(self.leaves, values, strict=True):
            if opaque := leaf.opaque:  # a hash stands for it, or -1, which is out of bounds, if the space lacks it
                value = zlib.crc32(repr(value).encode()) % _OPAQUE_CHOICES if leaf.space.contains(value) else -1
            array = as_array(value)
            if array.dtype.kind not in "biuf" or array.shape != (() if opaque else leaf.space.shape):
                got = f"has shape {array.shape}" if array.dtype.kind in "biuf" else f"is {value!r:.120}"
                raise ContractError(f"obs{leaf.path} {got}, but its space is {leaf.space}.")
            arrays.append(array.flatten())
            dtypes.append(getattr(value, "dtype", type(value)))
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays), tuple(dtypes)


class ActionLayout(Layout):
    """`min_action` and `max_action` are the bounds, made finite. `choices` is empty unless actions are discrete."""

    def __init__(self, space: Space) -> None:
        super().__init__(space, "action")
        self.integer = np.zeros(self.size, bool)
        for leaf in self.leaves:
            self.integer[leaf.columns] = leaf.opaque or leaf.space.dtype.kind != "f"
        self.zero = np.clip(0, self.low, self.high)
        self.min_action = np.where(np.abs(self.low) < _NO_BOUND, self.low, self.zero - _UNBOUNDED_REACH)
        self.max_action = np.where(np.abs(self.high) < _NO_BOUND, self.high, self.zero + _UNBOUNDED_REACH)
        self.choices = choice_counts(space) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else []

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """Map values in [0, 1] onto each column's range, so that uniform values give uniform actions."""
        value = self.min_action + unit * (self.max_action - self.min_action + self.integer)
        return np.minimum(np.where(self.integer, np.floor(value), value), self.max_action)

    def unflatten(self, flat: np.ndarray) -> PyTree:
        """A new element of the space."""
        if isinstance(self.space, spaces.Discrete):
            return self.space.dtype.type(flat[0])
        if type(self.space) is spaces.Box:
            return flat.astype(self.space.dtype).reshape(self.space.shape)
        return rebuilt(self.space, [_element(leaf, flat[leaf.columns]) for leaf in self.leaves])

    def split(self, mask: np.ndarray) -> list[np.ndarray]:
        """The part of a flat mask that belongs to each column."""
        return [mask] if len(self.choices) == 1 else np.split(mask, np.cumsum(self.choices)[:-1])

    def make_legal(self, flat: np.ndarray, mask: np.ndarray, salt: int) -> np.ndarray:
        """`flat`, with each forbidden choice replaced by an allowed one that depends only on it and `salt`."""
        for column, allowed in enumerate(self.split(mask)):
            if not allowed[choice := int(flat[column] - self.low[column])]:
                options, flat = np.flatnonzero(allowed), flat.copy()
                flat[column] = self.low[column] + options[hash((choice, salt)) % len(options)]
        return flat


def _element(leaf: Leaf, values: np.ndarray) -> PyTree:
    if leaf.opaque:
        space = copy.deepcopy(leaf.space)
        space.seed(int(values[0]))
        return space.sample()
    array = values.astype(leaf.space.dtype).reshape(leaf.space.shape)
    return array[()] if isinstance(leaf.space, spaces.Discrete) else array


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    return 0, _OPAQUE_CHOICES - 1
