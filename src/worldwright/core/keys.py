"""Keys and uniform draws: the same bits as `jax.random` gives, but faster.

On a CPU, JAX runs Threefry's rounds as a loop, which fuses with nothing and compiles to about ten
kernels wherever it is used. Written out, it is one vectorised kernel.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from worldwright.core.trees import is_key
from worldwright.core.xla_options import FOR_CPU

_THREEFRY = "threefry2x32"
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def as_key(key: jax.Array | int | None) -> jax.Array:
    """A typed key from a typed key, an old-style uint32 one, a seed, or None for seed 0."""
    if key is None or isinstance(key, int):
        return jax.random.key(key or 0)
    return key if is_key(key) else jax.random.wrap_key_data(key)


def key_from_bits(bits: Any) -> jax.Array:
    """The key whose data is `bits`, uint32[2]. Two counters, such as a seed and a step, make a good one."""
    return jax.random.wrap_key_data(bits, impl=_THREEFRY)


def two_words(key: jax.Array) -> jax.Array:
    """uint32[2] that follow from a key of any implementation."""
    return (
        jax.random.key_data(key) if str(jax.random.key_impl(key)) == _THREEFRY else jax.random.bits(key, (2,), "uint32")
    )


def fold_in(key: jax.Array, number: ArrayLike) -> jax.Array:
    """As `jax.random.fold_in`. An array of numbers gives an array of keys."""
    if not _is_written_out(key):
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.ravel(number))
        return keys.reshape(jnp.shape(number))
    return key_from_bits(jnp.stack(threefry(key, number), axis=-1))


def split(key: jax.Array, count: int) -> jax.Array:
    """key[count]. As with JAX's, key i is `fold_in(key, i)`, so never do both to one key."""
    return fold_in(key, np.arange(count, dtype=np.uint32))


def uniform(key: jax.Array, count: int, low: float = 0.0, high: float = 1.0) -> jax.Array:
    """float[count], as from `jax.random.uniform`."""
    if not _is_written_out(key) or jnp.result_type(float) != jnp.float32:
        return jax.random.uniform(key, (count,), minval=low, maxval=high)
    x, y = threefry(key, np.arange(count, dtype=np.uint32))
    return low + (high - low) * (((x ^ y) >> 9).astype(jnp.int32).astype(jnp.float32) * 2.0**-23)


def _is_written_out(key: jax.Array) -> bool:
    return FOR_CPU and str(jax.random.key_impl(key)) == _THREEFRY


@jax.jit
def threefry(key: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), of the block (0, number). The two broadcast."""
    first, second = jnp.unstack(jax.random.key_data(key), axis=-1)
    schedule = (first, second, first ^ second ^ _PARITY)
    x, y = jnp.broadcast_arrays(first, number.astype(jnp.uint32) + second)
    for block in range(5):
        for bits in _ROTATIONS[block % 2]:
            x = lax.add(x, y)
            rotated = lax.bitwise_or(
                lax.shift_left(y, np.uint32(bits)), lax.shift_right_logical(y, np.uint32(32 - bits))
            )
            y = lax.bitwise_xor(rotated, x)
        x = lax.add(x, schedule[(block + 1) % 3])
        y = lax.add(y, lax.add(schedule[(block + 2) % 3], np.uint32(block + 1)))
    return x, y
