"""Driving the loop: rows of metrics, callbacks, checkpoints, and picking up from one."""

import collections
import math
import re
import time
import warnings
from collections.abc import Callable
from typing import Any

from worldwright.agents.imitation import with_actor_of
from worldwright.agents.loop import Loop, NonFiniteError
from worldwright.runs._env_changes import CompiledRows, HostedRows
from worldwright.runs.budget import Schedule
from worldwright.runs.process import deferred_interrupt
from worldwright.runs.record import Record
from worldwright.runs.store.checkpoints import Checkpoint, write_checkpoint
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import writing_to
from worldwright.sources.infos import Totals

_CHECKPOINTS_PER_RUN = 10
_SECONDS_BETWEEN_CHECKPOINTS = 30.0
_EXPERIENCE = re.compile(r"(learners/.*/)?(replay|recent)/")  # a learner's stored steps, which an edit outdates


class Training:
    """Runs a loop to its end. Rows fall at fixed steps, never by the clock, so that callbacks repeat."""

    def __init__(
        self, loop: Loop, folder: RunFolder, checkpoint: Checkpoint | None, run: Description, schedule: Schedule
    ) -> None:
        self.loop, self.folder, self.schedule, self._run, edits = loop, folder, schedule, run, run.edits
        self._critic_warm_up = run.critic_warm_up
        self._rows = HostedRows(loop) if loop.envs.spec.stateful else CompiledRows(loop)
        progress, self._edits = checkpoint.progress if checkpoint else {}, len(edits)
        since = [edit for edit in edits[progress.get("edits", 0) :] if edit.in_training]
        self._totals = collections.defaultdict(lambda: [0.0, 0.0], {} if since else progress.get("totals", {}))
        self._seconds: float = progress.get("seconds", 0.0)
        self._advised = False
        self._saved_at = loop.iteration if checkpoint else -1
        self.stopped: bool = progress.get("stopped_in") == loop.iterations
        if checkpoint:
            skip = _EXPERIENCE.match if since else lambda name: False
            loop.learner = loop.placed(checkpoint.read("learner", loop.learner, skip, in_place=True))
            if checkpoint.holds("rows") != loop.envs.spec.stateful or not since:  # an edit may change its style
                self._rows.restore(checkpoint, [x for edit in since for x in edit.attributes] if since else None)

    def run(self, callbacks: list[Callable[[Record], Any]], sinks: list[Callable[[dict[str, float]], None]]) -> None:
        """Train until done or stopped. After a Ctrl-C it saves, then raises KeyboardInterrupt."""
        loop, schedule = self.loop, self.schedule
        with deferred_interrupt() as interrupted:
            self.folder.rewind_metrics(loop.steps)
            self._save()
            self._since, rows = (loop.steps, self._seconds), self.folder.metrics()
            while loop.iteration < loop.iterations and not self.stopped and not interrupted.is_set():
                self._iterate()
                late = schedule.has_overrun()
                if is_row := late or schedule.is_row():
                    rows.append(self._write_row(callbacks, sinks))
                if late:
                    break
                if schedule.after_iteration(rows if is_row else None):
                    self.folder.write_description(schedule.recorded(self._run))
                if (
                    loop.iteration % max(1, loop.iterations // _CHECKPOINTS_PER_RUN) == 0
                    or time.monotonic() > self._save_by
                ):
                    self._save()
            self._save()
        if interrupted.is_set():
            raise KeyboardInterrupt

    def _iterate(self) -> None:
        began = time.perf_counter()
        try:
            totals = self._warm_critic() if self.loop.iteration < self._critic_warm_up else self.loop.iterate()
        except NonFiniteError as error:
            steps = self._saved_at * self.loop.steps_per_iteration
            kept = f"Training stopped; the last good checkpoint, from step {steps:,}, is in {self.folder.path}."
            raise NonFiniteError(f"{error} {kept}") from None
        self._seconds += time.perf_counter() - began
        for name, (total, count) in totals.items():
            self._totals[name][0] += total
            self._totals[name][1] += count

    def _warm_critic(self) -> Totals:
        """An iteration whose changes to the actor are undone, since an untrained critic would unlearn an imitation."""
        loop, before = self.loop, self.loop.policy()
        totals = loop.iterate()
        loop.learner = loop.placed(with_actor_of(loop.learner, before))
        return totals

    def _write_row(
        self, callbacks: list[Callable[[Record], Any]], sinks: list[Callable[..., None]]
    ) -> dict[str, float]:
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
            record, before = Record(self.loop, row), self.loop.rows
            try:
                for callback in callbacks:
                    callback(record)
            except Exception:
                self._rows.note(before, record._changes)
                self.folder.append_metrics(row)
                self._save()  # the fault is the callback's, and the training so far is sound
                raise
            finally:
                record._loop = None
            self.stopped = record._stopped
            if record._changes:
                self._rows.note(before, record._changes)
        self.folder.append_metrics(row)
        for sink in sinks:
            sink(row)
        if not self._advised and (advice := self.loop.agent.advice(row)):
            self._advised = True
            warnings.warn(advice, stacklevel=4)
        return row

    def _save(self) -> None:
        loop = self.loop
        self._save_by = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
        if self._saved_at == loop.iteration:
            return
        trees, progress, left_out = self._rows.saved()
        trees |= {"policy": loop.learner.policy, "learner": loop.learner}
        progress |= {
            "iteration": loop.iteration,
            "steps": loop.steps,
            "seconds": self._seconds,
            "totals": self._totals,
            "edits": self._edits,
            "stopped_in": loop.iterations if self.stopped else None,  # a longer run may go on from here
        }
        with writing_to(self.folder.path):
            write_checkpoint(self.folder.checkpoints, loop.steps, trees, progress, left_out=left_out)
        self._saved_at = loop.iteration
