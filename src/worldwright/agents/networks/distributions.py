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
from worldwright.core.keys import split, uniform
from worldwright.core.spaces.plain import flat_mask, has_bound, map_space, mask_entries, mask_of, mask_parts
from worldwright.core.spaces.traced import held_bounds, jax_dtype
from worldwright.core.trees import select
from worldwright.core.types import PyTree, Space
from worldwright.sources.requirements import value_ranges

LOWEST_LOG_PROB = -100.0  # a masked logit would otherwise overflow in products and gradients
_MOST_CHOICES_IN_A_BOX = 32


class MultiCategorical(NamedTuple):
    """Independent categorical distributions. An action is int[components], counted from 0."""

    log_probs: tuple[jax.Array, ...]  # float[choices] for each component

    @classmethod
    def from_logits(cls, logits: jax.Array, counts: list[int], mask: jax.Array | None) -> "MultiCategorical":
        edges = itertools.pairwise([0, *itertools.accumulate(counts)])
        return cls(tuple(jax.nn.log_softmax(masked(logits, mask)[start:stop]) for start, stop in edges))

    def mode(self) -> jax.Array:
        return jnp.stack([part.argmax() for part in self.log_probs])

    def sample(self, key: jax.Array, normals: jax.Array | None = None) -> jax.Array:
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

    def sample(self, key: jax.Array, normals: jax.Array | None = None) -> jax.Array:
        """`normals`, float[dimensions], take the place of fresh draws."""
        if normals is None:  # not `noise.normal`, whose draws differ in their last bits, and would give other weights
            normals = math.sqrt(2) * jax.lax.erf_inv(uniform(key, len(self.mean), -1 + 2**-23))
        return jnp.where(self.used, self.mean + jnp.exp(self.log_std) * normals, 0)

    def log_prob(self, action: jax.Array) -> jax.Array:
        distance = (action - self.mean) * jnp.exp(-self.log_std)
        return -jnp.where(self.used, 0.5 * distance**2 + self.log_std + 0.5 * math.log(math.tau), 0).sum()

    def entropy(self) -> jax.Array:
        return jnp.where(self.used, self.log_std + 0.5 * math.log(math.tau * math.e), 0).sum()


