"""The base of the three example worlds: per-agent state, validated actions and the step limit."""

from collections.abc import Hashable, Mapping
from typing import Any

from worldwright.core.errors import UsageError
from worldwright.core.values import as_array, whole_number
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

    def register_agent(self, agent: Agent) -> None:
        super().register_agent(agent)
        if self._state:
            self._add_agent_state(self._state, agent.id)

    def unregister_agent(self, agent_id: Any) -> None:
        super().unregister_agent(agent_id)
        for table in self._initial_agent_state():
            self._state.get(table, {}).pop(agent_id, None)

    def step(self, actions: dict[Hashable, Any]) -> dict[str, Any]:
        name, state = type(self).__name__, self._require_state("step")
        if state.get("done"):
            raise UsageError(f"{name}'s episode is over. Call reset() to start another.")
        if not isinstance(actions, Mapping):
            raise UsageError(f"{name}.step takes {{agent id: action}}, but got {actions!r:.80}.")
        parsed = {id: self._parse_action(action, id) for id, action in actions.items()}  # all, before any is applied
        for id in parsed:
            self._add_agent_state(state, id)
        state["step_count"] += 1
        rewards, terminated, info = self._transition(parsed)
        truncated = not terminated and state["step_count"] >= self.max_steps
        state["done"] = terminated or truncated
        return {"rewards": rewards, "done": state["done"], "truncated": truncated, "info": info}

    def _get_initial_state(self) -> dict[str, Any]:
        tables: dict[str, Any] = {table: {} for table in self._initial_agent_state()}
        state = self._initial_shared_state() | tables | {"step_count": 0, "done": False}
        for id in self._agents:
            self._add_agent_state(state, id)
        return state

    def _agent_value(self, table: str, agent: Agent) -> Any:
        """An agent's entry in a table of the state. One that is not in it yet has the initial value."""
        if not hasattr(agent, "id"):
            raise UsageError(f"observe takes the agent itself, not its id, but got {agent!r:.80}.")
        entries = self._require_state("observe")[table]
        return entries[agent.id] if agent.id in entries else self._initial_agent_state()[table]

    def _require_state(self, method: str) -> dict[str, Any]:
        if not self._state:
            raise UsageError(f"{type(self).__name__} has no state yet. Call reset() before {method}().")
        return self._state

    def _add_agent_state(self, state: dict[str, Any], id: Hashable) -> None:
        for table, value in self._initial_agent_state().items():
            state[table].setdefault(id, value)

    def _initial_shared_state(self) -> dict[str, Any]:
        """The part of a new state that belongs to no agent."""
        raise NotImplementedError

    def _initial_agent_state(self) -> dict[str, Any]:
        """An agent's starting value in each of the state's tables."""
        raise NotImplementedError

    def _parse_action(self, action: Any, id: Hashable) -> Any:
        """`action` as `_transition` takes it, or an error."""
        raise NotImplementedError

    def _transition(self, actions: dict[Hashable, Any]) -> tuple[dict[Hashable, float], bool, dict[str, Any]]:
        """Change the state, giving `(rewards, terminated, info)`."""
        raise NotImplementedError


def as_int(value: object) -> int | None:
    """`value` if it is a whole number of any integer type, or else None."""
    array = as_array(value)
    return int(array) if array.shape == () and array.dtype.kind in "iu" else None
