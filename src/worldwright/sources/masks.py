"""Reading a stateful environment's action mask from its `action_masks()` or its `info`. It imports no JAX."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.core.hooks import hook
from worldwright.core.spaces.masks import checked_mask, mask_size, masked_space, with_mask
from worldwright.core.spaces.plain import MASK
from worldwright.core.stateful import required_arguments
from worldwright.core.types import GymEnv, PyTree
from worldwright.sources.spec import EnvSpec


class MaskReader:
    """Call it with the `info` of the latest reset or step. Where none is given, every action is legal."""

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        self._env, self._groups = env, spec.groups
        parts = spec.by_group() or {"": spec}
        self._sizes = {g: n for g, own in parts.items() if (n := mask_size(own.observation_space, own.action_space))}
        self._method = hook(env, "action_masks") if self._sizes else None
        self._by_agent = bool(self._method and spec.groups and required_arguments(self._method))
        self._remapping = [] if spec.groups else _remapping_wrappers(env, by_method=self._method is not None)
        self.given = False  # whether the environment has given a mask so far

    def __bool__(self) -> bool:
        """Whether a mask from outside the observation could apply."""
        return bool(self._sizes)

    def __call__(self, info: Mapping[Any, Any]) -> PyTree:
        if self._groups:
            of_agent = self._agents_masks()
            return {
                group: np.stack([self._flat(of_agent(agent), size) for agent in self._env.members[group]])
                for group, size in self._sizes.items()
            }
        mask: PyTree = self._method() if self._method else info.get(MASK)
        for wrapper in reversed(self._remapping if mask is not None else []):
            outer, inner = wrapper.action_space, wrapper.env.action_space
            mask = [mask[int(wrapper.action(outer.start + i)) - inner.start] for i in range(outer.n)]
        return self._flat(mask, self._sizes[""])

    def _agents_masks(self) -> Callable[[Any], PyTree]:
        team, method = self._env, self._method
        if method and self._by_agent:
            return lambda agent: method(agent) if agent in team.env.agents else None
        return method().get if method else lambda agent: (team.infos.get(agent) or {}).get(MASK)

    def _flat(self, mask: PyTree, size: int) -> np.ndarray:
        self.given |= mask is not None
        return np.ones(size, np.int8) if mask is None else checked_mask(mask, size, np)


class Masked(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the mask into each observation, as a batch shows it."""

    def __init__(self, env: GymEnv, spec: EnvSpec) -> None:
        super().__init__(env)
        self.reader, self._groups = MaskReader(env, spec), spec.groups
        self.observation_space = masked_space(spec.observation_space, spec.action_space, spec.groups)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._joined(self.env.reset(seed=seed), 2)

    def step(self, action: PyTree) -> Any:
        return self._joined(self.env.step(action), 5)

    def _joined(self, result: Any, length: int) -> Any:
        if not isinstance(result, tuple) or len(result) != length or not isinstance(result[-1], Mapping):
            return result  # the caller says what is wrong with it
        obs, *between, info = result
        return with_mask(obs, self.reader(info), self._groups), *between, info


def _remapping_wrappers(env: Any, by_method: bool) -> list[Any]:
    """The wrappers, outermost first, that renumber Discrete actions outside the place where the mask is made."""
    found = []
    while isinstance(env, gymnasium.Wrapper) and not (by_method and hasattr(env, "action_masks")):
        renumbers = isinstance(env, gymnasium.ActionWrapper) and type(env).step is gymnasium.ActionWrapper.step
        discrete = all(isinstance(each.action_space, spaces.Discrete) for each in (env, env.env))
        if renumbers and discrete and not isinstance(env, gymnasium.wrappers.StickyAction):
            found.append(env)
        env = env.env
    return found
