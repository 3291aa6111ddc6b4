"""Agents that are held as Tuple spaces, as a PettingZoo parallel environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from worldwright.core.spaces.plain import MASK, blank
from worldwright.core.stateful import Forwarding
from worldwright.core.types import GymEnv
from worldwright.sources.adapters.base import rendered, rendering_metadata


class TupleTeam(Forwarding, ParallelEnv[str, Any, Any]):  # type: ignore[misc]
    """Agent i is "agent_i". The two flags, and a mask in `info`, may be one for all or one for each."""

    def __init__(self, env: Any) -> None:
        self.env: GymEnv = env
        self.possible_agents = [f"agent_{i}" for i in range(len(env.action_space))]
        self.agents: list[str] = []
        self.observation_spaces = dict(zip(self.possible_agents, env.observation_space, strict=True))
        self.action_spaces = dict(zip(self.possible_agents, env.action_space, strict=True))
        self.metadata, self.render_mode = rendering_metadata(env), env.render_mode
        self._idle = {agent: blank(space) for agent, space in self.action_spaces.items()}
        env.set_wrapper_attr("checked_step", True, force=False)  # Gymnasium's own check would warn of the list

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._by_agent(obs), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> Any:
        obs, rewards, terminated, truncated, info = self.env.step(tuple({**self._idle, **actions}.values()))
        count = len(self.possible_agents)
        dead = self._by_agent(np.broadcast_to(terminated, count).astype(bool).tolist())
        cut = self._by_agent(np.broadcast_to(truncated, count).astype(bool).tolist())
        result = self._by_agent(obs), self._by_agent(rewards), dead, cut, self._infos(info)
        self.agents = [agent for agent in self.agents if not dead[agent] and not cut[agent]]
        return result

    def render(self) -> Any:
        return rendered(self.env, self.render_mode)

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return {agent: x for agent, x in zip(self.possible_agents, values, strict=True) if agent in self.agents}

    def _infos(self, info: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if MASK in info and np.ndim(info[MASK][0]):
            return {agent: {**info, MASK: mask} for agent, mask in self._by_agent(info[MASK]).items()}
        return {agent: dict(info) for agent in self.agents}
