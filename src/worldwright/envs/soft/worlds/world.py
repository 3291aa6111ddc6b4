"""Worlds: named objects of voxels, placed on a grid."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.files import read_json, write_file
from worldwright.core.values import errors_prefixed
from worldwright.envs.soft.worlds import voxels
from worldwright.envs.soft.worlds.voxels import EMPTY, MAX_CELLS, Links
from worldwright.envs.soft.worlds.world_files import describe_object, parse_world


@dataclasses.dataclass(frozen=True, eq=False)
class WorldObject:
    """One connected piece. (x, y) is the cell of its array's bottom-left corner."""

    name: str
    x: int
    y: int
    structure: np.ndarray
    links: Links = dataclasses.field(repr=False)

    def get_structure(self) -> np.ndarray:
        """int[H, W]: the voxel codes, with row 0 on top."""
        return self.structure.copy()

    def get_connections(self) -> np.ndarray:
        """int[2, k]: the connected pairs, as flat indices `row * W + column`."""
        return voxels.connections_of(self.links)


def new_object(name: str, structure: ArrayLike, x: int, y: int, connections: ArrayLike | None = None) -> WorldObject:
    """An object, checked by itself."""
    what = f"The object {name!r}"
    if not isinstance(name, str):
        raise UsageError(f"An object's name must be a string, but is {name!r}.")
    structure = voxels.as_structure(structure, what)
    if not all(isinstance(v, int | float | np.number) and 0 <= v <= MAX_CELLS and v == int(v) for v in (x, y)):
        raise UsageError(f"{what} is placed at ({x!r}, {y!r}). Give whole, non-negative voxels, up to {MAX_CELLS:,}.")
    links = voxels.links_of(structure, connections, what)
    pieces, count = voxels.pieces_of(structure, links)
    if not count:
        raise UsageError(f"{what} is empty. Give it at least one voxel.")
    if count > 1:
        row, column = np.argwhere(pieces == 2)[0]
        raise UsageError(
            f"{what} is disconnected: it has {count} pieces, and the second begins in row {row}, column {column} "
            "(row 0 is the top). Join them along a side, since corners do not hold, or make them separate objects."
        )
    structure.flags.writeable = False
    return WorldObject(name, int(x), int(y), structure, links)


def occupied(thing: WorldObject) -> tuple[np.ndarray, np.ndarray]:
    """The world's y and x of each voxel, in reading order."""
    rows, columns = np.nonzero(thing.structure != EMPTY)
    return thing.y + len(thing.structure) - 1 - rows, thing.x + columns


class EvoWorld:
    """A grid of objects that grows to fit them. It reads and writes Evolution Gym's world files."""

    def __init__(self) -> None:
        self.objects: dict[str, WorldObject] = {}
        self.grid_width = self.grid_height = 1

    @classmethod
    def from_json(cls, path: str | Path) -> Self:
        """The world in a file."""
        world = cls()
        world.add_from_json(path)
        return world

    def add_from_json(self, path: str | Path) -> None:
        """Add all of a file's objects, or after an error none."""
        data = read_json(path)
        with errors_prefixed(f"{path}: "):
            width, height, objects = parse_world(data)
            add_objects(self, [new_object(*parts) for parts in objects], width, height)

    def add_from_array(
        self, name: str, structure: ArrayLike, x: int, y: int, connections: ArrayLike | None = None
    ) -> None:
        """Add an object. `structure` has row 0 on top, and its bottom-left corner goes to the cell (x, y)."""
        add_objects(self, [new_object(name, structure, x, y, connections)])

    def to_json_dict(self) -> dict[str, Any]:
        """The content of a world file."""
        objects = {}
        for name, thing in self.objects.items():
            y, x = occupied(thing)
            objects[name] = describe_object(thing.structure, thing.get_connections(), y * self.grid_width + x)
        return {"grid_width": self.grid_width, "grid_height": self.grid_height, "objects": objects}

    def to_json(self, path: str | Path) -> None:
        """Write a world file."""
        write_file(path, json.dumps(self.to_json_dict()).encode() + b"\n")


def add_objects(world: EvoWorld, added: list[WorldObject], width: int = 1, height: int = 1) -> None:
    """Add all of the objects, or after an error none, and grow the grid to at least this size."""
    things = [*world.objects.values(), *added]
    width = max(width, world.grid_width, *(thing.x + thing.structure.shape[1] for thing in things))
    height = max(height, world.grid_height, *(thing.y + len(thing.structure) for thing in things))
    if width * height > MAX_CELLS:
        raise UsageError(f"The world would be {width:,} by {height:,} cells, and may have at most {MAX_CELLS:,}.")
    owners, objects = np.full((height, width), -1), {}
    for number, thing in enumerate(things):
        if thing.name in objects:
            raise UsageError(f"The world already has an object named {thing.name!r}. Give each its own name.")
        y, x = occupied(thing)
        if (taken := np.flatnonzero(owners[y, x] >= 0)).size:
            y, x = y[taken[0]], x[taken[0]]
            raise UsageError(
                f"The object {thing.name!r} overlaps {things[owners[y, x]].name!r} at the cell x = {x}, y = {y}. "
                "Move it, or make it smaller."
            )
        owners[y, x], objects[thing.name] = number, thing
    world.objects, world.grid_width, world.grid_height = objects, width, height


def world_of(things: list[WorldObject], width: int, height: int) -> EvoWorld:
    add_objects(world := EvoWorld(), things, width, height)
    return world
