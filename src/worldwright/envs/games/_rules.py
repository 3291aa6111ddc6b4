"""Games in which two players place stones, and the first to make a line wins.

A player's stones are uint8[columns], in which bit r is set for a stone r rows from the bottom.
"""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

UNFINISHED, DRAWN = 0, 3  # player p's win is p + 1


class Board(NamedTuple):
    own: jax.Array  # the stones of the player to move
    other: jax.Array
    player: jax.Array  # int8[]: 0 moves first
    result: jax.Array  # int8[]


def empty(columns: int) -> Board:
    stones = jnp.zeros(columns, jnp.uint8)
    return Board(stones, stones, jnp.int8(0), jnp.int8(UNFINISHED))


def played(board: Board, column: jax.Array, bits: jax.Array, rows: int, line: int) -> Board:
    """After the mover puts a stone at `bits` in `column`. Where that is no free cell, the mover loses."""
    taken, full = board.own | board.other, np.uint8(2**rows - 1)
    stone = jnp.where(np.arange(len(taken)) == column, bits.astype(jnp.uint8) & ~taken & full, np.uint8(0))
    own = board.own | stone
    draw_or_not = jnp.where(((taken | stone) == full).all(), DRAWN, UNFINISHED)
    result = jnp.where(stone.any(), jnp.where(has_line(own, line), board.player + 1, draw_or_not), 2 - board.player)
    return Board(board.other, own, 1 - board.player, result.astype(jnp.int8))


def has_line(stones: jax.Array, length: int) -> jax.Array:
    def run(across: int, up: int) -> jax.Array:
        width = len(stones) - across * (length - 1)
        shifts = range(length) if up > 0 else range(length)[::-1] if up else [0] * length
        cells = (stones[i * across :][:width] >> np.uint8(shift) for i, shift in enumerate(shifts))
        return functools.reduce(operator.and_, cells)

    return run(0, 1).any() | (run(1, 0) | run(1, 1) | run(1, -1)).any()


def cells(stones: jax.Array, rows: int) -> jax.Array:
    """uint8[rows, ...] of ones and zeros, top row first."""
    return (stones[None] >> np.arange(rows, dtype=np.uint8)[::-1].reshape(-1, *[1] * stones.ndim)) & np.uint8(1)
