"""Trying moves in stateful games by saving and loading them. It imports no JAX."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.core.hooks import hook
from worldwright.core.stateful import authored

ROOT, OVER = 0, -1  # positions are numbered in the order in which they were reached
_IMMUTABLE = {bool, int, float, str, bytes, type(None)}


class Snapshots:
    """The positions reached from where some games stand. Between calls each game is as it was."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self._envs, self._games = envs, [authored(env) for env in envs]
        self._movers = [hook(env, "current_player") for env in envs]
        self._saved = [[game.save_state()] for game in self._games]

    def step(self, row: int, position: int, action: int) -> tuple[Any, list[Any]]:
        """The observation after a move, and its reward, terminated, truncated, passed and new position."""
        game, saved = self._games[row], self._saved[row]
        try:
            game.load_state(_copied(saved[position]))
            mover = self._movers[row]()
            obs, reward, terminated, truncated, _ = self._envs[row].step(action)
            passed = self._movers[row]() != mover
            if terminated or truncated:
                return obs, [reward, terminated, truncated, passed, OVER]
            saved.append(game.save_state())
            return obs, [reward, False, False, passed, len(saved) - 1]
        finally:
            game.load_state(_copied(saved[ROOT]))


def _copied(snapshot: Any) -> Any:
    """`load_state` often keeps the very lists and arrays that it is given, and the next move would change them."""
    if isinstance(snapshot, np.ndarray):
        return snapshot.copy()
    kind = type(snapshot)
    if kind in _IMMUTABLE:
        return snapshot
    if kind in (tuple, list):
        return kind([part if type(part) in _IMMUTABLE else _copied(part) for part in snapshot])
    return copy.deepcopy(snapshot)
