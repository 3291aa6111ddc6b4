"""Pictures of a world, from a camera that follows the robot."""

import numpy as np

from worldwright.drawing.canvas import GREEN, GREY, INK, Canvas
from worldwright.envs.soft.types import STRAIN, VOXEL_SIZE, RenderInfo
from worldwright.envs.soft.worlds.voxels import CONTRACTILE, EMPTY, H_ACT, V_ACT

_WIDTH, _HEIGHT = 480, 270
_MIN_VIEW = 1.35  # in height
# By code: EMPTY, RIGID, SOFT, H_ACT, V_ACT, FIXED, CONTRACTILE.
COLORS = np.array(
    [[0] * 3, [62, 66, 76], [205, 203, 196], [232, 142, 48], [66, 133, 200], [134, 138, 146], [150, 98, 186]]
)
_GROUND, _SEAM, _BELOW = (134, 138, 146), (112, 116, 124), "#e9e7e0"
_SQUARE = VOXEL_SIZE * np.array([[0, 1], [1, 1], [1, 0], [0, 0]])


def picture(
    info: RenderInfo, positions: np.ndarray, line_x: float | None = None, line_y: float | None = None
) -> np.ndarray:
    """Actuators are dark when contracted and pale when stretched. The lines mark a goal."""
    corners, types, objects, static_cells = map(np.asarray, info)
    real = types != EMPTY
    quads, types, robot = np.nan_to_num(positions, posinf=0, neginf=0)[corners[real]], types[real], objects[real] == 0
    # The zoom depends on the body's size and not on its pose, so that it holds still.
    height = max(_MIN_VIEW, 2.6 * VOXEL_SIZE * np.sqrt(robot.sum()))
    size, middle = np.array([height * _WIDTH / _HEIGHT, height]), quads[robot].mean(axis=(0, 1)).clip(-1e4, 1e6)
    low = np.array([middle[0] - size[0] / 2, max(middle[1] - 0.45 * height, -0.15)])
    high = low + size
    canvas = Canvas((low[0], high[0]), (low[1], high[1]), _WIDTH, _HEIGHT)

    canvas.polygon([[low[0], 0], [high[0], 0], [high[0], -1], [low[0], -1]], _BELOW)
    for mark in np.arange(np.floor(low[0]), high[0]):
        canvas.line([[mark, 0], [mark, high[1]]], _BELOW, 1)
        canvas.text([mark + 0.015 * height, high[1] - 0.05 * height], f"{mark + 0:.0f}", GREY)
    if line_x is not None:
        canvas.line([[line_x, 0], [line_x, high[1]]], GREEN)
    if line_y is not None:
        canvas.line([[low[0], line_y], [high[0], line_y]], GREEN)

    (left, bottom), (right, top) = (np.maximum(edge / VOXEL_SIZE, 0).astype(int) for edge in (low, high))
    for row, column in np.argwhere(static_cells[bottom : top + 1, left : right + 1]):
        canvas.polygon(_SQUARE + VOXEL_SIZE * np.array([left + column, bottom + row]), _GROUND, _SEAM)
    visible = ((quads.max(axis=1) > low) & (quads.min(axis=1) < high)).all(axis=1)
    for k in np.flatnonzero(visible)[::-1]:  # the robot last, on top
        canvas.polygon(quads[k], _color(types[k], quads[k]), INK if robot[k] else _SEAM)
    return canvas.array()


def _color(code: int, quad: np.ndarray) -> tuple[int, ...]:
    color = COLORS[code]
    if sides := {H_ACT: [0, 2], V_ACT: [1, 3], CONTRACTILE: [0, 1, 2, 3]}.get(code):
        length = np.hypot(*(np.roll(quad, -1, axis=0) - quad)[sides].T).mean()
        strain = np.clip((length / VOXEL_SIZE - 1) / STRAIN, -1, 1)
        color = color + strain * (0.65 * (255 - color) if strain > 0 else 0.4 * color)
    return tuple(color.astype(int).tolist())
