"""The mazes that have an id. Each takes any argument of `Maze2D`."""

from functools import partial

from worldwright.envs.maze._layouts import create_corridor_maze, create_medium_maze, create_simple_maze
from worldwright.envs.maze._maze import Maze2D

_CORNERS = ((1.5, 1.5), (6.5, 6.5), (6.5, 1.5), (1.5, 6.5))

simple = partial(
    Maze2D, maze_layout=create_simple_maze(), start_pos=[(1.5, 1.5)], goal_pos=[(8.5, 8.5)], max_episode_steps=500
)
medium = partial(Maze2D, maze_layout=create_medium_maze(), start_pos=_CORNERS, goal_pos=_CORNERS, max_episode_steps=500)
corridor = partial(
    Maze2D, maze_layout=create_corridor_maze(), start_pos=[(1.5, 2.5)], goal_pos=[(18.5, 2.5)], max_episode_steps=1000
)
