"""The record of an episode that the checker played, and the comparison of two."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.layouts import ActionLayout, ObservationLayout
from worldwright.checker.values import differs, first_true
from worldwright.core.types import PyTree

AgentId = Hashable  # None for the only agent of a single-agent environment
JointAction = dict[AgentId, np.ndarray]  # each agent's flat action
Policy = Callable[[int, "Trajectory"], np.ndarray]  # (step, the agent's trajectory so far) -> a flat action


class AgentSpec(NamedTuple):
    """An agent and the layouts of its spaces. Agents with equal spaces share their layouts."""

    id: AgentId
    observations: ObservationLayout
    actions: ActionLayout

    @property
    def whose(self) -> str:
        """The suffix " of agent 'a'" for messages; empty for a single agent."""
        return "" if self.id is None else f" of agent {self.id!r}"


class Returned(NamedTuple):
    """The very objects that a reset or a step returned, kept to detect later changes to them."""

    obs: PyTree
    info: Mapping[Any, Any]
    info_snapshot: object


@dataclasses.dataclass(eq=False)
class Trajectory:
    """One agent's T steps in an episode."""

    episode: "Episode"
    agent: AgentSpec
    start: int  # the step of the episode after which it joined
    flat_obs: list[np.ndarray] = dataclasses.field(default_factory=list)  # T + 1, copied on arrival
    masks: list[np.ndarray | None] = dataclasses.field(default_factory=list)  # T + 1 of bool[choices]
    rewards: list[float] = dataclasses.field(default_factory=list)  # T
    returned: list[Returned] = dataclasses.field(default_factory=list)  # T + 1, or only the last two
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
    def obs(self) -> np.ndarray:
        """[T + 1, columns]: all its observations. Read it only once the episode is over."""
        obs = np.array(self.flat_obs).reshape(len(self.flat_obs), self.agent.observations.size)
        self.flat_obs = obs  # type: ignore[assignment]  # so that they are not held twice
        return obs

    @property
    def features(self) -> np.ndarray:
        """`obs` without the columns of the action mask."""
        wanted = self.agent.observations.features
        return self.obs if wanted.all() else self.obs[:, wanted]

    def choice(self, step: int) -> int:
        """The index, from 0, of the Discrete action that it took at its own `step`."""
        return int(self.episode.actions[self.start + step][self.agent.id][0] - self.agent.actions.low[0])


@dataclasses.dataclass(eq=False)
class Episode:
    seed: int | None
    policy: Policy
    previous: "Episode | None"  # on the same instance
    unflatten: Callable[[JointAction], PyTree]  # into an action as `ww.rollout` takes it
    actions: list[JointAction] = dataclasses.field(default_factory=list)
    trajectories: dict[AgentId, Trajectory] = dataclasses.field(default_factory=dict)
    ended: bool = False
    error: BaseException | None = None  # what stopped it, if anything did

    def __len__(self) -> int:
        return len(self.actions)

    def env_actions(self, steps: int | None = None) -> list[PyTree]:
        return [self.unflatten(action) for action in self.actions[:steps]]


def trajectories_of(episodes: Iterable[Episode]) -> list[Trajectory]:
    return [traj for episode in episodes for traj in episode.trajectories.values()]


def grouped(trajs: Iterable[Trajectory], by_agent: bool = False) -> list[list[Trajectory]]:
    """Group the trajectories of agents whose spaces are equal, or else those of each agent."""
    groups: dict[Hashable, list[Trajectory]] = {}
    for traj in trajs:
        groups.setdefault(traj.agent.id if by_agent else traj.agent.observations, []).append(traj)
    return list(groups.values())


class Difference(NamedTuple):
    step: int
    what: str
    mask_alone: bool = False


def first_difference(a: Episode, b: Episode, rewards: bool = True) -> Difference | None:
    """The first difference between two episodes, within the steps that both took."""
    found: list[Difference] = []
    for agent_id, either in (a.trajectories | b.trajectories).items():
        mine, theirs = a.trajectories.get(agent_id), b.trajectories.get(agent_id)
        if mine and theirs and mine.start == theirs.start:
            found += _differences(mine, theirs, rewards)
        elif (start := min((mine or either).start, either.start)) <= min(len(a), len(b)):
            found.append(Difference(start, f"agent {agent_id!r} is there in only one"))
    if len(a) != len(b) and (shorter := min(a, b, key=len)).ended:
        found.append(Difference(len(shorter), "only one has ended"))
    return min(found, key=lambda difference: (difference.step, difference.mask_alone), default=None)


def _differences(a: Trajectory, b: Trajectory, rewards: bool) -> Iterable[Difference]:
    layout, whose, count = a.agent.observations, a.agent.whose, min(len(a.obs), len(b.obs))
    if at := first_true(differs(a.obs[:count], b.obs[:count]) & layout.features):
        how = "differs" if layout.leaf_at(at.column).opaque else f"is {a.obs[at]:.6g} against {b.obs[at]:.6g}"
        yield Difference(a.start + at.step, f"{layout.describe(at.column)}{whose} {how}")
    steps = min(len(a.rewards), len(b.rewards))
    if rewards and (at := first_true(differs(np.array(a.rewards[:steps]), np.array(b.rewards[:steps]))[:, None])):
        values = f"{a.rewards[at.step]:.6g} against {b.rewards[at.step]:.6g}"
        yield Difference(a.start + at.step + 1, f"the reward{whose} is {values}")
    if len({(t.terminated, t.truncated) if len(t.rewards) == steps else (False, False) for t in (a, b)}) > 1:
        yield Difference(a.start + steps, f"the ending{whose} differs")
    for step, (mine, theirs) in enumerate(zip(a.masks, b.masks, strict=False)):
        if mine is not None and theirs is not None and mine.tobytes() != theirs.tobytes():
            yield Difference(a.start + step, f"the action mask{whose} differs", mask_alone=True)
            return
