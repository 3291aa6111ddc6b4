"""Discs among square cells.

Each cell carries the walls around it as bits, so a move costs one look-up in a maze of any size.
"""

import itertools
import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray
RADIUS = 0.15
_WORD = 32


def _offsets(cell: float, reach: float) -> list[tuple[int, int]]:
    """The (row, column) offset that each bit stands for. The cell's own comes first."""
    span = range(-math.ceil(reach / cell), math.ceil(reach / cell) + 1)
    return sorted(itertools.product(span, span), key=lambda offset: offset != (0, 0))


def surroundings(marked: np.ndarray, cell: float, reach: float = 2 * RADIUS) -> np.ndarray:
    """uint32[rows, columns, words]: which cells within `reach` of each cell are marked."""
    offsets, (rows, columns) = _offsets(cell, reach), marked.shape
    most = offsets[-1][0]
    padded = np.pad(marked, most).astype(np.uint32)
    table = np.zeros((rows, columns, math.ceil(len(offsets) / _WORD)), np.uint32)
    for bit, (i, j) in enumerate(offsets):
        table[..., bit // _WORD] |= padded[most + i :, most + j :][:rows, :columns] << np.uint32(bit % _WORD)
    return table


class Vicinity:
    """The marked cells within `reach` of a point, from `surroundings`. It takes NumPy or JAX."""

    def __init__(self, table: Array, cell: float, x: Array, y: Array, reach: float = 2 * RADIUS) -> None:
        self._arrays: ModuleType = jnp if isinstance(x, jax.Array) else np
        self._cell, self._offsets = cell, _offsets(cell, reach)
        self._row, self._column = (
            self._arrays.clip(self._arrays.floor(position / cell), 0, cells - 1)
            for position, cells in zip((y, x), table.shape[:2], strict=True)
        )
        index = self._row.astype(np.int32) * table.shape[1] + self._column.astype(np.int32)
        self._words = self._arrays.take(table.reshape(-1, table.shape[2]), index, axis=0, mode="clip")

    def touches(self, x: Array, y: Array, radius: float) -> Any:
        """Whether a disc, which must lie within the reach, overlaps a marked cell."""

        def squared_gap(position: Any, index: Any) -> Any:
            return self._arrays.maximum(abs(position - (index + 0.5) * self._cell) - 0.5 * self._cell, 0) ** 2

        down = {i: squared_gap(y, self._row + i) for i in dict(self._offsets)}
        across = {j: squared_gap(x, self._column + j) for j in down}
        touching = False
        for bit, (i, j) in enumerate(self._offsets):
            marked = self._words[..., bit // _WORD] & np.uint32(1 << bit % _WORD) != 0
            touching = touching | (marked & (down[i] + across[j] < radius**2))
        return touching


def slide(table: Array, cell: float, x: Array, y: Array, dx: Array, dy: Array) -> tuple[jax.Array, jax.Array]:
    """The disc's centre after the whole move if that is free, else after its x alone, else its y alone, else none.

    Neither `dx` nor `dy` may be longer than the radius.
    """
    (rows, columns), walls = table.shape[:2], Vicinity(table, cell, x, y)
    to_x, to_y = jnp.clip(x + dx, RADIUS, columns * cell - RADIUS), jnp.clip(y + dy, RADIUS, rows * cell - RADIUS)
    whole, only_x, only_y = (~walls.touches(a, b, RADIUS) for a, b in ((to_x, to_y), (to_x, y), (x, to_y)))
    return jnp.where(whole | only_x, to_x, x), jnp.where(whole | (only_y & ~only_x), to_y, y)
