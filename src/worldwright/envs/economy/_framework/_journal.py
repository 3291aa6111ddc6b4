"""Keeping an economy's dense log and replay log."""

from collections.abc import Mapping
from typing import Any

from worldwright.envs.economy._framework._assembly import gathered_logs
from worldwright.envs.economy._framework.agents import AgentIndex, BaseAgent
from worldwright.envs.economy._framework.logs import plain


class Journal:
    """Writes to the logs of `env`, a `Simulation`. Every `log_every`-th episode gets a dense one."""

    def __init__(self, env: Any, log_every: int | None, snapshot_every: int) -> None:
        self._env, self.log_every, self._snapshot_every = env, log_every, snapshot_every
        self._dense = False

    def before_reset(self, force_dense: bool) -> None:
        env = self._env
        self._dense = force_dense or (self.log_every is not None and env.completions % self.log_every == 0)
        env.dense_log = {"world": [], "states": [], "actions": [], "rewards": []}
        env.replay_log = {"reset": {"seed_state": env.world.rng.bit_generator.state}, "step": []}

    def after_reset(self) -> None:
        self._generator_left_at = self._env.world.rng.bit_generator.state

    def buffered_ahead(self) -> set[str]:
        """The agents that were given actions before `step` was called."""
        return {str(agent.idx) for agent in self._env.all_agents if agent.action != agent._idle}

    def before_step(self, actions: Mapping[AgentIndex, Any], buffered_ahead: set[str]) -> None:
        # The generator's state is stored only where something other than the last call moved it.
        env = self._env
        state = env.world.rng.bit_generator.state
        given = {idx: action if type(action) is int else plain(action) for idx, action in actions.items()}
        if buffered_ahead:
            given = {idx: action for idx, action in given.items() if str(idx) not in buffered_ahead}
            for index in sorted(buffered_ahead):
                given[index] = [{name: action} for name, action in _chosen(env.get_agent(index)).items()] or {}
        moved = state != self._generator_left_at
        env.replay_log["step"].append({"actions": given, "seed_state": state if moved else None})
        if self._dense:
            self._log_state(with_maps=env.world.timestep % self._snapshot_every == 0)
            env.dense_log["actions"].append({str(agent.idx): _chosen(agent) for agent in env.all_agents})

    def after_step(self, rewards: dict[str, float], done: bool) -> None:
        env = self._env
        if self._dense:
            env.dense_log["rewards"].append(dict(rewards))
        if self._dense and done:
            self._log_state(with_maps=True)
            env.dense_log |= plain(gathered_logs(env.components))
            env.previous_episode_dense_log = env.dense_log
        if done:
            env.previous_episode_replay_log = env.replay_log
        self.after_reset()

    def _log_state(self, with_maps: bool) -> None:
        env = self._env
        env.dense_log["world"].append(plain(env.world.maps.state_dict) if with_maps else {})
        env.dense_log["states"].append({str(agent.idx): plain(agent.state) for agent in env.all_agents})


def _chosen(agent: BaseAgent) -> dict[str, int]:
    return {name: action for name, action in agent.action.items() if action}
