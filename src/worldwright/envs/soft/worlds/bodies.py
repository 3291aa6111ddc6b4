"""A robot's body from whatever a user has it in."""

from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.files import read_arrays, read_json
from worldwright.envs.soft.worlds.world import EvoWorld, WorldObject

ROBOT = "robot"
Body = ArrayLike | str | Path | WorldObject
_BODY_NAMES, _CONNECTION_NAMES = ("body", "structure", "arr_0"), ("connections", "arr_1")


def read_body(body: Body, connections: ArrayLike | None = None) -> tuple[Any, Any]:
    """The structure and connections, still unchecked. Given `connections` win over a file's own."""
    own = None
    if isinstance(body, str | Path):
        body, own = _from_file(Path(body))
    if isinstance(body, WorldObject):
        own, body = body.get_connections(), body.structure
    return body, own if connections is None else connections


def _from_file(path: Path) -> tuple[Any, Any]:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".npy", ".npz"):
        raise UsageError(f"{path}: a body's file must end in .npy, .npz or .json.")
    content = read_json(path) if suffix == ".json" else read_arrays(path)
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
