"""A robot's body from whatever a user has it in."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core._errors import UsageError
from worldwright.envs.soft._world import EvoWorld, WorldObject
from worldwright.envs.soft._world_files import MOST_BYTES, checked_path, read_json

ROBOT = "robot"
_BODY_NAMES, _CONNECTION_NAMES = ("body", "structure", "arr_0"), ("connections", "arr_1")


def read_body(body: Any, connections: Any = None) -> tuple[Any, Any]:
    """The structure and connections, still unchecked. Given `connections` win over a file's own."""
    own = None
    if isinstance(body, str | Path):
        body, own = _from_file(checked_path(body))
    if isinstance(body, WorldObject):
        body, own = body.structure, body.get_connections()
    return body, own if connections is None else connections


def _from_file(path: Path) -> tuple[Any, Any]:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".npy", ".npz"):
        raise UsageError(f"{path}: a body's file must end in .npy, .npz or .json.")
    content = read_json(path) if suffix == ".json" else _read_arrays(path)
    if not isinstance(content, dict):
        return content, None
    if "objects" in content:
        objects = EvoWorld.from_json(path).objects
        if ROBOT not in objects and len(objects) != 1:
            raise UsageError(f"{path} holds the objects {list(objects)}. Name the body {ROBOT!r}, or keep only that.")
        return objects.get(ROBOT) or next(iter(objects.values())), None
    names = [name for name in _BODY_NAMES if name in content] or list(content)
    if not names or (names[0] not in _BODY_NAMES and len(names) > 1):
        raise UsageError(f"{path} holds {names}, and nothing named 'body'. Save 'body', and 'connections' if you like.")
    return content[names[0]], next((content[name] for name in _CONNECTION_NAMES if name in content), None)


def _read_arrays(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            if sum(member.file_size for member in loaded.zip.infolist()) > MOST_BYTES:
                raise ValueError(f"it unpacks to over {MOST_BYTES // 2**20} MB")
            return dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        reason = "it is damaged, or holds Python objects" if "pickle" in str(error) else error
        raise UsageError(f"{path} cannot be read ({reason}). Save an array of numbers with numpy.save.") from None
