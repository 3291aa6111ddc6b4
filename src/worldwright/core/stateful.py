"""What the adapters of stateful Python environments share. It imports no JAX."""

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np


class Forwarding:
    """Lets Gymnasium's attribute methods, and so `Batch.update`, reach the adapted `env`."""

    env: Any

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(authored(self), name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self if hasattr(self, name) else authored(self), name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if settable := force or self.has_wrapper_attr(name):
            setattr(authored(self), name, value)
        return settable


def authored(env: Any) -> Any:
    """The object that its author wrote, from inside any wrappers and adapters."""
    env = getattr(env, "unwrapped", env)
    return authored(env.env) if isinstance(env, Forwarding) else env


def vector_reward(reward: Any) -> str:
    """What to tell the user of a reward that is several numbers, after the name of its owner."""
    weights = [1.0] * np.size(reward)
    return (
        f"reward is {reward!r:.80}, but must be one number. Say how much each part counts, as in "
        f"gymnasium.wrappers.TransformReward(env, lambda reward: float(np.dot(reward, {weights!s:.80})))."
    )


def takes(method: Callable[..., Any], parameter: str) -> bool:
    """Whether `method` has a parameter of this name."""
    return parameter in inspect.signature(method).parameters


def required_arguments(method: Callable[..., Any]) -> int:
    """How many arguments `method` must be given."""
    named = (
        p for p in inspect.signature(method).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    )
    return sum(p.default is p.empty for p in named)


def seeded_reset(env: Any, seed: int | None, /, **options: Any) -> Any:
    """Call `env.reset`, which may take no seed."""
    if seed is None:
        return env.reset(**options)
    if takes(env.reset, "seed"):
        return env.reset(seed=seed, **options)
    reseed_own_generators(env, seed)
    return env.reset(**options)


def reseed_own_generators(env: Any, seed: int) -> None:
    """Seed the generators among `env`'s attributes, for a `reset` that takes no seed.

    Rows are copies of one instance, so they would otherwise all play the same episodes.
    """
    for i, value in enumerate(getattr(env, "__dict__", {}).values()):
        reseed(value, [seed, i])


def reseed(value: Any, entropy: list[int]) -> None:
    """Seed `value` in place, if it is one of NumPy's or Python's generators."""
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = type(value.bit_generator)(entropy).state
    elif isinstance(value, np.random.RandomState):
        value.seed(np.random.SeedSequence(entropy).generate_state(1))
    elif isinstance(value, random.Random):
        value.seed(str(entropy))
