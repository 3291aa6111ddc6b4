"""A dict given as `agent`, resolved into an agent or a frozen player for each group."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from worldwright.agents.agent import Agent, agent_class, make_agent
from worldwright.agents.policy import Policy
from worldwright.agents.settings import plain_fields
from worldwright.agents.teams.members import CHANCE, GroupAgents, Player, learners_of
from worldwright.agents.teams.policies import ScriptedPolicy
from worldwright.core.errors import UsageError, WorldwrightError, suggest
from worldwright.playing.lineup import group_actors, listed, own_part, require_groups
from worldwright.playing.rollout import rollout
from worldwright.runs.labels import described_player
from worldwright.runs.load import can_open, name_of_policy, policy_named, stored_agent
from worldwright.runs.warm_start import inherited_settings
from worldwright.sources.requirements import AGENTS, agent_entry, require_fit
from worldwright.sources.source import Source
from worldwright.sources.spec import EnvSpec

_SHARED = ("num_envs", "rollout_steps", "rivals", "snapshot_share")


def parsed_agents(text: str) -> str | dict[str, str]:
    """An agent's name as it is, or a dict from "hunter=ppo,hare=rules.py:flee"."""
    if "=" not in text:
        return text
    pairs = [tuple(word.strip() for word in part.partition("=")[::2]) for part in text.split(",") if part.strip()]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):  # type: ignore[arg-type]
        raise UsageError(f"--agent must name each group once, as in hunter=ppo,hare=rules.py:flee, but is {text!r}.")
    return dict(pairs)  # type: ignore[arg-type]


def group_agents(
    given: Mapping[str, Any], settings: Mapping[str, Any], spec: EnvSpec, init: Any, stored: Mapping[str, Any]
) -> GroupAgents:
    """An agent that is named has its settings from the `stored` groups of a resumed run, or else from `init`."""
    require_groups(given, spec.groups, "agent")
    members = {group: _member(given[group], group, spec, init, stored.get(group, {})) for group in spec.groups or {}}
    return with_settings(_joined(members, spec), settings)


def resumed_agents(settings: dict[str, Any]) -> GroupAgents:
    """Those of a stored run. A checkpoint holds the weights of its frozen policies, and functions are opened again."""
    team: Any = stored_agent(GroupAgents.name, settings, None, Path("The run"))
    members = dict(team.members)
    for group, member in team.members.items():
        if isinstance(member, Player) and isinstance(name := member.plays, str):
            if not can_open(name):
                raise UsageError(f"This run's group {group!r} was played by {name}. To resume, give `agent` again.")
            members[group] = Player(policy_named(name), member.described)
    return dataclasses.replace(team, members=members)


def inherited_agents(team: GroupAgents, init: Any) -> GroupAgents:
    """`team`, which trained `init`, with the frozen players that `init` holds."""
    frozen = {group: member for group, member in team.members.items() if isinstance(member, Player)}
    plays = {g: own.at_hand() if isinstance(own := init[g], ScriptedPolicy) else own for g in frozen}
    return dataclasses.replace(team, members=team.members | {g: Player(plays[g], frozen[g].described) for g in frozen})


def with_settings(team: GroupAgents, settings: Mapping[str, Any]) -> GroupAgents:
    """`team` with each of `settings` in all its agents that have it."""
    names = {group: {field.name for field in plain_fields(agent)} for group, agent in team.learners.items()}
    known = sorted(set().union(*names.values()))
    for name in settings:
        if name not in known:
            raise UsageError(f"No group's agent has the setting {name!r}.{suggest(name, known)}")
    team = dataclasses.replace(team, **{name: settings[name] for name in _SHARED if name in settings})
    return team.with_learners(
        lambda group, agent: dataclasses.replace(agent, **{k: x for k, x in settings.items() if k in names[group]})
    )


