"""`ww.check`: which checks run, and in what order."""

import contextlib
import math
from collections.abc import Callable, Collection
from typing import Any

from worldwright.checker import _compiled
from worldwright.checker._running import contained, run_checks
from worldwright.checker.checks import effects, repeats, tracing
from worldwright.checker.checks.endings import check_endings
from worldwright.checker.checks.games import check_game
from worldwright.checker.checks.goals import check_goals
from worldwright.checker.checks.masks import check_masks
from worldwright.checker.checks.observations import check_variation
from worldwright.checker.checks.own import check_own
from worldwright.checker.kinds import KINDS
from worldwright.checker.player import Player
from worldwright.checker.report import Report
from worldwright.checker.session import Session, Stop
from worldwright.checker.subject import construct, describe, player_of, task_of
from worldwright.checker.survey import glance, summarise, survey
from worldwright.checker.trials import Trial
from worldwright.core.env import Env
from worldwright.core.errors import UsageError, suggest
from worldwright.core.stateful import authored
from worldwright.core.values import positive_number, whole_number
from worldwright.sources.requirements import Task
from worldwright.traits.adapter import TraitsAdapter, has_both_views

Check = Callable[[Session, Player, list[Trial]], None]


def check(
    env: Any,
    seed: int = 0,
    *,
    ignore: Collection[str] = (),
    effort: float = 1.0,
    seconds: float = 60.0,
    timeout: float = 10.0,
) -> Report:
    """Look for the faults that raise nothing and spoil training, and for plain mistakes too.

    In a test, write `ww.check(MyEnv).assert_ok()`.

    Args:
        env: an environment in any style, a function that builds one, or anything that `ww.make` takes. An
            instance is copied, and left as it was.
        seed: the same seed plays the same episodes.
        ignore: kinds of finding to leave out.
        effort: scales the number of steps played, which at 1 is about 25,000.
        seconds: roughly the most time to spend playing. Only a slow environment uses it all.
        timeout: a step that takes longer than this many seconds has hung. Building gets three times as long,
            and compiling nine.
    """
    ignore = [ignore] if isinstance(ignore, str) else ignore
    if unknown := [kind for kind in ignore if kind not in KINDS]:
        raise UsageError(f"There is no kind of finding {unknown[0]!r}.{suggest(str(unknown[0]), KINDS)}")
    for name, value in (("effort", effort), ("seconds", seconds), ("timeout", timeout)):
        if value != math.inf:
            positive_number(value, name)
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    return run_checks(env, _check_everything, ignore, seed, effort, seconds, timeout)


def _check_everything(session: Session, built: Any) -> None:
    if isinstance(built, Env):
        _check_compiled(session, built)
        return
    if session.copyable and authored(another := construct(session)) is authored(built):
        session.copyable = False
    elif session.copyable:
        player_of(session, another).close()
    with contextlib.closing(player_of(session, built)) as player:
        describe(session, task_of(player))
        trials = _check_by_playing(session, player)
        if not session.copyable:
            session.report("unchecked", "There was only one instance, so leaks, sharing and render were not checked.")
        elif not session.found("seed-ignored"):
            _each(
                session,
                player,
                trials,
                repeats.check_common_generators,
                repeats.check_neighbours,
                repeats.check_rendering,
            )
        if isinstance(player.env, TraitsAdapter) and has_both_views(own := authored(player.env)):
            indexed = Player(session, TraitsAdapter(own, indexed=True))
            session.as_actions = indexed.as_actions
            glance(session, indexed, 4000)


def _check_compiled(session: Session, env: Env) -> None:
    tracing.check_contract(session, env)
    tracing.check_names(session, env)
    describe(session, Task(env.observation_space, env.action_space, env.groups, env))
    with contained(session, "unchecked"):
        tracing.check_traces(session, env)
        tracing.check_retracing(session, env, construct(session))
    session.factory = _compiled.playable(session, env)
    session.effort /= 2  # a compiled step of one row is slow, and there is less to look for
    player = Player(session, session.factory(), tracing.SLOW_COMPILE)  # kernels compile at their first call
    trials = _check_by_playing(session, player)
    _each(session, player, trials, _compiled.check_after_the_end, _compiled.check_picture, _compiled.check_batch)


def _check_by_playing(session: Session, player: Player) -> list[Trial]:
    """The checks that every style shares."""
    session.as_actions = player.as_actions
    trials = survey(session, player)
    if all(trial.error and len(trial) <= 1 for trial in trials):
        raise Stop
    summarise(session, player, trials)
    check_variation(session, player, trials)
    _each(
        session,
        player,
        trials,
        check_goals,
        repeats.check_repeats,
        check_endings,
        repeats.check_variety,
        check_masks,
        check_game,
    )
    if session.found("seed-ignored"):
        session.report("unchecked", "Episodes do not repeat, so the checks that compare two were left out.")
    else:
        _each(session, player, trials, effects.check_dead_actions, effects.check_lag)
    effects.check_wild_actions(session, player)
    _each(session, player, trials, check_own)
    return trials


def _each(session: Session, player: Player, trials: list[Trial], *checks: Check) -> None:
    for one in checks:
        with contained(session, "unchecked"):
            one(session, player, trials)
