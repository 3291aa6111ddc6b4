"""What the three example worlds share: agents in the state, checked steps and the step limit."""

import operator
from collections.abc import Mapping
from typing import Any

from worldwright.core.errors import UsageError
from worldwright.core.values import whole_number
from worldwright.multiagent._agent import Agent
from worldwright.multiagent._environment import Environment

MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))  # up, down, left, right
COLORS = ("#3572b0", "#e08a2e", "#8a5fb0", "#2fa3a8", "#b0527c")


class World(Environment):
    """An agent is in the state from when it registers or first acts until it is unregistered."""

    def __init__(self, n_agents: int, max_steps: int) -> None:
        super().__init__()
        self.max_steps = whole_number(max_steps, "max_steps", 1)
        for number in range(whole_number(n_agents, "n_agents", 0)):
            self.register_agent(Agent(f"agent_{number}"))

    def register_agent(self, agent: Any) -> None:
        super().register_agent(agent)
        if self._state:
            self._enter(self._state, agent.id)

    def unregister_agent(self, agent_id: Any) -> None:
        super().unregister_agent(agent_id)
        for table in self._newcomer():
            self._state.get(table, {}).pop(agent_id, None)

    def step(self, actions: dict[Any, Any]) -> dict[str, Any]:
        name, state = type(self).__name__, self._started("step")
        if state.get("done"):
            raise UsageError(f"{name}'s episode is over. Call reset() to start another.")
        if not isinstance(actions, Mapping):
            raise UsageError(f"{name}.step takes {{agent id: action}}, but got {actions!r:.80}.")
        checked = {id: self._checked(action, id) for id, action in actions.items()}  # all, before any applies
        for id in checked:
            self._enter(state, id)
        state["step_count"] += 1
        rewards, terminated, info = self._advance(checked)
        truncated = not terminated and state["step_count"] >= self.max_steps
        state["done"] = terminated or truncated
        return {"rewards": rewards, "done": state["done"], "truncated": truncated, "info": info}

    def _get_initial_state(self) -> dict[str, Any]:
        tables: dict[str, Any] = {table: {} for table in self._newcomer()}
        state = self._scenery() | tables | {"step_count": 0, "done": False}
        for id in self._agents:
            self._enter(state, id)
        return state

    def _own(self, table: str, agent: Any) -> Any:
        """An agent's entry in a table of the state. One that has not entered yet is at the start."""
        if not hasattr(agent, "id"):
            raise UsageError(f"observe takes the agent itself, not its id, but got {agent!r:.80}.")
        entries = self._started("observe")[table]
        return entries[agent.id] if agent.id in entries else self._newcomer()[table]

    def _started(self, method: str) -> dict[str, Any]:
        if not self._state:
            raise UsageError(f"{type(self).__name__} has no state yet. Call reset() before {method}().")
        return self._state

    def _enter(self, state: dict[str, Any], id: Any) -> None:
        for table, value in self._newcomer().items():
            state[table].setdefault(id, value)

    def _scenery(self) -> dict[str, Any]:
        """The part of a new state that belongs to no agent."""
        raise NotImplementedError

    def _newcomer(self) -> dict[str, Any]:
        """An agent's starting value in each of the state's tables."""
        raise NotImplementedError

    def _checked(self, action: Any, id: Any) -> Any:
        """`action` as `_advance` takes it, or an error."""
        raise NotImplementedError

    def _advance(self, actions: dict[Any, Any]) -> tuple[dict[Any, float], bool, dict[str, Any]]:
        """Change the state, giving `(rewards, terminated, info)`."""
        raise NotImplementedError


def as_int(value: Any) -> int | None:
    """`value` if it is a whole number of any integer type, or else None."""
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None
