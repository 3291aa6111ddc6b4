"""Tabular SARSA (Rummery and Niranjan, 1994)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from worldwright.agents.agent import Moment, Transition
from worldwright.agents.greedy import chosen
from worldwright.agents.settings import setting
from worldwright.agents.tabular._base import TablePolicy, Tabular, for_environment, look_up, mean_error, moved
from worldwright.sources.requirements import Task


class SarsaLearner(NamedTuple):
    policy: TablePolicy
    promised: jax.Array  # int32[B]: the action in each row's last target, which it takes next; -1 after an ending


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sarsa(Tabular):
    """SARSA, for finitely many states and Discrete actions."""

    name = "sarsa"

    final_epsilon: float = setting(0.0, 0, 1)
    """The chance of a random action once it has fallen. SARSA values the policy that it follows, mistakes and all."""
    exploration_share: float = setting(0.7, 0, 1)
    """The share of the run over which that chance falls."""

    def _new_learner(self, task: Task, policy: TablePolicy, rows: int, key: jax.Array) -> SarsaLearner:
        return SarsaLearner(policy, jnp.full(rows, -1, jnp.int32))

    def _act(self, learner: SarsaLearner, obs: Any, now: Moment) -> tuple[SarsaLearner, Any, Any]:
        seen = look_up(learner.policy, obs)
        actions = jnp.where((learner.promised < 0) | now.fresh, self._explore(seen, now), learner.promised)
        return learner, for_environment(learner.policy, actions), (seen, actions)

    def _after_step(self, learner: SarsaLearner, step: Transition, now: Moment) -> tuple[SarsaLearner, jax.Array]:
        policy, (seen, actions) = learner.policy, step.note
        later = look_up(policy, step.next_obs)
        next_actions = self._explore(later, now)
        targets = step.reward + self.gamma * jnp.where(step.terminated, 0, chosen(later.values, next_actions))
        errors = targets - chosen(seen.values, actions)
        table = moved(policy.table, seen.entries, actions, self._rate(now) * errors, step.active)
        promised = jnp.where(step.terminated | step.truncated, -1, next_actions)
        return SarsaLearner(dataclasses.replace(policy, table=table), promised), mean_error(errors, step.active)

    def _after_rollout(
        self, learner: SarsaLearner, kept: jax.Array, now: Moment
    ) -> tuple[SarsaLearner, dict[str, jax.Array]]:
        return learner, {"value_error": jnp.nanmean(kept)}
