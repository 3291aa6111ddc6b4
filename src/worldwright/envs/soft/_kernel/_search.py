"""Broad phase: list the points that could enter a voxel before any point has moved by REACH."""

from worldwright.envs.soft._kernel import layout as L
from worldwright.envs.soft.types import VOXEL_SIZE
from worldwright.native.simd.numba import at, compiled, fabs, inlined, lane, lowest_lane, maximum, minimum
from worldwright.native.simd.vectors import LANES, Floats, Pointer

REACH = 0.015
_MARGIN = REACH + 1e-3  # with room for rounding
_FAR = 1e6  # a row with a point beyond this has blown up, and makes no contacts


@compiled
def search(tile: L.Tile, counts: L.Counts, geometry: L.Geometry, lanes: int) -> tuple[int, int]:
    """Count the candidates, and the pairs to watch for instability. Past the capacity, they are not all stored."""
    for i in range(counts.live):
        point = at(tile.points, tile.live[i])
        lanes &= fabs(point[L.X]) + fabs(point[L.X + 1]) < _FAR
    _bound_voxels(tile, counts.voxels)
    found = _among_moving(tile, counts, lanes)
    if geometry.static_count:
        found = _in_static_voxels(tile, counts, geometry, lanes, found)
        found = _of_static_points(tile, counts, geometry, lanes, found)
    return found, _fold_pairs(tile, counts.voxels, lanes)


