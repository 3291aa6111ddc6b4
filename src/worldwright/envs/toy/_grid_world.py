"""The smallest task worth learning."""

import math

import numpy as np

from worldwright.core.values import whole_number
from worldwright.drawing.canvas import GREEN
from worldwright.envs.toy._pictures import draw_walker
from worldwright.envs.toy._table import DOWN, LEFT, MAX_CELLS, RIGHT, UP, Outcome, TableEnv, TableWorld, moved


class GridWorld(TableEnv):
    """Walk from the top left corner of an empty grid to the bottom right.

    Observation: the cell, counted row by row.
    Action: 0 up, 1 right, 2 down, 3 left.
    Reward: -1 a move, but 10 for the move onto the goal. The best return on 5x5 is 3, in 8 moves.
    Ends: terminated on the goal; truncated after 100 steps.
    """

    def __init__(self, size: int = 5, *, max_steps: int | None = 100) -> None:
        size = whole_number(size, "GridWorld's size", 2, math.isqrt(MAX_CELLS))
        self.shape, self.max_steps, goal = (size, size), max_steps, size * size - 1

        def rule(state: int, action: int) -> list[Outcome]:
            reached = moved(state, (UP, RIGHT, DOWN, LEFT)[action], self.shape)
            return [Outcome(1, reached, 10 if reached == goal else -1, reached == goal)]

        self._tabulate(size * size, 4, [0], rule)

    def render(self, world: TableWorld) -> np.ndarray:
        return draw_walker(self.shape, {math.prod(self.shape) - 1: GREEN}, int(world.state))
