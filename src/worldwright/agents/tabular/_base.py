"""What the agents that learn a table share: indexing states, exploring, and TD updates."""

import dataclasses
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Agent, Learner, StepContext, Transition
from worldwright.agents.greedy import best_action, best_value, epsilon_greedy, linear_schedule
from worldwright.agents.memory_limit import require_memory
from worldwright.agents.networks.distributions import at_action, legal_actions, output_size, to_environment
from worldwright.agents.noise import uniform
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.settings import setting
from worldwright.agents.types import Array, Metrics
from worldwright.core.errors import UsageError
from worldwright.core.naming import stored
from worldwright.core.spaces.plain import map_space, unmasked
from worldwright.core.types import PyTree, Space
from worldwright.sources.requirements import count_states, value_ranges
from worldwright.sources.spec import EnvSpec

_MOST_CELLS = 2**31 - 1


class TableLookup(NamedTuple):
    """The action values of one observation, or of many."""

    entries: jax.Array  # int32[K]: the entries of the table that it uses
    values: jax.Array  # float[actions]: their sum
    mask: jax.Array | None

    def best_value(self) -> jax.Array:
        return best_value(self.values, self.mask)


class Chosen(NamedTuple):
    """A tabular agent's `policy_extras`."""

    seen: TableLookup
    action: jax.Array  # int32[B], counted from 0


@stored("table")
class TablePolicy(Policy):
    """Takes the legal action with the highest value in a table. Given a key, it breaks ties at random."""

    sees_index: ClassVar[bool] = True

    table: Array  # float[states, actions]

    def action_values(self, obs: PyTree) -> jax.Array:
        """float[actions]: the discounted return expected after each action, from one observation."""
        return self._look_up(self._checked(obs)).values

    def value(self, obs: PyTree, *, action_mask: PyTree = None) -> jax.Array:
        """The discounted return expected from one observation: that of the best legal action."""
        return self._look_up(self._checked(obs, action_mask)).best_value()

    def _choose(self, obs: PyTree, memory: None, key: jax.Array | None) -> tuple[PyTree, None]:
        seen = self._look_up(obs)
        if key is None:
            action = best_action(seen.values, seen.mask)
        else:
            action = epsilon_greedy(seen.values, seen.mask, jnp.zeros(()), uniform(key))
        return to_environment(self.action_space, action), None

    def _look_up(self, obs: PyTree) -> TableLookup:
        entries = self._entries(unmasked(self.observation_space), unmasked(self._seen(obs)))
        return TableLookup(entries, jnp.asarray(self.table)[entries].sum(axis=0), legal_actions(self.action_space, obs))

    def _entries(self, space: Space, state: PyTree) -> jax.Array:
        """The state's index, as a mixed-radix number whose digits are its components."""
        number = jnp.zeros(1, jnp.int32)

        def append(leaf: Space, value: jax.Array) -> None:
            nonlocal number
            lowest, counts = value_ranges(leaf)
            digits = jnp.clip(jnp.ravel(value).astype(jnp.int32) - np.array(lowest), 0, np.array(counts) - 1)
            places = np.array([math.prod(counts[i + 1 :]) for i in range(len(counts))], np.int32)
            number = number * math.prod(counts) + (digits * places).sum(dtype=jnp.int32)

        map_space(append, space, state)
        return number


def new_table(entries: int, spec: EnvSpec, value: float, cure: str) -> np.ndarray:
    """float32[entries, actions] of `value`, or an error if that is too large."""
    actions = output_size(spec.action_space)
    what = f"A table of {f'{entries:,}' if entries < 10**18 else 'over 10^18'} states by {actions:,} actions"
    require_memory(2 * 4 * entries * actions, what, cure)  # a checkpoint holds it as the policy and in the learner
    if entries * actions > _MOST_CELLS:
        raise UsageError(f"{what} is past the limit of {_MOST_CELLS:,} cells. {cure}")
    return np.full((entries, actions), value, np.float32)


