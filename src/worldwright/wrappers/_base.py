"""The bases of wrappers around a `ww.Env`."""

import copy
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium import spaces

from worldwright.core.env import Env, State, as_flag, as_reward, ended_early, field_of, start, take_step, with_done
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.hooks import BASIC_HOOKS, GOAL_HOOKS, GOAL_KEYS, HOOKS, Wrapping
from worldwright.core.keys import as_key
from worldwright.core.naming import stored
from worldwright.core.pytree import space_of
from worldwright.core.spaces.plain import MASK
from worldwright.core.spaces.traced import conform_action, shapes_of
from worldwright.core.trees import as_arrays, like, select
from worldwright.core.types import PyTree


class Wrapper(Env):
    """Passes everything through to `env`, its state, attributes and hooks included.

    Override `map_observation`, `map_action` or `map_reward`, and set a space in `__init__` if you change
    it; or override `reset` and `step` as on any environment. Hooks are mapped as steps are, and those that
    would disagree with an override are withdrawn.
    """

    @property
    def _cannot_follow(self) -> Collection[str]:
        """The hooks that a subclass withdraws."""
        return ()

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

    def map_observation(self, obs: PyTree) -> PyTree:
        """What the agent sees of the inner observation."""
        return obs

    def map_action(self, action: PyTree) -> PyTree:
        """What the inner environment gets for the agent's action."""
        return action

    def map_reward(self, reward: PyTree) -> PyTree:
        """What the agent earns for an inner reward. It is applied to each group's array."""
        return reward

    def reset(self, key: jax.Array | None = None, previous: PyTree = None) -> tuple[PyTree, PyTree]:
        obs, state = start(self.env, as_key(key), previous)
        return self.map_observation(obs), state

    def step(self, state: PyTree, action: PyTree) -> tuple[PyTree, PyTree, PyTree, jax.Array]:
        over = field_of(state, "done")
        obs, state, reward, done = take_step(self.env, state, self._inner_action(action))
        return self.map_observation(obs), state, self._earned(reward, False if over is None else over), done

    def was_terminated(self, state: PyTree) -> jax.Array:
        terminated = self.env.was_terminated(state)
        if not (self._overrides("step") and isinstance(state, State | WrapperState)):
            return terminated
        early = ended_early(self, state)  # the wrapper may have a step limit of its own
        if isinstance(state, State):
            return terminated & (state.terminated | early)
        inner_done = field_of(state.inner, "done")
        return terminated if inner_done is None else terminated | (early & ~inner_done)

    def world_of(self, state: PyTree) -> PyTree:
        return self.env.world_of(state)

    def initial(self, key: jax.Array) -> PyTree:
        return self._hook("initial")(key)

    def transition(self, world: PyTree, action: PyTree, key: jax.Array) -> PyTree:
        return self._hook("transition")(world, action, key)

    def observe(self, world: PyTree) -> PyTree:
        return self._hook("observe")(world)

    def reward(self, world: PyTree, action: PyTree, next_world: PyTree) -> Any:
        return self._hook("reward")(world, action, next_world)

    def terminal(self, world: PyTree) -> Any:
        return self._hook("terminal")(world)

    def __getattr__(self, name: str) -> Any:
        # Optional hooks must exist only where the inner environment has them, so they cannot be methods.
        if name.startswith("_") or name == "env":
            hint = ". Does its __init__ call super().__init__(env)?" if name == "env" else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")
        inner = getattr(self.env, name)
        return self._hook(name) if name in HOOKS and callable(inner) else inner

    def _hook(self, name: str) -> Callable[..., Any]:
        """The inner environment's hook as it looks from outside, by the table of hooks."""
        wrapping = HOOKS[name].wrapping
        if wrapping is Wrapping.WITHDRAWN or self._withdraws(name):
            absent = ContractError if name in BASIC_HOOKS else AttributeError
            raise absent(
                f"{type(self).__name__} has no `{name}`, since the inner environment's would disagree with its "
                "steps. Use its reset and step, or write the hook on the wrapper."
            )
        return getattr(self.env, name) if wrapping is Wrapping.PASSED else functools.partial(self._transformed, name)

    def _withdraws(self, name: str) -> bool:
        """Whether this wrapper changes what the hook describes, in a way that `_transformed` cannot follow."""
        if name in self._cannot_follow:
            return True
        if self._overrides("step") and name in (*BASIC_HOOKS, *GOAL_HOOKS):
            return True
        if self._overrides("reset") and name in ("initial", "observe", "observe_waiting"):
            return True
        return name in GOAL_HOOKS and self._overrides("map_observation") and not self._keeps_goals()

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) not in (getattr(Wrapper, method), getattr(StatefulWrapper, method))

    def _keeps_goals(self) -> bool:
        """Whether `map_observation` hands on the very goals that it is given."""
        kept = []

        def compare(inner: PyTree) -> None:
            outer = self.map_observation(copy.copy(inner))
            both = isinstance(inner, Mapping) and isinstance(outer, Mapping)
            kept.append(both and all(key in inner and outer.get(key) is inner[key] for key in GOAL_KEYS))

        jax.eval_shape(compare, shapes_of(space_of(self.env, "observation_space"), groups=self.env.groups))
        return kept[0]

    def _transformed(self, name: str, *arguments: Any, **named: Any) -> Any:
        entry = HOOKS[name]
        given = dict(zip(entry.parameters, arguments, strict=False)) | named
        world = given.get("next_world", given.get("world"))
        inward = {"world": self._inner_world, "next_world": self._inner_world, "action": self.map_action}
        outward = {
            "world": lambda inner: self._outer_world(inner, world),
            "observation": self.map_observation,
            "mask": self._outer_mask,
            "info": lambda info: {**info, MASK: self._outer_mask(info[MASK])} if MASK in (info or ()) else info,
            "reward": lambda reward: jax.tree.map(self.map_reward, reward),
        }
        inner = [inward.get(role, _same)(value) for role, value in zip(entry.parameters, arguments, strict=False)]
        named = {role: inward.get(role, _same)(value) for role, value in named.items()}
        return outward.get(entry.gives or "", _same)(getattr(self._inner_env(world), name)(*inner, **named))

    def _outer_mask(self, mask: PyTree) -> PyTree:
        """A mask of the inner environment's actions, for ours."""
        outer, inner = self.action_space, space_of(self.env, "action_space")
        if self._overrides("map_action") and isinstance(outer, spaces.Discrete) and isinstance(inner, spaces.Discrete):
            return jnp.asarray(mask)[jax.vmap(self.map_action)(outer.start + jnp.arange(outer.n)) - inner.start]
        return mask

    def _inner_env(self, world: PyTree) -> Env:
        """The inner environment as it is in the episode that `world` belongs to."""
        return self.env

    def _inner_world(self, world: PyTree) -> PyTree:
        return world

    def _outer_world(self, inner: PyTree, before: PyTree) -> PyTree:
        return inner

    def _inner_action(self, action: PyTree) -> Any:
        action = conform_action(action, self.action_space, f"action for {type(self).__name__}", groups=self.groups)
        return self.map_action(jax.tree.map(jnp.asarray, action))

    def _earned(self, reward: PyTree, over: Any) -> Any:
        """The mapped reward, or 0 after the end. The inner 0 is not mapped, since it may have no logarithm."""
        return jax.tree.map(
            lambda r: jnp.where(over, 0, self.map_reward(jnp.where(over, 1, r))), as_reward(self, reward)
        )


