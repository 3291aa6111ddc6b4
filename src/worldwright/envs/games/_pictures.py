"""Boards as pictures and as text. `owners` is int[rows, columns]: 0 for a free cell, or the player plus 1."""

import numpy as np

from worldwright.drawing.canvas import BLUE, GREY, ORANGE, PAPER, RED, Canvas


def crosses_and_noughts(owners: np.ndarray) -> np.ndarray:
    canvas = Canvas(x=(-0.6, 2.6), y=(2.6, -0.6), width=288)
    for at in (0.5, 1.5):
        canvas.line([(at, -0.45), (at, 2.45)], GREY, 4)
        canvas.line([(-0.45, at), (2.45, at)], GREY, 4)
    for (y, x), owner in np.ndenumerate(owners):
        if owner == 1:
            for slope in (-0.26, 0.26):
                canvas.line([(x - 0.26, y - slope), (x + 0.26, y + slope)], BLUE, 9)
        elif owner == 2:
            canvas.circle((x, y), 0.33, ORANGE)
            canvas.circle((x, y), 0.23, PAPER)
    return canvas.array()


def discs(owners: np.ndarray) -> np.ndarray:
    rows, columns = owners.shape
    canvas = Canvas(x=(-0.6, columns - 0.4), y=(rows - 0.4, -0.6), width=360, background=BLUE)
    for (y, x), owner in np.ndenumerate(owners):
        canvas.circle((x, y), 0.4, (PAPER, RED, "#f2c84b")[owner])
    return canvas.array()


def as_text(owners: np.ndarray, numbered_cells: bool) -> str:
    """X is the first player. Each move's number stands in its free cell, or under its column."""
    numbers = np.arange(owners.size).reshape(owners.shape).astype(str)
    marks = np.choose(owners, [numbers if numbered_cells else ".", "X", "O"])
    return "\n".join(" ".join(row) for row in (marks if numbered_cells else [*marks, numbers[0]]))
