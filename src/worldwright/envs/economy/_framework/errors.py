"""The errors of an economy. Each is also the built-in exception that Foundation raises there."""

import inspect
import numbers
from collections.abc import Collection, Iterable
from typing import Any

from worldwright.core.errors import ContractError, UsageError, suggest


class UnknownName(UsageError, KeyError):
    """Nothing goes by this name."""

    __str__ = Exception.__str__  # KeyError's would put the sentence in quotes


class UnknownOption(UsageError, TypeError):
    """A constructor does not take this keyword."""


class DottedName(ContractError, NameError):
    """A name holds the dot that separates a component from its subspace."""


def unknown(kind: str, name: object, known: Iterable[str], used_in: str = "") -> UnknownName:
    """The error for a `name` that is not among the `known`."""
    known = list(known)
    problem = f"{used_in} names {name!r}, but there is no such {kind}" if used_in else f"There is no {kind} {name!r}"
    listed = f"The choices: {', '.join(known):.500}." if known else "There are none."
    return UnknownName(f"{problem}.{suggest(str(name), known)} {listed}")


def title(owner: object) -> str:
    """What messages call a component or a scenario."""
    return getattr(owner, "name", "") or type(owner).__name__


def refuse_options(owner: object, left_over: Collection[str]) -> None:
    """Raise if any keyword reached the base class without a constructor having taken it."""
    for name in left_over:
        inits = [vars(cls)["__init__"] for cls in type(owner).__mro__[:-1] if "__init__" in vars(cls)]
        parameters = [p for init in inits for p in inspect.signature(init).parameters.values()]
        known = sorted({p.name for p in parameters if p.default is not p.empty} - {"inventory_scale"})
        raise UnknownOption(
            f"{title(owner)} has no option {name!r}.{suggest(name, known)} Its options: {', '.join(known) or 'none'}."
        )


def is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def returned_dict(owner: object, hook: str, value: object) -> dict[Any, Any]:
    """`value`, or an error if the hook that gave it did not give a dict."""
    if not isinstance(value, dict):
        raise ContractError(f"{title(owner)}.{hook} must return a dict ({{}} for nothing), but gave {value!r:.80}.")
    return value
