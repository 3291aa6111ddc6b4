"""Tic-tac-toe and Connect Four, with the observations and actions of PettingZoo's."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.envs.games import _pictures, _rules
from worldwright.envs.games._rules import Board


def _observations(rows: int, columns: int, actions: int) -> spaces.Dict:
    planes, mask = (spaces.Box(0, 1, shape, np.int8) for shape in ((rows, columns, 2), (actions,)))
    return spaces.Dict(observation=planes, action_mask=mask)


class _LineGame(Env):
    rows: ClassVar[int]
    columns: ClassVar[int]
    render_fps = 2

    def initial(self, key: jax.Array) -> Board:
        return _rules.empty(self.columns)

    def observe(self, world: Board) -> dict[str, jax.Array]:
        return self._view(world.own, world.other)

    def observe_waiting(self, world: Board) -> dict[str, jax.Array]:
        return self._view(world.other, world.own)

    def reward(self, world: Board, action: jax.Array, next_world: Board) -> jax.Array:
        won, lost = next_world.result == world.player + 1, next_world.result == 2 - world.player
        return won.astype(float) - lost

    def terminal(self, world: Board) -> jax.Array:
        return world.result != _rules.UNFINISHED

    def current_player(self, world: Board) -> jax.Array:
        return world.player

    def game_result(self, world: Board) -> jax.Array:
        return world.result

    def _view(self, own: jax.Array, other: jax.Array) -> dict[str, jax.Array]:
        planes = _rules.cells(jnp.stack([own, other], axis=1), self.rows)
        free = 1 - _rules.cells(own | other, self.rows).ravel()
        # A column of Connect Four is open while its top cell, among the first, is free.
        return {"observation": planes.astype(jnp.int8), "action_mask": free[: self.action_space.n].astype(jnp.int8)}

    def _owners(self, world: Board) -> np.ndarray:
        """int[rows, columns]: 0 for a free cell, or else its player's number plus 1."""
        own, other = (np.asarray(_rules.cells(stones, self.rows), int) for stones in (world.own, world.other))
        return own * (int(world.player) + 1) + other * (2 - int(world.player))


class TicTacToe(_LineGame):
    """Three in a row.

    Observation: "observation", int8[3, 3, 2], with the mover's stones in plane 0 and the other player's in plane 1,
    and "action_mask", int8[9]. Action: a cell, row by row from the top left. Reward: 1 for a move that wins, and
    -1 for an illegal move, which loses.
    """

    rows = columns = 3
    observation_space = _observations(3, 3, 9)
    action_space = spaces.Discrete(9)

    def transition(self, world: Board, action: jax.Array, key: jax.Array) -> Board:
        column = jnp.where((action >= 0) & (action < 9), action % 3, -1)
        return _rules.played(world, column, 4 >> (action // 3), rows=3, line=3)

    def render(self, world: Board) -> np.ndarray:
        return _pictures.crosses_and_noughts(self._owners(world))

    def render_text(self, world: Board) -> str:
        return _pictures.as_text(self._owners(world), numbered_cells=True)


class ConnectFour(_LineGame):
    """Four in a row, on a board of six rows into which stones fall.

    Observation: "observation", int8[6, 7, 2], top row first, with the mover's stones in plane 0 and the other
    player's in plane 1, and "action_mask", int8[7]. Action: a column. Reward: 1 for a move that wins, and -1 for an
    illegal move, which loses.
    """

    rows, columns = 6, 7
    observation_space = _observations(6, 7, 7)
    action_space = spaces.Discrete(7)

    def transition(self, world: Board, action: jax.Array, key: jax.Array) -> Board:
        # Adding 1 to a stack of set bits carries into the first free one.
        return _rules.played(world, action, (world.own | world.other) + 1, rows=6, line=4)

    def render(self, world: Board) -> np.ndarray:
        return _pictures.discs(self._owners(world))

    def render_text(self, world: Board) -> str:
        return _pictures.as_text(self._owners(world), numbered_cells=False)
