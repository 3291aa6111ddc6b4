"""Discs among square cells."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

RADIUS = 0.15


def near_marked_cell(marked: Any, cell: float, x: Any, y: Any, reach: float) -> Any:
    """Whether (x, y) is less than `reach` from a cell that is true in `marked`, bool[rows, columns].

    It looks only at the cells around the point, so its cost does not grow with the maze. It takes NumPy or JAX.
    """
    arrays: Any = jnp if isinstance(x, jax.Array) else np
    span = range(math.floor(2 * reach / cell) + 2)

    def along(position: Any, cells: int) -> list[tuple[Any, Any]]:
        """The index of each nearby cell on one axis, and the square of the gap to it."""
        first = arrays.floor((position - reach) / cell)
        indices = [arrays.clip(first + offset, 0, cells - 1) for offset in span]
        gaps = [arrays.maximum(abs(position - (index + 0.5) * cell) - 0.5 * cell, 0) for index in indices]
        return [(index.astype(np.int32), gap * gap) for index, gap in zip(indices, gaps, strict=True)]

    rows, columns = marked.shape
    flat, near = arrays.ravel(marked), False
    for (i, down), (j, across) in itertools.product(along(y, rows), along(x, columns)):
        near = near | (arrays.take(flat, i * columns + j, mode="clip") & (down + across < reach * reach))
    return near


def slide(
    walls: Any, cell: float, x: jax.Array, y: jax.Array, dx: jax.Array, dy: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The disc's centre after the whole move if that is free, else after its x alone, else its y alone, else none."""
    rows, columns = walls.shape
    to_x, to_y = jnp.clip(x + dx, RADIUS, columns * cell - RADIUS), jnp.clip(y + dy, RADIUS, rows * cell - RADIUS)
    whole, only_x, only_y = (~near_marked_cell(walls, cell, *to, RADIUS) for to in ((to_x, to_y), (to_x, y), (x, to_y)))
    return jnp.where(whole | only_x, to_x, x), jnp.where(whole | (only_y & ~only_x), to_y, y)
