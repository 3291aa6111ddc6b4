"""Every-visit Monte Carlo control with a step size (Sutton and Barto, 2018, chapter 5)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Moment, Transition
from worldwright.agents.greedy import best_value
from worldwright.agents.memory_limit import require_room
from worldwright.agents.settings import setting
from worldwright.agents.tabular._base import TablePolicy, Tabular, for_environment, look_up, mean_error, moved
from worldwright.sources.requirements import Task


class Visits(NamedTuple):
    """Steps of B rows, [T, B] each, oldest first."""

    state: jax.Array
    action: jax.Array
    reward: jax.Array
    tail: jax.Array  # what follows is worth this, should the return be cut here: 0 after a terminal state
    ended: jax.Array
    waiting: jax.Array  # its return is yet to be learned from


class MonteCarloLearner(NamedTuple):
    policy: TablePolicy
    recent: Visits  # the last `horizon` steps, so that an episode may outlast a rollout


@dataclasses.dataclass(frozen=True, kw_only=True)
class MonteCarlo(Tabular):
    """Monte Carlo control, for finitely many states and Discrete actions.

    After each rollout, every cell moves towards the mean return of its visits in the episodes that ended.
    A truncated episode's tail is the best value of its last observation.
    """

    name = "monte-carlo"

    rollout_steps: int = setting(64, 1, 2**16)
    """Steps of each environment between updates."""
    horizon: int = setting(512, 1, 2**20)
    """A visit whose episode is still going so many steps later is learned from as if it were truncated."""

    def _new_learner(self, task: Task, policy: TablePolicy, rows: int, key: jax.Array) -> MonteCarloLearner:
        require_room(18 * self.horizon * rows, "The unfinished episodes", "Lower horizon or num_envs.")
        kinds = (jnp.int32, jnp.int32, jnp.float32, jnp.float32, bool, bool)
        return MonteCarloLearner(policy, Visits(*(jnp.zeros((self.horizon, rows), kind) for kind in kinds)))

    def _act(self, learner: MonteCarloLearner, obs: Any, now: Moment) -> tuple[MonteCarloLearner, Any, Any]:
        seen = look_up(learner.policy, obs)
        actions = self._explore(seen, now)
        return learner, for_environment(learner.policy, actions), (seen.entries[:, 0], actions)

    def _after_step(self, learner: MonteCarloLearner, step: Transition, now: Moment) -> tuple[MonteCarloLearner, Any]:
        later = look_up(learner.policy, step.next_obs)
        tail = jnp.where(step.terminated, 0, best_value(later.values, later.mask))
        (state, action), ended = step.note, step.terminated | step.truncated
        return learner, (Visits(state, action, step.reward.astype(jnp.float32), tail, ended, step.active), now.fresh)

    def _after_rollout(
        self, learner: MonteCarloLearner, kept: Any, now: Moment
    ) -> tuple[MonteCarloLearner, dict[str, jax.Array]]:
        (policy, recent), (rollout, fresh) = learner, kept
        recent = recent._replace(ended=recent.ended.at[-1].max(fresh[0]))
        visits = jax.tree.map(lambda old, new: jnp.concatenate([old, new]), recent, rollout)

        def backwards(after: tuple[jax.Array, jax.Array], visit: Visits) -> tuple[Any, Any]:
            returns, whole = after
            here = visit.reward + self.gamma * jnp.where(visit.ended, visit.tail, returns), whole | visit.ended
            return here, here

        _, (returns, whole) = jax.lax.scan(backwards, (visits.tail[-1], visits.ended[-1]), visits, reverse=True)
        leaving = (np.arange(len(returns)) < self.rollout_steps)[:, None]
        due = visits.waiting & (whole | leaving)
        errors = (returns - policy.table[visits.state, visits.action]).ravel()
        table = moved(
            policy.table, visits.state.reshape(-1, 1), visits.action.ravel(), self._rate(now) * errors, due.ravel()
        )
        recent = jax.tree.map(lambda x: x[self.rollout_steps :], visits._replace(waiting=visits.waiting & ~due))
        learner = MonteCarloLearner(dataclasses.replace(policy, table=table), recent)
        return learner, {"value_error": mean_error(errors, due.ravel())}
