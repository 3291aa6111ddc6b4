"""Traits: sets of methods that a plain-Python environment may have, and that decide which agents take it.

Each is a `typing.Protocol`, so a class needs no base to have one. `ww.batch`, `ww.train`, `ww.check` and
`ww.to_gymnasium` take such classes as they are.
"""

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

__all__ = [
    "Action",
    "BoxContinuousActionEnv",
    "BoxDiscreteActionEnv",
    "ContAction",
    "ContinuousActionEnv",
    "ContinuousStateEnv",
    "DiscreteActionEnv",
    "DiscreteEnv",
    "DiscreteStateEnv",
    "Env",
    "ObsState",
    "RenderableEnv",
    "Saveable",
    "State",
    "TerminationAwareEnv",
    "TwoPlayerDiscreteEnv",
]
