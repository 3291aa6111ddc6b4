"""A lake of slippery ice, with holes."""

from collections.abc import Sequence

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.values import sequence
from worldwright.drawing.canvas import BLUE, GREEN
from worldwright.envs.toy._pictures import draw_walker
from worldwright.envs.toy._table import DOWN, LEFT, MAX_CELLS, RIGHT, UP, Outcome, TableEnv, TableWorld, moved, slips

# Gymnasium's two lakes, as their side and the cells that are holes. Both run from the first cell to the last.
_LAKES = {"4x4": (4, (5, 7, 11, 12)), "8x8": (8, (19, 29, 35, 41, 42, 46, 49, 52, 54, 59))}
_ICE = "#e3eef7"


class FrozenLake(TableEnv):
    """Cross a lake from S to G, over frozen cells F, without falling into a hole H.

    Observation: the cell, counted row by row.
    Action: 0 left, 1 down, 2 right, 3 up. On slippery ice a move succeeds with `success_rate`, or goes sideways.
    Reward: `reward_schedule` gives that of reaching the goal, a hole and ice.
    Ends: terminated on the goal or in a hole; truncated after 100 steps.
    `desc` is a lake of your own, as rows of those letters.
    """

    def __init__(
        self,
        desc: Sequence[str] | str | None = None,
        map_name: str = "4x4",
        is_slippery: bool = True,
        success_rate: float = 1 / 3,
        reward_schedule: Sequence[float] = (1, 0, 0),
        *,
        max_steps: int | None = 100,
    ) -> None:
        self.shape, cells = _named_lake(map_name) if desc is None else _read_lake(desc)
        self.cells, self.max_steps = cells, max_steps
        goal, hole, ice = sequence(reward_schedule, "reward_schedule", 3, "three numbers, for the goal, a hole and ice")
        rewards = {"G": goal, "H": hole, "F": ice, "S": ice}

        def rule(state: int, action: int) -> list[Outcome]:
            if cells[state] in "GH":
                return [Outcome(1, state, 0, True)]
            moves = slips((LEFT, DOWN, RIGHT, UP)[action], success_rate if is_slippery else 1)
            reached = [(chance, moved(state, move, self.shape)) for chance, move in moves]
            return [Outcome(chance, to, rewards[cells[to]], cells[to] in "GH") for chance, to in reached]

        self._tabulate(len(cells), 4, [i for i, letter in enumerate(cells) if letter == "S"], rule)

    def render(self, world: TableWorld) -> np.ndarray:
        colours = {i: BLUE if letter == "H" else GREEN for i, letter in enumerate(self.cells) if letter in "GH"}
        return draw_walker(self.shape, colours, int(world.state), _ICE)


def _named_lake(name: str) -> tuple[tuple[int, int], str]:
    if name not in _LAKES:
        raise UsageError(f"map_name must be {' or '.join(map(repr, _LAKES))}, but is {name!r}. Give others as desc.")
    side, holes = _LAKES[name]
    return (side, side), "S" + "".join("H" if i in holes else "F" for i in range(1, side * side - 1)) + "G"


def _read_lake(desc: Sequence[str] | str) -> tuple[tuple[int, int], str]:
    rows = desc.removeprefix("\ufeff").split() if isinstance(desc, str) else ["".join(row).strip() for row in desc]
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or set(row) - set("SFHG"):
            raise UsageError(f"Row {number} of the lake is {row!r:.80}. Each must be {len(rows[0])} of S, F, H and G.")
    if "S" not in (cells := "".join(rows)) or len(cells) > MAX_CELLS:
        raise UsageError(f"A lake needs a start, S, and may have {MAX_CELLS:,} cells at most. This has {len(cells):,}.")
    return (len(rows), len(rows[0])), cells
