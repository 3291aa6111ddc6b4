"""Reading the numbers that describe a scene."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.core.values import positive_number, real_number

_LARGEST = 1e12  # products of a few of these must fit a float32


def numbers(value: Any, shape: tuple[int, ...], what: str, form: str) -> np.ndarray:
    """`value` as finite floats of `shape`, in which -1 is any length. `form` says that in words."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):  # ragged, or traced
        array = np.asarray(None)
    fits = array.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    if not fits or array.dtype.kind not in "iuf" or not (np.abs(array := array.astype(float)) <= _LARGEST).all():
        raise UsageError(f"{what} must be {form}, but is {value!r:.80}.")
    return array


def number(value: Any, what: str, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    return real_number(value, what, least, most)


def positive(value: Any, what: str) -> float:
    return real_number(positive_number(value, what), what, 1 / _LARGEST, _LARGEST)


def point(value: Any, what: str) -> np.ndarray:
    return numbers(value, (2,), what, "two finite numbers, (x, y)")


def index_of(name: Any, names: Sequence[str], kind: str, asker: str = "There") -> int:
    if name not in names:
        known = suggest(str(name), names) or f" The names so far: {', '.join(map(repr, names)) or 'none'}."
        raise UsageError(f"{asker} is no {kind} named {name!r}.{known}")
    return names.index(name)


def traceable(value: Any, what: str, least: float = -_LARGEST, most: float = _LARGEST) -> Any:
    """As `number`, but a traced value passes, so that a constructor works under `vmap`."""
    return value if isinstance(value, jax.core.Tracer) else number(value, what, least, most)
