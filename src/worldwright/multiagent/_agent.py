"""The base of an agent that acts in an `Environment`."""

import functools
import uuid
from typing import Any


class Agent:
    """Override `act`, and whichever of `learn`, `save` and `load` you call.

    Its `id` is its name unless you set another. In training, agents with the same `group` share a policy.
    """

    group: str = "agent"

    def __init__(self, name: str | None = None) -> None:
        self._name = f"Agent-{uuid.uuid4().hex[:8]}" if name is None else name
        self._state: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self._name

    @functools.cached_property  # unlike a property, a subclass may assign to it
    def id(self) -> Any:
        return self.name

    def reset(self) -> None:
        """Clear the agent's per-episode state."""
        self._state = {}

    def act(self, observation: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no act(self, observation). Add one.")

    def learn(self, experience: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no learn(self, experience). Add one.")

    def save(self, path: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no save(self, path). Add one.")

    def load(self, path: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no load(self, path). Add one.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name})"
