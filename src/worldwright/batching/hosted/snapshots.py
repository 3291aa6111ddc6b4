"""Trying moves in stateful games by saving and loading them. It imports no JAX."""

import copy
from typing import Any

import numpy as np

from worldwright.core.hooks import hook
from worldwright.core.stateful import authored

ROOT, OVER = 0, -1  # positions are numbered in the order in which they were reached
_IMMUTABLE = (int, float, str, bytes, type(None))


class Positions:
    """The positions reached from where a game stands. Between calls the game is as it was."""

    def __init__(self, env: Any) -> None:
        self._env, self._game, self._mover = env, authored(env), hook(env, "current_player")
        self._saved: list[Any] = []

    def restart(self) -> None:
        self._saved = [self._game.save_state()]

    def step(self, position: int, action: int) -> tuple[Any, Any, Any, Any, Any, int]:
        """The observation after a move, and its reward, terminated, truncated, passed and new position."""
        game, saved = self._game, self._saved
        try:
            game.load_state(_copied(saved[position]))
            mover = self._mover()
            obs, reward, terminated, truncated, _ = self._env.step(action)
            passed, over = self._mover() != mover, terminated or truncated
            if not over:
                saved.append(game.save_state())
            return obs, reward, terminated, truncated, passed, OVER if over else len(saved) - 1
        finally:
            game.load_state(_copied(saved[ROOT]))


def _copied(snapshot: Any) -> Any:
    """`load_state` often keeps the very lists and arrays that it is given, and the next move would change them."""
    if isinstance(snapshot, np.ndarray):
        return snapshot.copy()
    if isinstance(snapshot, _IMMUTABLE):
        return snapshot
    if type(snapshot) is list:
        return [_copied(part) for part in snapshot]
    return tuple([_copied(part) for part in snapshot]) if type(snapshot) is tuple else copy.deepcopy(snapshot)
