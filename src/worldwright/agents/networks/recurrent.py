"""A network with a memory."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.networks.features import Features
from worldwright.agents.networks.layers import Dense, OwnTorso, Torso

_KEEP_BIAS = 2.0  # a new cell keeps most of its memory at each step, so that early cues reach late rewards


class RecurrentNetwork(eqx.Module):
    """A torso, then a gated recurrent unit (Cho et al., 2014), under a linear head that reads both."""

    torso: Torso | OwnTorso
    from_input: Dense
    from_memory: Dense
    head: Dense

    def __init__(self, torso: Torso | OwnTorso, size: int, outputs: int, gain: float, rng: np.random.Generator) -> None:
        self.torso, self.head = torso, Dense(torso.size + size, outputs, rng, gain)
        self.from_input, self.from_memory = Dense(torso.size, 3 * size, rng, 1.0), Dense(size, 3 * size, rng, 1.0)

    @property
    def size(self) -> int:
        """Of its memory."""
        return len(self.from_memory.weight)

    def step(self, features: Features, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`(output, memory)` after one observation."""
        seen = self.torso(features)
        memory = self._remember(self.from_input(seen), memory)
        return self.head(jnp.concatenate([seen, memory])), memory

    def unroll(self, features: Features, memory: jax.Array, ended: jax.Array) -> jax.Array:
        """The outputs for T observations in a row. The memory is wiped after each step that `ended`, bool[T]."""
        seen = jax.vmap(self.torso)(features)  # only the cell has to go step by step

        def advance(memory: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            memory = self._remember(step[0], memory)
            return jnp.where(step[1], 0, memory), memory

        _, memories = jax.lax.scan(advance, memory, (self.from_input(seen), ended))
        return self.head(jnp.concatenate([seen, memories], axis=1))

    def _remember(self, incoming: jax.Array, memory: jax.Array) -> jax.Array:
        new, old = jnp.split(incoming, 3), jnp.split(self.from_memory(memory), 3)
        keep, recall = jax.nn.sigmoid(new[0] + old[0] + _KEEP_BIAS), jax.nn.sigmoid(new[1] + old[1])
        return keep * memory + (1 - keep) * jnp.tanh(new[2] + recall * old[2])
