"""Batches written by hand to the device traits, and one row of them as a `ww.Env`."""

import copy
import dataclasses
import functools
import inspect
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.protocol import Batch, Step
from worldwright.core.errors import UsageError, suggest
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key, split
from worldwright.core.naming import stored
from worldwright.core.reflection.code import may_read, unread_error
from worldwright.core.spaces.traced import conform_action
from worldwright.core.trees import select
from worldwright.core.values import whole_number
from worldwright.sources.device_row import DeviceRules, device_spaces
from worldwright.sources.spec import EnvSpec


@stored("states", "shared", "key")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DeviceState:
    states: jax.Array  # float32[B, STATE_SIZE]
    shared: dict[str, jax.Array]  # the environment's float and array attributes
    key: jax.Array


@dataclasses.dataclass(frozen=True)
class _Plan:
    """What a batch's compilation depends on."""

    env: Any
    rows: int
    spec: EnvSpec


class DeviceBatch(Batch):
    """A `Batch` of a hand-written one. Finished rows restart in the same step, and no other is touched."""

    _actions: ClassVar[str | None] = None  # the size that its kind of environment must declare

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)

    def __init__(self, env: Any, n_envs: int) -> None:
        env = env() if isinstance(env, type) else env
        n_envs = whole_number(n_envs, "n_envs", 1)
        spec = EnvSpec(*device_spaces(env, self._actions), name=type(env).__name__)
        self._plan = Static(_Plan(copy.copy(env), n_envs, spec))
        self._shared = _float_attributes(env)
        try:
            self._trace()
        except jax.errors.JAXTypeError:  # it needs their values, so they are compiled in
            self._shared = {}
            self._trace()

    @property
    def env(self) -> Any:
        return self._plan.value.env

    @property
    def num_envs(self) -> int:
        return self._plan.value.rows

    @property
    def spec(self) -> EnvSpec:
        return self._plan.value.spec

    def reset(self, key: jax.Array) -> tuple[jax.Array, DeviceState]:
        obs, varying = _reset(self._plan, self._shared, as_key(key))
        return obs, self.join_state(varying, self._shared)

    def step(self, state: DeviceState, actions: Any) -> tuple[DeviceState, Step]:
        if not isinstance(state, DeviceState):
            raise UsageError("step(state, actions) takes the state that this batch last gave, then the actions.")
        actions = conform_action(actions, self.action_space, "batch of actions", (self.num_envs,))
        varying, step = _step(self._plan, state, actions)
        return self.join_state(varying, state.shared), step

    @property
    def attributes(self) -> dict[str, jax.Array]:
        return self._shared

    def split_state(self, state: DeviceState) -> tuple[DeviceState, dict[str, jax.Array]]:
        return dataclasses.replace(state, shared={}), state.shared

    def join_state(self, varying: DeviceState, attributes: dict[str, jax.Array]) -> DeviceState:
        return dataclasses.replace(varying, shared=attributes)

    def update(self, state: DeviceState, /, **attributes: Any) -> DeviceState:
        shared = dict(state.shared)
        for name, value in attributes.items():
            if name not in shared:
                raise UsageError(
                    f"{type(self.env).__name__} has no traced attribute `{name}`.{suggest(name, shared)} "
                    f"It has: {', '.join(shared) or 'none'}."
                )
            if not may_read(name, [type(self.env)]):
                raise unread_error(name, type(self.env).__name__)
            if np.shape(value) != shared[name].shape:
                raise UsageError(f"`{name}` was given shape {np.shape(value)}, but has shape {shared[name].shape}.")
            shared[name] = jnp.asarray(value, shared[name].dtype)
        return dataclasses.replace(state, shared=shared)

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


def _float_attributes(env: Any) -> dict[str, jax.Array]:
    names = [name for name in dir(env) if not name.startswith("_")] if hasattr(env, "__dict__") else []
    values = {name: inspect.getattr_static(env, name) for name in names}
    arrays = {name: value for name, value in values.items() if isinstance(value, float | np.ndarray | jax.Array)}
    floats = {
        name: value for name, value in arrays.items() if jnp.issubdtype(getattr(value, "dtype", float), np.floating)
    }
    return {name: jax.device_put(np.asarray(value, np.float32)) for name, value in floats.items()}


def _rules(plan: Static, shared: dict[str, jax.Array]) -> DeviceRules:
    env = copy.copy(plan.value.env)
    if shared:
        vars(env).update(shared)
    return DeviceRules(env, plan.value.rows)


@functools.partial(jax.jit, static_argnums=0)
def _reset(plan: Static, shared: dict[str, jax.Array], key: jax.Array) -> tuple[jax.Array, DeviceState]:
    rules, (start_key, key) = _rules(plan, shared), split(key, 2)
    states = rules.start(start_key)
    return rules.observe(states), DeviceState(states, {}, key)


@functools.partial(jax.jit, static_argnums=0)
def _step(plan: Static, state: DeviceState, actions: jax.Array) -> tuple[DeviceState, Step]:
    rules, (step_key, start_key, key) = _rules(plan, state.shared), split(state.key, 3)
    states, final_obs, reward, done, terminated = rules.step(state.states, actions, step_key)
    done |= terminated

    def restart() -> tuple[jax.Array, jax.Array]:
        fresh = rules.restart(states, done, start_key)
        return select(done, (fresh, rules.observe(fresh)), (states, final_obs))

    states, obs = jax.lax.cond(done.any(), restart, lambda: (states, final_obs))
    return DeviceState(states, {}, key), Step(obs, reward, terminated, done & ~terminated, final_obs, {})
