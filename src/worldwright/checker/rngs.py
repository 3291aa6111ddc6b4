"""Random generators: the process-wide ones, and those that an environment can reach."""

import contextlib
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.checker.values import snapshot
from worldwright.checker.watchdog import Abandoned
from worldwright.core.stateful import authored

Rng = np.random.Generator | np.random.RandomState | random.Random
_LIBRARIES = ("gymnasium", "pettingzoo", "worldwright", "builtins", "typing", "abc", "numpy")
_DEEPEST = 5
_MOST_ITEMS = 64


def global_rng_states() -> dict[str, object]:
    """The process-wide generators' states, in a form that == compares."""
    state: Any = np.random.get_state(legacy=False)
    inner = {name: np.asarray(value).tobytes() for name, value in state["state"].items()}
    states: dict[str, object] = {"NumPy's np.random": (inner, state["has_gauss"]), "Python's random": random.getstate()}
    if torch := sys.modules.get("torch"):
        states["PyTorch's default"] = torch.get_rng_state().numpy().tobytes()
    return states


def changed_global_rng(before: dict[str, object]) -> str | None:
    """The name of a process-wide generator whose state differs from `before`."""
    return next((name for name, state in global_rng_states().items() if state != before.get(name, state)), None)


def seed_global_rngs(seed: int) -> None:
    np.random.seed(seed)
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def global_rngs_restored() -> Iterator[None]:
    """Restore the process-wide generators afterwards, unless the block hung and the caller has moved on."""
    torch = sys.modules.get("torch")
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    torch_state = torch and torch.get_rng_state()
    try:
        yield
    finally:
        if not isinstance(sys.exception(), Abandoned):
            np.random.set_state(numpy_state)
            random.setstate(python_state)
            if torch:
                torch.set_rng_state(torch_state)


def states_of(data: dict[str, Any]) -> dict[str, object]:
    """A snapshot of each value in `data`; of a generator, that is its state."""

    def state(value: Any) -> object:
        if isinstance(value, np.random.Generator):
            return snapshot(value.bit_generator.state)
        if isinstance(value, random.Random):
            return None if isinstance(value, random.SystemRandom) else value.getstate()
        return snapshot(value.get_state(legacy=False) if isinstance(value, np.random.RandomState) else value)

    return {name: state(value) for name, value in data.items()}


def generators_of(env: object) -> dict[str, Rng]:
    """The generators among `env`'s attributes, however deep, by name."""
    return {name: value for name, value in _reachable(env).items() if isinstance(value, Rng)}


def shared_data(first: object, second: object) -> dict[str, Any]:
    """What two instances can both reach: through their attributes, their classes and those classes' modules."""
    theirs = {id(value) for value in _reachable(second).values()}
    found = {name: value for name, value in _reachable(first).items() if id(value) in theirs}
    for cls in type(authored(first)).__mro__:
        if cls.__module__.partition(".")[0] not in _LIBRARIES:
            found |= {f"{cls.__name__}.{name}": value for name, value in vars(cls).items()}
            for method in vars(cls).values():
                if isinstance(method, types.FunctionType):
                    found |= {n: method.__globals__[n] for n in method.__code__.co_names if n in method.__globals__}
    return {name: value for name, value in found.items() if _is_data(value) and "__" not in name}


def _reachable(env: object) -> dict[str, Any]:
    found: dict[str, Any] = {}
    visited: set[int] = set()

    def visit(value: Any, name: str, depth: int) -> None:
        if id(value) in visited or depth > _DEEPEST or not _is_data(value) or isinstance(value, int | float | str):
            return
        visited.add(id(value))
        found[name] = value
        if isinstance(value, dict | list | tuple):
            for key, part in list(value.items() if isinstance(value, dict) else enumerate(value))[:_MOST_ITEMS]:
                visit(part, f"{name}[{key!r}]", depth + 1)
        elif not isinstance(value, Rng):
            for key, part in getattr(value, "__dict__", {}).items():
                visit(part, f"{name}.{key}", depth + 1)

    visit(authored(env), "self", 0)
    visit(env, "wrapper", 0)
    return found


def _is_data(value: object) -> bool:
    return value is not None and not callable(value) and not isinstance(value, types.ModuleType)
