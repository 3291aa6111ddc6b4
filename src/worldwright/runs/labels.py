"""A trained policy remembers how it was made, so that it can be saved, and can lend its settings to a warm start."""

import copy
import dataclasses
import json
from pathlib import Path
from typing import Any

from worldwright.agents.agent import Agent
from worldwright.agents.groups import GroupPolicy
from worldwright.agents.policy import Label, Policy, Spaces
from worldwright.core.spaces.stored import space_to_json
from worldwright.runs.store.policy_file import Design, write_policy
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.registry import registered


class _RunLabel(Label):
    __slots__ = ("agent", "recipe")

    def __init__(self, spaces: Spaces, agent: Agent, recipe: Recipe) -> None:
        super().__init__(spaces)
        self.agent, self.recipe = agent, recipe

    def save(self, policy: Policy, path: Path) -> None:
        settings, own_network = json.loads(json.dumps(self.agent.settings())), self.agent.own_network is not None
        write_policy(
            path, policy, Design(self.agent.name, settings, own_network, spaces_to_json(self.value), *self.recipe)
        )


def labelled(policy: Policy, agent: Agent, recipe: Recipe | None = None) -> Policy:
    """`policy`, remembering the agent that trained it, and its environment if that has an id."""
    if isinstance(policy, GroupPolicy):
        policy = dataclasses.replace(policy, policies={g: labelled(own, agent) for g, own in policy.policies.items()})
    recipe = recipe if recipe and recipe.target and recipe.target in registered() else Recipe(None, {})
    object.__setattr__(policy := copy.copy(policy), "_spaces", _RunLabel(policy._spaces.value, agent, recipe))
    return policy


def agent_of(policy: object) -> Agent | None:
    """The agent that trained `policy`, where that is known."""
    label = policy._spaces if isinstance(policy, Policy) else None
    return label.agent if isinstance(label, _RunLabel) else None


def spaces_to_json(spaces: Spaces) -> dict[str, Any]:
    """As `run.json` and a saved policy hold them."""
    described = {"observation": space_to_json(spaces.observation), "action": space_to_json(spaces.action)}
    return described | {"groups": spaces.groups and dict(spaces.groups), "masked": spaces.masked}
