"""Pictures of a world."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.drawing.canvas import GREEN, GREY, INK, PAPER, RED, Canvas, Color
from worldwright.envs.soft.types import STRAIN, VOXEL_SIZE, RenderInfo
from worldwright.envs.soft.worlds.voxels import CONTRACTILE, EMPTY, H_ACT, V_ACT

RENDER_MODES = ("rgb_array", "human", "img", "screen")  # Gymnasium's two, and Evolution Gym's names for them
_WIDTH, _HEIGHT = 480, 270
_MIN_VIEW = 1.35  # in height
_SMALLEST_LINED = 4  # pixels a voxel
_CLEAR = (0, 0, 0, 0)
# By code: EMPTY, RIGID, SOFT, H_ACT, V_ACT, FIXED, CONTRACTILE.
COLORS = np.array(
    [[0] * 3, [62, 66, 76], [205, 203, 196], [232, 142, 48], [66, 133, 200], [134, 138, 146], [150, 98, 186]]
)
_GROUND, _SEAM, _BELOW = (134, 138, 146), (112, 116, 124), "#e9e7e0"
_SQUARE = VOXEL_SIZE * np.array([[0, 1], [1, 1], [1, 0], [0, 0]])


class Camera(NamedTuple):
    """What a picture shows, in simulation units."""

    centre: np.ndarray  # float[2]
    size: np.ndarray  # float[2]
    resolution: tuple[int, int] = (_WIDTH, _HEIGHT)


class Style(NamedTuple):
    """What a picture holds."""

    background: bool = True  # the paper's tint, the ground plane and a numbered line for each unit
    grid: bool = False  # a line for each voxel
    edges: bool = True
    voxels: bool = True
    strain: bool = True  # actuators are dark when contracted and pale when stretched
    supersample: int = 2


_PLAIN = Style()
_SWITCHES = {"hide_background": "background", "hide_grid": "grid", "hide_edges": "edges", "hide_voxels": "voxels"}


def style_of(render_options: Mapping[str, Any] | None, base: Style = _PLAIN) -> Style:
    """`base` under Evolution Gym's `hide_*` switches."""
    known = [*_SWITCHES, "verbose"]
    if not isinstance(options := render_options or {}, Mapping):
        raise UsageError(f"render_options must be a dict with some of the keys {known}, but is {options!r:.60}.")
    if unknown := [name for name in options if name not in known]:
        raise UsageError(
            f"There is no render option {unknown[0]!r}.{suggest(str(unknown[0]), known)} There are {known}."
        )
    return base._replace(**{part: not options[name] for name, part in _SWITCHES.items() if name in options})


def robot_quads(info: RenderInfo, positions: np.ndarray) -> np.ndarray:
    """float[..., voxels, 4, 2]: the corners of the robot's voxels."""
    own = (np.asarray(info.types) != EMPTY) & (np.asarray(info.objects) == 0)
    return np.nan_to_num(positions, posinf=0, neginf=0)[..., np.asarray(info.corners)[own], :]


def following(info: RenderInfo, positions: np.ndarray) -> Camera:
    """A camera on the robot. The zoom depends on the body's size and not on its pose, so that it holds still."""
    quads = robot_quads(info, positions)
    height, (x, y) = max(_MIN_VIEW, 2.6 * VOXEL_SIZE * np.sqrt(len(quads))), quads.mean(axis=(0, 1)).clip(-1e4, 1e6)
    centre = np.array([x, max(y - 0.45 * height, -0.15) + height / 2])
    return Camera(centre, np.array([height * _WIDTH / _HEIGHT, height]))


def picture(
    info: RenderInfo,
    positions: np.ndarray,
    line_x: float | None = None,
    line_y: float | None = None,
    *,
    fall_y: float | None = None,
    camera: Camera | None = None,
    style: Style = _PLAIN,
) -> np.ndarray:
    """The green lines mark a goal, and the red one the height below which the robot has fallen."""
    corners, types, objects, static_cells = map(np.asarray, info)
    real = types != EMPTY
    quads, types, objects = np.nan_to_num(positions, posinf=0, neginf=0)[corners[real]], types[real], objects[real]
    centre, size, (width, height) = camera or following(info, positions)
    low, high = centre - size / 2, centre + size / 2
    paper = PAPER if style.background else "white"
    canvas = Canvas((low[0], high[0]), (low[1], high[1]), width, height, paper, style.supersample)

    if style.grid and width * VOXEL_SIZE / size[0] >= _SMALLEST_LINED:
        xs, ys = (VOXEL_SIZE * np.arange(a // VOXEL_SIZE, b / VOXEL_SIZE) for a, b in zip(low, high, strict=True))
        for line in [*([[x, low[1]], [x, high[1]]] for x in xs), *([[low[0], y], [high[0], y]] for y in ys)]:
            canvas.line(line, _BELOW, 1)
    if style.background:
        canvas.polygon([[low[0], 0], [high[0], 0], [high[0], min(low[1], 0)], [low[0], min(low[1], 0)]], _BELOW)
        for mark in np.arange(np.floor(low[0]), high[0], np.ceil(size[0] / 20)):
            canvas.line([[mark, 0], [mark, high[1]]], _BELOW, 1)
            canvas.text([mark + 0.015 * size[1], high[1] - 0.05 * size[1]], f"{mark + 0:.0f}", GREY)
    if line_x is not None:
        canvas.line([[line_x, 0], [line_x, high[1]]], GREEN)
    for y, color in ((line_y, GREEN), (fall_y, RED)):
        if y is not None:
            canvas.line([[low[0], y], [high[0], y]], color)

    def voxel(quad: np.ndarray, color: Color, edge: Color) -> None:
        canvas.polygon(quad, color if style.voxels else _CLEAR, edge if style.edges else None)

    (left, bottom), (right, top) = (np.maximum(edge / VOXEL_SIZE, 0).astype(int) for edge in (low, high))
    for row, column in np.argwhere(static_cells[bottom : top + 1, left : right + 1]):
        voxel(_SQUARE + VOXEL_SIZE * np.array([left + column, bottom + row]), _GROUND, _SEAM)
    visible = ((quads.max(axis=1) > low) & (quads.min(axis=1) < high)).all(axis=1)
    robot = np.isin(objects, objects[np.isin(types, (H_ACT, V_ACT, CONTRACTILE))])
    for k in np.flatnonzero(visible)[::-1]:  # robots last, on top
        voxel(quads[k], _color(types[k], quads[k] if style.strain else _SQUARE), INK if robot[k] else _SEAM)
    return canvas.array()


def _color(code: int, quad: np.ndarray) -> tuple[int, ...]:
    color = COLORS[code]
    if sides := {H_ACT: [0, 2], V_ACT: [1, 3], CONTRACTILE: [0, 1, 2, 3]}.get(code):
        length = np.hypot(*(np.roll(quad, -1, axis=0) - quad)[sides].T).mean()
        strain = np.clip((length / VOXEL_SIZE - 1) / STRAIN, -1, 1)
        color = color + strain * (0.65 * (255 - color) if strain > 0 else 0.4 * color)
    return tuple(np.round(color).astype(int).tolist())
