"""The cheap checks that `ww.train` runs first."""

import contextlib
import math
import warnings
from typing import Any

from worldwright.checker.checks import memory, tracing
from worldwright.checker.collect import play_randomly
from worldwright.checker.context import CheckContext
from worldwright.checker.instances import run_checks
from worldwright.checker.runner import Runner
from worldwright.core.errors import RunError
from worldwright.sources.source import Source

_LEFT_TO_TRAINING = (
    *("raises", "bad-space", "bad-reset", "bad-step", "obs-shape", "obs-nonfinite", "reward-nonfinite"),
    *("not-jittable", "state-drift", "agent-keys-missing"),
    *("obs-dtype", "dtype-drift", "obs-aliased", "info-aliased", "action-mutated"),  # a hosted batch copies and casts
)


def needs_memory(source: Source) -> bool:
    """Whether random play shows that the history foretells what one observation cannot. It reads no clock."""

    def checks(context: CheckContext, built: object, env: Any) -> None:
        with contextlib.closing(Runner(context, env)) as runner:
            memory.check_memory_alone(context, runner)

    run_checks(
        context := CheckContext(source.first.copied(), seed=0, effort=1.0, seconds=math.inf, timeout=60.0), checks
    )
    return any(finding.kind == "needs-memory" for finding in context.final_report(()).findings)


def check_briefly(source: Source, in_process: bool = True) -> None:
    """Trace a `ww.Env` without compiling it, or play a Python environment for a moment if `in_process`.

    Faults become warnings, since training may succeed in spite of them. Those that training itself raises at once
    are left to it.
    """
    if source.batch is not None:
        return

    def checks(context: CheckContext, built: object, env: Any) -> None:
        if not context.spec.stateful:
            tracing.check_names(context, env)
            tracing.check_traces(context, env, thorough=False)
            return
        with contextlib.closing(Runner(context, env)) as runner:
            if in_process:
                play_randomly(context, runner, 200)

    run_checks(context := CheckContext(source.first, seed=0, effort=1.0, seconds=0.25, timeout=60.0), checks)
    report = context.final_report(_LEFT_TO_TRAINING)
    for finding in report.faults:
        advice = "`worldwright check` (ww.check) looks further; --no-check (check=False) skips this."
        if finding.kind == "hangs":
            raise RunError(f"{report.name} hangs. {finding.seen}\n{advice}")
        warnings.warn(f"{report.name} has a fault.\n{finding}\n{advice}", stacklevel=3)
