"""What a callback has changed in the environments, kept so that a resumed run goes on with it."""

import contextlib
import warnings
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from worldwright.agents.loop import Loop, Rows
from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.naming import array_names
from worldwright.runs.store.checkpoints import Checkpoint, named_arrays, stored_form

_OBJECTS, _EPISODES = "objects", "episodes"


class CompiledRows:
    """Checkpoints hold a compiled batch's rows, and only those of its attributes that are no longer as built."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._changed: set[str] = set()

    def note(self, before: Rows, changes: dict[str, Any]) -> None:
        """Learn of a callback's changes, which were made to `before`."""
        old, new = (self._attributes(rows) for rows in (before, self._loop.rows))
        for name in (name for name in new if new[name] is not old[name]):
            then, now = named_arrays([old[name], new[name]]).values()
            self._changed |= set() if np.array_equal(then, now) else {name}

    def saved(self) -> tuple[dict[str, Any], dict[str, Any], Collection[str]]:
        """The trees and the plain data for a checkpoint, and the names of the arrays that it leaves out."""
        return {"rows": self._loop.rows}, {}, self._attributes(self._loop.rows).keys() - self._changed

    def restore(self, checkpoint: Checkpoint, edited: Collection[str] | None) -> None:
        """After an edit, episodes start afresh, and the `edited` attributes have their new values."""
        loop, stored = self._loop, checkpoint.arrays("rows")
        built = self._attributes(loop.rows)

        def skip(name: str) -> bool:
            if name not in built:
                return edited is not None
            if name not in stored or edited is None:
                return name not in stored
            fits = stored_form(built[name]) == (stored[name].shape, stored[name].dtype)
            return not fits or name.endswith(tuple(f"/{attribute}" for attribute in edited))

        before, loop.rows = loop.rows, loop.placed(checkpoint.read("rows", loop.rows, skip))
        self.note(before, {})

    def _attributes(self, rows: Rows) -> dict[str, jax.Array]:
        held = set(map(id, jax.tree.leaves(self._loop.envs.split_state(rows.state)[1])))
        return {name: x for name, x in zip(array_names(rows), jax.tree.leaves(rows), strict=True) if id(x) in held}


class HostedRows:
    """Checkpoints hold the changes, which are made again, and the Python objects too if those are compiled."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._changes: dict[str, Any] = {}

    def note(self, before: Rows, changes: dict[str, Any]) -> None:
        self._changes |= {name: _encoded(value) for name, value in changes.items()}

    def saved(self) -> tuple[dict[str, Any], dict[str, Any], Collection[str]]:
        objects = self._loop.envs.saved_objects()
        trees = {_OBJECTS: objects, _EPISODES: self._loop.rows._replace(state=None)} if objects else {}
        return trees, {"env_updates": self._changes}, ()

    def restore(self, checkpoint: Checkpoint, edited: Collection[str] | None) -> None:
        plain = checkpoint.progress.get("env_changes", {})  # format 1 kept no types
        changes = {name: _encoded(value) for name, value in plain.items()} | checkpoint.progress.get("env_updates", {})
        for name, encoded in changes.items():
            try:
                value = _decoded(encoded)
            except LookupError as kind:
                warnings.warn(
                    f"`{name}` was updated to a {kind}, which cannot be saved. Update it again.", stacklevel=2
                )
                continue
            with contextlib.suppress(WorldwrightError) if edited is not None else contextlib.nullcontext():
                self._loop.update_env({name: value})  # an edit may have removed the attribute
                self._changes[name] = encoded
        if holds_objects(checkpoint) and edited is None:
            self._restore_objects(checkpoint)

    def _restore_objects(self, checkpoint: Checkpoint) -> None:
        loop = self._loop
        try:
            loop.envs.restore_objects({name: x.read() for name, x in checkpoint.arrays(_OBJECTS).items()})
        except UsageError as why:
            warnings.warn(f"The resumed run starts its episodes afresh, since {why}.", stacklevel=2)
        else:
            episodes = loop.placed(checkpoint.read(_EPISODES, loop.rows._replace(state=None)))
            loop.rows = episodes._replace(state=loop.rows.state)


def holds_objects(checkpoint: Checkpoint | None) -> bool:
    """Whether it was saved by a run whose Python environment was compiled."""
    return checkpoint is not None and checkpoint.holds(_OBJECTS)


def _encoded(value: Any) -> Any:
    """`value` as JSON that keeps its types: plain data as it is, and the rest as `{kind: content}`."""
    if isinstance(value, np.ndarray | np.generic | jax.Array) and np.dtype(value.dtype).kind in "biufU":
        kind = "array" if isinstance(value, np.ndarray) or value.shape else "scalar"
        return {kind: [np.dtype(value.dtype).str, list(value.shape), np.ravel(value).tolist()]}
    if type(value) is dict:
        return {"dict": [[_encoded(key), _encoded(part)] for key, part in value.items()]}
    if type(value) in (list, tuple, set):
        return {type(value).__name__: [_encoded(part) for part in value]}
    return value if type(value) in (type(None), bool, int, float, str) else {"lost": type(value).__name__}


def _decoded(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind in ("array", "scalar"):
        dtype, shape, values = content
        array = np.array(values, dtype).reshape(shape)
        return array if kind == "array" else array[()]
    if kind == "dict":
        return {_decoded(key): _decoded(part) for key, part in content}
    if kind == "lost":
        raise LookupError(content)
    return {"list": list, "tuple": tuple, "set": set}[kind](map(_decoded, content))
