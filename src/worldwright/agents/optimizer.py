"""Optimisers of a network's weights as one vector: a few large operations compile and run sooner than many small."""

import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from worldwright.core.naming import stored
from worldwright.core.types import PyTree

Params = TypeVar("Params")
_BETA1, _BETA2 = 0.9, 0.999
_SMALLEST_MATRIX_SIDE, _LARGEST_MATRIX_SIDE = 16, 512
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 4  # the coefficients are Jordan et al.'s (2024)
_ADAM_RMS = 0.2  # the usual size of Adam's steps, which Muon's are scaled to so that one rate suits both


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
    direction, after = _adam(_clipped(flat, max_norm), optimizer, epsilon)
    return jax.tree.map(lambda w, d: w - rate.astype(w.dtype) * d, weights, unflatten(direction)), after


def muon_step(
    flat: jax.Array, gradient: PyTree, optimizer: AdamState, rate: jax.Array, max_norm: float, epsilon: float
) -> tuple[jax.Array, AdamState]:
    """As `adam_step` on weights as one vector, but each matrix moves along its orthogonalised momentum (Muon).

    Biases, and matrices as narrow as a head, take Adam's step.
    """
    leaves = jax.tree.leaves(gradient)
    clipped = _clipped(ravel_pytree(leaves)[0], max_norm)
    adam, after = _adam(clipped, optimizer, epsilon)
    nesterov, parts, start = _BETA1 * after.mu + (1 - _BETA1) * clipped, [], 0
    for leaf in leaves:
        own, start = slice(start, start + leaf.size), start + leaf.size
        if leaf.ndim == 2 and _SMALLEST_MATRIX_SIDE <= min(leaf.shape) <= _LARGEST_MATRIX_SIDE:
            scale = _ADAM_RMS * math.sqrt(max(leaf.shape))
            parts.append(scale * orthogonalized(nesterov[own].reshape(leaf.shape)).ravel())
        else:
            parts.append(adam[own])
    return flat - rate.astype(flat.dtype) * jnp.concatenate(parts), after


def orthogonalized(matrix: jax.Array) -> jax.Array:
    """`matrix` with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = _NEWTON_SCHULZ

    def step(_: int, x: jax.Array) -> jax.Array:
        gram = x @ x.T
        return a * x + (b * gram + c * (gram @ gram)) @ x

    return jax.lax.fori_loop(0, _NEWTON_SCHULZ_STEPS, step, matrix / (jnp.linalg.norm(matrix) + 1e-12))


def _clipped(gradient: jax.Array, max_norm: float | None) -> jax.Array:
    return gradient if max_norm is None else gradient * (max_norm / jnp.maximum(jnp.linalg.norm(gradient), max_norm))


def _adam(gradient: jax.Array, state: AdamState, epsilon: float) -> tuple[jax.Array, AdamState]:
    count = state.count + (state.count < 2**31 - 1)
    mu, nu = (1 - _BETA1) * gradient + _BETA1 * state.mu, (1 - _BETA2) * gradient**2 + _BETA2 * state.nu
    first, second = ((1 - beta**count).astype(mu.dtype) for beta in (_BETA1, _BETA2))
    return (mu / first) / (jnp.sqrt(nu / second) + epsilon), AdamState(count, mu, nu)


def polyak(target: Params, online: Params, tau: float) -> Params:
    """`target` moved towards `online` by the fraction `tau`."""
    return jax.tree.map(lambda old, new: tau * new + (1 - tau) * old, target, online)
