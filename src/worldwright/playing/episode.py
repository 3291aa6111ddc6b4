"""Playing one episode from Python. Rollouts, GIFs, games against a person and Python policies all go through here."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldwright.core.advance import Outcome
from worldwright.core.keys import key_from_bits
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.native.host import host_errors
from worldwright.playing.actors import Actor, action_bits
from worldwright.playing.players import Player
from worldwright.sources.infos import Numbers, numbers_in
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import team_reward

UNLIMITED_EPISODE_STEPS = 10_000


class Turn(NamedTuple):
    """One step of an episode."""

    action: PyTree
    outcome: Outcome
    seat: int  # in a game, 0 for a move by the player who began and 1 for the other's; otherwise 0


class Stop(Exception):
    """Raised by an actor to end the episode where it stands."""


@dataclasses.dataclass
class Score:
    """An episode's result so far."""

    total: float = 0.0  # with several agents the mean over them; in a game, that of the player who began
    length: int = 0
    ended: bool = False
    info: Numbers = dataclasses.field(default_factory=dict)  # the latest reading of each name

    def add(self, turn: Turn) -> None:
        outcome = turn.outcome
        self.total += (1 - 2 * turn.seat) * float(team_reward(outcome.reward, outcome.acted, outcome.alive))
        self.length += 1
        self.ended = bool(outcome.terminated or outcome.truncated)
        self.info.update(numbers_in(outcome.info))


def episode_limit(spec: EnvSpec, max_steps: int | None = None) -> int:
    """How many steps to wait for an episode to end."""
    if max_steps is not None:
        return whole_number(max_steps, "max_steps", 1, 2**31 - 1)
    return max(spec.step_limit or 0, UNLIMITED_EPISODE_STEPS)


def play(player: Player, obs: PyTree, seats: Sequence[Actor], seed: int, sample: bool, limit: int) -> Iterator[Turn]:
    """The steps of an episode that `player.reset(seed)` has begun with `obs`.

    `seats` holds one actor, or in a game two: that of the player who begins, and the other's.
    """
    spec, seat, memories = player.spec, 0, [actor.initial_state() for actor in seats]
    for count in range(limit):
        actor = seats[own := seat % len(seats)]
        key = key_from_bits(action_bits(seed, count)) if actor.traceable and (sample or actor.always_draws) else None
        position = player.position() if actor.can_search and spec.turns and spec.can_look_ahead else {}
        seen = player.shown_to(actor, obs)
        with host_errors():
            try:
                action, memories[own] = actor.act(seen, memories[own], key, **position)
            except Stop:
                return
            action = player.checked(action, f"action at step {count}")
            outcome = player.step(action)
        yield Turn(action, outcome, seat)
        if outcome.terminated or outcome.truncated:
            return
        obs, seat = outcome.obs, seat ^ bool(outcome.passed)
