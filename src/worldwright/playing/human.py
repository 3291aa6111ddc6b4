"""A person against a policy, in the terminal."""

from typing import Any

import numpy as np

from worldwright.batching.batch import one_of
from worldwright.batching.compiled.stepper import drawn_bits
from worldwright.core.errors import UsageError
from worldwright.core.keys import key_from_bits
from worldwright.core.spaces.plain import mask_of, unmasked
from worldwright.core.stateful import authored, has_turns
from worldwright.native.host import host_errors
from worldwright.playing.actors import as_actor, needs_key
from worldwright.playing.rollout import player_for, position_for

_MOST_MOVES_LISTED = 40


def play_against(env: Any, policy: Any, seed: int, person_begins: bool, sample: bool) -> None:
    """Play one game, reading the person's moves from standard input."""
    game = player_for(one_of(env), jit=True)
    if not has_turns(game.env):
        raise UsageError(f"{type(authored(game.env)).__name__} is no two-player game: it has no current_player hook.")
    space = game.env.action_space
    actor, rng = as_actor(policy, game.env.observation_space, space, None), np.random.default_rng(seed)
    with host_errors():
        obs, score, over = game.reset(seed), 0.0, False
        person = game.mover() if person_begins else 1 - game.mover()
        print(f"You move {'first' if person_begins else 'second'}. Type a move's number, or q to give up.")
        while not over:
            if persons_turn := game.mover() == person:
                print(f"\n{game.text() or unmasked(obs)}")
                allowed = np.ones(space.n) if mask_of(obs) is None else mask_of(obs)
                if (action := _ask((np.flatnonzero(allowed) + space.start).tolist())) is None:
                    print("\nGame abandoned.")
                    return
            else:
                key = key_from_bits(drawn_bits(rng)) if sample or needs_key(actor) else None
                action = actor.act(obs, None, key, **position_for(actor, game))[0]
                print(f"The agent plays {action}.")
            obs, reward, terminated, truncated, _ = game.step(np.int32(action))
            score, over = score + (reward if persons_turn else -reward), terminated or truncated
        print(f"\n{game.text() or unmasked(obs)}")
    print("You win." if score > 0 else "You lose." if score < 0 else "A draw.")


def _ask(legal: list[int]) -> int | None:
    """A legal move, or None if the person leaves."""
    listed = ", ".join(map(str, legal[:_MOST_MOVES_LISTED])) + (", ..." if len(legal) > _MOST_MOVES_LISTED else "")
    while True:
        try:
            typed = input("Your move: ").strip()
        except EOFError:
            return None
        if typed.lower() in ("q", "quit"):
            return None
        if typed in map(str, legal):
            return int(typed)
        print(f"{typed!r:.40} is not a legal move. Choose from {listed}.")
