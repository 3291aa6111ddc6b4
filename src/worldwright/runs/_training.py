"""Driving the loop: rows of metrics, callbacks, checkpoints, and picking up from one."""

import collections
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from worldwright.agents.loop import Loop, NonFiniteError
from worldwright.runs.process import deferred_interrupt
from worldwright.runs.record import Record
from worldwright.runs.store.checkpoints import Checkpoint, write_checkpoint
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import writing_to

_ROWS_PER_RUN = 100
_MOST_STEPS_PER_ROW = 200_000
_CHECKPOINTS_PER_RUN = 10
_SECONDS_BETWEEN_CHECKPOINTS = 30.0
_LARGEST_SAVED_CONSTANT = 4096  # entries; a larger attribute is saved only once a callback has changed it


class Training:
    """Runs a loop to its end. Rows fall at fixed steps, never by the clock, so that callbacks repeat."""

    def __init__(self, loop: Loop, folder: RunFolder, checkpoint: Checkpoint | None) -> None:
        self.loop, self.folder = loop, folder
        self.total_steps = loop.iterations * loop.steps_per_iteration
        self._stateful = loop.envs.spec.stateful
        progress = checkpoint.progress if checkpoint else {}
        self._totals = collections.defaultdict(lambda: [0.0, 0.0], progress.get("totals", {}))
        self._seconds: float = progress.get("seconds", 0.0)
        self._changes: dict[str, Any] = progress.get("env_changes", {})
        self._advised = False
        self._saved_at = loop.iteration if checkpoint else -1
        self.stopped: bool = progress.get("stopped_in") == loop.iterations
        attributes = jax.tree.leaves(loop.envs.split_state(loop.rows.state)[1])
        self._constants = [leaf for leaf in attributes if leaf.size > _LARGEST_SAVED_CONSTANT]
        if checkpoint:
            loop.learner = loop.placed(checkpoint.read("learner", loop.learner, in_place=True))
            if self._stateful:
                loop.update_env(self._changes)
            else:
                loop.rows = loop.placed(checkpoint.read("rows", loop.rows))

    def run(self, callbacks: list[Callable[[Record], Any]], sinks: list[Callable[[dict[str, float]], None]]) -> None:
        """Train until done or stopped. After a Ctrl-C it saves, then raises KeyboardInterrupt."""
        loop = self.loop
        per_row = max(1, min(loop.iterations // _ROWS_PER_RUN, _MOST_STEPS_PER_ROW // loop.steps_per_iteration))
        per_checkpoint = max(1, loop.iterations // _CHECKPOINTS_PER_RUN)
        with deferred_interrupt() as interrupted:
            self.folder.rewind_metrics(loop.steps)
            self._save()
            self._since = (loop.steps, self._seconds)
            while loop.iteration < loop.iterations and not self.stopped and not interrupted.is_set():
                self._iterate()
                if loop.iteration % per_row == 0 or loop.iteration == loop.iterations:
                    self._write_row(callbacks, sinks)
                if loop.iteration % per_checkpoint == 0 or time.monotonic() > self._save_by:
                    self._save()
            self._save()
        if interrupted.is_set():
            raise KeyboardInterrupt

    def _iterate(self) -> None:
        began = time.perf_counter()
        try:
            totals = self.loop.iterate()
        except NonFiniteError as error:
            steps = self._saved_at * self.loop.steps_per_iteration
            kept = f"Training stopped; the last good checkpoint, from step {steps:,}, is in {self.folder.path}."
            raise NonFiniteError(f"{error} {kept}") from None
        self._seconds += time.perf_counter() - began
        for name, (total, count) in totals.items():
            self._totals[name][0] += total
            self._totals[name][1] += count

    def _write_row(self, callbacks: list[Callable[[Record], Any]], sinks: list[Callable[..., None]]) -> None:
        steps = self.loop.steps
        totals, episodes = self._totals | self.loop.envs.info_totals(), int(self._totals["return"][1])
        means = {name: total / n for name, (total, n) in totals.items() if n and math.isfinite(total)}
        means |= {
            f"{name}/episodes": n for name, (_, n) in totals.items() if name.startswith("final/") and 0 < n < episodes
        }
        speed = (steps - self._since[0]) / (self._seconds - self._since[1])
        row = {"steps": steps, "episodes": episodes, **dict(sorted(means.items()))}
        row |= {"seconds": self._seconds, "steps_per_second": speed}
        self._totals.clear()
        self._since = (steps, self._seconds)
        if callbacks:
            record = Record(self.loop, row)
            try:
                for callback in callbacks:
                    callback(record)
            except Exception:
                self.folder.append_metrics(row)
                self._save()  # the fault is the callback's, and the training so far is sound
                raise
            finally:
                record._loop = None
            self.stopped = record._stopped
            if self._stateful:  # a compiled batch keeps them in its state
                self._changes |= jax.tree.map(lambda value: np.asarray(value).tolist(), record._changes)
        self.folder.append_metrics(row)
        for sink in sinks:
            sink(row)
        if not self._advised and (advice := self.loop.agent.advice(row)):
            self._advised = True
            warnings.warn(advice, stacklevel=4)

    def _save(self) -> None:
        loop = self.loop
        self._save_by = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
        if self._saved_at == loop.iteration:
            return
        trees = {"policy": loop.learner.policy, "learner": loop.learner} | (
            {} if self._stateful else {"rows": loop.rows}
        )
        progress = {
            "iteration": loop.iteration,
            "steps": loop.steps,
            "seconds": self._seconds,
            "totals": self._totals,
            "env_changes": self._changes,
            "stopped_in": loop.iterations if self.stopped else None,  # a longer run may go on from here
        }
        with writing_to(self.folder.path):
            write_checkpoint(self.folder.checkpoints, loop.steps, trees, progress, self._constants)
        self._saved_at = loop.iteration
