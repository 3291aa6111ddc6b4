"""Stepping a world: actuators' goals, then substeps on the kernel or on its twin."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.envs.soft import _twin
from worldwright.envs.soft import types as T
from worldwright.envs.soft._kernel.layout import Arguments
from worldwright.envs.soft._twin import Problem, Solution
from worldwright.native.backend import Engine, check_engine, with_twin
from worldwright.native.rows import RowMapper
from worldwright.native.simd.vectors import LANES


def env_step(
    state: T.SimState,
    topology: T.SpringTopology,
    constants: T.PhysicsConstants,
    action: ArrayLike,
    actuator_info: T.ActuatorInfo,
    collision_data: T.CollisionData | None = None,
    static_collider_data: T.StaticColliderData | None = None,
    *,
    engine: Engine = "auto",
) -> T.SimState:
    """Set the actuators' goals from `action`, and take 30 substeps.

    Without `collision_data` nothing touches anything but the plane y = 0. The "auto" engine is the kernel
    on a CPU, and pure JAX on accelerators and for derivatives; "jax" is pure JAX everywhere.
    """
    state = set_actuator_goals(state, actuator_info, action)
    colliders = collision_data, static_collider_data
    return advance(T.SUBSTEPS, check_engine(engine), state, topology, constants, *colliders)[0]


def physics_substep(
    state: T.SimState,
    topology: T.SpringTopology,
    constants: T.PhysicsConstants,
    collision_data: T.CollisionData | None = None,
    static_collider_data: T.StaticColliderData | None = None,
    *,
    engine: Engine = "auto",
) -> T.SimState:
    """One substep towards the goals that the state holds."""
    return advance(1, check_engine(engine), state, topology, constants, collision_data, static_collider_data)[0]


def set_actuator_goals(state: T.SimState, actuator_info: T.ActuatorInfo, action: ArrayLike) -> T.SimState:
    """`action` has an entry for each H_ACT and V_ACT voxel, in reading order, and is clipped to [0.6, 1.6]."""
    springs = actuator_info.cell_spring_indices
    action = _checked(action, len(springs), "The action", "actuator", state)
    return _with_goals(state, actuator_info, springs, jnp.clip(action, T.LEAST_ACTION, T.MOST_ACTION))


def set_per_axis_goals(
    state: T.SimState, per_axis_info: T.PerAxisActuatorInfo, h_action: ArrayLike, v_action: ArrayLike
) -> T.SimState:
    """Drive widths and heights apart. Each action has an entry per cell of the robot's array, and is not clipped."""
    named = {"h_action": h_action, "v_action": v_action}
    cells, each = len(per_axis_info.h_spring_pairs), "cell of the robot's array"
    actions = [_checked(jnp.ravel(jnp.asarray(action)), cells, name, each, state) for name, action in named.items()]
    springs = jnp.concatenate([per_axis_info.h_spring_pairs, per_axis_info.v_spring_pairs])
    return _with_goals(state, per_axis_info, springs, jnp.concatenate(actions))


def _checked(action: ArrayLike, size: int, name: str, each: str, state: T.SimState) -> jax.Array:
    if (action := jnp.asarray(action)).shape != (size,):
        raise UsageError(f"{name} has shape {action.shape}, but must have shape ({size},): one entry for each {each}.")
    return action.astype(state.spring_init_rest_length.dtype)


@jax.jit
def _with_goals(
    state: T.SimState, info: T.ActuatorInfo | T.PerAxisActuatorInfo, springs: jax.Array, action: jax.Array
) -> T.SimState:
    natural = state.spring_init_rest_length
    total = jnp.zeros_like(natural).at[springs].add(action[:, None], mode="drop", wrap_negative_indices=False)
    scale = jnp.where(info.actuated_spring_mask, total / jnp.maximum(info.spring_act_count, 1), 1)
    return state._replace(spring_rest_length_goal=natural * scale)


