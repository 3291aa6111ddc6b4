"""Batches written by hand to the device traits, and one row of them as a `ww.Env`."""

import copy
import dataclasses
import functools
import inspect
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.batching.protocol import Step
from worldwright.core.env import Env, State, hook
from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key, fold_in, split
from worldwright.core.spaces.traced import conform
from worldwright.core.trees import select
from worldwright.core.values import whole_number


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DeviceState:
    states: jax.Array  # float32[B, STATE_SIZE]
    shared: dict[str, jax.Array]  # the environment's float and array attributes
    key: jax.Array


class _Rules(NamedTuple):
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


class DeviceBatch:
    """A `Batch` of a hand-written one. Finished rows restart in the same step, and no other is touched."""

    groups = None
    _actions: ClassVar[str | None] = None  # the size that its kind of environment must declare

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)

    def __init__(self, env: Any, n_envs: int) -> None:
        env = env() if isinstance(env, type) else env
        n_envs = whole_number(n_envs, "n_envs", 1)
        observation_space, action_space = _spaces(env, self._actions)
        self._plan = Static((copy.copy(env), n_envs, observation_space, action_space))
        self._shared = _float_attributes(env)
        try:
            self._trace()
        except jax.errors.JAXTypeError:  # it needs their values, so they are compiled in
            self._shared = {}
            self._trace()

    @property
    def env(self) -> Any:
        return self._plan.value[0]

    @property
    def num_envs(self) -> int:
        return self._plan.value[1]

    @property
    def observation_space(self) -> Any:
        return self._plan.value[2]

    @property
    def action_space(self) -> Any:
        return self._plan.value[3]

    def reset(self, key: jax.Array) -> tuple[jax.Array, DeviceState]:
        return _reset(self._plan, self._shared, as_key(key))

    def step(self, state: DeviceState, actions: Any) -> tuple[DeviceState, Step]:
        if not isinstance(state, DeviceState):
            raise UsageError("step(state, actions) takes the state that this batch last gave, then the actions.")
        return _step(self._plan, state, conform(actions, self.action_space, "batch of actions", (self.num_envs,)))

    def update(self, state: DeviceState, /, **attributes: Any) -> DeviceState:
        shared = dict(state.shared)
        for name, value in attributes.items():
            if name not in shared:
                raise UsageError(
                    f"{type(self.env).__name__} has no traced attribute `{name}`.{suggest(name, shared)} "
                    f"It has: {', '.join(shared) or 'none'}."
                )
            if np.shape(value) != shared[name].shape:
                raise UsageError(f"`{name}` was given shape {np.shape(value)}, but has shape {shared[name].shape}.")
            shared[name] = jnp.asarray(value, shared[name].dtype)
        return dataclasses.replace(state, shared=shared)

    def close(self) -> None:
        """It holds nothing to free."""

    def tree_flatten(self) -> tuple[tuple[Any], Static]:
        return (self._shared,), self._plan

    @classmethod
    def tree_unflatten(cls, plan: Static, children: tuple[Any]) -> Self:
        batch = object.__new__(cls)
        batch._plan, (batch._shared,) = plan, children
        return batch

    def _trace(self) -> None:
        actions = np.zeros((self.num_envs, *self.action_space.shape), self.action_space.dtype)
        jax.eval_shape(lambda: self.step(self.reset(jax.random.key(0))[1], actions))


class BatchedGpuDiscreteEnv(DeviceBatch):
    """`n_envs` rows of a `GPUDiscreteEnv`, as a `ww.Batch`. It runs on a CPU too."""

    _actions = "NUM_ACTIONS"


class BatchedGpuEnv(DeviceBatch):
    """`n_envs` rows of a `GPUContinuousEnv`, as a `ww.Batch`. It runs on a CPU too."""

    _actions = "ACTION_DIM"


