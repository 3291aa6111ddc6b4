"""What the checks share: the environment's factory, the findings so far, and the budget of steps and time."""

import contextlib
import dataclasses
import math
import os
import sysconfig
import traceback
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.checker.episode import Episode
from worldwright.checker.report import KINDS, Finding, Report, Severity
from worldwright.checker.watchdog import Watchdog
from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.sources.source import Source
from worldwright.sources.spec import EnvSpec

_OURS = os.path.join(Path(__file__).parents[1], "")
_LIBRARIES = (_OURS, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
_CALLERS = tuple(os.path.join(_OURS, package, "") for package in ("checker", "core", "batching"))
_SEVERITY_RANK = {"error": 0, "warning": 1, "note": 2}


class AbortCheck(Exception):
    """The current episode or check cannot go on. The cause has been reported already."""


class CheckContext:
    spec: EnvSpec  # set once the first instance is built

    def __init__(self, source: Source, *, seed: int, effort: float, seconds: float, timeout: float) -> None:
        self.source, self.seconds, self.watchdog = source, seconds, Watchdog(timeout)
        self.factory: Callable[[], object] = source.construct
        self.rng = np.random.default_rng(seed)
        self.effort = effort  # scales every budget of steps
        self.steps, self.step_seconds = 0, 0.0
        self.work = 0.0  # steps, weighted by their number of agents
        self.copyable = True  # whether `factory` gives a new instance each time
        self.leaks = False  # whether a used instance differs from a new one
        self.uses_global_rng = False  # whether playing changes a process-wide generator
        self.episode: Episode | None = None  # the one under way
        name = source.given if isinstance(source.given, str) else getattr(source.given, "__name__", "The environment")
        self.summary = Report(name, [], [], [], None, None, 0, None, None)  # what has been measured so far
        self._findings: dict[tuple[str, str], Finding] = {}
        self.subject = "every step"  # what is being checked
        self.cut_short: dict[str, None] = {}  # the subjects for which time ran out
        self.deadline, self._work_until = math.inf, 0.0

    def start_budget(self, steps: int, share_of_time: float) -> None:
        """Begin a check that may take this many steps, and this share of the time."""
        self._work_until = self.work + steps * self.effort
        self.deadline = self.watchdog.clock + share_of_time * self.seconds

    @property
    def in_time(self) -> bool:
        if late := self.watchdog.clock > self.deadline:
            self.cut_short[self.subject] = None
        return not late

    @property
    def within_budget(self) -> bool:
        return self.work < self._work_until and self.in_time

    def new_seed(self) -> int:
        return int(self.rng.integers(1, 100_000))

    def summarize(self, **fields: Any) -> None:
        """Set fields of the report."""
        self.summary = dataclasses.replace(self.summary, **fields)

    def found(self, kind: str) -> bool:
        """Whether an error or a warning of this kind has been reported."""
        return any(finding.kind == kind and finding.severity != "note" for finding in self._findings.values())

    def report(
        self,
        kind: str,
        seen: str,
        episode: Episode | None = None,
        steps: int | None = None,
        *,
        severity: Severity | None = None,
        history: int = 0,
    ) -> None:
        """Record a finding that the first `steps` of `episode` reproduce, after `history` earlier episodes."""
        finding = Finding(kind, severity or KINDS[kind].severity, seen)
        if not self.add(finding) or episode is None:
            return
        before: list[tuple[int | None, list[PyTree]]] = []
        earlier = episode
        while earlier.previous is not None and (len(before) < history or earlier.seed is None):
            earlier = earlier.previous
            before.insert(0, (earlier.seed, earlier.env_actions()))
        self._findings[_key(finding)] = Finding(
            kind, finding.severity, seen, episode.seed, episode.env_actions(steps), before
        )

    def add(self, finding: Finding) -> bool:
        """Keep a finding and return True, unless an earlier one of its kind is at least as severe."""
        known = self._findings.get(_key(finding))
        if (self.watchdog.abandoned and finding.kind != "hangs") or (known and _rank(known) <= _rank(finding)):
            return False
        self._findings[_key(finding)] = finding
        return True

    def final_report(self, ignored: Collection[str]) -> Report:
        findings = sorted((finding for finding in self._findings.values() if finding.kind not in ignored), key=_rank)
        return dataclasses.replace(self.summary, findings=findings, steps=self.steps)

    @contextlib.contextmanager
    def reporting_errors(self, kind: str) -> Iterator[None]:
        """Report any exception in the block as a finding: an environment can raise even from a property."""
        try:
            yield
        except AbortCheck:
            pass
        except Exception as error:
            if isinstance(error, UsageError) and not self.steps:
                raise
            self.report(kind, f"A check was stopped by {describe_error(error)}", self.episode)


def _key(finding: Finding) -> tuple[str, str]:
    return finding.kind, finding.seen if finding.kind in ("unchecked", "task-fault") else ""


def _rank(finding: Finding) -> int:
    return _SEVERITY_RANK[finding.severity]


def describe_error(error: BaseException) -> str:
    """An exception, with the line of the author's code that raised it."""
    return f"{type(error).__name__}: {error!s:.600}{source_location(traceback.extract_tb(error.__traceback__))}"


def source_location(frames: list[traceback.FrameSummary]) -> str:
    """The innermost line that is not in a library, or failing that, not in our code that calls environments."""
    outside = [frame for frame in frames if not frame.filename.startswith(_CALLERS)]
    chosen = [frame for frame in outside if not frame.filename.startswith(_LIBRARIES)] or outside
    return "".join(f"\n{f.filename}, line {f.lineno}, in {f.name}:\n  {f.line}" for f in chosen[-1:])


def authors_frame(frames: list[traceback.FrameSummary]) -> traceback.FrameSummary | None:
    """The innermost frame of the author's code, unless that called code of ours."""
    for frame in reversed(frames):
        if frame.filename.startswith(_OURS):
            break
        if not frame.filename.startswith(_LIBRARIES):
            return frame
    return None


def when(step: int) -> str:
    return f"at step {step:,}" if step else "at reset"
