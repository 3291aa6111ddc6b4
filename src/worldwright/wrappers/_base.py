"""The bases of wrappers around a `ww.Env`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from worldwright.core.env import Env, as_flag, as_reward, field_of, start
from worldwright.core.errors import UsageError
from worldwright.core.keys import as_key
from worldwright.core.pytree import space_of
from worldwright.core.spaces.traced import conform
from worldwright.core.trees import as_arrays, like, select

_NEVER_PASSED_ON = ("env", "make_batch", "to_gymnasium")  # the last two would leave the wrapper out


class Wrapper(Env):
    """Passes everything through to `env`, its state and optional hooks included.

    Override `map_observation`, `map_action` or `map_reward`, and set a space in `__init__` if you change
    it; or override `reset` and `step` as on any environment.
    """

    def __init__(self, env: Env) -> None:
        if not isinstance(env, Env):
            raise UsageError(
                f"{type(self).__name__} wraps an instance of ww.Env, but got {env!r:.80}. Build one with ww.make; "
                "for a Gymnasium environment, see gymnasium.wrappers."
            )
        self.env = env
        self.observation_space = space_of(env, "observation_space")
        self.action_space = space_of(env, "action_space")
        self.max_steps, self.groups, self.render_fps = env.max_steps, env.groups, env.render_fps

    @property
    def unwrapped(self) -> Env:
        """The innermost environment."""
        return self.env.unwrapped if isinstance(self.env, Wrapper) else self.env

    def map_observation(self, obs: Any) -> Any:
        """What the agent sees of the inner observation."""
        return obs

    def map_action(self, action: Any) -> Any:
        """What the inner environment gets for the agent's action."""
        return action

    def map_reward(self, reward: Any) -> Any:
        """What the agent earns for an inner reward. It is applied to each group's array."""
        return reward

    def reset(self, key: jax.Array | None = None, previous: Any = None) -> tuple[Any, Any]:
        obs, state = start(self.env, as_key(key), previous)
        return self.map_observation(obs), state

    def step(self, state: Any, action: Any) -> tuple[Any, Any, Any, jax.Array]:
        over = field_of(state, "done")
        obs, state, reward, done = self.env.step(state, self._inner_action(action))
        return self.map_observation(obs), state, self._earned(reward, False if over is None else over), done

    def was_terminated(self, state: Any) -> jax.Array:
        return self.env.was_terminated(state)

    def world_of(self, state: Any) -> Any:
        return self.env.world_of(state)

    def __getattr__(self, name: str) -> Any:
        # Optional hooks must exist only where the inner environment has them, so they cannot be methods.
        if name.startswith("_") or name in _NEVER_PASSED_ON:
            hint = ". Does its __init__ call super().__init__(env)?" if name == "env" else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")
        inner = getattr(self.env, name)
        return self._adapted(name, inner) if callable(inner) else inner

    def _adapted(self, name: str, inner: Callable[..., Any]) -> Callable[..., Any]:
        """The inner environment's method `name`, as it looks from outside."""
        if name == "info":
            return lambda world, action, next_world: inner(world, self.map_action(action), next_world)
        if name == "compute_reward":
            return lambda *goals: self.map_reward(inner(*goals))
        return inner

    def _inner_action(self, action: Any) -> Any:
        action = conform(action, self.action_space, f"action for {type(self).__name__}", groups=self.groups)
        return self.map_action(jax.tree.map(jnp.asarray, action))

    def _earned(self, reward: Any, over: Any) -> Any:
        """The mapped reward, or 0 after the end. The inner 0 is not mapped, since it may have no logarithm."""
        return jax.tree.map(
            lambda r: jnp.where(over, 0, self.map_reward(jnp.where(over, 1, r))), as_reward(self, reward)
        )


class WrapperState(NamedTuple):
    """The state of a wrapper that keeps something of its own."""

    inner: Any
    obs: Any  # the latest, as the agent saw it
    drawn: Any  # whatever is fixed for the episode
    step_count: jax.Array
    done: jax.Array
    terminated: jax.Array

    @property
    def world(self) -> Any:
        return self.inner if (world := field_of(self.inner, "world")) is None else world


class KeepingWrapper(Wrapper):
    """A wrapper with a state of its own, so that it can remember, and end an episode.

    A subclass overrides `_begin` or `_advance`, and need not care about finished states.
    """

    def reset(self, key: jax.Array | None = None, previous: Any = None) -> tuple[Any, WrapperState]:
        obs, inner, drawn = self._begin(as_key(key), None if previous is None else previous.inner)
        obs, inner = as_arrays((obs, inner), f"What {type(self.env).__name__}.reset gave")
        no = jnp.zeros((), bool)
        return obs, WrapperState(inner, obs, drawn, jnp.zeros((), jnp.int32), no, no)

    def step(self, state: WrapperState, action: Any) -> tuple[Any, WrapperState, Any, jax.Array]:
        after, reward = self._advance(state._replace(step_count=state.step_count + 1), self._inner_action(action))
        after = select(state.done, state, after)
        return after.obs, after, self._earned(reward, state.done), after.done

    def was_terminated(self, state: WrapperState) -> jax.Array:
        return state.terminated

    def world_of(self, state: WrapperState) -> Any:
        return self.env.world_of(state.inner)

    def _begin(self, key: jax.Array, previous: Any) -> tuple[Any, Any, Any]:
        """`(obs, inner state, drawn)` for a new episode."""
        return *start(self.env, key, previous), None

    def _advance(self, state: WrapperState, action: Any) -> tuple[WrapperState, Any]:
        """`(state, inner reward)` after one step, which `state` has counted already."""
        return stepped(self.env, state, action)


def stepped(env: Env, state: WrapperState, action: Any) -> tuple[WrapperState, Any]:
    """`state` with the results of one step of the inner `env`, and its reward."""
    name = type(env).__name__
    obs, inner, reward, done = env.step(state.inner, action)
    inner, done = like(state.inner, inner, f"The state from {name}.step"), as_flag(done, f"{name}.step's done")
    after = state._replace(inner=inner, obs=as_arrays(obs, f"The observation of {name}"), done=done)
    return after._replace(terminated=done & env.was_terminated(inner)), as_reward(env, reward)
