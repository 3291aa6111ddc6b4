"""Traits: sets of methods that a plain-Python environment may have, and that decide which agents take it.

Each is a `typing.Protocol`, so a class needs no base to have one. `ww.batch`, `ww.train`, `ww.check` and
`ww.to_gymnasium` take such classes as they are.
"""

import pkgutil
from typing import TYPE_CHECKING

from worldwright.core.lazy import public_names
from worldwright.traits._device import GPUContinuousEnv as GPUContinuousEnv
from worldwright.traits._device import GPUDiscreteEnv as GPUDiscreteEnv
from worldwright.traits._protocols import Action as Action
from worldwright.traits._protocols import BoxContinuousActionEnv as BoxContinuousActionEnv
from worldwright.traits._protocols import BoxDiscreteActionEnv as BoxDiscreteActionEnv
from worldwright.traits._protocols import ContinuousActionEnv as ContinuousActionEnv
from worldwright.traits._protocols import ContinuousStateEnv as ContinuousStateEnv
from worldwright.traits._protocols import DiscreteActionEnv as DiscreteActionEnv
from worldwright.traits._protocols import DiscreteEnv as DiscreteEnv
from worldwright.traits._protocols import DiscreteStateEnv as DiscreteStateEnv
from worldwright.traits._protocols import Env as Env
from worldwright.traits._protocols import RenderableEnv as RenderableEnv
from worldwright.traits._protocols import Saveable as Saveable
from worldwright.traits._protocols import State as State
from worldwright.traits._protocols import TerminationAwareEnv as TerminationAwareEnv
from worldwright.traits._protocols import TwoPlayerDiscreteEnv as TwoPlayerDiscreteEnv
from worldwright.traits._vectors import ContAction as ContAction
from worldwright.traits._vectors import ObsState as ObsState

# These need JAX, which a plain-Python environment and its worker processes do without.
_ON_FIRST_USE = {
    "BatchedGpuDiscreteEnv": "worldwright.batching.compiled.device",
    "BatchedGpuEnv": "worldwright.batching.compiled.device",
    "StateLayout": "worldwright.traits.flat",
}
if TYPE_CHECKING:
    from worldwright.batching.compiled.device import BatchedGpuDiscreteEnv as BatchedGpuDiscreteEnv
    from worldwright.batching.compiled.device import BatchedGpuEnv as BatchedGpuEnv
    from worldwright.traits.flat import StateLayout as StateLayout
else:
    __all__ = sorted([*public_names(globals()), *_ON_FIRST_USE])


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_ON_FIRST_USE[name]}:{name}")
