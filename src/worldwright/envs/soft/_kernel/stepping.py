"""The kernel's entry: take rows through their substeps, a tile at a time."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from worldwright.envs.soft._kernel import _loading as loading
from worldwright.envs.soft._kernel import layout as L
from worldwright.envs.soft._kernel._contacts import contact_forces
from worldwright.envs.soft._kernel._search import REACH, search, unstable_lanes
from worldwright.envs.soft._kernel._springs import prepare, substep
from worldwright.native.cache import compiled_once
from worldwright.native.simd.numba import at, inlined, lane, pointer, vectors
from worldwright.native.simd.vectors import LANES


def advance_rows(
    substeps: int, start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], outputs: list[np.ndarray]
) -> None:
    """A `Body` for `RowMapper`: `Arguments` in; points, rest lengths and the instability flag out."""
    capacity = 256 + 8 * inputs[L.ARG_VOXELS].shape[1]
    while (start := _entry()(substeps, start, stop, capacity, index, *inputs, *outputs)) < stop:
        capacity *= 4  # a tile had more candidates than there was room for


@functools.cache
def _entry() -> Callable[..., int]:
    return compiled_once(_advance, Path(__file__).parents[1], error_model="numpy")


def _advance(substeps: int, start: int, stop: int, capacity: int, index: np.ndarray, *arrays: np.ndarray) -> int:
    args, (points, rest_lengths, unstable) = L.Arguments(*arrays[:9]), arrays[9:]
    n, s, m = args.points.shape[2], args.springs.shape[2], args.voxels.shape[1]
    floats, ints, tile = _allocate(args.points, n, s * LANES, m * LANES, capacity)
    rows, offsets = np.empty((len(index), LANES), np.int64), np.empty(L.OFFSETS, np.int64)
    geometry = L.Geometry(
        pointer(args.voxels, 0),
        pointer(args.point_voxels, 0),
        pointer(args.static_corners, 0),
        pointer(args.static_exposed, 0),
        pointer(args.static_cells, 0),
        pointer(offsets, 0),
        args.static_cells.shape[1],
        args.static_cells.shape[2],
        args.static_exposed.shape[1],
    )
    while start < stop:
        used = min(LANES, stop - start)
        loading.locate_rows(index, args, start, used, rows, offsets)
        counts = _load(tile, args, rows, used)
        folded = _simulate(tile, counts, geometry, args.points, rows, used, substeps)
        if folded < 0:
            break
        for which in range(used):
            row = start + which
            loading.store_points(tile, which, pointer(args.points, rows[L.ARG_POINTS, which]), pointer(points, row), n)
            given = pointer(args.springs, rows[L.ARG_SPRINGS, which])
            loading.store_rest_lengths(tile, counts.springs, which, given, pointer(rest_lengths, row), s)
            unstable[row] = folded >> which & 1
        start += used
    floats[0] = ints[0] = offsets[0] = 0  # Numba frees an array after its last use, and the pointers do not count
    return start


@inlined
def _allocate(like: np.ndarray, n: int, s: int, m: int, capacity: int) -> tuple[np.ndarray, np.ndarray, L.Tile]:
    """Memory for the worst case, in which all lanes hold different bodies. Unused pages are never touched."""
    room = capacity + 1  # the last place takes the overflow
    sizes = (L.SETTINGS, n * L.POINT, s * L.SPRING, s * L.LIMIT, s * L.LIMIT, m * L.BOX, m * L.BOX, room * L.GHOST)
    points, springs, spring_limits, rigid_limits, boxes, chunk_boxes, ghosts, float_count = _ends(sizes)
    ends = _ends((s * L.LINK, s * L.LINK, m * L.VOXEL, n, n, n, LANES, LANES, room * L.CANDIDATE, room * 3, n))
    rigid_links, voxels, live, is_live, surface, robot_surface, overlaps, candidates, pairs, rigid, int_count = ends
    floats, ints = np.empty((float_count + 2) * LANES, like.dtype), np.empty(int_count, np.int64)
    v = vectors(pointer(floats, np.int64(-floats.ctypes.data % 64) // floats.itemsize))  # on a cache line
    tile = L.Tile(
        settings=v,
        points=at(v, points),
        springs=at(v, springs),
        spring_limits=at(v, spring_limits),
        rigid_limits=at(v, rigid_limits),
        boxes=at(v, boxes),
        chunk_boxes=at(v, chunk_boxes),
        ghosts=ghosts - points,
        spring_links=pointer(ints, 0),
        rigid_links=pointer(ints, rigid_links),
        voxels=pointer(ints, voxels),
        live=pointer(ints, live),
        is_live=pointer(ints, is_live),
        surface_lanes=pointer(ints, surface),
        robot_surface=pointer(ints, robot_surface),
        overlaps=pointer(ints, overlaps),
        candidates=pointer(ints, candidates),
        pairs=pointer(ints, pairs),
        rigid_lanes=pointer(ints, rigid),
        capacity=capacity,
    )
    return floats, ints, tile


@inlined
def _ends(sizes: tuple[int, ...]) -> np.ndarray:
    """Where each of consecutive blocks ends, and so where the next starts."""
    ends, total = np.empty(len(sizes), np.int64), 0
    for k, size in enumerate(sizes):
        ends[k] = total = total + size
    return ends


@inlined
def _load(tile: L.Tile, args: L.Arguments, rows: np.ndarray, used: int) -> L.Counts:
    n, live = args.points.shape[2], 0
    for i in range(n):
        tile.is_live[i] = tile.surface_lanes[i] = tile.rigid_lanes[i] = 0
    for which in range(LANES):
        given = pointer(args.points, rows[L.ARG_POINTS, which])
        settings = pointer(args.settings, rows[L.ARG_SETTINGS, which])
        loading.load_points(tile, which, given, settings, n, args.points.itemsize == 4)
    springs, rigid = loading.load_springs(tile, args, rows, used)
    for i in range(n):
        tile.live[live] = i * L.POINT
        live += tile.is_live[i]
        for axis in range(2):
            prepare(at(tile.points, i * L.POINT + axis), tile.settings[L.DT] * 0.5)
    return L.Counts(n, live, springs, rigid, loading.load_voxels(tile, args, rows, used))


@inlined
def _simulate(
    tile: L.Tile, counts: L.Counts, geometry: L.Geometry, given: np.ndarray, rows: np.ndarray, used: int, substeps: int
) -> int:
    """The lanes that became unstable, or -1 if the tile ran out of room."""
    lanes, folded, candidates, pairs = (1 << used) - 1, 0, 0, 0
    still = travelled = tile.settings[L.DT] * 0.0
    for done in range(substeps):
        if done == 0 or lanes & (travelled > REACH):
            candidates, pairs = search(tile, counts, geometry, lanes)
            if max(candidates, pairs) > tile.capacity:
                return -1
            travelled = still
        folded |= unstable_lanes(tile, counts, pairs)
        contact_forces(tile, geometry, candidates)
        for which in range(used if done == 0 else 0):
            if lane(tile.settings, which)[L.PRIMED]:
                loading.prime(tile, which, pointer(given, rows[L.ARG_POINTS, which]), counts.points)
        travelled += substep(tile, counts)
    return folded
