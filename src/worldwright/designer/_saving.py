"""Saving a draft: only to the file and over the version that it began from, and in that file's own form."""

import hashlib
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.files import parse_json, read_bytes, write_file
from worldwright.designer._drafts import FIRST_SPAWN, Draft, body_in, draft_from, file_of, world_from
from worldwright.envs.soft.worlds.bodies import ROBOT
from worldwright.envs.soft.worlds.voxels import Links, connections_of, get_full_connectivity
from worldwright.envs.soft.worlds.world import WorldObject

_WORLD_KEYS = ("grid_width", "grid_height", "objects", "metadata")
_BODY_KEYS = ("body", "connections")


class Conflict(Exception):
    """Nothing was written, and the user must choose. `kind` is "file", "version" or "form"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def content_of(file: Path | None) -> bytes | None:
    return read_bytes(file) if file and file.exists() else None


def version_of(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()


def save(file: Path | None, draft: Draft, request: dict[str, Any]) -> dict[str, Any]:
    """Write `draft` to `file`, and say what was done.

    `request` names the `file` and the `version` that the page means. After a conflict it may also say `replace`,
    which keeps the other version beside the file, or give a `form`: "body" or "world".
    """
    if file is None or request.get("file") != str(file):
        serving = f"now serves {file}" if file else "was started without a file"
        raise Conflict(
            "file", f"Nothing was saved: this page is for {request.get('file')}, and the designer {serving}."
        )
    content = content_of(file)
    if (changed := content is not None and request.get("version") != version_of(content)) and not request.get(
        "replace"
    ):
        raise Conflict("version", f"Nothing was saved: {file.name} has changed since this draft began.")
    try:
        before, data = (
            (None, {}) if content is None else (draft_from(content, file.name), parse_json(content, file.name))
        )
    except UsageError:  # only another's version can be faulty, and that is kept
        before, data = None, {}
    is_body = before is not None and body_in(data) is not None
    whole = before is None or not is_body or request.get("form") == "world" or _same_around_the_robot(before, draft)
    if not whole and request.get("form") != "body":
        raise Conflict("form", f"Nothing was saved: {file.name} holds only a body, and this draft has more.")
    if is_body and request.get("form") != "world":
        text, remark = _body_file(data, draft), ""
    else:
        others = (
            {k: v for k, v in data.items() if k not in _WORLD_KEYS + _BODY_KEYS * is_body}
            if isinstance(data, dict)
            else {}
        )
        text, remark = file_of(draft, others)
    try:
        if changed and content is not None:
            names = (file.with_name(f"{file.stem}.replaced-{n}.json") for n in itertools.count(1))
            write_file(kept := next(name for name in names if not name.exists()), content)
            remark = f"The version that it replaced is in {kept.name}. {remark}"
        write_file(file, text.encode())
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}. Export keeps your work.") from None
    saved = draft if whole else draft_from(text.encode(), file.name)
    return {"remark": remark, "version": version_of(text.encode()), "draft": saved}


def _same_around_the_robot(before: Draft, draft: Draft) -> bool:
    def rest(one: Draft) -> tuple[Any, ...]:
        others = {o["name"]: (sorted(o["cells"]), o["cuts"]) for o in one["objects"] if o["name"] != ROBOT}
        return others, {name: note for name, note in (one.get("metadata") or {}).items() if note}

    has_robot = ROBOT in world_from(draft).objects
    return has_robot and rest(before) == rest(draft)


def _body_file(data: Any, draft: Draft) -> str:
    """`data` with the draft's robot as its body. The grid keeps its margins if the robot is still within it."""
    if (robot := world_from(draft).objects.get(ROBOT)) is None:
        raise UsageError(f"No object is named {ROBOT!r}, so there is no body to save.")
    body, connections = _framed(robot, np.shape(data["body"] if isinstance(data, dict) else data))
    saved = (data if isinstance(data, dict) else {}) | {"body": body.tolist()}
    if "connections" in saved or connections.shape != get_full_connectivity(body).shape:
        saved["connections"] = connections.tolist()
    return json.dumps(saved["body"] if isinstance(data, list) and len(saved) == 1 else saved) + "\n"


def _framed(robot: WorldObject, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    left, below = robot.x - FIRST_SPAWN[0], robot.y - FIRST_SPAWN[1]
    margins = np.array([[shape[0] - below - robot.grid_size.y, below], [left, shape[1] - left - robot.grid_size.x]])
    margins *= margins.min() >= 0
    links = Links(*(np.pad(linked, margins) for linked in robot.links))
    return np.pad(robot.structure, margins), connections_of(links)
