"""A model and a config as a `ww.Env`."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from worldwright.batching.batch import MOST_ROWS
from worldwright.batching.compiled.batch import CompiledBatch
from worldwright.core.env import Env, as_flag, as_reward
from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key, split, uniform
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.trees import as_arrays, like, select
from worldwright.core.types import PyTree, Space
from worldwright.core.validate import explaining_traced_values
from worldwright.core.values import whole_number
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d._layout import DERIVED, Layout, Requests
from worldwright.envs.physics3d._pictures import picture
from worldwright.envs.physics3d._starts import start_faults
from worldwright.envs.physics3d.config import Physics3dEnvConfig, check_config
from worldwright.envs.physics3d.data import Data, Model, data_from, names_of, simulate, with_movement
from worldwright.envs.physics3d.engine import Engine, choose_engine
from worldwright.envs.physics3d.model import ModelDefFromXML
from worldwright.envs.physics3d.robots.parts import nothing_to_drive

ModelSource: TypeAlias = ModelDefFromXML | str | Path | mujoco.MjSpec


class World(NamedTuple):
    data: Data
    constants: dict[str, jax.Array]  # the fields of the model that `reset_model` changed
    step: jax.Array  # int32[]
    reward: jax.Array  # float[]: of the step that led here
    ended: jax.Array  # bool[]
    blown_up: jax.Array  # bool[]: if so, `data` is from before the step


class Physics3dEnv(Env):
    """A MuJoCo model with a task. It batches, compiles, trains and is checked like any `ww.Env`.

    Args:
        model: a `ModelDefFromXML`, or what that takes.
        config: the settings and hooks.
        engine: "mujoco" for the C engine, "mjx", or "auto" for the first on a CPU and the second on an accelerator.

    A step in which the physics meets a NaN or a huge number earns 0, ends the episode, and has `info["blown_up"]`.
    """

    def __init__(self, model: ModelSource, config: Physics3dEnvConfig, *, engine: str = "auto") -> None:
        check_config(config)
        self.model = model if isinstance(model, ModelDefFromXML) else ModelDefFromXML(model)
        self.config, self.max_steps = config, None if config.max_steps is None else int(config.max_steps)
        self.action_space = self._actuator_space() if config.action_space is None else config.action_space
        self.render_fps = max(1, round(1 / (config.frame_skip * self.model.mj_model.opt.timestep)))

        self._engine = Engine(Layout(self.model), "mujoco", int(config.frame_skip), config.sync_kinematics)
        name = choose_engine(engine, self.model, lambda: self._drawn_constants(jax.random.key(0)))
        self._engine = dataclasses.replace(self._engine, name=name)
        self._keyframe = _keyframe_id(self.model, config.keyframe)
        if config.camera is not None:
            Model(self._engine, {}).camera(config.camera)
        leaves, form = jax.tree.flatten(self)
        layout, seen = _trace_hooks(Static(self, (form, *map(np.shape, leaves))))
        self._engine = dataclasses.replace(self._engine, layout=layout)
        self.observation_space = _space_of(seen) if config.observation_space is None else config.observation_space

    @property
    def engine(self) -> str:
        """The engine in use: "mujoco" or "mjx"."""
        return self._engine.name

    def initial(self, key: jax.Array) -> World:
        config, engine, (model_key, noise_key, state_key) = self.config, self._engine, split(key, 3)
        model = Model(engine, engine.with_derived_constants(self._drawn_constants(model_key)))
        data, nq = data_from(engine, engine.layout.row_at(self._keyframe)), model.nq
        noise = config.reset_noise * uniform(noise_key, nq + model.nv, -1.0, 1.0)
        qpos = model.qpos0 if self._keyframe is None else data.qpos
        data = data.replace(qpos=qpos + noise[:nq], qvel=data.qvel + noise[nq:])
        data = model.forward(self._checked(config.reset(model, data, state_key), Data, "reset"))
        no = jnp.zeros((), bool)
        return as_arrays(World(data, model._changes, jnp.int32(0), jnp.zeros(()), no, no), "The data from reset")

    def transition(self, world: World, action: PyTree, key: jax.Array) -> World:
        config, engine, model = self.config, self._engine, self._model_in(world)
        memo, step = config.pre_step(world.data), world.step + 1

        def act(data: Data, substeps: int) -> tuple[Data, jax.Array]:
            if config.apply_action is None:
                driven = data.replace(ctrl=self._controls(model, action))
            else:
                driven = self._checked(config.apply_action(data, action), Data, "apply_action")
            return simulate(model, like(data, driven, "The data from apply_action"), substeps)

        if config.apply_every_substep:
            data, failed = jax.lax.scan(lambda data, _: act(data, 1), world.data, length=engine.frame_skip)
        else:
            data, failed = act(world.data, engine.frame_skip)
        blown_up = failed.any()
        data = with_movement(world.data, select(blown_up, world.data, data))
        result = config.reward_and_done(model, data, memo, action, step)
        name = f"{type(config).__name__}.reward_and_done"
        if not isinstance(result, tuple) or len(result) != 2:
            raise ContractError(f"{name} must return (reward, terminated). For a task that never ends: reward, False.")
        reward, terminated = result
        reward = jnp.where(blown_up, 0, as_reward(self, reward))
        ended = blown_up | (as_flag(terminated, name) & config.terminate_on_unhealthy)
        return World(data, world.constants, step, reward, ended, blown_up)

    def observe(self, world: World) -> PyTree:
        return self.config.observe(self._model_in(world), world.data)

    def reward(self, world: World, action: PyTree, next_world: World) -> jax.Array:
        return next_world.reward

    def terminal(self, world: World) -> jax.Array:
        return world.ended

    def info(self, world: World, action: PyTree, next_world: World) -> dict[str, Any]:
        memo = self.config.pre_step(world.data)
        own = self.config.info(self._model_in(world), next_world.data, memo, action, next_world.step)
        return {**self._checked(own, Mapping, "info"), "blown_up": next_world.blown_up}

    def render(self, world: World) -> np.ndarray:
        state = np.asarray(world.data._row[: self._engine.layout.state_size], float)
        return picture(self.model, world.constants, state, self.config.camera)

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike, key: jax.Array | None = None) -> tuple[PyTree, PyTree]:
        """As `reset`, but from this position and velocity, in all the precision that they have. Call it uncompiled."""
        layout = self._engine.layout
        row = layout.first_row.copy()
        for name, value in (("qpos", qpos), ("qvel", qvel)):
            if np.shape(value) != layout.shape(name):
                raise UsageError(f"{name} must have shape {layout.shape(name)}, but has {np.shape(value)}.")
            row[layout.places[name]] = value
        return _reset_to(self, data_from(self._engine, row), as_key(key))

    def find_faults(self, seed: int) -> Iterator[dict[str, Any]]:
        """For `ww.check`: starts that break a joint's limits, or lie inside the floor."""
        return start_faults(self, self.model, seed)

    def _drawn_constants(self, key: jax.Array) -> dict[str, jax.Array]:
        return self._checked(self.config.reset_model(Model(self._engine, {}), key), Model, "reset_model")._changes

    def _model_in(self, world: World) -> Model:
        return Model(self._engine, world.constants)

    def _actuator_space(self) -> spaces.Box:
        model = self.model.mj_model
        if not model.nu:
            raise nothing_to_drive(self.model.name, model, self.model._is_urdf)
        if self.config.normalized_actions:
            return spaces.Box(-1.0, 1.0, (model.nu,))
        bounds = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf])
        return spaces.Box(*bounds.T.astype(np.float32))

    def _controls(self, model: Model, action: jax.Array) -> jax.Array:
        low, high = model.actuator_ctrlrange.T
        if jnp.shape(action) != low.shape:
            raise ContractError(f"The action is not one number for each of {len(low)} actuators: write apply_action.")
        wanted = (low + high) / 2 + action * (high - low) / 2 if self.config.normalized_actions else action
        clamps = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
        return jnp.where(model.actuator_ctrllimited, jnp.clip(wanted, low, high) if clamps else wanted, action)

    def _checked(self, value: Any, kind: type, hook: str) -> Any:
        if not isinstance(value, kind):
            wanted = "a dict" if kind is Mapping else f"the {kind.__name__.lower()}, changed by its replace method"
            raise ContractError(f"{type(self.config).__name__}.{hook} must return {wanted}, but gave {value!r:.60}.")
        return value


