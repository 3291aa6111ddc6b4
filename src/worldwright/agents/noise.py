"""Arrays of random numbers for exploration and updates."""

import math

import jax
import jax.numpy as jnp

from worldwright.core import keys


def uniform(key: jax.Array, *shape: int) -> jax.Array:
    """float32[shape] in [0, 1), in steps of 2 ** -23."""
    return jnp.minimum(keys.uniform(key, math.prod(shape)).astype(jnp.float32), 1 - 2**-23).reshape(shape)


def gumbel(key: jax.Array, count: int) -> jax.Array:
    """float[count]. The argmax of logits plus this noise is a sample of their softmax."""
    return -jnp.log(-jnp.log(keys.uniform(key, count, 1e-20)))


def normal(key: jax.Array, *shape: int) -> jax.Array:
    """float32[shape] of standard normals."""
    inside = keys.uniform(key, math.prod(shape), -1 + 2**-23, 1 - 2**-23).astype(jnp.float32)
    return math.sqrt(2) * jax.lax.erf_inv(inside).reshape(shape)
