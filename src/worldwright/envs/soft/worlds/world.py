"""Worlds: named objects of voxels, placed on a grid."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import read_json, write_file
from worldwright.core.values import errors_prefixed, whole_number
from worldwright.envs.soft.worlds import voxels
from worldwright.envs.soft.worlds.voxels import EMPTY, MAX_CELLS, Links
from worldwright.envs.soft.worlds.world_files import describe_object, parse_world

_LETTERS = ".RSHVFC"  # by code


class Pair(NamedTuple):
    """A cell, or a size in cells."""

    x: int
    y: int


def _no_links() -> Links:
    return Links(np.zeros((0, 0), bool), np.zeros((0, 0), bool))


@dataclasses.dataclass(eq=False, repr=False)
class WorldObject:
    """One connected piece. (x, y) is the cell of its array's bottom-left corner. Objects compare by content."""

    name: str = ""
    x: int = 0
    y: int = 0
    structure: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), int))
    links: Links = dataclasses.field(default_factory=_no_links)

    @classmethod
    def from_array(cls, name: str, structure: ArrayLike, connections: ArrayLike | None = None) -> Self:
        """An object at (0, 0). `structure` has row 0 on top."""
        (thing := cls()).load_from_array(name, structure, connections)
        return thing

    @classmethod
    def from_json(cls, file_path: str | Path) -> Self:
        """The one object in a world's file."""
        (thing := cls()).load_from_json(file_path)
        return thing

    def load_from_array(self, name: str, structure: ArrayLike, connections: ArrayLike | None = None) -> None:
        """Become what `from_array` gives."""
        vars(self).update(vars(new_object(name, structure, 0, 0, connections)))

    def load_from_json(self, file_path: str | Path) -> None:
        """Become what `from_json` gives."""
        if len(objects := EvoWorld.from_json(file_path).objects) != 1:
            raise UsageError(f"{file_path} holds the objects {list(objects)}, not one. Use EvoWorld.from_json.")
        vars(self).update(vars(*objects.values()))

    @property
    def grid(self) -> np.ndarray:
        """int[H, W]: the voxel codes, with row 0 at the bottom. It cannot be written to."""
        return self.structure[::-1]

    @property
    def grid_size(self) -> Pair:
        """The width and height of its array."""
        return Pair(*self.structure.shape[::-1])

    @property
    def pos(self) -> Pair:
        """(x, y)."""
        return Pair(self.x, self.y)

    def get_pos(self) -> tuple[int, int]:
        """(x, y)."""
        return self.x, self.y

    def set_pos(self, x: int, y: int) -> None:
        """Put the array's bottom-left corner in the cell (x, y)."""
        self.x, self.y = _cell(x, y, f"The object {self.name!r}")

    def translate(self, dx: int, dy: int) -> None:
        """Move by whole cells."""
        self.set_pos(self.x + dx, self.y + dy)

    def get_name(self) -> str:
        """Its name."""
        return self.name

    def rename(self, name: str) -> None:
        """Give it another name."""
        self.name = _name(name)

    def get_structure(self) -> np.ndarray:
        """int[H, W]: the voxel codes, with row 0 on top."""
        return self.structure.copy()

    def get_connections(self) -> np.ndarray:
        """int[2, k]: the connected pairs, as flat indices `row * W + column`."""
        return voxels.connections_of(self.links)

    def copy(self) -> Self:
        """An equal object, to move or rename by itself."""
        return dataclasses.replace(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WorldObject) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        return f"WorldObject({self.name!r}, {self.grid_size.x} by {self.grid_size.y}, at ({self.x}, {self.y}))"

    def _content(self) -> tuple[Any, ...]:
        return self.name, self.pos, self.grid_size, *(array.tobytes() for array in (self.structure, *self.links))


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise UsageError(f"An object's name must be a string, but is {name!r}.")
    return name


