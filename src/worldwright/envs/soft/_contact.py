"""Which contacts exist, over whole arrays. It runs on JAX in the twin, and on NumPy to prime the first substep."""

from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from worldwright.envs.soft import types as T

Array: TypeAlias = Any  # NumPy's or JAX's, as `xp` is
MAX_VOXELS_AROUND_A_POINT = 4
_AROUND = np.array([[0, -1], [-1, -1], [-1, 0], [0, 0]])  # from a vertex to the cell of which it is each corner
_SLACK = 1e-3


class Contacts(NamedTuple):
    """Possible contacts of a point with a side. A static point's index is n, one past the moving ones."""

    weight: Array  # float[c]: 0 where there is no contact, and 2 within one object
    point: Array  # int[c]
    ends: Array  # int[c, 2]
    normal: Array  # float[c, 2]
    depth: Array  # float[c]


class _Voxels(NamedTuple):
    positions: Array  # float[..., 4, 2]
    points: Array  # int[..., 4]
    exposed: Array  # int[...]
    objects: Array  # int[...]


def find_contacts(xp: ModuleType, positions: Array, moving: T.CollisionData, static: T.StaticColliderData) -> Contacts:
    """`xp` is `numpy` or `jax.numpy`."""
    n, quads = len(positions), positions[moving.corners]

    def moving_voxels(index: Array) -> _Voxels:
        exposed = xp.where(index >= 0, moving.exposed[index], 0)
        return _Voxels(quads[index], moving.corners[index], exposed, moving.objects[index])

    def static_voxels(cell: Array) -> _Voxels:
        (rows, columns), x, y = static.cells.shape, cell[..., 0], cell[..., 1]
        index = static.cells[xp.clip(y, 0, rows - 1), xp.clip(x, 0, columns - 1)]
        exposed = xp.where((index >= 0) & (x >= 0) & (x < columns) & (y >= 0) & (y < rows), static.exposed[index], 0)
        return _Voxels(static.corners[index], xp.full((*x.shape, 4), n), exposed, xp.full(x.shape, -1))

    at_points = moving_voxels(moving.point_voxels[:, None, :])
    pairs = [(at_points, moving_voxels(_containing(xp, positions, quads, moving)[:, :, None]))]
    if static.exposed.size:
        vertex = xp.round(positions / T.VOXEL_SIZE).astype(int)
        pairs.append((at_points, static_voxels(vertex[:, None, None] + _AROUND[None, :, None])))
        # A voxel less than two cells across can hold only the vertices of the cell that its centre is in.
        cell = xp.floor((quads.min(axis=1) + quads.max(axis=1)) / (2 * T.VOXEL_SIZE)).astype(int)
        around = cell[:, None, None] - _AROUND[None, :, None] + _AROUND[None, None]
        pairs.append((static_voxels(around), moving_voxels(xp.arange(len(quads))[:, None, None])))

    def joined(voxels: tuple[_Voxels, ...]) -> _Voxels:
        """One array for each field, as [groups, 4, ...], so that the test compiles once."""
        spread = [[xp.broadcast_to(x, (len(x), 4, 4, *x.shape[3:])) for x in fields] for fields in voxels]
        return _Voxels(*(xp.concatenate(x).reshape(-1, 4, *x[0].shape[3:]) for x in zip(*spread, strict=True)))

    return _between(xp, *map(joined, zip(*pairs, strict=True)))


def _containing(xp: ModuleType, positions: Array, quads: Array, moving: T.CollisionData) -> Array:
    """int[n, 4]: the first few moving voxels that each point is in without being a corner, then -1."""
    low, high, point = quads.min(axis=1)[None] - _SLACK, quads.max(axis=1)[None] + _SLACK, positions[:, None]
    x, y = point[..., 0], point[..., 1]
    inside = (x >= low[..., 0]) & (x <= high[..., 0]) & (y >= low[..., 1]) & (y <= high[..., 1])
    inside &= (moving.exposed != 0)[None]
    for corner in range(4):
        inside &= moving.corners[None, :, corner] != xp.arange(len(positions))[:, None]
    left, found = xp.where(inside & _is_inside(point, quads[None]), xp.arange(len(quads))[None], -1), []
    for _ in range(MAX_VOXELS_AROUND_A_POINT):
        found.append(left.max(axis=1))
        left = xp.where(left == found[-1][:, None], -1, left)
    return xp.stack(found, axis=1)


