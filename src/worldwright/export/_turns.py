"""A two-player game as a PettingZoo turn-based (AEC) environment."""

import copy
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from worldwright.core.errors import UsageError
from worldwright.core.hooks import hook
from worldwright.core.spaces.plain import MASK, blank, mask_of, to_numpy
from worldwright.core.stateful import authored
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec


class TurnBasedEnv(AECEnv[str, Any, Any]):  # type: ignore[misc]
    """The players are "player_0" and "player_1". What the mover earns, the other loses.

    The player who waits has an empty mask. It sees what the `observe_waiting` hook shows it, or without that hook
    what it saw at its last turn: the mover's view may hold secrets.
    """

    def __init__(self, game: Any, spec: EnvSpec) -> None:
        super().__init__()
        self._game = game
        self.env = authored(game) if spec.stateful else self._game.env
        self._shows_waiting = "observe_waiting" in spec.hooks
        self.render_mode = game.render_mode
        self.metadata = game.metadata | {"name": spec.name, "is_parallelizable": False}
        self.possible_agents = ["player_0", "player_1"]
        self.agents: list[str] = []
        self.observation_spaces = {agent: copy.deepcopy(game.observation_space) for agent in self.possible_agents}
        self.action_spaces = {agent: copy.deepcopy(game.action_space) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[Any, Any] | None = None) -> None:
        obs, info = self._game.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        self._seen = dict.fromkeys(self.agents, blank(self._game.observation_space))
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._arrive(obs, dict.fromkeys(self.agents, 0.0), False, False, info)

    def observe(self, agent: str) -> Any:
        if agent == self._mover:
            return copy.deepcopy(self._seen[agent])
        seen: PyTree = self._seen[agent]
        if self._shows_waiting:
            seen = to_numpy(self.env.observe_waiting(self.env.world_of(self._game.state)), self._game.observation_space)
        masked = mask_of(seen) is not None
        return copy.deepcopy({**seen, MASK: np.zeros_like(seen[MASK])} if masked else seen)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise UsageError("No game is under way. Call reset() first.")
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        obs, reward, terminated, truncated, info = self._game.step(action)
        self._cumulative_rewards[mover] = 0.0
        rewards = {agent: reward if agent == mover else 0.0 - reward for agent in self.agents}
        self._arrive(obs, rewards, terminated, truncated, info)
        self._accumulate_rewards()

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()

    def _arrive(self, obs: Any, rewards: dict[str, float], terminated: bool, truncated: bool, info: Any) -> None:
        self._mover = self.agent_selection = self.possible_agents[hook(self._game, "current_player")()]
        self._seen[self._mover], self.rewards = obs, rewards
        self.terminations, self.truncations = (dict.fromkeys(self.agents, flag) for flag in (terminated, truncated))
        self.infos = {agent: dict(info) for agent in self.agents}
