"""Agents and an environment, stepped together by hand."""

import copy
from collections.abc import Iterable
from typing import Any

from worldwright.core.errors import UsageError
from worldwright.core.stateful import seeded_reset
from worldwright.multiagent._environment import Environment


class MultiAgent:
    """Asks each agent to act, then steps the environment. It never calls `learn` and never resets by itself."""

    def __init__(self, agents: Iterable[Any], environment: Environment) -> None:
        self._agents: list[Any] = []
        self._environment, self._step_count = environment, 0
        agents = list(agents)
        _require_distinct(agents)
        for agent in agents:
            self.add_agent(agent)

    @property
    def agents(self) -> list[Any]:
        """The agents in the order in which they act, in a new list."""
        return list(self._agents)

    @property
    def environment(self) -> Environment:
        return self._environment

    @property
    def step_count(self) -> int:
        """Steps since the last reset."""
        return self._step_count

    def __len__(self) -> int:
        return len(self._agents)

    def reset(self, seed: int | None = None) -> dict[Any, Any]:
        """Reset the environment and then each agent, giving `{id: observation}`."""
        seeded_reset(self._environment, seed)
        for agent in self._agents:
            agent.reset()
        self._step_count = 0
        return self._observations()

    def step(self) -> dict[str, Any]:
        """One whole transition.

        The keys: `observations` (from before the step), `actions`, `rewards`, `next_observations`, `done`,
        `terminated`, `truncated` and `info`.
        """
        try:
            observations = self._observations()
            actions = {agent.id: agent.act(copy.deepcopy(observations[agent.id])) for agent in self._agents}
            result = self._environment.step(dict(actions))
        except KeyError as error:
            if self._environment._state:
                raise
            raise UsageError("The environment has no state yet. Call reset() before step().") from error
        self._step_count += 1
        truncated = bool(result.get("truncated", False))
        done = bool(result.get("done", False)) or truncated
        return {
            "observations": observations,
            "actions": actions,
            "rewards": dict(result.get("rewards", {})),
            "next_observations": self._observations(),
            "done": done,
            "terminated": done and not truncated,
            "truncated": truncated,
            "info": copy.deepcopy(result.get("info", {})),
        }

    def add_agent(self, agent: Any) -> None:
        """Append an agent, and register it with the environment."""
        _require_distinct([*self._agents, agent])
        self._environment.register_agent(agent)
        self._agents.append(agent)

    def remove_agent(self, agent_id: Any) -> Any:
        """Remove and unregister an agent, giving it back; None if there is no such agent."""
        for place, agent in enumerate(self._agents):
            if agent.id == agent_id:
                self._environment.unregister_agent(agent_id)
                return self._agents.pop(place)
        return None

    def _observations(self) -> dict[Any, Any]:
        return {agent.id: copy.deepcopy(self._environment.observe(agent)) for agent in self._agents}


def _require_distinct(agents: list[Any]) -> None:
    ids = [agent.id for agent in agents]
    if repeated := [id for place, id in enumerate(ids) if id in ids[:place]]:
        raise UsageError(f"Two agents have the id {repeated[0]!r}. Give each its own name.")
