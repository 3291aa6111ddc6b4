"""The record of an episode that the checker played."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.layouts import Actions, Observations
from worldwright.checker.values import first_row, unequal

Script = list[dict[Any, np.ndarray]]  # each step's action, as a row, by agent


class Role(NamedTuple):
    """An agent and its spaces. The only agent of a single-agent environment is None."""

    agent: Any
    observations: Observations
    actions: Actions

    @property
    def whose(self) -> str:
        """Words to put after the name of something of this agent's."""
        return "" if self.agent is None else f" of agent {self.agent!r}"


@dataclasses.dataclass(eq=False)
class Track:
    """One agent's T steps in an episode."""

    role: Role
    start: int  # the step of the episode after which it joined
    rows: list[np.ndarray] = dataclasses.field(default_factory=list)  # T + 1 observations, copied at once
    masks: list[Any] = dataclasses.field(default_factory=list)  # T + 1 of bool[choices], or of None
    rewards: list[float] = dataclasses.field(default_factory=list)
    handed_out: list[Any] = dataclasses.field(default_factory=list)  # T + 1 of (obs, info, snapshot of info)
    terminated: bool = False
    truncated: bool = False

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def stop(self) -> int:
        """The step of the episode that was its last."""
        return self.start + len(self.rewards)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """[T + 1, columns], once the episode is over."""
        table = np.array(self.rows).reshape(len(self.rows), self.role.observations.size)
        self.rows = table  # type: ignore[assignment]
        return table

    @property
    def features(self) -> np.ndarray:
        """The table without the action mask."""
        wanted = self.role.observations.features
        return self.table if wanted.all() else self.table[:, wanted]


Policy = Callable[[int, Track], np.ndarray]  # from the step's number and the agent's story so far to a row


@dataclasses.dataclass(eq=False)
class Trial:
    seed: int | None
    policy: Policy
    previous: "Trial | None"  # on the same instance
    script: Script = dataclasses.field(default_factory=list)
    tracks: dict[Any, Track] = dataclasses.field(default_factory=dict)
    ended: bool = False
    error: BaseException | None = None  # what stopped it, if anything did

    def __len__(self) -> int:
        return len(self.script)


class Difference(NamedTuple):
    step: int
    what: str
    mask_alone: bool = False


def first_difference(a: Trial, b: Trial, rewards: bool = True) -> Difference | None:
    """Where two episodes part, within the steps that both took."""
    found, shared = [], min(len(a), len(b))
    for agent in a.tracks | b.tracks:
        if agent in a.tracks and agent in b.tracks and a.tracks[agent].start == b.tracks[agent].start:
            found += _differences(a.tracks[agent], b.tracks[agent], rewards)
        elif (start := min(t.tracks[agent].start for t in (a, b) if agent in t.tracks)) <= shared:
            found.append(Difference(start, f"agent {agent!r} is there in only one"))
    if len(a) != len(b) and (shorter := min(a, b, key=len)).ended:
        found.append(Difference(len(shorter), "only one has ended"))
    return min(found, key=lambda difference: (difference.step, difference.mask_alone), default=None)


def _differences(a: Track, b: Track, rewards: bool) -> list[Difference]:
    found, role, rows = [], a.role, min(len(a.rows), len(b.rows))
    if place := first_row(unequal(a.table[:rows], b.table[:rows]) & role.observations.features):
        values = f"{a.table[place]:.6g} against {b.table[place]:.6g}"
        found.append(Difference(a.start + place[0], f"{role.observations.describe(place[1])}{role.whose} is {values}"))
    steps = min(len(a.rewards), len(b.rewards))
    if rewards and (place := first_row(unequal(np.array(a.rewards[:steps]), np.array(b.rewards[:steps]))[:, None])):
        values = f"{a.rewards[place[0]]:.6g} against {b.rewards[place[0]]:.6g}"
        found.append(Difference(a.start + place[0] + 1, f"the reward{role.whose} is {values}"))
    endings = {(t.terminated, t.truncated) if len(t.rewards) == steps else (False, False) for t in (a, b)}
    if len(endings) > 1:
        found.append(Difference(a.start + steps, f"the ending{role.whose} differs"))
    for row, (mine, theirs) in enumerate(zip(a.masks, b.masks, strict=False)):
        if mine is not None and theirs is not None and mine.tobytes() != theirs.tobytes():
            return [*found, Difference(a.start + row, f"the action mask{role.whose} differs", mask_alone=True)]
    return found