def apply_td_updates(
    table: Array, entries: jax.Array, actions: jax.Array, changes: jax.Array, counted: jax.Array
) -> jax.Array:
    """`table` with n `changes` added where `counted`, each shared between its K `entries`.

    Changes that hit one cell are averaged: their sum would multiply the step size.
    """
    cells = entries * table.shape[1] + actions[:, None]  # [n, K]
    if table.size <= len(cells) * cells.size:  # whichever way of counting is less work
        hits = jnp.zeros(table.size, jnp.int32).at[cells].add(counted[:, None].astype(jnp.int32))[cells]
    else:
        hits = ((cells[:, None] == cells) & counted[:, None]).sum(axis=1)
    shares = jnp.where(counted[:, None], changes[:, None] / (jnp.maximum(hits, 1) * cells.shape[1]), 0)
    return jnp.ravel(table).at[cells].add(shares.astype(table.dtype)).reshape(table.shape)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tabular(Agent):
    """An epsilon-greedy agent whose action values are a table."""

    sees_index = True
    _default_steps = 2_000_000

    num_envs: int = setting(64, 1, 2**20)
    """The number of environments stepped in parallel."""
    rollout_steps: int = setting(256, 1, 2**16)
    """Steps of each environment in one compiled call."""
    learning_rate: float = setting(0.5, 0, 1)
    """The initial step size: the fraction of each TD error that is added to the table."""
    anneal_learning_rate: bool = True
    """Decay the step size quadratically to zero over the run."""
    gamma: float = setting(0.99, 0, 1)
    """The discount factor."""
    epsilon: float = setting(1.0, 0, 1)
    """The initial probability of a random action."""
    final_epsilon: float = setting(0.05, 0, 1)
    """The probability of a random action once it has decayed."""
    exploration_share: float = setting(0.5, 0, 1)
    """The fraction of the run over which epsilon decays linearly."""
    initial_value: float = setting(0.0, -1e30, 1e30)
    """The initial value of every action. An optimistic one encourages exploration."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> TablePolicy:
        cure = "Use an agent with a network, such as dqn or ppo, or observe less."
        table = new_table(count_states(spec.observation_space), spec, self.initial_value, cure)
        return TablePolicy(spaces_of(spec), table)

    def _explore(self, seen: TableLookup, context: StepContext) -> jax.Array:
        epsilon = linear_schedule(self.epsilon, self.final_epsilon, self.exploration_share, context.progress)
        return epsilon_greedy(seen.values, seen.mask, epsilon, uniform(context.key, len(seen.values)))

    def _act(self, learner: PyTree, obs: PyTree, context: StepContext) -> tuple[Learner, PyTree, Chosen]:
        seen = look_up(learner.policy, obs)
        actions = self._behaviour(learner, seen, context)
        return learner, jax.vmap(to_environment, (None, 0))(learner.policy.action_space, actions), Chosen(seen, actions)

    def _behaviour(self, learner: PyTree, seen: TableLookup, context: StepContext) -> jax.Array:
        """The action that each row takes, counted from 0."""
        return self._explore(seen, context)

    def _after_rollout(self, learner: PyTree, errors: PyTree, context: StepContext) -> tuple[Learner, Metrics]:
        return learner, {"value_error": jnp.nanmean(errors)}

    def _td_update(
        self, policy: TablePolicy, step: Transition, next_values: jax.Array, context: StepContext
    ) -> tuple[TablePolicy, jax.Array]:
        """One-step TD updates that bootstrap from `next_values`: `(policy, mean absolute error)`."""
        chosen: Chosen = step.policy_extras
        targets = step.reward + self.gamma * jnp.where(step.terminated, 0, next_values)
        errors = targets - at_action(chosen.seen.values, chosen.action)
        changes = self._rate(context) * errors
        table = apply_td_updates(policy.table, chosen.seen.entries, chosen.action, changes, step.active)
        return dataclasses.replace(policy, table=table), jnp.abs(errors).mean(where=step.active)

    def _rate(self, context: StepContext) -> jax.Array:
        return self.learning_rate * context.annealing(self.anneal_learning_rate) ** 2


def look_up(policy: TablePolicy, obs: PyTree) -> TableLookup:
    """The action values of each row's observation."""
    return jax.vmap(policy._look_up)(obs)
