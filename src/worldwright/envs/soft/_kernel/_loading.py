"""Moving rows between the arguments and a tile's lanes."""

import math

import numpy as np

from worldwright.envs.soft._kernel import layout as L
from worldwright.envs.soft.types import RIGID_STRAIN, STRAIN
from worldwright.native.simd.numba import at, compiled, inlined, lane, pointer
from worldwright.native.simd.vectors import LANES, Pointer


@compiled
def load_points(tile: L.Tile, which: int, given: Pointer, settings: Pointer, n: int, recentre: bool) -> None:
    own = lane(tile.settings, which)
    for field in range(L.ORIGIN):
        own[field] = settings[field]
    first = 0
    while first < n - 1 and given[L.IN_INV_MASS * n + 2 * first] == 0:  # padding, which stays behind
        first += 1
    for axis in range(2):
        origin = np.floor(given[2 * first + axis]) if recentre and abs(given[2 * first + axis]) < 1e6 else 0.0
        own[L.ORIGIN + axis] = origin
        for i in range(n):
            point, source = lane(at(tile.points, i * L.POINT + axis), which), at(given, 2 * i + axis)
            point[L.X] = source[0] - origin
            point[L.V] = source[L.IN_V * n]
            point[L.U] = source[L.IN_U * n]
            point[L.GAIN] = source[L.IN_INV_MASS * n] * settings[L.DT]
            point[L.FREE] = source[L.IN_FREE * n]
            point[L.STEADY] = source[L.IN_STEADY * n]
            tile.is_live[i] |= source[L.IN_FREE * n] != 0


@compiled
def load_springs(tile: L.Tile, args: L.Arguments, rows: np.ndarray, used: int) -> tuple[int, int]:
    """Fill in the springs and the rigid limits, and count them."""
    n, s = args.points.shape[2], args.springs.shape[2]
    springs = rigid = 0
    for which in range(used):
        given, ends = pointer(args.springs, rows[L.ARG_SPRINGS, which]), pointer(args.ends, rows[L.ARG_ENDS, which])
        for j in range(s):
            if not (0 <= ends[j] < n and 0 <= ends[s + j] < n):
                raise IndexError("A spring of the topology ends at a point that the state does not have.")
            if given[L.IN_RIGID * s + j] != 0:
                tile.rigid_lanes[ends[j]] |= 1 << which
                tile.rigid_lanes[ends[s + j]] |= 1 << which
    for j in range(s):
        first_spring, first_rigid = springs, rigid
        for which in range(used):
            given = at(pointer(args.springs, rows[L.ARG_SPRINGS, which]), j)
            ends = at(pointer(args.ends, rows[L.ARG_ENDS, which]), j)
            goal, natural = given[0], given[L.IN_NATURAL * s]
            real, is_rigid = given[L.IN_REAL * s] != 0, given[L.IN_RIGID * s] != 0
            a, b = np.int64(ends[0]), np.int64(ends[s])
            undriven = goal == natural and not (tile.rigid_lanes[a] | tile.rigid_lanes[b]) >> which & 1
            if real and not (undriven and _is_idle(pointer(args.points, rows[L.ARG_POINTS, which]), n, a, b, natural)):
                k = _link(tile, tile.spring_links, first_spring, springs, a, b, j, which)
                spring, limit = at(tile.springs, k * L.SPRING), at(tile.spring_limits, k * L.LIMIT)
                if k == springs:
                    springs += 1
                    spring[L.K], spring[L.GOAL], limit[L.SHORTEST], limit[L.LONGEST] = 0.0, 0.0, 0.0, np.inf
                lane(spring, which)[L.K], lane(spring, which)[L.GOAL] = given[L.IN_K * s], goal
                _allow(lane(limit, which), natural, STRAIN)
            if is_rigid:
                k = _link(tile, tile.rigid_links, first_rigid, rigid, a, b, j, which)
                limit = at(tile.rigid_limits, k * L.LIMIT)
                if k == rigid:
                    rigid += 1
                    limit[L.SHORTEST], limit[L.LONGEST] = 0.0, np.inf
                _allow(lane(limit, which), natural, RIGID_STRAIN)
    return springs, rigid


@inlined
def _allow(limit: Pointer, natural: float, strain: float) -> None:
    limit[L.SHORTEST], limit[L.LONGEST] = (1 - strain) * natural, (1 + strain) * natural


@inlined
def _is_idle(points: Pointer, n: int, a: int, b: int, natural: float) -> bool:
    """A relaxed spring between two pinned points never reaches a free one within a substep."""
    free = at(points, L.IN_FREE * n)
    if free[2 * a] != 0 or free[2 * a + 1] != 0 or free[2 * b] != 0 or free[2 * b + 1] != 0:
        return False
    dx, dy = points[2 * a] - points[2 * b], points[2 * a + 1] - points[2 * b + 1]
    return abs(math.sqrt(dx * dx + dy * dy) - natural) < 1e-4


@inlined
def _link(tile: L.Tile, links: Pointer, first: int, count: int, a: int, b: int, source: int, which: int) -> int:
    """Add a lane to the link from `first` on that joins a to b, or to a new one at `count`."""
    for k in range(first, count):
        link = at(links, k * L.LINK)
        if link[L.END_A] == a * L.POINT and link[L.END_B] == b * L.POINT:
            link[L.LINK_LANES] |= 1 << which
            return k
    link = at(links, count * L.LINK)
    link[L.END_A], link[L.END_B], link[L.LINK_LANES], link[L.LINK_SOURCE] = a * L.POINT, b * L.POINT, 1 << which, source
    tile.is_live[a] = tile.is_live[b] = 1
    return count


