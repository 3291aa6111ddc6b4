"""What the checks share: the environment's factory, the findings so far, and the time and steps allowed."""

import os
import sysconfig
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.checker.kinds import KINDS, Severity
from worldwright.checker.report import Finding
from worldwright.checker.trials import Script, Trial
from worldwright.checker.watch import Watch

_OURS = str(Path(__file__).parents[1])
_CALLERS = tuple(os.path.join(_OURS, package, "") for package in ("checker", "core", "batching"))
_LIBRARIES = (_OURS, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_GRAVITY = {"error": 0, "warning": 1, "note": 2}


class Stop(Exception):
    """The episode, or the check under way, cannot go on. Whatever there was to report has been."""


class Session:
    def __init__(self, factory: Callable[[], Any], seed: int, effort: float, seconds: float, timeout: float) -> None:
        self.factory, self.seconds, self.watch = factory, seconds, Watch(timeout)
        self.rng = np.random.default_rng(seed)
        self.effort = effort  # scales every allowance of steps
        self.steps, self.step_seconds = 0, 0.0
        self.work = 0.0  # steps, of which one with several agents counts for more
        self.copyable = True  # whether `factory` gives a new instance each time
        self.leaks = False  # whether a used instance differs from a new one
        self.uses_globals = False  # whether playing moves a process-wide generator
        self.trial: Trial | None = None  # the one under way
        self.as_actions: Callable[[Script], list[Any]] = lambda script: []
        self.facts: dict[str, Any] = {}  # for the report
        self._findings: dict[tuple[str, str], Finding] = {}
        self._work_until = self._clock_until = 0.0

    def allow(self, steps: int, share_of_time: float) -> None:
        """Begin a check that may take this many steps, and this share of the time."""
        self._work_until = self.work + steps * self.effort
        self._clock_until = self.watch.clock + share_of_time * self.seconds

    @property
    def in_time(self) -> bool:
        return self.watch.clock <= self._clock_until

    @property
    def may_go_on(self) -> bool:
        return self.work < self._work_until and self.in_time

    def new_seed(self) -> int:
        return int(self.rng.integers(1, 100_000))

    def found(self, *kinds: str) -> bool:
        """Whether a fault of any of these kinds has been reported."""
        return any(finding.kind in kinds and finding.severity != "note" for finding in self._findings.values())

    def report(
        self,
        kind: str,
        seen: str,
        trial: Trial | None = None,
        steps: int | None = None,
        *,
        severity: Severity | None = None,
        history: int = 0,
    ) -> None:
        """Record a finding that the first `steps` of `trial` show, after `history` earlier episodes.

        Of each kind the gravest is kept, and of those the first.
        """
        bare = Finding(kind, severity or KINDS[kind].severity, seen)
        if not self.keep(bare) or trial is None:
            return
        before: list[tuple[int | None, list[Any]]] = []
        earlier = trial
        while earlier.previous is not None and (len(before) < history or earlier.seed is None):
            earlier = earlier.previous
            before.insert(0, (earlier.seed, self.as_actions(earlier.script)))
        actions = self.as_actions(trial.script[:steps])
        self._findings[_key(bare)] = Finding(kind, bare.severity, seen, trial.seed, actions, before)

    def keep(self, finding: Finding) -> bool:
        """Record a finding, unless one of its kind is as grave."""
        if self.watch.abandoned and finding.kind != "hangs":
            return False
        if (known := self._findings.get(_key(finding))) and _GRAVITY[known.severity] <= _GRAVITY[finding.severity]:
            return False
        self._findings[_key(finding)] = finding
        return True

    def findings(self, ignored: Collection[str]) -> list[Finding]:
        kept = [finding for finding in self._findings.values() if finding.kind not in ignored]
        return sorted(kept, key=lambda finding: _GRAVITY[finding.severity])


def _key(finding: Finding) -> tuple[str, str]:
    return finding.kind, finding.seen if finding.kind in ("unchecked", "task-fault") else ""


def described(error: BaseException) -> str:
    """An exception, with the line of the author's code that it came from."""
    return f"{type(error).__name__}: {error!s:.600}{place_in(traceback.extract_tb(error.__traceback__))}"


def place_in(frames: list[traceback.FrameSummary]) -> str:
    """The innermost line that is not in a library, or failing that, not in the machinery that calls environments."""
    outside = [frame for frame in frames if not frame.filename.startswith(_CALLERS)]
    chosen = [frame for frame in outside if not frame.filename.startswith(_LIBRARIES)] or outside
    return "".join(f"\n{f.filename}, line {f.lineno}, in {f.name}:\n  {f.line}" for f in chosen[-1:])


def when(step: int) -> str:
    return f"at step {step:,}" if step else "at reset"
