"""Faults that only the environment knows how to look for."""

from worldwright.checker.checks.tracing import SLOW_COMPILE, guarded
from worldwright.checker.kinds import KINDS
from worldwright.checker.player import Player
from worldwright.checker.report import Finding
from worldwright.checker.session import Session
from worldwright.checker.trials import Trial
from worldwright.core.errors import suggest
from worldwright.core.hooks import hook


def check_own(session: Session, player: Player, trials: list[Trial]) -> None:
    """`find_faults(seed)` yields a dict for each: its `kind`, what was `seen`, and any other field of a Finding."""
    if not (find := player.attribute("find_faults") or hook(player.env, "find_faults")):
        return
    with guarded(session, "find_faults", "raises", 2 * SLOW_COMPILE):
        for fault in find(session.new_seed()):
            if (kind := fault["kind"]) not in KINDS:
                raise ValueError(f"there is no kind of finding {kind!r}.{suggest(kind, KINDS)} 'task-fault' fits any.")
            session.keep(Finding(**{"severity": KINDS[kind].severity, **fault}))
