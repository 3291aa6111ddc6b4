"""Evolution Gym's JSON form of a world, in which a voxel's index is `y * grid_width + x` with y upwards."""

import collections
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.envs.soft.worlds.voxels import CODES, EMPTY, MAX_CELLS

Parts = tuple[str, np.ndarray, int, int, np.ndarray]  # name, structure, x, y, connections


def parse_world(data: Any) -> tuple[int, int, list[Parts]]:
    """The grid's width and height, and each object in its tight bounding box."""
    if not isinstance(data, dict) or not isinstance(data.get("objects"), dict):
        raise UsageError("A world needs the keys 'grid_width', 'grid_height' and 'objects', a map of objects by name.")
    for key in ("grid_width", "grid_height"):
        if not (_is_whole(data.get(key)) and data[key] >= 1):
            given = data.get(key, "missing")
            raise UsageError(f"The key {key!r} must be a whole number from 1 up, but is {given!r:.60}.")
    width, height = int(data["grid_width"]), int(data["grid_height"])
    if width * height > MAX_CELLS:
        raise UsageError(f"'grid_width' by 'grid_height' is {width:,} by {height:,} cells; the limit is {MAX_CELLS:,}.")
    return width, height, [_parse_object(name, entry, width, height) for name, entry in data["objects"].items()]


def _parse_object(name: str, entry: Any, width: int, height: int) -> Parts:
    def fault(key: str, problem: str) -> UsageError:
        return UsageError(f"In the object {name!r}, the key {key!r} {problem}.")

    for key, kind in (("indices", list), ("types", list), ("neighbors", dict)):
        if not isinstance(entry, dict) or key not in entry:
            raise fault(key, "is missing. An object has 'indices', 'types' and 'neighbors'")
        if not isinstance(entry[key], kind):
            raise fault(key, f"must be a {'list' if kind is list else 'map'}, but is {entry[key]!r:.60}")
    indices, types = entry["indices"], entry["types"]
    if not indices:
        raise fault("indices", "is empty. Give the object a voxel, or remove it")
    if len(types) != len(indices):
        raise fault("types", f"has a length of {len(types)}, but 'indices' has a length of {len(indices)}")
    for index, code in zip(indices, types, strict=True):
        if not (_is_whole(index) and 0 <= index < width * height):
            raise fault("indices", f"holds {index!r:.60}, which is not a cell of the {width} by {height} grid")
        if not (_is_whole(code) and 1 <= code <= 6):
            raise fault("types", f"holds the unknown voxel code {code!r:.60}. The codes are {CODES}; 0 is not listed")
    if len(set(indices)) < len(indices):
        raise fault("indices", f"repeats {collections.Counter(indices).most_common(1)[0][0]}")

    y, x = divmod(np.array(indices, int), width)
    structure = np.full((np.ptp(y) + 1, np.ptp(x) + 1), EMPTY)
    structure[y.max() - y, x - x.min()] = types
    cells = dict(zip(map(int, indices), ((y.max() - y) * structure.shape[1] + x - x.min()).tolist(), strict=True))
    names, pairs = {str(index): index for index in cells}, []
    for text, neighbours in entry["neighbors"].items():
        if (index := names.get(text)) is None or not isinstance(neighbours, list):
            raise fault("neighbors", f"must map the object's indices to lists, but maps {text!r} to {neighbours!r:.60}")
        for other in neighbours:
            if not (_is_whole(other) and other in cells):
                raise fault("neighbors", f"joins {index} to {other!r:.60}, which is outside the object")
            if abs(index // width - other // width) + abs(index % width - other % width) != 1:
                raise fault("neighbors", f"joins {index} to {other}, which do not share a side")
            pairs.append((cells[index], cells[other]))
    return name, structure, int(x.min()), int(y.min()), np.array(pairs, int).reshape(-1, 2).T


def _is_whole(value: object) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def describe_object(structure: np.ndarray, connections: np.ndarray, indices: np.ndarray) -> dict[str, Any]:
    """An object's entry. `indices` are those of its voxels in reading order."""
    index_of = dict(zip(np.flatnonzero(structure).tolist(), indices.tolist(), strict=True))
    neighbours: dict[int, list[int]] = {index: [] for index in sorted(index_of.values())}
    for a, b in connections.T.tolist():
        neighbours[index_of[a]].append(index_of[b])
        neighbours[index_of[b]].append(index_of[a])
    return {
        "indices": list(neighbours),
        "types": structure[structure != EMPTY][np.argsort(indices)].tolist(),
        "neighbors": {str(index): sorted(others) for index, others in neighbours.items()},
    }
