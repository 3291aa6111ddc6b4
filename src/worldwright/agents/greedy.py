"""Choosing among discrete actions by their values. Actions are the last axis."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from worldwright.agents.networks.distributions import masked


def best_action(values: jax.Array, mask: jax.Array | None) -> jax.Array:
    """The first legal action of the highest value."""
    return masked(values, mask).argmax(axis=-1)


def best_value(values: jax.Array, mask: jax.Array | None) -> jax.Array:
    """The highest value of a legal action, or 0 where there is none."""
    best = masked(values, mask).max(axis=-1)
    return best if mask is None else jnp.where(mask.any(axis=-1), best, 0)


def epsilon_greedy(values: jax.Array, mask: jax.Array | None, epsilon: ArrayLike, uniform: jax.Array) -> jax.Array:
    """A random legal action with probability `epsilon`, or else a random best one. `uniform` is a draw for each."""
    values, exploring = masked(values, mask), uniform < epsilon
    legal = True if mask is None else mask
    candidates = jnp.where(exploring[..., None], legal, values == values.max(axis=-1, keepdims=True))
    # Within either branch the draw is still uniform, so reuse it: random numbers are the main cost here.
    rescaled = jnp.where(exploring, uniform / epsilon, (uniform - epsilon) / (1 - epsilon))
    counts = jnp.cumsum(candidates, axis=-1, dtype=jnp.int32)
    rank = jnp.minimum((rescaled * counts[..., -1]).astype(jnp.int32), counts[..., -1] - 1)
    return (counts <= rank[..., None]).sum(axis=-1, dtype=jnp.int32)


def linear_schedule(start: float, end: float, share: float, progress: jax.Array) -> jax.Array:
    """A value that goes linearly from `start` to `end` over the first `share` of a run."""
    return end + (start - end) * jnp.maximum(1 - progress / max(share, 1e-9), 0)
