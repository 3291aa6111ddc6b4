"""Tabular Q-learning (Watkins, 1989)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from worldwright.agents.agent import Moment, Transition
from worldwright.agents.greedy import best_value, chosen
from worldwright.agents.tabular._base import TablePolicy, Tabular, for_environment, look_up, mean_error, moved
from worldwright.sources.requirements import Task


class QLearner(NamedTuple):
    policy: TablePolicy


@dataclasses.dataclass(frozen=True, kw_only=True)
class QLearning(Tabular):
    """Q-learning, for finitely many states and Discrete actions."""

    name = "q-learning"

    def _new_learner(self, task: Task, policy: TablePolicy, rows: int, key: jax.Array) -> QLearner:
        return QLearner(policy)

    def _act(self, learner: QLearner, obs: Any, now: Moment) -> tuple[QLearner, Any, Any]:
        seen = look_up(learner.policy, obs)
        actions = self._explore(seen, now)
        return learner, for_environment(learner.policy, actions), (seen, actions)

    def _after_step(self, learner: QLearner, step: Transition, now: Moment) -> tuple[QLearner, jax.Array]:
        policy, (seen, actions) = learner.policy, step.note
        later = look_up(policy, step.next_obs)
        targets = step.reward + self.gamma * jnp.where(step.terminated, 0, best_value(later.values, later.mask))
        errors = targets - chosen(seen.values, actions)
        table = moved(policy.table, seen.entries, actions, self._rate(now) * errors, step.active)
        return QLearner(dataclasses.replace(policy, table=table)), mean_error(errors, step.active)

    def _after_rollout(self, learner: QLearner, kept: jax.Array, now: Moment) -> tuple[QLearner, dict[str, jax.Array]]:
        return learner, {"value_error": jnp.nanmean(kept)}
