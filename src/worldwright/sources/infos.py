"""The numbers in a stateful environment's `info`, by step and by episode. It imports no JAX."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from worldwright.core.spaces.plain import NUMBERS

Totals = dict[str, tuple[float, float]]  # by metric: the sum of its readings, and how many there were
Numbers = dict[str, Any]  # by name, with nested names joined by '/'

SUCCESS_FLAGS = ("success", "is_success")  # the names under which tasks say that their goal is met


class Share(float):
    """The share of a team's agents that set a flag. It is still a flag: where it is absent, it is 0."""


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> Numbers:
    """The single numbers in `info`, at any depth. NaN stands for no reading, and is left out."""
    found = {}
    for name, value in info.items():
        if isinstance(value, NUMBERS):
            if value == value:
                found[f"{prefix}{name}"] = value
        elif isinstance(value, dict):
            found.update(numbers_in(value, f"{prefix}{name}/"))
        elif getattr(value, "shape", None) == ():
            found.update(numbers_in({name: value.item()}, prefix))
    return found


def nested(numbers: Numbers) -> dict[str, Any]:
    """`numbers` under their joined names, and also nested again as the environment may have given them."""
    info = dict(numbers)
    for name in [name for name in numbers if "/" in name]:
        *outer, last = name.split("/")
        place: Any = info
        for part in outer:
            place = place.setdefault(part, {}) if isinstance(place, dict) else None
        if isinstance(place, dict):
            place[last] = numbers[name]
    return info


def is_flag(name: str, value: Any) -> bool:
    """Whether a reading says yes or no. Many environments give `is_success` as 1.0."""
    return isinstance(value, bool | np.bool_ | Share) or (value in (0, 1) and name.rpartition("/")[2].startswith("is_"))


class Tally(NamedTuple):
    """Readings over some steps or episodes."""

    periods: int
    sums: dict[str, float]
    counts: dict[str, int]
    flags: dict[str, bool]  # whether every reading of a name was a flag


class Counter:
    """Adds up readings as they come."""

    def __init__(self) -> None:
        self.periods = 0
        self._sums: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._flags: dict[str, bool] = {}

    def add(self, readings: Numbers, names: Iterable[str]) -> None:
        for name in names:
            self._sums[name] = self._sums.get(name, 0.0) + float(readings[name])
            self._counts[name] = self._counts.get(name, 0) + 1
            self._flags[name] = self._flags.get(name, True) and is_flag(name, readings[name])

    def drain(self) -> Tally:
        """The readings since the last call. Flags are remembered, so that one that is no longer given reads 0."""
        tally = Tally(self.periods, self._sums, self._counts, dict(self._flags))
        self.periods, self._sums, self._counts = 0, {}, {}
        return tally


def merged(tallies: list[Tally], prefix: str) -> Totals:
    """The totals of several shards' tallies."""
    periods = sum(tally.periods for tally in tallies)
    totals: Totals = {}
    for name in {name for tally in tallies for name in tally.flags}:
        flag = all(tally.flags.get(name, True) for tally in tallies)
        count = periods if flag else sum(tally.counts.get(name, 0) for tally in tallies)
        totals[prefix + name] = (sum(tally.sums.get(name, 0.0) for tally in tallies), count)
    return totals
