"""The taxi of Dietterich (2000)."""

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.drawing.canvas import BLUE, GREEN, INK, ORANGE, PAPER, RED
from worldwright.envs.toy._pictures import grid_canvas
from worldwright.envs.toy._table import DOWN, LEFT, RIGHT, UP, Cell, Outcome, TableEnv, TableWorld, moved, slips

_SHAPE = (5, 5)
_STOPS = {0: RED, 4: GREEN, 20: "#e3c23c", 23: BLUE}  # by cell
_STOP_CELLS = tuple(_STOPS)
_WALLS = (1, 6, 15, 17, 20, 22)  # each runs along the right side of this cell
_ABOARD = len(_STOPS)
_PICK_UP = 4
_DIGITS = (25, _ABOARD + 1, len(_STOPS))  # of a state: the taxi's cell, the passenger's stop, the destination


class Taxi(TableEnv):
    """Fetch a passenger from one of four stops on a 5x5 grid with walls, and drop them at another.

    Observation: (taxi's cell * 5 + passenger's stop, or 4 aboard) * 4 + destination.
    Action: 0 down, 1 up, 2 right, 3 left, 4 pick up, 5 drop off. With `is_rainy`, a move succeeds with
    `rainy_probability`, or goes sideways.
    Reward: -1 a step, 20 for the delivery, -10 for a pick-up or drop-off where there can be none.
    Ends: terminated by the delivery; truncated after 200 steps.
    Info: `action_mask` says which actions would change something.
    """

    def __init__(self, is_rainy: bool = False, *, rainy_probability: float = 0.8, max_steps: int | None = 200) -> None:
        self.max_steps = max_steps
        states = list(np.ndindex(_DIGITS))
        starts = [i for i, (_, passenger, destination) in enumerate(states) if passenger not in (_ABOARD, destination)]

        def rule(state: int, action: int) -> list[Outcome]:
            cell, passenger, destination = states[state]
            if action < _PICK_UP:
                move = (DOWN, UP, RIGHT, LEFT)[action]
                moves = slips(move, rainy_probability if is_rainy and _drive(cell, move) != cell else 1)
                return [Outcome(p, _number(_drive(cell, way), passenger, destination), -1, False) for p, way in moves]
            stop = _STOP_CELLS.index(cell) if cell in _STOPS else None
            if stop is None or passenger != (stop if action == _PICK_UP else _ABOARD):
                return [Outcome(1, state, -10, False)]
            after = _ABOARD if action == _PICK_UP else stop
            delivered = after == destination
            return [Outcome(1, _number(cell, after, destination), 20 if delivered else -1, delivered)]

        self._tabulate(len(states), 6, starts, rule)

    def info(self, world: TableWorld, action: jax.Array, next_world: TableWorld) -> dict[str, jax.Array]:
        intended = jnp.asarray(self.next_states)[next_world.state, :, 0]
        return {"action_mask": (intended != next_world.state).astype(jnp.int8)}

    def render(self, world: TableWorld) -> np.ndarray:
        cell, passenger, destination = (int(digit) for digit in np.unravel_index(int(world.state), _DIGITS))
        canvas = grid_canvas(_SHAPE, _STOPS)
        for x, y in map(_place, _WALLS):
            canvas.line([(x + 0.5, y - 0.5), (x + 0.5, y + 0.5)], INK, 5)
        x, y = _place(_STOP_CELLS[destination])
        canvas.line((x, y) + 0.42 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]), INK, 3)
        canvas.rectangle(_place(cell), (0.66, 0.44), ORANGE)
        canvas.circle(_place(cell if passenger == _ABOARD else _STOP_CELLS[passenger]), 0.15, PAPER, INK)
        return canvas.array()


def _drive(cell: int, move: Cell) -> int:
    blocked = (move == RIGHT and cell in _WALLS) or (move == LEFT and cell - 1 in _WALLS)
    return cell if blocked else moved(cell, move, _SHAPE)


def _number(cell: int, passenger: int, destination: int) -> int:
    return (cell * _DIGITS[1] + passenger) * _DIGITS[2] + destination


def _place(cell: int) -> tuple[int, int]:
    return cell % _SHAPE[1], cell // _SHAPE[1]
