"""The bundled terrains, which terrains.toml describes."""

import functools
import json
import os
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.envs.soft.worlds.voxels import FIXED, RIGID, SOFT
from worldwright.envs.soft.worlds.world import EvoWorld, WorldObject, new_object, world_of
from worldwright.native.cache import cache_folder

Terrain = str | Path | EvoWorld
_CODES = {"rigid": RIGID, "soft": SOFT, "fixed": FIXED}


def data_path(json_name: str) -> str:
    """The path of a bundled terrain, such as "Walker-v0.json", as a world file. It is written to the cache folder."""
    if (name := json_name.removesuffix(".json")) not in _descriptions():
        raise UsageError(f"There is no bundled terrain {json_name!r}.{_near(json_name)}")
    content = json.dumps(load_terrain(name).to_json_dict())
    try:
        return _written(cache_folder() / "terrains", name, content)
    except OSError:
        return _written(Path(tempfile.mkdtemp(prefix="worldwright-")), name, content)


def _written(folder: Path, name: str, content: str) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{name}.{os.getpid()}.partial"  # another process may be reading the file
    partial.write_text(content, "utf-8")
    return str(partial.replace(folder / f"{name}.json"))


def load_terrain(terrain: Terrain) -> EvoWorld:
    """A fresh world from a bundled terrain's name, a world file's path or a world."""
    if isinstance(terrain, EvoWorld):
        return world_of(list(terrain.objects.values()), terrain.grid_width, terrain.grid_height)
    if not isinstance(terrain, str | Path):
        raise UsageError(f"A terrain is a bundled name, a world file's path or an EvoWorld, not {terrain!r:.60}.")
    if isinstance(terrain, str) and (name := terrain.removesuffix(".json")) in _descriptions():
        return world_of(_objects(name), *_descriptions()[name]["size"])
    if not Path(terrain).expanduser().is_file():
        raise UsageError(f"There is no file or bundled terrain {str(terrain)!r}.{_near(str(terrain))}")
    return EvoWorld.from_json(terrain)


def _near(name: str) -> str:
    return suggest(name, [f"{known}.json" for known in _descriptions()])


@functools.cache
def _descriptions() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("terrains.toml").read_text("utf-8"))


@functools.cache
def _objects(terrain: str) -> list[WorldObject]:
    return [_from_rectangles(name, kinds) for name, kinds in _descriptions()[terrain].items() if name != "size"]


def _from_rectangles(name: str, kinds: dict[str, list[list[int]]]) -> WorldObject:
    rectangles = np.array([[*rectangle, _CODES[kind]] for kind in kinds for rectangle in kinds[kind]])
    (left, bottom), (right, top) = rectangles[:, :2].min(axis=0), (rectangles[:, :2] + rectangles[:, 2:4]).max(axis=0)
    grid = np.zeros((top, right), int)
    for x, y, width, height, code in rectangles:
        grid[y : y + height, x : x + width] = code
    return new_object(name, grid[bottom:, left:][::-1], left, bottom)
