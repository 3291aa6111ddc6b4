"""`EnvSpec`: what the library knows about an environment, whichever way it was written. It imports no JAX."""

import dataclasses
from typing import Any

from gymnasium import spaces

from worldwright.core.hooks import GOAL_KEYS
from worldwright.core.spaces.masks import as_declared, masked_space
from worldwright.core.types import Groups, PyTree


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """An adapter makes it from one instance. Everything downstream reads it, and asks the instance nothing."""

    observation_space: Any  # one agent's; a dict of them by group where there are groups
    action_space: Any
    groups: Groups = None
    name: str = "The environment"  # of the class that its author wrote
    hooks: frozenset[str] = frozenset()  # the optional hooks that it has
    step_limit: int | None = None  # as declared; a wrapper or an override may outlast it
    stateful: bool = False  # a Python object that steps in place, and not a `ww.Env`, whose states are values
    can_look_ahead: bool = False  # whether moves can be tried and taken back
    render_fps: float = 30
    declared_space: Any = None  # the environment's own observation space, if a mask has joined `observation_space`
    indexed: "EnvSpec | None" = None  # as tabular agents see it, where it can also give its state's number

    @property
    def turns(self) -> bool:
        """Whether it is a game in which two players take turns."""
        return "current_player" in self.hooks

    @property
    def goals(self) -> bool:
        """Whether it shows its goal, and can say what a step would have earned under another."""
        space = self.observation_space
        shown = isinstance(space, spaces.Dict) and set(space.keys()) >= {"observation", *GOAL_KEYS}
        return shown and "compute_reward" in self.hooks

    def with_mask(self) -> "EnvSpec":
        """As a batch shows an environment whose mask is in `info` or `action_masks`, which only play reveals."""
        joined = masked_space(self.observation_space, self.action_space, self.groups)
        return dataclasses.replace(self, observation_space=joined, declared_space=self.observation_space)

    def as_declared(self, obs: PyTree) -> PyTree:
        """An observation from a batch, as the environment gave it."""
        return obs if self.declared_space is None else as_declared(obs, self.declared_space, self.groups)

    def by_group(self) -> dict[str, "EnvSpec"]:
        """What one agent of each group sees and does. Empty for a single agent."""
        return {
            group: dataclasses.replace(
                self,
                observation_space=self.observation_space[group],
                action_space=self.action_space[group],
                groups=None,
                declared_space=self.declared_space and self.declared_space[group],
            )
            for group in self.groups or {}
        }
