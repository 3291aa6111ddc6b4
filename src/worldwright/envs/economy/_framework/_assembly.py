"""Building a list of components, and gathering what they report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import ContractError, UsageError
from worldwright.core.values import BadValue, errors_prefixed
from worldwright.envs.economy._framework.agents import AgentIndex
from worldwright.envs.economy._framework.component import BaseComponent, check_declarations, component_registry
from worldwright.envs.economy._framework.errors import is_count, returned_dict, unknown
from worldwright.envs.economy._framework.world import World

_EXAMPLE = '[("Build", {"payment": 10}), ("Gather", {})]'


def listed_components(components: object) -> list[tuple[type[BaseComponent], dict[str, Any]]]:
    """The `components` option as `(class, options)` pairs."""
    if not isinstance(components, list | tuple):
        raise UsageError(f"components must be a list, such as {_EXAMPLE}, but is {components!r:.80}.")
    pairs: list[tuple[type[BaseComponent], dict[str, Any]]] = []
    for entry in components:
        pair = next(iter(entry.items())) if isinstance(entry, Mapping) and len(entry) == 1 else entry
        if not isinstance(pair, list | tuple) or len(pair) != 2 or not isinstance(pair[1], Mapping):
            raise UsageError(f"Each of components is a name and its options, as in {_EXAMPLE}, not {entry!r:.80}.")
        check_declarations(cls := component_registry.get(pair[0]))
        if any(cls.name == earlier.name for earlier, _ in pairs):
            raise UsageError(f"components lists {cls.name} twice. For two, subclass it under another `name`.")
        pairs.append((cls, dict(pair[1])))
    return pairs


def built_component(
    cls: type[BaseComponent], options: dict[str, Any], world: World, steps: int, scale: float
) -> BaseComponent:
    try:
        with errors_prefixed(f"{cls.name}'s ", BadValue):
            component = cls(world, steps, **{"inventory_scale": scale} | options)
    except TypeError as error:
        error.add_note(f"This was the component {cls.name}, given the options {options!r:.200}.")
        raise
    if not hasattr(component, "_world"):
        raise ContractError(f"{cls.name}.__init__ must call super().__init__(*args, **kwargs).")
    if not is_count(component.timescale) or component.timescale < 1:
        raise ContractError(f"{cls.name}'s timescale must be an int of at least 1, but is {component.timescale!r}.")
    return component


def gathered_masks(
    components: Sequence[BaseComponent], world: World, indices: Mapping[AgentIndex, str]
) -> dict[str, Any]:
    """`{index: {subspace: mask}}` for the coming step."""
    masks: dict[str, Any] = {index: {} for index in indices.values()}
    for component in components:
        name, resting = component.name, (world.timestep + 1) % component.timescale
        given = returned_dict(component, "generate_masks", component.generate_masks(completions=world.completions))
        for idx, mask in given.items():
            if idx not in indices:
                raise unknown("agent", idx, masks, f"{name}.generate_masks")
            own = masks[indices[idx]]
            if isinstance(mask, dict):
                for sub_name, part in mask.items():
                    own[f"{name}.{sub_name}"] = np.zeros_like(part) if resting else part
            else:
                own[name] = np.zeros_like(mask) if resting else mask
    return masks


def prefixes(components: Sequence[BaseComponent], entries: Sequence[Sequence[str]]) -> list[str]:
    """Each component's shorthand, or its name where one of its `entries` would otherwise overwrite another's."""
    uses = Counter((c.shorthand, key) for c, keys in zip(components, entries, strict=True) for key in keys)
    return [
        c.name if any(uses[c.shorthand, key] > 1 for key in keys) else c.shorthand
        for c, keys in zip(components, entries, strict=True)
    ]


def gathered_metrics(components: Sequence[BaseComponent]) -> dict[str, Any]:
    reports = [{} if (own := c.get_metrics()) is None else returned_dict(c, "get_metrics", own) for c in components]
    named = zip(prefixes(components, [list(report) for report in reports]), reports, strict=True)
    return {f"{prefix}/{key}": value for prefix, report in named for key, value in report.items()}


def gathered_logs(components: Sequence[BaseComponent]) -> dict[str, Any]:
    reports: list[dict[str, Any]] = []
    for component in components:
        log = component.get_dense_log()
        if not isinstance(log, list | tuple | dict | None):
            raise ContractError(f"{component.name}.get_dense_log gave {log!r:.60}, not a list, a dict or None.")
        parts = {f"-{key}": part for key, part in log.items()} if isinstance(log, dict) else {"": log}
        reports.append({} if log is None else parts)
    named = zip(prefixes(components, [list(report) for report in reports]), reports, strict=True)
    return {prefix + suffix: part for prefix, report in named for suffix, part in report.items()}
