"""Tabular SARSA (Rummery and Niranjan, 1994)."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from worldwright.agents.agent import Learner, StepContext, Transition
from worldwright.agents.networks.distributions import at_action
from worldwright.agents.settings import setting
from worldwright.agents.tabular._base import TableLookup, TablePolicy, Tabular, look_up
from worldwright.core.naming import stored
from worldwright.core.types import PyTree


@stored("policy", "next_action")
class SarsaLearner(NamedTuple):
    policy: TablePolicy
    next_action: jax.Array  # int32[B]: the action in each row's last target, which it takes next; -1 after an ending


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sarsa(Tabular):
    """SARSA, for finitely many states and Discrete actions."""

    name = "sarsa"

    final_epsilon: float = setting(0.0, 0, 1)
    """The probability of a random action once it has decayed. SARSA's values include its exploration."""
    exploration_share: float = setting(0.7, 0, 1)
    """The fraction of the run over which epsilon decays linearly."""

    def _new_learner(self, policy: TablePolicy, rows: int, info_shapes: Callable[[], PyTree]) -> SarsaLearner:
        return SarsaLearner(policy, jnp.full(rows, -1, jnp.int32))

    def _behaviour(self, learner: SarsaLearner, seen: TableLookup, context: StepContext) -> jax.Array:
        undecided = (learner.next_action < 0) | context.just_reset
        return jnp.where(undecided, self._explore(seen, context), learner.next_action)

    def _after_step(self, learner: SarsaLearner, step: Transition, context: StepContext) -> tuple[Learner, jax.Array]:
        seen = look_up(learner.policy, step.next_obs)
        next_action = self._explore(seen, context)
        policy, error = self._td_update(learner.policy, step, at_action(seen.values, next_action), context)
        return SarsaLearner(policy, jnp.where(step.done, -1, next_action)), error
