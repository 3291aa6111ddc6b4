"""How deep a robot is in the ground.

A contact pushes a point out through a side that one of its voxel's sides crosses. So a robot that is wholly inside
the ground meets no force from it, and one that is deep inside is thrown out at a speed that no actuator gave it.
"""

import jax
import numpy as np
from scipy import ndimage

from worldwright.envs.soft.engine import physics_substep
from worldwright.envs.soft.pictures import robot_quads
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.envs.soft.types import SUBSTEPS, VOXEL_SIZE, RenderInfo, SimState

SUNK = 0.5  # voxels: past the middle of a voxel, a point may be pushed out of its other side
_SAMPLES = 10  # along a voxel's side


def substep_positions(env: EvoGymBaseEnv, sim: SimState) -> jax.Array:
    """float[substeps, n, 2]: before each substep of a step from `sim`. A robot can be thrown out within one step."""

    def substep(sim: SimState, _: None) -> tuple[SimState, jax.Array]:
        colliders = env.collision_data, env.static_collider_data
        return physics_substep(sim, env.topology, env.constants, *colliders, engine=env.engine), sim.positions

    return jax.lax.scan(substep, sim, length=SUBSTEPS)[1]


def depths(info: RenderInfo, positions: np.ndarray) -> np.ndarray:
    """float[steps]: how far the robot's deepest point is from the open air, in voxels, within static terrain or below
    y = 0. `positions` are float[steps, n, 2]."""
    points = robot_quads(info, positions).reshape(len(positions), -1, 2) / VOXEL_SIZE
    terrain = np.pad(np.asarray(info.static_cells), [(1, 2), (1, 1)])
    terrain[0] = True
    below = np.maximum(-points[..., 1], 0)
    points = np.stack([points[..., 0], points[..., 1] + below], axis=-1) + 1
    left, right = np.clip(
        [points[..., 0].min() - len(terrain), points[..., 0].max() + len(terrain)], 0, terrain.shape[1]
    ).astype(int)
    left = min(left, terrain.shape[1] - 1)
    solid = terrain[:, left : max(right, left + 1)].repeat(_SAMPLES, axis=0).repeat(_SAMPLES, axis=1)
    inside = np.maximum(ndimage.distance_transform_edt(solid) - 0.5, 0) - 0.5 * ~solid
    where = np.stack([points[..., 1], points[..., 0] - left]) * _SAMPLES - 0.5
    return (ndimage.map_coordinates(inside, where, order=1, mode="nearest").clip(0) / _SAMPLES + below).max(axis=1)
