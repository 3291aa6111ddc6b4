"""A PettingZoo game of two players who take turns (AEC), as a Gymnasium environment with `current_player`."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from worldwright.core.errors import ContractError, UsageError
from worldwright.core.stateful import Forwarding
from worldwright.sources.adapters.base import name_of

_MOST_SHARED_REWARDS = 20
_AS_A_TEAM = (
    "Write it as a pettingzoo.ParallelEnv in which every agent acts at each step, and give those who wait an "
    "action mask that allows one action."
)


class TurnTaking(Forwarding, gymnasium.Env[Any, Any]):
    """One step is one move. The reward is the mover's; where the two are not opposite, it is their difference."""

    def __init__(self, env: Any) -> None:
        self.env, self._players = env, list(env.possible_agents)
        if len(self._players) != 2:
            count = len(self._players)
            raise UsageError(f"{name_of(env)} has {count} agents who take turns, but a game has two. {_AS_A_TEAM}")
        for name in ("observation_space", "action_space"):
            first, second = map(getattr(env, name), self._players)
            if first != second:
                raise UsageError(
                    f"One policy plays both sides of a game, but the {name} of {name_of(env)} is {first!r:.200} for "
                    f"one player and {second!r:.200} for the other. Give both the larger, or use several policies: "
                    + _AS_A_TEAM
                )
            setattr(self, name, first)
        self.metadata, self.render_mode = dict(getattr(env, "metadata", {})), getattr(env, "render_mode", None)
        self._shared, self._opposed = 0, False  # how often both were paid alike, and whether they ever were not

    def current_player(self) -> int:
        return 0 if self.env.agent_selection == self._players[0] else 1

    def reset(self, *, seed: int | None = None, options: Mapping[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, **({"options": options} if options else {}))
        return self.env.observe(self.env.agent_selection), dict(self.env.infos[self.env.agent_selection])

    def step(self, action: Any) -> Any:
        env, mover = self.env, self.current_player()
        env.step(action)
        own = float(env.rewards.get(self._players[mover], 0.0))
        other = float(env.rewards.get(self._players[1 - mover], 0.0))
        if own != other:
            self._opposed = True
        elif own != 0 and not self._opposed:
            self._count_shared_reward()
        terminated = any(env.terminations.values())
        truncated = not terminated and any(env.truncations.values())
        reward = own if own == -other else own - other
        return env.observe(env.agent_selection), reward, terminated, truncated, dict(env.infos[env.agent_selection])

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _count_shared_reward(self) -> None:
        self._shared += 1
        if self._shared >= _MOST_SHARED_REWARDS:
            raise ContractError(
                f"{name_of(self)} always pays both players alike, but in a game one player's gain is the other's "
                f"loss. {_AS_A_TEAM}"
            )
