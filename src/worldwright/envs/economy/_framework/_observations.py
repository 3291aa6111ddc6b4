"""Packing the observations of a scenario and its components into arrays of fixed shapes, and their spaces."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.types import Space
from worldwright.core.values import as_array
from worldwright.envs.economy._framework.agents import BaseAgent
from worldwright.envs.economy._framework.errors import unknown

MASK = "action_mask"
Report = tuple[str, str, dict[Any, Any]]  # who made it, the prefix of its keys, and {index: {key: value}}
_KEPT_DTYPES = (np.int8, np.uint8, np.int16)  # of a map; everything else becomes float32


class Field(NamedTuple):
    name: str  # with its prefix
    dtype: np.dtype
    shape: tuple[int, ...]


class Places(NamedTuple):
    """Where one report's values for one index go."""

    index: str  # type: ignore[assignment]
    numbers: list[tuple[str, int]]  # the key, and its place in the flat observation
    vectors: list[tuple[str, int, int]]  # the key, and its start and stop there
    arrays: list[tuple[str, str, np.dtype, tuple[int, ...], int]]  # kept whole: the key, the field, and any start or -1


class Packager:
    """Takes keys and shapes from the first reports that it is given, and requires the same of later ones."""

    def __init__(self, reports: Sequence[Report], n_agents: int, flatten: bool) -> None:
        agents = [*map(str, range(n_agents)), "p"]
        indices = agents + [f"p{i}" for i in range(n_agents)]
        self.fields: dict[str, dict[str, Field]] = {index: {} for index in indices}
        self._layouts: list[dict[str, dict[str, Field]]] = []  # for each report, by index and key
        for author, prefix, report in reports:
            self._layouts.append(layout := {})
            for idx, entries in report.items():
                if (index := str(idx)) not in self.fields:
                    raise unknown("index", index, indices, f"{author}.generate_observations")
                if not isinstance(entries, dict):
                    raise ContractError(
                        f"{author}.generate_observations gave {entries!r:.60} for {idx!r}, but must give a dict."
                    )
                layout[index] = {key: _field(author, f"{prefix}{key}", value) for key, value in entries.items()}
                if clash := [name for name, _, _ in layout[index].values() if name in self.fields[index]]:
                    raise ContractError(f"{author} gives the observation {clash[0]!r}, which is taken. Rename it.")
                self.fields[index].update({field.name: field for field in layout[index].values()})
        self.fields = {index: own for index, own in self.fields.items() if own or index in agents}
        self._views = [index for index in self.fields if index not in agents]
        self.joined = {
            index: sorted(name for name, _, shape in own.values() if len(shape) < 2 or index in self._views)
            for index, own in self.fields.items()
        }
        """The keys that flattening joins, in order."""

        self._flatten, self._starts = (
            flatten,
            {index: _starts(own, self.joined[index]) for index, own in self.fields.items()},
        )
        self._sizes = {
            index: sum(math.prod(own[name].shape) for name in self.joined[index]) for index, own in self.fields.items()
        }
        self._places = [self._places_of(layout) for layout in self._layouts]
        self._counts = [sum(map(len, layout.values())) for layout in self._layouts]

    def package(self, reports: Sequence[Report]) -> dict[str, dict[str, Any]]:
        """Each agent's observation, without its mask."""
        obs: dict[str, Any] = {index: {} for index in self._sizes}
        flats = {index: np.empty(size, np.float32) for index, size in self._sizes.items()}
        for number, (author, _, report) in enumerate(reports):
            try:
                as_before = self._written(report, self._places[number], obs, flats) == self._counts[number]
            except (AttributeError, KeyError, TypeError, ValueError):
                as_before = False
            if not as_before:
                raise changed(author, report, self._layouts[number])
        for index, flat in flats.items():
            if self._flatten and len(flat):
                obs[index]["flat"] = flat
        for index in self._views:
            view = obs.pop(index)
            obs["p"][index] = flats[index] if self._flatten else view
        return obs

    def _written(
        self, report: dict[Any, Any], places: dict[Any, Any], obs: dict[str, Any], flats: dict[str, Any]
    ) -> int:
        """Copy one report's values, and give how many there were, or -1 if one has another shape."""
        count = 0
        for idx, entries in report.items():
            if not (size := len(entries)):
                continue
            index, numbers, vectors, arrays = places[idx]
            flat, own, count = flats[index], obs[index], count + size
            for key, at in numbers:
                flat[at] = entries[key]
            for key, start, stop in vectors:
                if len(value := entries[key]) != stop - start:
                    return -1
                flat[start:stop] = value
            for key, name, dtype, shape, start in arrays:
                if (array := np.array(entries[key], dtype)).shape != shape:
                    return -1
                own[name] = array
                if start >= 0:
                    flat[start : start + array.size] = array.ravel()
            if size != len(numbers) + len(vectors) + len(arrays):
                return -1
        return count

    def _places_of(self, layout: dict[str, dict[str, Field]]) -> dict[Any, Places]:
        """By index, as a number and as a string."""
        found: dict[Any, Places] = {}
        for index, fields in layout.items():
            places, starts = Places(index, [], [], []), self._starts.get(index, {})
            for key, (name, dtype, shape) in fields.items():
                start = starts.get(name, -1) if self._flatten else -1
                if start < 0 or len(shape) > 1 or name == "time":
                    places.arrays.append((key, name, dtype, shape, start))
                elif shape:
                    places.vectors.append((key, start, start + shape[0]))
                else:
                    places.numbers.append((key, start))
            found |= dict.fromkeys([index, int(index)] if index.isdecimal() else [index], places)
        return found


