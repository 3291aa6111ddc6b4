"""Where episodes may start and end, checked when a maze is built."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.envs.maze._geometry import RADIUS, Vicinity, surroundings


class Places(NamedTuple):
    """Points to draw from. They are padded to the number of cells, so that mazes of one size share a batch."""

    points: np.ndarray  # float[capacity, 2]
    count: Any  # int32[]


def starts_and_goals(walls: np.ndarray, cell: float, starts: Any, goals: Any, radius: float) -> tuple[Places, Places]:
    """The given points, or the centre of every free cell; or an error naming the first point that will not do."""
    size = np.array(walls.shape[::-1]) * cell
    centres = (np.argwhere(~walls)[:, ::-1] + 0.5) * cell
    starts, goals = _points(starts, "start_pos", centres), _points(goals, "goal_pos", centres)
    extent = f"the maze, which spans (0, 0) to ({size[0]:g}, {size[1]:g})"
    disc = f"The disc has radius {RADIUS}: move the start, or raise cell_size."
    outside = ~((starts >= RADIUS - 1e-9) & (starts <= size - RADIUS + 1e-9)).all(axis=1)
    _refuse("start", starts, outside, f"does not put the whole disc inside {extent}. {disc}")
    _refuse("start", starts, _near(walls, cell, starts, RADIUS - 1e-9), f"overlaps a wall. {disc}")
    _refuse("goal", goals, ~((goals >= 0) & (goals <= size)).all(axis=1), f"is outside {extent}. Move it.")
    buried = ~_near(~walls, cell, goals, min(radius, 2 * cell))
    _refuse("goal", goals, buried, "is inside a wall, where the disc cannot reach it. Move it.")
    crowded = f"has no start farther than goal_radius ({radius:g}) from it. Add a start, or lower goal_radius."
    _refuse("goal", goals, _lacks_a_start(goals, starts, radius), crowded)
    return _padded(starts, walls.size), _padded(goals, walls.size)


def _near(marked: np.ndarray, cell: float, points: np.ndarray, reach: float) -> np.ndarray:
    x, y = points.T
    return Vicinity(surroundings(marked, cell, reach), cell, x, y, reach).touches(x, y, reach)


def _points(given: ArrayLike | None, name: str, default: np.ndarray) -> np.ndarray:
    if given is None:
        return default
    try:
        points = np.atleast_2d(np.array(given, float))
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise UsageError(f"{name} must be a list of points (x, y), such as [(1.5, 1.5)], but is {given!r:.80}.")
    return points


def _lacks_a_start(goals: np.ndarray, starts: np.ndarray, radius: float) -> np.ndarray:
    # Testing the outermost starts first clears nearly every goal, without a table of all pairs.
    outermost = starts[[*starts.argmin(axis=0), *starts.argmax(axis=0)]]
    lacking = (np.linalg.norm(goals[:, None] - outermost, axis=2) <= radius).all(axis=1)
    for goal in np.flatnonzero(lacking):
        lacking[goal] = (np.linalg.norm(starts - goals[goal], axis=1) <= radius).all()
        if lacking[goal]:
            break
    return lacking


def _refuse(kind: str, points: np.ndarray, faulty: np.ndarray, problem: str) -> None:
    if faulty.any():
        x, y = points[faulty.argmax()]
        raise UsageError(f"The {kind} ({x:g}, {y:g}) {problem}")


def _padded(points: np.ndarray, capacity: int) -> Places:
    return Places(np.pad(points, [(0, max(0, capacity - len(points))), (0, 0)]), np.array(len(points), np.int32))
