"""What a training callback receives."""

import math
from typing import Any

import numpy as np

from worldwright.agents.loop import Loop
from worldwright.agents.policy import Policy
from worldwright.core.errors import UsageError
from worldwright.runs.labels import labelled


class Record:
    """One row of a run's metrics, as it is being written. Its methods work only during the callback."""

    steps: int
    """Environment steps so far."""
    metrics: dict[str, float]
    """Means since the last record. `return` and `length` are absent if no episode ended."""

    def __init__(self, loop: Loop, metrics: dict[str, float]) -> None:
        self.steps, self.metrics = loop.steps, metrics
        self._loop: Loop | None = loop
        self._policy = labelled(loop.policy(), loop.agent)
        self._changes: dict[str, Any] = {}
        self._stopped = False

    @property
    def policy(self) -> Policy:
        """The policy as it stands. It is a copy, which you may keep."""
        return self._policy

    def log(self, **scalars: Any) -> None:
        """Add numbers to this row of the metrics, and so to the report and TensorBoard."""
        self._live()
        for name, value in scalars.items():
            if name == "steps" or isinstance(value, str) or np.ndim(value) or not hasattr(value, "__float__"):
                raise UsageError(f"log takes single numbers, under any name but steps; got {name}={value!r:.60}.")
            if math.isfinite(value):
                self.metrics[name] = float(value)

    def update_env(self, **attributes: Any) -> None:
        """Change the environment's traced attributes from the next step on, as for a curriculum."""
        self._live().update_env(attributes)
        self._changes |= attributes

    def stop(self) -> None:
        """End training here, with a checkpoint and a report as usual."""
        self._live()
        self._stopped = True

    def _live(self) -> Loop:
        if self._loop is None:
            raise UsageError("A record can change the run only while its callback is running.")
        return self._loop
