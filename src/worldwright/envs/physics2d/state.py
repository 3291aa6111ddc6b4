"""What changes from step to step. Numbers are float32 and in world coordinates; angles run anticlockwise."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

# The solver reads and writes these records one row at a time, so their fields are not always arrays.
Column: TypeAlias = Any


class Bodies(NamedTuple):
    """A row for each body, in the order of the scene."""

    position: Column  # [bodies, 2]: of the centre of mass
    angle: Column  # [bodies]: never wrapped
    velocity: Column  # [bodies, 2]: of the centre of mass
    spin: Column  # [bodies]
    force: Column  # [bodies, 2]: for the next step, which clears it
    torque: Column  # [bodies]: likewise


class Joints(NamedTuple):
    """A row for each joint, as the last step left it."""

    angle: Column  # [joints]: of the second body against the first, less the reference angle
    speed: Column  # [joints]
    force: Column  # [joints, 2]: on the second body
    torque: Column  # [joints]: on the second body, from the motor, spring and limits together


class Contacts(NamedTuple):
    """A row for each contact slot, as found at the start of the last step. An empty slot is all zeros."""

    point: Column  # [slots, 2]
    normal: Column  # [slots, 2]: out of the first body, or the ground, into the second
    depth: Column  # [slots]: negative while a gap is still closing
    normal_impulse: Column  # [slots]
    friction_impulse: Column  # [slots]: along the normal turned a quarter anticlockwise
    feature: Column  # [slots]: a positive number that tells which corner meets which side


class PhysicsState(NamedTuple):
    """One world."""

    bodies: Bodies
    joints: Joints
    contacts: Contacts
    terrain: jax.Array  # [points, 2]: the ground's surface, from left to right
    overflow: jax.Array  # int32[]: contacts dropped so far for want of a slot


def blank_state(
    bodies: int, joints: int, slots: int, points: int, zeros: Callable[..., Column] = jnp.zeros
) -> PhysicsState:
    """A state of those sizes."""

    def record(kind: Any, count: int, *vectors: str) -> Any:
        return kind(*(zeros((count, 2) if name in vectors else (count,), jnp.float32) for name in kind._fields))

    return PhysicsState(
        record(Bodies, bodies, "position", "velocity", "force"),
        record(Joints, joints, "force"),
        record(Contacts, slots, "point", "normal"),
        zeros((points, 2), jnp.float32),
        zeros((), jnp.int32),
    )
