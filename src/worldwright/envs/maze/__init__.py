"""A disc that is steered through a grid of walls to a goal, with the interface of LayeredRL's Maze2D."""

from worldwright.envs.maze._layouts import (
    create_corridor_maze,
    create_medium_maze,
    create_random_maze,
    create_simple_maze,
    layout_from_ascii,
)
from worldwright.envs.maze._maze import Maze2D, Maze2DEnv

__all__ = [
    "Maze2D",
    "Maze2DEnv",
    "create_corridor_maze",
    "create_medium_maze",
    "create_random_maze",
    "create_simple_maze",
    "layout_from_ascii",
]
