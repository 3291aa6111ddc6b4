"""`EnvSpec`: what the library knows about an environment, whichever way it was written. It imports no JAX."""

import dataclasses
import functools
import math
from typing import Any

from gymnasium import spaces

from worldwright.core.hooks import GOAL_KEYS
from worldwright.core.spaces.mapping import array_space, decoded
from worldwright.core.spaces.masks import as_declared, mask_size, masked_space
from worldwright.core.spaces.plain import stacked, to_numpy
from worldwright.core.types import Groups, PyTree

GLOBAL_STATES = "global_states"  # in a batch's info: float[B, 2, size], the whole world before the step and after it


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
    declared_space: Any = None  # the environment's own observation space, if `observation_space` is a batch's
    masked: bool = False  # whether it gives a mask in `info` or `action_masks`, which only play reveals
    lost: str = ""  # what to tell the user, if a trial showed a feature whose changes float32 would lose
    indexed: "EnvSpec | None" = None  # as tabular agents see it, where it can also give its state's number
    state_size: int = 0  # of PettingZoo's `state()`, in a hosted batch that reads it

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

    @functools.cached_property
    def stacked_spaces(self) -> tuple[Any, Any]:
        """The spaces of a row's whole observation and action, which have an agent axis where there are groups."""
        observation = stacked(self.observation_space, self.groups)
        if self.state_size:
            observation[GLOBAL_STATES] = spaces.Box(-math.inf, math.inf, (2, self.state_size))
        return observation, stacked(self.action_space, self.groups)

    def batched(self, masked: bool) -> "EnvSpec":
        """As a batch shows it: its observations as arrays, which a mask from outside them has joined if `masked`."""
        space = array_space(self.observation_space) if self.stateful else self.observation_space
        space = masked_space(space, self.action_space, self.groups) if masked else space
        return dataclasses.replace(self, observation_space=space, declared_space=self.observation_space, masked=masked)

    def for_policy(self) -> "EnvSpec":
        """As a policy takes it: its observations as arrays, beside which it is given a mask if this is `masked`."""
        declared = self.observation_space if self.declared_space is None else self.declared_space
        return dataclasses.replace(self, observation_space=array_space(declared), declared_space=None)

    def as_declared(self, obs: PyTree) -> PyTree:
        """Observations from a batch, without a mask that has joined them."""
        return as_declared(obs, self.declared_space, self.groups) if self.masked else obs

    def as_given(self, obs: PyTree) -> PyTree:
        """One row's observation from a batch, as the environment gave it."""
        space = self.for_policy().observation_space
        return decoded(space, to_numpy(self.as_declared(obs), space), self.declared_space or space)

    def by_group(self) -> dict[str, "EnvSpec"]:
        """What one agent of each group sees and does. Empty for a single agent."""
        declared = self.declared_space or self.observation_space
        return {
            group: dataclasses.replace(
                self,
                observation_space=self.observation_space[group],
                action_space=self.action_space[group],
                groups=None,
                declared_space=self.declared_space and self.declared_space[group],
                masked=self.masked and mask_size(declared[group], self.action_space[group]) > 0,
            )
            for group in self.groups or {}
        }
