"""Runs some checks on an environment under the watchdog, and restores the process's state afterwards."""

import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from worldwright.checker.checks.tracing import guarded
from worldwright.checker.context import CheckContext, source_location
from worldwright.checker.instances import adapt, build_instance
from worldwright.checker.report import Report
from worldwright.checker.rngs import global_rngs_restored
from worldwright.core.errors import UsageError
from worldwright.core.stateful import authored
from worldwright.sources.adapters import spec_of

_ONE_AT_A_TIME = threading.Lock()  # checks watch process-wide generators, and several seeds may train at once


def run_checks(
    context: CheckContext, checks: Callable[[CheckContext, object, Any], None], ignore: Collection[str]
) -> Report:
    """Build and inspect an instance, then call `checks(context, the instance as written, the instance adapted)`."""
    source = context.source

    def work() -> None:
        with context.reporting_errors("raises"), np.errstate(all="ignore"):
            try:
                built = build_instance(context, first=True)
            except UsageError:
                if not source.is_instance:
                    raise
                built, context.copyable = source.given, False  # copying it failed
            if not isinstance(source.given, str):
                context.summarize(name=type(authored(built)).__name__)
            env = adapt(context, built)
            with guarded(context, "Reading the spaces", "bad-space"):
                context.spec = spec_of(built)
            checks(context, built, env)

    with _ONE_AT_A_TIME, global_rngs_restored(), warnings.catch_warnings(action="ignore"):
        if hang := context.watchdog.run(work):
            context.report(
                "hangs", f"{hang.call} did not return in time.{source_location(hang.stack)}", context.episode
            )
    return context.final_report(ignore)
