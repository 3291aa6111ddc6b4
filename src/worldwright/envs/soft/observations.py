"""The parts of Evolution Gym's observations, and the measures that its rewards use."""

from types import ModuleType
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.values import choice
from worldwright.envs.soft._contact import cross
from worldwright.envs.soft.types import VOXEL_SIZE, DeformationInfo, SpringTopology

_FULL_TURN = 2 * 3.1415926  # Evolution Gym's digits
_ALMOST_ONE = 0.99999
_NOWHERE = 1e9


def get_vel_com_obs(velocities: ArrayLike, robot_point_indices: ArrayLike) -> jax.Array:
    """float[2]: the mean of the robot's `velocities`. Evolution Gym observes `SimState.velocities`."""
    return jnp.asarray(velocities)[jnp.asarray(robot_point_indices)].mean(axis=0)


def get_relative_pos_obs(positions: ArrayLike, robot_point_indices: ArrayLike) -> jax.Array:
    """float[2n]: the x of each of the robot's points, and then each y, from their centre."""
    points = jnp.asarray(positions)[jnp.asarray(robot_point_indices)]
    return (points - points.mean(axis=0, keepdims=True)).T.ravel()


def compute_orientation(current_pos: ArrayLike, initial_pos: ArrayLike) -> jax.Array:
    """How far an object has turned anticlockwise, from 0 to 2π, given its points now and at first, float[n, 2].

    Deformation counts a little too, so an upright robot reads either just over 0 or just under 2π.
    """
    return orientation(now := jnp.asarray(current_pos), jnp.asarray(initial_pos), jnp.ones(len(now), bool))


def centre(points: jax.Array, real: jax.Array) -> jax.Array:
    return jnp.where(real[:, None], points, 0).sum(axis=0) / real.sum()


def _centre_in_order(points: jax.Array, real: jax.Array, xp: ModuleType) -> jax.Array:
    """The centre, which in float64 is summed in Evolution Gym's order so that it rounds the same way.

    The offset of a point at the centre is only rounding error, yet its direction affects the orientation's sign.
    """
    if xp is np:
        return np.asarray(points)[real].sum(axis=0) / real.sum()  # it adds row by row
    if points.dtype != np.float64:
        return centre(points, real)
    total = jax.lax.scan(lambda total, x: (total + x, None), jnp.zeros(2), jnp.where(real[:, None], points, 0))[0]
    return total / jax.lax.optimization_barrier(jnp.full(2, real.sum(), float))  # not times the reciprocal


def orientation(now: jax.Array, first: jax.Array, real: jax.Array, xp: ModuleType = jnp) -> jax.Array:
    def arms(points: jax.Array) -> tuple[jax.Array, jax.Array]:
        offsets = xp.where(real[:, None], points - _centre_in_order(points, real, xp)[None], 0)
        squared = (offsets**2).sum(axis=1)
        length = xp.sqrt(xp.where(squared > 0, squared, 1))  # the root has no derivative at 0
        return offsets / length[:, None], xp.where(squared > 0, length, 0)

    (a, length_now), (b, length) = arms(now), arms(first)
    cosine = (a * b).sum(axis=1)
    cosine = xp.where((length_now * length < 1e-7) | (cosine > 1), _ALMOST_ONE, cosine)
    cosine = xp.where(cosine < -1, -_ALMOST_ONE, cosine)
    aligned = abs(cosine) == 1  # nor has arccos at its ends
    angles = xp.where(aligned, xp.pi * (cosine < 0), xp.arccos(xp.where(aligned, 0, cosine)))
    angle = (length * angles).sum() / length.sum()
    clockwise = (cross(a, b).sum() > 0) & (now != first).any()  # a fused multiply-add leaves noise where nothing moved
    return xp.where(clockwise, _FULL_TURN - angle, angle)


def get_floor_obs(
    com_pos: ArrayLike, terrain_positions: ArrayLike, terrain_mask: ArrayLike, sight_dist: int, sight_range: float = 5.0
) -> jax.Array:
    """float[2 * sight_dist + 1]: from left to right, how far below `com_pos` the terrain is in each voxel-wide
    column, and at most `sight_range` voxels."""
    points, mask = jnp.asarray(terrain_positions), jnp.asarray(terrain_mask)
    return scan_points(jnp.asarray(com_pos), points, mask, sight_dist, -1, sight_range)