def _between(xp: ModuleType, own: _Voxels, other: _Voxels) -> Contacts:
    """Corner k of `own[i, k]` against `other[i, k]`."""
    corner = np.arange(4)
    point, before, after = (own.positions[:, corner, (corner + shift) % 4] for shift in (0, -1, 1))
    start = other.positions
    along = xp.roll(start, -1, axis=2) - start
    crossed = False
    for side, tail, head in ((corner, point, after), ((corner - 1) % 4, before, point)):
        # Exposed sides run clockwise, and others rightwards or downwards. It decides ties.
        clockwise = ((side < 2)[None] | (own.exposed >> side[None] & 1 == 1))[..., None]
        tail, head = xp.where(clockwise, tail, head)[:, :, None], xp.where(clockwise, head, tail)[:, :, None]
        crossed |= _crosses(xp, tail, head - tail, start, along)
    crossed &= other.exposed[..., None] >> corner[None, None] & 1 == 1

    length = xp.sqrt((along**2).sum(axis=-1) + 1e-30)
    distance = abs(cross(along, point[:, :, None] - start)) / length
    depths = xp.where(length < T.COLLAPSED_LENGTH, T.COLLAPSED_DEPTH, distance)
    depths = xp.where(crossed, depths, xp.inf)
    nearest = depths.argmin(axis=-1)[..., None]
    depth = xp.take_along_axis(depths, nearest, axis=2)[..., 0]
    normal = perp(xp, xp.take_along_axis(along / length[..., None], nearest[..., None], axis=2))
    ends = xp.take_along_axis(other.points, xp.concatenate([nearest, (nearest + 1) % 4], axis=2), axis=2)

    meet = own.positions.min(axis=-2) <= other.positions.max(axis=-2)
    meet &= other.positions.min(axis=-2) <= own.positions.max(axis=-2)
    exists = (depth < xp.inf) & (own.exposed != 0) & meet.all(axis=-1) & _is_inside(point, other.positions)
    weight = xp.where(exists, 1 + (own.objects == other.objects), 0).astype(point.dtype)
    points = own.points[:, corner, corner]
    depth = xp.where(exists, depth, 0)
    return Contacts(weight.ravel(), points.ravel(), ends.reshape(-1, 2), normal.reshape(-1, 2), depth.ravel())


def _is_inside(point: Array, quad: Array) -> Array:
    a, b, c, d = (quad[..., k, :] - point for k in range(4))
    turn = cross(c, a)
    upper = (turn * cross(a, b) >= 0) & (turn * cross(b, c) >= 0)
    return upper | (turn * cross(a, d) >= 0) & (turn * cross(d, c) >= 0)


def _crosses(xp: ModuleType, a: Array, along_a: Array, b: Array, along_b: Array) -> Array:
    area = cross(along_a, along_b)
    t, s = xp.sign(area) * cross(b - a, along_b), xp.sign(area) * cross(b - a, along_a)
    return (abs(area) >= T.PARALLEL) & (t >= 0) & (t <= abs(area)) & (s >= 0) & (s <= abs(area))


def cross(a: Array, b: Array) -> Array:
    """The clip changes no value, but stops a fused multiply-add, with which a tie would not give exactly zero."""
    return (a[..., 0] * b[..., 1]).clip(min=-1e30) - (a[..., 1] * b[..., 0]).clip(min=-1e30)


def perp(xp: ModuleType, a: Array) -> Array:
    """A quarter turn anticlockwise."""
    return xp.stack([-a[..., 1], a[..., 0]], axis=-1)
