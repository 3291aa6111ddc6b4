"""An economy as a PettingZoo parallel environment."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from worldwright.core.options import checked_options
from worldwright.core.spaces.mapping import with_network_marks
from worldwright.core.stateful import Forwarding
from worldwright.core.types import Space
from worldwright.envs.economy._framework._observations import MASK, space_around
from worldwright.envs.economy._framework.simulation import Simulation

WORKER, PLANNER = "worker", "planner"
_LARGEST_UNPOOLED_SIDE = 5


class ParallelEconomy(Forwarding, ParallelEnv[str, Any, Any]):  # type: ignore[misc]
    """The agents keep their indices as names. Masks are always flat int8, as Gymnasium's spaces take them.

    The time limit truncates, and the planner's last info holds the episode's metrics, but for NaNs. A reset with a
    seed also winds warm-ups and tax history back to where they stood when this was made, so that it repeats.
    """

    def __init__(self, env: Simulation, render: Callable[[], np.ndarray]) -> None:
        self.env, self.render, self.render_mode = env, render, "rgb_array"
        self.metadata = {"name": env.name, "render_modes": ["rgb_array"], "render_fps": env.render_fps}
        self.possible_agents = [str(agent.idx) for agent in env.all_agents]
        self.agents: list[str] = []
        self._first_history = env._history()
        self.action_spaces = {index: copy.deepcopy(env.action_space[index]) for index in self.possible_agents}
        self.observation_spaces = {}
        for index, seen in self._with_flat_masks(env._example_observation()).items():
            self.observation_spaces[index] = space = space_around(seen, env._observation_bounds)
            space[MASK] = spaces.MultiBinary(len(seen[MASK]))
            for key, marks in env._map_marks(index).items():
                if key in space.spaces and min(space[key].shape[1:]) > _LARGEST_UNPOOLED_SIDE:
                    space[key] = with_network_marks(space[key], marks)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def group_of(self, agent: str) -> str:
        return PLANNER if agent == "p" else WORKER

    def reset(self, seed: int | None = None, options: dict[Any, Any] | None = None) -> tuple[dict[str, Any], ...]:
        checked_options(options, (), "An economy")
        if seed is not None:
            self.env.seed(seed)
            self.env._restore(self._first_history)
        obs = self._with_flat_masks(self._by_agent(self.env.reset()))
        self.agents = list(self.possible_agents)
        return obs, {index: {} for index in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        obs, rewards, done, _ = self.env.step(actions)
        everyone, over = self.possible_agents, done["__all__"]
        infos: dict[str, Any] = {index: {} for index in everyone}
        if over:
            self.agents = []
            metrics = (self.env.previous_episode_metrics or {}).items()
            infos["p"] = {name: x for name, x in metrics if not (isinstance(x, float) and math.isnan(x))}
        paid = dict.fromkeys(everyone, 0.0) | {index: float(x) for index, x in self._by_agent(rewards).items()}
        ends = (dict.fromkeys(everyone, False), dict.fromkeys(everyone, over))
        return self._with_flat_masks(self._by_agent(obs)), paid, *ends, infos

    def _by_agent(self, values: dict[str, Any]) -> dict[str, Any]:
        """Undo `collate_agent_step_and_reset_data`."""

        def own(value: Any, i: int) -> Any:
            return {k: own(v, i) for k, v in value.items()} if isinstance(value, dict) else value[..., i].copy()

        if self.env._collate is None or "a" not in values:
            return values
        return {str(i): own(values["a"], i) for i in range(self.env.n_agents)} | {"p": values["p"]}

    def _with_flat_masks(self, obs: dict[str, Any]) -> dict[str, Any]:
        for index, seen in obs.items():
            flat = self.env.get_agent(index).flatten_masks(seen[MASK]) if isinstance(seen[MASK], dict) else seen[MASK]
            seen[MASK] = flat.astype(np.int8)
        return obs
