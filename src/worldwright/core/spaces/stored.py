"""Spaces as JSON, for a run's files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.spaces.mapping import NETWORK_MARKS, Padded, Utf8, array_space, network_marks, with_network_marks


def space_to_json(space: Any) -> dict[str, Any]:
    """A description of a space of arrays, from which `space_from_json` rebuilds an equal one."""
    if isinstance(space, Utf8):
        return {"type": "Text", "bytes": space.shape[0]}
    if isinstance(space, Padded):
        return {"type": "Sequence", "item": space_to_json(space.item), "capacity": int(space.capacity)}
    if isinstance(space, Mapping):
        kind = "Dict" if isinstance(space, spaces.Dict) else "Groups"
        return {"type": kind, "spaces": {key: space_to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
        marks = dict.fromkeys(network_marks(space), True)
        return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds, **marks}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", **counts, "dtype": str(space.dtype)}
    return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}


def space_from_json(data: dict[str, Any]) -> Any:
    """The inverse of `space_to_json`."""
    kind = data["type"]
    if kind in ("Dict", "Groups"):
        parts = {key: space_from_json(part) for key, part in data["spaces"].items()}
        return spaces.Dict(list(parts.items())) if kind == "Dict" else parts
    if kind == "Tuple":
        return spaces.Tuple([space_from_json(part) for part in data["spaces"]])
    if kind == "Text":
        return Utf8(data["bytes"])
    if kind == "Sequence":
        return Padded(array_space(space_from_json(data["item"])), data["capacity"])
    if kind == "Box":
        low, high = (np.full(data["shape"], np.asarray(data[end], data["dtype"])) for end in ("low", "high"))
        box = spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        return with_network_marks(box, filter(data.get, NETWORK_MARKS))
    build = {"Discrete": spaces.Discrete, "MultiDiscrete": spaces.MultiDiscrete, "MultiBinary": spaces.MultiBinary}
    return build[kind](**{name: value for name, value in data.items() if name != "type"})


def _bound_to_json(bound: np.ndarray) -> Any:
    """One value where all are equal. Floats are written as text, since JSON has no infinity."""
    if bound.size and (bound == bound.flat[0]).all():
        bound = np.asarray(bound.flat[0])
    return (bound.astype(str) if bound.dtype.kind == "f" else bound).tolist()
