"""What a training callback receives."""

import dataclasses
import math
from typing import Any

import numpy as np

from worldwright.agents.loop import Loop
from worldwright.agents.policy import Policy
from worldwright.agents.teams.learner import FROZEN, RELEASED
from worldwright.core.errors import UsageError
from worldwright.playing.lineup import require_group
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

    @property
    def frozen(self) -> set[str]:
        """The groups that a callback has frozen."""
        return {group for group, phase in getattr(self._live().learner, "phases", {}).items() if phase == FROZEN}

    def freeze(self, group: str) -> None:
        """Stop this group's learning, until it is released. It plays on, and explores as before."""
        self._set_phase(group, FROZEN)

    def release(self, group: str) -> None:
        """Let a frozen group learn again."""
        self._set_phase(group, RELEASED)

    def _set_phase(self, group: str, phase: Any) -> None:
        loop = self._live()
        require_group(group, loop.envs.groups)
        learner: Any = loop.learner
        if group not in learner.phases:
            which = f"here they are {', '.join(learner.phases)}" if learner.phases else "here only one does"
            raise UsageError(f"Groups can be frozen and released only among several that learn, and {which}.")
        if (group in self.frozen) != (phase == FROZEN):
            loop.learner = dataclasses.replace(learner, phases=learner.phases | {group: loop.placed(phase)})

    def stop(self) -> None:
        """End training here, with a checkpoint and a report as usual."""
        self._live()
        self._stopped = True

    def _live(self) -> Loop:
        if self._loop is None:
            raise UsageError("A record can change the run only while its callback is running.")
        return self._loop