class Mixed(NamedTuple):
    """Choices and amounts, drawn independently. An action is a pair of theirs."""

    choices: MultiCategorical
    amounts: DiagonalGaussian

    def mode(self) -> tuple[jax.Array, jax.Array]:
        return self.choices.mode(), self.amounts.mode()

    def sample(self, key: jax.Array, normals: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        keys = split(key, 2)
        return self.choices.sample(keys[0]), self.amounts.sample(keys[1], normals)

    def log_prob(self, action: PyTree) -> jax.Array:
        return self.choices.log_prob(action[0]) + self.amounts.log_prob(action[1])

    def entropy(self) -> jax.Array:
        return self.choices.entropy() + self.amounts.entropy()


def distribution_of(
    space: Space, outputs: jax.Array, log_std: Array | None, mask: jax.Array | None
) -> MultiCategorical | DiagonalGaussian | Mixed:
    """The distribution that an actor's outputs stand for: logits, then means. `log_std` is None without amounts."""
    counts = counts_of(space)
    if log_std is None:
        return MultiCategorical.from_logits(outputs, counts, mask)
    if not counts:
        return DiagonalGaussian(outputs, jnp.asarray(log_std), True if mask is None else mask)
    logits, means = jnp.split(outputs, [sum(counts)])
    return Mixed(MultiCategorical.from_logits(logits, counts, mask), DiagonalGaussian(means, jnp.asarray(log_std)))


def masked(scores: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`scores` with illegal entries at the lowest finite value; -inf would give NaN when all are illegal."""
    return scores if mask is None else jnp.where(mask, scores, jnp.finfo(scores.dtype).min)


def at_action(values: jax.Array, actions: jax.Array) -> jax.Array:
    """Each action's entry: [*n, ...] from `values`, [*n, actions, ...], and `actions`, int[*n]."""
    # A masked sum, since the gradient of indexing is a scatter, which is slow on CPUs.
    taken = np.arange(values.shape[actions.ndim]) == actions[..., None]
    return select(taken, values, 0).sum(axis=actions.ndim)


def _parts(space: Space) -> list[Any]:
    parts: list[Any] = []
    map_space(parts.append, space, where="action")
    return parts


def _is_amount(part: Any) -> bool:
    """Whether a part of an action is drawn from a normal. A Box of a few whole numbers is a choice instead."""
    if not isinstance(part, spaces.Box):
        return False
    return part.dtype.kind == "f" or not part.is_bounded() or max(value_ranges(part)[1]) > _MOST_CHOICES_IN_A_BOX


def counts_of(space: Space) -> list[int]:
    """How many choices each discrete component of an action has."""
    return [count for part in _parts(space) if not _is_amount(part) for count in value_ranges(part)[1]]


def amounts_of(space: Space) -> int:
    """How many continuous components an action has."""
    return sum(math.prod(part.shape) for part in _parts(space) if _is_amount(part))


def output_size(space: Space) -> int:
    """The number of network outputs for an action from `space`."""
    return sum(counts_of(space)) + amounts_of(space)


def legal_actions(space: Space, obs: PyTree) -> jax.Array | None:
    """The mask in one observation, or None: bool[logits], or for a lone Box of amounts bool[dimensions]."""
    if (mask := mask_of(obs)) is None:
        return None
    mask, size = (
        flat_mask(mask, space, jnp),
        output_size(space) if isinstance(space, spaces.Box) else mask_entries(space),
    )
    if mask.size != size:
        raise UsageError(
            f"The observation's action_mask has {mask.size} entries, but {space} needs {size}: "
            "one for each choice of each component, in order, or for each dimension of a Box."
        )
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return mask
    part_of, choices = mask_parts(mask), [part for part in _parts(space) if not _is_amount(part)]
    legal = [np.ones(output_size(part), bool) if (own := part_of(part)) is None else own for part in choices]
    return jnp.concatenate(legal) if legal else None


def to_environment(space: Any, action: PyTree) -> PyTree:
    """An action in the agent's units as an element of `space`."""
    given = action if isinstance(action, tuple) else (action, action)  # its choices, and its amounts
    used = [0, 0]

    def leaf(part: Any) -> jax.Array:
        amount, size = _is_amount(part), math.prod(part.shape)
        used[amount] += size
        own = jnp.ravel(given[amount])[used[amount] - size : used[amount]].reshape(part.shape)
        if amount:
            own = _within_bounds(part, own)
        elif not isinstance(part, spaces.MultiBinary):
            own = own + (part.low.astype(np.int32) if isinstance(part, spaces.Box) else part.start)
        return own.astype(jax_dtype(part))

    return map_space(leaf, space)


def from_environment(space: Any, action: PyTree) -> tuple[jax.Array, jax.Array]:
    """An element of `space` in the agent's units: its choices, int[components], and its amounts."""
    choices, amounts = [jnp.zeros(0, jnp.int32)], [jnp.zeros(0)]

    def leaf(part: Any, value: jax.Array) -> None:
        if _is_amount(part):
            middle, half = _units(part)
            amounts.append(jnp.ravel((value - middle) / np.where(half > 0, half, 1)))
        else:
            choices.append(jnp.ravel(value).astype(jnp.int32) - np.array(value_ranges(part)[0], np.int32))

    map_space(leaf, space, action)
    return jnp.concatenate(choices), jnp.concatenate(amounts)


def _units(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """What 0 and a unit mean. ±1 are the bounds; where one is missing, a unit is the environment's own."""
    whole = box.dtype.kind != "f"
    below, above = has_bound(box.low, box.bounded_below), has_bound(box.high, box.bounded_above)
    low, high = (
        np.where(*end, 0).astype(float if whole else box.dtype) for end in ((below, box.low), (above, box.high))
    )
    low, high = np.where(below, low, np.where(above, high - 2, -1)), np.where(above, high, np.where(below, low + 2, 1))
    return high / 2 + low / 2, high / 2 - low / 2


def _within_bounds(box: spaces.Box, action: jax.Array) -> jax.Array:
    (lowest, highest), (middle, half), whole = held_bounds(box), _units(box), box.dtype.kind != "f"
    action = middle + half * action
    if whole:  # 2^31 - 128 is the last float32 that int32 holds
        action = jnp.clip(jnp.floor(action + 0.5), -(2**31), 2**31 - 128)
        lowest, highest = (np.minimum(end.astype(np.int64), 2**31 - 1).astype(np.int32) for end in (lowest, highest))
        action = action.astype(jnp.int32)
    return jnp.clip(action, lowest, highest)
