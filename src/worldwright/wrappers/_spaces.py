"""Wrappers that change the form of observations or actions."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from worldwright.core.env import Env, start
from worldwright.core.errors import UsageError
from worldwright.core.hooks import GOAL_KEYS
from worldwright.core.spaces.plain import MASK, map_space
from worldwright.core.spaces.traced import jax_dtype, one_hot
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.wrappers._base import StatefulWrapper, Wrapper, WrapperState, stepped

_NOT_STACKED = (MASK, *GOAL_KEYS)  # they describe the present, and agents look them up by name


class RescaleAction(Wrapper):
    """Takes Box actions from `low` to `high`, and maps them onto the inner environment's bounds."""

    def __init__(self, env: Env, low: ArrayLike = -1.0, high: ArrayLike = 1.0) -> None:
        super().__init__(env)
        if not (np.isfinite(low).all() and np.isfinite(high).all() and np.less(low, high).all()):
            raise UsageError(f"RescaleAction needs finite bounds with low below high, but got {low!r} and {high!r}.")

        def rescaled(space: Any) -> spaces.Box:
            if not (isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()):
                raise UsageError(
                    f"RescaleAction needs a Box of floats with finite bounds, but the actions are {space}."
                )
            return spaces.Box(
                np.full(space.shape, low, space.dtype), np.full(space.shape, high, space.dtype), dtype=space.dtype
            )

        self._inner_space = self.action_space
        self.action_space = _each_space(self, rescaled, self._inner_space)

    def map_action(self, action: PyTree) -> PyTree:
        def mapped(pair: tuple[Any, Any], action: jax.Array) -> jax.Array:
            outer, inner = pair
            share = (action - outer.low) / (outer.high - outer.low)
            return jnp.clip(inner.low + share * (inner.high - inner.low), inner.low, inner.high)

        pairs = {g: (self.action_space[g], self._inner_space[g]) for g in self.groups or {}}
        return _each_agent(self, mapped, pairs or (self.action_space, self._inner_space), action)


class Flatten(Wrapper):
    """Gives the observation as one vector, as `gymnasium.spaces.flatten` does.

    A legal-move mask stays beside it, in a Dict of `observation` and `action_mask`.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._inner_space = self.observation_space
        self.observation_space = _each_space(self, _flat_space, self._inner_space)

    def map_observation(self, obs: PyTree) -> PyTree:
        return _each_agent(self, _flat, self._inner_space, obs)


class FrameStack(StatefulWrapper):
    """Shows the last `n` observations along a new first axis, oldest first.

    An episode starts with its first observation `n` times. Masks and goals are not stacked.
    """

    def __init__(self, env: Env, n: int) -> None:
        super().__init__(env)
        self.n = whole_number(n, "The number of frames", 1, 1000)

        def stacked(space: Any) -> Any:
            if isinstance(space, spaces.Dict):
                return spaces.Dict([(k, part if k in _NOT_STACKED else stacked(part)) for k, part in space.items()])
            return batch_space(space, self.n)

        self._inner_space = self.observation_space
        self.observation_space = _each_space(self, stacked, self._inner_space)

    @property
    def _cannot_follow(self) -> Collection[str]:
        return ("observe", "observe_waiting")  # a world does not hold the earlier frames

    def _begin(self, key: jax.Array, previous: PyTree) -> tuple[Any, Any, Any]:
        obs, inner = start(self.env, key, previous)
        return self._frames(lambda new, _: jnp.stack([new] * self.n), obs, obs), inner, None

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        after, reward = stepped(self.env, state, action)
        frames = self._frames(lambda new, old: jnp.concatenate([old[1:], new[None]]), after.obs, state.obs)
        return after._replace(obs=frames), reward

    def _frames(self, join: Callable[[jax.Array, Any], jax.Array], new: Any, old: Any) -> Any:
        def one(space: Any, new: Any, old: Any) -> Any:
            if isinstance(space, Mapping):
                return {k: new[k] if k in _NOT_STACKED else one(space[k], new[k], old[k]) for k in space}
            return map_space(lambda leaf, new, old: join(jnp.asarray(new, jax_dtype(leaf)), old), space, new, old)

        return _each_agent(self, one, self._inner_space, new, old)


def _each_space(env: Env, fn: Callable[[Any], Any], space: Any) -> Any:
    return {group: fn(space[group]) for group in env.groups} if env.groups else fn(space)


def _each_agent(env: Env, fn: Callable[..., Any], space: Any, *values: PyTree) -> Any:
    """`fn(space, *values)` for the one agent, or for each of each group."""
    if not env.groups:
        return fn(space, *values)
    return {g: jax.vmap(lambda *own, g=g: fn(space[g], *own))(*(v[g] for v in values)) for g in env.groups}


def _has_mask(space: Any) -> bool:
    return isinstance(space, Mapping) and MASK in list(space)  # a space's own `in` tests for an element


def _flat_space(space: Any) -> Any:
    if _has_mask(space):
        rest = spaces.Dict([(key, part) for key, part in space.items() if key != MASK])
        return spaces.Dict({"observation": _flat_space(rest), MASK: space[MASK]})
    flat: Any = spaces.flatten_space(space)
    return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))


def _flat(space: Any, obs: PyTree) -> Any:
    if _has_mask(space):
        rest = {key: part for key, part in space.items() if key != MASK}
        return {"observation": _flat(rest, {key: obs[key] for key in rest}), MASK: obs[MASK]}
    parts: list[jax.Array] = []

    def add(leaf: Any, value: PyTree) -> None:
        chosen = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        parts.append(one_hot(leaf, value) if chosen else jnp.ravel(value).astype(jnp.float32))

    map_space(add, space, obs)
    return jnp.concatenate(parts)
