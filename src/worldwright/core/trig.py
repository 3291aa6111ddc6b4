"""Angles and plane vectors. On a CPU, XLA's sine and cosine call the C library once per element; these vectorise."""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.xla_options import FOR_CPU

Array = TypeVar("Array", jax.Array, np.ndarray)
# pi/2 in three parts, the first two short enough to multiply by a quadrant number exactly (Cody and Waite).
_HALF_PI = (1.5703125, 4.837512969970703e-4, math.pi / 2 - 1.5703125 - 4.837512969970703e-4)


def sincos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`(sin, cos)`, within 2e-7 in float32 for angles up to 10,000. Other dtypes and devices use XLA's."""
    if not FOR_CPU or jnp.result_type(angle) != jnp.float32:
        return jnp.sin(angle), jnp.cos(angle)
    quadrant = jnp.floor(angle * (2 / math.pi) + 0.5)
    r = angle - quadrant * _HALF_PI[0] - quadrant * _HALF_PI[1] - quadrant * _HALF_PI[2]
    r2 = r * r
    sin = r + r * r2 * (-1 / 6 + r2 * (1 / 120 + r2 * (-1 / 5040 + r2 * (1 / 362880))))
    cos = 1 + r2 * (-1 / 2 + r2 * (1 / 24 + r2 * (-1 / 720 + r2 * (1 / 40320))))
    turns = quadrant.astype(jnp.int32)
    odd = (turns & 1) != 0
    sin, cos = jnp.where(odd, cos, sin), jnp.where(odd, -sin, cos)
    sign = (1 - (turns & 2)).astype(jnp.float32)
    return sign * sin, sign * cos


def wrapped(angle: jax.Array) -> jax.Array:
    """The same direction, between -pi and pi. A floor vectorises where `%` does not."""
    return angle - math.tau * jnp.floor(angle * (1 / math.tau) + 0.5)


def rotated(points: jax.Array | np.ndarray, angle: jax.Array) -> jax.Array:
    """`points`, [..., 2], rotated anticlockwise about the origin."""
    sin, cos = sincos(jnp.asarray(angle))
    x, y = points[..., 0], points[..., 1]
    return jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def cross(a: Array, b: Array) -> Array:
    """The cross product of plane vectors, [..., 2]."""
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
