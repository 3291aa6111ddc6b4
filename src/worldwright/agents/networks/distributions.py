"""Distributions over one agent's actions, and the map from an agent's units to an environment's."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.noise import gumbel
from worldwright.agents.types import Array
from worldwright.core.errors import UsageError
from worldwright.core.keys import uniform
from worldwright.core.spaces.plain import mask_of
from worldwright.core.spaces.traced import flat_mask, jax_dtype
from worldwright.core.trees import select
from worldwright.core.types import PyTree, Space
from worldwright.sources.requirements import value_ranges

LOWEST_LOG_PROB = -100.0  # a masked logit would otherwise overflow in products and gradients


class MultiCategorical(NamedTuple):
    """Independent categorical distributions. An action is int[components], counted from 0."""

    log_probs: tuple[jax.Array, ...]  # float[choices] for each component

    @classmethod
    def from_logits(cls, logits: jax.Array, counts: list[int], mask: jax.Array | None) -> "MultiCategorical":
        edges = itertools.pairwise([0, *itertools.accumulate(counts)])
        return cls(tuple(jax.nn.log_softmax(masked(logits, mask)[start:stop]) for start, stop in edges))

    def mode(self) -> jax.Array:
        return jnp.stack([part.argmax() for part in self.log_probs])

    def sample(self, key: jax.Array) -> jax.Array:
        counts = [len(part) for part in self.log_probs]
        noise = jnp.split(gumbel(key, sum(counts)), np.cumsum(counts)[:-1])
        return jnp.stack([(part + g).argmax() for part, g in zip(self.log_probs, noise, strict=True)])

    def log_prob(self, action: jax.Array) -> jax.Array:
        picked = [at_action(part, action[i]) for i, part in enumerate(self.log_probs)]
        return sum(picked[1:], picked[0])

    def entropy(self) -> jax.Array:
        parts = jnp.maximum(jnp.concatenate(self.log_probs), LOWEST_LOG_PROB)
        return -(jnp.exp(parts) * parts).sum()


class DiagonalGaussian(NamedTuple):
    """Independent normals. An action is float[dimensions], where ±1 are the bounds."""

    mean: jax.Array
    log_std: jax.Array
    used: jax.Array | bool = True  # bool[dimensions]: a masked dimension stays at 0 and counts for nothing

    def mode(self) -> jax.Array:
        return jnp.where(self.used, self.mean, 0)

    def sample(self, key: jax.Array) -> jax.Array:
        # Not `noise.normal`, whose draws differ in their last bits: a seed would give other weights.
        noise = math.sqrt(2) * jax.lax.erf_inv(uniform(key, len(self.mean), -1 + 2**-23))
        return jnp.where(self.used, self.mean + jnp.exp(self.log_std) * noise, 0)

    def log_prob(self, action: jax.Array) -> jax.Array:
        distance = (action - self.mean) * jnp.exp(-self.log_std)
        return -jnp.where(self.used, 0.5 * distance**2 + self.log_std + 0.5 * math.log(math.tau), 0).sum()

    def entropy(self) -> jax.Array:
        return jnp.where(self.used, self.log_std + 0.5 * math.log(math.tau * math.e), 0).sum()


def distribution_of(
    space: Space, outputs: jax.Array, log_std: Array | None, mask: jax.Array | None
) -> MultiCategorical | DiagonalGaussian:
    """The distribution that an actor's outputs stand for. `log_std` is None for discrete actions."""
    if log_std is None:
        return MultiCategorical.from_logits(outputs, counts_of(space), mask)
    return DiagonalGaussian(outputs, jnp.asarray(log_std), True if mask is None else mask)


def masked(scores: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`scores` with illegal entries at the lowest finite value; -inf would give NaN when all are illegal."""
    return scores if mask is None else jnp.where(mask, scores, jnp.finfo(scores.dtype).min)


def at_action(values: jax.Array, actions: jax.Array) -> jax.Array:
    """Each action's entry: [*n, ...] from `values`, [*n, actions, ...], and `actions`, int[*n]."""
    # A masked sum, since the gradient of indexing is a scatter, which is slow on CPUs.
    taken = np.arange(values.shape[actions.ndim]) == actions[..., None]
    return select(taken, values, 0).sum(axis=actions.ndim)


def counts_of(space: Space) -> list[int]:
    """How many choices each component of a discrete action has."""
    _, counts = value_ranges(space)
    return counts


def output_size(space: Space) -> int:
    """The number of network outputs for an action from `space`."""
    return math.prod(space.shape) if isinstance(space, spaces.Box) else sum(counts_of(space))


def legal_actions(space: Space, obs: PyTree) -> jax.Array | None:
    """bool[output_size]: the mask in one observation, or None where there is none."""
    if (mask := mask_of(obs)) is None:
        return None
    if (mask := flat_mask(mask)).size != output_size(space):
        raise UsageError(
            f"The observation's action_mask has {mask.size} entries, but {space} needs {output_size(space)}: "
            "one for each choice of each component, in order, or for each dimension of a Box."
        )
    return mask


def to_environment(space: Any, action: jax.Array) -> jax.Array:
    """An action in the agent's units as an element of `space`."""
    action = action.reshape(space.shape)
    if isinstance(space, spaces.Box):
        middle, reach = space.high / 2 + space.low / 2, space.high / 2 - space.low / 2
        action = jnp.clip(middle + reach * action, space.low, space.high)
    elif not isinstance(space, spaces.MultiBinary):
        action = action + space.start
    return action.astype(jax_dtype(space))
