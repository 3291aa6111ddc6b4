"""Arrays of random numbers for exploration and updates."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core import keys


def uniform(key: jax.Array, *shape: int) -> jax.Array:
    """float32[shape] in [0, 1), in steps of 2 ** -23."""
    return jnp.minimum(keys.uniform(key, math.prod(shape)).astype(jnp.float32), 1 - 2**-23).reshape(shape)


def permutations(key: jax.Array, count: int, size: int) -> jax.Array:
    """int[count, size]: shuffled ranges. Sorting is slow, so each is a fixed shuffle twice, rotated at random."""
    fixed = jnp.asarray(np.random.default_rng(size).permutation(size).astype(np.int32))
    first, second = (uniform(key, 2, count, 1) * size).astype(jnp.int32)
    return jax.lax.rem(fixed[jax.lax.rem(fixed + first, np.int32(size))] + second, np.int32(size))


def gumbel(key: jax.Array, count: int) -> jax.Array:
    """float[count]. The argmax of logits plus this noise is a sample of their softmax."""
    return -jnp.log(-jnp.log(keys.uniform(key, count, 1e-20)))


def normal(key: jax.Array, *shape: int) -> jax.Array:
    """float32[shape] of standard normals."""
    inside = keys.uniform(key, math.prod(shape), -1 + 2**-23, 1 - 2**-23).astype(jnp.float32)
    return math.sqrt(2) * jax.lax.erf_inv(inside).reshape(shape)


def next_normal(key: jax.Array, last: jax.Array, correlation: float) -> jax.Array:
    """Standard normals that follow `last`, with that correlation: a step of an AR(1) process."""
    return (correlation * last + jnp.sqrt(1 - correlation**2) * normal(key, *last.shape)).astype(last.dtype)