def scan_points(
    origin: jax.Array, points: jax.Array, mask: jax.Array, sight: int, upwards: int, reach: float = 5.0
) -> jax.Array:
    """The nearest point in each column, above if `upwards` is 1 and below if it is -1."""
    columns = VOXEL_SIZE * jnp.arange(-sight, sight + 1)
    seen = (abs(points[None, :, 0] - origin[0] - columns[:, None]) < VOXEL_SIZE / 2) & mask[None]
    return _nearest(upwards * (points[None, :, 1] - origin[1]), seen, reach)


def scan_columns(origin: jax.Array, heights: jax.Array, sight: int, upwards: int, reach: float = 5.0) -> jax.Array:
    """`scan_points` for static terrain, at a cost that does not grow with its length."""
    columns = jnp.round(origin[0] / VOXEL_SIZE).astype(int) + jnp.arange(-sight, sight + 1)
    seen = (columns >= 0) & (columns < len(heights))
    return _nearest(upwards * (heights[jnp.clip(columns, 0, len(heights) - 1)] - origin[1]), seen[:, None], reach)


def heights_by_column(points: np.ndarray) -> np.ndarray:
    """float[columns, most points in one]: the table that `scan_columns` reads."""
    columns = np.round(points[:, 0] / VOXEL_SIZE).astype(int)
    order = np.argsort(columns, kind="stable")
    columns = columns[order]
    ranks = np.arange(len(columns)) - np.searchsorted(columns, columns)
    heights = np.full((columns.max(initial=0) + 1, ranks.max(initial=0) + 1), _NOWHERE)
    heights[columns, ranks] = points[order, 1]
    return heights


def _nearest(distances: jax.Array, seen: jax.Array, reach: float) -> jax.Array:
    nearest = jnp.where(seen & (distances > 0), distances, _NOWHERE).min(axis=1, initial=_NOWHERE)
    return jnp.minimum(nearest, VOXEL_SIZE * reach)


def get_deformation_obs(
    positions: ArrayLike,
    topology: SpringTopology,
    spring_init_rest_length: ArrayLike,
    deformation_info: DeformationInfo,
    spring_rest_length: ArrayLike | None = None,
    reference: Literal["init", "current"] = "init",
) -> jax.Array:
    """float[2 * voxels]: each voxel's width and then its height, over the natural or the "current" rest length."""
    if choice(reference, "reference", ("init", "current")) == "current" and spring_rest_length is None:
        raise UsageError("reference='current' needs spring_rest_length.")
    rest = jnp.asarray(spring_init_rest_length if reference == "init" else spring_rest_length)
    springs = jnp.stack([deformation_info.voxel_horiz_springs, deformation_info.voxel_vert_springs], axis=1)
    positions = jnp.asarray(positions)
    spans = positions[topology.a_idx[springs]] - positions[topology.b_idx[springs]]
    lengths = jnp.sqrt(jnp.where(springs >= 0, (spans**2).sum(axis=-1), 1))
    present = (springs >= 0).sum(axis=-1)
    total = jnp.where(springs >= 0, lengths / rest[springs], 0).sum(axis=-1)
    return jnp.where(present > 0, total / jnp.maximum(present, 1), 1).ravel()


def hull_area(points: jax.Array) -> jax.Array:
    """The area of the convex hull: that under its upper chain, less that under its lower one."""
    points = points - points[:1]
    return _area_under_hull(points[:, 0], points[:, 1]) + _area_under_hull(points[:, 0], -points[:, 1])


def _area_under_hull(xs: jax.Array, ys: jax.Array) -> jax.Array:
    x, y = jax.lax.stop_gradient((xs, ys))

    def wrap(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        here, following = carry
        run = x - x[here]
        steepest = jnp.argmax(jnp.where(run > 0, (y - y[here]) / jnp.where(run > 0, run, 1), -jnp.inf))
        return jnp.where(run[steepest] > 0, steepest, x.argmax()), following.at[here].set(steepest)

    first = jnp.argmax(jnp.where(x == x.min(), y, -jnp.inf)), jnp.arange(len(x))
    following = jax.lax.while_loop(lambda carry: x[carry[0]] < x.max(), wrap, first)[1]
    return ((xs[following] - xs) * (ys[following] + ys)).sum() / 2
