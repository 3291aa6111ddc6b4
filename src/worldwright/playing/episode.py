"""Playing one episode from Python. Rollouts, GIFs, games against a person and Python policies all go through here."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from worldwright.core.advance import Outcome
from worldwright.core.keys import key_from_bits
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.native.host import host_errors
from worldwright.playing.actors import Actor, action_bits
from worldwright.playing.players import Player
from worldwright.sources.infos import Numbers, numbers_in
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import agent_rewards, team_reward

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
    sums: dict[str, float] = dataclasses.field(default_factory=dict)  # of all its readings
    terminated: bool = False
    actions: PyTree = None  # [steps, ...]: the first of them, for some episodes of a batch
    by_agent: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # by group, float[agents]: returns

    def add(self, turn: Turn) -> None:
        outcome = turn.outcome
        self.total += (1 - 2 * turn.seat) * float(team_reward(outcome.reward, outcome.acted, outcome.alive))
        for group, earned in agent_rewards(outcome.reward, outcome.acted, outcome.alive).items():
            self.by_agent[group] = self.by_agent.get(group, 0.0) + earned.astype(float)
        self.length += 1
        self.ended = bool(outcome.terminated or outcome.truncated)
        self.terminated = bool(outcome.terminated)
        self.info.update(readings := numbers_in(outcome.info))
        for name, value in readings.items():
            self.sums[name] = self.sums.get(name, 0.0) + float(value)


def episode_limit(spec: EnvSpec, max_steps: int | None = None) -> int:
    """How many steps to wait for an episode to end."""
    if max_steps is not None:
        return whole_number(max_steps, "max_steps", 1, 2**31 - 1)
    return max(spec.step_limit or 0, UNLIMITED_EPISODE_STEPS)


def act(actor: Actor, player: Player, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
    """`(action, memory)` from `actor`, given whatever it needs of the episode under way."""
    extras = player.position() if actor.can_search and player.spec.turns and player.spec.can_look_ahead else {}
    extras = {"env": player.instance} if actor.takes_env else extras
    return actor.act(player.shown_to(actor, obs), memory, key, **extras)


def play(player: Player, obs: PyTree, seats: Sequence[Actor], seed: int, sample: bool, limit: int) -> Iterator[Turn]:
    """The steps of an episode that `player.reset(seed)` has begun with `obs`.

    `seats` holds one actor, or in a game two: that of the player who begins, and the other's.
    """
    seat, memories = 0, [actor.initial_state() for actor in seats]
    for count in range(limit):
        actor = seats[own := seat % len(seats)]
        key = key_from_bits(action_bits(seed, count)) if actor.traceable and (sample or actor.always_draws) else None
        with host_errors():
            try:
                action, memories[own] = act(actor, player, obs, memories[own], key)
            except Stop:
                return
            action = player.checked(action, f"action at step {count}")
            outcome = player.step(action)
        yield Turn(action, outcome, seat)
        if outcome.terminated or outcome.truncated:
            return
        obs, seat = outcome.obs, seat ^ bool(outcome.passed)
