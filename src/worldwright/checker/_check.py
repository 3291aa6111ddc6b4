"""`ww.check`: which checks run, and in what order."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.batching._batch import factory_of, one_of, whole_number
from worldwright.batching._protocol import Batch
from worldwright.checker import _compiled, _effects, _repeats, _tracing
from worldwright.checker._endings import check_endings
from worldwright.checker._generators import globals_restored
from worldwright.checker._goals import check_goals
from worldwright.checker._kinds import KINDS
from worldwright.checker._masks import check_masks
from worldwright.checker._observations import check_variation
from worldwright.checker._player import Player
from worldwright.checker._report import Report
from worldwright.checker._session import Session, Stop, described, place_in
from worldwright.checker._subject import construct, describe, player_of, task_of
from worldwright.checker._survey import glance, summarise, survey
from worldwright.checker._trials import Trial
from worldwright.core._env import Env
from worldwright.core._errors import RunError, UsageError, suggest
from worldwright.core._requirements import Task
from worldwright.core._stateful import authored
from worldwright.traits._adapter import TraitsAdapter, has_both_views

Check = Callable[[Session, Player, list[Trial]], None]
_LEFT_TO_TRAINING = (
    *("raises", "bad-space", "bad-reset", "bad-step", "obs-shape", "obs-nonfinite", "reward-nonfinite"),
    *("not-jittable", "state-drift", "agent-keys-missing"),
    *("obs-dtype", "dtype-drift", "obs-aliased", "info-aliased", "action-mutated"),  # a hosted batch copies and casts
)
_FACTS = ("reward_range", "return_range", "steps_per_second", "compile_seconds")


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
        if not isinstance(value, int | float) or not value > 0:
            raise UsageError(f"{name} must be a positive number, but is {value!r}.")
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    return _run(env, _check_everything, ignore, seed, effort, seconds, timeout)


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
            _tracing.check_traces(session, built, thorough=False)
        elif in_process:
            with contextlib.closing(player_of(session, built)) as player:
                session.as_actions = player.as_actions
                glance(session, player, 200)

    report = _run(source, checks, _LEFT_TO_TRAINING, 0, 1.0, 0.25, 60.0)
    for finding in report.faults:
        advice = "`worldwright check` (ww.check) looks further; --no-check (check=False) skips this."
        if finding.kind == "hangs":
            raise RunError(f"{report.name} hangs. {finding.seen}\n{advice}")
        warnings.warn(f"{report.name} has a fault.\n{finding}\n{advice}", stacklevel=3)


def _run(
    env: Any, checks: Callable[[Session, Any], None], ignore: Collection[str], seed: int, *limits: float
) -> Report:
    """Build `env` and run `checks` on it, under the watch, leaving no trace."""
    session = Session(functools.partial(_build, factory_of(env)), seed, *limits)

    def work() -> None:
        with _contained(session, "raises"), np.errstate(all="ignore"):
            if not isinstance(env, str | Path | type | Env) and hasattr(env, "step") and not _can_copy(env):
                session.factory, session.copyable = lambda: env, False
            built = construct(session, first=True)
            session.facts["name"] = type(authored(built)).__name__
            checks(session, built)

    with globals_restored(), warnings.catch_warnings(action="ignore"):
        if hang := session.watch.run(work):
            session.report("hangs", f"{hang[0]} did not return in time.{place_in(hang[1])}", session.trial)
    facts = session.facts
    name = str(env) if isinstance(env, str | Path) else facts.get("name", getattr(env, "__name__", "The environment"))
    lists = facts.get("traits", []), facts.get("agents", [])
    return Report(
        name, session.findings(ignore), *lists, steps=session.steps, **{key: facts.get(key) for key in _FACTS}
    )


def _build(factory: Callable[[], Any]) -> Any:
    built = factory()
    return one_of(built) if hasattr(built, "step") and not isinstance(built, type) else built


def _can_copy(env: Any) -> bool:
    try:
        copy.deepcopy(env)
    except Exception:
        return False
    return True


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
                _repeats.check_common_generators,
                _repeats.check_neighbours,
                _repeats.check_rendering,
            )
        if isinstance(player.env, TraitsAdapter) and has_both_views(own := authored(player.env)):
            indexed = Player(session, TraitsAdapter(own, indexed=True))
            session.as_actions = indexed.as_actions
            glance(session, indexed, 4000)


def _check_compiled(session: Session, env: Env) -> None:
    _tracing.check_contract(session, env)
    describe(session, Task(env.observation_space, env.action_space, env.groups, env))
    _tracing.check_traces(session, env)
    _tracing.check_retracing(session, env, construct(session))
    programs = _compiled.Programs(session, env)
    session.factory = functools.partial(_compiled.playable, programs)
    session.effort /= 2  # a compiled step of one row is slow, and there is less to look for
    player = Player(session, session.factory())
    trials = _check_by_playing(session, player)
    _each(session, player, trials, _compiled.check_after_the_end, _compiled.check_picture, _compiled.check_batch)


def _check_by_playing(session: Session, player: Player) -> list[Trial]:
    """The checks that every style shares."""
    session.as_actions = player.as_actions
    trials = survey(session, player)
    if all(trial.error and len(trial) <= 1 for trial in trials):
        raise Stop
    summarise(session, player, trials)
    check_variation(session, trials)
    _each(
        session, player, trials, check_goals, _repeats.check_repeats, check_endings, _repeats.check_variety, check_masks
    )
    if session.found("seed-ignored"):
        session.report("unchecked", "Episodes do not repeat, so the checks that compare two were left out.")
    else:
        _each(session, player, trials, _effects.check_dead_actions, _effects.check_lag)
    _effects.check_wild_actions(session, player)
    return trials


def _each(session: Session, player: Player, trials: list[Trial], *checks: Check) -> None:
    for one in checks:
        with _contained(session, "unchecked"):
            one(session, player, trials)


@contextlib.contextmanager
def _contained(session: Session, kind: str) -> Iterator[None]:
    """An environment can raise from anywhere, a property or a comparison included."""
    try:
        yield
    except Stop:
        pass
    except Exception as error:
        if isinstance(error, UsageError) and not session.steps:
            raise
        session.report(kind, f"A check was stopped by {described(error)}", session.trial)
