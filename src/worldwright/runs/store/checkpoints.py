"""Checkpoints: a folder of safetensors files with a JSON manifest, which appears whole or not at all.

Arrays go to the disk from where they lie, and a large one comes back in pieces, so a replay buffer is never copied.
"""

import dataclasses
import functools
import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy

from worldwright.core.errors import UsageError
from worldwright.core.files import PARTIAL
from worldwright.core.naming import array_names
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.runs.store._migrations import EARLIER_NAMES, OPTIONAL_ARRAYS, is_dropped, migrated
from worldwright.runs.store.format import FORMAT, read_versioned, write_versioned

MANIFEST = "manifest.json"
_PIECE_BYTES = 2**24
_CURE = "Use the same environment, agent settings and network as it was made with."
Tree = TypeVar("Tree")
Arrays = dict[str, np.ndarray]


class Checkpoint:
    """A saved checkpoint, in any format. `progress` is the plain data that was saved with the arrays."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version, manifest = read_versioned(path / MANIFEST, self._cure())
        if manifest.pop("sha256", None) != _digest(manifest):
            raise UsageError(f"{path / MANIFEST} is damaged: it does not match its checksum. {self._cure()}")
        self._files: dict[str, str] = manifest["files"]
        self.progress: dict[str, Any] = manifest["progress"]

    def holds(self, name: str) -> bool:
        """Whether a tree of this name was saved."""
        return f"{name}.safetensors" in self._files

    def read(
        self, name: str, like: Tree, skip: Callable[[str], object] = lambda name: False, *, in_place: bool = False
    ) -> Tree:
        """The saved tree of this name, with the structure of `like`, whose own arrays stay where `skip` says so.

        With `in_place`, the large arrays of `like` are overwritten, and cannot be used afterwards.
        """
        file = self._verified(name)
        return filled(like, stored_arrays(file), str(file), self._version, skip, in_place)

    def arrays(self, name: str) -> dict[str, "Stored"]:
        """The arrays of the saved tree of this name, unread."""
        return stored_arrays(self._verified(name))

    def _verified(self, name: str) -> Path:
        file = self.path / f"{name}.safetensors"
        present = file.is_file() and file.stat().st_size
        if not present or _checksum(file) != self._files[file.name]:
            problem = "it does not match its checksum" if present else "it is missing or empty"
            raise UsageError(f"{file} is damaged: {problem}. {self._cure()}")
        return file

    def _cure(self) -> str:
        earlier = [path for path in checkpoint_paths(self.path.parent) if path.name < self.path.name]
        if earlier:
            return f"Restore it from a copy, or move {self.path} away to fall back on {earlier[-1].name}."
        return "Restore it from a copy, or train again."


@dataclasses.dataclass(frozen=True)
class Stored:
    """An array in a safetensors file."""

    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    def read(self, rows: slice | None = None) -> np.ndarray:
        with safetensors.safe_open(self.file, "np") as opened:  # each time, so that few pages are mapped at once
            return opened.get_tensor(self.name) if rows is None else opened.get_slice(self.name)[rows]


def stored_arrays(file: Path) -> dict[str, Stored]:
    """What a safetensors file holds."""
    with safetensors.safe_open(file, "np") as opened:
        parts = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
        return {name: Stored(file, name, tuple(x.get_shape()), _dtype(x.get_dtype())) for name, x in parts.items()}


def checkpoint_paths(folder: Path) -> list[Path]:
    """The complete checkpoints in `folder`, oldest first."""
    return sorted(path for path in folder.glob("step-*") if path.name[5:].isdigit())


def write_checkpoint(
    folder: Path,
    steps: int,
    trees: dict[str, PyTree],
    progress: dict[str, Any],
    *,
    left_out: Collection[str] = (),
    others_kept: int = 1,
) -> None:
    """Save `trees`, but for the arrays named in `left_out`, and `progress`. Only then delete older checkpoints."""
    path = folder / f"step-{steps:012d}"
    partial = folder / (path.name + PARTIAL)
    for leftover in folder.glob(f"*{PARTIAL}"):
        shutil.rmtree(leftover)
    partial.mkdir(parents=True)
    try:
        files = {}
        for name, tree in trees.items():
            arrays = {key: array for key, array in named_arrays(tree).items() if key not in left_out}
            write_arrays(file := partial / f"{name}.safetensors", arrays)
            files[file.name] = _checksum(file)
        manifest = {"files": files, "progress": progress}
        write_versioned(partial / MANIFEST, manifest | {"sha256": _digest(manifest)})
        if path.exists():
            path.rename(folder / f"replaced{PARTIAL}")
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    others = [other for other in checkpoint_paths(folder) if other != path]
    for old in others[: max(0, len(others) - others_kept)]:
        old.rename(folder / (old.name + PARTIAL))  # half removed, it must not pass for whole
    for leftover in folder.glob(f"*{PARTIAL}"):
        shutil.rmtree(leftover)


def write_arrays(file: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file, through to the disk."""
    file.touch()
    mode = file.stat().st_mode
    try:
        safetensors.numpy.save_file(arrays, file, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from None
    file.chmod(mode)  # the library makes it private to its owner
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())


