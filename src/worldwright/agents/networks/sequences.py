"""Text and sequences as a fixed number of measurements."""

import jax
import jax.numpy as jnp
import numpy as np

_BINS = 127  # a prime, and above the number of printable ASCII characters
_FIRST_ITEMS, _LAST_ITEMS = 16, 4


def text_features(text: jax.Array) -> jax.Array:
    """float[2 * 127] from uint8[n]: hashed counts of each three bytes in a row, and of each byte with its place."""
    now = text.astype(jnp.int32)
    before, earlier = (jnp.pad(now, (shift, 0))[: len(now)] for shift in (1, 2))
    trigrams = jax.lax.rem(now + 23 * before + 71 * earlier + now * before, np.int32(_BINS))
    placed = jax.lax.rem(now + 53 * np.arange(len(now), dtype=np.int32), np.int32(_BINS))
    present = (now > 0).astype(jnp.float32)
    bins = jnp.concatenate([trigrams, placed + _BINS])
    return jnp.zeros(2 * _BINS, jnp.float32).at[bins].add(jnp.concatenate([present, present]))


def sequence_features(items: jax.Array, length: jax.Array) -> jax.Array:
    """From float[capacity, d]: the length, the first 16 and last 4 items, and the sum, mean and extremes of all."""
    places, count = np.arange(len(items), dtype=np.int32), length.astype(jnp.float32)
    present = (places < length)[:, None]
    items = jnp.where(present, items, 0)
    last = (places == length - 1 - np.arange(_LAST_ITEMS, dtype=np.int32)[:, None]).astype(jnp.float32) @ items
    filled, total = jnp.where(present, items, items[0]), items.sum(axis=0)
    pooled = [total, total / jnp.maximum(count, 1), filled.min(axis=0), filled.max(axis=0)]
    return jnp.concatenate([count[None], items[:_FIRST_ITEMS].ravel(), last.ravel(), *pooled])
