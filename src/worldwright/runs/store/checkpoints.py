"""Checkpoints: a folder of safetensors files with a JSON manifest, which appears whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors.numpy

from worldwright.core.errors import UsageError
from worldwright.core.files import PARTIAL
from worldwright.core.naming import array_names
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.runs.store._large_arrays import StoredArray, is_large
from worldwright.runs.store._migrations import EARLIER_NAMES, OPTIONAL_ARRAYS, migrated
from worldwright.runs.store.format import FORMAT, read_versioned, write_versioned

MANIFEST = "manifest.json"
_KEPT = 2
Tree = TypeVar("Tree")


class Checkpoint:
    """A saved checkpoint, in any format. `progress` is the plain data that was saved with the arrays."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version, manifest = read_versioned(path / MANIFEST, self._cure())
        if manifest.pop("sha256", None) != _digest(manifest):
            raise UsageError(f"{path / MANIFEST} is damaged: it does not match its checksum. {self._cure()}")
        self._files: dict[str, str] = manifest["files"]
        self._constants: dict[str, list[str]] = manifest.get("constants", {})
        self.progress: dict[str, Any] = manifest["progress"]

    def holds(self, name: str) -> bool:
        """Whether a tree of this name was saved."""
        return f"{name}.safetensors" in self._files

    def read(self, name: str, like: Tree, in_place: bool = False) -> Tree:
        """The saved tree of this name, with the structure of `like`, which also gives the constants that were left out.

        `in_place` uses up the large arrays of `like`, so that a replay buffer is never held twice.
        """
        file = self.path / f"{name}.safetensors"
        present = file.is_file() and file.stat().st_size
        if not present or _file_digest(file) != self._files[file.name]:
            problem = "it does not match its checksum" if present else "it is missing or empty"
            raise UsageError(f"{file} is damaged: {problem}. {self._cure()}")
        own = dict(zip(array_names(like, EARLIER_NAMES.get(self._version)), jax.tree.leaves(like), strict=True))
        with safetensors.safe_open(file, "numpy") as opened:
            later = {key: StoredArray.of(file, key) for key in opened.keys() if in_place and is_large(own.get(key))}  # noqa: SIM118
            arrays: dict[str, Any] = {key: later.get(key) or opened.get_tensor(key) for key in opened.keys()}  # noqa: SIM118
        arrays |= {key: own[key] for key in self._constants.get(name, ()) if key in own}
        tree = filled(like, arrays, str(file), self._version)
        return jax.tree.map(lambda new, old: new.read_into(old) if isinstance(new, StoredArray) else new, tree, like)

    def _cure(self) -> str:
        earlier = [path for path in checkpoint_paths(self.path.parent) if path.name < self.path.name]
        if earlier:
            return f"Restore it from a copy, or move {self.path} away to fall back on {earlier[-1].name}."
        return "Restore it from a copy, or train again."


def checkpoint_paths(folder: Path) -> list[Path]:
    """The complete checkpoints in `folder`, oldest first."""
    return sorted(path for path in folder.glob("step-*") if path.name[5:].isdigit())


def write_checkpoint(
    folder: Path, steps: int, trees: dict[str, PyTree], progress: dict[str, Any], constants: Sequence[jax.Array] = ()
) -> None:
    """Save `trees` and `progress`, and only then delete the oldest checkpoint.

    Leaves that are among `constants`, which whoever reads the checkpoint will have, are left out.
    """
    path = folder / f"step-{steps:012d}"
    partial = folder / (path.name + PARTIAL)
    for leftover in folder.glob(f"*{PARTIAL}"):
        shutil.rmtree(leftover)
    partial.mkdir(parents=True)
    try:
        manifest: dict[str, Any] = {"files": {}, "progress": progress}
        for name, tree in trees.items():
            arrays = named_arrays(tree)
            for key, leaf in zip(list(arrays), jax.tree.leaves(tree), strict=True):
                if any(leaf is constant for constant in constants):
                    manifest.setdefault("constants", {}).setdefault(name, []).append(key)
                    del arrays[key]
            _write_arrays(file := partial / f"{name}.safetensors", arrays)
            manifest["files"][file.name] = _file_digest(file)
        write_versioned(partial / MANIFEST, manifest | {"sha256": _digest(manifest)})
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    for old in checkpoint_paths(folder)[:-_KEPT]:
        shutil.rmtree(old.rename(folder / (old.name + PARTIAL)))  # half removed, it must not pass for whole


def named_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    """The leaves of `tree` by their stored names. Random keys are stored as their bits."""
    return {
        name: np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf, order="C")
        for name, leaf in zip(array_names(tree), jax.tree.leaves(tree), strict=True)
    }


def filled(like: Tree, arrays: Mapping[str, Any], source: str, version: int = FORMAT) -> Tree:
    """`like` with each leaf replaced by the array of its name in that format, which must have its shape and dtype."""
    unused, optional = dict(arrays), OPTIONAL_ARRAYS.get(version, ())
    cure = "Use the same environment, agent settings and network as it was made with."

    def restore(name: str, own: PyTree) -> jax.Array | np.ndarray:
        wanted = jax.eval_shape(jax.random.key_data, own) if is_key(own) else own
        if (array := migrated(name, wanted, unused, version)) is None:
            if name.startswith(optional):
                return np.zeros(wanted.shape, wanted.dtype)
            raise UsageError(f"{source} has no `{name}`. {cure}")
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            found, needed = (f"{x.dtype}{list(x.shape)}" for x in (array, wanted))
            raise UsageError(f"{source} has `{name}` as {found}, where {needed} is needed. {cure}")
        return jax.random.wrap_key_data(jax.device_put(array), dtype=own.dtype) if is_key(own) else array

    leaves, structure = jax.tree.flatten(like)
    restored = list(map(restore, array_names(like, EARLIER_NAMES.get(version)), leaves))
    if spare := [name for name in unused if not name.startswith(optional)]:
        raise UsageError(f"{source} has `{min(spare)}`, which has no place here. {cure}")
    return jax.tree.unflatten(structure, restored)


def _write_arrays(file: Path, arrays: dict[str, np.ndarray]) -> None:
    try:
        safetensors.numpy.save_file(arrays, file)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from None
    file.chmod(file.parent.stat().st_mode & 0o666)  # it is made private, whatever the umask
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def _file_digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