def _starts(fields: dict[str, Field], names: list[str]) -> dict[str, int]:
    sizes = (math.prod(fields[name].shape) for name in names)
    return dict(zip(names, itertools.accumulate(sizes, initial=0), strict=False))


def changed(author: str, report: dict[Any, Any], layout: dict[str, dict[str, Field]]) -> ContractError:
    """The error for a report that differs from the first."""
    change = _change(author, {str(idx): entries for idx, entries in report.items()}, layout) or "gave other indices"
    return ContractError(
        f"{author}.generate_observations {change}. Keys and shapes must stay as they were at the first reset."
    )


def _field(author: str, name: str, value: object) -> Field:
    if (array := as_array(value)).dtype.kind not in "biuf":
        raise ContractError(f"{author}'s observation {name!r} is {value!r:.60}, but must be a number or an array.")
    dtype = array.dtype if array.ndim > 1 and array.dtype in _KEPT_DTYPES else np.dtype(np.float32)
    return Field(name, dtype, array.shape)


def _change(author: str, report: dict[str, Any], layout: dict[str, dict[str, Field]]) -> str | None:
    """How a report differs from the first one."""
    for index in layout | report:
        entries, fields = report.get(index, {}), layout.get(index, {})
        if not isinstance(entries, dict):
            return f"gave {entries!r:.60} for {index!r}, in place of a dict"
        for key in entries.keys() ^ fields.keys():
            return f"{'added' if key in entries else 'left out'} the key {key!r} for {index!r}"
        for key, (name, _, shape) in fields.items():
            if (found := _field(author, name, entries[key]).shape) != shape:
                return f"changed the shape of {key!r} for {index!r} from {shape} to {found}"
    return None


class Choices(spaces.MultiDiscrete):
    """A MultiDiscrete whose `sample` also takes the flat mask that an economy's observations hold."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if isinstance(mask, np.ndarray):
            edges = itertools.pairwise([0, *np.cumsum(self.nvec)])
            mask = tuple(mask[start:stop].astype(np.int8) for start, stop in edges)
        return super().sample(mask, probability)


def action_space_of(agent: BaseAgent) -> Space:
    return Choices(agent.action_spaces) if agent.multi_action_mode else spaces.Discrete(agent.action_spaces)


def space_around(value: Any, bounds: Mapping[str, tuple[float, float]], key: str = "") -> Any:
    """The space of observations shaped like `value`. Keys without `bounds` are unbounded."""
    if isinstance(value, dict):
        return spaces.Dict({k: space_around(part, bounds, key if key == MASK else k) for k, part in value.items()})
    widest = (-np.inf, np.inf) if value.dtype.kind == "f" else (np.iinfo(value.dtype).min, np.iinfo(value.dtype).max)
    low, high = (0, 1) if key == MASK else bounds.get(key, widest)
    return spaces.Box(low, high, value.shape, value.dtype)
