"""Where an episode starts: the robot's pose, the objects in play, and the rest parked."""

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.keys import fold_in, split, uniform
from worldwright.envs.physics3d._tasks._scene import Scene
from worldwright.envs.physics3d._tasks._task import Placement, Task
from worldwright.envs.physics3d.data import Data, Model

ATTEMPTS = 64
_Placed = tuple[Data, jax.Array, jax.Array]  # the data, and for each free slot whether it is placed and its separation
_DROP = 0.01  # metres between an object and what it will land on


def draw_start(scene: Scene, task: Task, model: Model, data: Data, key: jax.Array) -> tuple[Data, jax.Array]:
    """A start, and the first free slot for which no room was found, or -1."""
    robot_key, joint_key, object_key = split(key, 3)
    posed = scene.base_qpos + scene.jitter * uniform(robot_key, model.nq, -1.0, 1.0)
    low, high = jnp.asarray(task.ranges).T
    data = data.replace(qpos=jnp.where(task.drawn, low + (high - low) * uniform(joint_key, model.nq), posed))
    if not (count := len(scene.movables.owner)):
        return data, jnp.int32(-1)
    movables, regions = jax.tree.map(jnp.asarray, (scene.movables, scene.regions))

    def place(carry: _Placed, order: Placement) -> tuple[_Placed, jax.Array]:
        data, placed, separations = carry
        slot, spots = order.slot, data.qpos[movables.qpos[:, :3]]
        draws = uniform(fold_in(object_key, slot), 2 * ATTEMPTS + 1, -1.0, 1.0)
        origins, axes = scene.region_frames(model.forward(data) if scene.regions_move else data)
        offsets = regions.centre[order.region, :2] + regions.half[order.region, :2] * draws[1:].reshape(-1, 2)
        tries = origins[order.region] + (axes[order.region, :, :2] * offsets[:, None]).sum(axis=2)

        needed = jnp.maximum(movables.radius + movables.radius[slot], jnp.maximum(separations, order.separation))
        rivals = placed & (movables.owner != jnp.asarray(scene.region_owner)[order.region])  # not what it stands on
        clear = ~(rivals & (jnp.linalg.norm(tries[:, None, :2] - spots[:, :2], axis=2) < needed)).any(axis=1)
        stacked = spots[order.on].at[2].add(movables.top[order.on])
        spot = jnp.where(order.on >= 0, stacked, tries[clear.argmax()]).at[2].add(_DROP - movables.bottom[slot])
        half_yaw = order.random_yaw * draws[0] * np.pi / 2
        pose = jnp.concatenate([spot, jnp.stack([jnp.cos(half_yaw), 0, 0, jnp.sin(half_yaw)])])

        this = (jnp.arange(count) == slot) & ((order.on >= 0) | clear.any())
        data = data.replace(qpos=jnp.where(this.any(), data.qpos.at[movables.qpos[slot]].set(pose), data.qpos))
        return (data, placed | this, jnp.where(this, order.separation, separations)), (slot >= 0) & ~this.any()

    data = data.replace(qpos=data.qpos.at[scene.movables.qpos].set(scene.movables.parked))
    (data, _, _), failed = jax.lax.scan(place, (data, jnp.zeros(count, bool), jnp.zeros(count)), task.placements)
    return data, jnp.where(failed.any(), jnp.asarray(task.placements.slot)[failed.argmax()], -1)


def parked(scene: Scene, active: jax.Array | np.ndarray, data: Data) -> Data:
    """`data` with each slot that is out of play at its own distant spot, at rest."""
    waiting = scene.base_qpos.copy()
    waiting[scene.movables.qpos] = scene.movables.parked
    in_play = active[scene.body_owner[scene.mj.body_mocapid >= 0]]
    return data.replace(
        qpos=jnp.where(active[scene.qpos_owner], data.qpos, waiting),
        qvel=jnp.where(active[scene.dof_owner], data.qvel, 0),
        mocap_pos=jnp.where(in_play[:, None], data.mocap_pos, scene.parked_mocap),
    )
