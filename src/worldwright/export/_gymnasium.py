"""A `ww.Env` as a Gymnasium environment."""

import copy
import functools
from typing import Any

import gymnasium
import jax
import numpy as np

from worldwright.batching._batch import one_of
from worldwright.batching._rollout import draw
from worldwright.batching._shard import build
from worldwright.batching._stacking import Blueprint, stack
from worldwright.batching._teams import Team
from worldwright.core._advance import advance, begin
from worldwright.core._env import Env, hook
from worldwright.core._errors import UsageError
from worldwright.core._host import host_errors
from worldwright.core._keys import key_from_bits
from worldwright.core._make import make
from worldwright.core._spaces import conform, to_numpy
from worldwright.core._validate import validate
from worldwright.drawing._animation import Window


class GymnasiumEnv(gymnasium.Env[Any, Any]):
    """Steps `env`, as it stood at the last reset. `state` is its current state."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        validate(env)
        self.metadata = describe_rendering(env, render_mode, type(self).metadata["render_modes"])
        self.env, self.render_mode = env, render_mode
        self.observation_space = copy.deepcopy(env.observation_space)  # seeding one must not seed the class's
        self.action_space = copy.deepcopy(env.action_space)
        self.state: Any = None
        self._obs: Any = None
        self._window: Window | None = None
        self._ending: tuple[bool, bool] | None = None
        if compute_reward := hook(env, "compute_reward"):
            self.compute_reward = lambda *goals: np.array(compute_reward(*goals))[()]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._blueprint, attributes = stack([self.env])
        self._attributes, self._ending = attributes.shared, None
        previous = self.state if seed is None and hook(self.env, "restart") else None  # a seed starts afresh
        bits = self.np_random.integers(2**32, size=2, dtype=np.uint32)
        with host_errors():
            obs, self.state = _begin(self._blueprint, self._attributes, bits, previous)
            return self._shown(obs), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = conform(action, self.action_space, "action")
        if self._ending:
            return copy.deepcopy(self._obs), 0.0, *self._ending, {}
        with host_errors():
            self.state, obs, numbers, info = _advance(self._blueprint, self._attributes, self.state, action)
            reward, terminated, truncated = np.asarray(numbers).tolist()
        if terminated or truncated:
            self._ending, self._obs = (bool(terminated), bool(truncated)), to_numpy(obs, self.observation_space)
        info = jax.tree.map(lambda leaf: np.array(leaf)[()], info) if info else {}
        return self._shown(obs), reward, bool(terminated), bool(truncated), info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset before render.")
        frame = draw(self.env, self.state)
        if self.render_mode == "rgb_array":
            return frame
        self._window = self._window or Window(type(self.env).__name__, self.env.render_fps)
        return self._window.show(frame)

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None

    def _shown(self, obs: Any) -> Any:
        if self.render_mode == "human":
            self.render()
        return to_numpy(obs, self.observation_space)


def to_gymnasium(env: Any, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
    """`env`, or whatever `ww.make` builds from it, as a Gymnasium environment."""
    built = one_of(env)
    if isinstance(built, Env):
        return GymnasiumEnv(built, render_mode)
    if isinstance(hosted := build(lambda: built), Team):
        raise UsageError(
            f"{type(built).__name__} has several agents, and Gymnasium's interface has one: use ww.to_pettingzoo."
        )
    return hosted


def describe_rendering(env: Any, render_mode: str | None, modes: list[str]) -> dict[str, Any]:
    """Gymnasium's metadata for a single-agent `env`, having checked that it can be drawn as asked."""
    name = type(env).__name__
    if getattr(env, "groups", None):
        raise UsageError(f"{name} has several agents, and Gymnasium's interface has one: use ww.to_pettingzoo.")
    modes = modes if isinstance(env, Env) and hook(env, "render") else []
    if render_mode not in (None, *modes):
        raise UsageError(f"{name} cannot render as {render_mode!r}. Its modes are: {modes or 'none (no render hook)'}.")
    return {"render_modes": list(modes), "render_fps": getattr(env, "render_fps", 30)}


def make_gymnasium(env_id: str, render_mode: str | None = None, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """What `gymnasium.make("worldwright/<id>")` calls."""
    return to_gymnasium(make(env_id, **kwargs), render_mode)


make_gymnasium.metadata = GymnasiumEnv.metadata  # type: ignore[attr-defined]


@functools.partial(jax.jit, static_argnums=0)
def _begin(blueprint: Blueprint, attributes: dict[str, Any], bits: jax.Array, previous: Any) -> tuple[Any, Any]:
    return begin(blueprint.build(attributes), key_from_bits(bits), previous)


@functools.partial(jax.jit, static_argnums=0)
def _advance(blueprint: Blueprint, attributes: dict[str, Any], state: Any, action: Any) -> tuple[Any, ...]:
    state, outcome = advance(blueprint.build(attributes), state, action)
    numbers = jax.numpy.stack([x.astype(float) for x in outcome[1:4]])  # one array to fetch, not three
    return state, outcome.obs, numbers, outcome.info
