"""A disc that is steered through a grid of walls to a goal, with the interface of LayeredRL's Maze2D."""

from worldwright.core.lazy import public_names
from worldwright.envs.maze._layouts import create_corridor_maze as create_corridor_maze
from worldwright.envs.maze._layouts import create_medium_maze as create_medium_maze
from worldwright.envs.maze._layouts import create_random_maze as create_random_maze
from worldwright.envs.maze._layouts import create_simple_maze as create_simple_maze
from worldwright.envs.maze._layouts import layout_from_ascii as layout_from_ascii
from worldwright.envs.maze._maze import Maze2D as Maze2D
from worldwright.envs.maze._maze import Maze2DEnv as Maze2DEnv

__all__ = public_names(globals())
