"""One policy as one safetensors file, with what rebuilds it in the file's metadata."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors

from worldwright.core.errors import UsageError
from worldwright.core.files import PARTIAL
from worldwright.core.types import PyTree
from worldwright.runs.store._migrations import with_all_settings
from worldwright.runs.store.checkpoints import Arrays, Tree, filled, named_arrays, stored_arrays, write_arrays
from worldwright.runs.store.format import FORMAT, parse_versioned

_KEY = "worldwright"


@dataclasses.dataclass(frozen=True)
class Design:
    """All but the weights of a policy. The fields are as in a run's description."""

    agent: str
    settings: dict[str, Any]
    own_network: bool
    spaces: dict[str, Any]
    env: str | None  # only a registered id, so that a file that is passed on holds no path
    env_args: dict[str, Any]


class PolicyFile:
    """A saved policy."""

    def __init__(self, path: Path) -> None:
        self.path, cure = path, "Save the policy again."
        try:
            with safetensors.safe_open(path, "np") as opened:
                text = (opened.metadata() or {})[_KEY]
            self._arrays = {name: stored.read() for name, stored in stored_arrays(path).items()}
        except (safetensors.SafetensorError, OSError, KeyError, TypeError):
            raise UsageError(
                f"{path} is not a saved policy, or is damaged. Give a file from policy.save, or a run's folder."
            ) from None
        self._version, data = parse_versioned(text, path, cure)
        if data.pop("sha256", None) != _digest(data, self._arrays):
            raise UsageError(f"{path} is damaged: it does not match its checksum. {cure}")
        self.design = Design(**with_all_settings(data))

    def read(self, like: Tree) -> Tree:
        return filled(like, self._arrays, str(self.path), self._version)


def write_policy(path: Path, policy: PyTree, design: Design) -> None:
    """Replace the file in one step."""
    arrays, data, partial = named_arrays(policy), dataclasses.asdict(design), path.with_name(path.name + PARTIAL)
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give a file's name, such as {path / 'policy.safetensors'}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(partial, arrays, {_KEY: json.dumps({"format": FORMAT, "sha256": _digest(data, arrays)} | data)})
        os.replace(partial, path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        if partial.is_file():
            partial.unlink()


def _digest(data: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
