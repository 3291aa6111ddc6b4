"""The numbers, flags and words that users give, checked. `name` begins the error's sentence. It imports no JAX."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError, suggest


def whole_number(value: Any, name: str, least: float, most: float = math.inf) -> int:
    """`value` as an int within these limits. 5e5 counts as whole."""
    number = _finite(value)
    if number is None or not least <= number <= most or number != int(number):
        raise _refusal(value, name, f"a whole number{_span(least, most)}")
    return int(number)


def real_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float within these limits."""
    number = _finite(value)
    if number is None or not least <= number <= most:
        raise _refusal(value, name, f"a number{span}" if (span := _span(least, most)) else "a finite number")
    return float(number)


def positive_number(value: Any, name: str, most: float = math.inf) -> float:
    """`value` as a finite float above 0."""
    number = _finite(value)
    if number is None or not 0 < number <= most:
        raise _refusal(value, name, f"a positive number{_span(-math.inf, most)}")
    return float(number)


def flag(value: Any, name: str) -> bool:
    """`value` as a bool. The text "false" would otherwise count as true."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise _refusal(value, name, "True or False")
    return bool(value)


def choice(value: Any, name: str, allowed: Collection[str]) -> Any:
    """`value`, if it is one of the `allowed` words."""
    if not isinstance(value, str) or value not in allowed:
        listed = " or ".join(map(repr, allowed))
        raise UsageError(f"{name} must be {listed}, but is {value!r:.80}.{suggest(str(value), allowed)}")
    return value


def _finite(value: Any) -> Any:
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


def _refusal(value: Any, name: str, wanted: str) -> UsageError:
    cure = " Write it without quotes." if isinstance(value, str) else ""
    return UsageError(f"{name} must be {wanted}, but is {value!r:.80}.{cure}")
