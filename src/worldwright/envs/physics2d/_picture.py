"""A picture of any scene."""

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.values import positive_quantity
from worldwright.drawing.canvas import INK, PAPER, Canvas, rotation
from worldwright.envs.physics2d._design import Design, Geometry
from worldwright.envs.physics2d.state import PhysicsState

_SOIL = "#d9d4c5"
_ZOOM_OUT = 1.8  # the default view's size against the bodies'
Range = tuple[float, float]


def draw_scene(canvas: Canvas, design: Design, geometry: Geometry, state: PhysicsState, joints: bool) -> None:
    """The geometry and the state hold NumPy arrays."""
    topology = design.step.topology
    if design.ground:
        _draw_ground(canvas, np.asarray(state.terrain, float))
    angles = np.nan_to_num(np.append(state.bodies.angle, 0), posinf=0, neginf=0)
    positions = np.vstack([state.bodies.position, (0, 0)])  # the ground comes last

    def in_world(body: int, points: np.ndarray) -> np.ndarray:
        return positions[body] + points @ rotation(angles[body])

    for shape, (body, first) in enumerate(zip(topology.owners, topology.first_corners, strict=True)):
        corners = np.asarray(geometry.corners.point)[first : first + topology.corner_counts[shape]]
        radius, color = geometry.outlines.radius[shape], design.colors[body]
        if len(corners) == 1:
            canvas.circle(in_world(body, corners[0]), radius, color, INK)
            canvas.line(in_world(body, corners + np.array([(0, 0), (radius, 0)])), INK, 1)  # shows its turning
        else:
            after = geometry.corners.normal[first : first + len(corners)]
            before = np.roll(after, 1, axis=0)
            between = (before + after) / np.linalg.norm(before + after, axis=1, keepdims=True)
            skin = corners[:, None] + radius * np.stack([before, between, after], axis=1)
            canvas.polygon(in_world(body, skin.reshape(-1, 2)), color, INK)
    for (body, _), anchors in zip(topology.joints, geometry.anchors, strict=True) if joints else ():
        for color, pixels in ((INK, 6), (PAPER, 3)):
            canvas.line([in_world(body, anchors[0])] * 2, color, pixels)


def _draw_ground(canvas: Canvas, terrain: np.ndarray) -> None:
    # Only the part in view: the canvas would bend a slope whose ends lie very far outside.
    (left, right), bottom = sorted(canvas.x), min(canvas.y)
    left, right = max(left, terrain[0, 0]), min(right, terrain[-1, 0])
    if left < right:
        ends = [(x, np.interp(x, *terrain.T)) for x in (left, right)]
        surface = np.vstack([ends[0], terrain[(terrain[:, 0] >= left) & (terrain[:, 0] <= right)], ends[1]])
        bottom = min(bottom, surface[:, 1].min())
        canvas.polygon(np.vstack([surface, (right, bottom), (left, bottom)]), _SOIL)
        canvas.line(surface, INK, 1.5)


def framing(
    design: Design, geometry: Geometry, state: PhysicsState, center: ArrayLike | None, span: float | None, aspect: float
) -> tuple[Range, Range]:
    """The ranges of x and y to show. The default scale comes from the scene as built, so that it holds steady."""
    outlines, owners = geometry.outlines, list(design.step.topology.owners)
    reach = (outlines.reach + outlines.radius)[:, None]

    def box(positions: np.ndarray) -> tuple[np.ndarray, float]:
        low, high = (positions[owners] - reach).min(axis=0), (positions[owners] + reach).max(axis=0)
        return (low + high) / 2, float(((high - low) / (1, aspect)).max())

    middle, size = box(np.nan_to_num(state.bodies.position, posinf=0, neginf=0).astype(float))
    if span is None:
        start = geometry.positions
        height = (start[owners, 1] + reach[:, 0]).max() if design.ground else 0
        usual = box(start)[1]
        span = max(_ZOOM_OUT * usual, 1.1 * size, min(_ZOOM_OUT * height / aspect, 6 * usual))
    x, y = middle if center is None else np.nan_to_num(np.asarray(center, float))
    half = positive_quantity(span, "span") / 2
    return (x - half, x + half), (y - half * aspect, y + half * aspect)
