"""Stepping a world: actuators' goals, then substeps on the kernel or on its twin."""

import functools
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.envs.soft import _twin
from worldwright.envs.soft import types as T
from worldwright.envs.soft._kernel.layout import ARG_VOXELS, OBJECT, PRIMED, Arguments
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
    first = first_forces(constants, moving)

    kernel, twin = (functools.partial(solve, substeps) for solve in (_solve_on_kernel, _twin.solve))
    solve = with_twin(kernel, twin, "env_step", engine)
    solution = solve(Problem(state, topology, constants, moving, static, primed, first))._asdict()
    unstable = solution.pop("unstable")
    return state._replace(**solution), unstable


def first_forces(constants: T.PhysicsConstants, moving: T.CollisionData) -> jax.Array:
    """float[n, 2]: the contact forces of the world at rest."""
    return constants.collision_const_obj * (constants.collision_base_dist * moving.first_normals + moving.first_depths)


def _kernel_arguments(xp: ModuleType, problem: Problem) -> Arguments:
    """The arrays are stacked into few arguments, since passing each to the host costs microseconds."""
    state, topology, constants, moving, static, primed, first = problem
    dtype, free, steady = state.positions.dtype, _twin.free_axes(state), _twin.steady_forces(state, constants)
    motion, inv_mass = (state.positions, state.velocities, state.velocities_true), _twin.inv_mass(state, xp)
    lengths = state.spring_rest_length_goal, state.spring_init_rest_length
    return Arguments(
        points=xp.stack([*motion, inv_mass, free, steady, first], dtype=dtype),
        springs=xp.stack([*lengths, state.spring_const, state.spring_mask, state.rigid_spring_mask], dtype=dtype),
        ends=xp.stack(topology, dtype=xp.int32),
        voxels=xp.column_stack([moving.corners, moving.exposed, moving.objects, moving.cells]).astype(xp.int32),
        point_voxels=moving.point_voxels.astype(xp.int32),
        settings=xp.stack([*constants, primed], dtype=dtype),
        static_corners=static.corners,
        static_exposed=static.exposed.astype(xp.int32),
        static_cells=static.cells.astype(xp.int32),
    )


def _solve_on_kernel(substeps: int, problem: Problem) -> Solution:
    arguments = _kernel_arguments(jnp, problem)
    sizes = arguments.points.shape[1], arguments.springs.shape[1]
    ranks = tuple(argument.ndim for argument in arguments)
    points, rest, unstable = _mapper(substeps, *sizes, arguments.points.dtype, ranks)(*arguments)
    return Solution._make([*jnp.unstack(points), rest, unstable])


@functools.lru_cache(maxsize=256)
def _mapper(substeps: int, points: int, springs: int, dtype: np.dtype, ranks: tuple[int, ...]) -> RowMapper:
    from worldwright.envs.soft._kernel.stepping import advance_rows  # Numba takes a while to import

    shapes = [((4, points, 2), dtype), ((springs,), dtype), ((), bool)]
    outputs = [jax.ShapeDtypeStruct(shape, kind) for shape, kind in shapes]
    return RowMapper(functools.partial(advance_rows, substeps), outputs, ranks, LANES)


class HostEngine:
    """Steps one world on the kernel, from NumPy and in float64. Going through JAX would cost more than the step.

    The first `robots` objects are tested for folding. The kernel tests object 0, so each robot has a lane in which
    it bears that number.
    """

    def __init__(
        self,
        state: T.SimState,
        topology: T.SpringTopology,
        moving: T.CollisionData,
        static: T.StaticColliderData,
        robots: int,
    ) -> None:
        constants, self._robots, rows = T.PhysicsConstants(), robots, max(robots, 1)
        problem = Problem(state, topology, constants, moving, static, np.True_, first_forces(constants, moving))  # type: ignore[arg-type]
        self._arguments = Arguments(*(np.ascontiguousarray(x)[None] for x in _kernel_arguments(np, problem)))
        voxels = np.repeat(self._arguments.voxels, rows, axis=0)
        voxels[..., OBJECT] = (voxels[..., OBJECT] - np.arange(rows)[:, None]) % (moving.objects.max() + 1)
        self._arguments = self._arguments._replace(voxels=voxels)
        self._index = np.zeros((len(Arguments._fields), rows), np.int64)
        self._index[ARG_VOXELS] = np.arange(rows)
        self.at_rest: np.ndarray = self._arguments.points[0, :3].copy()

    def step(self, motion: np.ndarray, goals: np.ndarray, first: bool) -> tuple[np.ndarray, bool]:
        """The motion after 30 substeps, and whether a robot folded into itself.

        A motion is float[3, n, 2]: positions, velocities and true velocities. `goals` are the springs' lengths.
        """
        from worldwright.envs.soft._kernel.stepping import advance_rows  # Numba takes a while to import

        given, rows = self._arguments, self._index.shape[1]
        given.points[0, :3], given.springs[0, 0], given.settings[0, PRIMED] = motion, goals, first
        inputs = [array.view() for array in given]
        for array in inputs:
            array.setflags(write=False)  # as JAX's are, so that one compilation serves both
        results = [np.empty((rows, 4, *motion.shape[1:])), np.empty((rows, len(goals))), np.empty(rows, bool)]
        advance_rows(T.SUBSTEPS, 0, rows, self._index, inputs, results)
        return results[0][0, :3].copy(), bool(results[2][: self._robots].any())


def no_static_voxels() -> T.StaticColliderData:
    empty: Any = np.zeros((0, 4, 2)), np.zeros(0, np.int32), np.zeros((0, 0), np.int32), np.zeros((), np.int32)
    return T.StaticColliderData(*empty)


def _no_moving_voxels(n: int) -> T.CollisionData:
    voxels: Any = [np.zeros((0, *shape), np.int32) for shape in ((4,), (), (), (2,))]
    first: Any = np.zeros((n, 2)), np.zeros(n, bool), np.zeros((n, 2)), np.zeros((n, 2)), np.int32(0)
    return T.CollisionData._make([*voxels, np.full((n, 4), -1, np.int32), *first])
