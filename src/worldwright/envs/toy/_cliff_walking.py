"""The cliff of Sutton and Barto (2018, example 6.6)."""

import numpy as np

from worldwright.drawing.canvas import GREEN, INK
from worldwright.envs.toy._pictures import draw_walker
from worldwright.envs.toy._table import DOWN, LEFT, RIGHT, UP, Outcome, TableEnv, TableWorld, moved, slips

_SHAPE, _START, _GOAL = (4, 12), 36, 47
_CLIFF = range(_START + 1, _GOAL)


class CliffWalking(TableEnv):
    """Walk from one bottom corner of a 4x12 grid to the other; the cells between them are a cliff.

    Observation: the cell, counted row by row.
    Action: 0 up, 1 right, 2 down, 3 left. With `is_slippery`, two moves in three go sideways.
    Reward: -1 a move; a fall costs 100 and leads back to the start. The best return is -13.
    Ends: terminated on the goal. There is no step limit.
    """

    def __init__(self, is_slippery: bool = False, *, max_steps: int | None = None) -> None:
        self.max_steps = max_steps

        def rule(state: int, action: int) -> list[Outcome]:
            moves = slips((UP, RIGHT, DOWN, LEFT)[action], 1 / 3 if is_slippery else 1)
            reached = [(chance, moved(state, move, _SHAPE)) for chance, move in moves]
            return [
                Outcome(p, _START, -100, False) if to in _CLIFF else Outcome(p, to, -1, to == _GOAL)
                for p, to in reached
            ]

        self._tabulate(_GOAL + 1, 4, [_START], rule)

    def render(self, world: TableWorld) -> np.ndarray:
        return draw_walker(_SHAPE, dict.fromkeys(_CLIFF, INK) | {_GOAL: GREEN}, int(world.state))
