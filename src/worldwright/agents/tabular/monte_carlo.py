"""Every-visit Monte Carlo control with a step size (Sutton and Barto, 2018, chapter 5)."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Learner, StepContext, Transition
from worldwright.agents.memory_limit import require_memory
from worldwright.agents.settings import setting
from worldwright.agents.tabular._base import TablePolicy, Tabular, apply_td_updates, look_up
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.core.types import PyTree


@stored("state", "action", "reward", "bootstrap_value", "ended", "pending")
class Visits(NamedTuple):
    """Steps of B rows, [T, B] each, oldest first."""

    state: jax.Array
    action: jax.Array
    reward: jax.Array
    bootstrap_value: jax.Array  # the next state's value, used if the return is cut here; 0 if it is terminal
    ended: jax.Array
    pending: jax.Array  # the table has not been updated with its return yet


@stored("policy", "recent")
class MonteCarloLearner(NamedTuple):
    policy: TablePolicy
    recent: Visits  # the last `horizon` steps, so that an episode may outlast a rollout


@dataclasses.dataclass(frozen=True, kw_only=True)
class MonteCarlo(Tabular):
    """Monte Carlo control, for finitely many states and Discrete actions.

    After each rollout, every cell moves towards the mean return of its visits in the episodes that ended.
    A truncated episode bootstraps from the best value of its last observation.
    """

    name = "monte-carlo"

    rollout_steps: int = setting(64, 1, 2**16)
    """Steps of each environment between updates."""
    horizon: int = setting(512, 1, 2**20)
    """A visit whose episode is still going this many steps later gets a truncated return."""

    def _new_learner(self, policy: TablePolicy, rows: int, info_shapes: Callable[[], PyTree]) -> MonteCarloLearner:
        require_memory(18 * self.horizon * rows, "The unfinished episodes", "Lower horizon or num_envs.")
        kinds = (jnp.int32, jnp.int32, jnp.float32, jnp.float32, bool, bool)
        return MonteCarloLearner(policy, Visits(*(jnp.zeros((self.horizon, rows), kind) for kind in kinds)))

    def _after_step(self, learner: MonteCarloLearner, step: Transition, context: StepContext) -> tuple[Learner, PyTree]:
        chosen, reward = step.policy_extras, step.reward.astype(jnp.float32)
        bootstrap = jnp.where(step.terminated, 0, look_up(learner.policy, step.next_obs).best_value())
        visits = Visits(chosen.seen.entries[:, 0], chosen.action, reward, bootstrap, step.done, step.active)
        return learner, (visits, context.just_reset)

    def _after_rollout(self, learner: MonteCarloLearner, kept: PyTree, context: StepContext) -> tuple[Learner, Metrics]:
        rollout, just_reset = kept
        recent = learner.recent._replace(ended=learner.recent.ended.at[-1].max(just_reset[0]))
        visits = jax.tree.map(lambda old, new: jnp.concatenate([old, new]), recent, rollout)

        def backwards(after: tuple[jax.Array, jax.Array], visit: Visits) -> tuple[PyTree, PyTree]:
            returns, complete = after
            returns = visit.reward + self.gamma * jnp.where(visit.ended, visit.bootstrap_value, returns)
            here = returns, complete | visit.ended
            return here, here

        last = (visits.bootstrap_value[-1], visits.ended[-1])
        _, (returns, complete) = jax.lax.scan(backwards, last, visits, reverse=True)
        past_horizon = (np.arange(len(returns)) < self.rollout_steps)[:, None]
        due = visits.pending & (complete | past_horizon)
        errors = (returns - learner.policy.table[visits.state, visits.action]).ravel()
        entries, actions = visits.state.reshape(-1, 1), visits.action.ravel()
        table = apply_td_updates(learner.policy.table, entries, actions, self._rate(context) * errors, due.ravel())
        recent = jax.tree.map(lambda x: x[self.rollout_steps :], visits._replace(pending=visits.pending & ~due))
        learner = MonteCarloLearner(dataclasses.replace(learner.policy, table=table), recent)
        return learner, {"value_error": jnp.abs(errors).mean(where=due.ravel())}
