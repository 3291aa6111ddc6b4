"""How a maze looks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from worldwright.drawing.canvas import Canvas
from worldwright.envs.maze._geometry import RADIUS

_WALL = (50, 50, 50)
_GOAL = ((50, 200, 50), (0, 150, 0))
_AGENT = ((200, 50, 50), (150, 0, 0))
_PLAN_ALPHA = 100
_ARROWHEAD_PIXELS = 8


class Plan(NamedTuple):
    trajectory: np.ndarray  # float[T, 2]
    color: tuple[int, ...]


def draw_maze(maze: Any, world: Any, plans: Sequence[Plan] = ()) -> np.ndarray:
    """A square picture with the origin at its top left."""
    cell, side = maze.cell_size, max(maze.walls.shape) * maze.cell_size
    canvas = Canvas((0, side), (side, 0), maze.pixel_size, background="white")
    edges = np.diff(np.asarray(maze.walls, int), axis=1, prepend=0, append=0)
    for (row, left), (_, right) in zip(np.argwhere(edges == 1), np.argwhere(edges == -1), strict=True):
        canvas.polygon(cell * np.array([(left, row), (right, row), (right, row + 1), (left, row + 1)]), _WALL)
    for plan in plans:
        color = (*plan.color, _PLAN_ALPHA)
        canvas.line(plan.trajectory, color, 2)
        moves = np.diff(plan.trajectory, axis=0)
        for last in moves[moves.any(axis=1)][-1:]:
            along = last / np.linalg.norm(last) * _ARROWHEAD_PIXELS * side / maze.pixel_size
            tip, across = plan.trajectory[-1], np.array([-along[1], along[0]]) / 2
            canvas.polygon([tip, tip - along + across, tip - along - across], color)
    canvas.circle((world.goal_x, world.goal_y), maze.goal_radius, *_GOAL)
    canvas.circle((world.x, world.y), RADIUS, *_AGENT)
    return canvas.array()
