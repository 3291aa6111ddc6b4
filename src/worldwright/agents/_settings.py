"""Agents' settings: dataclass fields with limits, checked in one place."""

import dataclasses
import math
import numbers
import types
import typing
from typing import Any

from worldwright.core._errors import UsageError

CODE = "code"  # metadata of a field that holds a user's own object, which no file or flag can give


def setting(default: Any, least: float = 0, most: float = math.inf) -> Any:
    """A numeric field with inclusive limits. A tuple's limits apply to each entry."""
    return dataclasses.field(default=default, metadata={"limits": (least, most)})


def code() -> Any:
    """A field for a user's own object, such as a network."""
    return dataclasses.field(default=None, repr=False, metadata={CODE: True})


def plain_fields(agent: Any) -> list[dataclasses.Field]:
    """The fields that are plain data."""
    return [field for field in dataclasses.fields(agent) if CODE not in field.metadata]


def check_settings(agent: Any) -> None:
    """Bring each setting of a frozen dataclass to its declared type, or say what is wrong with it."""
    hints = typing.get_type_hints(type(agent))
    for field in plain_fields(agent):
        value, limits = getattr(agent, field.name), field.metadata.get("limits", (-math.inf, math.inf))
        try:
            object.__setattr__(agent, field.name, _converted(value, hints[field.name], *limits))
        except ValueError as wanted:
            raise UsageError(f"The setting {field.name} must be {wanted}, but is {value!r}.") from None


def _converted(value: Any, kind: Any, least: float, most: float) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _converted(value, arguments[0], least, most)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise ValueError("a list, such as [64, 64]")
        return tuple(_converted(part, arguments[0], least, most) for part in value)
    if kind is bool or origin is typing.Literal:
        choices = arguments or (True, False)
        if not any(type(value) is type(choice) and value == choice for choice in choices):
            raise ValueError(" or ".join(map(repr, choices)))
        return value
    number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (number and least <= value <= most and kind(value) == value):
        span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        raise ValueError(f"a {'whole ' * (kind is int)}number {span}")
    return kind(value)
