"""What a maze adds to Gymnasium's interface."""

import copy
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import jax
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.envs.maze._picture import Plan, draw_maze
from worldwright.export.gymnasium import GymnasiumEnv, in_numpy

_PLAN_COLOR = (100, 100, 255)
_PLAN_TOLERANCE = 0.01


class MazeView(GymnasiumEnv):
    """A maze that is already built, as a Gymnasium environment that can also draw a planner's trajectories."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, maze: Any, render_mode: str | None) -> None:
        compiled = copy.copy(maze)
        self._reward_fn, compiled.reward_fn = maze.reward_fn, None
        super().__init__(compiled, render_mode)
        self.compute_reward = functools.partial(in_numpy, maze.compute_reward)
        self._plans: list[Plan] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._plans = []
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action, over = self._checked(action), self._ending
        if math.isnan(action[0]) or math.isnan(action[1]):
            raise UsageError(f"The action {action} holds a NaN. Look for its cause in the policy.")
        obs, reward, terminated, truncated, info = super().step(action)
        if self._reward_fn and not over:
            reward = float(self._reward_fn(obs["achieved_goal"].copy(), obs["desired_goal"].copy(), info))
        return obs, reward, terminated, truncated, info

    def set_plans(self, plans: Iterable[Mapping[str, Any]] | None) -> None:
        """Draw these until they are replaced or the episode is reset.

        Each has a `trajectory`, [T, 2], and may have an RGB `color`. If any does not begin at the disc,
        they are out of date, and none is drawn.
        """
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset before set_plans.")
        checked = [plan for i, given in enumerate(plans or ()) if len((plan := _plan(i, given)).trajectory)]
        position = np.array([self.state.world.x, self.state.world.y])
        current = all(np.linalg.norm(plan.trajectory[0] - position) <= _PLAN_TOLERANCE for plan in checked)
        self._plans = checked if current else []

    def _frame(self) -> np.ndarray:
        return draw_maze(self.env, jax.device_get(self.state.world), self._plans)


def _plan(number: int, given: Mapping[str, Any]) -> Plan:
    try:
        trajectory = np.array(given["trajectory"], float)
        red, green, blue = map(int, given.get("color", _PLAN_COLOR))
        if trajectory.size and trajectory.shape[1:] != (2,):
            raise ValueError
    except (KeyError, TypeError, ValueError, IndexError):
        raise UsageError(
            f"Plan {number} must be a dict with a `trajectory` of shape (T, 2) and, if you like, a `color` (r, g, b)."
        ) from None
    return Plan(trajectory.reshape(-1, 2), (red, green, blue))