def require_agents_fit(agent: Agent, spec: EnvSpec) -> None:
    """Refuse an agent that cannot learn `spec`, or the group of it that it is for."""
    if not spec.groups:
        return require_fit(agent.name, spec)
    if isinstance(agent, GroupAgents):
        require_groups(agent.members, spec.groups, "agent")
    for group, own in learners_of(agent, spec).items():
        try:
            require_fit(own.name, spec if own.name == "muzero" else spec.by_group()[group])
        except UsageError as error:
            cure = ' Each may have its own agent, as in agent={"a": "ppo", "b": "dqn"}.' * (own is agent)
            raise UsageError(f"For the group {group!r}: {error} {listed(spec.groups)}{cure}") from None


def try_functions(agent: Agent, source: Source) -> None:
    """Let the frozen functions take one step, so that a slip in one shows before anything is compiled."""
    members = agent.members if isinstance(agent, GroupAgents) else {}
    players = {group: member.plays if isinstance(member, Player) else None for group, member in members.items()}
    if functions := {g: plays for g, plays in players.items() if plays is not None and not isinstance(plays, Policy)}:
        try:
            rollout(source.first.copied(), dict.fromkeys(members) | functions, max_steps=1, jit=True)
        except WorldwrightError as error:
            raise type(error)(f"{error} {listed(source.spec.groups)}") from None


def _member(given: Any, group: str, spec: EnvSpec, init: Any, stored: Mapping[str, Any]) -> Agent | Player:
    if isinstance(given, Agent):
        return given
    if isinstance(given, str) and given == stored.get("agent"):
        return make_agent(given, stored["settings"])
    if isinstance(given, str) and given in AGENTS:
        earlier = init.by_group().get(group) if isinstance(init, Policy) else None
        return make_agent(given, dict(inherited_settings(earlier, agent_class(given))))
    try:
        return _player(given, group, spec)
    except WorldwrightError as error:
        problem = str(error).removeprefix(prefix := f"For the group {group!r}: ")
        raise type(error)(f"{prefix}{problem} {listed(spec.groups)}") from None


def _player(given: Any, group: str, spec: EnvSpec) -> Player:
    named = isinstance(given, str | Path)
    if isinstance(given, str) and given != "random" and not (set(given) & set(":/\\.") or os.path.exists(given)):
        agent_entry(given)  # most likely a misspelt agent
    if not (named or given is None or callable(given)) or isinstance(given, type):
        raise UsageError(
            f"Give an agent's name, an agent such as PPO(), a policy or a function, and not {given!r:.60}."
        )
    plays, name = own_part(policy_named(given) if named else given, group), name_of_policy(given)
    if isinstance(plays, ScriptedPolicy):
        plays = plays.at_hand()
        name = name_of_policy(plays)
    (actor,) = group_actors(plays, group, spec.for_policy().by_group()[group], (spec.groups or {})[group])
    if actor.takes_env:
        raise UsageError("Training plays many copies at once, so its functions take one agent's observation alone.")
    if plays is None:
        return CHANCE
    return Player(plays, described_player(plays) if isinstance(plays, Policy) else {"function": name})


def _joined(members: dict[str, Agent | Player], spec: EnvSpec) -> GroupAgents:
    """What the agents must share is what any of them was given, or else the default of the first."""
    agents = {group: member for group, member in members.items() if isinstance(member, Agent)}
    if not agents:
        raise UsageError(f'Every group is frozen, so nothing would learn. {listed(spec.groups)} Give one "ppo".')
    shared = {}
    for name in _SHARED:
        given = {g: getattr(x, name) for g, x in agents.items() if getattr(x, name) != getattr(type(x), name)}
        if len(set(given.values())) > 1:
            found = " and ".join(f"{value!r} for {group}" for group, value in given.items())
            raise UsageError(f"The groups step together, so they need the same {name}, but it is {found}.")
        leader = next((agent for agent in agents.values() if agent.name == "ppo"), next(iter(agents.values())))
        shared[name] = next(iter(given.values()), getattr(leader, name))
    return GroupAgents(**shared, members=members)
