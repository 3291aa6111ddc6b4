"""Tabular Q-learning (Watkins, 1989)."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax

from worldwright.agents.agent import StepContext, Transition
from worldwright.agents.tabular._base import TablePolicy, Tabular, look_up
from worldwright.core.naming import stored
from worldwright.core.types import PyTree


@stored("policy")
class QLearner(NamedTuple):
    policy: TablePolicy


@dataclasses.dataclass(frozen=True, kw_only=True)
class QLearning(Tabular):
    """Q-learning, for finitely many states and Discrete actions."""

    name = "q-learning"

    def _new_learner(self, policy: TablePolicy, rows: int, info_shapes: Callable[[], PyTree]) -> QLearner:
        return QLearner(policy)

    def _after_step(self, learner: QLearner, step: Transition, context: StepContext) -> tuple[QLearner, jax.Array]:
        policy, error = self._td_update(
            learner.policy, step, look_up(learner.policy, step.next_obs).best_value(), context
        )
        return QLearner(policy), error
