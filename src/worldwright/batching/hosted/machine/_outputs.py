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
        self._by_step = self._by_episode = np.zeros((count + 1, 0, 2))  # float[rows, names, (sum, count)]
        self.steps, self._episodes = 0, np.zeros(count + 1, np.int64)  # since the last tallies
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
        grown = (np.pad(x, ((0, 0), (0, len(more)), (0, 0))) for x in (self._by_step, self._by_episode))
        self._by_step, self._by_episode = map(np.ascontiguousarray, grown)
        columns = {hashed: column for column, name in enumerate(self.names) for hashed in _hashes(name)}
        self._table = np.full((2 ** (2 * len(columns) + 1).bit_length(), 2), -1, np.int64)
        for hashed, column in columns.items():
            at = next(
                at % len(self._table) for at in itertools.count(hashed) if self._table[at % len(self._table), 1] < 0
            )
            self._table[at] = hashed, column
        self._words[driver.NAMED], self._words[driver.NAMES_MASK] = len(self.names), len(self._table) - 1
        self._point({driver.NAMES: self._table, driver.MARKS: self._marks, driver.EXTRA: self._extra})
        self._point({driver.LATEST: self.latest, driver.LAST: self.last, driver.EPISODES: self._episodes})
        self._point({driver.BY_STEP: self._by_step, driver.BY_EPISODE: self._by_episode})

    def record(self, row: int, readings: Numbers, restarted: bool, counts: bool) -> None:
        """As the driver does, for a record that the interpreter took. It `counts` if it is a step."""
        self.learn(list(readings))
        self._extra[row] = np.nan
        for name, value in readings.items():
            self.latest[row, column := self.names.index(name)] = value
            self._by_step[row, column] += (value, 1) if column >= self._listed and value == value else 0
            is_flag = isinstance(value, bool | np.bool_ | Share)
            self._marks[column] |= driver.WAS_READ | (not is_flag) * (
                driver.ANY_NUMBER | driver.NOT_BINARY * (value not in (0, 1))
            )
        if restarted:
            self.last[row], self.latest[row] = self.latest[row], np.nan
        if restarted and counts:
            read = ~np.isnan(self.last[row])
            self._by_episode[row] += np.transpose([np.where(read, self.last[row], 0), read])
            self._episodes[row] += 1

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
        periods = self.steps * self._count, int(self._episodes[: self._count].sum())
        tallies = self._tally(periods[0], self._by_step, unlisted), self._tally(periods[1], self._by_episode, flags)
        self.steps = self._episodes[:] = self._by_step[:] = self._by_episode[:] = 0
        return tallies

    def _tally(self, periods: int, by_row: np.ndarray, flags: dict[str, bool]) -> Tally:
        sums, counts = by_row[: self._count].sum(0).T
        by_name = (dict(zip(self.names, x.tolist(), strict=True)) for x in (sums, counts.astype(int)))
        return Tally(periods, next(by_name), next(by_name), flags)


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
