"""A reward for unusual observations, for tasks in which random play finds no reward of their own."""

import jax
import jax.numpy as jnp

from worldwright.agents.agent import Transition
from worldwright.agents.networks.features import Features

_HALF_LIFE = 100  # the bonus halves with every so many rewards that are found
_WEIGHT = 2.0  # of the bonus's discounted sum, beside returns that are scaled to a spread of 1


def novelty_rewards(seen: Features, step: Transition, found: jax.Array, gamma: float) -> tuple[jax.Array, jax.Array]:
    """A bonus for each of a rollout's [T, B] steps, and the new count of rewards `found`.

    The bonus is the distance of where a step led from the rollout's mean, in standard deviations. A reward is found
    where a step earns more than most do, or ends a penalty that every step pays.
    """
    parts = [seen.vector(), *(image.reshape(*image.shape[:2], -1) for image in seen.float_images())]
    points, active = jnp.concatenate(parts, axis=-1), step.active

    def standardized(x: jax.Array) -> jax.Array:
        where = active.reshape(active.shape + (1,) * (x.ndim - 2))
        count = jnp.maximum(active.sum(), 1)
        centred = jnp.where(where, x - x.sum((0, 1), where=where) / count, 0)
        return centred * jax.lax.rsqrt(jnp.square(centred).sum((0, 1)) / count + 1e-6)

    distance = jnp.sqrt(jnp.square(standardized(points)).sum(axis=-1))
    usual = jnp.nan_to_num(step.reward.mean(where=active & ~step.done))
    better = step.reward > usual + 0.5 * jnp.abs(usual) + 1e-12
    found += (active & (better | (step.terminated & (usual < 0) & (step.reward >= 1.5 * usual)))).sum()
    return _WEIGHT * jnp.maximum(1 - gamma, 0.01) * 0.5 ** (found / _HALF_LIFE) * standardized(distance), found
