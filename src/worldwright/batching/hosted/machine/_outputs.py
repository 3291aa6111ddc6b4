"""The arrays that compiled rows write, and the readings of `info` that they hold. It imports no JAX."""

import itertools
from typing import Any

import numpy as np

from worldwright.batching.hosted.machine import _driver as driver
from worldwright.compiler.layout import HEADER, RAW
from worldwright.core.spaces.plain import leaf_spaces
from worldwright.sources.infos import Numbers, Share, Tally
from worldwright.sources.spec import EnvSpec


def _in_block(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An array with a block's header before it."""
    size = dtype.itemsize * int(np.prod(shape))
    words = np.zeros(3 + size // 8, np.int64)
    words[:2] = size, RAW
    return np.ndarray(shape, dtype, words, HEADER)


class _Sums:
    """Readings by name, over some steps or episodes."""

    def __init__(self) -> None:
        self.periods = 0
        self._waiting: list[np.ndarray] = []
        self._sums, self._counts = np.zeros(0), np.zeros(0, int)

    def add(self, readings: np.ndarray) -> None:
        """float[any, names], with NaN for none."""
        self._waiting.append(readings)
        if len(self._waiting) > 256:
            self._gather(readings.shape[1])

    def _gather(self, width: int) -> None:
        self._sums, self._counts = (np.pad(x, (0, width - len(x))) for x in (self._sums, self._counts))
        for own, parts in itertools.groupby(self._waiting, lambda part: part.shape[1]):
            readings = np.concatenate(list(parts))
            self._sums[:own] += np.nansum(readings, 0)
            self._counts[:own] += np.count_nonzero(readings == readings, 0)
        self._waiting = []

    def drain(self, flags: dict[str, bool], names: list[str]) -> Tally:
        self._gather(len(names))
        sums = dict(zip(names, self._sums.tolist(), strict=True))
        counts = dict(zip(names, self._counts.tolist(), strict=True))
        tally = Tally(self.periods, sums, counts, flags)
        self.periods, self._sums, self._counts = 0, 0 * self._sums, 0 * self._counts
        return tally


class Outputs:
    """For `count` rows and a spare one. Every step writes the same arrays again."""

    def __init__(self, spec: EnvSpec, count: int, info_absent: dict[str, float]) -> None:
        leaves, self._count, self._listed = leaf_spaces(spec.stacked_spaces[0]), count, len(info_absent)
        self.obs, self.final_obs = ([_in_block((count + 1, *x.shape), x.dtype) for x in leaves] for _ in range(2))
        self._defaults = np.array([0, 0, 0, *info_absent.values(), *[0] * spec.turns], float)
        self.numbers, self.moves = np.zeros((count + 1, len(self._defaults))), np.zeros((count + 1, 5))
        self.standing = [np.zeros((count + 1, 4, sum(spec.groups.values())))] if spec.groups else []
        self.arrays = [*self.obs, *self.final_obs, self.numbers, *self.standing]  # as `Shard.step` gives them
        self.of_rows = [array[:count] for array in self.arrays]
        self._words = words = np.zeros(driver.COLUMNS + 2 * len(leaves), np.int64)
        self.address = words.ctypes.data
        words[driver.COLUMNS :] = [
            x.ctypes.data - HEADER for pair in zip(self.obs, self.final_obs, strict=True) for x in pair
        ]
        words[driver.WIDTH], words[driver.LISTED] = len(self._defaults), self._listed
        self._point({driver.NUMBERS_AT: self.numbers, driver.DEFAULTS: self._defaults, driver.MOVES: self.moves})
        self._point(dict(zip([driver.STANDING], self.standing, strict=False)))
        self.names: list[str] = []
        self.latest = self.last = self._extra = np.zeros((count + 1, 0))  # float[rows, names], with NaN for no reading
        self._marks = np.zeros(0, np.int64)
        self._by_step, self._by_episode = _Sums(), _Sums()
        self.learn(list(info_absent))

    def _point(self, arrays: dict[int, np.ndarray]) -> None:
        for word, array in arrays.items():
            self._words[word] = array.ctypes.data

    def learn(self, names: list[str]) -> None:
        """Make room for these names of `info`."""
        more = [name for name in names if name not in self.names]
        if self.names and not more:
            return
        self.names += more
        grown = (
            np.pad(x, ((0, 0), (0, len(more))), constant_values=np.nan) for x in (self.latest, self.last, self._extra)
        )
        self.latest, self.last, self._extra = map(np.ascontiguousarray, grown)
        self._marks = np.pad(self._marks, (0, len(more)))
        columns = {hashed: column for column, name in enumerate(self.names) for hashed in _hashes(name)}
        self._table = np.full((2 ** (2 * len(columns) + 1).bit_length(), 2), -1, np.int64)
        for hashed, column in columns.items():
            at = next(
                at % len(self._table) for at in itertools.count(hashed) if self._table[at % len(self._table), 1] < 0
            )
            self._table[at] = hashed, column
        self._words[driver.NAMED], self._words[driver.NAMES_MASK] = len(self.names), len(self._table) - 1
        self._point({driver.NAMES: self._table, driver.MARKS: self._marks, driver.EXTRA: self._extra})
        self._point({driver.LATEST: self.latest, driver.LAST: self.last})

    def record(self, row: int, readings: Numbers) -> None:
        """The readings of a step that the interpreter took."""
        self.learn(list(readings))
        for name, value in readings.items():
            self.latest[row, column := self.names.index(name)] = value
            self._extra[row, column] = value if column >= self._listed else np.nan
            is_flag = isinstance(value, bool | np.bool_ | Share)
            self._marks[column] |= driver.WAS_READ | (not is_flag) * (
                driver.ANY_NUMBER | driver.NOT_BINARY * (value not in (0, 1))
            )

    def restart(self, row: int) -> None:
        """A row's episode has begun again in the interpreter."""
        self.last[row], self.latest[row] = self.latest[row], np.nan

    def count_step(self) -> None:
        """Add up what the rows' latest step gave."""
        count, numbers = self._count, self.numbers
        self._by_step.periods += count
        if len(self.names) > self._listed:
            extra = self._extra[:count]
            if len(rows := np.flatnonzero(extra == extra) // len(self.names)):
                self._by_step.add(extra[rows := np.unique(rows)])
                extra[rows] = np.nan
        if self.names:
            ended = np.flatnonzero(numbers[:count, 1] + numbers[:count, 2])
            self._by_episode.periods += len(ended)
            self._by_episode.add(self.last[ended]) if len(ended) else None
        else:
            self._by_episode.periods += int(np.count_nonzero(numbers[:count, 1:3]))

    def _flags(self) -> dict[str, bool]:
        """Whether each name that has been read is a flag, by the rule of `is_flag`."""
        forbidden = (
            driver.NOT_BINARY if name.rpartition("/")[2].startswith("is_") else driver.ANY_NUMBER for name in self.names
        )
        return {
            name: not marks & mark
            for name, marks, mark in zip(self.names, self._marks.tolist(), forbidden, strict=True)
            if marks
        }

    def readings(self, values: np.ndarray) -> list[Numbers]:
        """float[any, names] as `Shard.episode_infos` gives them."""
        flags = self._flags()

        def reading(name: str, value: float) -> Any:
            return value if not flags.get(name) else bool(value) if value in (0, 1) else Share(value)

        return [{n: reading(n, x) for n, x in zip(self.names, row, strict=True) if x == x} for row in values.tolist()]

    def tallies(self) -> tuple[Tally, Tally]:
        flags = self._flags()
        unlisted = {name: flag for name, flag in flags.items() if name not in self.names[: self._listed]}
        return self._by_step.drain(unlisted, self.names), self._by_episode.drain(flags, self.names)


def _hashes(name: str) -> set[int]:
    """The driver's hash of every path of keys that `name` can stand for, since a key may itself have a '/'."""

    def below(path: int, parts: list[str]) -> set[int]:
        steps = ((path * driver.NAME_FACTOR ^ hash("/".join(parts[:n])), parts[n:]) for n in range(1, len(parts) + 1))
        return (
            {found for hashed, rest in steps for found in below((hashed + 2**63) % 2**64 - 2**63, rest)}
            if parts
            else {path}
        )

    return below(0, name.split("/", 8))
