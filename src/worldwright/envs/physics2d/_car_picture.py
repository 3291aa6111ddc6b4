"""The race from above, with the car facing up the picture."""

import math

import numpy as np

from worldwright.drawing.canvas import INK, PAPER, RED, Canvas, rotation
from worldwright.envs.physics2d._physics import Physics
from worldwright.envs.physics2d._track import HALF_WIDTH, Track
from worldwright.envs.physics2d.state import PhysicsState

_GRASS, _MOWN, _ROAD, _DRIVEN = "#8fc58a", "#9bcf96", ("#77797f", "#7d7f85"), "#66686e"
_X, _Y, _SIGHT = (-45.0, 45.0), (-15.0, 45.0), 80.0
_PATCH, _KERB_WIDTH, _KERB_TURN = 100 / 6, 4 / 3, 0.062


def draw_race(physics: Physics, state: PhysicsState, track: Track, visited: np.ndarray) -> np.ndarray:
    """The state and the track hold NumPy arrays."""
    canvas, bodies = Canvas(_X, _Y, 600, background=_GRASS), state.bodies
    car, turn = np.nan_to_num(bodies.position[-1]), math.pi / 2 - np.nan_to_num(bodies.angle[-1])

    def seen(points: np.ndarray) -> np.ndarray:
        return (points - car) @ rotation(turn)

    for cell in np.floor(car / (2 * _PATCH)) + np.mgrid[-2:3, -2:3].reshape(2, -1).T:
        canvas.rectangle(seen(2 * _PATCH * cell), (_PATCH, _PATCH), _MOWN, turn)
    points = np.asarray(track.points)[: track.tiles]
    chords = np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0)
    headings = chords[:, 0] + 1j * chords[:, 1]
    lefts = chords @ rotation(math.pi / 2) / np.abs(headings)[:, None]
    bends = np.angle(headings / np.roll(headings, 1))

    def strip(tile: int, inner: float, outer: float) -> np.ndarray:
        ends = [tile - 1, tile, tile, tile - 1]
        return seen(points[ends] + lefts[ends] * np.array([[inner], [inner], [outer], [outer]]))

    for tile in np.flatnonzero(np.linalg.norm(points - car, axis=1) < _SIGHT).tolist():
        canvas.polygon(strip(tile, -HALF_WIDTH, HALF_WIDTH), _DRIVEN if visited[tile] else _ROAD[tile % 2])
        if abs(bends[tile]) > _KERB_TURN:
            outside = -np.sign(bends[tile])
            kerb = strip(tile, outside * HALF_WIDTH, outside * (HALF_WIDTH + _KERB_WIDTH))
            canvas.polygon(kerb, (PAPER, RED)[tile % 2])
    in_view = bodies._replace(position=seen(bodies.position), angle=bodies.angle + turn)
    physics.draw(canvas, state._replace(bodies=in_view), joints=False)

    corner, scale = np.array([_X[0] + 7, _Y[1] - 8]), 0.035  # a map of the whole track
    canvas.line(corner + scale * np.vstack([points, points[:1]]), INK, 1.5)
    canvas.circle(corner + scale * car, 0.6, RED)
    canvas.text((_X[1] - 2, _Y[1] - 3), f"{np.linalg.norm(bodies.velocity[-1]):.0f} m/s", INK, 14, "right")
    return canvas.array()