def _cell(x: Any, y: Any, what: str) -> Pair:
    if not all(isinstance(v, int | float | np.number) and 0 <= v <= MAX_CELLS and v == int(v) for v in (x, y)):
        raise UsageError(f"{what} is placed at ({x!r}, {y!r}). Give whole, non-negative voxels, up to {MAX_CELLS:,}.")
    return Pair(int(x), int(y))


def new_object(name: str, structure: ArrayLike, x: int, y: int, connections: ArrayLike | None = None) -> WorldObject:
    """An object, checked by itself."""
    what = f"The object {_name(name)!r}"
    structure, place = voxels.as_structure(structure, what), _cell(x, y, what)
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
    return WorldObject(name, place.x, place.y, structure, links)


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

    def add_object(self, obj: WorldObject) -> None:
        """Add an object where it stands."""
        if not isinstance(obj, WorldObject) or not obj.structure.size:
            raise UsageError(f"add_object takes a WorldObject that has voxels, but got {obj!r:.60}.")
        add_objects(self, [obj])

    def remove_object(self, obj_name: str) -> WorldObject:
        """Take an object out, and give it."""
        self._named(obj_name)
        return self.objects.pop(obj_name)

    def move_object(self, obj_name: str, x: int, y: int) -> None:
        """Put an object's bottom-left corner in the cell (x, y), or after an error leave it where it was."""
        (moved := self._named(obj_name).copy()).set_pos(x, y)
        others = [thing for name, thing in self.objects.items() if name != obj_name]
        rest = EvoWorld()
        add_objects(rest, [*others, moved], self.grid_width, self.grid_height)
        vars(self).update(vars(rest))

    def translate_object(self, obj_name: str, dx: int, dy: int) -> None:
        """Move an object by whole cells."""
        thing = self._named(obj_name)
        self.move_object(obj_name, thing.x + dx, thing.y + dy)

    @property
    def grid_size(self) -> Pair:
        """The width and height in cells, as `x` and `y`."""
        return Pair(self.grid_width, self.grid_height)

    @property
    def grid(self) -> np.ndarray:
        """int[height, width]: a fresh array of every object's codes, with row 0 at the bottom."""
        world = world_of(list(self.objects.values()), self.grid_width, self.grid_height)
        grid = np.zeros((world.grid_height, world.grid_width), int)
        for thing in world.objects.values():
            grid[occupied(thing)] = thing.structure[thing.structure != EMPTY]
        return grid

    def pretty_print(self, voxels_per_line: int = 50) -> None:
        """Print the grid, with the first letter of each voxel's type, and the last digit of x and y."""
        grid, step = self.grid, whole_number(voxels_per_line, "voxels_per_line", 1)
        for left in range(0, grid.shape[1], step):
            part = grid[:, left : left + step]
            rows = [f"{y % 10} | " + "".join(f"{_LETTERS[code]} " for code in row) for y, row in enumerate(part)]
            ruler = "".join(f"{x % 10} " for x in range(left, left + part.shape[1]))
            print("", *rows[::-1], "   -" + "-" * len(ruler), "    " + ruler, sep="\n")

    def _named(self, name: str) -> WorldObject:
        if name not in self.objects:
            near = suggest(str(name), self.objects)
            raise UsageError(f"The world has no object named {name!r}.{near} It has {list(self.objects) or 'none'}.")
        return self.objects[name]

    def to_json_dict(self) -> dict[str, Any]:
        """The content of a world file."""
        world, objects = world_of(list(self.objects.values()), self.grid_width, self.grid_height), {}
        for name, thing in world.objects.items():
            y, x = occupied(thing)
            objects[name] = describe_object(thing.structure, thing.get_connections(), y * world.grid_width + x)
        return {"grid_width": world.grid_width, "grid_height": world.grid_height, "objects": objects}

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
    """A world of copies of `things`, checked afresh, since an object may have been moved or renamed by itself."""
    add_objects(world := EvoWorld(), [thing.copy() for thing in things], width, height)
    return world
