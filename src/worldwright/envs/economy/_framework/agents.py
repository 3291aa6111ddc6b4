"""Agents: what they hold, and their buffer of actions."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import ContractError, UsageError
from worldwright.envs.economy._framework._registry import Registry
from worldwright.envs.economy._framework.errors import UnknownName, unknown

AgentIndex = int | str  # a mobile agent's number, or "p" for the planner
MOBILE, PLANNER = "BasicMobileAgent", "BasicPlanner"
PLACEHOLDER = "PassiveAgentPlaceholder"
_NO_OP = np.ones(1, np.float32)


class BaseAgent:
    """An agent's `state` and its buffered `action`, which is by subspace: 0 for nothing, else 1 to k."""

    name = ""

    def __init__(self, idx: Any = 0, multi_action_mode: bool = False) -> None:
        self.idx, self.multi_action_mode = idx, multi_action_mode
        self.state: dict[str, Any] = {"loc": [0, 0], "inventory": {}, "escrow": {}, "endogenous": {}}
        self._set_subspaces({})

    @property
    def loc(self) -> list[int]:
        return self.state["loc"]

    @property
    def inventory(self) -> dict[str, float]:
        return self.state["inventory"]

    @property
    def escrow(self) -> dict[str, float]:
        return self.state["escrow"]

    @property
    def endogenous(self) -> dict[str, float]:
        return self.state["endogenous"]

    def total_endowment(self, resource: str) -> float:
        """Inventory plus escrow."""
        return self.state["inventory"][resource] + self.state["escrow"][resource]

    def inventory_to_escrow(self, resource: str, amount: float) -> float:
        """Move as much of `amount` as there is, and give how much that was."""
        return self._move("inventory", "escrow", resource, amount)

    def escrow_to_inventory(self, resource: str, amount: float) -> float:
        """Move as much of `amount` as there is, and give how much that was."""
        return self._move("escrow", "inventory", resource, amount)

    @property
    def action_spaces(self) -> Any:
        """How many actions there are, no-op included: one number, or in multi-action mode one per subspace."""
        if self.multi_action_mode:
            return np.array(list(self.action_dim.values()), np.int32)
        return 1 + len(self._numbered)

    def has_component(self, component_name: str) -> bool:
        """Whether there is a subspace of this name."""
        return component_name in self.action

    def get_component_action(self, component_name: str, sub_action_name: str | None = None) -> Any:
        """The buffered action; a list where the component has several subspaces; None where it has none."""
        if sub_action_name is not None:
            return self.action.get(f"{component_name}.{sub_action_name}")
        names = self._by_component.get(component_name)
        if names is None:
            return self.action.get(component_name)
        return self.action[names[0]] if len(names) == 1 else [self.action[name] for name in names]

    def set_component_action(self, component_name: str, action: int) -> None:
        """Buffer an action for one subspace."""
        self.action[component_name] = self._in_subspace(component_name, action)

    def reset_actions(self, component: str | None = None) -> None:
        """Set every subspace, or one component's, to do nothing."""
        if component is None:
            for name, action in self.action.items():
                if action:
                    self.action[name] = 0
        else:
            self.action.update({name: 0 for name in self.action if component in (name, name.partition(".")[0])})

    def parse_actions(self, actions: Any) -> None:
        """Buffer an action in the form that `step` takes."""
        self.action.update(self._decoded(actions))

    def flatten_masks(self, mask_dict: Mapping[str, ArrayLike]) -> np.ndarray:
        """float32: the subspaces' masks in order, with a 1 for each no-op."""
        parts = [] if self.multi_action_mode and self._sizes else [_NO_OP]
        for name, size in self._sizes.items():
            if name not in mask_dict:
                raise UnknownName(f"generate_masks gave no mask for agent {self.idx}'s subspace {name!r}. Add one.")
            mask = mask_dict[name]
            if type(mask) is not np.ndarray:
                mask = np.asarray(mask)
            if mask.shape != (size,):
                raise ContractError(
                    f"The mask of {name} for agent {self.idx} has shape {mask.shape}, but the subspace has {size} "
                    "actions. generate_masks must give one 0 or 1 for each, and none for the no-op."
                )
            parts += (_NO_OP, mask) if self.multi_action_mode else (mask,)
        return np.concatenate(parts, dtype=np.float32)

    def _empty_holdings(self, resources: Iterable[str], endogenous: Iterable[str]) -> None:
        for place, names in (("inventory", resources), ("escrow", resources), ("endogenous", endogenous)):
            self.state[place] = dict.fromkeys(names, 0)

    def _set_subspaces(self, subspaces: dict[str, int]) -> None:
        self._sizes = subspaces
        listed = subspaces or ({PLACEHOLDER: 0} if self.multi_action_mode else {})
        self.action_dim = {name: size + self.multi_action_mode for name, size in listed.items()}
        self._idle = dict.fromkeys(listed, 0)
        self.action = dict(self._idle)
        self._numbered = [{name: i + 1} for name, size in subspaces.items() for i in range(size)]
        self._by_component: dict[str, list[str]] = {}
        for name in subspaces:
            self._by_component.setdefault(name.partition(".")[0], []).append(name)

    def _decoded(self, action: Any) -> dict[str, int]:
        """What `action` writes to the buffer. Nothing is changed, so a bad one loses nothing."""
        if isinstance(action, dict):
            chosen = {name: self._in_subspace(name, value) for name, value in action.items()}
            if not self.multi_action_mode and sum(map(bool, chosen.values())) > 1:
                raise UsageError(f"Agent {self.idx} is in single-action mode, but was given several actions: {action}.")
            return chosen
        if isinstance(action, list) and action and isinstance(action[0], dict):  # a replay log's, for several calls
            return {name: value for part in action for name, value in self._decoded(part).items()}
        if not self.multi_action_mode:
            number = self._within(action, len(self._numbered), "")
            return self._numbered[number - 1] if number else {}
        values = list(action) if isinstance(action, list | tuple) else np.atleast_1d(action).tolist()
        if len(values) != len(self.action):
            raise UsageError(
                f"Agent {self.idx} is in multi-action mode, and needs one number for each of {list(self.action)}, "
                f"but was given {action!r:.80}."
            )
        return {name: self._in_subspace(name, value) for name, value in zip(self._idle, values, strict=True)}

    def _in_subspace(self, name: str, action: Any) -> int:
        if name not in self._idle:
            raise unknown(f"action subspace of agent {self.idx} called", name, self._sizes)
        return self._within(action, self._sizes.get(name, 0), name)

    def _within(self, action: Any, most: int, subspace: str) -> int:
        try:
            if 0 <= (number := operator.index(action)) <= most:
                return number
        except TypeError:
            pass
        where = f" for {subspace}" if subspace else ""
        raise UsageError(
            f"Agent {self.idx}'s action{where} is {action!r:.60}, but must be an integer from 0 to {most}."
        )

    def _move(self, source: str, target: str, resource: str, amount: float) -> float:
        if amount < 0:
            raise UsageError(f"Agent {self.idx} cannot move {amount} {resource} to its {target}: that is negative.")
        moved = min(amount, self.state[source][resource])
        self.state[source][resource] -= moved
        self.state[target][resource] += moved
        return float(moved)


agent_registry = Registry(BaseAgent, "agent class")


@agent_registry.add
class BasicMobileAgent(BaseAgent):
    """A worker. Its `idx` counts from 0."""

    name = MOBILE


@agent_registry.add
class BasicPlanner(BaseAgent):
    """The one who sets policy. Its `idx` is "p", and it is nowhere on the map."""

    name = PLANNER

    def __init__(self, idx: Any = "p", multi_action_mode: bool = True) -> None:
        super().__init__("p", multi_action_mode)
        del self.state["loc"]

    @property
    def loc(self) -> list[int]:
        raise AttributeError("The planner has no location.")
