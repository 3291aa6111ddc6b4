"""Agents gather resources and carry them home."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import UsageError
from worldwright.core.values import real_number, whole_number
from worldwright.drawing import Canvas
from worldwright.multiagent._agent import Agent
from worldwright.multiagent._world import COLORS, MOVES, World, as_int

_SIGHT = 5
_ENOUGH = 100
_ENCODED_RESOURCES, _ENCODED_AGENTS = 3, 1
_ACTIONS: list[dict[str, Any]] = [{"type": "move", "direction": d} for d in range(4)]
_ACTIONS += [{"type": "collect"}, {"type": "deposit"}]


class ResourceEnvironment(World):
    """Collect resources from a grid, and deposit them at [0, 0].

    Observation: `position`, `inventory`, `distance_to_base`, and the positions of the `nearby_resources` and
        `nearby_agents` within 5 cells on each axis. Encoded as float32[25]: the first three, whether a
        resource is underfoot, then (seen, dx, dy, sign of dx, sign of dy) for the three nearest resources
        and the nearest agent.
    Action: `{"type": "move", "direction": d}` with 0 up (y - 1), 1 down, 2 left, 3 right; `{"type": "collect"}`;
        `{"type": "deposit"}`. Encoded as 0 to 5, in that order.
    Reward: -0.1 a move, +10 a resource collected, +5 a resource deposited, -1 for trying either in vain.
    Ends: terminated once 100 are collected; truncated after `max_steps`.
    """

    render_fps = 15

    def __init__(
        self,
        grid_size: int = 20,
        num_resources: int = 50,
        respawn_rate: float = 0.1,
        *,
        n_agents: int = 0,
        max_steps: int = 200,
    ) -> None:
        super().__init__(n_agents, max_steps)
        self.grid_size = whole_number(grid_size, "grid_size", 1)
        self.num_resources = whole_number(num_resources, "num_resources", 0)
        self.respawn_rate = real_number(respawn_rate, "respawn_rate", 0, 1)
        far, things = grid_size - 1, _ENCODED_RESOURCES + _ENCODED_AGENTS
        low = [0] * 5 + [0, -_SIGHT, -_SIGHT, -1, -1] * things
        high = [far, far, np.inf, 2 * far, 1] + [1, _SIGHT, _SIGHT, 1, 1] * things
        self.observation_space = spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.action_space = spaces.Discrete(len(_ACTIONS))

    def observe(self, agent: Agent) -> dict[str, Any]:
        x, y = self._agent_value("agent_positions", agent)

        def nearby(cells: Iterable[list[int]]) -> list[list[int]]:
            return [[a, b] for a, b in cells if -_SIGHT <= a - x <= _SIGHT and -_SIGHT <= b - y <= _SIGHT]

        return {
            "position": [x, y],
            "inventory": self._agent_value("agent_inventories", agent),
            "distance_to_base": x + y,
            "nearby_resources": nearby(self._state["resources"]),
            "nearby_agents": nearby(cell for id, cell in self._state["agent_positions"].items() if id != agent.id),
        }

    def encode_observation(self, observation: dict[str, Any]) -> np.ndarray:
        x, y = position = observation["position"]
        underfoot = position in observation["nearby_resources"]
        numbers = [x, y, observation["inventory"], observation["distance_to_base"], underfoot]
        for name, count in (("nearby_resources", _ENCODED_RESOURCES), ("nearby_agents", _ENCODED_AGENTS)):
            nearest = sorted((abs(a - x) + abs(b - y), a - x, b - y) for a, b in observation[name])[:count]
            for _, dx, dy in nearest:
                numbers += [1, dx, dy, (dx > 0) - (dx < 0), (dy > 0) - (dy < 0)]
            numbers += [0] * 5 * (count - len(nearest))
        return np.array(numbers, np.float32)

    def decode_action(self, action: int) -> dict[str, Any]:
        return dict(_ACTIONS[action])

    def render(self) -> np.ndarray:
        state, edges = self._require_state("render"), (-0.5, self.grid_size - 0.5)
        canvas = Canvas(edges, edges[::-1], width=320)
        canvas.rectangle((0, 0), (1, 1), "#c9c7c0")
        for cell in state["resources"]:
            canvas.rectangle(cell, (0.45, 0.45), "#3f9b62", np.pi / 4)
        for number, (position, color) in enumerate(zip(state["agent_positions"].values(), itertools.cycle(COLORS))):
            canvas.circle(position, 0.48 * 0.75**number, color)  # each is smaller, since they may share a cell
        return canvas.array()

    def _initial_shared_state(self) -> dict[str, Any]:
        resources = self.rng.integers(self.grid_size, size=(self.num_resources, 2)).tolist()
        return {"resources": resources, "total_collected": 0}

    def _initial_agent_state(self) -> dict[str, Any]:
        return {"agent_positions": [0, 0], "agent_inventories": 0}

    def _parse_action(self, action: object, id: Hashable) -> str | tuple[int, int]:
        if isinstance(action, Mapping):
            kind, direction = action.get("type", "move"), as_int(action.get("direction", 0))
            if kind in ("collect", "deposit"):
                return kind
            if kind == "move" and direction is not None:
                return MOVES[direction % 4]
        raise UsageError(
            f"Agent {id!r} gave the action {action!r:.80}. Give {{'type': 'move', 'direction': 0 to 3}}, "
            "{'type': 'collect'} or {'type': 'deposit'}."
        )

    def _transition(self, actions: dict[Hashable, Any]) -> tuple[dict[Hashable, float], bool, dict[str, Any]]:
        state, rewards, last = self._state, dict.fromkeys(actions, -1.0), self.grid_size - 1
        positions, inventories, resources = state["agent_positions"], state["agent_inventories"], state["resources"]
        for id, action in actions.items():
            if isinstance(action, tuple):
                positions[id] = [min(max(a + b, 0), last) for a, b in zip(positions[id], action, strict=True)]
                rewards[id] = -0.1
            elif action == "deposit" and inventories[id] and not any(positions[id]):
                rewards[id], inventories[id] = 5.0 * inventories[id], 0
        collectors = sorted((id for id, action in actions.items() if action == "collect"), key=repr)
        self.rng.shuffle(collectors)  # so that the dict's order does not decide who gets a contested resource
        for id in collectors:
            if (cell := list(positions[id])) in resources:
                resources.remove(cell)
                inventories[id] += 1
                state["total_collected"] += 1
                rewards[id] = 10.0
        if self.rng.random() < self.respawn_rate and len(resources) < self.num_resources + self.grid_size**2:
            resources.append(self.rng.integers(self.grid_size, size=2).tolist())
        info = {"total_collected": state["total_collected"], "resources_remaining": len(resources)}
        return rewards, state["total_collected"] >= _ENOUGH, info
