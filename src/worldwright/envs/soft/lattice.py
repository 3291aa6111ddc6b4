"""From one object's voxels to its points, springs and surface."""

import math
from typing import NamedTuple

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.envs.soft.types import VOXEL_SIZE
from worldwright.envs.soft.worlds.voxels import EMPTY, FIXED, RIGID
from worldwright.envs.soft.worlds.world import WorldObject

TOP, RIGHT, BOTTOM, LEFT = range(4)
# By code: EMPTY, RIGID, SOFT, H_ACT, V_ACT, FIXED, CONTRACTILE.
_SIDE_STIFFNESS = np.array([0, 3e8 / 3.5, 5e7, 6e7, 6e7, 3e8 / 3.5, 6e7])
_DIAGONAL_STIFFNESS = np.array([0, 3e8 / 7, 1.25e7, 3e7, 3e7, 3e8 / 7, 3e7])
_IS_YIELDING = (_SIDE_STIFFNESS > 0) & (_SIDE_STIFFNESS[RIGID] > _SIDE_STIFFNESS)
_ENDS = np.array([[0, 1, 2, 3, 0, 1], [1, 2, 3, 0, 2, 3]])  # the corners of four sides and two diagonals
_LENGTHS = np.array([VOXEL_SIZE] * 4 + [math.sqrt(VOXEL_SIZE**2 + VOXEL_SIZE**2)] * 2)
_CLOCKWISE = [0, 1, 3, 2]  # from top left, top right, bottom left, bottom right


class Surface(NamedTuple):
    """An object's points, in Evolution Gym's order, and its cells' corners and exposed sides."""

    positions: np.ndarray  # float64[n, 2]
    vertices: np.ndarray  # int[n, 2]: row and column
    corners: np.ndarray  # int[H, W, 4]: clockwise from the top left; 0 in an empty cell
    exposed: np.ndarray  # int[H, W]: a bit for each side


class Lattice(NamedTuple):
    """A moving object. Its v voxels are in reading order; with padding, every cell is one."""

    positions: np.ndarray  # float64[n, 2]
    fixed: np.ndarray  # bool[n]
    order: np.ndarray  # int[real points]: in Evolution Gym's order
    ends: np.ndarray  # int[2, s]
    lengths: np.ndarray  # float64[s]
    stiffness: np.ndarray  # float64[s]: 0 where an entry is only a rigid limit, or padding
    rigid: np.ndarray  # bool[s]
    types: np.ndarray  # int[v]
    cells: np.ndarray  # int[v, 2]: row and column
    corners: np.ndarray  # int[v, 4]
    exposed: np.ndarray  # int[v]
    sides: np.ndarray  # int[v, 4]: springs; -1 for padding


def surface_of(thing: WorldObject) -> Surface:
    (height, width), (across, down) = thing.structure.shape, thing.links
    filled = thing.structure != EMPTY
    # Each corner takes the lowest label among those linked to it, which is its point's first appearance.
    labels = np.arange(height * width * 4).reshape(height, width, 2, 2)
    for _ in range(2):
        for before, after, linked in (
            (labels[:, :-1, :, 1], labels[:, 1:, :, 0], across),
            (labels[:-1, :, 1, :], labels[1:, :, 0, :], down),
        ):
            before[linked] = after[linked] = np.minimum(before[linked], after[linked])
    first, numbers = np.unique(labels[filled], return_inverse=True)
    corners = np.zeros((height, width, 4), int)
    corners[filled] = numbers.reshape(-1, 4)[:, _CLOCKWISE]
    row, column, below, beside = np.unravel_index(first, labels.shape)
    vertices = np.stack([row + below, column + beside], axis=1)

    joined = np.zeros((height, width, 4), bool)
    joined[1:, :, TOP] = joined[:-1, :, BOTTOM] = down
    joined[:, 1:, LEFT] = joined[:, :-1, RIGHT] = across
    exposed = (filled[..., None] & ~joined) @ (1 << np.arange(4))
    return Surface(vertex_positions(vertices, thing.x, thing.y, height), vertices, corners, exposed)


def vertex_positions(vertices: np.ndarray, x: int, y: int, height: int) -> np.ndarray:
    """Evolution Gym's own arithmetic: its rounding decides which contacts exist in the first substep."""
    top = y * VOXEL_SIZE + height * VOXEL_SIZE
    return np.stack([x * VOXEL_SIZE + vertices[:, 1] * VOXEL_SIZE, top - vertices[:, 0] * VOXEL_SIZE], axis=1)


