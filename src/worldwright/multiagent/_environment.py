"""The base of a multi-agent environment in plain Python."""

import copy
from typing import Any

import numpy as np

from worldwright.core.errors import ContractError, UsageError
from worldwright.multiagent._adapter import ParallelAdapter


class Environment:
    """Write `_get_initial_state`, `step` and `observe`, and keep what changes in the dict `self._state`.

    Training also needs `observation_space` and `action_space`: each is one Gymnasium space for every
    agent, or a dict of them by agent id or by group. Draw from `self.rng`, so that runs repeat. The hook
    `render(self)` may give a uint8 RGB picture.
    """

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}
        self._agents: dict[Any, Any] = {}
        if not hasattr(self, "rng"):
            self.rng = np.random.default_rng()

    @property
    def state(self) -> dict[str, Any]:
        """A deep copy of the state."""
        return copy.deepcopy(self._state)

    @property
    def agents(self) -> dict[Any, Any]:
        """The registered agents by id, in a new dict."""
        return dict(self._agents)

    def reset(self, seed: int | None = None) -> dict[str, Any]:
        """Start an episode, and give a copy of its state. A seed restarts `self.rng`."""
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self._state = self._get_initial_state()
        return self.state

    def step(self, actions: dict[Any, Any]) -> dict[str, Any]:
        """Apply `{agent id: action}`, giving `{"rewards": {agent id: float}, "done": bool, "info": dict}`.

        Add `"truncated": True` when only a step limit ended the episode: otherwise it counts as terminal.
        """
        raise NotImplementedError(f"{type(self).__name__} has no step(self, actions). Add one.")

    def observe(self, agent: Any) -> Any:
        """What this agent (the object, not its id) can see."""
        raise NotImplementedError(f"{type(self).__name__} has no observe(self, agent). Add one.")

    def register_agent(self, agent: Any) -> None:
        """Register `agent` under its `id`, in place of any other with that id."""
        if not hasattr(agent, "id"):
            raise UsageError(f"register_agent takes an object with an `id`, such as Agent('a'), not {agent!r:.80}.")
        if not hasattr(self, "_agents"):
            raise ContractError(f"{type(self).__name__}.__init__ must call super().__init__() before register_agent.")
        self._agents[agent.id] = agent

    def unregister_agent(self, agent_id: Any) -> None:
        """Remove an agent, if it is there. Doing so during a step ends that agent's episode."""
        self._agents.pop(agent_id, None)

    def encode_observation(self, observation: Any) -> Any:
        """What `observe` gave, as an element of `observation_space`. It may also take `agent`."""
        return observation

    def decode_action(self, action: Any) -> Any:
        """An element of `action_space`, as `step` takes it. It may also take `agent`."""
        return action

    def to_pettingzoo(self) -> ParallelAdapter:
        """This environment, with its registered agents, as a PettingZoo parallel environment."""
        return ParallelAdapter(self)

    def _get_initial_state(self) -> dict[str, Any]:
        """A fresh state for a new episode."""
        if hasattr(self, "get_initial_state"):
            raise ContractError(f"Rename {type(self).__name__}.get_initial_state to _get_initial_state.")
        return {}
