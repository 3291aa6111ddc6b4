"""The `options` of Gymnasium's and PettingZoo's `reset`. It imports no JAX."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import numpy as np

from worldwright.core.errors import UsageError, suggest

Environment = TypeVar("Environment")
OPTIONS = "_reset_options"  # the attribute in which a `ww.Env` holds them, so that numbers among them are traced
_API_TEST = {"options": 1}  # PettingZoo's own tests pass this, and expect it to be ignored


def checked_options(options: Any, known: Collection[str], name: str, cure: str = "") -> dict[str, Any]:
    """`options` as a dict, or an error if the environment called `name` does not know them all."""
    if options is not None and not isinstance(options, Mapping):
        raise UsageError(f"reset's options must be a dict, but are {options!r:.80}.")
    if not options or (list(options) == list(_API_TEST) and "options" not in known and options == _API_TEST):
        return {}
    for option in options:
        if option not in known:
            has = f"It has: {', '.join(known)}." if known else f"It has none.{cure}"
            raise UsageError(f"{name} has no reset option {option!r}.{suggest(str(option), known)} {has}")
    return dict(options)


def keyword_options(method: Callable[..., Any], options: Any, name: str, skip: int = 0) -> dict[str, Any]:
    """`options`, which must be parameters of `method` other than its first `skip` and `seed`."""
    if options is None:
        return {}
    parameters = list(inspect.signature(method).parameters.values())[skip:]
    known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name != "seed"]
    if any(p.kind is p.VAR_KEYWORD for p in parameters) and isinstance(options, Mapping):
        known += options
    return checked_options(options, known, name, f" To add one, give `{method.__name__}` a keyword parameter.")


def with_options(env: Environment, options: Any) -> Environment:
    """A copy of a `ww.Env` whose episodes start from `initial(key, **options)`, or `env` itself if there are none."""
    if options is None or (isinstance(options, Mapping) and not options):
        return env
    layers: list[Any] = [copy.copy(env)]
    while hasattr(type(inner := vars(layers[-1]).get("env")), "initial") and hasattr(type(layers[-1]), "unwrapped"):
        layers[-1].env = copy.copy(inner)
        layers.append(layers[-1].env)
    if not (given := keyword_options(layers[-1].initial, options, type(layers[-1]).__name__, skip=1)):
        return env
    setattr(layers[-1], OPTIONS, {name: _traced(value) for name, value in given.items()})
    return layers[0]


def _traced(value: Any) -> Any:
    """Whole numbers and lists as arrays, so that another value compiles nothing."""
    if isinstance(value, int | np.integer | list | tuple) and not isinstance(value, bool):
        array = np.asarray(value)
        return array if array.dtype.kind in "biuf" else value
    return value
