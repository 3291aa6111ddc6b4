"""Whether a seed and some actions always give the same episode, and what gets in the way."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from worldwright.checker.generators import GENERATORS, common_data, own_generators, state_of
from worldwright.checker.player import Player
from worldwright.checker.policies import drawing, held, replaying, uniform
from worldwright.checker.session import Session, Stop, when
from worldwright.checker.subject import fresh
from worldwright.checker.trials import Difference, Trial, first_difference
from worldwright.checker.values import snapshot
from worldwright.core.stateful import authored, reseed

_LONGEST_REPLAY = 1000
_MOST_REPLAYS = 80
_SEEDS_COMPARED = 12
_BY_CHANCE = 1e-6
_QUIET_MODES = ("rgb_array", "ansi")


def replay(player: Player, trial: Trial, limit: int = _LONGEST_REPLAY, **options: Any) -> Trial:
    return player.play(trial.seed, replaying(trial.script), min(limit, len(trial)), **options)


def check_repeats(session: Session, used: Player, trials: list[Trial]) -> None:
    """Replay the used instance's episodes on new ones."""
    session.allow(3000, 0.12)
    with_zero = [used.play(0, drawing(uniform, session.rng), 50)]  # `if seed:` misses this one
    sound = [trial for trial in trials[:4] + trials[:3:-1][:8] if not trial.error]
    rest = [trials[i] for i in session.rng.permutation(len(trials))[:_MOST_REPLAYS] if not trials[i].error]
    for trial in dict.fromkeys(with_zero + sound + rest):
        if not session.may_go_on:
            return
        with fresh(session) if session.copyable else contextlib.nullcontext(used) as new:
            again = replay(new, trial, _LONGEST_REPLAY // 2)
        if difference := first_difference(trial, again):
            session.leaks = True
            _explain(session, used, trial, again, difference)
            return


def _explain(session: Session, used: Player, trial: Trial, again: Trial, difference: Difference) -> None:
    """Find why `trial`, from the used instance, differs from its replay on a new one."""
    session.allow(6000, 0.1)
    limit, found = difference.step + 20, f"{when(difference.step)}, {difference.what}"
    twice = f"Two episodes with the seed {trial.seed} and the same actions differ"
    if not session.copyable:
        session.report(
            "seed-ignored", f"{twice}, by chance or by what the first left behind: {found}.", trial, difference.step
        )
        return
    with fresh(session) as first, fresh(session) as second:
        common = common_data(first.env, second.env)
        before = _states(common)
        replays = [replay(first, trial, limit), replay(second, trial, limit)]
        after = _states(common_data(first.env, second.env))
    altered = [name for name in before if before[name] != after.get(name)]
    for _ in range(4):  # a coin may well fall the same way twice
        with fresh(session) as new:
            replays.append(replay(new, trial, limit))
    if shared := [name for name in altered if isinstance(common[name], GENERATORS)]:
        session.report("global-rng", f"Every instance draws from one generator, {shared[0]}.", trial)
    if any(first_difference(again, other) for other in replays):
        session.report("seed-ignored", f"{twice}, even on new instances: {found}.", trial, difference.step)
    elif unseeded := _unseeded_generator(session, again, limit):
        session.report(
            "seed-ignored",
            f"{twice}: {found}. It draws from {unseeded} before or without seeding it.",
            trial,
            difference.step,
            history=1,
        )
    else:
        kind = "bad-action-mask" if difference.mask_alone else "reset-leak"
        declared = getattr(authored(used.env), "outlives_episode", False)
        seen = f"A used instance differs from a new one, given the same seed and actions: {found}."
        for reported in dict.fromkeys([kind, "reset-leak"]):
            session.report(
                reported,
                seen,
                trial,
                difference.step,
                history=_history_needed(session, trial, again, limit),
                severity="note" if declared else None,
            )
    if data := [name for name in altered if name not in shared]:
        seen = (
            f"Playing one instance changes {data[0]}, which all instances share, and episodes do not repeat: {found}."
        )
        session.report("shared-instance-state", seen, trial, difference.step, history=1)


def _states(data: dict[str, Any]) -> dict[str, Any]:
    return {name: state_of(value) if isinstance(value, GENERATORS) else snapshot(value) for name, value in data.items()}


def _unseeded_generator(session: Session, reference: Trial, limit: int) -> str | None:
    """The name of a generator whose state before the reset changes the episode."""
    with fresh(session) as new:
        replay(new, reference, 0)
        names = list(own_generators(new.env))
    for name, attempt in [(name, attempt) for name in names[:8] for attempt in range(4)]:
        differing = []
        for scrambled in (False, True):
            with fresh(session) as new:
                if name not in own_generators(new.env):  # the first reset makes it
                    replay(new, reference, 0)
                if scrambled and name in (generators := own_generators(new.env)):
                    reseed(generators[name], [session.new_seed(), attempt])
                differing.append(replay(new, reference, limit))
        if first_difference(differing[0], differing[1]):
            return name
    return None


def _history_needed(session: Session, trial: Trial, clean: Trial, limit: int) -> int:
    """How many of the episodes before `trial` it takes to show the leak."""
    earlier = [trial]
    while (previous := earlier[0].previous) is not None:
        earlier.insert(0, previous)
    count = 1
    while count < len(earlier) - 1 and session.may_go_on:
        with fresh(session) as new:
            for episode in earlier[-count - 1 : -1]:
                replay(new, episode, len(episode))
            if first_difference(clean, replay(new, trial, limit)):
                return count
        count *= 4
    return len(earlier)


def check_common_generators(session: Session, used: Player, trials: list[Trial]) -> None:
    """A generator in a module or on a class is process-wide, even if each reset seeds it."""
    session.allow(1000, 0.03)
    with fresh(session) as first, fresh(session) as second:
        replay(second, trials[0], 0)
        before = {n: state_of(g) for n, g in common_data(first.env, second.env).items() if isinstance(g, GENERATORS)}
        trial = replay(first, trials[-1], 300)
        for name, generator in common_data(first.env, second.env).items():
            if name in before and state_of(generator) != before[name]:
                session.report("global-rng", f"Every instance draws from or reseeds one generator, {name}.", trial)


def check_neighbours(session: Session, used: Player, trials: list[Trial]) -> None:
    """Build, reset, step and close other instances between the steps of an episode."""

    def disturbance(player: Player, stack: contextlib.ExitStack) -> Callable[[], None]:
        neighbour, calls = stack.enter_context(fresh(session)), iter(range(10**9))
        policy = drawing(held, session.rng)

        def disturb() -> None:
            if (call := next(calls)) == 5:
                with fresh(session) as passing:
                    passing.play(session.new_seed(), policy, 30)
            if call < 10 or call % 10 == 0:
                neighbour.play(session.new_seed(), policy, 3)

        return disturb

    if not session.uses_globals:  # that is reported already, and is sure to couple instances
        session.allow(1500, 0.08)
        _compare_disturbed(
            session, trials, disturbance, "shared-instance-state", "another instance is used between its steps"
        )


def check_rendering(session: Session, used: Player, trials: list[Trial]) -> None:
    def disturbance(player: Player, stack: contextlib.ExitStack) -> Callable[[], None]:
        inner = getattr(player.env, "unwrapped", player.env)
        chosen = getattr(inner, "render_mode", None)
        offered = [mode for mode in _QUIET_MODES if mode in getattr(player.env, "metadata", {}).get("render_modes", ())]
        if chosen == "human" or not (chosen or offered):
            raise Stop
        inner.render_mode = mode = chosen or offered[0]

        def render() -> Any:
            try:
                return player.env.render()
            except Exception as error:
                if chosen and not isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
                    raise
                return error

        def disturb() -> None:
            if isinstance(frame := player.call("render", render), Exception):
                session.report("unchecked", f"render was not checked, since it gave: {frame!s:.200}")
                raise Stop
            is_picture = np.ndim(frame) == 3 and np.shape(frame)[2] in (3, 4) and np.asarray(frame).dtype == np.uint8
            if mode == "rgb_array" and not is_picture:
                got = f"{frame.dtype}{list(frame.shape)}" if isinstance(frame, np.ndarray) else f"{frame!r:.80}"
                player.fault(
                    "bad-render", f"render gave {got}, not an RGB picture.", severity="note" if frame is None else None
                )

        return disturb

    session.allow(800, 0.05)
    _compare_disturbed(session, trials, disturbance, "render-side-effect", "render is called between its steps")


def _compare_disturbed(
    session: Session,
    trials: list[Trial],
    disturbance: Callable[[Player, contextlib.ExitStack], Callable[[], None]],
    kind: str,
    cause: str,
) -> None:
    for trial in [trial for trial in trials if not trial.error][:12]:

        def two_episodes(disturbed: bool, trial: Trial = trial) -> list[Trial]:
            """The second has no seed, and so shows a generator that was moved on."""
            with fresh(session) as player, contextlib.ExitStack() as stack:
                between = disturbance(player, stack) if disturbed else None
                first = replay(player, trial, 150, between=between)
                return [first, player.play(None, replaying(trial.script), min(10, len(trial)), between=between)]

        if not session.may_go_on or (disturbed := two_episodes(True))[0].error:
            return
        for number, (calm, other) in enumerate(zip(two_episodes(False), disturbed, strict=True)):
            # An episode without a seed need not repeat even when left alone.
            if (difference := first_difference(calm, other)) and not any(
                first_difference(calm, two_episodes(False)[number]) for _ in range(8 if number else 1)
            ):
                if not session.in_time:  # the first episodes were cut short unequally, so the second ones differ
                    return
                seen = f"An episode goes otherwise when {cause}: {when(difference.step)}, {difference.what}."
                session.report(kind, seen, other, difference.step)
                return


def check_variety(session: Session, player: Player, trials: list[Trial]) -> None:
    """Different seeds should give different episodes, and so should resets without a seed."""
    session.allow(5000, 0.08)
    model = max(trials[:8], key=lambda trial: len(trial) * (not trial.error))
    policy, limit = replaying(model.script), min(len(model), 100)
    starts = {tuple(t.table[:1].tobytes() for t in trial.tracks.values()) for trial in trials if not trial.error}
    if len(starts) == 1 and len(trials) > 3:
        session.report("fixed-start", f"All {len(trials):,} seeds gave the same first observation.")
    seeded = [player.play(session.new_seed(), policy, limit) for _ in range(_SEEDS_COMPARED)]
    if any(trial.error for trial in seeded) or not session.in_time:
        return
    alike = max(sum(not first_difference(one, other) for other in seeded) for one in seeded[:3])
    if alike == len(seeded):
        _check_fixed_stream(session, player, seeded[0])
        return
    needed = max(4, math.ceil(math.log(_BY_CHANCE) / math.log((alike + 1) / (len(seeded) + 1))))
    with fresh(session) if session.copyable else contextlib.nullcontext(player) as never_seeded:
        for subject in (player, never_seeded):
            subject.play(None, policy, limit)
            first = subject.play(None, policy, limit)
            later = (subject.play(None, policy, limit) for _ in range(needed))
            if all(not trial.error and not first_difference(first, trial) for trial in later) and session.in_time:
                seen = f"Episodes differ by seed, yet {needed + 1} resets without a seed all gave the same one."
                session.report("constant-reseed", seen, first)


def _check_fixed_stream(session: Session, player: Player, trial: Trial) -> None:
    """All seeds give one episode. That is a fault if its steps draw from a generator that reset always rewinds."""

    def states(seed: int | None, steps: int) -> dict[str, Any]:
        player.play(seed, trial.policy, steps)
        return _states(own_generators(player.env))

    start, other_seed, unseeded, end = states(1, 0), states(2, 0), states(None, 0), states(1, len(trial))
    for name, state in start.items():
        if state == other_seed.get(name) == unseeded.get(name) and state != end.get(name, state):
            seen = f"Its steps draw from {name}, which every reset puts back to the same state, whatever the seed."
            for kind in ("constant-reseed", "seed-ignored"):
                session.report(kind, seen, trial)
