"""One `ww.Env`, stepped from Python with as little overhead as we can, for exports, rollouts and the checker."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.compiled._packing import Packer
from worldwright.batching.compiled.stacking import Blueprint, blueprint_of
from worldwright.core.advance import Outcome, advance, alive_agents, begin, first_mask
from worldwright.core.env import Env
from worldwright.core.hooks import hook
from worldwright.core.keys import key_from_bits
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.types import PyTree
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.native.host import host_errors


class Beginning(NamedTuple):
    """What an episode shows at its start. The fields are as in `Outcome`."""

    obs: PyTree
    alive: PyTree
    mask: PyTree


class _Programs:
    """The compiled reset and step that all environments of one form share."""

    states: Packer
    outcomes: Packer

    def __init__(self, blueprint: Blueprint, brief: bool) -> None:
        def reset(attributes: dict[str, Any], bits: jax.Array, previous: PyTree) -> tuple[Beginning, jax.Array]:
            blueprint.verify(attributes)
            obs, state = begin(env := blueprint.build(attributes), key_from_bits(bits), previous)
            small = {name: value for name, value in attributes.items() if _is_small(value)}
            self.states = Packer((state, small))
            seen = Beginning(obs, alive_agents(env, env.world_of(state)), first_mask(env, state))
            return seen, self.states.pack((state, small))

        def step(large: dict[str, Any], words: jax.Array, action: PyTree) -> jax.Array:
            state, small = self.states.unpack(words)
            blueprint.verify(large | small)
            state, outcome = advance(blueprint.build(large | small), state, action)
            self.outcomes = Packer(outcome)
            return jnp.concatenate([self.states.pack((state, small)), self.outcomes.pack(outcome)])

        self.reset, self.step = (jax.jit(fn, compiler_options=UNOPTIMISED if brief else None) for fn in (reset, step))


def _is_small(attribute: jax.Array) -> bool:
    """Whether it is cheaper to copy along with the state than to pass by itself."""
    return attribute.size <= 256


@functools.lru_cache(maxsize=64)
def _programs(blueprint: Blueprint, shapes: tuple[Any, ...], precision: Any, brief: bool) -> _Programs:
    return _Programs(blueprint, brief)


class Stepper:
    """Episodes of `env`, as it stood when this was made. For a `brief` use it compiles sooner, and steps slower."""

    def __init__(self, env: Env, brief: bool = False) -> None:
        self.env, self._brief = env, brief
        blueprint, attributes = blueprint_of(env)
        # Python's floats would be weakly typed, and putting small arrays on the device first would only cost time.
        attributes = {name: np.asarray(x) if isinstance(x, float) else x for name, x in attributes.items()}
        self._large = {name: jnp.array(value) for name, value in attributes.items() if not _is_small(value)}
        self._attributes = attributes | self._large
        shapes = tuple((value.shape, value.dtype) for value in attributes.values())
        self._programs = _programs(blueprint, shapes, jax.dtypes.canonicalize_dtype(float), brief)
        self._words: Any = None

    def compile(self) -> None:
        """Compile now what the first calls would, without running anything."""
        programs, bits = self._programs, np.zeros(2, np.uint32)
        programs.reset.lower(self._attributes, bits, None).compile()
        _, words = programs.reset.eval_shape(self._attributes, bits, None)
        programs.step.lower(self._large, words, shapes_of(self.env.action_space, groups=self.env.groups)).compile()
        if hook(self.env, "restart"):
            programs.reset.lower(self._attributes, bits, jax.eval_shape(programs.states.unpack, words)[0]).compile()

    def reset(self, bits: np.ndarray, previous: "Stepper | None" = None) -> Beginning:
        """Start from the key `bits`, or restart from where `previous` stands. The result is in NumPy."""
        before = previous.state if previous and hook(self.env, "restart") else None
        with host_errors():
            seen, self._words = jax.tree.map(np.asarray, self._programs.reset(self._attributes, bits, before))
        return seen

    @property
    def state(self) -> PyTree:
        """The environment's own state; None before the first reset."""
        return None if self._words is None else self._programs.states.unpack(self._words)[0]

    @state.setter
    def state(self, state: PyTree) -> None:
        packer = self._programs.states
        self._words = packer.pack((state, packer.unpack(self._words)[1]), np)

    def step(self, action: PyTree) -> Outcome:
        """Take a step in an episode that is not over. The outcome is in NumPy."""
        with host_errors():
            words = np.asarray(self._programs.step(self._large, self._words, action))
        self._words = words[: len(self._words)]
        return self._programs.outcomes.fetch(words[len(self._words) :])

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (self.env, self._brief, self._words)


def _revived(env: Env, brief: bool, words: Any) -> Stepper:
    stepper = Stepper(env, brief)
    stepper.reset(np.zeros(2, np.uint32))  # another process has yet to learn the state's layout
    stepper._words = words
    return stepper


def seed_bits(seed: int) -> np.ndarray:
    """The bits of `jax.random.key(seed)`. A seed past 32 bits has a key of its own too."""
    if seed >= 2**64:
        return np.random.SeedSequence(seed).generate_state(2)
    return np.array(divmod(seed, 2**32), np.uint32)


def drawn_bits(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=2, dtype=np.uint32)
