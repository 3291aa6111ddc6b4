"""What every batch offers, and what one step of it returns."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Step:
    """One step of B rows. Read it by attribute: it may gain fields.

    Where there are groups, observations, rewards, `alive` and `acted` are dicts by group, with the
    agent axis after B.
    """

    obs: Any  # [B, ...]: what to act on next; for a finished row, the start of its new episode
    reward: Any  # float[B]
    terminated: jax.Array  # bool[B]: the episode reached a terminal state
    truncated: jax.Array  # bool[B]: it was cut off instead; never true together with `terminated`
    final_obs: Any  # [B, ...]: where the step led, before any restart
    info: dict[str, Any]  # [B, ...] each: about this step, before any restart
    alive: Any = None  # bool[B, agents]: who is alive where the step led; None without groups
    acted: Any = None  # bool[B, agents]: who was alive to take the step; None without groups
    passed: Any = None  # bool[B]: the turn went to the other player; None unless it is a two-player game

    @property
    def done(self) -> jax.Array:
        """bool[B]: the episode ended, for either reason."""
        return self.terminated | self.truncated


@runtime_checkable
class Batch(Protocol):
    """Many copies of an environment, stepped together, inside or outside `jit` and `scan`."""

    @property
    def env(self) -> Any:
        """One row's environment, as it was built."""

    @property
    def num_envs(self) -> int:
        """The number of rows."""

    @property
    def observation_space(self) -> Any:
        """One row's observation space."""

    @property
    def action_space(self) -> Any:
        """One row's action space."""

    @property
    def groups(self) -> Mapping[str, int] | None:
        """The number of agents in each group, or None for a single agent."""

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        """Start an episode in every row, giving `(obs, state)`."""

    def step(self, state: Any, actions: Any) -> tuple[Any, Step]:
        """Step every row, restarting those that finish."""

    def update(self, state: Any, /, **attributes: Any) -> Any:
        """A state in which the environment's attributes have new values from the next step on."""

    def close(self) -> None:
        """Free whatever the batch holds, such as worker processes."""


def row_rewards(step: Step) -> jax.Array:
    """float[B]: each row's reward, which for several agents is the mean over them."""
    if not isinstance(step.reward, dict):
        return step.reward
    return jnp.concatenate([jnp.where(step.acted[g], r, 0) for g, r in step.reward.items()], axis=1).mean(axis=1)


def row_scalars(step: Step) -> dict[str, jax.Array]:
    """The entries of `info` that are one number per row, as floats. Nested names are joined by '/'."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf.astype(float)
        for path, leaf in jax.tree_util.tree_leaves_with_path(step.info)
        if leaf.ndim == 1
    }
