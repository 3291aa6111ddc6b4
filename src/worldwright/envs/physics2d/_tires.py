"""Tyres, seen from above."""

from typing import Any

import jax
import jax.numpy as jnp

from worldwright.core.trig import rotated
from worldwright.envs.physics2d._physics import ArrayLike


def tire_force(
    angle: ArrayLike, velocity: ArrayLike, roll: ArrayLike, *, radius: ArrayLike, stiffness: ArrayLike, grip: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """The road's force on a wheel, in the world, and its torque about the axle. Leading axes are more wheels.

    The force is `stiffness` times the speed at which the tread slips, shortened to at most `grip`.

    Args:
        angle: the direction in which the wheel rolls.
        velocity: [..., 2], of its hub.
        roll: how fast it turns on its axle, in radians a second.
    """
    given: Any = angle, velocity, roll, radius, stiffness, grip
    angle, velocity, roll, radius, stiffness, grip = map(jnp.asarray, given)
    forward, sideways = jnp.unstack(rotated(velocity, -angle), axis=-1)
    along, across = stiffness * (roll * radius - forward), -stiffness * sideways
    share = grip * jax.lax.rsqrt(jnp.maximum(along**2 + across**2, grip**2 + 1e-30))
    return rotated(jnp.stack([along * share, across * share], axis=-1), angle), -along * share * radius
