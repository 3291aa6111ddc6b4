"""A component: one piece of an economy's rules."""

import abc
import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import ContractError
from worldwright.envs.economy._framework import errors
from worldwright.envs.economy._framework._registry import Registry
from worldwright.envs.economy._framework.agents import AgentIndex, agent_registry
from worldwright.envs.economy._framework.errors import DottedName, is_count, returned_dict
from worldwright.envs.economy._framework.world import World


class BaseComponent(abc.ABC):
    """Adds actions, state, dynamics, observations, masks, metrics and a log to an economy.

    A subclass declares `name`, `agent_subclasses` and `required_entities`, and writes the four abstract
    methods. Its constructor takes its own options and passes the rest on. It draws from `self.world.rng`.
    """

    name: str = ""
    """The key in the registry, the name of the actions, and the prefix of the observations."""
    component_type: str | None = None
    """A label for look-up, and the prefix of metrics and logs. Components may share one."""
    agent_subclasses: Sequence[str] | None = None
    """The agent classes that it concerns. Its hooks are still called for all."""
    required_entities: Sequence[str] | None = None
    """The resources, landmarks and endogenous quantities that it needs in play."""
    timescale: int = 1
    """It steps when the timestep is a multiple of this, and its actions are masked on other steps."""

    def __init__(self, world: World, episode_length: int, inventory_scale: float = 1, **unknown: Any) -> None:
        check_declarations(type(self))
        errors.refuse_options(self, unknown)
        if not isinstance(world, World):
            raise ContractError(f"{self.name} needs a World as its first argument, but got {world!r:.60}.")
        if not is_count(episode_length) or episode_length < 1:
            raise ContractError(f"{self.name}'s episode_length must be an int above 0, but is {episode_length!r:.60}.")
        self._world, self._episode_length, self._inventory_scale = world, episode_length, float(inventory_scale)
        self.n_agents, self.resources, self.landmarks = world.n_agents, world.resources, world.landmarks

    @property
    def world(self) -> World:
        return self._world

    @property
    def episode_length(self) -> int:
        return self._episode_length

    @property
    def inv_scale(self) -> float:
        """What to multiply an inventory by in an observation."""
        return self._inventory_scale

    @property
    def shorthand(self) -> str:
        return self.name if self.component_type is None else self.component_type

    @abc.abstractmethod
    def get_n_actions(self, agent_cls_name: str) -> Any:
        """For this class of agent: None, a number of actions, or a list of `(sub_name, number)`. No-ops don't count."""

    @abc.abstractmethod
    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        """`{field: value at reset}`, to be merged into the state of each agent of this class."""

    @abc.abstractmethod
    def component_step(self) -> None:
        """Read the agents' buffered actions, and change the world."""

    @abc.abstractmethod
    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        """`{agent.idx: {key: number or array}}`. The index "p3" holds what the planner sees of agent 3."""

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        """`{agent.idx: array}` of 1 for each allowed action, or `{agent.idx: {sub_name: array}}`. By default, all."""
        masks: dict[AgentIndex, Any] = {}
        for agent in [*self.world.agents, self.world.planner]:
            own = {name.partition(".")[2]: np.ones(size) for name, size in subspaces_of(self, agent.name).items()}
            if own:
                masks[agent.idx] = own.get("", own)
        return masks

    def additional_reset_steps(self) -> None:  # noqa: B027
        """Clear the component's own state."""

    def get_metrics(self) -> dict[str, Any] | None:
        """`{key: number}` about the episode so far."""
        return None

    def get_dense_log(self) -> Any:
        """A list, or a dict of lists, about the episode so far."""
        return None

    def reset(self) -> None:
        """Give each agent this component's fields afresh, then call `additional_reset_steps`."""
        self._give_fields()
        self.additional_reset_steps()

    def obs(self) -> dict[str, dict[str, Any]]:
        """`generate_observations()`, with its indices as strings."""
        given = returned_dict(self, "generate_observations", self.generate_observations())
        return dict(zip(map(str, given), given.values(), strict=True))

    def _give_fields(self) -> None:
        for agent in [*self.world.agents, self.world.planner]:
            hook = "get_additional_state_fields"
            for field, value in returned_dict(self, hook, self.get_additional_state_fields(agent.name)).items():
                agent.state[field] = copy.deepcopy(value)  # or agents would share one list

    def _history(self) -> Any:
        """The state that persists across episodes, in the form that `_restore` takes."""
        return None

    def _restore(self, history: Any) -> None:  # noqa: B027
        """Take back what `_history` gave."""


component_registry = Registry(BaseComponent, "component")


def check_declarations(cls: Any) -> None:
    """Refuse a component or scenario class that lacks a method, or whose attributes are faulty."""
    if not isinstance(cls.name, str) or not cls.name:
        raise ContractError(f'{cls.__name__} has no `name`. Give the class one: name = "{cls.__name__}".')
    called = cls.name if cls.name == cls.__name__ else f"{cls.__name__} ({cls.name})"
    if missing := sorted(cls.__abstractmethods__):
        raise ContractError(f"{called} must define the method{'s' * (len(missing) > 1)} {', '.join(missing)}.")
    for attribute, example, least in (("agent_subclasses", '["BasicMobileAgent"]', 1), ("required_entities", "[]", 0)):
        value = getattr(cls, attribute)
        if not isinstance(value, list | tuple) or len(value) < least or not all(isinstance(x, str) for x in value):
            raise ContractError(f"{called}'s {attribute} must be a list of names, such as {example}, but is {value!r}.")
    for first, second in itertools.permutations(cls.agent_subclasses, 2):
        for name in (first, second):
            if not agent_registry.has(name):
                raise errors.unknown("agent class", name, agent_registry.entries, f"{called}'s agent_subclasses")
        if issubclass(agent_registry.get(first), agent_registry.get(second)):
            raise ContractError(f"{called}'s agent_subclasses lists {first} and {second}, which covers it. Keep one.")


def subspaces_of(component: BaseComponent, agent_cls_name: str) -> dict[str, int]:
    """The size of each action subspace that a component gives to a class of agent, by its full name."""
    declared, name = component.get_n_actions(agent_cls_name), component.name
    if declared is None or is_count(declared):
        return {name: int(declared)} if declared else {}
    if not isinstance(declared, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) and is_count(pair[1])
        for pair in declared
    ):
        raise ContractError(
            f"{name}.get_n_actions({agent_cls_name!r}) gave {declared!r:.80}, but must give None, a number of "
            "actions, or a list of (sub_name, number)."
        )
    sizes = {}
    for sub_name, size in declared:
        if "." in sub_name:
            raise DottedName(f"{name}.get_n_actions names a subspace {sub_name!r}. Leave out the dot.")
        if f"{name}.{sub_name}" in sizes:
            raise ContractError(f"{name}.get_n_actions names two subspaces {sub_name!r}. Give each its own name.")
        if size:
            sizes[f"{name}.{sub_name}"] = int(size)
    return sizes
