"""A goal as a table of numbers, and whether it holds."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.envs.physics3d._tasks._scene import Regions, View

MAX_PREDICATES = 32  # every table has this size, so that any tasks of a family share a compilation
_ON_REGION = (-0.005, 0.08)  # heights above the site
_ON_OBJECT = 0.03  # horizontal distance
_CONTACT_SLACK = 0.05  # how far a contact counts as being from coming apart


class Kind(enum.IntEnum):
    IN = 0
    ON_REGION = 1
    ON_OBJECT = 2
    NEAR = 3
    ABOVE = 4
    UPRIGHT = 5
    TOUCHING = 6
    LT = 7
    LE = 8
    GT = 9
    GE = 10


class Predicate(NamedTuple):
    """One leaf of a goal, or with a leading axis all of them."""

    kind: Any = 0
    subject: Any = 0  # a point
    target: Any = 0  # a point
    index: Any = 0  # a region, or for a joint its address in qpos
    subject_owner: Any = 0
    target_owner: Any = 0
    value: Any = 0.0
    negated: Any = False  # every Not is pushed down to the leaves


class Goal(NamedTuple):
    """Terms are numbered children first: the predicates, and then from MAX_PREDICATES on the joins."""

    predicates: Predicate  # [MAX_PREDICATES]
    joins: np.ndarray  # int[MAX_PREDICATES, 3]: whether it is an Or, and its two terms
    join_count: np.ndarray  # int[]: only these are evaluated


@jax.jit
def evaluate_goal(goal: Goal, view: View, regions: Regions) -> tuple[jax.Array, jax.Array]:
    """Whether the goal holds, and its shortfall: summed over an And, and the least of an Or."""
    holds, margins = jax.vmap(_predicate, (0, None, None))(goal.predicates, view, regions)
    holds = holds != goal.predicates.negated
    shortfalls = jnp.where(holds, 0, jnp.abs(margins))

    def join(index: jax.Array, terms: list[jax.Array]) -> list[jax.Array]:
        either, children = goal.joins[index, 0] == 1, goal.joins[index, 1:]
        holds, short = (column[children] for column in terms)
        joined = jnp.where(either, holds.any(), holds.all()), jnp.where(either, short.min(), short.sum())
        return [column.at[MAX_PREDICATES + index].set(value) for column, value in zip(terms, joined, strict=True)]

    terms = [jnp.pad(x, (0, MAX_PREDICATES)) for x in (holds, shortfalls)]
    holds, shortfalls = jax.lax.fori_loop(0, goal.join_count, join, terms)
    root = jnp.where(goal.join_count > 0, MAX_PREDICATES + goal.join_count - 1, 0)
    return holds[root], shortfalls[root]


def _predicate(p: Predicate, view: View, regions: Regions) -> tuple[jax.Array, jax.Array]:
    """Whether it holds, and how far it is from changing its answer. Indices that its kind lacks are clamped."""
    apart = view.points[p.subject] - view.points[p.target]
    distance, across = jnp.linalg.norm(apart), jnp.linalg.norm(apart[:2])
    touching = view.touching[p.subject_owner, p.target_owner]

    # Both tests of a region are boxes, which differ in height.
    local = (view.axes[p.index] * (view.points[p.subject] - view.origins[p.index])[:, None]).sum(axis=0)
    resting, (low, high) = p.kind == Kind.ON_REGION, _ON_REGION
    centre = regions.centre[p.index].at[2].set(jnp.where(resting, (low + high) / 2, 0))
    half = regions.half[p.index].at[2].set(jnp.where(resting, (high - low) / 2, regions.half[p.index, 2]))
    beyond = jnp.abs(local - centre) - half
    outside = jnp.linalg.norm(jnp.maximum(beyond, 0)) + jnp.minimum(beyond.max(), 0)
    fixture = regions.contact[p.index]
    inside = (beyond <= 0).all() & ((fixture < 0) | view.touching[p.subject_owner, fixture])

    stacked = (apart[2] >= 0) & touching & (across < _ON_OBJECT)
    from_stacked = jnp.hypot(jnp.maximum(across - _ON_OBJECT, 0), apart[2] - p.value)  # the value is its height at rest
    _, x, y, _ = view.quaternions[p.subject]
    tilt, joint = 2 * (x**2 + y**2), view.qpos[p.index] - p.value
    by_kind = {
        Kind.IN: (inside, outside),
        Kind.ON_REGION: (inside, outside),
        Kind.ON_OBJECT: (stacked, jnp.where(stacked, _CONTACT_SLACK, from_stacked)),
        Kind.NEAR: (distance <= p.value, distance - p.value),
        Kind.ABOVE: (apart[2] >= p.value, p.value - apart[2]),
        Kind.UPRIGHT: (tilt <= p.value, tilt - p.value),
        Kind.TOUCHING: (touching, jnp.where(touching, _CONTACT_SLACK, distance)),
        Kind.LT: (joint < 0, joint),
        Kind.LE: (joint <= 0, joint),
        Kind.GT: (joint > 0, joint),
        Kind.GE: (joint >= 0, joint),
    }
    holds, margin = (jax.lax.select_n(p.kind, *(by_kind[kind][part] for kind in Kind)) for part in range(2))
    return holds, margin
