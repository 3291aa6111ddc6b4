"""A batch written by hand to the device traits: its functions, checked, and one row of it as a `ww.Env`."""

import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright import traits
from worldwright.core.env import Env, State, unless_done
from worldwright.core.errors import ContractError
from worldwright.core.fingerprint import Static
from worldwright.core.hooks import hook
from worldwright.core.keys import fold_in
from worldwright.core.spaces.traced import conform
from worldwright.core.trees import select


class DeviceRules(NamedTuple):
    """An author's functions for `rows` rows, with defaults filled in and results checked."""

    env: Any
    rows: int

    def start(self, key: jax.Array) -> jax.Array:
        reset, size = self.env.reset, self.env.STATE_SIZE
        states = reset(key, self.rows) if len(inspect.signature(reset).parameters) > 1 else reset(key)
        if np.shape(states) != (self.rows, size) and (reset_where := hook(self.env, "reset_where")):
            states = reset_where(jnp.zeros((self.rows, size), jnp.float32), jnp.ones(self.rows, bool), key)
        return self._checked(states, "reset", "states", size)

    def restart(self, states: jax.Array, done: jax.Array, key: jax.Array) -> jax.Array:
        reset_where = hook(self.env, "reset_where")
        fresh = reset_where(states, done, key) if reset_where else select(done, self.start(key), states)
        return self._checked(fresh, "reset_where", "states", self.env.STATE_SIZE)

    def observe(self, states: jax.Array) -> jax.Array:
        observe, size = hook(self.env, "observe"), self.env.OBS_DIM
        return self._checked(observe(states) if observe else states[:, :size], "observe", "obs", size)

    def step(self, states: jax.Array, actions: jax.Array, key: jax.Array) -> list[jax.Array]:
        result = self.env.step(states, actions, key)
        parts = {"states": [self.env.STATE_SIZE], "obs": [self.env.OBS_DIM], "reward": [], "done": [], "terminated": []}
        if not isinstance(result, tuple) or len(result) != len(parts):
            raise ContractError(f"{type(self.env).__name__}.step must return ({', '.join(parts)}).")
        *floats, done, ended = (self._checked(x, "step", n, *parts[n]) for n, x in zip(parts, result, strict=True))
        return [*floats, done != 0, ended != 0]

    def _checked(self, value: Any, method: str, name: str, *shape: int) -> jax.Array:
        if np.shape(value) != (self.rows, *shape):
            raise ContractError(
                f"{type(self.env).__name__}.{method} gave {name} of shape {np.shape(value)}, but {self.rows} rows "
                f"need {(self.rows, *shape)}. To be told the number of rows, write reset(self, key, n_envs)."
            )
        return jnp.asarray(value, jnp.float32)


class DeviceRow(Env):
    """One row of a hand-written batch, for rollouts, exports and the checker."""

    def __init__(self, env: Any) -> None:
        self.observation_space, self.action_space = device_spaces(env, None)
        self._rules: Any = Static(DeviceRules(env, 1))
        try:
            jax.eval_shape(
                lambda: self.step(self.reset()[1], np.zeros(self.action_space.shape, self.action_space.dtype))
            )
        except (TypeError, ValueError):  # it may work only with the number of rows that it was built for
            if len(inspect.signature(env.reset).parameters) > 1:
                raise
            self._rules = Static(DeviceRules(env, len(jax.eval_shape(env.reset, jax.random.key(0)))))

    @property
    def unwrapped(self) -> Any:
        return self._rules.value.env

    def make_batch(self, n: int) -> Any:
        discrete = isinstance(self.action_space, spaces.Discrete)
        return (traits.BatchedGpuDiscreteEnv if discrete else traits.BatchedGpuEnv)(self.unwrapped, n)

    def initial(self, key: jax.Array) -> jax.Array:
        return self._rules.value.start(key)[0]

    def observe(self, world: jax.Array) -> jax.Array:
        return self._rules.value.observe(self._repeated(world))[0]

    def step(self, state: State, action: Any) -> tuple[Any, Any, Any, jax.Array]:
        action, key = conform(action, self.action_space, "action"), fold_in(state.key, state.step_count)
        results = self._rules.value.step(self._repeated(state.world), self._repeated(action), key)
        world, obs, reward, done, terminated = (result[0] for result in results)
        obs, reward = select(state.done, (self.observe(state.world), 0.0), (obs, reward))
        after = unless_done(state, State(world, state.step_count + 1, done, terminated, state.key))
        return obs, after, reward, after.done

    def was_terminated(self, state: State) -> jax.Array:
        return state.terminated  # the author's own step tells the two kinds of ending apart

    def _repeated(self, row: Any) -> jax.Array:
        return jnp.broadcast_to(row, (self._rules.value.rows, *np.shape(row)))


def device_spaces(env: Any, actions: str | None) -> tuple[spaces.Box, spaces.Box | spaces.Discrete]:
    actions = actions or ("ACTION_DIM" if hasattr(env, "ACTION_DIM") else "NUM_ACTIONS")
    for name in ("STATE_SIZE", "OBS_DIM", actions):
        if not isinstance(size := getattr(env, name, None), int | np.integer) or size < 1:
            raise ContractError(
                f"{type(env).__name__}.{name} must be a positive int, but is {size!r}. A GPUDiscreteEnv, for "
                "BatchedGpuDiscreteEnv, has NUM_ACTIONS; a GPUContinuousEnv, for BatchedGpuEnv, has ACTION_DIM."
            )
    for signature in ("reset(key)", "step(states, actions, key)"):
        if not hook(env, signature.partition("(")[0]):
            raise ContractError(f"{type(env).__name__} needs the method {signature}.")
    observations = spaces.Box(-np.inf, np.inf, (env.OBS_DIM,))
    if actions == "NUM_ACTIONS":
        return observations, spaces.Discrete(env.NUM_ACTIONS)
    bounds = (env.action_low(), env.action_high()) if hook(env, "action_low") else (-1.0, 1.0)
    low, high = (np.full(env.ACTION_DIM, bound, np.float32) for bound in bounds)
    return observations, spaces.Box(low, high)
