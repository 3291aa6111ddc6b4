"""The engine in pure JAX, for accelerators and derivatives."""

import functools
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.types import PyTree
from worldwright.envs.soft import types as T
from worldwright.envs.soft._contact import find_contacts, perp


class Problem(NamedTuple):
    """What either engine is given."""

    state: T.SimState
    topology: T.SpringTopology
    constants: T.PhysicsConstants
    moving: T.CollisionData
    static: T.StaticColliderData
    primed: jax.Array  # bool[]: whether the first substep takes `first_forces` as its contact forces
    first_forces: jax.Array  # float[n, 2]


class Solution(NamedTuple):
    """What either engine gives."""

    positions: jax.Array
    velocities: jax.Array
    velocities_true: jax.Array
    positions_last: jax.Array
    spring_rest_length: jax.Array
    unstable: jax.Array  # bool[]: the robot folded into itself in some substep


def free_axes(state: T.SimState) -> jax.Array:
    return ~state.fixed & state.point_mask[:, None]


def inv_mass(state: T.SimState, xp: ModuleType = jnp) -> jax.Array:
    return xp.where(state.point_mask[:, None], 1 / state.masses, 0)


def steady_forces(state: T.SimState, constants: T.PhysicsConstants) -> jax.Array:
    return state.external_forces - state.masses * constants.gravity * np.arange(2, dtype=state.masses.dtype)[None]


@functools.partial(jax.jit, static_argnums=0)
def solve(substeps: int, problem: Problem) -> Solution:
    state, topology, constants, moving, static, _, first_forces = problem
    rigid_first = jnp.argsort(~state.rigid_spring_mask, stable=True)
    rigid = _Limits(*(x[rigid_first] for x in (*topology, state.spring_init_rest_length, state.rigid_spring_mask)))

    def substep(last: Solution, primed: jax.Array) -> tuple[Solution, None]:
        start, push, unstable = last.positions, steady_forces(state, constants), last.unstable
        if moving.exposed.size:
            contact = _contact_forces(start, last.velocities_true, constants, moving, static)
            push += jnp.where(primed, first_forces, contact)
            unstable |= _is_folded(start, moving)
        length = _span(start, *topology)[1]
        rest = length + constants.actuator_convergence * (state.spring_rest_length_goal - length)
        x, v = _runge_kutta(problem, start, last.velocities, rest, push)
        excess = _excess(x, *topology, state.spring_init_rest_length, T.STRAIN) * state.spring_mask[:, None]
        x += free_axes(state) * _exchanged(x, topology, -T.STRAIN_GAIN * excess)
        x = _limit_rigid(x, rigid)
        rest = jnp.where(state.spring_mask, rest, state.spring_init_rest_length)
        return Solution(x, v, (x - start) / constants.dt, start, rest, unstable), None

    motion = state.positions, state.velocities, state.velocities_true, state.positions_last
    first = Solution(*motion, state.spring_rest_length, jnp.zeros((), bool))
    # Recomputing a substep is cheaper than keeping all its possible contacts for the backward pass.
    return jax.lax.scan(jax.checkpoint(substep), first, problem.primed & (jnp.arange(substeps) == 0))[0]