@stored("inner", "obs", "drawn", "step_count", "done", "terminated")
class WrapperState(NamedTuple):
    """The state of a wrapper that keeps something of its own."""

    inner: PyTree
    obs: PyTree  # the latest, as the agent saw it
    drawn: PyTree  # whatever is fixed for the episode
    step_count: jax.Array
    done: jax.Array
    terminated: jax.Array

    @property
    def world(self) -> Any:
        return self.inner if (world := field_of(self.inner, "world")) is None else world


class StatefulWrapper(Wrapper):
    """A wrapper with a state of its own, so that it can remember, and end an episode.

    A subclass overrides `_begin` or `_advance`, and need not care about finished states.
    """

    def reset(self, key: jax.Array | None = None, previous: PyTree = None) -> tuple[PyTree, WrapperState]:
        obs, inner, drawn = self._begin(as_key(key), None if previous is None else previous.inner)
        obs, inner = as_arrays((obs, inner), f"What {type(self.env).__name__}.reset gave")
        no = jnp.zeros((), bool)
        return obs, WrapperState(inner, obs, drawn, jnp.zeros((), jnp.int32), no, no)

    def step(self, state: WrapperState, action: PyTree) -> tuple[PyTree, WrapperState, Any, jax.Array]:
        after, reward = self._advance(state._replace(step_count=state.step_count + 1), self._inner_action(action))
        after = select(state.done, state, after)
        return after.obs, after, self._earned(reward, state.done), after.done

    def was_terminated(self, state: WrapperState) -> jax.Array:
        return state.terminated

    def world_of(self, state: WrapperState) -> PyTree:
        return self.env.world_of(state.inner)

    def _begin(self, key: jax.Array, previous: PyTree) -> tuple[Any, Any, Any]:
        """`(obs, inner state, drawn)` for a new episode."""
        return *start(self.env, key, previous), None

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        """`(state, inner reward)` after one step, which `state` has counted already."""
        return stepped(self.env, state, action)


def _same(value: Any) -> Any:
    return value


def stepped(env: Env, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
    """`state` with the results of one step of the inner `env`, and its reward."""
    name = type(env).__name__
    obs, inner, reward, done = take_step(env, state.inner, action)
    inner, done = like(state.inner, inner, f"The state from {name}.step"), as_flag(done, f"{name}.step's done")
    after = state._replace(inner=inner, obs=as_arrays(obs, f"The observation of {name}"), done=done)
    return after._replace(terminated=done & env.was_terminated(with_done(inner, done))), as_reward(env, reward)