def named_arrays(tree: PyTree) -> Arrays:
    """The leaves of `tree` by their stored names, in the form in which they are stored."""
    arrays = (
        np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf, order="C") for leaf in jax.tree.leaves(tree)
    )
    return {
        name: array if _is_plain(array.dtype) else array[..., None].view(np.uint8)
        for name, array in zip(array_names(tree), arrays, strict=True)
    }


def stored_form(leaf: Any) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of `leaf` as stored: a random key as its bits, and an unusual dtype as its bytes."""
    leaf = jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf
    dtype = np.dtype(leaf.dtype)
    return (leaf.shape, dtype) if _is_plain(dtype) else ((*leaf.shape, dtype.itemsize), np.dtype(np.uint8))


def filled(
    like: Tree,
    arrays: Mapping[str, np.ndarray | Stored],
    source: str,
    version: int = FORMAT,
    skip: Callable[[str], object] = lambda name: False,
    in_place: bool = False,
) -> Tree:
    """`like` with each leaf replaced by the array of its name in that format, which must have its shape and dtype."""
    unused, optional = dict(arrays), OPTIONAL_ARRAYS.get(version, ())

    def restore(name: str, own: PyTree) -> jax.Array | np.ndarray:
        if skip(name):
            return own
        if (array := migrated(name, own, unused, version)) is None:
            if name.startswith(optional):
                return np.zeros(own.shape, own.dtype)
            raise UsageError(f"{source} has no `{name}`. {_CURE}")
        if (array.shape, array.dtype) != (wanted := stored_form(own)):
            found, needed = (f"{dtype}{list(shape)}" for shape, dtype in ((array.shape, array.dtype), wanted))
            raise UsageError(f"{source} has `{name}` as {found}, where {needed} is needed. {_CURE}")
        if isinstance(array, Stored):
            if in_place and math.prod(array.shape) * array.dtype.itemsize > _PIECE_BYTES and array.dtype == own.dtype:
                return _read_into(own, array)
            array = array.read()
        if is_key(own):
            return jax.random.wrap_key_data(jax.device_put(array), dtype=own.dtype)
        return array if array.dtype == own.dtype else array.view(own.dtype)[..., 0]

    leaves, structure = jax.tree.flatten(like)
    restored = list(map(restore, names := array_names(like, EARLIER_NAMES.get(version)), leaves))
    if spare := [x for x in unused if not (x.startswith(optional) or skip(x) or is_dropped(x, names, version))]:
        raise UsageError(f"{source} has `{min(spare)}`, which has no place here. {_CURE}")
    return jax.tree.unflatten(structure, restored)


def _read_into(target: jax.Array, stored: Stored) -> jax.Array:
    rows = max(1, _PIECE_BYTES * len(target) // target.nbytes)
    for start in range(0, len(target), rows):
        start = min(start, len(target) - rows)  # pieces of one size compile once
        target = _overwrite(target, stored.read(slice(start, start + rows)), start).block_until_ready()
    return target


@functools.partial(jax.jit, donate_argnums=0)
def _overwrite(target: jax.Array, piece: jax.Array, start: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(target, piece, start, 0)


def _is_plain(dtype: np.dtype) -> bool:
    return dtype == np.complex64 or (dtype.kind in "biuf" and dtype.type.__module__ == "numpy")


def _dtype(code: str) -> np.dtype:
    """From a safetensors name, such as F32."""
    if code[0] in "FIUC" and code[1:].isdigit():
        return np.dtype(f"{code[0].lower()}{int(code[1:]) // 8}")
    return np.dtype(bool if code == "BOOL" else "V1")


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
