"""A robot's own check for `ww.check`: starts that break a joint's limits, or lie inside the floor."""

import copy
from collections.abc import Iterator
from typing import Any

import jax
import mujoco
import numpy as np

from worldwright.core.env import Env, start
from worldwright.core.keys import key_from_bits
from worldwright.core.types import PyTree
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d.model import ModelDefFromXML, set_constants
from worldwright.native.host import host_errors

_STARTS = 16
_SLACK = 0.02  # of a joint's range, or of the robot's size: MuJoCo's limits and contacts are soft
_SCALAR = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


def start_faults(env: Env, source: ModelDefFromXML, seed: int) -> Iterator[dict[str, Any]]:
    """What holds in more than half of some starts. Noise alone does not do that."""
    seeds = ((seed + np.arange(_STARTS)) % 2**32).astype(np.uint32)
    with host_errors():
        states, constants = jax.tree.map(np.array, _starts(env, seeds))
    data = mujoco.MjData(model := copy.copy(source.mj_model))
    found: dict[tuple[str, int], list[tuple[int, str]]] = {}  # by kind and object: each seed, and what was seen
    for row, own_seed in enumerate(seeds.tolist()):
        set_constants(model, data, {name: values[row] for name, values in constants.items()})
        for name, values in states.items():
            getattr(data, name)[:] = values[row]
        mujoco.mj_fwdPosition(model, data)
        for key, seen in (*_past_limits(model, data), *_in_the_floor(model, data)):
            found.setdefault(key, []).append((own_seed, seen))
    for kind in ("start-past-limit", "start-in-floor"):
        if usual := [cases[0] for (own, _), cases in found.items() if own == kind and len(cases) > _STARTS / 2]:
            others = f" So do {len(usual) - 1} more." if len(usual) > 1 else ""
            yield {"kind": kind, "seen": usual[0][1] + others, "seed": usual[0][0]}


@jax.jit(compiler_options=UNOPTIMISED)
def _starts(env: Env, seeds: jax.Array) -> PyTree:
    def one(seed: jax.Array) -> PyTree:
        world = env.world_of(start(env, key_from_bits(jax.numpy.stack([0 * seed, seed])))[1])
        return {name: getattr(world.data, name) for name in ("qpos", "mocap_pos", "mocap_quat")}, world.constants

    return jax.vmap(one)(seeds)


def _past_limits(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[tuple[tuple[str, int], str]]:
    for id in np.flatnonzero(model.jnt_limited & np.isin(model.jnt_type, _SCALAR)).tolist():
        (low, high), value = model.jnt_range[id], data.qpos[model.jnt_qposadr[id]]
        if max(low - value, value - high) > _SLACK * (high - low):
            name = model.joint(id).name or id
            yield (
                ("start-past-limit", id),
                f"The joint {name!r} starts at {value:.3g}, outside its range of {low:.3g} to {high:.3g}.",
            )


def _in_the_floor(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[tuple[tuple[str, int], str]]:
    moving = model.body_weldid[model.geom_bodyid] > 0
    depths: dict[int, float] = {}
    for geoms, distance in zip(data.contact.geom, data.contact.dist, strict=True):
        if geoms.min() >= 0 and moving[geoms].sum() == 1:
            body = int(model.geom_bodyid[geoms[moving[geoms]][0]])
            depths[body] = max(depths.get(body, 0.0), -distance)
    for body, depth in depths.items():
        own = model.body_rootid[model.geom_bodyid] == model.body_rootid[body]
        size = np.ptp(data.geom_xpos[own], axis=0).max() + 2 * model.geom_rbound[own].max()
        if depth > _SLACK * size:
            name = model.body(body).name or body
            yield (
                ("start-in-floor", body),
                f"The body {name!r} starts {depth:.3g} m inside the floor or other fixed geometry.",
            )
