"""Finding a feature of a stateful environment whose changes a batch's float32 would lose. It imports no JAX."""

from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.precision.rounding import lost_columns
from worldwright.core.spaces.plain import map_space_named
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec

Parts = dict[str, np.ndarray]  # by their place in the observation
_MOST_WATCHED = 4096  # entries of one part


def coarse_parts(spec: EnvSpec, obs: PyTree) -> Parts:
    """The parts of one observation that float32 may round, in float64."""
    parts = {}

    def keep(where: str, space: Any, value: Any) -> None:
        if isinstance(space, spaces.Box) and space.dtype.itemsize >= 4 and space.dtype != np.float32:
            parts[where] = np.ravel(value)[:_MOST_WATCHED].astype(float)

    map_space_named(keep, spec.for_policy().observation_space, spec.as_declared(obs), where="observation")
    return parts


def lost_feature(spec: EnvSpec, steps: list[Parts]) -> str:
    """What to tell the user of the first feature whose changes over these steps would be lost, or ""."""
    for where in steps[0] if steps else ():
        series = np.array([step[where] for step in steps if step[where].shape == steps[0][where].shape])
        for column in np.flatnonzero(lost_columns(series))[:1]:
            values, changes = series[:, column], np.abs(np.diff(series[:, column]))
            return (
                f"Entry {column} of {spec.name}'s {where} is about {values[0]:.6g} and changes by about "
                f"{np.median(changes[changes > 0]):.3g} a step. Batches and networks hold float32, which would lose "
                "those changes. Subtract its start or a typical value before you observe it, as in `now - start`."
            )
    return ""
