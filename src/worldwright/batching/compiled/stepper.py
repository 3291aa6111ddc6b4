"""One `ww.Env`, stepped from Python with as little overhead as we can, for exports, rollouts and the checker."""

import copy
import functools
from collections.abc import Callable, Sequence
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
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.native.fused.direct import DirectFunction

_SMALL = 256  # elements. Such an attribute is cheaper to copy along with the state than to pass by itself


class Beginning(NamedTuple):
    """What an episode shows at its start. The fields are as in `Outcome`."""

    obs: PyTree
    alive: PyTree
    mask: PyTree


class _Programs:
    """The reset and step that all environments of one form share.

    Each updates a vector of words: the state, then the small attributes, then what is seen.
    """

    states: Packer
    beginnings: Packer
    outcomes: Packer

    def __init__(self, blueprint: Blueprint, shapes: Sequence[Any], brief: bool) -> None:
        shapes = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype, True)) for shape, dtype in shapes]
        by_name = dict(zip(blueprint.names, shapes, strict=True))
        self.large = {name: shape for name, shape in by_name.items() if shape.size > _SMALL and not is_key(shape)}
        self.small = [name for name in by_name if name not in self.large]
        self.attributes = Packer([by_name[name] for name in self.small])
        self._blueprint, self._options = blueprint, UNOPTIMISED if brief else None
        self._resets: dict[Packer | None, DirectFunction] = {}
        self._step: DirectFunction | None = None

    @property
    def carried(self) -> int:
        """The words that pass from step to step."""
        return self.states.size + self.attributes.size

    def reset(self, previous: Packer | None) -> DirectFunction:
        """It starts from the state that `previous` describes, if any, and takes the small attributes and a key."""

        def reset(before: jax.Array, large: Sequence[jax.Array], small: jax.Array, bits: jax.Array) -> list[jax.Array]:
            env = self._built(large, small)
            obs, state = begin(env, key_from_bits(bits), previous and previous.unpack(before))
            seen = Beginning(obs, alive_agents(env, env.world_of(state)), first_mask(env, state))
            if previous is None:
                self.states, self.beginnings = Packer(state), Packer(seen)
            return [self.states.pack(state), small, self.beginnings.pack(seen)]

        if previous not in self._resets:
            if previous:
                self.reset(None)
            given = [_words(self.attributes.size), _words(2)]
            self._resets[previous] = self._compiled(reset, previous.size if previous else 0, given)
        return self._resets[previous]

    def step(self, env: Env) -> DirectFunction:
        """It takes the leaves of an action."""

        def step(words: jax.Array, large: Sequence[jax.Array], *action: jax.Array) -> list[jax.Array]:
            state, small = jnp.split(words, [self.states.size])
            given = self.states.unpack(state), jax.tree.unflatten(structure, action)
            state, outcome = advance(self._built(large, small), *given)
            self.outcomes = Packer(outcome)
            return [self.states.pack(state), small, self.outcomes.pack(outcome)]

        if self._step is None:
            action, structure = jax.tree.flatten(shapes_of(env.action_space, groups=env.groups))
            self._step = self._compiled(step, self.carried, action)
        return self._step

    def _built(self, large: Sequence[jax.Array], small: jax.Array) -> Env:
        attributes = dict(zip([*self.large, *self.small], [*large, *self.attributes.unpack(small)], strict=True))
        self._blueprint.verify(attributes)
        return self._blueprint.build(attributes)

    def _compiled(self, fn: Callable[..., list[jax.Array]], words: int, shapes: list[Any]) -> DirectFunction:
        def flat(words: jax.Array, *others: jax.Array) -> jax.Array:
            return jnp.concatenate(fn(words, others[: len(self.large)], *others[len(self.large) :]))

        return DirectFunction(flat, [_words(words), *self.large.values(), *shapes], self._options)


def _words(count: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count,), np.uint32)


@functools.lru_cache(maxsize=64)
def _programs(blueprint: Blueprint, shapes: tuple[Any, ...], precision: Any, brief: bool) -> _Programs:
    return _Programs(blueprint, shapes, brief)


class _Call(NamedTuple):
    """A program with memory of its own."""

    words: np.ndarray
    run: Callable[..., None]
    carried: np.ndarray  # the first of the words
    seen: Callable[[], Any]  # reads the rest


class Stepper:
    """Episodes of `env`, as it stood when it was last read. For a `brief` use it compiles sooner, and steps slower."""

    def __init__(self, env: Env, brief: bool = False) -> None:
        self._brief, self._calls = brief, dict[Packer | None, _Call]()
        self._programs: Any = None
        self._step: _Call | None = None
        self._words: Any = None  # those that are carried
        self._read(env)

    def _read(self, env: Env) -> None:
        blueprint, values = blueprint_of(env)
        shapes = tuple(((), float) if isinstance(x, float) else (x.shape, x.dtype) for x in values.values())
        programs = _programs(blueprint, shapes, jax.dtypes.canonicalize_dtype(float), self._brief)
        self._small = programs.attributes.pack([values[name] for name in programs.small], np)
        if programs.large or programs is not self._programs:
            self._large = [jnp.array(values[name]) for name in programs.large]
            self._calls, self._step = {}, None
        self.env, self._programs = env, programs

    def _bound(self, function: DirectFunction, seen: Packer) -> _Call:
        words, run = function.bound(self._large)
        return _Call(words, run, words[: self._programs.carried], seen.reader(words[self._programs.carried :]))

    def compile(self) -> None:
        """Compile now what the first calls would, without running anything."""
        self._programs.reset(None)
        self._programs.step(self.env)
        if hook(self.env, "restart"):
            self._programs.reset(self._programs.states)

    def reset(self, bits: np.ndarray, restart: bool = False, env: Env | None = None) -> Beginning:
        """Read any `env`, and start from the key `bits`, or `restart` from where it stands. The result is in NumPy."""
        previous = self._programs.states if restart and self._words is not None and hook(self.env, "restart") else None
        if env is not None:
            self._read(env)
        if previous not in self._calls:
            self._calls[previous] = self._bound(self._programs.reset(previous), self._programs.beginnings)
        words, run, carried, seen = self._calls[previous]
        if previous:
            words[: previous.size] = self._words[: previous.size]
        run(self._small, bits)
        self._words = carried
        return seen()

    @property
    def state(self) -> PyTree:
        """The environment's own state; None before the first reset."""
        return None if self._words is None else self._programs.states.unpack(self._words.copy())

    @state.setter
    def state(self, state: PyTree) -> None:
        self._words = np.concatenate([self._programs.states.pack(state, np), self._small])

    def step(self, action: PyTree) -> Outcome:
        """Take a step in an episode that is not over, with an action that conforms. The outcome is in NumPy."""
        if self._step is None:
            self._step = self._bound(self._programs.step(self.env), self._programs.outcomes)
        _, run, carried, seen = self._step
        if self._words is not carried:
            carried[:], self._words = self._words, carried
        run(*jax.tree_util.tree_leaves(action))
        return seen()

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (self.env, self._brief, copy.copy(self._words))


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
