"""Choosing among discrete actions by their values. Every function takes one row of values, or many."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.networks.distributions import masked


def best_action(values: jax.Array, mask: jax.Array | None) -> jax.Array:
    """The first legal action of the highest value."""
    return masked(values, mask).argmax(axis=-1)


def best_value(values: jax.Array, mask: jax.Array | None) -> jax.Array:
    """The highest value of a legal action, or 0 where there is none."""
    best = masked(values, mask).max(axis=-1)
    return best if mask is None else jnp.where(mask.any(axis=-1), best, 0)


def chosen(values: jax.Array, actions: jax.Array) -> jax.Array:
    """The value of each action. A masked sum, since the gradient of indexing is a scatter, slow on CPUs."""
    return jnp.where(np.arange(values.shape[-1]) == actions[..., None], values, 0).sum(axis=-1)


def epsilon_greedy(values: jax.Array, mask: jax.Array | None, epsilon: Any, uniform: jax.Array) -> jax.Array:
    """With probability `epsilon` any legal action, or else any of the best. `uniform` is one draw a row."""
    values, exploring = masked(values, mask), uniform < epsilon
    legal = True if mask is None else mask
    candidates = jnp.where(exploring[..., None], legal, values == values.max(axis=-1, keepdims=True))
    # Within either branch the draw is still uniform, so it serves again: random numbers are the main cost here.
    again = jnp.where(exploring, uniform / epsilon, (uniform - epsilon) / (1 - epsilon))
    counts = jnp.cumsum(candidates, axis=-1, dtype=jnp.int32)
    rank = jnp.minimum((again * counts[..., -1]).astype(jnp.int32), counts[..., -1] - 1)
    return (counts <= rank[..., None]).sum(axis=-1, dtype=jnp.int32)


def decayed(start: float, end: float, share: float, progress: jax.Array) -> jax.Array:
    """A value that goes linearly from `start` to `end` over the first `share` of a run."""
    return end + (start - end) * jnp.maximum(1 - progress / max(share, 1e-9), 0)
