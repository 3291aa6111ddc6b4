"""Runs the environment's own checks."""

from worldwright.checker.checks.tracing import guarded
from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode
from worldwright.checker.report import KINDS, Finding
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_COMPILE
from worldwright.core.errors import suggest
from worldwright.core.hooks import hook


def check_own(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """`find_faults(seed)` yields a dict for each fault: `kind`, `seen`, and any other field of a Finding."""
    if find_faults := hook(runner.env, "find_faults"):
        with guarded(context, "find_faults", "raises", 2 * SLOW_COMPILE):
            for fault in find_faults(context.new_seed()):
                if (kind := fault["kind"]) not in KINDS:
                    near = suggest(kind, KINDS)
                    raise ValueError(f"there is no kind of finding {kind!r}.{near} 'task-fault' fits any.")
                context.add(Finding(**{"severity": KINDS[kind].severity, **fault}))