def lattice_of(thing: WorldObject, pad_to: tuple[int, int] | None = None) -> Lattice:
    """With `pad_to`, a point's or spring's index follows from its place, so that bodies share the kernel's tiles."""
    positions, vertices, corners, exposed = surface_of(thing)
    types, (across, down), order = thing.structure, thing.links, np.arange(len(positions))
    if pad_to is not None:
        if len(types) > pad_to[0] or types.shape[1] > pad_to[1]:
            raise UsageError(f"The body has shape {types.shape}, which does not fit pad_to={pad_to}. Raise pad_to.")
        extra = [(0, pad_to[0] - len(types)), (0, pad_to[1] - types.shape[1])]
        types, across, down, exposed = (np.pad(array, extra) for array in (types, across, down, exposed))
        order, count = _point_slots(vertices, *pad_to)
        corners, slotted = order[np.pad(corners, [*extra, (0, 0)])], np.tile(positions[0], (count, 1))
        slotted[order] = positions
        positions = slotted

    # Every voxel has six entries. Of the two for a shared side, one is the spring and the other at most a rigid
    # limit, so that the rigid limits come in the order in which they are applied.
    entries = np.arange(types.size * 6).reshape(*types.shape, 6)
    springs = entries.copy()
    stiffness = np.stack([_SIDE_STIFFNESS[types]] * 4 + [_DIAGONAL_STIFFNESS[types]] * 2, axis=-1)
    for linked, earlier, later, far, near in (
        (across, np.s_[:, :-1], np.s_[:, 1:], RIGHT, LEFT),
        (down, np.s_[:-1], np.s_[1:], BOTTOM, TOP),
    ):
        a, b = types[earlier][linked], types[later][linked]
        own_a, own_b = entries[earlier][linked][:, far], entries[later][linked][:, near]
        shared = np.where((b == RIGID) & (a != RIGID), own_b, own_a)
        springs.flat[own_a] = springs.flat[own_b] = shared
        stiffness.flat[own_a] = stiffness.flat[own_b] = 0
        stiffness.flat[shared] = _SIDE_STIFFNESS[np.where(_IS_YIELDING[b], b, a)]
    rigid = (types == RIGID)[..., None] & (np.arange(6) < 4)

    kept = ((stiffness > 0) | rigid | (pad_to is not None)).ravel()
    voxels = (types != EMPTY) | (pad_to is not None)
    sides = np.where((types != EMPTY)[..., None], (np.cumsum(kept) - 1)[springs[..., :4]], -1)
    return Lattice(
        positions=positions,
        fixed=np.isin(np.arange(len(positions)), corners[types == FIXED]),
        order=order,
        ends=np.stack([corners[..., end].ravel()[kept] for end in _ENDS]),
        lengths=np.tile(_LENGTHS, types.size)[kept],
        stiffness=stiffness.ravel()[kept],
        rigid=rigid.ravel()[kept],
        types=types[voxels],
        cells=np.argwhere(voxels),
        corners=corners[voxels],
        exposed=exposed[voxels],
        sides=sides[voxels],
    )


def _point_slots(vertices: np.ndarray, height: int, width: int) -> tuple[np.ndarray, int]:
    """A slot for each vertex, and a second for each inner one, where voxels may touch by their corners alone."""
    plain = (height + 1) * (width + 1)
    count = plain + (height - 1) * (width - 1)
    if len(vertices) > count:
        raise UsageError(
            f"Its cut connections give the body {len(vertices)} points, and pad_to={height, width} has room for "
            f"{count}. Raise pad_to."
        )
    slots, free = np.full(len(vertices), -1), np.ones(count, bool)
    for point, (row, column) in enumerate(vertices.tolist()):
        second = [plain + (row - 1) * (width - 1) + column - 1] * (0 < row < height and 0 < column < width)
        if choices := [slot for slot in (row * (width + 1) + column, *second) if free[slot]]:
            slots[point], free[choices[0]] = choices[0], False
    homeless = slots < 0
    slots[homeless] = np.flatnonzero(free)[: homeless.sum()]
    return slots, count
