"""Adam on a network's weights as one vector: a few large operations compile and run sooner than many small."""

from typing import Any

import jax
import optax
from jax.flatten_util import ravel_pytree


def new_optimiser(weights: Any) -> optax.OptState:
    """Adam's state before any step."""
    return optax.scale_by_adam().init(ravel_pytree(weights)[0])


def descend(
    weights: Any,
    gradient: Any,
    optimiser: optax.OptState,
    rate: jax.Array,
    max_norm: float | None = None,
    epsilon: float = 1e-8,
) -> tuple[Any, optax.OptState]:
    """One step of Adam: `(weights, optimiser)`."""
    flat, unflatten = ravel_pytree(gradient)
    if max_norm is not None:
        flat, _ = optax.clip_by_global_norm(max_norm).update(flat, optax.EmptyState())
    direction, optimiser = optax.scale_by_adam(eps=epsilon).update(flat, optimiser)
    return jax.tree.map(lambda w, d: w - rate.astype(w.dtype) * d, weights, unflatten(direction)), optimiser
