"""The states of the built-in tasks. `done` is any ending, and `terminated` any but the step limit."""

from typing import NamedTuple

import jax

from worldwright.envs.soft.types import SimState


class EnvState(NamedTuple):
    """The state of a task that rewards progress along x."""

    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    terminated: jax.Array | None = None


class ShapeEnvState(NamedTuple):
    """The state of a task that rewards a change of shape."""

    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_span: jax.Array  # the height, width or area that the task rewards
    terminated: jax.Array | None = None


class OrientedEnvState(NamedTuple):
    """The state of a task that measures how far the robot has turned."""

    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    initial_robot_positions: jax.Array
    terminated: jax.Array | None = None


class JumperEnvState(NamedTuple):
    """The state of Jumper-v0."""

    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    prev_com_y: jax.Array
    terminated: jax.Array | None = None


class ClimberEnvState(NamedTuple):
    """The state of a task that rewards progress upwards."""

    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_y: jax.Array
    terminated: jax.Array | None = None


class GoalsEnvState(NamedTuple):
    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    goals: jax.Array  # int32[64]: columns, of which the first `goal_count` are used
    goal_count: jax.Array
    goal_index: jax.Array
    terminated: jax.Array | None = None