@functools.partial(jax.jit, static_argnums=(0, 1))
def advance(
    substeps: int,
    engine: Engine,
    state: T.SimState,
    topology: T.SpringTopology,
    constants: T.PhysicsConstants,
    moving: T.CollisionData | None,
    static: T.StaticColliderData | None,
) -> tuple[T.SimState, jax.Array]:
    """The state after `substeps`, and whether the robot folded into itself, on which Evolution Gym abandons a step."""
    n, dtype = len(state.positions), state.positions.dtype
    moving, static = moving or _no_moving_voxels(n), static or no_static_voxels()
    if len(moving.point_voxels) != n or not len(topology.a_idx) == len(topology.b_idx) == len(state.spring_const):
        raise UsageError("The state, the topology and the collision data must come from the same world.")
    state, constants, moving, static = jax.tree.map(
        lambda x: jnp.asarray(x, dtype if jnp.issubdtype(jnp.result_type(x), jnp.floating) else None),
        (state, T.PhysicsConstants(*(1.0 * value for value in constants)), moving, static),
    )
    untouched = (state.positions == moving.first_positions) & (state.velocities_true == 0)
    primed = (untouched | ~moving.first_watched[:, None]).all() & (moving.first_signature == static.signature)
    first = constants.collision_const_obj * (constants.collision_base_dist * moving.first_normals + moving.first_depths)

    kernel, twin = (functools.partial(solve, substeps) for solve in (_solve_on_kernel, _twin.solve))
    solve = with_twin(kernel, twin, "env_step", engine)
    solution = solve(Problem(state, topology, constants, moving, static, primed, first))._asdict()
    unstable = solution.pop("unstable")
    return state._replace(**solution), unstable


def _solve_on_kernel(substeps: int, problem: Problem) -> Solution:
    """The arrays are stacked into few arguments, since passing each to the host costs microseconds."""
    state, topology, constants, moving, static, primed, first_forces = problem
    dtype, free, steady = state.positions.dtype, _twin.free_axes(state), _twin.steady_forces(state, constants)
    motion, inv_mass = (state.positions, state.velocities, state.velocities_true), _twin.inv_mass(state)
    lengths = state.spring_rest_length_goal, state.spring_init_rest_length
    arguments = Arguments(
        points=jnp.stack([*motion, inv_mass, free, steady, first_forces], dtype=dtype),
        springs=jnp.stack([*lengths, state.spring_const, state.spring_mask, state.rigid_spring_mask], dtype=dtype),
        ends=jnp.stack(topology, dtype=jnp.int32),
        voxels=jnp.column_stack([moving.corners, moving.exposed, moving.objects, moving.cells]).astype(jnp.int32),
        point_voxels=moving.point_voxels.astype(jnp.int32),
        settings=jnp.stack([*constants, primed], dtype=dtype),
        static_corners=static.corners,
        static_exposed=static.exposed.astype(jnp.int32),
        static_cells=static.cells.astype(jnp.int32),
    )
    ranks = tuple(argument.ndim for argument in arguments)
    points, rest, unstable = _mapper(substeps, len(free), len(state.spring_const), dtype, ranks)(*arguments)
    return Solution._make([*jnp.unstack(points), rest, unstable])


@functools.lru_cache(maxsize=256)
def _mapper(substeps: int, points: int, springs: int, dtype: np.dtype, ranks: tuple[int, ...]) -> RowMapper:
    from worldwright.envs.soft._kernel.stepping import advance_rows  # Numba takes a while to import

    shapes = [((4, points, 2), dtype), ((springs,), dtype), ((), bool)]
    outputs = [jax.ShapeDtypeStruct(shape, kind) for shape, kind in shapes]
    return RowMapper(functools.partial(advance_rows, substeps), outputs, ranks, LANES)


def no_static_voxels() -> T.StaticColliderData:
    empty: Any = np.zeros((0, 4, 2)), np.zeros(0, np.int32), np.zeros((0, 0), np.int32), np.zeros((), np.int32)
    return T.StaticColliderData(*empty)


def _no_moving_voxels(n: int) -> T.CollisionData:
    voxels: Any = [np.zeros((0, *shape), np.int32) for shape in ((4,), (), (), (2,))]
    first: Any = np.zeros((n, 2)), np.zeros(n, bool), np.zeros((n, 2)), np.zeros((n, 2)), np.int32(0)
    return T.CollisionData._make([*voxels, np.full((n, 4), -1, np.int32), *first])
