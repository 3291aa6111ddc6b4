"""A trained policy remembers how it was made, so that it can be saved, and can lend its settings to a warm start."""

import copy
import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

from worldwright.agents.agent import Agent
from worldwright.agents.policy import Label, Policy, Spaces
from worldwright.agents.teams.members import GroupAgents, Player
from worldwright.agents.teams.policies import GroupPolicy, IndexedPolicy, ScriptedPolicy
from worldwright.core.errors import UsageError
from worldwright.core.spaces.stored import space_to_json
from worldwright.runs.store.checkpoints import named_arrays
from worldwright.runs.store.policy_file import Design, write_policy
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.registry import registered


class _RunLabel(Label):
    __slots__ = ("agent", "recipe")

    def __init__(self, spaces: Spaces, agent: Agent, recipe: Recipe) -> None:
        super().__init__(spaces)
        self.agent, self.recipe = agent, recipe

    def save(self, policy: Policy, path: Path) -> None:
        write_policy(path, policy, self.design(policy))

    def design(self, policy: Policy) -> Design:
        settings, own_network = json.loads(json.dumps(self.agent.settings())), self.agent.own_network is not None
        for member in settings.get("groups", {}).values():
            if "function" in member:  # a file that is passed on holds no path
                member["function"] = member["function"].rpartition(":")[2]
        spaces = spaces_to_json(self.value) | ({"agents": policy.agents} if isinstance(policy, IndexedPolicy) else {})
        return Design(self.agent.name, settings, own_network, spaces, *self.recipe)


def labelled(policy: Policy, agent: Agent, recipe: Recipe | None = None) -> Policy:
    """`policy`, remembering the agent that trained it, and its environment if that has an id."""
    if isinstance(policy, GroupPolicy):
        members = agent.members if isinstance(agent, GroupAgents) else dict.fromkeys(policy.policies, agent)
        parts = {group: _labelled_part(own, members[group]) for group, own in policy.policies.items()}
        policy = dataclasses.replace(policy, policies=parts)
    recipe = recipe if recipe and recipe.target and recipe.target in registered() else Recipe(None, {})
    object.__setattr__(policy := copy.copy(policy), "_spaces", _RunLabel(policy._spaces.value, agent, recipe))
    return policy


def _labelled_part(policy: Policy, member: Agent | Player) -> Policy:
    agent = agent_of(member.plays) if isinstance(member, Player) else member
    return policy if agent is None or isinstance(policy, ScriptedPolicy) else labelled(policy, agent)


def described_player(policy: Policy) -> dict[str, Any]:
    """How a run stores a frozen policy: its design, and a digest of the weights that its checkpoints hold."""
    if not isinstance(policy._spaces, _RunLabel):
        raise UsageError("Only a policy from ww.train, ww.load or a callback's record can be frozen.")
    weights = hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(named_arrays(policy).items())))
    design = dataclasses.replace(policy._spaces.design(policy), env=None, env_args={})
    return {"weights": weights.hexdigest()[:16], "policy": dataclasses.asdict(design)}


def agent_of(policy: object) -> Agent | None:
    """The agent that trained `policy`, where that is known."""
    label = policy._spaces if isinstance(policy, Policy) else None
    return label.agent if isinstance(label, _RunLabel) else None


def spaces_to_json(spaces: Spaces) -> dict[str, Any]:
    """As `run.json` and a saved policy hold them."""
    described = {"observation": space_to_json(spaces.observation), "action": space_to_json(spaces.action)}
    return described | {"groups": spaces.groups and dict(spaces.groups), "masked": spaces.masked}
