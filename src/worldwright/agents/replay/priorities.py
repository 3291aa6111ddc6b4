"""Sampling slots in proportion to their priorities, in logarithmic time (Schaul et al., 2016)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.naming import stored

_BRANCHES = 16  # a wide tree has few levels, and each level costs several small operations


@stored("levels", "max_priority")
class Priorities(NamedTuple):
    """A sum tree of the slots' priorities."""

    levels: tuple[jax.Array, ...]  # float[nodes, branches] each, from the slots up to the root's children
    max_priority: jax.Array  # float[]: the highest priority ever set, which new slots get

    @classmethod
    def empty(cls, slots: int) -> "Priorities":
        levels: list[jax.Array] = []
        while not levels or slots > 1:
            slots = -(-slots // _BRANCHES)
            levels.append(jnp.zeros((slots, _BRANCHES), jnp.float32))
        return cls(tuple(levels), jnp.ones((), jnp.float32))

    def set(self, slots: jax.Array, priorities: jax.Array) -> "Priorities":
        """With new priorities for `slots`. Sums are taken afresh, so rounding errors never build up."""
        levels, sums = [], priorities.astype(jnp.float32)
        max_priority = jnp.maximum(self.max_priority, sums.max())
        for level in self.levels:
            slots, branches = slots // _BRANCHES, slots % _BRANCHES
            levels.append(level.at[slots, branches].set(sums))
            sums = levels[-1][slots].sum(axis=1)
        return Priorities(tuple(levels), max_priority)

    def sample(self, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
        """One slot from each of n equal strata of the total, and its priority. `uniform` is float[n] in [0, 1)."""
        branches = np.arange(_BRANCHES)
        left = (np.arange(len(uniform), dtype=np.float32) + uniform) * (self.levels[-1].sum() / len(uniform))
        slots = jnp.zeros(len(uniform), jnp.int32)
        for level in reversed(self.levels):
            children = level[slots]
            before = jnp.dot(children, (branches[:, None] < branches).astype(np.float32), precision="highest")
            # The last child that starts early enough and is not empty: rounding cannot lead to an empty slot.
            branch = jnp.where((before <= left[:, None]) & (children > 0), branches, 0).max(axis=1)
            chosen = branches == branch[:, None]
            left, slots = left - jnp.where(chosen, before, 0).sum(axis=1), slots * _BRANCHES + branch
        return slots, jnp.where(chosen, children, 0).sum(axis=1)


def importance_weights(priorities: jax.Array, exponent: jax.Array | float) -> jax.Array:
    """Weights that correct the bias of sampling by `priorities`, fully at exponent 1. The largest is 1."""
    lowest = jnp.min(priorities, where=priorities > 0, initial=jnp.inf)
    return jnp.where(priorities > 0, (lowest / priorities) ** exponent, 0)
