"""Environments by id. Entries are import strings, so nothing loads until it is used."""

import functools
import importlib.metadata
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium

import worldwright.native.forks  # noqa: F401  (it must be loaded before a vector environment forks)
from worldwright.core.errors import UsageError

ENTRY_POINT_GROUP = "worldwright.envs"
GYMNASIUM_NAMESPACE = "worldwright/"


class Entry(NamedTuple):
    """How to build one registered environment."""

    build: str | Callable[..., Any]  # "package.module:Name", or the thing itself
    summary: str
    kwargs: dict[str, Any]


class RegisteredLimit(int):
    """A step limit that Gymnasium took from the registry, and not from its caller."""


_entries: dict[str, Entry] = {}
openers: dict[str, str] = {}  # by file suffix: the "package.module:Name" that builds an environment from a path


def register(
    id: str,
    build: str | Callable[..., Any],
    *,
    summary: str = "",
    kwargs: dict[str, Any] | None = None,
    multi_agent: bool = False,
    max_episode_steps: int | None = None,
) -> None:
    """Give an environment an id for `ww.make`.

    `build` is a class, a function or `"package.module:Name"`, and `kwargs` are its default arguments.
    Unless it is `multi_agent`, it also becomes `gymnasium.make("worldwright/<id>")`. There, a
    `max_episode_steps` that repeats the environment's `max_steps` hands the limit over to Gymnasium, so
    that `gymnasium.make(..., max_episode_steps=n)` can lengthen it too.
    """
    if id in _entries:
        raise UsageError(f"The id {id!r} is already registered. Choose another, or raise its version.")
    if not multi_agent:
        gymnasium.register(
            GYMNASIUM_NAMESPACE + id,
            entry_point="worldwright.export.gymnasium:make_gymnasium",
            vector_entry_point="worldwright.export.vector:make_gymnasium_vector",
            kwargs={"env_id": id} | ({"limited_outside": True} if max_episode_steps else {}),
            max_episode_steps=max_episode_steps and RegisteredLimit(max_episode_steps),
        )
    _entries[id] = Entry(build, summary, kwargs or {})


def register_builtins() -> None:
    """Register what each package under `envs` lists in its catalogue: ids, and the suffixes that it opens."""
    for catalogue in sorted(Path(__file__).parents[1].glob("envs/*/catalogue.toml")):
        listed = tomllib.loads(catalogue.read_text("utf-8"))
        openers.update(listed.pop("opens", {}))
        for id, entry in listed.items():
            register(id, **entry)


def registered() -> dict[str, str]:
    """Every id that `ww.make` knows, with its one-line summary."""
    return {id: entry.summary for id, entry in entries().items()}


def entries() -> dict[str, Entry]:
    """Every entry, those of other installed packages included."""
    return _entries | {id: entry for id, entry in _plugins().items() if id not in _entries}


@functools.cache
def _plugins() -> dict[str, Entry]:
    points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {p.name: Entry(p.value, f"From the package {p.dist.name}" if p.dist else "", {}) for p in points}
