"""A gymnax environment as a `ww.Env`, so that it stays compiled."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.naming import stored
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.stateful import Forwarding
from worldwright.core.types import PyTree
from worldwright.sources.adapters.base import is_instance

_BOOKKEEPING = ("discount", "terminated", "truncated", "final_observation")  # in gymnax's info


@stored("state", "obs", "reward", "terminal", "info")
class GymnaxWorld(NamedTuple):
    """gymnax's own state, with what the step that led to it gave."""

    state: PyTree
    obs: PyTree
    reward: jax.Array  # float[]
    terminal: jax.Array  # bool[]
    info: dict[str, Any]


class GymnaxEnv(Forwarding, Env):
    """The floats in `params` are traced, so `update` changes them."""

    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.params, self.max_steps = env, params, int(params.max_steps_in_episode)
        self.observation_space = _space(env.observation_space(params))
        self.action_space = _space(env.action_space(params))
        self._wrapped = not is_instance(env, "gymnax.environments.environment", "Environment")
        self._tells_endings_apart = hasattr(env, "is_truncated")  # from gymnax 1.0 on
        if self._wrapped and not self._tells_endings_apart:
            raise UsageError(
                "Before gymnax 1.0, a wrapper hides each episode's last observation, which learning needs. Give the "
                "environment without it, and use worldwright.wrappers, or upgrade gymnax."
            )

    def initial(self, key: jax.Array) -> GymnaxWorld:
        obs, state = (self.env.reset if self._wrapped else self.env.reset_env)(key, self.params)
        shapes = jax.eval_shape(self._stepped, state, shapes_of(self.action_space), key)
        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes._replace(state=None, obs=None))
        return _cast(zeros._replace(state=state, obs=obs), shapes)

    def transition(self, world: GymnaxWorld, action: PyTree, key: jax.Array) -> GymnaxWorld:
        return _cast(self._stepped(world.state, action, key), world)

    def observe(self, world: GymnaxWorld) -> PyTree:
        return world.obs

    def reward(self, world: GymnaxWorld, action: PyTree, next_world: GymnaxWorld) -> jax.Array:
        return next_world.reward

    def terminal(self, world: GymnaxWorld) -> jax.Array:
        return world.terminal

    def info(self, world: GymnaxWorld, action: PyTree, next_world: GymnaxWorld) -> dict[str, Any]:
        return next_world.info

    def _stepped(self, state: PyTree, action: PyTree, key: jax.Array) -> GymnaxWorld:
        if self._wrapped:  # a wrapper has only `step`, which restarts by itself
            _, state, reward, terminal, _, info = self.env.step(key, state, action, self.params)
            obs = info["final_observation"]
        else:
            obs, state, reward, terminal, info = self.env.step_env(key, state, action, self.params)
            if not self._tells_endings_apart:
                terminal = terminal & (state.time < self.max_steps)
        info = {name: value for name, value in info.items() if name not in _BOOKKEEPING}
        return GymnaxWorld(state, obs, jnp.squeeze(reward).astype(float), jnp.squeeze(terminal).astype(bool), info)


class DrawnGymnaxEnv(GymnaxEnv):
    """One whose `render` draws a Matplotlib figure."""

    def render(self, world: GymnaxWorld) -> np.ndarray:
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        figure, _ = self.env.render(world.state, self.params)
        pyplot.close(figure)
        (canvas := FigureCanvasAgg(figure)).draw()
        return np.array(canvas.buffer_rgba())[..., :3]


def from_gymnax(env: Any, params: Any) -> GymnaxEnv:
    return (DrawnGymnaxEnv if hasattr(env, "render") else GymnaxEnv)(env, params)


def _cast(tree: PyTree, like: PyTree) -> PyTree:
    return jax.tree.map(
        lambda x, own: x if getattr(x, "dtype", None) == own.dtype else jnp.asarray(x, own.dtype), tree, like
    )


def _space(space: Any) -> Any:
    if isinstance(space, spaces.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), dict):
        return spaces.Dict({name: _space(part) for name, part in parts.items()})
    if parts is not None:
        return spaces.Tuple(map(_space, parts))
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    shape, dtype = tuple(np.atleast_1d(space.shape).astype(int).tolist()), np.dtype(space.dtype)
    low, high = (np.broadcast_to(np.asarray(bound), shape).astype(dtype) for bound in (space.low, space.high))
    return spaces.Box(low, high, shape, dtype.type)
