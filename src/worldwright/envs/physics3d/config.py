"""What turns a model into a task."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.core.pytree import accept_ints_as_floats, register_pytree
from worldwright.core.types import PyTree, Space
from worldwright.core.values import flag, real_number, whole_number
from worldwright.envs.physics3d._layout import DERIVED, STATE
from worldwright.envs.physics3d.data import Data, Model

Result = tuple[ArrayLike, ArrayLike]  # a reward, and whether the episode terminated
MAX_SUBSTEPS = 10_000
_REQUIRED = {
    "frame_skip": "the number of physics steps for each action",
    "max_steps": "the number of actions after which an episode is cut off, or None",
    "reward_and_done": "a method (self, model, data, memo, action, step) that returns (reward, terminated)",
}


class Physics3dEnvConfig:
    """Settings and hooks, written once for one simulation, with `jax.numpy`.

    Subclass it, or give items as keywords (a hook is then a function without `self`). It needs `frame_skip`,
    `max_steps` and `reward_and_done`. As on a `ww.Env`, floats and arrays are traced unless named in `static`.

    A step runs `pre_step`, the action, the physics, `reward_and_done` and `observe`, in that order.
    """

    frame_skip: int
    max_steps: int | None
    reward_and_done: Callable[..., Result]

    keyframe: str | None = None  # the name of the model's keyframe to start from, in place of its default state
    reset_noise: float = 0.0  # half-width of uniform noise on qpos and qvel
    normalized_actions: bool = False  # map [-1, 1] onto each actuator's ctrlrange, where it has one
    sync_kinematics: bool = False  # without it, poses lag qpos by one physics step, as in Gymnasium
    terminate_on_unhealthy: bool = True  # False mutes the flag from reward_and_done
    apply_action: Callable[..., Data] | None = None  # (data, action) -> data, in place of writing ctrl
    apply_every_substep: bool = False  # call apply_action before each physics step, as a PD law needs
    action_space: Space | None = None  # by default, from the actuators
    observation_space: Space | None = None  # by default, unbounded and shaped like what `observe` gives
    fields: tuple[str, ...] = ()  # derived fields to keep although no hook reads them
    camera: str | None = None  # by default the model's first, or else one that follows whatever moves
    static: tuple[str, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        register_pytree(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        accept_ints_as_floats(cls)
        return super().__new__(cls)

    def __init__(self, **items: Any) -> None:
        known = sorted({name for name in dir(type(self)) if not name.startswith("_")} | set(_REQUIRED))
        for name, value in items.items():
            if name not in known:
                raise UsageError(
                    f"{type(self).__name__} has no item {name!r}.{suggest(name, known)} It has: {', '.join(known)}."
                )
            setattr(self, name, _like(getattr(type(self), name, None), value, name))

    def reset_model(self, model: Model, key: jax.Array) -> Model:
        """This episode's constants, such as `model.replace(body_mass=...)`."""
        return model

    def reset(self, model: Model, data: Data, key: jax.Array) -> Data:
        """The first state, from `keyframe` or the default, with `reset_noise` added. Poses are refreshed afterwards."""
        return data

    def pre_step(self, data: Data) -> PyTree:
        """Something to keep from before the physics. `reward_and_done` gets it as `memo`."""
        return None

    def observe(self, model: Model, data: Data) -> PyTree:
        """An array, or a dict of them."""
        return jnp.concatenate([data.qpos, data.qvel])

    def info(self, model: Model, data: Data, memo: PyTree, action: PyTree, step: jax.Array) -> dict[str, jax.Array]:
        """Numbers about this step, for the run's metrics."""
        return {}


register_pytree(Physics3dEnvConfig)


def check_config(config: object) -> None:
    """Refuse a config that lacks an item, or has one of the wrong kind."""
    if not isinstance(config, Physics3dEnvConfig):
        raise UsageError(f"config must be an instance of Physics3dEnvConfig, but is {config!r:.80}.")
    name = type(config).__name__
    for item, meaning in _REQUIRED.items():
        if not hasattr(config, item):
            raise ContractError(f"{name} has no `{item}`: give it {meaning}.")
    whole_number(config.frame_skip, f"{name}.frame_skip", 1, MAX_SUBSTEPS)
    if config.max_steps is not None:
        whole_number(config.max_steps, f"{name}.max_steps", 1, 2**31 - 1)
    if not isinstance(noise := config.reset_noise, jax.Array) and not 0 <= noise < math.inf:
        raise UsageError(f"{name}.reset_noise must be 0 or more, but is {noise!r}.")
    for field in config.fields:
        if field not in DERIVED and field not in STATE:
            raise UsageError(f"{name}.fields names {field!r}, which is not a field.{suggest(field, DERIVED)}")


def _like(default: Any, value: Any, name: str) -> Any:
    """`value` in the form of the item's default, so that 1 is traced like 1.0 and a JSON list serves as a range."""
    if isinstance(default, bool):
        return flag(value, name)
    if isinstance(default, float) and not isinstance(value, jax.Array | np.ndarray):
        return float(value) if value in (-math.inf, math.inf) else real_number(value, name)
    if isinstance(default, tuple) and default and all(isinstance(part, float) for part in default):
        if not isinstance(value, list | tuple | np.ndarray) or len(value) != len(default):
            raise UsageError(f"{name} must be {len(default)} numbers, such as {default}, but is {value!r:.80}.")
        return tuple(_like(0.0, part, name) for part in value)
    return value
