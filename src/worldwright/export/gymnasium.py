"""A `ww.Env` as a Gymnasium environment."""

import copy
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import numpy as np

from worldwright.batching.compiled.stepper import Stepper, drawn_bits, seed_bits
from worldwright.core.advance import player_of
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.hooks import GOAL_HOOKS, hook
from worldwright.core.options import with_options
from worldwright.core.spaces.plain import MASK, map_space, to_numpy
from worldwright.core.spaces.traced import conform_action, jax_dtype
from worldwright.core.types import GymEnv, PyTree
from worldwright.core.validate import validate
from worldwright.drawing.animation import Window
from worldwright.export._forked import ForkedEnv
from worldwright.native.forks import forked_from_jax
from worldwright.playing.players import draw
from worldwright.sources.adapters import spec_of
from worldwright.sources.make import make
from worldwright.sources.registry import RegisteredLimit, entries
from worldwright.sources.source import resolve
from worldwright.sources.spec import EnvSpec

_IN_A_WINDOW = ("human", "screen")  # soft robots know Evolution Gym's "screen" and "img" too


class GymnasiumEnv(gymnasium.Env[Any, Any]):
    """Steps `env`, as it stood at the last reset. `state` is its current state."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        validate(env)
        spec = spec_of(env)
        self.metadata = describe_rendering(spec, render_mode, type(self).metadata["render_modes"])
        self.env, self.render_mode = env, render_mode
        self.observation_space = copy.deepcopy(env.observation_space)  # seeding one must not seed the class's
        self.action_space = copy.deepcopy(env.action_space)
        self._stepper: Any = None  # a Stepper, from the first reset on
        self._obs: Any = None
        self._window: Window | None = None
        self._ending: tuple[bool, bool] | None = None
        space = self.action_space
        # Actions that need no more checking: arrays of a Box's form, and the choices of a Discrete.
        self._action_form = (space.shape, space.dtype) if isinstance(space, gymnasium.spaces.Box) else None
        self._choices = (
            range(space.start, space.start + space.n) if isinstance(space, gymnasium.spaces.Discrete) else ()
        )
        exact = map_space(lambda leaf: leaf.dtype == jax_dtype(leaf), self.observation_space)
        self._arrives_exact = all(jax.tree.leaves(exact))
        for name in spec.hooks.intersection(GOAL_HOOKS):
            setattr(self, name, functools.partial(in_numpy, hook(env, name)))
        if "action_masks" in spec.hooks:
            self.action_masks = self._action_masks
        if spec.turns:
            self.current_player = self._current_player

    @property
    def state(self) -> PyTree:
        return self._stepper and self._stepper.state

    @state.setter
    def state(self, state: PyTree) -> None:
        self._stepper.state, self._ending = state, None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        env = with_options(self.env, options)
        stepper, bits = self._stepper or Stepper(env), drawn_bits(self.np_random) if seed is None else seed_bits(seed)
        first = stepper.reset(bits, seed is None, env)  # a seed starts afresh, with nothing from the last episode
        self._stepper, self._ending = stepper, None
        self._mask = first.mask
        info = {} if first.mask is None or hasattr(self, "action_masks") else {MASK: first.mask.copy()}
        return self._shown(first.obs if self._arrives_exact else to_numpy(first.obs, self.observation_space)), info

    def step(self, action: PyTree) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._checked(action)
        if self._ending:
            return copy.deepcopy(self._obs), 0.0, *self._ending, {}
        outcome = self._stepper.step(action)
        obs, terminated, truncated = outcome.obs, bool(outcome.terminated), bool(outcome.truncated)
        self._mask = outcome.mask
        if not self._arrives_exact:
            obs = to_numpy(obs, self.observation_space)
        if terminated or truncated:
            self._ending, self._obs = (terminated, truncated), copy.deepcopy(obs)
        return self._shown(obs), float(outcome.reward), terminated, truncated, outcome.info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._stepper is None:
            raise gymnasium.error.ResetNeeded("Call reset before render.")
        frame = self._frame()
        if self.render_mode not in _IN_A_WINDOW:
            return frame
        self._window = self._window or Window(type(self.env).__name__, self.env.render_fps)
        return self._window.show(frame)

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}

    def _checked(self, action: PyTree) -> Any:
        if self._stepper is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if type(action) in (int, np.int64) and int(action) in self._choices:
            return action
        ready = type(action) is np.ndarray and (action.shape, action.dtype) == self._action_form
        return action if ready else conform_action(action, self.action_space, "action")

    def _action_masks(self) -> np.ndarray:
        return self._mask != 0

    def _current_player(self) -> int:
        return int(player_of(self.env, self.env.world_of(self.state)))

    def _frame(self) -> np.ndarray:
        return draw(self.env, self.state)

    def _shown(self, obs: PyTree) -> Any:
        if self.render_mode in _IN_A_WINDOW:
            self.render()
        return obs


def in_numpy(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What `fn` gives, as a NumPy array or scalar."""
    return np.array(fn(*args, **kwargs))[()]


