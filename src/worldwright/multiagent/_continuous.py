"""Agents push point masses to a target."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import UsageError
from worldwright.core.values import whole_number
from worldwright.drawing import Canvas
from worldwright.multiagent._agent import Agent
from worldwright.multiagent._world import COLORS, World

_DAMPING = 0.99
_REACH = 0.1


class ContinuousEnvironment(World):
    """Push a damped mass from the origin to (1, 1), in `action_dim` dimensions.

    Observation: `position`, `velocity`, and `state`, which joins the two and is also the encoding.
    Action: a force, clipped to [-1, 1] in each dimension. An agent that gives none coasts.
    Reward: minus the distance to the target, plus 100 within 0.1 of it.
    Ends: terminated when any agent arrives; truncated after `max_steps`.
    """

    render_fps = 100

    def __init__(self, state_dim: int = 4, action_dim: int = 2, *, n_agents: int = 0, max_steps: int = 1000) -> None:
        self.action_dim, self.state_dim, self.dt = whole_number(action_dim, "action_dim", 1), state_dim, 0.01
        if state_dim != 2 * action_dim:
            raise UsageError(
                f"The state is a position and a velocity, so with action_dim={action_dim}, state_dim must be "
                f"{2 * action_dim}, not {state_dim!r}."
            )
        super().__init__(n_agents, max_steps)
        self.observation_space = spaces.Box(-np.inf, np.inf, (state_dim,))
        self.action_space = spaces.Box(-1.0, 1.0, (action_dim,))

    def observe(self, agent: Agent) -> dict[str, Any]:
        position, velocity = (np.array(self._agent_value(table, agent), float) for table in ("positions", "velocities"))
        return {"position": position, "velocity": velocity, "state": np.concatenate([position, velocity])}

    def encode_observation(self, observation: dict[str, Any]) -> np.ndarray:
        return observation["state"].astype(np.float32)

    def render(self) -> np.ndarray:
        canvas = Canvas((-1.0, 2.0), (-1.0, 2.0), width=320)
        canvas.circle((1.0, 1.0), _REACH, "#3f9b62")
        for position, color in zip(self._require_state("render")["positions"].values(), itertools.cycle(COLORS)):
            canvas.circle(np.resize(position, 2), 0.05, color)
        return canvas.array()

    def _initial_shared_state(self) -> dict[str, Any]:
        return {"time": 0.0}

    def _initial_agent_state(self) -> dict[str, Any]:
        return {"positions": np.zeros(self.action_dim), "velocities": np.zeros(self.action_dim)}

    def _parse_action(self, action: Any, id: Hashable) -> np.ndarray:
        try:
            force = np.asarray(action, float)
        except (TypeError, ValueError):
            force = np.zeros(0)
        if force.shape != (self.action_dim,) or not np.isfinite(force).all():
            raise UsageError(f"Agent {id!r} gave the force {action!r:.80}. Give {self.action_dim} finite numbers.")
        return force.clip(-1.0, 1.0)

    def _transition(self, actions: dict[Hashable, Any]) -> tuple[dict[Hashable, float], bool, dict[str, Any]]:
        state, rewards, terminated = self._state, {}, False
        for id in state["positions"]:
            velocity = np.asarray(state["velocities"].get(id, np.zeros(self.action_dim))) + actions.get(id, 0) * self.dt
            state["positions"][id] = position = state["positions"][id] + velocity * self.dt
            state["velocities"][id] = velocity * _DAMPING
            distance = float(np.linalg.norm(position - 1.0))
            terminated |= (arrived := distance < _REACH)
            if id in actions or arrived:
                rewards[id] = 100.0 * arrived - distance
        state["time"] = state["step_count"] * self.dt
        return rewards, terminated, {"time": state["time"]}
