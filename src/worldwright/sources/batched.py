"""A stateful environment as a batch shows it: in arrays, with its mask in each observation. It imports no JAX."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook
from worldwright.core.spaces.mapping import array_space, encoded, needs_encoding
from worldwright.core.spaces.masks import checked_mask, mask_size, with_mask
from worldwright.core.spaces.plain import MASK
from worldwright.core.stateful import required_arguments
from worldwright.core.types import GymEnv, PyTree
from worldwright.sources.spec import GLOBAL_STATES, EnvSpec


class MaskReader:
    """Call it with the `info` of the latest reset or step. Where none is given, every action is legal."""

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        self._env, self._groups = env, spec.groups
        parts = spec.by_group() or {"": spec}
        self._spaces = {g: x.action_space for g, x in parts.items() if mask_size(x.observation_space, x.action_space)}
        self._method = hook(env, "action_masks") if self._spaces else None
        self._by_agent = bool(self._method and spec.groups and required_arguments(self._method))
        self._remapping = [] if spec.groups else _remapping_wrappers(env, by_method=self._method is not None)
        self.given = False  # whether the environment has given a mask so far

    def __bool__(self) -> bool:
        """Whether a mask from outside the observation could apply."""
        return bool(self._spaces)

    def __call__(self, info: Mapping[Any, Any]) -> PyTree:
        if self._groups:
            of_agent = self._agents_masks()
            return {
                group: np.stack([self._flat(of_agent(agent), space) for agent in self._env.members[group]])
                for group, space in self._spaces.items()
            }
        mask: PyTree = self._method() if self._method else info.get(MASK)
        for wrapper in reversed(self._remapping if mask is not None else []):
            outer, inner = wrapper.action_space, wrapper.env.action_space
            mask = [mask[int(wrapper.action(outer.start + i)) - inner.start] for i in range(outer.n)]
        return self._flat(mask, self._spaces[""])

    def read(self, info: Mapping[Any, Any]) -> PyTree:
        """As a call does, but None so long as the environment has never given a mask."""
        if not self or not (self._groups or self._method or self.given or MASK in info):
            return None
        mask = self(info)
        return mask if self.given else None

    def _agents_masks(self) -> Callable[[Any], PyTree]:
        team, method = self._env, self._method
        if method and self._by_agent:
            return lambda agent: method(agent) if agent in team.env.agents else None
        if method:
            masks = method()
            return (
                masks if isinstance(masks, Mapping) else dict(zip(team.env.possible_agents, masks, strict=True))
            ).get
        return lambda agent: (team.infos.get(agent) or {}).get(MASK)

    def _flat(self, mask: PyTree, space: Any) -> np.ndarray:
        self.given |= mask is not None
        return checked_mask(mask, space, np)


def as_batched(env: GymEnv, spec: EnvSpec, masked: bool) -> GymEnv:
    """`env`, whose own spec is `spec`, with the observations of `spec.batched(masked)`."""
    if needs_encoding(space := array_space(spec.observation_space)) and not spec.groups:  # a team encodes its own
        env = Encoded(env, space)
    return Masked(env, spec) if masked else env


class Encoded(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Gives text and sequences as arrays."""

    def __init__(self, env: GymEnv, space: Any) -> None:
        super().__init__(env)
        self.observation_space = space

    def observation(self, observation: PyTree) -> PyTree:
        return encoded(self.observation_space, observation)


class Masked(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the mask into each observation, as a batch shows it."""

    def __init__(self, env: GymEnv, spec: EnvSpec) -> None:
        super().__init__(env)
        self.reader, self._groups = MaskReader(env, spec), spec.groups
        self.observation_space = spec.batched(masked=True).observation_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._joined(self.env.reset(seed=seed), 2)

    def step(self, action: PyTree) -> Any:
        return self._joined(self.env.step(action), 5)

    def _joined(self, result: Any, length: int) -> Any:
        if not isinstance(result, tuple) or len(result) != length or not isinstance(result[-1], Mapping):
            return result  # the caller says what is wrong with it
        obs, *between, info = result
        return with_mask(obs, self.reader(info), self._groups), *between, info


class WithStates(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts PettingZoo's `state()` from before and after each step beside a team's observations."""

    def __init__(self, env: GymEnv, parallel: Any) -> None:
        super().__init__(env)
        self.parallel = parallel

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed)
        self.before = self._state()
        return self._joined(obs, self.before), info

    def step(self, action: PyTree) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        # Nothing bootstraps from a terminal state, and some environments cannot describe one, as its agents are gone.
        after = self.before if terminated else self._state()
        return self._joined(obs, after), reward, terminated, truncated, info

    def _state(self) -> np.ndarray:
        return np.array(self.parallel.state(), np.float32).ravel()

    def _joined(self, obs: PyTree, after: np.ndarray) -> PyTree:
        if after.size != self.before.size:
            raise ContractError("state() changed its size. Pad it to one size, or train with shared_critic=False.")
        obs[GLOBAL_STATES], self.before = np.stack([self.before, after]), after
        return obs


def state_size(parallel: Any) -> int:
    """The numbers in a PettingZoo environment's `state()`, or 0 if it gives no array."""
    with contextlib.suppress(AttributeError, NotImplementedError, TypeError, ValueError):
        return np.size(state) if np.isfinite(state := np.asarray(parallel.state(), np.float32)).all() else 0
    return 0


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
