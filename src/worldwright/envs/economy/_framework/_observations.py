"""From what a scenario and its components report, to fresh arrays of fixed shapes, and their spaces."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core._errors import ContractError
from worldwright.envs.economy._framework._checks import unknown

MASK = "action_mask"
Report = tuple[str, str, dict[Any, Any]]  # who made it, the prefix of its keys, and {index: {key: value}}
Field = tuple[str, np.dtype, tuple[int, ...]]  # an observation's full key, dtype and shape
_KEPT_DTYPES = (np.int8, np.uint8, np.int16)  # of a map; everything else becomes float32


class Packager:
    """Holds the layout of the first reports that it is given, and holds all later ones to it."""

    def __init__(self, reports: Sequence[Report], n_agents: int, flatten: bool) -> None:
        self._flatten = flatten
        self._agents = [*map(str, range(n_agents)), "p"]
        indices = self._agents + [f"p{i}" for i in range(n_agents)]
        self.fields: dict[str, dict[str, Field]] = {index: {} for index in indices}
        self._layouts: list[dict[Any, tuple[str, dict[str, Field]]]] = []
        for author, prefix, report in reports:
            layout = {}
            for idx, entries in report.items():
                if (index := str(idx)) not in self.fields:
                    raise unknown(f"index, as {author}.generate_observations has it,", idx, indices)
                if not isinstance(entries, dict):
                    raise ContractError(
                        f"{author}.generate_observations gave {entries!r:.60} for {idx!r}, but must give a dict."
                    )
                fields = {key: _field(author, f"{prefix}{key}", value) for key, value in entries.items()}
                if clash := [name for name, _, _ in fields.values() if name in self.fields[index]]:
                    raise ContractError(f"{author} gives the observation {clash[0]!r}, which is taken. Rename it.")
                self.fields[index].update({field[0]: field for field in fields.values()})
                layout[idx] = layout[index] = index, fields
            self._layouts.append(layout)
        self._counts = [sum(map(len, report.values())) for _, _, report in reports]
        self.fields = {index: own for index, own in self.fields.items() if own or index in self._agents}
        self._views = [index for index in self.fields if index not in self._agents]
        self.joined = {
            index: sorted(name for name, _, shape in own.values() if len(shape) < 2 or index in self._views)
            for index, own in self.fields.items()
        }
        """The keys that flattening joins, in order."""
        self._kept = {i: [k for k in own if k == "time" or k not in self.joined[i]] for i, own in self.fields.items()}

    def package(self, reports: Sequence[Report]) -> dict[str, dict[str, Any]]:
        """Each agent's observation, without its mask."""
        obs: dict[str, Any] = {index: {} for index in self.fields}
        array = np.array
        for (author, _, report), layout, count in zip(reports, self._layouts, self._counts, strict=True):
            try:
                for idx, entries in report.items():
                    index, fields = layout[idx]
                    count -= len(entries)
                    for key, value in entries.items():
                        name, dtype, shape = fields[key]
                        obs[index][name] = value = array(value, dtype)
                        if value.shape != shape:
                            raise ValueError
            except (AttributeError, KeyError, TypeError, ValueError):
                count = -1
            if count and (change := _change(report, layout)):
                raise ContractError(
                    f"{author}.generate_observations {change}. Keys and shapes must stay as they were at the "
                    "first reset."
                )
        if self._flatten:
            for index, own in obs.items():
                flat = np.concatenate([own[key] for key in self.joined[index]] or [[]], axis=None, dtype=np.float32)
                kept = {key: own[key] for key in self._kept[index]}
                obs[index] = flat if index in self._views else kept | {"flat": flat} if len(flat) else kept
        for index in self._views:
            obs["p"][index] = obs.pop(index)
        return obs


def _field(author: str, name: str, value: Any) -> Field:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ContractError(f"{author}'s observation {name!r} is {value!r:.60}, but must be a number or an array.")
    return name, array.dtype if array.ndim > 1 and array.dtype in _KEPT_DTYPES else np.dtype(np.float32), array.shape


def _change(report: dict[Any, Any], layout: dict[Any, tuple[str, dict[str, Field]]]) -> str | None:
    """How a report differs from the first one."""
    now = {str(idx): entries for idx, entries in report.items()}
    for index in dict.fromkeys([*now, *map(str, layout)]):
        entries, fields = now.get(index, {}), layout.get(index, ("", {}))[1]
        if not isinstance(entries, dict):
            return f"gave {entries!r:.60} for {index!r}, in place of a dict"
        if index not in layout:
            return f"added the index {index!r}"
        for key in entries.keys() ^ fields.keys():
            return f"{'added' if key in entries else 'left out'} the key {key!r} for {index!r}"
        for key, (name, _, shape) in fields.items():
            if (found := _field("The", name, entries[key])[2]) != shape:
                return f"changed the shape of {key!r} for {index!r} from {shape} to {found}"
    return None


class Choices(spaces.MultiDiscrete):
    """A MultiDiscrete whose `sample` also takes the flat mask that an economy's observations hold."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if isinstance(mask, np.ndarray):
            edges = itertools.pairwise([0, *np.cumsum(self.nvec)])
            mask = tuple(mask[start:stop].astype(np.int8) for start, stop in edges)
        return super().sample(mask, probability)


def action_space_of(agent: Any) -> spaces.Space[Any]:
    return Choices(agent.action_spaces) if agent.multi_action_mode else spaces.Discrete(agent.action_spaces)


def space_around(value: Any, bounds: Mapping[str, tuple[float, float]], key: str = "") -> Any:
    """The space of observations shaped like `value`. Keys without `bounds` are unbounded."""
    if isinstance(value, dict):
        return spaces.Dict({k: space_around(part, bounds, key if key == MASK else k) for k, part in value.items()})
    widest = (-np.inf, np.inf) if value.dtype.kind == "f" else (np.iinfo(value.dtype).min, np.iinfo(value.dtype).max)
    return spaces.Box(*((0, 1) if key == MASK else bounds.get(key, widest)), value.shape, value.dtype)
