"""The kinds of finding, and what a check found, as text and as JSON."""

import dataclasses
import importlib.resources
import json
import math
import textwrap
import tomllib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from worldwright.core.types import PyTree
from worldwright.drawing import pages
from worldwright.drawing.pages import Html, tag

_WIDTH = 100
_ACTIONS_SHOWN = 6
OUT_OF_TIME = "Time ran out"  # how the note that says so begins
Severity = Literal["error", "warning", "note"]


class Kind(NamedTuple):
    severity: Severity  # the usual one; weaker evidence may lower it
    why: str
    mend: str


_TABLE = (importlib.resources.files("worldwright.checker") / "kinds.toml").read_text("utf-8")
KINDS = {name: Kind(**entry) for name, entry in tomllib.loads(_TABLE).items()}


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault, or a remark.

    To see it again, reset a new instance with `seed` and take `actions`, after playing the `(seed, actions)`
    pairs in `before`. With one agent, or for a `ww.Env`, that is `ww.rollout(env, seed=seed, actions=actions)`.
    `seed` is None for a reset without one, and where no episode is needed.
    """

    kind: str
    severity: Severity
    seen: str
    seed: int | None = None
    actions: list[PyTree] = dataclasses.field(default_factory=list, repr=False)
    before: list[tuple[int | None, list[PyTree]]] = dataclasses.field(default_factory=list, repr=False)

    @property
    def why(self) -> str:
        """Why it hurts."""
        return KINDS[self.kind].why

    @property
    def mend(self) -> str:
        """How to mend it."""
        return KINDS[self.kind].mend

    @property
    def message(self) -> str:
        """What was seen, why it hurts and how to mend it."""
        return f"{self.seen} {self.why} {self.mend}"

    @property
    def reproduce(self) -> str:
        """The seeds and actions in words, long lists cut short; empty where no episode is needed."""
        if self.seed is None and not self.actions and not self.before:
            return ""
        return "; then ".join(_episode_in_words(*episode) for episode in (*self.before, (self.seed, self.actions)))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data."""
        names = ("kind", "severity", "message", "seen", "why", "mend", "reproduce", "seed", "actions", "before")
        return {name: _plain(getattr(self, name)) for name in names}

    def __str__(self) -> str:
        parts = {"Seen": self.seen, "Hurts": self.why, "Mend": self.mend, "Replay": self.reproduce}
        lines = [f"{self.severity}: {self.kind}"]
        for label, text in parts.items():
            for number, line in enumerate(text.splitlines()):
                indent = f"  {label if number == 0 else '':<8}"
                lines += textwrap.wrap(
                    line, _WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent), break_long_words=False
                )
        return "\n".join(lines)


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The result of `ww.check`. Print it to read it."""

    name: str
    findings: list[Finding]  # the most severe first
    traits: list[str]
    agents: list[str]  # those that fit
    reward_range: tuple[float, float] | None
    return_range: tuple[float, float] | None  # of one agent's whole episodes
    steps: int  # played by the checker
    steps_per_second: float | None  # of a compiled batch, or else of one instance
    compile_seconds: float | None
    compilation: str = ""  # whether a Python environment compiles, and with what gain, if that was tried

    @property
    def faults(self) -> list[Finding]:
        """The errors and warnings."""
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def ok(self) -> bool:
        """Whether there is no error and no warning."""
        return not self.faults

    @property
    def complete(self) -> bool:
        """Whether every check had the time that it needed."""
        return not any(finding.kind == "unchecked" and OUT_OF_TIME in finding.seen for finding in self.findings)

    def assert_ok(self) -> None:
        """For a test: raise an AssertionError that holds the report, unless it is `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data."""
        return {"ok": self.ok, "complete": self.complete} | _plain(vars(self))

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def _facts(self) -> dict[str, str]:
        compiled = "" if self.compile_seconds is None else f" in a batch, after {self.compile_seconds:.1f} s to compile"
        facts = {
            "Traits": ", ".join(self.traits),
            "Agents": ", ".join(self.agents) or ("none fits" if self.steps else ""),
            "Reward": self.reward_range and "{:.4g} to {:.4g}".format(*self.reward_range),
            "Return": self.return_range and "{:.4g} to {:.4g}".format(*self.return_range),
            "Speed": self.steps_per_second and f"{self.steps_per_second:,.0f} steps/s{compiled}",
            "Compile": self.compilation,
        }
        return {label: str(text) for label, text in facts.items() if text}

    def __str__(self) -> str:
        head = "\n".join([self.name, *(f"  {label:<8}{text}" for label, text in self._facts().items())])
        return "\n\n".join([head, *map(str, self.findings), self._verdict()])

    def __repr__(self) -> str:
        sound = "ok" if self.complete else "incomplete"
        return f"<Report on {self.name}: {', '.join(finding.kind for finding in self.faults) or sound}>"

    def _repr_html_(self) -> str:
        def shown(finding: Finding) -> list[Html]:
            parts = {"Seen": finding.seen, "Hurts": finding.why, "Mend": finding.mend, "Replay": finding.reproduce}
            told = {label: tag("pre", text) if "\n" in text else text for label, text in parts.items() if text}
            return [tag("h2", f"{finding.severity}: {finding.kind}"), pages.facts(told)]

        lead = tag("p.lead", f"{self.name}: {self._verdict()}")
        return pages.fragment(lead, pages.facts(self._facts()), map(shown, self.findings))

    def _verdict(self) -> str:
        counts = {name: sum(f.severity == name for f in self.findings) for name in ("error", "warning")}
        found = " and ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in counts.items() if n)
        if not self.complete:
            return f"Incomplete: time ran out after {self.steps:,} steps, with {found or 'no fault'} found so far."
        return f"{found or 'No fault'} found in {self.steps:,} steps."


def _episode_in_words(seed: int | None, actions: list[PyTree]) -> str:
    start = "reset()" if seed is None else f"reset(seed={seed})"
    shown = [json.dumps(_plain(action, digits=3)) for action in actions]
    if len(set(shown)) == 1 and len(shown) > 1:
        return f"{start}, and the action {shown[0]:.80} {len(shown):,} times"
    listed = textwrap.shorten(", ".join(shown[:_ACTIONS_SHOWN]), 120, placeholder=" ...")
    more = f" ({len(shown):,} in all: see .actions, or --json)" if listed != ", ".join(shown) else ""
    return f"{start}, and the actions {listed}{more}" if shown else start


def _plain(value: Any, digits: int | None = None) -> Any:
    if isinstance(value, Finding):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(part, digits) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part, digits) for part in value]
    if isinstance(value, float):
        return None if not math.isfinite(value) else round(value, digits) if digits else value
    return value if isinstance(value, int | str | None) else repr(value)