class DeviceRow(Env):
    """One row of a hand-written batch, for rollouts, exports and the checker."""

    def __init__(self, env: Any) -> None:
        self.observation_space, self.action_space = _spaces(env, None)
        self._rules: Any = Static(_Rules(env, 1))
        try:
            jax.eval_shape(
                lambda: self.step(self.reset()[1], np.zeros(self.action_space.shape, self.action_space.dtype))
            )
        except (TypeError, ValueError):  # it may work only with the number of rows that it was built for
            if len(inspect.signature(env.reset).parameters) > 1:
                raise
            self._rules = Static(_Rules(env, len(jax.eval_shape(env.reset, jax.random.key(0)))))

    @property
    def unwrapped(self) -> Any:
        return self._rules.value.env

    def make_batch(self, n: int) -> DeviceBatch:
        discrete = isinstance(self.action_space, spaces.Discrete)
        return (BatchedGpuDiscreteEnv if discrete else BatchedGpuEnv)(self.unwrapped, n)

    def initial(self, key: jax.Array) -> jax.Array:
        return self._rules.value.start(key)[0]

    def observe(self, world: jax.Array) -> jax.Array:
        return self._rules.value.observe(self._repeated(world))[0]

    def step(self, state: State, action: Any) -> tuple[Any, Any, Any, jax.Array]:
        action, key = conform(action, self.action_space, "action"), fold_in(state.key, state.step_count)
        results = self._rules.value.step(self._repeated(state.world), self._repeated(action), key)
        world, obs, reward, done, terminated = (result[0] for result in results)
        after = (world, state.step_count + 1, done, terminated)
        obs, reward, after = select(state.done, (self.observe(state.world), 0.0, state[:4]), (obs, reward, after))
        return obs, State(*after, state.key), reward, after[2]  # type: ignore[call-arg]

    def _repeated(self, row: Any) -> jax.Array:
        return jnp.broadcast_to(row, (self._rules.value.rows, *np.shape(row)))


def _spaces(env: Any, actions: str | None) -> tuple[spaces.Box, spaces.Box | spaces.Discrete]:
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


def _float_attributes(env: Any) -> dict[str, jax.Array]:
    names = [name for name in dir(env) if not name.startswith("_")] if hasattr(env, "__dict__") else []
    values = {name: inspect.getattr_static(env, name) for name in names}
    arrays = {name: value for name, value in values.items() if isinstance(value, float | np.ndarray | jax.Array)}
    floats = {
        name: value for name, value in arrays.items() if jnp.issubdtype(getattr(value, "dtype", float), np.floating)
    }
    return {name: jax.device_put(np.asarray(value, np.float32)) for name, value in floats.items()}


def _rules(plan: Static, shared: dict[str, jax.Array]) -> _Rules:
    env = copy.copy(plan.value[0])
    if shared:
        vars(env).update(shared)
    return _Rules(env, plan.value[1])


@functools.partial(jax.jit, static_argnums=0)
def _reset(plan: Static, shared: dict[str, jax.Array], key: jax.Array) -> tuple[jax.Array, DeviceState]:
    rules, (start_key, key) = _rules(plan, shared), split(key, 2)
    states = rules.start(start_key)
    return rules.observe(states), DeviceState(states, shared, key)


@functools.partial(jax.jit, static_argnums=0)
def _step(plan: Static, state: DeviceState, actions: jax.Array) -> tuple[DeviceState, Step]:
    rules, (step_key, start_key, key) = _rules(plan, state.shared), split(state.key, 3)
    states, final_obs, reward, done, terminated = rules.step(state.states, actions, step_key)
    done |= terminated

    def restart() -> tuple[jax.Array, jax.Array]:
        fresh = rules.restart(states, done, start_key)
        return select(done, (fresh, rules.observe(fresh)), (states, final_obs))

    states, obs = jax.lax.cond(done.any(), restart, lambda: (states, final_obs))
    return DeviceState(states, state.shared, key), Step(obs, reward, terminated, done & ~terminated, final_obs, {})