def _span(x: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    span = x[a] - x[b]
    # The floor keeps padding finite, and stops a fused multiply-add from changing Evolution Gym's last bit.
    squares = jnp.maximum(span**2, 1e-24)
    return span, jnp.sqrt(squares[..., 0] + squares[..., 1])


def _exchanged(x: jax.Array, topology: T.SpringTopology, amounts: jax.Array) -> jax.Array:
    return jnp.zeros_like(x).at[topology.a_idx].add(amounts).at[topology.b_idx].add(-amounts)


def _runge_kutta(problem: Problem, x: jax.Array, v: jax.Array, rest: jax.Array, push: jax.Array) -> PyTree:
    state, topology, c = problem.state, problem.topology, problem.constants
    stiffness, h = jnp.where(state.spring_mask, state.spring_const, 0), c.dt

    def acceleration(x: jax.Array, v: jax.Array) -> jax.Array:
        span, length = _span(x, *topology)
        springs = _exchanged(x, topology, (stiffness * (rest - length) / length)[:, None] * span)
        normal = c.collision_const_ground * jnp.where(x[:, 1] < 0, -x[:, 1], 0)
        grip = c.dynamic_friction_const * normal
        ground = jnp.stack([-c.ground_friction_const * grip * jnp.tanh(grip * v[:, 0]), normal], axis=1)
        return (springs + push + ground - c.viscous_drag * v) * inv_mass(state)

    def stage(carry: PyTree, coefficients: jax.Array) -> tuple[PyTree, None]:
        (dx, dv, total_dx, total_dv), (offset, weight) = carry, coefficients
        speed = v + offset * dv
        dx, dv = h * speed, h * acceleration(x + offset * dx, speed)
        return (dx, dv, total_dx + weight * dx, total_dv + weight * dv), None

    tableau = jnp.array([[0, 1], [0.5, 2], [0.5, 2], [1, 1]], x.dtype)
    (_, _, dx, dv), _ = jax.lax.scan(stage, (jnp.zeros_like(x),) * 4, tableau)
    return x + free_axes(state) * dx / 6, v + free_axes(state) * dv / 6


def _excess(x: jax.Array, a: jax.Array, b: jax.Array, natural: jax.Array, strain: float) -> jax.Array:
    span, length = _span(x, a, b)
    return ((length - jnp.clip(length, (1 - strain) * natural, (1 + strain) * natural)) / length)[..., None] * span


class _Limits(NamedTuple):
    a: jax.Array
    b: jax.Array
    natural: jax.Array
    applies: jax.Array  # those that do come first


def _limit_in_turn(x: jax.Array, limits: _Limits, count: int | jax.Array) -> jax.Array:
    def limit(k: jax.Array, x: jax.Array) -> jax.Array:
        a, b = limits.a[k], limits.b[k]
        shift = T.RIGID_GAIN * _excess(x, a, b, limits.natural[k], T.RIGID_STRAIN) * limits.applies[k]
        return x.at[a].add(-shift).at[b].add(shift)

    return jax.lax.fori_loop(0, count, limit, x)


@jax.custom_jvp
def _limit_rigid(x: jax.Array, limits: _Limits) -> jax.Array:
    return _limit_in_turn(x, limits, limits.applies.sum())


@_limit_rigid.defjvp
def _limit_rigid_derivative(primals: PyTree, tangents: PyTree) -> PyTree:
    """Only a loop of fixed length can be run backwards."""
    return jax.jvp(lambda x, limits: _limit_in_turn(x, limits, len(limits.a)), primals, tangents)


def _contact_forces(
    x: jax.Array, u: jax.Array, c: T.PhysicsConstants, moving: T.CollisionData, static: T.StaticColliderData
) -> jax.Array:
    weight, point, ends, normal, depth = find_contacts(jnp, x, moving, static)
    u = jnp.pad(u, ((0, 1), (0, 0)))  # the last row stands for every static point
    tangent, pressure = perp(jnp, normal), c.collision_const_obj * (c.collision_base_dist + depth)
    grip = c.dynamic_friction_const * pressure
    friction = c.friction_const * grip * jnp.tanh((tangent * u[point]).sum(axis=1) / jnp.where(grip == 0, 1, grip))
    force = pressure[:, None] * normal - friction[:, None] * tangent

    def damping(index: jax.Array) -> jax.Array:
        return c.collision_vel_damping * (normal * u[index]).sum(axis=1, keepdims=True) * normal

    total = jnp.zeros_like(u).at[point].add(weight[:, None] * (force - damping(point)))
    for end in ends.T:
        total = total.at[end].add(-0.5 * weight[:, None] * (force + damping(end)))
    return total[:-1]


def _is_folded(x: jax.Array, moving: T.CollisionData) -> jax.Array:
    quads, robot = x[moving.corners], (moving.objects == 0) & (moving.exposed != 0)
    reaches = (quads.min(axis=1)[:, None] <= quads.max(axis=1)[None]).all(axis=-1)
    distant = (abs(moving.cells[:, None] - moving.cells[None]) >= 2).any(axis=-1) & robot[:, None] & robot[None]
    return (reaches & reaches.T & distant).sum() > robot.sum()
