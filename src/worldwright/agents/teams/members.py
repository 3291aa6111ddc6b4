"""Who plays each group in a run: an agent that learns, or a player that does not."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from worldwright.agents.agent import Agent
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.settings import by_task, code
from worldwright.agents.teams.policies import GroupPolicy, IndexedPolicy, ScriptedPolicy, has_choice, indexed_spec
from worldwright.agents.types import OwnNetwork
from worldwright.sources.spec import EnvSpec


@dataclasses.dataclass(frozen=True)
class Player:
    """A frozen member."""

    plays: Any  # a policy, a function, None for chance, or the name of a function that is not at hand
    described: dict[str, Any]  # as a run stores it


CHANCE = Player(None, {"function": "random"})


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupAgents(Agent):
    """What a dict given as `agent` becomes. Its agents step together, so they all have its rows and rollouts."""

    name = "by-group"

    num_envs: int = by_task(1, 2**20)
    rollout_steps: int = by_task(1, 2**16)
    members: dict[str, Agent | Player] = code()

    def __post_init__(self) -> None:
        super().__post_init__()
        shared: dict[str, Any] = {"num_envs": self.num_envs, "rollout_steps": self.rollout_steps}
        shared = {name: value for name, value in shared.items() if value is not None}
        object.__setattr__(self, "members", self._mapped(lambda _, agent: dataclasses.replace(agent, **shared)))

    @property
    def learners(self) -> dict[str, Agent]:
        return {group: member for group, member in self.members.items() if isinstance(member, Agent)}

    @property
    def own_network(self) -> OwnNetwork | None:
        return next(filter(None, (agent.own_network for agent in self.learners.values())), None)

    def settings(self) -> dict[str, Any]:
        def described(member: Agent | Player) -> dict[str, Any]:
            if isinstance(member, Player):
                return member.described
            return {"agent": member.name, "settings": member.settings(), "own_network": member.own_network is not None}

        return super().settings() | {"groups": {group: described(member) for group, member in self.members.items()}}

    def default_steps(self, spec: EnvSpec) -> int:
        return max(agent.default_steps(spec.by_group()[group]) for group, agent in self.learners.items())

    def advice(self, metrics: dict[str, float]) -> str | None:
        for group, agent in self.learners.items():
            own = {name.removesuffix(f"/{group}"): value for name, value in metrics.items()}
            if advice := agent.advice(own):
                return f"For the group {group!r}: {advice}"
        return None

    def for_task(self, task: TaskProfile) -> Self:
        team = self
        for group in self.learners:  # the first that has to choose the rows and the rollouts does so for all
            if team.learners[group].is_open:
                own = team.learners[group].for_task(task.of_group(group))
                shared: dict[str, Any] = {"num_envs": own.num_envs, "rollout_steps": own.rollout_steps}
                team = dataclasses.replace(team, **shared, members=team.members | {group: own})
        return team

    def following(self, settings: Mapping[str, Any]) -> Self:
        stored = settings.get("groups", {})
        team = super().following(settings)
        return team.with_learners(lambda group, own: own.following(stored.get(group, {}).get("settings", {})))

    @property
    def is_open(self) -> bool:
        return any(agent.is_open for agent in self.learners.values())

    @property
    def held_share(self) -> float:
        return min(agent.held_share for agent in self.learners.values())

    @property
    def patience(self) -> int:
        return max(agent.patience for agent in self.learners.values())

    def _specialized(self, spec: EnvSpec) -> Self:
        return self.with_learners(lambda group, agent: agent._specialized(spec.by_group()[group]))

    def with_learners(self, change: Callable[[str, Agent], Agent]) -> Self:
        """With `change(group, agent)` in the place of each agent."""
        return dataclasses.replace(self, members=self._mapped(change))

    def _mapped(self, change: Callable[[str, Agent], Agent]) -> dict[str, Agent | Player]:
        return self.members | {group: change(group, agent) for group, agent in self.learners.items()}


def members_of(agent: Agent, spec: EnvSpec) -> dict[str, Agent | Player]:
    """Who plays each group. One with a single action has nothing to learn, and no network, unless all are so."""
    groups = spec.groups or {}
    members = {group: agent.members[group] if isinstance(agent, GroupAgents) else agent for group in groups}
    learning = [group for group in groups if isinstance(members[group], Agent)]
    idle = [group for group in learning if not has_choice(spec.action_space[group])]
    return members if idle == learning else members | dict.fromkeys(idle, CHANCE)


def learners_of(agent: Agent, spec: EnvSpec) -> dict[str, Agent]:
    """The agent of each group that learns."""
    return {group: member for group, member in members_of(agent, spec).items() if isinstance(member, Agent)}


def shares_a_critic(agent: Agent, spec: EnvSpec) -> list[str]:
    """The groups that learn from a shared critic."""
    return [group for group, own in learners_of(agent, spec).items() if getattr(own, "shared_critic", False)]


def new_group_policy(agent: Agent, spec: EnvSpec, rng: np.random.Generator) -> GroupPolicy:
    """Untrained policies for the groups that learn, beside those of the frozen ones."""
    policies: dict[str, Policy] = {}
    for group, member in members_of(agent, spec).items():
        own = spec.by_group()[group]
        if isinstance(member, Agent):
            policies[group] = new_member_policy(member, own, (spec.groups or {})[group], rng)
        else:
            fixed = isinstance(member.plays, Policy)
            policies[group] = member.plays if fixed else ScriptedPolicy.of(spaces_of(own), member.plays, group)
    return GroupPolicy(spaces_of(spec), policies)


def new_member_policy(agent: Agent, spec: EnvSpec, agents: int, rng: np.random.Generator) -> Policy:
    """An untrained policy for a group of this many agents. `spec` is one agent's."""
    if agent.agent_index and agents > 1:
        return IndexedPolicy(spaces_of(spec), agent._new_policy(indexed_spec(spec, agents), rng))
    return agent._new_policy(spec, rng)
