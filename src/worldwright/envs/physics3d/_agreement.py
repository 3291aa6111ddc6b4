"""Trying MJX against the C engine on the user's own model, since a list of what MJX ignores goes stale."""

import copy
from collections.abc import Mapping

import jax
import mujoco
import numpy as np
from mujoco import mjx

from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d._mjx import FULL_PRECISION, holds, step, with_derived_constants
from worldwright.envs.physics3d.model import ModelDefFromXML, set_constants

_STARTS, _STEPS = 4, 16
_GIVEN = ("time", "qpos", "qvel", "act", "ctrl", "qacc_warmstart")
_TOLERANCE = 0.02  # of a quantity's usual size
_ROUNDING = 1e-5  # of the numbers that it is the difference of, in float32
_SHARE_ALLOWED = 0.2  # of steps: the engines may disagree on whether a limit has just been reached


def disagreement(source: ModelDefFromXML, changes: Mapping[str, np.ndarray]) -> str | None:
    """What MJX gets wrong in single steps from the C engine's states under random controls, or None.

    Contacts are off, since the two find other contact points even where both are right.
    """
    base = copy.copy(source.mj_model)
    base.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    base.opt.solver, base.opt.iterations, base.opt.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 50, 50
    given, expected = _trajectories(copy.copy(base), changes)

    model, blank = mjx.put_model(base, impl="jax"), mjx.make_data(base, impl="jax")
    constants = with_derived_constants(source, jax.device_put(dict(changes))) if changes else {}
    model = model.tree_replace({name: value for name, value in constants.items() if holds(model, name)})

    def stepped(state: dict[str, jax.Array]) -> dict[str, jax.Array]:
        with FULL_PRECISION():
            data = step(model, blank.replace(**state))
        return {name: getattr(data, name) for name in expected}

    found = jax.device_get(jax.jit(jax.vmap(stepped), compiler_options=UNOPTIMISED)(given))
    for name, values in expected.items():
        change = values - given.get(name, 0)
        usual = np.sqrt(np.mean(change**2, axis=0))
        allowed = _TOLERANCE * (usual + 0.01 * usual.max(initial=0)) + _ROUNDING * (1 + np.abs(values))
        wrong = (~(np.abs(found[name] - values) <= allowed)).mean(axis=0)
        if wrong.max(initial=0) > _SHARE_ALLOWED:
            worst = int(wrong.argmax())
            ours, theirs = (np.sqrt(np.mean((x - given.get(name, 0))[:, worst] ** 2)) for x in (found[name], values))
            sizes = f"typically {ours:.3g} against {theirs:.3g}"
            return f"{_describe(base, name, worst)} differs in {wrong[worst]:.0%} of trial steps ({sizes})"
    return None


def _trajectories(model: mujoco.MjModel, changes: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], ...]:
    """[steps, ...] each: the C engine's states, and what one step makes of them."""
    rng, data, before, after = np.random.default_rng(0), mujoco.MjData(model), [], []
    set_constants(model, data, changes)
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    for start in range(_STARTS):
        mujoco.mj_resetData(model, data)
        if start < model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, start)
        mujoco.mj_integratePos(model, data.qpos, rng.normal(size=model.nv), 0.02)
        data.qvel[:] = 0.5 * rng.normal(size=model.nv)
        for _ in range(_STEPS):
            data.ctrl[:] = rng.uniform(low, high)
            before.append({name: np.array(getattr(data, name)) for name in _GIVEN})
            mujoco.mj_step(model, data)
            after.append({name: np.array(getattr(data, name)) for name in ("qvel", "act", "sensordata")})
    return tuple({name: np.stack([one[name] for one in steps]) for name in steps[0]} for steps in (before, after))


def _describe(model: mujoco.MjModel, field: str, index: int) -> str:
    if field == "qvel":
        kind, id = "joint", model.dof_jntid[index]
    elif field == "act":
        kind, id = "actuator", np.flatnonzero((model.actuator_actadr >= 0) & (model.actuator_actadr <= index))[-1]
    else:
        kind, id = "sensor", np.flatnonzero(model.sensor_adr <= index)[-1]
    what = {"joint": "change in speed", "actuator": "change in activation", "sensor": "reading"}[kind]
    return f"the {what} of the {kind} {getattr(model, kind)(int(id)).name or int(id)!r}"
