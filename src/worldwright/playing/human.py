"""A person against a policy, in the terminal."""

from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.spaces.masks import with_mask
from worldwright.core.spaces.plain import mask_of, unmasked
from worldwright.core.types import PyTree
from worldwright.playing.actors import Function, as_actor
from worldwright.playing.episode import Score, Stop, episode_limit, play
from worldwright.playing.players import open_player
from worldwright.sources.source import Source

_MOST_MOVES_LISTED = 40


def play_against(source: Source, policy: Any, seed: int, person_begins: bool, sample: bool) -> None:
    """Play one game, reading the person's moves from standard input."""
    if not (spec := source.spec).turns:
        raise UsageError(f"{spec.name} is no two-player game: it has no current_player hook.")

    def ask(obs: PyTree) -> int:
        print(f"\n{game.text() or unmasked(obs)}")
        mask = mask_of(with_mask(obs, game.mask))
        allowed = np.ones(spec.action_space.n) if mask is None else mask
        return _ask((np.flatnonzero(allowed) + spec.action_space.start).tolist())

    seats, score = [Function(ask), as_actor(policy, spec)][:: 1 if person_begins else -1], Score()
    with open_player(source) as game:
        print(f"You move {'first' if person_begins else 'second'}. Type a move's number, or q to give up.")
        for turn in play(game, game.reset(seed), seats, seed, sample, episode_limit(spec)):
            score.add(turn)
            if turn.seat == person_begins:
                print(f"The agent plays {turn.action}.")
        if not score.ended:
            print("\nGame abandoned.")
            return
        print(f"\n{game.text() or unmasked(turn.outcome.obs)}")
    print("A draw." if score.total == 0 else "You win." if (score.total > 0) == person_begins else "You lose.")


def _ask(legal: list[int]) -> int:
    """A legal move. Raises Stop if the person leaves."""
    listed = ", ".join(map(str, legal[:_MOST_MOVES_LISTED])) + (", ..." if len(legal) > _MOST_MOVES_LISTED else "")
    while True:
        try:
            typed = input("Your move: ").strip()
        except EOFError:
            raise Stop from None
        if typed.lower() in ("q", "quit"):
            raise Stop
        if typed in map(str, legal):
            return int(typed)
        print(f"{typed!r:.40} is not a legal move. Choose from {listed}.")
