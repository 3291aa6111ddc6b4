"""Drawing a grid of cells."""

import numpy as np

from worldwright.drawing.canvas import GREY, ORANGE, PAPER, Canvas

_MARGIN = 0.15
_LONGER_SIDE = 400


def grid_canvas(shape: tuple[int, ...], colours: dict[int, str], ground: str = PAPER) -> Canvas:
    """A grid whose cell (row, column) is centred on (column, row), with some cells coloured by number."""
    rows, columns = shape
    width = max(16, round(_LONGER_SIDE * min(1, columns / rows)))
    canvas = Canvas((-0.5 - _MARGIN, columns - 0.5 + _MARGIN), (rows - 0.5 + _MARGIN, -0.5 - _MARGIN), width)
    canvas.rectangle(((columns - 1) / 2, (rows - 1) / 2), (columns + 0.04, rows + 0.04), GREY)
    for cell in range(rows * columns):
        canvas.rectangle(divmod(cell, columns)[::-1], (0.96, 0.96), colours.get(cell, ground))
    return canvas


def draw_walker(shape: tuple[int, ...], colours: dict[int, str], state: int, ground: str = PAPER) -> np.ndarray:
    """A grid with a disc in the cell numbered `state`."""
    canvas = grid_canvas(shape, colours, ground)
    canvas.circle(divmod(state, shape[1])[::-1], 0.3, ORANGE)
    return canvas.array()
