"""What every batch offers, and what one step of it returns."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Step:
    """One step of B rows. Read it by attribute: it may gain fields.

    Where there are groups, observations, rewards and the last two fields are dicts by group, with the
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
