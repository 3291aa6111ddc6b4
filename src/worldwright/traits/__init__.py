"""Traits: sets of methods that a plain-Python environment may have, and that decide which agents take it.

Each is a `typing.Protocol`, so a class needs no base to have one. `ww.batch`, `ww.train`, `ww.check` and
`ww.to_gymnasium` take such classes as they are.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from worldwright.traits._device import GPUContinuousEnv, GPUDiscreteEnv
from worldwright.traits._protocols import (
    Action,
    BoxContinuousActionEnv,
    BoxDiscreteActionEnv,
    ContinuousActionEnv,
    ContinuousStateEnv,
    DiscreteActionEnv,
    DiscreteEnv,
    DiscreteStateEnv,
    Env,
    RenderableEnv,
    Saveable,
    State,
    TerminationAwareEnv,
    TwoPlayerDiscreteEnv,
)
from worldwright.traits._vectors import ContAction, ObsState

if TYPE_CHECKING:
    from worldwright.batching.compiled.device import BatchedGpuDiscreteEnv, BatchedGpuEnv
    from worldwright.traits.flat import StateLayout

# These need JAX, which a plain-Python environment and its worker processes do without.
_ON_FIRST_USE = {
    "BatchedGpuDiscreteEnv": "worldwright.batching.compiled.device",
    "BatchedGpuEnv": "worldwright.batching.compiled.device",
    "StateLayout": "worldwright.traits.flat",
}

__all__ = [
    "Action",
    "BatchedGpuDiscreteEnv",
    "BatchedGpuEnv",
    "BoxContinuousActionEnv",
    "BoxDiscreteActionEnv",
    "ContAction",
    "ContinuousActionEnv",
    "ContinuousStateEnv",
    "DiscreteActionEnv",
    "DiscreteEnv",
    "DiscreteStateEnv",
    "Env",
    "GPUContinuousEnv",
    "GPUDiscreteEnv",
    "ObsState",
    "RenderableEnv",
    "Saveable",
    "State",
    "StateLayout",
    "TerminationAwareEnv",
    "TwoPlayerDiscreteEnv",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_ON_FIRST_USE[name]}:{name}")
