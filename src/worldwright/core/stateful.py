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


def has_turns(env: Any) -> bool:
    """Whether `env`, in any style, is a game in which two players take turns."""
    return callable(getattr(env, "current_player", None))


def can_look_ahead(env: Any) -> bool:
    """Whether moves can be tried and taken back. A wrapper's own state, such as a count of steps, cannot."""
    if hasattr(env, "world_of"):  # a ww.Env, whose states are values
        return not callable(getattr(env, "make_batch", None))
    saveable = all(callable(getattr(authored(env), name, None)) for name in ("save_state", "load_state"))
    return saveable and getattr(env, "unwrapped", env) is env


def takes(method: Callable[..., Any], parameter: str) -> bool:
    """Whether `method` has a parameter of this name."""
    return parameter in inspect.signature(method).parameters


def seeded_reset(env: Any, seed: int | None) -> Any:
    """Call `env.reset`, which may take no seed."""
    if seed is None:
        return env.reset()
    if takes(env.reset, "seed"):
        return env.reset(seed=seed)
    reseed_own_generators(env, seed)
    return env.reset()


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


def python_hook(env: Any, name: str) -> Any:
    """The method of this name on `env` or on anything that it wraps, the outermost first, or None."""
    found = env.get_wrapper_attr(name) if hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(name) else None
    return next((hook for hook in (found, getattr(env, name, None)) if callable(hook)), None)
