"""What the built-in components share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldwright.envs.economy._framework.component import BaseComponent


def read_only(mask: ArrayLike) -> np.ndarray:
    """A mask that is made once and given out again and again."""
    array = np.array(mask, np.float32)
    array.flags.writeable = False
    return array


class EventLogging(BaseComponent):
    """A component whose dense log has one entry for each step: `[]`, unless something happened."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._events: dict[int, Any] = {}  # by timestep

    def additional_reset_steps(self) -> None:
        self._events = {}

    def get_dense_log(self) -> list[Any] | None:
        return [self._events.get(step + 1, []) for step in range(self.world.timestep)]

    def _record(self, event: dict[str, Any]) -> None:
        self._events.setdefault(self.world.timestep, []).append(event)

    def _recorded(self) -> list[dict[str, Any]]:
        return [event for events in self._events.values() for event in events]