@compiled
def _bound_voxels(tile: L.Tile, count: int) -> None:
    for k in range(count):
        voxel, box = at(tile.voxels, k * L.VOXEL), at(tile.boxes, k * L.BOX)
        chunk = at(tile.chunk_boxes, k // L.CHUNK * L.BOX)
        for axis in range(2):
            along = at(tile.points, L.X + axis)
            a, b, c, d = along[voxel[0]], along[voxel[1]], along[voxel[2]], along[voxel[3]]
            low, high = minimum(minimum(a, b), minimum(c, d)), maximum(maximum(a, b), maximum(c, d))
            box[L.LOW + axis], box[L.HIGH + axis] = low, high
            if k % L.CHUNK:
                low, high = minimum(low, chunk[L.LOW + axis]), maximum(high, chunk[L.HIGH + axis])
            chunk[L.LOW + axis], chunk[L.HIGH + axis] = low, high


@inlined
def _gap(box: Pointer, low: Pointer, high: Pointer) -> Floats:
    """How far the box from `low` to `high` is from `box`, along the axis on which it is further."""
    across = maximum(box[L.LOW] - high[0], low[0] - box[L.HIGH])
    return maximum(across, maximum(box[L.LOW + 1] - high[1], low[1] - box[L.HIGH + 1]))


@inlined
def _among_moving(tile: L.Tile, counts: L.Counts, lanes: int) -> int:
    found = 0
    for i in range(counts.points):
        own = tile.surface_lanes[i] & lanes
        if not own:
            continue
        probe = i * L.POINT
        point = at(tile.points, probe + L.X)
        for first in range(0, counts.voxels, L.CHUNK):
            if not own & (_gap(at(tile.chunk_boxes, first // L.CHUNK * L.BOX), point, point) <= 2 * _MARGIN):
                continue
            for k in range(first, min(first + L.CHUNK, counts.voxels)):
                voxel = at(tile.voxels, k * L.VOXEL)
                near = own & voxel[L.VOXEL_LANES] & (_gap(at(tile.boxes, k * L.BOX), point, point) <= 2 * _MARGIN)
                is_corner = (voxel[0] == probe) | (voxel[1] == probe) | (voxel[2] == probe) | (voxel[3] == probe)
                if (near != 0) & (not is_corner) & ((tile.is_live[i] | voxel[L.VOXEL_LIVE]) != 0):
                    candidate = _candidate(tile, found, L.BOTH_MOVING)
                    _against_voxel(candidate, voxel, probe)
                    candidate[L.CANDIDATE_LANES] = near
                    found += 1
    return found


@inlined
def _candidate(tile: L.Tile, number: int, kind: int) -> Pointer:
    candidate = at(tile.candidates, min(number, tile.capacity) * L.CANDIDATE)
    candidate[L.KIND], candidate[L.CANDIDATE_LANES] = kind, 0
    return candidate


@inlined
def _against_voxel(candidate: Pointer, voxel: Pointer, probe: int) -> None:
    for corner in range(4):
        candidate[corner] = voxel[corner]
    candidate[L.PROBE], candidate[L.MOVING_SOURCE] = probe, voxel[L.VOXEL_SOURCE]


@inlined
def _cells(low: float, high: float, count: int) -> tuple[int, int]:
    """The range of grid cells within the margin of an interval."""
    first, stop = (low - _MARGIN) * (1 / VOXEL_SIZE), (high + _MARGIN) * (1 / VOXEL_SIZE) + 1
    return (int(max(first, 0.0)), int(min(stop, count))) if first < count and stop > 0 else (0, 0)


@inlined
def _skyline(tile: L.Tile, geometry: L.Geometry) -> Floats:
    return geometry.grid_rows * VOXEL_SIZE + _MARGIN - tile.settings[L.ORIGIN + 1]


@inlined
def _in_static_voxels(tile: L.Tile, counts: L.Counts, geometry: L.Geometry, lanes: int, found: int) -> int:
    """Lanes are in different places, so one candidate holds a different static voxel in each."""
    skyline = _skyline(tile, geometry)
    for i in range(counts.live):
        probe, first = tile.live[i], found
        left = tile.surface_lanes[probe // L.POINT] & lanes & (tile.points[probe + L.X + 1] <= skyline)
        while left:
            which, left, number = lowest_lane(left), left & (left - 1), first
            point, origin = lane(at(tile.points, probe), which), lane(at(tile.settings, L.ORIGIN), which)
            x, y = point[L.X] + origin[0], point[L.X + 1] + origin[1]
            cells = at(geometry.static_cells, geometry.rows[L.OF_CELLS + which])
            columns, rows = _cells(x, x, geometry.grid_columns), _cells(y, y, geometry.grid_rows)
            for row in range(rows[0], rows[1]):
                for column in range(columns[0], columns[1]):
                    static = cells[row * geometry.grid_columns + column]
                    if not 0 <= static < geometry.static_count:
                        continue
                    ghost = tile.ghosts + min(number, tile.capacity) * L.GHOST
                    if number == found:
                        fresh = _candidate(tile, found, L.STATIC_VOXEL)
                        fresh[0], fresh[1], fresh[2], fresh[3] = ghost, ghost + 2, ghost + 4, ghost + 6
                        fresh[L.PROBE] = probe
                        for k in range(L.GHOST):
                            tile.points[ghost + k] = 0.0
                        found += 1
                    corners = at(geometry.static_corners, geometry.rows[L.OF_CORNERS + which] + 8 * static)
                    for k in range(L.GHOST):
                        lane(tile.points, which)[ghost + k] = corners[k] - origin[k & 1]
                    _join(tile, number, which, static)
                    number += 1
    return found


@inlined
def _of_static_points(tile: L.Tile, counts: L.Counts, geometry: L.Geometry, lanes: int, found: int) -> int:
    skyline = _skyline(tile, geometry)
    for k in range(counts.voxels):
        voxel, boxes, first = at(tile.voxels, k * L.VOXEL), at(tile.boxes, k * L.BOX), found
        left = voxel[L.VOXEL_LANES] & lanes & (boxes[L.LOW + 1] <= skyline) if voxel[L.VOXEL_LIVE] else 0
        while left:
            which, left, number = lowest_lane(left), left & (left - 1), first
            box, origin = lane(boxes, which), lane(at(tile.settings, L.ORIGIN), which)
            x0, y0 = box[L.LOW] + origin[0], box[L.LOW + 1] + origin[1]
            x1, y1 = box[L.HIGH] + origin[0], box[L.HIGH + 1] + origin[1]
            cells = at(geometry.static_cells, geometry.rows[L.OF_CELLS + which])
            columns, rows = _cells(x0, x1, geometry.grid_columns), _cells(y0, y1, geometry.grid_rows)
            for row in range(rows[0], rows[1]):
                for column in range(columns[0], columns[1]):
                    static = cells[row * geometry.grid_columns + column]
                    if not 0 <= static < geometry.static_count:
                        continue
                    corners = at(geometry.static_corners, geometry.rows[L.OF_CORNERS + which] + 8 * static)
                    for corner in range(4):
                        x, y = corners[2 * corner], corners[2 * corner + 1]
                        if max(max(x0 - x, x - x1), max(y0 - y, y - y1)) > _MARGIN:
                            continue
                        ghost = tile.ghosts + min(number, tile.capacity) * L.GHOST
                        if number == found:
                            _against_voxel(_candidate(tile, found, L.STATIC_POINT), voxel, ghost)
                            tile.points[ghost] = tile.points[ghost + 1] = 0.0
                            found += 1
                        own = lane(tile.points, which)
                        own[ghost], own[ghost + 1] = x - origin[0], y - origin[1]
                        _join(tile, number, which, 4 * static + corner)
                        number += 1
    return found


@inlined
def _join(tile: L.Tile, number: int, which: int, source: int) -> None:
    candidate = at(tile.candidates, min(number, tile.capacity) * L.CANDIDATE)
    candidate[L.CANDIDATE_LANES] |= 1 << which
    candidate[L.STATIC_SOURCE + which] = source


@inlined
def _fold_pairs(tile: L.Tile, count: int, lanes: int) -> int:
    """List pairs of the robot's non-adjacent voxels that may overlap. Give 0 if too few could make a lane unstable."""
    found = 0
    for j in range(count):
        one, box = at(tile.voxels, j * L.VOXEL), at(tile.boxes, j * L.BOX)
        own = one[L.ROBOT_LANES] & lanes
        if not own:
            continue
        low, high = at(box, L.LOW), at(box, L.HIGH)
        for first in range(0, j, L.CHUNK):
            if not own & (_gap(at(tile.chunk_boxes, first // L.CHUNK * L.BOX), low, high) <= 2 * _MARGIN):
                continue
            for k in range(first, min(first + L.CHUNK, j)):
                other = at(tile.voxels, k * L.VOXEL)
                rows, columns = one[L.VOXEL_ROW] - other[L.VOXEL_ROW], one[L.VOXEL_COLUMN] - other[L.VOXEL_COLUMN]
                near = own & other[L.ROBOT_LANES] & (_gap(at(tile.boxes, k * L.BOX), low, high) <= 2 * _MARGIN)
                if (near != 0) & (max(abs(rows), abs(columns)) >= 2):
                    pair = at(tile.pairs, 3 * min(found, tile.capacity))
                    pair[0], pair[1], pair[2] = j, k, near
                    found += 1
    return found if found > tile.capacity or _crowded_lanes(tile, found, 2 * _MARGIN) else 0


@compiled
def _crowded_lanes(tile: L.Tile, pairs: int, margin: float) -> int:
    for which in range(LANES):
        tile.overlaps[which] = 0
    crowded = 0
    for k in range(pairs):
        pair = at(tile.pairs, 3 * k)
        box = at(tile.boxes, pair[0] * L.BOX)
        left = pair[2] & (_gap(at(tile.boxes, pair[1] * L.BOX), at(box, L.LOW), at(box, L.HIGH)) <= margin)
        while left:
            which, left = lowest_lane(left), left & (left - 1)
            tile.overlaps[which] += 2  # the pairs that count are ordered
            crowded |= (tile.overlaps[which] > tile.robot_surface[which]) << which
    return crowded


@inlined
def unstable_lanes(tile: L.Tile, counts: L.Counts, pairs: int) -> int:
    """The lanes whose robot has folded into itself."""
    if not pairs:
        return 0
    _bound_voxels(tile, counts.voxels)
    return _crowded_lanes(tile, pairs, 0.0)
