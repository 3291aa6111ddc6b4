"""Adam on a network's weights as one vector: a few large operations compile and run sooner than many small."""

from typing import NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from worldwright.core.naming import stored
from worldwright.core.types import PyTree

Params = TypeVar("Params")


@stored("count", "mu", "nu")
class AdamState(NamedTuple):
    """Adam's moments, in the order of the weights' leaves. Reordering a network's fields would need a migration."""

    count: jax.Array  # type: ignore[assignment]  # int32[]: steps taken
    mu: jax.Array  # float[weights]: the running mean of the gradient
    nu: jax.Array  # float[weights]: and of its square


def new_optimizer(weights: PyTree) -> AdamState:
    """Adam's state before any step."""
    flat, _ = ravel_pytree(weights)
    return AdamState(jnp.zeros((), jnp.int32), jnp.zeros_like(flat), jnp.zeros_like(flat))


def adam_step(
    weights: Params,
    gradient: PyTree,
    optimizer: AdamState,
    rate: jax.Array,
    max_norm: float | None = None,
    epsilon: float = 1e-8,
) -> tuple[Params, AdamState]:
    """One step of Adam, with the gradient's global norm clipped to `max_norm`: `(weights, optimizer)`."""
    flat, unflatten = ravel_pytree(gradient)
    if max_norm is not None:
        flat, _ = optax.clip_by_global_norm(max_norm).update(flat, optax.EmptyState())
    direction, after = optax.scale_by_adam(eps=epsilon).update(flat, optax.ScaleByAdamState(**optimizer._asdict()))
    weights = jax.tree.map(lambda w, d: w - rate.astype(w.dtype) * d, weights, unflatten(direction))
    return weights, AdamState(**after._asdict())


def polyak(target: Params, online: Params, tau: float) -> Params:
    """`target` moved towards `online` by the fraction `tau`."""
    return cast(Params, optax.incremental_update(cast(PyTree, online), cast(PyTree, target), tau))
