"""Between world files and the page's drafts.

A draft is {width, height, metadata, objects}. An object is {name, cells, cuts}: a cell is [x, y, code] with y
upwards, and a cut is [x, y, x2, y2], two neighbours that are not joined.
"""

import graphlib
import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.files import parse_json
from worldwright.core.values import errors_prefixed
from worldwright.envs.soft.worlds.bodies import ROBOT
from worldwright.envs.soft.worlds.voxels import FIXED, as_structure, connections_of, links_of
from worldwright.envs.soft.worlds.world import EvoWorld, WorldObject, new_object, occupied, world_of
from worldwright.envs.soft.worlds.world_files import parse_world

LARGEST_SIDE = 256
_FIRST_WIDTH = 110  # past the furthest finish line, at 99
FIRST_SPAWN = (1, 1)
Draft = dict[str, Any]
_FIRST_ROBOT = [[3, 3, 3, 3, 3], [3, 1, 1, 1, 3], [4, 4, 0, 4, 4], [4, 0, 0, 0, 4]]


def first_draft(body: ArrayLike = _FIRST_ROBOT, connections: ArrayLike | None = None) -> Draft:
    """A body on flat ground."""
    structure = as_structure(body)
    width, height = max(_FIRST_WIDTH, structure.shape[1] + 2), max(14, len(structure) + 4)
    ground = "ground", np.full((1, width), FIXED), 0, 0, None
    return _draft(width, height, [ground, (ROBOT, structure, *FIRST_SPAWN, connections)])


def draft_from(content: bytes, name: str) -> Draft:
    """The draft of a world's file, or of a body's. Faults that the page can show and mend are let through."""
    data = parse_json(content, name)
    with errors_prefixed(f"{name}: "):
        if body := body_in(data):
            return first_draft(*body)
        draft = _draft(*parse_world(data))
    return draft | {"metadata": data["metadata"] if isinstance(data.get("metadata"), dict) else {}}


def body_in(data: Any) -> tuple[Any, Any] | None:
    """The body and its connections, if a file's data is a body and not a world."""
    if isinstance(data, dict) and "body" in data and "objects" not in data:
        return data["body"], data.get("connections")
    return (data, None) if isinstance(data, list) else None


def draft_of(world: EvoWorld) -> Draft:
    parts = [(name, one.structure, one.x, one.y, one.get_connections()) for name, one in world.objects.items()]
    return _draft(world.grid_width, world.grid_height, parts)


def _draft(width: int, height: int, parts: list[Any]) -> Draft:
    if max(width, height) > LARGEST_SIDE:
        raise UsageError(f"The grid is {width:,} by {height:,}, and the designer takes {LARGEST_SIDE} on a side.")
    objects = []
    for name, structure, x, y, connections in parts:
        rows, columns = np.indices(structure.shape).reshape(2, -1)
        places = np.column_stack([x + columns, y + len(structure) - 1 - rows])
        every, own = (set(map(tuple, connections_of(links_of(structure, c)).T.tolist())) for c in (None, connections))
        cuts = [[*places[a].tolist(), *places[b].tolist()] for a, b in sorted(every - own)]
        cells = np.column_stack([places, structure.ravel()])[structure.ravel() > 0]
        objects.append({"name": name, "cells": cells.tolist(), "cuts": cuts})
    return {"width": width, "height": height, "metadata": {}, "objects": objects}


def world_from(draft: Draft) -> EvoWorld:
    """The world that a draft shows, checked as a file would be."""
    try:
        width, height = int(draft["width"]), int(draft["height"])
        if not 1 <= min(width, height) <= max(width, height) <= LARGEST_SIDE:
            raise UsageError(f"The grid's sides must be from 1 to {LARGEST_SIDE}.")
        things = [_object(entry, width, height) for entry in draft["objects"]]
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"This is not a draft from the designer ({error!r:.100}).") from None
    return world_of(things, width, height)


def _object(entry: dict[str, Any], width: int, height: int) -> WorldObject:
    x, y, codes = np.array(entry["cells"], int).reshape(-1, 3).T
    if not len(x) or min(x.min(), y.min()) < 0 or x.max() >= width or y.max() >= height:
        raise UsageError(f"The object {entry['name']!r} is empty, or reaches outside the grid.")
    structure = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), int)
    structure[y.max() - y, x - x.min()] = codes
    ends = np.array(entry["cuts"], int).reshape(-1, 2, 2)
    cuts = set(map(tuple, np.sort((y.max() - ends[..., 1]) * structure.shape[1] + ends[..., 0] - x.min()).tolist()))
    joined = [pair for pair in connections_of(links_of(structure)).T.tolist() if tuple(pair) not in cuts]
    return new_object(entry["name"], structure, int(x.min()), int(y.min()), np.array(joined, int).T)


def file_of(draft: Draft, others: dict[str, Any] | None = None) -> tuple[str, str]:
    """The text of a draft's world file with any `others` keys, and a remark if Evolution Gym will refuse it."""
    world, remark = world_from(draft), ""
    try:
        world = world_of(_in_loading_order(world), world.grid_width, world.grid_height)
    except graphlib.CycleError as error:
        names = " and ".join(map(repr, error.args[1][:2]))
        remark = f"Evolution Gym itself will refuse it, since the rectangles round {names} cover each other's voxels."
    metadata = {"metadata": draft["metadata"]} if draft.get("metadata") else {}
    return json.dumps(world.to_json_dict() | metadata | (others or {})) + "\n", remark


def _in_loading_order(world: EvoWorld) -> list[WorldObject]:
    """Evolution Gym refuses an object whose rectangle covers a voxel of an earlier one."""
    things, owners = list(world.objects.values()), np.full((world.grid_height, world.grid_width), -1)
    for number, thing in enumerate(things):
        owners[occupied(thing)] = number
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(world.objects, ()))
    in_order = True
    for number, thing in enumerate(things):
        rows, columns = thing.structure.shape
        for covered in set(owners[thing.y : thing.y + rows, thing.x : thing.x + columns].flat) - {-1, number}:
            order.add(things[covered].name, thing.name)
            in_order &= covered > number
    return things if in_order else [world.objects[name] for name in order.static_order()]
