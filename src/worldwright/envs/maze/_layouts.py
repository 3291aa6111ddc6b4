"""Layouts: int[rows, columns] with 1 for a wall and 0 for a free cell. Row 0 is drawn at the top."""

from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.files import LARGEST_LAYOUT, read_text
from worldwright.core.values import errors_prefixed, real_number, sequence, whole_number

LONGEST_SIDE = 1000
_CELLS = {"#": 1, ".": 0}


def as_layout(layout: Any) -> np.ndarray:
    """A checked layout from an array, nested lists, ASCII text or a file of that."""
    if isinstance(layout, Path) or (isinstance(layout, str) and layout.lower().endswith(".txt")):
        text = read_text(layout, LARGEST_LAYOUT)
        with errors_prefixed(f"{layout}: "):
            return layout_from_ascii(text)
    if isinstance(layout, str):
        return layout_from_ascii(layout)
    if not hasattr(layout, "__len__") or getattr(layout, "ndim", 2) != 2:
        raise UsageError(
            f"A maze's layout must be rows of 0 and 1, ASCII text or its .txt file, but is {layout!r:.80}."
        )
    if not len(layout):
        raise UsageError("The maze's layout is empty: it has no row 0.")
    if all(isinstance(row, str) for row in layout):
        return layout_from_ascii("\n".join(layout))
    if max(rows := len(layout), columns := np.size(layout[0])) > LONGEST_SIDE:
        raise UsageError(f"The maze has {rows} rows and {columns} columns; the limit is {LONGEST_SIDE} of each.")
    for i, row in enumerate(layout):
        if not hasattr(row, "__len__") or not len(row):
            raise UsageError(f"Row {i} of the maze is {row!r:.40}, but must hold at least one 0 or 1.")
        if len(row) != len(layout[0]):
            raise UsageError(
                f"Row {i} of the maze has {len(row)} cells, but row 0 has {len(layout[0])}. Make them equal."
            )
        for j, cell in enumerate(row.tolist() if hasattr(row, "tolist") else row):
            if isinstance(cell, list) or cell not in (0, 1):
                raise UsageError(
                    f"Row {i}, column {j} of the maze is {cell!r}. Use 1 for a wall and 0 for a free cell."
                )
    cells = np.array(layout, int)
    if cells.all():
        raise UsageError("Every row of the maze is all walls. Make at least one cell free.")
    return cells


def layout_from_ascii(text: str) -> np.ndarray:
    """A layout from lines of `#` (wall) and `.` (free). Indentation and blank lines around it are ignored."""
    if len(text) > LARGEST_LAYOUT:
        raise UsageError(f"The maze's text is too long: the limit is {LONGEST_SIDE} rows and columns.")
    rows = [line.strip() for line in text.removeprefix("\ufeff").strip().splitlines()]
    for i, row in enumerate(rows):
        if not row:
            raise UsageError(f"Row {i} of the maze is blank. Remove it.")
        if unknown := set(row) - set(_CELLS):
            j = min(map(row.index, unknown))
            raise UsageError(
                f"Row {i}, column {j} of the maze is {row[j]!r}. Use '#' for a wall and '.' for a free cell."
            )
    return as_layout([[_CELLS[cell] for cell in row] for row in rows])


def open_layout(size: tuple[int, int]) -> np.ndarray:
    """A layout of `size` (rows, columns) with no walls."""
    sides = sequence(size, "maze_size", 2, "(rows, columns)")
    return np.zeros([whole_number(side, "Each side of maze_size", 1, LONGEST_SIDE) for side in sides], int)


def create_corridor_maze(width: int = 20, height: int = 5) -> np.ndarray:
    """One room inside a wall."""
    rows, columns = (whole_number(side, "Each side of a walled maze", 3, LONGEST_SIDE) for side in (height, width))
    return np.pad(np.zeros((rows - 2, columns - 2), int), 1, constant_values=1)


def create_simple_maze(size: int = 10) -> np.ndarray:
    """A walled square which, from size 10, is crossed by two walls with a door in each."""
    layout = create_corridor_maze(size, size)
    if (size := len(layout)) >= 10:
        along = [i for i in range(2, size - 2) if i != size // 2]
        layout[size // 3, along] = layout[along, 2 * size // 3] = 1
    return layout


def create_medium_maze() -> np.ndarray:
    """An 8 by 8 maze with a pocket in each corner."""
    return layout_from_ascii("""
        ########
        #..##..#
        #..#...#
        ##...###
        #..#...#
        #.#..#.#
        #...#..#
        ########
    """)


def create_random_maze(width: int = 11, height: int = 11, seed: int = 0, loops: float = 0.0) -> np.ndarray:
    """A walled maze in which every free cell can be reached. The same seed gives the same maze.

    With `loops` 0 there is one route between any two cells; it is the chance that each remaining wall
    between corridors is opened. An even side gets a double wall at its far end.
    """
    loops = real_number(loops, "loops", 0, 1)
    layout = np.ones_like(create_corridor_maze(width, height))
    rng = np.random.default_rng(whole_number(seed, "seed", 0, 2**63))
    rows, columns = layout.shape
    layout[1, 1], trail = 0, [(1, 1)]
    while trail:  # a depth-first walk over the cells with odd coordinates
        i, j = trail[-1]
        around = ((i - 2, j), (i + 2, j), (i, j - 2), (i, j + 2))
        if unvisited := [(a, b) for a, b in around if 0 < a < rows - 1 and 0 < b < columns - 1 and layout[a, b]]:
            a, b = unvisited[rng.integers(len(unvisited))]
            layout[a, b] = layout[(i + a) // 2, (j + b) // 2] = 0
            trail.append((a, b))
        else:
            trail.pop()
    inside = layout[1 : rows - 2 + rows % 2, 1 : columns - 2 + columns % 2]
    between_corridors = np.indices(inside.shape).sum(axis=0) % 2 == 1
    inside[between_corridors & (rng.random(inside.shape) < loops)] = 0
    return layout
