"""The cheap checks that `ww.train` runs first."""

import contextlib
import warnings
from typing import Any

from worldwright.batching.protocol import Batch
from worldwright.checker._running import run_checks
from worldwright.checker.checks import tracing
from worldwright.checker.session import Session
from worldwright.checker.subject import player_of
from worldwright.checker.survey import glance
from worldwright.core.env import Env
from worldwright.core.errors import RunError

_LEFT_TO_TRAINING = (
    *("raises", "bad-space", "bad-reset", "bad-step", "obs-shape", "obs-nonfinite", "reward-nonfinite"),
    *("not-jittable", "state-drift", "agent-keys-missing"),
    *("obs-dtype", "dtype-drift", "obs-aliased", "info-aliased", "action-mutated"),  # a hosted batch copies and casts
)


def check_briefly(env: Any, in_process: bool = True) -> None:
    """The cheap checks, before training: they compile nothing, and play a Python environment for a moment.

    Faults become warnings, since training may succeed in spite of them. Those that training itself meets at once
    are left to it. Without `in_process`, Python environments are not stepped.
    """
    source = env[0] if isinstance(env, list | tuple) and env else env
    if isinstance(source, Batch) and not isinstance(source, type):
        return

    def checks(session: Session, built: Any) -> None:
        if isinstance(built, Env):
            tracing.check_names(session, built)
            tracing.check_traces(session, built, thorough=False)
        elif in_process:
            with contextlib.closing(player_of(session, built)) as player:
                session.as_actions = player.as_actions
                glance(session, player, 200)
        elif callable(close := getattr(built, "close", None)):
            close()

    report = run_checks(source, checks, _LEFT_TO_TRAINING, 0, 1.0, 0.25, 60.0)
    for finding in report.faults:
        advice = "`worldwright check` (ww.check) looks further; --no-check (check=False) skips this."
        if finding.kind == "hangs":
            raise RunError(f"{report.name} hangs. {finding.seen}\n{advice}")
        warnings.warn(f"{report.name} has a fault.\n{finding}\n{advice}", stacklevel=3)
