"""Packing the observations of a scenario and its components into arrays of fixed shapes, and their spaces."""

import itertools
import operator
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
_SHAPE = operator.attrgetter("shape")


class Field(NamedTuple):
    name: str  # with its prefix
    dtype: np.dtype
    shape: tuple[int, ...]


class Packager:
    """Takes keys and shapes from the first reports that it is given, and requires the same of later ones.

    `trusted` reports, which only the built-in classes give, keep their layout and hold no vector that anything
    else holds, so they are neither checked nor copied.
    """

    def __init__(self, reports: Sequence[Report], n_agents: int, flatten: bool, trusted: bool) -> None:
        agents = [*map(str, range(n_agents)), "p"]
        indices = agents + [f"p{i}" for i in range(n_agents)]
        self.fields: dict[str, dict[str, Field]] = {index: {} for index in indices}
        self._layouts: list[dict[str, dict[str, Field]]] = []  # for each report, by index and key
        for author, prefix, report in reports:
            self._layouts.append(layout := {})
            for idx, entries in report.items():
                if (index := str(idx)) not in self.fields:
                    raise unknown("index", idx, indices, f"{author}.generate_observations")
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

        # A step handles all the values as one list, in this order, so that its loops run in C.
        listed = [(i, *field) for layout in self._layouts for i, own in layout.items() for field in own.values()]
        self._outline, self._flatten = _outline(reports), flatten
        self._dtypes, self._shapes = [dtype for _, _, dtype, _ in listed], [shape for *_, shape in listed]
        self._trusted = trusted
        self._converters: list[Any] = [np.asarray if trusted and len(shape) < 2 else np.array for shape in self._shapes]
        places = {(index, name): place for place, (index, name, _, _) in enumerate(listed)}
        self._kept, self._to_join = {}, {}
        for index, own in self.fields.items():
            kept = [name for name in own if not flatten or name == "time" or name not in self.joined[index]]
            self._kept[index] = kept, [places[index, name] for name in kept]
            if flatten and self.joined[index]:
                self._to_join[index] = [places[index, name] for name in self.joined[index]]

    def package(self, reports: Sequence[Report]) -> dict[str, dict[str, Any]]:
        """Each agent's observation, without its mask."""
        try:
            dicts = [entries for _, _, report in reports for entries in report.values()]
            values = itertools.chain.from_iterable(map(dict.values, dicts))
            arrays = list(map(operator.call, self._converters, values, self._dtypes))
            as_before = self._trusted or (_outline(reports), list(map(_SHAPE, arrays))) == (self._outline, self._shapes)
        except (TypeError, ValueError):
            as_before = False
        take = (arrays if as_before else self._reordered(reports)).__getitem__
        obs: dict[str, Any] = {i: dict(zip(names, map(take, at), strict=True)) for i, (names, at) in self._kept.items()}
        for index, places in self._to_join.items():
            obs[index]["flat"] = np.concatenate(list(map(take, places)), axis=None, dtype=np.float32)
        for index in self._views:
            obs["p"][index] = obs.pop(index)["flat"] if self._flatten else obs.pop(index)
        return obs

    def _reordered(self, reports: Sequence[Report]) -> list[np.ndarray]:
        """The values in their first order, or an error if more than the order has changed."""
        arrays = []
        for (author, _, report), layout in zip(reports, self._layouts, strict=True):
            now = {str(idx): entries for idx, entries in report.items()}
            if change := _change(author, now, layout):
                raise ContractError(
                    f"{author}.generate_observations {change}. Keys and shapes must stay as they were at the "
                    "first reset."
                )
            arrays += [np.array(now[i][key], dtype) for i, own in layout.items() for key, (_, dtype, _) in own.items()]
        return arrays


def _outline(reports: Sequence[Report]) -> list[Any]:
    return [(list(report), list(map(list, report.values()))) for _, _, report in reports]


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