def _keyframe_id(model: ModelDefFromXML, name: str | None) -> int | None:
    if name is None:
        return None
    if name not in (names := names_of(model.mj_model, "key")):
        known = ", ".join(filter(None, names)) or "none with a name"
        raise UsageError(f"{model.name} has no keyframe {name!r}.{suggest(str(name), names)} It has: {known:.500}.")
    return names.index(name)


@functools.lru_cache(maxsize=32)
def _trace_hooks(held: Static) -> tuple[Layout, PyTree]:
    """Trace the hooks without physics, for the fields that they read and the observation's shape."""
    env: Any = copy.copy(held.value)
    requests = Requests()
    env._engine = dataclasses.replace(env._engine, layout=Layout(env.model, requests=requests))
    name = type(env.config).__name__

    def every_hook(action: PyTree) -> PyTree:
        world = env.initial(key := jax.random.key(0))
        env.info(world, action, after := env.transition(world, action, key))
        env.reward(world, action, after), env.terminal(after)
        return as_arrays(env.observe(after), f"The observation from {name}.observe")

    with explaining_traced_values(name):
        seen = jax.eval_shape(every_hook, shapes_of(env.action_space))
    derived = tuple(field for field in DERIVED if field in requests.read or field in env.config.fields)
    return Layout(env.model, derived, tuple(sorted(requests.tracked))), seen


@jax.jit(compiler_options=UNOPTIMISED)
def _reset_to(env: Physics3dEnv, given: Data, key: jax.Array) -> tuple[PyTree, PyTree]:
    _, state = env.reset(key)
    data, places = state.world.data.replace(qpos=given.qpos, qvel=given.qvel), given._layout.places
    words = slice(2 * places["qpos"].start, 2 * places["qvel"].stop)
    data = dataclasses.replace(data, _bits=data._bits.at[words].set(given._bits[words]))
    world = state.world._replace(data=simulate(env._model_in(state.world), data, 0)[0])
    return env.observe(world), state._replace(world=world)


def _space_of(seen: PyTree) -> Space:
    if isinstance(seen, Mapping):
        return spaces.Dict({name: _space_of(part) for name, part in seen.items()})
    if isinstance(seen, list | tuple):
        raise ContractError("observe must return an array, or a dict of arrays. Join the parts with jnp.concatenate.")
    return spaces.Box(-np.inf, np.inf, seen.shape, np.float32)


@jax.tree_util.register_pytree_node_class
class Physics3dBatchedEnv(CompiledBatch):
    """`n_envs` rows of a model with a config: what `ww.batch(Physics3dEnv(model, config), n_envs)` gives."""

    def __init__(self, model: ModelSource, config: Physics3dEnvConfig, n_envs: int, *, engine: str = "auto") -> None:
        super().__init__([Physics3dEnv(model, config, engine=engine)], whole_number(n_envs, "n_envs", 1, MOST_ROWS))
