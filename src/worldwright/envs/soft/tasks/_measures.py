"""The named measures of one state, in which a task's observations, rewards and endings are written."""

from functools import cached_property

import jax
import jax.numpy as jnp

from worldwright.core.types import PyTree
from worldwright.envs.soft import observations as obs
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.envs.soft.types import VOXEL_SIZE, SimState


class MeasuredEnv(EvoGymBaseEnv):
    """What `Measures` reads of a task, beyond its world."""

    _sight = 5  # columns on each side, for the floor and ceiling
    _load = ""  # the name of the object to be moved, if any
    _terrain_heights: jax.Array


class Measures:
    """The robot's measures, and those of the task's load: its package or beam."""

    def __init__(self, task: MeasuredEnv, sim: SimState, state: PyTree = None) -> None:
        self._task, self._sim, self._state = task, sim, state
        self.points = sim.positions[task.robot_point_indices]
        self.centre = obs.centre(self.points, task.robot_point_mask)
        self.x, self.y = self.centre
        if task._load:
            self._load = task.object_points(task._load)
            self.load_x, self.load_y = sim.positions[self._load].mean(axis=0)

    @property
    def velocity(self) -> jax.Array:
        return obs.centre(self._sim.velocities[self._task.robot_point_indices], self._task.robot_point_mask)

    @property
    def shape(self) -> jax.Array:
        return jnp.where(self._task.robot_point_mask[:, None], self.points - self.centre[None], 0).T.ravel()

    @cached_property
    def angle(self) -> jax.Array:
        first = getattr(self._state, "initial_robot_positions", None)
        return obs.orientation(self.points, self.first_points if first is None else first, self._task.robot_point_mask)

    @property
    def first_points(self) -> jax.Array:
        return self._task._init_sim_state.positions[self._task.robot_point_indices]

    def tilted(self, beyond: float = jnp.pi / 2) -> jax.Array:
        return (self.angle > beyond) & (self.angle < 2 * jnp.pi - beyond)

    @property
    def width(self) -> jax.Array:
        return jnp.ptp(self.points[:, 0])

    @property
    def height(self) -> jax.Array:
        return jnp.ptp(self.points[:, 1])

    @cached_property
    def area(self) -> jax.Array:
        return obs.hull_area(self.points)

    @property
    def deformation(self) -> jax.Array:
        sim, task = self._sim, self._task
        return obs.get_deformation_obs(sim.positions, task.topology, sim.spring_init_rest_length, task.deformation_info)

    @property
    def floor(self) -> jax.Array:
        return self._scan(-1)

    @property
    def ceiling(self) -> jax.Array:
        return self._scan(1)

    def _scan(self, upwards: int) -> jax.Array:
        task, moving = self._task, self._sim.positions[self._task.n_robot_points :]
        among_moving = obs.scan_points(self.centre, moving, jnp.ones(len(moving), bool), task._sight, upwards)
        return jnp.minimum(among_moving, obs.scan_columns(self.centre, task._terrain_heights, task._sight, upwards))

    @property
    def load_offset(self) -> jax.Array:
        return jnp.stack([self.load_x - self.x, self.load_y - self.y])

    @property
    def load_gap(self) -> jax.Array:
        return abs(self.load_x - self.x)

    @property
    def load_velocity(self) -> jax.Array:
        return self._sim.velocities[self._load].mean(axis=0)

    @property
    def load_angle(self) -> jax.Array:
        now, first = self._sim.positions[self._load], self._task._init_sim_state.positions[self._load]
        # Where a load was placed at random, it has not turned while it has not moved.
        unmoved = (self._sim.velocities_true[self._load] == 0).all() & (self._task._load in self._task._placed_later)
        return obs.orientation(now, jnp.where(unmoved, now, first), jnp.ones(len(now), bool))

    def goal_x(self, index: jax.Array) -> jax.Array:
        return VOXEL_SIZE * self._state.goals[jnp.minimum(index, self._state.goal_count - 1)].astype(self.x.dtype)

    @property
    def goal(self) -> jax.Array:
        index = self._state.goal_index
        return jnp.stack([index.astype(self.x.dtype), self.goal_x(index), self.goal_x(index) - self.x])

    @cached_property
    def next_goal(self) -> jax.Array:
        """The first goal, from the current one on, that the robot is not at."""
        state = self._state
        index = jnp.arange(len(state.goals) + 1, dtype=state.goal_index.dtype)
        passed = (index < state.goal_index) | (abs(self.goal_x(index) - self.x) < 0.2)
        return jnp.where(passed, state.goal_count, jnp.minimum(index, state.goal_count)).min()

    @property
    def all_goals_reached(self) -> jax.Array:
        return self.next_goal >= self._state.goal_count
