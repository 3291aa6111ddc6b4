"""A recurrent network."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.networks.features import Features
from worldwright.agents.networks.layers import Dense, OwnTorso, Torso
from worldwright.core.naming import stored

_UPDATE_GATE_BIAS = 2.0  # so that an untrained cell keeps most of its memory, and can learn long dependencies


@stored("torso", "input_gates", "memory_gates", "head")
class RecurrentNetwork(eqx.Module):
    """A torso, then a gated recurrent unit (Cho et al., 2014), then a linear head on the outputs of both."""

    torso: Torso | OwnTorso
    input_gates: Dense
    memory_gates: Dense
    head: Dense

    def __init__(self, torso: Torso | OwnTorso, size: int, outputs: int, gain: float, rng: np.random.Generator) -> None:
        self.torso, self.head = torso, Dense(torso.size + size, outputs, rng, gain)
        self.input_gates, self.memory_gates = Dense(torso.size, 3 * size, rng, 1.0), Dense(size, 3 * size, rng, 1.0)

    @property
    def size(self) -> int:
        """The size of its memory."""
        return len(self.memory_gates.weight)

    def step(self, features: Features, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`(output, memory)` after one observation."""
        seen = self.torso(features)
        memory = self._gru(self.input_gates(seen), memory)
        return self.head(jnp.concatenate([seen, memory])), memory

    def unroll(self, features: Features, memory: jax.Array, ended: jax.Array) -> jax.Array:
        """The outputs for T observations in a row. The memory is wiped after each step that `ended`, bool[T]."""
        seen = jax.vmap(self.torso)(features)  # only the cell has to go step by step

        def advance(memory: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            gates, done = step
            memory = self._gru(gates, memory)
            return jnp.where(done, 0, memory), memory

        _, memories = jax.lax.scan(advance, memory, (self.input_gates(seen), ended))
        return self.head(jnp.concatenate([seen, memories], axis=1))

    def _gru(self, incoming: jax.Array, memory: jax.Array) -> jax.Array:
        (x_update, x_reset, x_new), (h_update, h_reset, h_new) = (
            jnp.split(x, 3) for x in (incoming, self.memory_gates(memory))
        )
        update, reset = jax.nn.sigmoid(x_update + h_update + _UPDATE_GATE_BIAS), jax.nn.sigmoid(x_reset + h_reset)
        return update * memory + (1 - update) * jnp.tanh(x_new + reset * h_new)