def to_gymnasium(env: Any, render_mode: str | None = None) -> GymEnv:
    """`env`, or whatever `ww.make` builds from it, as a Gymnasium environment."""
    source = resolve(env).first
    if forked_from_jax() and (isinstance(source.given, Env) or not source.is_instance):
        return ForkedEnv(functools.partial(_in_fresh_process, source.given, source.arguments, render_mode))
    _require_one_agent(spec := source.spec)
    built = source.borrow(render_mode)
    if spec.stateful:
        return built
    return built.to_gymnasium(render_mode) if "to_gymnasium" in spec.hooks else GymnasiumEnv(built, render_mode)


def describe_rendering(spec: EnvSpec, render_mode: str | None, modes: list[str]) -> dict[str, Any]:
    """Gymnasium's metadata for a single-agent environment, having checked that it can be drawn as asked."""
    _require_one_agent(spec)
    modes = modes if "render" in spec.hooks else []
    if render_mode not in (None, *modes):
        raise UsageError(
            f"{spec.name} cannot render as {render_mode!r}. Its modes are: {modes or 'none (no render hook)'}."
        )
    return {"render_modes": list(modes), "render_fps": spec.render_fps}


def _require_one_agent(spec: EnvSpec) -> None:
    if spec.groups:
        raise UsageError(f"{spec.name} has several agents, and Gymnasium's interface has one: use ww.to_pettingzoo.")


def make_gymnasium(env_id: str, render_mode: str | None = None, limited_outside: bool = False, **kwargs: Any) -> GymEnv:
    """What `gymnasium.make("worldwright/<id>")` calls."""
    if forked_from_jax():  # the fresh process may not know the id
        entry = entries()[env_id]
        arguments = entry.kwargs | kwargs
        built: GymEnv = ForkedEnv(
            functools.partial(_in_fresh_process, entry.build, arguments, render_mode, limited_outside)
        )
    else:
        built = _limited(make(env_id, **kwargs), render_mode, limited_outside and "max_steps" not in kwargs)
    return _OwnLimit(built) if limited_outside and "max_steps" in kwargs else built


def _in_fresh_process(given: Any, arguments: Any, render_mode: str | None, limited_outside: bool = False) -> GymEnv:
    env = resolve(given, arguments).construct(render_mode)
    return _limited(env, render_mode, limited_outside and "max_steps" not in arguments)


def _limited(env: Any, render_mode: str | None, outside: bool) -> GymEnv:
    if outside:
        env.max_steps = None
    return to_gymnasium(env, render_mode)


class _OwnLimit(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """For `gymnasium.make(id, max_steps=n)`, which still adds the registered `TimeLimit`, and would cut `n` short.

    An entry point cannot prevent that, so the first reset finds the wrapper and lifts it.
    """

    def __init__(self, env: GymEnv) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._lifted = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        layer: Any = None if self._lifted else self
        while layer := layer and _wrapper_of(layer):
            if isinstance(vars(layer).get("_max_episode_steps"), RegisteredLimit):
                layer._max_episode_steps = self.unwrapped.env.max_steps or sys.maxsize  # type: ignore[attr-defined]
        self._lifted = True
        return super().reset(seed=seed, options=options)


def _wrapper_of(env: GymEnv) -> GymEnv | None:
    holders = gc.get_referrers(env)
    holders += gc.get_referrers(*(holder for holder in holders if type(holder) is dict and "env" in holder))
    return next((x for x in holders if isinstance(x, gymnasium.Wrapper) and x.env is env), None)


make_gymnasium.metadata = {"render_modes": ["rgb_array", "img", *_IN_A_WINDOW]}  # type: ignore[attr-defined]
