"""One `ww.Env`, stepped from Python with as little overhead as we can. The exports stand on it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching._stacking import Blueprint, blueprint_of
from worldwright.core._advance import Outcome, advance, begin
from worldwright.core._env import Env, hook
from worldwright.core._host import host_errors
from worldwright.core._keys import key_from_bits
from worldwright.export._packing import Packer


class _Programs:
    """The compiled reset and step that all environments of one form share."""

    states: Packer
    outcomes: Packer

    def __init__(self, blueprint: Blueprint) -> None:
        def reset(attributes: dict[str, Any], bits: jax.Array, previous: Any) -> tuple[Any, jax.Array]:
            obs, state = begin(blueprint.build(attributes), key_from_bits(bits), previous)
            small = {name: value for name, value in attributes.items() if _is_small(value)}
            self.states = Packer((state, small))
            return obs, self.states.pack((state, small))

        def step(large: dict[str, Any], words: jax.Array, action: Any) -> jax.Array:
            state, small = self.states.unpack(words)
            state, outcome = advance(blueprint.build(large | small), state, action)
            self.outcomes = Packer(outcome)
            return jnp.concatenate([self.states.pack((state, small)), self.outcomes.pack(outcome)])

        self.reset, self.step = jax.jit(reset), jax.jit(step)


def _is_small(attribute: jax.Array) -> bool:
    """Whether it is cheaper to copy along with the state than to pass by itself."""
    return attribute.size <= 256


@functools.lru_cache(maxsize=64)
def _programs(blueprint: Blueprint, shapes: tuple[Any, ...], precision: Any) -> _Programs:
    return _Programs(blueprint)


class Stepper:
    """An episode of `env`, as it stood when the episode began."""

    def __init__(self, env: Env, bits: np.ndarray, previous: "Stepper | None") -> None:
        """Start from the key `bits`, or restart from `previous`. The observation is in `first_obs`."""
        self._env = env
        blueprint, attributes = blueprint_of(env)
        # Python's floats would be weakly typed, and putting small arrays on the device first would only cost time.
        attributes = {name: np.asarray(x) if isinstance(x, float) else x for name, x in attributes.items()}
        self._large = {name: jnp.array(value) for name, value in attributes.items() if not _is_small(value)}
        shapes = tuple((value.shape, value.dtype) for value in attributes.values())
        self._programs = _programs(blueprint, shapes, jax.dtypes.canonicalize_dtype(float))
        before = previous.state if previous and hook(env, "restart") else None
        with host_errors():
            self.first_obs, self._words = jax.tree.map(
                np.asarray, self._programs.reset(attributes | self._large, bits, before)
            )

    @property
    def state(self) -> Any:
        """The environment's own state."""
        return self._programs.states.unpack(self._words)[0]

    @state.setter
    def state(self, state: Any) -> None:
        packer = self._programs.states
        self._words = np.asarray(packer.pack((state, packer.unpack(self._words)[1])))

    def step(self, action: Any) -> Outcome:
        """Take a step in an episode that is not over. The outcome is in NumPy."""
        with host_errors():
            words = np.asarray(self._programs.step(self._large, self._words, action))
        self._words = words[: len(self._words)]
        return self._programs.outcomes.fetch(words[len(self._words) :])

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self._env, np.zeros(2, np.uint32), None), {"_words": self._words}
