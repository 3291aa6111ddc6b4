"""The states of the built-in tasks. `done` is any ending, and `terminated` any but the step limit."""

from typing import NamedTuple

import jax

from worldwright.envs.soft._types import SimState


class EnvState(NamedTuple):
    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    terminated: jax.Array | None = None


class ShapeEnvState(NamedTuple):
    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_span: jax.Array  # the height, width or area that the task rewards
    terminated: jax.Array | None = None


class OrientedEnvState(NamedTuple):
    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    initial_robot_positions: jax.Array
    terminated: jax.Array | None = None


class JumperEnvState(NamedTuple):
    sim_state: SimState
    step_count: jax.Array
    done: jax.Array
    prev_com_x: jax.Array
    prev_com_y: jax.Array
    terminated: jax.Array | None = None


class ClimberEnvState(NamedTuple):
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
