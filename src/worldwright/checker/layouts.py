"""Observations as rows of numbers, and actions built from rows of numbers."""

import copy
import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from worldwright.core.spaces.plain import leaves_of, rebuilt

MASK = "action_mask"
_UNBOUNDED_REACH = 3.0  # how far an untrained policy strays where there is no bound
_OPAQUE_CHOICES = 1000


class Part(NamedTuple):
    """One array of a space, and its columns in a row."""

    path: str  # such as "['position']"
    space: Any
    columns: slice
    low: np.ndarray
    high: np.ndarray

    @property
    def opaque(self) -> bool:
        """Whether it is no array at all, such as text. It then takes one column."""
        return not isinstance(self.space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


class Layout:
    """The columns of a space."""

    def __init__(self, space: Any, name: str) -> None:
        self.space, self.name, self.size = space, name, 0
        self.parts: list[Part] = []
        for path, leaf in _named_leaves(space, ""):
            low, high = (np.ravel(bound).astype(float) for bound in _bounds(leaf))
            self.parts.append(Part(path, leaf, slice(self.size, self.size + len(low)), low, high))
            self.size += len(low)
        self.low, self.high = (np.concatenate([[], *(getattr(p, end) for p in self.parts)]) for end in ("low", "high"))

    def describe(self, column: int) -> str:
        """A column as the author would index it, such as `obs['position'][1]`."""
        part = next(part for part in self.parts if column < part.columns.stop)
        index = () if part.opaque else np.unravel_index(column - part.columns.start, part.space.shape)
        return self.name + part.path + (f"[{', '.join(map(str, index))}]" if index else "")


class Misfit(Exception):
    """An observation does not have the structure or shape of its space."""


class Observations(Layout):
    def __init__(self, space: Any) -> None:
        super().__init__(space, "obs")
        self.features = np.ones(self.size, bool)  # the columns that are not the action mask
        for part in self.parts:
            self.features[part.columns] = not part.path.startswith(f"[{MASK!r}]")
        self._shapes = [None if part.opaque else part.space.shape for part in self.parts]
        self._plain = (space.shape, space.dtype) if isinstance(space, spaces.Box) else None
        self.row_bytes = sum(len(p.low) * (8 if p.opaque else p.space.dtype.itemsize) for p in self.parts)

    def is_plain(self, obs: Any) -> bool:
        """Whether `obs` is the commonest thing: one array, just as its Box declares."""
        return type(obs) is np.ndarray and (obs.shape, obs.dtype) == self._plain

    def read(self, obs: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
        """A copy of `obs` as one row, and each array's dtype, or its type if it has none."""
        if self.is_plain(obs):
            return obs.flatten(), (obs.dtype,)
        try:
            leaves = leaves_of(self.space, obs)
        except (KeyError, IndexError, TypeError):
            raise Misfit(f"The observation {obs!r:.200} does not have the structure of {self.space}.") from None
        if type(obs) is dict and len(obs) > len(getattr(self.space, "spaces", obs)):
            raise Misfit(f"The observation has the keys {list(obs)}, which its space does not: {self.space}.")
        rows, dtypes = [], []
        for part, shape, leaf in zip(self.parts, self._shapes, leaves, strict=True):
            if shape is None:  # a number that stands for it, out of bounds unless the space holds it
                leaf = zlib.crc32(repr(leaf).encode()) % _OPAQUE_CHOICES if part.space.contains(leaf) else -1
            try:
                array = np.asarray(leaf)
            except ValueError:
                array = np.asarray(None)
            if array.dtype.kind not in "biuf" or array.shape != (shape or ()):
                got = f"has shape {array.shape}" if array.dtype.kind in "biuf" else f"is {leaf!r:.120}"
                raise Misfit(f"obs{part.path} {got}, but its space is {part.space}.")
            rows.append(array.flatten())
            dtypes.append(getattr(leaf, "dtype", type(leaf)))
        return rows[0] if len(rows) == 1 else np.concatenate(rows), tuple(dtypes)


class Actions(Layout):
    """Whole-number columns are rounded down, so a row drawn evenly from `least` to `most` is a fair action."""

    def __init__(self, space: Any) -> None:
        super().__init__(space, "action")
        self.whole = np.zeros(self.size, bool)
        for part in self.parts:
            self.whole[part.columns] = part.opaque or part.space.dtype.kind != "f"
        self.unbounded = ~(np.abs(self.high - self.low) < 1e30)
        middle = np.clip(0, self.low, self.high)
        self.least = np.where(np.abs(self.low) < 1e29, self.low, middle - _UNBOUNDED_REACH)
        self.most = np.where(np.abs(self.high) < 1e29, self.high, middle + _UNBOUNDED_REACH)
        self.zero = middle
        self.choices = (self.high - self.low + 1).astype(int).tolist() if _is_choice(space) else []
        self._single = isinstance(space, spaces.Discrete)

    def at(self, unit: np.ndarray) -> np.ndarray:
        """The rows that lie these shares, from 0 to 1, of the way through each column's range."""
        value = self.least + unit * (self.most - self.least + self.whole)
        return np.minimum(np.where(self.whole, np.floor(value), value), self.most)

    def build(self, row: np.ndarray) -> Any:
        """A new element of the space."""
        if self._single:
            return self.space.dtype.type(row[0])
        if type(self.space) is spaces.Box:
            return row.astype(self.space.dtype).reshape(self.space.shape)
        return rebuilt(self.space, [_element(part, row[part.columns]) for part in self.parts])

    def split(self, mask: np.ndarray) -> list[np.ndarray]:
        """A mask's share for each column."""
        return [mask] if len(self.choices) == 1 else np.split(mask, np.cumsum(self.choices)[:-1])

    def legal(self, row: np.ndarray, mask: np.ndarray, salt: int) -> np.ndarray:
        """`row`, with each forbidden choice replaced by an allowed one that depends only on it and `salt`."""
        for column, allowed in enumerate(self.split(mask)):
            if not allowed[choice := int(row[column] - self.low[column])]:
                options, row = np.flatnonzero(allowed), row.copy()
                row[column] = self.low[column] + options[hash((choice, salt)) % len(options)]
        return row


def _element(part: Part, values: np.ndarray) -> Any:
    if part.opaque:
        space = copy.deepcopy(part.space)
        space.seed(int(values[0]))
        return space.sample()
    array = values.astype(part.space.dtype).reshape(part.space.shape)
    return array[()] if isinstance(part.space, spaces.Discrete) else array


def _is_choice(space: Any) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _named_leaves(space: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in sorted(space.keys()) if isinstance(space, Mapping) else range(len(space)):
            yield from _named_leaves(space[key], f"{path}[{key!r}]")  # type: ignore[index]
    else:
        yield path, space


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if _is_choice(space):
        return space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(math.prod(space.shape)), np.ones(math.prod(space.shape))
    return 0, _OPAQUE_CHOICES - 1
