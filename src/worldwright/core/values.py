"""Checks of the values that users give. Each takes a `name`, which begins the error's sentence. It imports no JAX."""

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError, suggest

MAX_COUNT = 2**30  # leaves room to count on in an int32
MAX_QUANTITY = 1e12  # products of a few of these fit a float32


class BadValue(UsageError):
    """A value failed one of these checks."""


@contextlib.contextmanager
def errors_prefixed(prefix: str, kind: type[UsageError] = UsageError) -> Iterator[None]:
    """Put `prefix`, such as a file's name, before the message of any error of this kind."""
    try:
        yield
    except kind as error:
        raise UsageError(f"{prefix}{error}") from None


def whole_number(value: Any, name: str, least: float, most: float = math.inf) -> int:
    """`value` as an int within these limits. 5e5 counts as whole."""
    number = _finite(value)
    if number is None or not least <= number <= most or number != int(number):
        raise _refusal(value, name, f"a whole number{_span(least, most)}")
    return int(number)


def real_number(value: object, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float within these limits."""
    number = _finite(value)
    if number is None or not least <= number <= most:
        raise _refusal(value, name, f"a number{span}" if (span := _span(least, most)) else "a finite number")
    return float(number)


def positive_number(value: object, name: str, most: float = math.inf) -> float:
    """`value` as a finite float above 0."""
    number = _finite(value)
    if number is None or not 0 < number <= most:
        raise _refusal(value, name, f"a positive number{_span(-math.inf, most)}")
    return float(number)


def quantity(value: object, name: str, least: float = -MAX_QUANTITY, most: float = MAX_QUANTITY) -> float:
    """`value` as a float that is safe to compute with in float32."""
    return real_number(value, name, least, most)


def positive_quantity(value: object, name: str) -> float:
    """A `quantity` that is also safe to divide by."""
    return quantity(positive_number(value, name), name, 1 / MAX_QUANTITY)


def quantities(value: object, name: str, shape: tuple[int, ...], form: str) -> np.ndarray:
    """`value` as an array of `quantity`s. In `shape`, -1 is any length. `form` says what is wanted in words."""
    array = as_array(value)
    fits = array.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    if not fits or array.dtype.kind not in "iuf" or not (np.abs(array := array.astype(float)) <= MAX_QUANTITY).all():
        raise BadValue(f"{name} must be {form}, but is {value!r:.80}.")
    return array


def as_array(value: object) -> np.ndarray:
    """`value` as an array. One that is ragged or traced gets the dtype object, which no check of numbers accepts."""
    try:
        return np.asarray(value)
    except (TypeError, ValueError):
        return np.asarray(None)


def sequence(value: Any, name: str, length: int, form: str) -> list[Any]:
    """`value` as a list of `length` entries. `form` says what is wanted in words."""
    if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) != length:
        raise BadValue(f"{name} must be {form}, but is {value!r:.80}.")
    return list(value)


def index_of(name: object, names: Sequence[str], kind: str, asker: str = "There") -> int:
    """Where `name` is among `names`, which are of this `kind`."""
    if name not in names:
        known = suggest(str(name), names) or f" The names so far: {', '.join(map(repr, names)) or 'none'}."
        raise UsageError(f"{asker} is no {kind} named {name!r}.{known}")
    return names.index(name)


def flag(value: object, name: str) -> bool:
    """`value` as a bool. The text "false" would otherwise count as true."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise _refusal(value, name, "True or False")
    return bool(value)


def choice(value: object, name: str, allowed: Collection[str], *, any_case: bool = False) -> Any:
    """`value`, if it is one of the `allowed` words. With `any_case` it is put in lower case first."""
    value = value.lower() if any_case and isinstance(value, str) else value
    if not isinstance(value, str) or value not in allowed:
        listed = " or ".join(map(repr, allowed))
        raise BadValue(f"{name} must be {listed}, but is {value!r:.80}.{suggest(str(value), allowed)}")
    return value


def _finite(value: object) -> float | None:
    """`value` as a Python number, or None. An array of one number serves, but a bool does not."""
    if getattr(value, "shape", None) == ():
        try:
            value = np.asarray(value).item()
        except TypeError:  # it is traced
            return None
    return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308 else None


def _span(least: float, most: float) -> str:
    low, high = (f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in (least, most))
    if least == -math.inf:
        return f" of at most {high}" if most < math.inf else ""
    return f" from {low} to {high}" if most < math.inf else f" of at least {low}"


def _refusal(value: object, name: str, wanted: str) -> UsageError:
    cure = " Write it without quotes." if isinstance(value, str) else ""
    return BadValue(f"{name} must be {wanted}, but is {value!r:.80}.{cure}")
