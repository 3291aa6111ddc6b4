"""`ww.check`: which checks run, and in what order."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from worldwright.checker import _compiled
from worldwright.checker.checks import (
    effects,
    endings,
    games,
    goals,
    indexing,
    masks,
    memory,
    observations,
    own,
    repeats,
    rewards,
    tracing,
)
from worldwright.checker.collect import collect_episodes, play_randomly, record_statistics
from worldwright.checker.context import AbortCheck, CheckContext
from worldwright.checker.episode import Episode
from worldwright.checker.instances import adapt, build_instance, record_traits, run_checks
from worldwright.checker.report import KINDS, OUT_OF_TIME, Report
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_COMPILE
from worldwright.core.env import Env
from worldwright.core.errors import UsageError, suggest
from worldwright.core.pytree import with_jax_arrays
from worldwright.core.stateful import authored
from worldwright.core.values import positive_number, whole_number
from worldwright.sources.adapters import adapted
from worldwright.sources.source import resolve

Check = Callable[[CheckContext, Runner, list[Episode]], None]
_FOR_EVERY_STYLE: dict[str, Check] = {
    "rewards": rewards.check_rewards,
    "goals": goals.check_goals,
    "repeating from a seed": repeats.check_determinism,
    "endings": endings.check_endings,
    "variety between seeds": repeats.check_seed_variety,
    "masks": masks.check_masks,
    "the game's rules": games.check_game,
}
_BY_COMPARISON: dict[str, Check] = {
    "dead actions": effects.check_dead_actions,
    "lag": effects.check_lag,
    "memory": memory.check_memory,
}
_ON_NEW_INSTANCES: dict[str, Check] = {
    "shared generators": repeats.check_shared_rngs,
    "shared state": repeats.check_isolation,
    "render": repeats.check_rendering,
    "restarting": endings.check_restarting,
}
_COMPILED: dict[str, Check] = {
    "steps after the end": _compiled.check_after_the_end,
    "render": _compiled.check_picture,
    "indexing": indexing.check_indexing,
    "batching": _compiled.check_batch,
}


def check(
    env: Any,
    seed: int = 0,
    *,
    ignore: Collection[str] = (),
    effort: float = 1.0,
    seconds: float = 60.0,
    timeout: float = 10.0,
    compile: bool = False,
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
        compile: also report whether a stateful Python environment compiles, and how much faster it then is.
    """
    ignore = [ignore] if isinstance(ignore, str) else ignore
    if unknown := [kind for kind in ignore if kind not in KINDS]:
        raise UsageError(f"There is no kind of finding {unknown[0]!r}.{suggest(str(unknown[0]), KINDS)}")
    for name, value in (("effort", effort), ("seconds", seconds), ("timeout", timeout)):
        if value != math.inf:
            positive_number(value, name)
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    if (source := resolve(env)).rows or source.batch is not None:
        raise UsageError("A list or a batch is not an environment. Check each environment by itself.")
    context = CheckContext(source, seed=seed, effort=effort, seconds=seconds, timeout=timeout)
    run_checks(context, _check_and_compile if compile else _check_everything)
    if context.cut_short:
        cut = f"{OUT_OF_TIME} while checking {', '.join(context.cut_short)}. Give it more than {seconds:g} seconds."
        context.report("unchecked", cut)
    report = context.final_report(ignore)
    return dataclasses.replace(report, name=str(env)) if isinstance(env, str | Path) else report


def _check_and_compile(context: CheckContext, built: object, env: Any) -> None:
    _check_everything(context, built, env)
    if context.spec.stateful and context.copyable:
        _compiled.try_compiling(context)


def _check_everything(context: CheckContext, built: object, env: Any) -> None:
    if not context.spec.stateful:
        _check_compiled(context, env)
        return
    if context.copyable and authored(another := build_instance(context)) is authored(built):
        context.copyable = False
    elif context.copyable:
        Runner(context, adapt(context, another)).close()
    with contextlib.closing(Runner(context, env)) as runner:
        for agent_id in runner.possible_agents:
            runner.spaces(agent_id)
        record_traits(context, env)
        episodes = _check_by_playing(context, runner)
        if not context.copyable:
            context.report("unchecked", "There was only one instance, so leaks, sharing and render were not checked.")
        elif not context.found("seed-ignored"):
            _run_each(context, runner, episodes, _ON_NEW_INSTANCES)
        if context.spec.indexed:
            play_randomly(context, Runner(context, adapted(built, indexed=True)), 4000)


def _check_compiled(context: CheckContext, env: Env) -> None:
    tracing.check_contract(context, env)
    tracing.check_names(context, env)
    env = with_jax_arrays(env)
    record_traits(context, env)
    with context.reporting_errors("unchecked"):
        tracing.check_traces(context, env)
        tracing.check_retracing(context, env, adapt(context, build_instance(context)))
    context.factory = _compiled.stateful_factory(context, env)
    context.effort /= 2  # a compiled step of one row is slow, and there is less to look for
    runner = Runner(context, context.factory(), SLOW_COMPILE)  # kernels compile at their first call
    _run_each(context, runner, _check_by_playing(context, runner), _COMPILED)


def _check_by_playing(context: CheckContext, runner: Runner) -> list[Episode]:
    """Run the checks that every style shares, and return the episodes that they were based on."""
    episodes = collect_episodes(context, runner)
    if all(episode.error and len(episode) <= 1 for episode in episodes):
        raise AbortCheck
    record_statistics(context, runner, episodes)
    observations.check_variation(context, runner, episodes)
    observations.check_views(context, episodes)
    _run_each(context, runner, episodes, _FOR_EVERY_STYLE)
    if context.found("seed-ignored"):
        context.report("unchecked", "Episodes do not repeat, so the checks that compare two were left out.")
    else:
        _run_each(context, runner, episodes, _BY_COMPARISON)
    context.subject = "actions out of bounds"
    effects.play_out_of_bounds(context, runner)
    _run_each(context, runner, episodes, {"its own faults": own.check_own})
    return episodes


def _run_each(context: CheckContext, runner: Runner, episodes: list[Episode], checks: dict[str, Check]) -> None:
    for context.subject, one in checks.items():
        with context.reporting_errors("unchecked"):
            one(context, runner, episodes)
