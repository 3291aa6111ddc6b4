"""Agents cross a grid to its far corner."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import UsageError
from worldwright.core.values import whole_number
from worldwright.drawing import Canvas
from worldwright.multiagent._agent import Agent
from worldwright.multiagent._world import COLORS, MOVES, World, as_int

_SIGHT = 3
_SIDE = 2 * _SIGHT + 1
_OUTSIDE, _OBSTACLE, _GOAL = -1.0, 1.0, 2.0


class GridWorld(World):
    """Walk from [0, 0] to the opposite corner. Obstacles hurt but do not block.

    Observation: `position`, `goal_direction`, `distance_to_goal`, and `local_grid[dx + 3][dy + 3]`, which is
        -1 outside, 1 on an obstacle, 2 on the goal and else 0. Encoded as float32[54], in that order.
    Action: 0 up (y - 1), 1 down, 2 left (x - 1), 3 right.
    Reward: -5 for trying to leave, +100 on the goal, -10 on an obstacle, else -1.
    Ends: terminated when any agent arrives; truncated after `max_steps`.
    """

    render_fps = 5

    def __init__(
        self, width: int = 10, height: int = 10, num_obstacles: int = 5, *, n_agents: int = 0, max_steps: int = 100
    ) -> None:
        super().__init__(n_agents, max_steps)
        self.width, self.height = whole_number(width, "width", 1), whole_number(height, "height", 1)
        self.num_obstacles = whole_number(num_obstacles, "num_obstacles", 0)
        if num_obstacles > width * height - 2:
            raise UsageError(
                f"A {width} by {height} grid has no room for a start, a goal and {num_obstacles} obstacles."
            )
        far = [width - 1, height - 1]
        low, high = [0, 0, -far[0], -far[1], 0] + [_OUTSIDE] * _SIDE**2, [*far, *far, sum(far)] + [_GOAL] * _SIDE**2
        self.observation_space = spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.action_space = spaces.Discrete(len(MOVES))

    def observe(self, agent: Agent) -> dict[str, Any]:
        x, y = self._agent_value("agent_positions", agent)
        goal = self._state["goal"]
        column = [0.0 if 0 <= y + dy < self.height else _OUTSIDE for dy in range(-_SIGHT, _SIGHT + 1)]
        grid = [column[:] if 0 <= x + dx < self.width else [_OUTSIDE] * _SIDE for dx in range(-_SIGHT, _SIGHT + 1)]
        for cells, mark in ((self._state["obstacles"], _OBSTACLE), ([goal], _GOAL)):
            for cell_x, cell_y in cells:
                if abs(cell_x - x) <= _SIGHT and abs(cell_y - y) <= _SIGHT:
                    grid[cell_x - x + _SIGHT][cell_y - y + _SIGHT] = mark
        direction = [goal[0] - x, goal[1] - y]
        distance = abs(direction[0]) + abs(direction[1])
        return {"position": [x, y], "goal_direction": direction, "distance_to_goal": distance, "local_grid": grid}

    def encode_observation(self, observation: dict[str, Any]) -> np.ndarray:
        place = [*observation["position"], *observation["goal_direction"], observation["distance_to_goal"]]
        return np.array([*place, *itertools.chain(*observation["local_grid"])], np.float32)

    def render(self) -> np.ndarray:
        state = self._require_state("render")
        canvas = Canvas((-0.5, self.width - 0.5), (self.height - 0.5, -0.5), width=320)
        for cells, color in ((state["obstacles"], "#cc4b44"), ([state["goal"]], "#3f9b62")):
            for cell in cells:
                canvas.rectangle(cell, (0.92, 0.92), color)
        for number, (position, color) in enumerate(zip(state["agent_positions"].values(), itertools.cycle(COLORS))):
            canvas.circle(position, 0.42 * 0.72**number, color)  # each is smaller, since they may share a cell
        return canvas.array()

    def _initial_shared_state(self) -> dict[str, Any]:
        cells = 1 + self.rng.choice(self.width * self.height - 2, self.num_obstacles, replace=False)
        obstacles = [list(divmod(cell, self.height)) for cell in cells.tolist()]
        return {"goal": [self.width - 1, self.height - 1], "obstacles": obstacles}

    def _initial_agent_state(self) -> dict[str, Any]:
        return {"agent_positions": [0, 0]}

    def _parse_action(self, action: object, id: Hashable) -> tuple[int, int]:
        if (number := as_int(action)) is None or not 0 <= number < len(MOVES):
            raise UsageError(f"Agent {id!r} gave the action {action!r}. Give 0 (up), 1 (down), 2 (left) or 3 (right).")
        return MOVES[number]

    def _transition(self, actions: dict[Hashable, Any]) -> tuple[dict[Hashable, float], bool, dict[str, Any]]:
        state, rewards, arrived = self._state, {}, False
        goal, obstacles = tuple(state["goal"]), set(map(tuple, state["obstacles"]))
        for id, (dx, dy) in actions.items():
            x, y = state["agent_positions"][id]
            cell = (x + dx, y + dy)
            if 0 <= cell[0] < self.width and 0 <= cell[1] < self.height:
                state["agent_positions"][id] = list(cell)
                rewards[id] = 100.0 if cell == goal else -10.0 if cell in obstacles else -1.0
                arrived |= cell == goal
            else:
                rewards[id] = -5.0
        return rewards, arrived, {"step_count": state["step_count"]}
