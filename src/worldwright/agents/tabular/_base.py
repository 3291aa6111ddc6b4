"""What the agents that learn a table share: numbering states, exploring, and moving cells towards targets."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Agent, Moment
from worldwright.agents.greedy import best_action, best_value, decayed, epsilon_greedy
from worldwright.agents.memory_limit import require_room
from worldwright.agents.networks.distributions import legal_actions, output_size, to_environment
from worldwright.agents.noise import uniform
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.settings import setting
from worldwright.core.errors import UsageError
from worldwright.core.spaces.plain import MASK, map_space, unmasked
from worldwright.sources.requirements import Task, count_states, value_ranges

_MOST_CELLS = 2**31 - 1


class Lookup(NamedTuple):
    """What a table says of one observation, or of many."""

    entries: jax.Array  # int32[K]: the rows of the table that it uses
    values: jax.Array  # float[actions]: their sum
    mask: jax.Array | None


class TablePolicy(Policy):
    """Takes the legal action with the highest value in a table. Given a key, it breaks ties at random."""

    _indexed: ClassVar[bool] = True  # it takes a state's number, where an environment also offers a vector

    table: Any  # float[states, actions]

    def action_values(self, obs: Any) -> jax.Array:
        """float[actions]: the discounted return expected after each action, from one observation."""
        return self._look_up(self._checked(obs)).values

    def value(self, obs: Any) -> jax.Array:
        """The discounted return expected from one observation."""
        return best_value(*self._look_up(self._checked(obs))[1:])

    def _choose(self, obs: Any, memory: None, key: jax.Array | None) -> tuple[Any, None]:
        _, values, mask = self._look_up(obs)
        action = best_action(values, mask) if key is None else epsilon_greedy(values, mask, jnp.zeros(()), uniform(key))
        return to_environment(self.action_space, action), None

    def _look_up(self, obs: Any) -> Lookup:
        state = {name: part for name, part in obs.items() if name != MASK} if isinstance(obs, Mapping) else obs
        entries = self._entries(unmasked(self.observation_space), state)
        return Lookup(entries, jnp.asarray(self.table)[entries].sum(axis=0), legal_actions(self.action_space, obs))

    def _entries(self, space: Any, state: Any) -> jax.Array:
        """The state's number, with its components as digits: the last one counts fastest."""
        number = jnp.zeros(1, jnp.int32)

        def append(leaf: Any, value: jax.Array) -> None:
            nonlocal number
            lowest, counts = value_ranges(leaf)
            digits = jnp.clip(jnp.ravel(value).astype(jnp.int32) - np.array(lowest), 0, np.array(counts) - 1)
            places = np.array([math.prod(counts[i + 1 :]) for i in range(len(counts))], np.int32)
            number = number * math.prod(counts) + (digits * places).sum(dtype=jnp.int32)

        map_space(append, space, state)
        return number


def new_table(entries: int, task: Task, value: float, cure: str) -> np.ndarray:
    """float32[entries, actions] of `value`, or an error if that is too large."""
    actions = output_size(task.action_space)
    what = f"A table of {f'{entries:,}' if entries < 10**18 else 'over 10^18'} states by {actions:,} actions"
    require_room(2 * 4 * entries * actions, what, cure)  # a checkpoint holds it as the policy and in the learner
    if entries * actions > _MOST_CELLS:
        raise UsageError(f"{what} is past the limit of {_MOST_CELLS:,} cells. {cure}")
    return np.full((entries, actions), value, np.float32)


def moved(
    table: jax.Array, entries: jax.Array, actions: jax.Array, changes: jax.Array, counted: jax.Array
) -> jax.Array:
    """`table` with n changes made, each shared between its K `entries`.

    Changes that hit one cell are averaged: their sum would multiply the step size.
    """
    cells = entries * table.shape[1] + actions[:, None]  # [n, K]
    if table.size <= len(cells) * cells.size:  # whichever way of counting is less work
        hits = jnp.zeros(table.size, jnp.int32).at[cells].add(counted[:, None].astype(jnp.int32))[cells]
    else:
        hits = ((cells[:, None] == cells) & counted[:, None]).sum(axis=1)
    shares = jnp.where(counted[:, None], changes[:, None] / (jnp.maximum(hits, 1) * cells.shape[1]), 0)
    return table.ravel().at[cells].add(shares.astype(table.dtype)).reshape(table.shape)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tabular(Agent):
    """An epsilon-greedy agent whose action values are a table."""

    _indexed: ClassVar[bool] = True
    _default_steps = 2_000_000

    num_envs: int = setting(64, 1, 2**20)
    """Environments stepped together."""
    rollout_steps: int = setting(256, 1, 2**16)
    """Steps of each environment in one compiled call."""
    learning_rate: float = setting(0.5, 0, 1)
    """How far a value moves towards its target, at the start."""
    anneal_learning_rate: bool = True
    """Lower the step size to zero over the run, quickly at first."""
    gamma: float = setting(0.99, 0, 1)
    """The discount."""
    epsilon: float = setting(1.0, 0, 1)
    """The chance of a random action at the start."""
    final_epsilon: float = setting(0.05, 0, 1)
    """The chance of a random action once it has fallen."""
    exploration_share: float = setting(0.5, 0, 1)
    """The share of the run over which that chance falls."""
    initial_value: float = setting(0.0, -1e30, 1e30)
    """What every action is worth at first. A high value explores."""

    def _new_policy(self, task: Task, rng: np.random.Generator) -> TablePolicy:
        cure = "Use an agent with a network, such as dqn or ppo, or observe less."
        return TablePolicy(
            spaces_of(task), new_table(count_states(task.observation_space), task, self.initial_value, cure)
        )

    def _explore(self, seen: Lookup, now: Moment) -> jax.Array:
        epsilon = decayed(self.epsilon, self.final_epsilon, self.exploration_share, now.progress)
        return epsilon_greedy(seen.values, seen.mask, epsilon, uniform(now.key, len(seen.values)))

    def _rate(self, now: Moment) -> jax.Array:
        return self.learning_rate * (1 - now.progress * self.anneal_learning_rate) ** 2


def look_up(policy: TablePolicy, obs: Any) -> Lookup:
    """What the table says of each row's observation."""
    return jax.vmap(policy._look_up)(obs)


def for_environment(policy: TablePolicy, actions: jax.Array) -> jax.Array:
    """Each row's action as an element of the action space."""
    return jax.vmap(to_environment, (None, 0))(policy.action_space, actions)


def mean_error(errors: jax.Array, counted: jax.Array) -> jax.Array:
    """The mean size of the errors that count."""
    return jnp.abs(errors).mean(where=counted)