@compiled
def load_voxels(tile: L.Tile, args: L.Arguments, rows: np.ndarray, used: int) -> int:
    """Fill in the surface voxels, and count them."""
    n, m, count = args.points.shape[2], args.voxels.shape[1], 0
    for which in range(used):
        tile.robot_surface[which] = 0
        owners = pointer(args.point_voxels, rows[L.ARG_OWNERS, which])
        for i in range(4 * n):
            if owners[i] >= m:
                raise IndexError("The collision data names a voxel that it does not have.")
    for j in range(m):
        first = count
        for which in range(used):
            given = at(pointer(args.voxels, rows[L.ARG_VOXELS, which]), 8 * j)
            for corner in range(4):
                if not 0 <= given[corner] < n:
                    raise IndexError("The collision data names a point that the state does not have.")
            if not given[L.EXPOSED]:
                continue
            k = first
            while k < count and not _is_same_voxel(at(tile.voxels, k * L.VOXEL), given):
                k += 1
            voxel = at(tile.voxels, k * L.VOXEL)
            if k == count:
                count += 1
                voxel[L.VOXEL_LANES] = voxel[L.ROBOT_LANES] = voxel[L.VOXEL_LIVE] = 0
                voxel[L.VOXEL_SOURCE], voxel[L.VOXEL_ROW], voxel[L.VOXEL_COLUMN] = j, given[L.ROW], given[L.COLUMN]
                for corner in range(4):
                    voxel[corner] = given[corner] * L.POINT
                    voxel[L.VOXEL_LIVE] |= tile.is_live[given[corner]]
            voxel[L.VOXEL_LANES] |= 1 << which
            for corner in range(4):
                tile.surface_lanes[given[corner]] |= 1 << which
            if given[L.OBJECT] == 0:
                voxel[L.ROBOT_LANES] |= 1 << which
                tile.robot_surface[which] += 1
    return count


@inlined
def _is_same_voxel(voxel: Pointer, given: Pointer) -> bool:
    same = (voxel[L.VOXEL_ROW] == given[L.ROW]) & (voxel[L.VOXEL_COLUMN] == given[L.COLUMN])
    for corner in range(4):
        same &= voxel[corner] == given[corner] * L.POINT
    return same


@compiled
def prime(tile: L.Tile, which: int, given: Pointer, n: int) -> None:
    """Replace a lane's contact forces with those worked out beforehand."""
    for i in range(n):
        for axis in range(2):
            point = lane(at(tile.points, i * L.POINT + axis), which)
            point[L.PUSH] = point[L.STEADY] + given[L.IN_PRIMED * n + 2 * i + axis]


@compiled
def store_points(tile: L.Tile, which: int, given: Pointer, result: Pointer, n: int) -> None:
    """Write position, v, u and the position before the last substep."""
    for axis in range(2):
        origin = lane(tile.settings, which)[L.ORIGIN + axis]
        for i in range(n):
            point, out = lane(at(tile.points, i * L.POINT + axis), which), at(result, 2 * i + axis)
            before = given[2 * i + axis]
            out[L.IN_V * n] = point[L.V]
            # A pinned point is spared the origin's rounding, unless a rigid limit, which heeds no pins, may move it.
            if point[L.FREE] == 0 and not tile.rigid_lanes[i] >> which & 1:
                out[0], out[L.IN_U * n], out[6 * n] = before, 0.0, before
            else:
                out[0], out[L.IN_U * n], out[6 * n] = point[L.X] + origin, point[L.U], point[L.START] + origin


@compiled
def store_rest_lengths(tile: L.Tile, count: int, which: int, given: Pointer, result: Pointer, s: int) -> None:
    for j in range(s):
        result[j] = given[L.IN_NATURAL * s + j]
    for k in range(count):
        link = at(tile.spring_links, k * L.LINK)
        if link[L.LINK_LANES] >> which & 1:
            result[link[L.LINK_SOURCE]] = lane(at(tile.springs, k * L.SPRING), which)[L.REST]


@inlined
def locate_rows(
    index: np.ndarray, args: L.Arguments, first: int, used: int, rows: np.ndarray, offsets: np.ndarray
) -> None:
    """Each lane's row of each argument. Spare lanes repeat the last row."""
    _, grid_rows, grid_columns = args.static_cells.shape
    for which in range(LANES):
        for argument in range(len(index)):
            rows[argument, which] = index[argument, first + min(which, used - 1)]
        offsets[L.OF_VOXELS + which] = rows[L.ARG_VOXELS, which] * args.voxels.shape[1] * 8
        offsets[L.OF_OWNERS + which] = rows[L.ARG_OWNERS, which] * args.point_voxels.shape[1] * 4
        offsets[L.OF_CORNERS + which] = rows[L.ARG_CORNERS, which] * args.static_corners.shape[1] * 8
        offsets[L.OF_EXPOSED + which] = rows[L.ARG_EXPOSED, which] * args.static_exposed.shape[1]
        offsets[L.OF_CELLS + which] = rows[L.ARG_CELLS, which] * grid_rows * grid_columns
