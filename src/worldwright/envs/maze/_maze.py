"""The maze as a compiled environment, and as a Gymnasium one."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.keys import fold_in, uniform
from worldwright.core.values import positive_number, whole_number
from worldwright.envs.maze._geometry import RADIUS, slide, surroundings
from worldwright.envs.maze._gymnasium import MazeView
from worldwright.envs.maze._layouts import as_layout, open_layout
from worldwright.envs.maze._picture import draw_maze
from worldwright.envs.maze._places import Places, starts_and_goals

RewardFunction = Callable[[Any, Any, Any], Any]
_MAX_SUBSTEPS = 10_000
_SMALLEST_CELL = 0.05  # smaller ones put too many cells under the disc
_DRAWS_PER_START = 64  # a goal's one allowed start is then missed with chance exp(-64)


class MazeWorld(NamedTuple):
    x: jax.Array
    y: jax.Array  # downwards, as rows are counted
    goal_x: jax.Array
    goal_y: jax.Array


class Maze2D(Env):
    """Steer a disc of radius 0.15, by its velocity, through a grid of walls to a goal.

    Observation: a Dict of `observation` and `achieved_goal` (both the position) and `desired_goal`, float32[2] each.
    Action: float32[2], a velocity within ±`max_velocity` on each axis.
    Reward: dense, minus the distance to the goal over the maze's diagonal; or sparse, 1 within `goal_radius`.
    Ends: terminated at the goal if `terminate_on_goal`; truncated after `max_episode_steps`.
    Info: `dist_to_goal` and `is_success`.

    Args:
        maze_layout: rows of 1 (wall) and 0 (free), or text of `#` and `.`; by default `maze_size` free cells.
        start_pos, goal_pos: lists of (x, y) to draw from; by default the centre of every free cell.
        reward_fn: your own `compute_reward(achieved, desired, info)`, with points on the last axis.
    """

    # They fix how many substeps and cells keep the disc out of walls.
    static = ("cell_size", "max_velocity", "dt")

    def __init__(
        self,
        maze_layout: ArrayLike | Path | None = None,
        maze_size: tuple[int, int] = (10, 10),
        cell_size: float = 1.0,
        start_pos: ArrayLike | None = None,
        goal_pos: ArrayLike | None = None,
        goal_radius: float = 0.3,
        max_velocity: float = 1.0,
        dt: float = 0.1,
        max_episode_steps: int | None = 400,
        dense_reward: bool = True,
        *,
        pixel_size: int = 600,
        terminate_on_goal: bool = True,
        reward_fn: RewardFunction | None = None,
    ) -> None:
        sizes = {"cell_size": cell_size, "goal_radius": goal_radius, "max_velocity": max_velocity, "dt": dt}
        for name, value in sizes.items():
            positive_number(value, name)
        if cell_size < _SMALLEST_CELL:
            raise UsageError(f"cell_size is {cell_size}, below the limit of {_SMALLEST_CELL}.")
        if max_velocity * dt > _MAX_SUBSTEPS * RADIUS:
            raise UsageError(f"max_velocity * dt is over the limit of {_MAX_SUBSTEPS * RADIUS:g}. Lower either.")
        if reward_fn is not None and not callable(reward_fn):
            raise UsageError(f"reward_fn must be a function of (achieved, desired, info), but is {reward_fn!r:.60}.")
        walls = (open_layout(maze_size) if maze_layout is None else as_layout(maze_layout)).astype(bool)
        self.starts, self.goals = starts_and_goals(walls, cell_size, start_pos, goal_pos, goal_radius)
        self.surroundings = surroundings(walls, cell_size)
        self.cell_size, self.goal_radius, self.max_velocity, self.dt = cell_size, goal_radius, max_velocity, dt
        self.dense_reward, self.terminate_on_goal, self.reward_fn = dense_reward, terminate_on_goal, reward_fn
        self.pixel_size = whole_number(pixel_size, "pixel_size", 16, 4096)
        if max_episode_steps is not None:
            self.max_steps = whole_number(max_episode_steps, "max_episode_steps", 1, 2**31 - 1)

        corner = np.array(walls.shape[::-1], np.float32) * np.float32(cell_size)
        names = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({name: spaces.Box(np.zeros_like(corner), corner) for name in names})
        self.action_space = spaces.Box(-max_velocity, max_velocity, (2,))

    @property
    def walls(self) -> Any:
        """bool[rows, columns]."""
        return self.surroundings[..., 0] & 1 == 1

    def initial(self, key: jax.Array) -> MazeWorld:
        goal = _draw(self.goals, fold_in(key, 0))

        # Drawing again until the start is far enough costs the same in a maze of any size.
        def too_near(attempt: tuple[jax.Array, jax.Array]) -> jax.Array:
            count, start = attempt
            return (_distance(start, goal) <= self.goal_radius) & (count <= _DRAWS_PER_START * self.starts.count)

        def again(attempt: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            count, _ = attempt
            return count + 1, _draw(self.starts, fold_in(key, count + 1))

        _, start = jax.lax.while_loop(too_near, again, (jnp.int32(0), goal))
        return MazeWorld(*start, *goal)

    def transition(self, world: MazeWorld, action: jax.Array, key: jax.Array) -> MazeWorld:
        # No substep is longer than the radius on either axis, so the disc cannot jump a wall.
        substeps = math.ceil(self.max_velocity * self.dt / RADIUS)
        # A NaN cannot be refused in compiled code, and is passed on so that training stops and says so.
        dx, dy = jnp.clip(action, -self.max_velocity, self.max_velocity) * (self.dt / substeps)

        def substep(_: int, position: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            return slide(self.surroundings, self.cell_size, *position, dx, dy)

        start = world.x, world.y
        x, y = substep(0, start) if substeps == 1 else jax.lax.fori_loop(0, substeps, substep, start)
        return world._replace(x=x, y=y)

    def observe(self, world: MazeWorld) -> dict[str, jax.Array]:
        position, goal = jnp.stack([world.x, world.y]), jnp.stack([world.goal_x, world.goal_y])
        return {"observation": position, "achieved_goal": position, "desired_goal": goal}

    def reward(self, world: MazeWorld, action: jax.Array, next_world: MazeWorld) -> jax.Array:
        info = self.info(world, action, next_world)
        if self.reward_fn is None:
            return self._reward_at(info["dist_to_goal"])
        obs = self.observe(next_world)
        return self.reward_fn(obs["achieved_goal"], obs["desired_goal"], info)

    def terminal(self, world: MazeWorld) -> jax.Array:
        return (_gap(world) < self.goal_radius) & self.terminate_on_goal

    def info(self, world: MazeWorld, action: jax.Array, next_world: MazeWorld) -> dict[str, jax.Array]:
        return {"dist_to_goal": _gap(next_world), "is_success": _gap(next_world) < self.goal_radius}

    def compute_reward(self, achieved: Any, desired: Any, info: Any = None) -> Any:
        """The rewards for arriving at `achieved` with the goal `desired`, both [..., 2]."""
        if self.reward_fn is not None:
            return self.reward_fn(achieved, desired, info)
        return self._reward_at(_distance(achieved, desired))

    def compute_terminated(self, achieved: Any, desired: Any, info: Any = None) -> Any:
        """Whether those arrivals would end the episode."""
        return (_distance(achieved, desired) < self.goal_radius) & self.terminate_on_goal

    def compute_truncated(self, achieved: Any, desired: Any, info: Any = None) -> Any:
        """Never: the step limit does not depend on the goal."""
        return _distance(achieved, desired) < 0

    def render(self, world: MazeWorld) -> np.ndarray:
        return draw_maze(self, world)

    def to_gymnasium(self, render_mode: str | None = None) -> "Maze2DEnv":
        """This maze as a `Maze2DEnv`."""
        MazeView.__init__(env := Maze2DEnv.__new__(Maze2DEnv), self, render_mode)  # its own would build another maze
        return env

    def _reward_at(self, distance: Any) -> Any:
        if self.dense_reward:
            return -distance / (math.hypot(*self.surroundings.shape[:2]) * self.cell_size)
        return (distance < self.goal_radius).astype(distance.dtype)


class Maze2DEnv(MazeView):
    """`Maze2D` as a Gymnasium environment, which can also draw a planner's trajectories.

    Here `reward_fn` is called as ordinary Python, so it may use NumPy and `if`.
    """

    def __init__(
        self,
        maze_layout: ArrayLike | Path | None = None,
        maze_size: tuple[int, int] = (10, 10),
        cell_size: float = 1.0,
        start_pos: ArrayLike | None = None,
        goal_pos: ArrayLike | None = None,
        goal_radius: float = 0.3,
        max_velocity: float = 1.0,
        dt: float = 0.1,
        max_episode_steps: int | None = 400,
        dense_reward: bool = True,
        render_mode: str | None = None,
        pixel_size: int = 600,
        *,
        terminate_on_goal: bool = True,
        reward_fn: RewardFunction | None = None,
    ) -> None:
        places = (maze_layout, maze_size, cell_size, start_pos, goal_pos, goal_radius)
        motion = (max_velocity, dt, max_episode_steps, dense_reward)
        maze = Maze2D(*places, *motion, pixel_size=pixel_size, terminate_on_goal=terminate_on_goal, reward_fn=reward_fn)
        super().__init__(maze, render_mode)


def _draw(places: Places, key: jax.Array) -> jax.Array:
    index = (uniform(key, 1)[0] * places.count).astype(jnp.int32)
    return jnp.asarray(places.points)[jnp.minimum(index, places.count - 1)]


def _gap(world: MazeWorld) -> jax.Array:
    return jnp.sqrt((world.x - world.goal_x) ** 2 + (world.y - world.goal_y) ** 2)


def _distance(first: Any, second: Any) -> Any:
    """In NumPy for NumPy's arrays, since hindsight replay on the host comes with ever new batch sizes."""
    arrays: Any = jnp if isinstance(first, jax.Array) or isinstance(second, jax.Array) else np
    return arrays.linalg.norm(arrays.asarray(first) - arrays.asarray(second), axis=-1)
