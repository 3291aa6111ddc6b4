"""Which observations with several axes are pictures, and which are tables or grids of codes.

Convolutions and a fixed scale suit a picture. Any other grid is marked `FLAT`, and a network then standardises each
of its numbers, as it does a vector's. The marks are stored with a run, so its weights keep their meaning.
An environment may itself mark a map as `POOLED`: see `maps`.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.agents.networks.boards import LARGEST_PIECE
from worldwright.agents.networks.features import MOST_INPUTS, is_image
from worldwright.core.spaces.mapping import FLAT, POOLED, has_mark, network_marks, with_network_marks
from worldwright.core.spaces.plain import MASK, ArrayForm, map_space_named
from worldwright.core.types import PyTree, Space

_SMALLEST_PICTURE_SIDE = 32
_LARGEST_CODE, _LARGEST_GRID_OF_CODES = 31, 2**14


def with_flat_grids(space: Space, turns: bool, own_network: bool, observe: Callable[[], PyTree]) -> Space:
    """`space` with its grids marked. `observe` gives some observations; it is called only if bytes may be codes."""

    @functools.cache
    def largest_seen() -> dict[str, int]:
        found: dict[str, int] = {}
        map_space_named(lambda where, _, x: found.update({where: np.max(x)}), space, observe(), where="")
        return found

    def is_flat(where: str, box: spaces.Box) -> bool:
        size, largest = math.prod(box.shape), np.abs(np.array([box.low, box.high], float)).max(initial=0)
        planes = box.dtype.kind != "f" and largest <= 1
        if len(box.shape) < 2 or size > MOST_INPUTS or planes or f"[{MASK!r}]" in where:
            return False
        if (turns and largest <= LARGEST_PIECE) or (own_network and is_image(box)):
            return False
        if not (is_image(box) and sorted(box.shape)[-2] >= _SMALLEST_PICTURE_SIDE and largest in (1, 255)):
            return True
        return largest == 255 and size <= _LARGEST_GRID_OF_CODES and 0 < largest_seen()[where] <= _LARGEST_CODE

    def marks(where: str, box: spaces.Box) -> list[str]:
        if has_mark(box, POOLED) and not own_network:
            return network_marks(box)
        return [FLAT] if has_mark(box, FLAT) or is_flat(where, box) else []

    return _marked_by(marks, space)


def with_marks_of(other: Space, space: Space) -> Space:
    """`space` with the same parts marked as in `other`."""
    marks: dict[str, list[str]] = {}
    map_space_named(lambda where, leaf: marks.update({where: network_marks(leaf)}), other, where="")
    return _marked_by(lambda where, _: marks.get(where, []), space)


def _marked_by(marks: Callable[[str, spaces.Box], list[str]], space: Any, where: str = "") -> Any:
    if isinstance(space, ArrayForm):
        return space
    if isinstance(space, Mapping):
        parts = {key: _marked_by(marks, part, f"{where}[{key!r}]") for key, part in space.items()}
        return parts if isinstance(space, dict) else spaces.Dict(list(parts.items()))
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_marked_by(marks, part, f"{where}[{i}]") for i, part in enumerate(space)])
    return with_network_marks(space, marks(where, space)) if isinstance(space, spaces.Box) else space
