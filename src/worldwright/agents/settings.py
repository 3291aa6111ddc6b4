"""Agents' settings: dataclass fields with limits, checked in one place."""

import dataclasses
import math
import types
import typing
from typing import Any

from worldwright.core.errors import UsageError
from worldwright.core.values import choice, flag, real_number, whole_number

CODE = "code"  # metadata of a field that holds a user's own object, which no file or flag can give
BY_TASK = "by task"


def setting(default: Any, least: float = 0, most: float = math.inf) -> Any:
    """A numeric field with inclusive limits. A tuple's limits apply to each entry."""
    return dataclasses.field(default=default, metadata={"limits": (least, most)})


def by_task(least: float = 0, most: float = math.inf) -> Any:
    """A field that is None until it is given, or `agents.defaults` chooses it for a task."""
    return dataclasses.field(default=None, metadata={"limits": (least, most), BY_TASK: True})


def code() -> Any:
    """A field for a user's own object, such as a network."""
    return dataclasses.field(default=None, repr=False, metadata={CODE: True})


def plain_fields(agent: Any) -> list[dataclasses.Field]:
    """The fields that are plain data."""
    return [field for field in dataclasses.fields(agent) if CODE not in field.metadata]


def open_settings(agent: Any) -> list[str]:
    """The names of the settings that are still to be chosen."""
    return [f.name for f in dataclasses.fields(agent) if BY_TASK in f.metadata and getattr(agent, f.name) is None]


def check_settings(agent: Any) -> None:
    """Bring each setting of a frozen dataclass to its declared type, or say what is wrong with it."""
    hints = typing.get_type_hints(type(agent))
    for field in plain_fields(agent):
        value, limits = getattr(agent, field.name), field.metadata.get("limits", (-math.inf, math.inf))
        if value is None and BY_TASK in field.metadata:
            continue
        object.__setattr__(
            agent, field.name, _converted(value, f"The setting {field.name}", hints[field.name], *limits)
        )


def _converted(value: Any, name: str, kind: Any, least: float, most: float) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _converted(value, name, arguments[0], least, most)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise UsageError(f"{name} must be a list, such as [64, 64], but is {value!r:.80}.")
        return tuple(_converted(part, name, arguments[0], least, most) for part in value)
    if origin is typing.Literal:
        return choice(value, name, arguments)
    return (
        flag(value, name) if kind is bool else (whole_number if kind is int else real_number)(value, name, least, most)
    )
