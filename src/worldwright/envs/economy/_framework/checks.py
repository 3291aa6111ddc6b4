"""Checks of options and declarations, and the errors that they raise."""

import inspect
import math
from collections.abc import Collection, Iterable
from typing import Any

from worldwright.core import values
from worldwright.core.errors import ContractError, UsageError, suggest


class UnknownName(UsageError, KeyError):
    """Nothing goes by this name."""

    __str__ = Exception.__str__  # KeyError's would put the sentence in quotes


class UnknownOption(UsageError, TypeError):
    """A constructor does not take this keyword."""


class DottedName(ContractError, NameError):
    """A name holds the dot that separates a component from its subspace."""


def unknown(kind: str, name: Any, known: Iterable[str], used_in: str = "") -> UnknownName:
    """The error for a `name` that is not among the `known`."""
    known = list(known)
    problem = f"{used_in} names {name!r}, but there is no such {kind}" if used_in else f"There is no {kind} {name!r}"
    listed = f"The choices: {', '.join(known):.500}." if known else "There are none."
    return UnknownName(f"{problem}.{suggest(str(name), known)} {listed}")


def title(owner: Any) -> str:
    """What messages call a component or a scenario."""
    return getattr(owner, "name", "") or type(owner).__name__


def refuse_options(owner: Any, left_over: Collection[str]) -> None:
    """Raise if any keyword reached the base class without a constructor having taken it."""
    for name in left_over:
        inits = [vars(cls)["__init__"] for cls in type(owner).__mro__[:-1] if "__init__" in vars(cls)]
        parameters = [p for init in inits for p in inspect.signature(init).parameters.values()]
        known = sorted({p.name for p in parameters if p.default is not p.empty} - {"inventory_scale"})
        raise UnknownOption(
            f"{title(owner)} has no option {name!r}.{suggest(name, known)} Its options: {', '.join(known) or 'none'}."
        )


def number(
    owner: Any, name: str, value: Any, least: float = 0.0, most: float = math.inf, *, above: bool = False
) -> float:
    """An option as a finite float from `least` (or from `above` 0) to `most`."""
    what = f"{title(owner)}'s {name}"
    return values.positive_number(value, what, most) if above else values.real_number(value, what, least, most)


def whole(owner: Any, name: str, value: Any, least: int, most: int = 2**30) -> int:
    return values.whole_number(value, f"{title(owner)}'s {name}", least, most)


def flag(owner: Any, name: str, value: Any) -> bool:
    return values.flag(value, f"{title(owner)}'s {name}")


def choice(owner: Any, name: str, value: Any, allowed: Collection[str]) -> str:
    """An option as one of the `allowed` words, in any case."""
    return values.choice(value.lower() if isinstance(value, str) else value, f"{title(owner)}'s {name}", allowed)


def sequence(owner: Any, name: str, value: Any, length: int, meaning: str) -> list[Any]:
    """An option as a list of `length` entries."""
    if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) != length:
        raise UsageError(f"{title(owner)}'s {name} must be {meaning}, but is {value!r:.80}.")
    return list(value)
