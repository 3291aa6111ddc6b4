"""The names under which checkpoints store arrays. Our records declare them, so that a field can be renamed freely."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax

from worldwright.core.types import PyTree

Record = TypeVar("Record", bound=type)
_DECLARED = "_stored_names"


def stored(*same: str, **renamed: str) -> Callable[[Record], Record]:
    """Declare the stored name of each field of a NamedTuple, a dataclass or an Equinox module.

    `@stored("mean", var="variance")` stores the field `mean` as "mean", and `var` as "variance". A subclass declares
    only the fields that it adds. Static fields are not stored.
    """

    def declare(cls: Record) -> Record:
        names = getattr(cls, _DECLARED, {}) | {name: name for name in same} | renamed
        if set(names) != set(fields := array_fields(cls)) or len(set(names.values())) < len(names):
            raise TypeError(f"{cls.__name__} must give a different stored name to each of {fields}, but has {names}.")
        setattr(cls, _DECLARED, names)
        return cls

    return declare


def stored_names(record: object) -> Mapping[str, str] | None:
    """The stored name of each of a record's fields, or None if its class declares none."""
    return getattr(type(record), _DECLARED, None)


def array_fields(cls: Any) -> list[str]:
    """The fields of a record that are not static."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls) if not field.metadata.get("static")]
    return list(cls._fields)


def array_names(tree: PyTree, replacements: Mapping[str, str] | None = None) -> list[str]:
    """The name of each leaf, such as "policy/network/head/bias", in the order of `jax.tree.leaves`.

    Whatever declares no names, such as a user's world, is named by its own fields, keys and indices. `replacements`
    changes declared names, and no others.
    """

    def paths(node: PyTree) -> Iterator[list[str]]:
        declared = {field: (replacements or {}).get(name, name) for field, name in (stored_names(node) or {}).items()}
        for path, child in jax.tree.leaves_with_path(node, lambda x: x is not node and stored_names(x) is not None):
            keys = [jax.tree_util.keystr((key,), simple=True) for key in path]
            keys[:1] = [declared.get(key, key) for key in keys[:1]]
            yield from [keys] if stored_names(child) is None else (keys + rest for rest in paths(child))

    return ["/".join(path) for path in paths(tree)]
