"""One name for both kinds of environment: the class takes its other base from what it wraps."""

import functools
from typing import Any, Self

import gymnasium
import jax
import jax.numpy as jnp

from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.wrappers._base import StatefulWrapper, WrapperState, stepped


class EitherWrapper:
    """Changes rewards or adds an ending. A subclass writes `map_reward` or `_ends`, for NumPy and JAX alike."""

    env: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if issubclass(cls, Env | gymnasium.Env):
            return super().__new__(cls, *args, **kwargs) if issubclass(cls, Env) else super().__new__(cls)
        env = args[0] if args else kwargs.get("env")
        if not isinstance(env, Env | gymnasium.Env):
            raise UsageError(f"{cls.__name__} wraps a ww.Env or a Gymnasium environment, but got {env!r:.80}.")
        named: Any = cls
        sided: Any = _joined(named, _AroundEnv if isinstance(env, Env) else _around_gymnasium(cls))
        return sided.__new__(sided, *args, **kwargs)

    def __init__(self, env: Any, **settings: Any) -> None:
        if isinstance(self, _AroundGymnasium):  # so that gymnasium.make(env.spec) can wrap again
            gymnasium.utils.RecordConstructorArgs.__init__(self, **settings)
        super().__init__(env)  # type: ignore[call-arg]
        vars(self).update(settings)

    def map_reward(self, reward: PyTree) -> PyTree:
        return reward

    def _ends(self, obs: PyTree) -> Any:
        return False


class _AroundEnv(StatefulWrapper):
    def terminal(self, world: PyTree) -> Any:
        ends = type(self)._ends is not EitherWrapper._ends and self._ends(self.observe(world))  # type: ignore[attr-defined]
        return jnp.logical_or(super().terminal(world), ends)

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        after, reward = stepped(self.env, state, action)
        ends: jax.Array = jnp.asarray(self._ends(after.obs))
        return after._replace(done=after.done | ends, terminated=after.terminated | ends), reward


class _AroundGymnasium(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    map_reward: Any
    _ends: Any

    def __getattr__(self, name: str) -> Any:
        if name != "compute_reward":  # hindsight replay must relabel with the rewards that steps give
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        inner = self.env.get_wrapper_attr(name)
        return lambda *goals: self.map_reward(inner(*goals))

    def step(self, action: PyTree) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, float(self.map_reward(reward)), bool(terminated or self._ends(obs)), truncated, info


class _AroundRewards(_AroundGymnasium, gymnasium.RewardWrapper):
    pass


def _around_gymnasium(cls: type) -> type:
    return _AroundRewards if hasattr(cls, "reward") else _AroundGymnasium


@functools.cache
def _joined(cls: Any, side: type) -> type:
    return type(cls.__name__, (cls, side), {"__module__": cls.__module__, "__doc__": cls.__doc__})
