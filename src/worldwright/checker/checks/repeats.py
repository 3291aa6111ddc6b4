"""Whether the same seed and actions always give the same episode, and if not, why."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable

import gymnasium
import numpy as np

from worldwright.checker.context import AbortCheck, CheckContext, when
from worldwright.checker.episode import Difference, Episode, first_difference
from worldwright.checker.instances import fresh_runner
from worldwright.checker.policies import replaying, sampling, sticky, uniform
from worldwright.checker.rngs import Rng, generators_of, shared_data, states_of
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_START
from worldwright.core.stateful import authored, reseed

_LONGEST_REPLAY = 500
_MOST_REPLAYS = 80
_SEEDS_COMPARED = 12
_BY_CHANCE = 1e-6
_WINDOWLESS_MODES = ("rgb_array", "ansi")
Disturbance = Callable[[Runner, contextlib.ExitStack], Callable[[], None]]  # gives what to do before each step


def check_determinism(context: CheckContext, used: Runner, episodes: list[Episode]) -> None:
    """Replay the used instance's episodes on new ones."""
    context.start_budget(3000, 0.12)
    with_zero = [used.play(0, sampling(uniform, context.rng), 50)]  # `if seed:` misses this one
    sound = [episode for episode in episodes[:4] + episodes[:3:-1][:8] if not episode.error]
    rest = [episodes[i] for i in context.rng.permutation(len(episodes))[:_MOST_REPLAYS] if not episodes[i].error]
    for episode in dict.fromkeys(with_zero + sound + rest):
        if not context.within_budget:
            return
        with fresh_runner(context, used) as new:
            again = new.replay(episode, _LONGEST_REPLAY)
        if difference := first_difference(episode, again):
            context.leaks = True
            _diagnose(context, used, episode, again, difference)
            return


def _diagnose(context: CheckContext, used: Runner, episode: Episode, again: Episode, difference: Difference) -> None:
    """Find why `episode`, from the used instance, differs from its replay on a new one."""
    context.start_budget(6000, 0.1)
    limit, found = difference.step + 20, f"{when(difference.step)}, {difference.what}"
    twice = f"Two episodes with the seed {episode.seed} and the same actions differ"
    report = functools.partial(context.report, episode=episode, steps=difference.step)
    if not context.copyable:
        report("seed-ignored", f"{twice}, by chance or by what the first left behind: {found}.")
        return
    with fresh_runner(context) as first, fresh_runner(context) as second:
        common = shared_data(first.env, second.env)
        before = states_of(common)
        replays = [first.replay(episode, limit), second.replay(episode, limit)]
        after = states_of(shared_data(first.env, second.env))
    altered = [name for name in before if before[name] != after.get(name)]
    for _ in range(4):  # two unseeded replays can agree by chance
        with fresh_runner(context) as new:
            replays.append(new.replay(episode, limit))
    if shared := [name for name in altered if isinstance(common[name], Rng)]:
        context.report("global-rng", f"Every instance draws from one generator, {shared[0]}.", episode)
    if any(first_difference(again, other) for other in replays):
        report("seed-ignored", f"{twice}, even on new instances: {found}.")
    elif unseeded := _unseeded_generator(context, again, limit):
        report("seed-ignored", f"{twice}: {found}. It draws from {unseeded} before or without seeding it.", history=1)
    else:
        declared = getattr(authored(used.env), "outlives_episode", False)
        seen = f"A used instance differs from a new one, given the same seed and actions: {found}."
        for kind in ("bad-action-mask", "reset-leak") if difference.mask_alone else ("reset-leak",):
            history = _history_needed(context, episode, again, limit)
            report(kind, seen, history=history, severity="note" if declared else None)
    if data := [name for name in altered if name not in shared]:
        seen = f"Playing one instance changes {data[0]}, which all instances share, and episodes do not repeat"
        report("shared-instance-state", f"{seen}: {found}.", history=1)


def _unseeded_generator(context: CheckContext, reference: Episode, limit: int) -> str | None:
    """The name of a generator whose state before the reset changes the episode."""
    with fresh_runner(context) as new:
        new.replay(reference, 0)
        names = list(generators_of(new.env))
    for name, attempt in itertools.product(names[:8], range(4)):
        differing = []
        for scrambled in (False, True):
            with fresh_runner(context) as new:
                if name not in generators_of(new.env):  # the first reset makes it
                    new.replay(reference, 0)
                if scrambled and name in (generators := generators_of(new.env)):
                    reseed(generators[name], [context.new_seed(), attempt])
                differing.append(new.replay(reference, limit))
        if first_difference(differing[0], differing[1]):
            return name
    return None


def _history_needed(context: CheckContext, episode: Episode, clean: Episode, limit: int) -> int:
    """How many of the episodes before `episode` it takes to show the leak."""
    earlier = [episode]
    while (previous := earlier[0].previous) is not None:
        earlier.insert(0, previous)
    count = 1
    while count < len(earlier) - 1 and context.within_budget:
        with fresh_runner(context) as new:
            for before in earlier[-count - 1 : -1]:
                new.replay(before, len(before))
            if first_difference(clean, new.replay(episode, limit)):
                return count
        count *= 4
    return len(earlier)


def check_shared_rngs(context: CheckContext, used: Runner, episodes: list[Episode]) -> None:
    """Detect a generator in a module or on a class, which all instances share even if each reset seeds it."""
    context.start_budget(1000, 0.03)
    with fresh_runner(context) as first, fresh_runner(context) as second:
        second.replay(episodes[0], 0)
        before = states_of({n: rng for n, rng in shared_data(first.env, second.env).items() if isinstance(rng, Rng)})
        episode = first.replay(episodes[-1], 300)
        after = states_of({n: rng for n, rng in shared_data(first.env, second.env).items() if n in before})
    if changed := [name for name, state in after.items() if state != before[name]]:
        context.report("global-rng", f"Every instance draws from or reseeds one generator, {changed[0]}.", episode)


def check_isolation(context: CheckContext, used: Runner, episodes: list[Episode]) -> None:
    """Detect shared state, by building, playing and closing other instances between the steps of an episode."""

    def disturbance(runner: Runner, stack: contextlib.ExitStack) -> Callable[[], None]:
        neighbour, calls = stack.enter_context(fresh_runner(context)), itertools.count()
        policy = sampling(sticky, context.rng)

        def disturb() -> None:
            if (call := next(calls)) == 5:
                with fresh_runner(context) as passing:
                    passing.play(context.new_seed(), policy, 30)
            if call < 10 or call % 10 == 0:
                neighbour.play(context.new_seed(), policy, 3)

        return disturb

    if not context.uses_global_rng:  # that is reported already, and is sure to couple instances
        context.start_budget(1500, 0.08)
        _compare_disturbed(context, episodes, disturbance, "shared-instance-state", "another instance is used")


def check_rendering(context: CheckContext, used: Runner, episodes: list[Episode]) -> None:
    """Check what `render` returns, and that calling it changes nothing."""

    chosen = getattr(getattr(used.env, "unwrapped", used.env), "render_mode", None)
    offered = [
        mode for mode in _WINDOWLESS_MODES if mode in (getattr(used.env, "metadata", {}).get("render_modes") or ())
    ]
    if chosen == "human" or not (chosen or offered):
        return
    mode = chosen or offered[0]
    built_with = None if chosen else mode
    if built_with:
        try:
            with context.watchdog.timing("The constructor", SLOW_START):
                getattr(context.source.construct(mode), "close", str)()
        except Exception as error:  # most often a missing drawing library
            context.report("unchecked", f"render was not checked, since building it to draw gave: {error!s:.200}")
            return

    def disturbance(runner: Runner, stack: contextlib.ExitStack) -> Callable[[], None]:
        inner = getattr(runner.env, "unwrapped", runner.env)
        if getattr(inner, "render_mode", None) != mode:  # an instance, or a constructor that takes no mode
            inner.render_mode = mode

        def render() -> object:
            try:
                return runner.env.render()
            except Exception as error:
                if chosen and not isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
                    raise
                return error

        def disturb() -> None:
            if isinstance(frame := runner.call("render", render), Exception):
                context.report("unchecked", f"render was not checked, since it gave: {frame!s:.200}")
                raise AbortCheck
            is_picture = np.ndim(frame) == 3 and np.shape(frame)[2] in (3, 4) and np.asarray(frame).dtype == np.uint8
            if mode == "rgb_array" and not is_picture:
                got = f"{frame.dtype}{list(frame.shape)}" if isinstance(frame, np.ndarray) else f"{frame!r:.80}"
                runner.fault("bad-render", f"render gave {got}, not an RGB picture.", "note" if frame is None else None)

        return disturb

    context.start_budget(800, 0.05)
    _compare_disturbed(context, episodes, disturbance, "render-side-effect", "render is called", built_with)


def _compare_disturbed(
    context: CheckContext,
    episodes: list[Episode],
    disturbance: Disturbance,
    kind: str,
    cause: str,
    mode: str | None = None,
) -> None:
    """Report `kind` if an episode differs with and without `disturbance`."""

    def play_twice(episode: Episode, disturbed: bool = False) -> list[Episode]:
        """The second episode has no seed, and so reveals a generator that was advanced."""
        with fresh_runner(context, render_mode=mode if disturbed else None) as runner, contextlib.ExitStack() as stack:
            disturb = disturbance(runner, stack) if disturbed else None
            first = runner.replay(episode, 150, before_step=disturb)
            return [first, runner.play(None, replaying(episode.actions), min(10, len(episode)), before_step=disturb)]

    for episode in [episode for episode in episodes if not episode.error][:12]:
        if not context.within_budget or (disturbed := play_twice(episode, disturbed=True))[0].error:
            return
        for number, (undisturbed, other) in enumerate(zip(play_twice(episode), disturbed, strict=True)):
            # An episode without a seed need not repeat even when left alone.
            if (difference := first_difference(undisturbed, other)) and not any(
                first_difference(undisturbed, play_twice(episode)[number]) for _ in range(8 if number else 1)
            ):
                if not context.in_time:  # the first episodes were cut short unequally, so the second ones differ
                    return
                seen = f"An episode goes otherwise when {cause} between its steps: {when(difference.step)}, "
                seen += f"{difference.what}."
                context.report(kind, seen, other, difference.step)
                return


def check_seed_variety(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Check that different seeds give different episodes, and that resets without a seed do too."""
    context.start_budget(5000, 0.08)
    model = max(episodes[:8], key=lambda episode: len(episode) * (not episode.error))
    policy, limit = replaying(model.actions), min(len(model), 100)
    starts = {tuple(t.obs[:1].tobytes() for t in e.trajectories.values()) for e in episodes if not e.error}
    if len(starts) == 1 and len(episodes) > 3 and _ignores_the_seed(context, runner, episodes):
        seen = f"All {len(episodes):,} seeds gave the same first observation, and the same actions the same episode."
        context.report("fixed-start", seen)
    seeded = [runner.play(context.new_seed(), policy, limit) for _ in range(_SEEDS_COMPARED)]
    if any(episode.error for episode in seeded) or not context.in_time:
        return
    alike = max(sum(not first_difference(one, other) for other in seeded) for one in seeded[:3])
    if alike == len(seeded):
        _check_fixed_stream(context, runner, seeded[0])
        return
    needed = max(4, math.ceil(math.log(_BY_CHANCE) / math.log((alike + 1) / (len(seeded) + 1))))
    with fresh_runner(context, runner) as never_seeded:
        for instance in (runner, never_seeded):
            instance.play(None, policy, limit)
            first = instance.play(None, policy, limit)
            later = (instance.play(None, policy, limit) for _ in range(needed))
            if all(not episode.error and not first_difference(first, episode) for episode in later) and context.in_time:
                seen = f"Episodes differ by seed, yet {needed + 1} resets without a seed all gave the same one."
                context.report("constant-reseed", seen, first)


def _ignores_the_seed(context: CheckContext, runner: Runner, episodes: list[Episode]) -> bool:
    """Whether episodes go the same way from other seeds. A start that always looks alike may hide what differs."""
    sound = [episode for episode in episodes if not episode.error]
    rewarded = sorted(sound, key=lambda e: -sum(len(set(traj.rewards)) for traj in e.trajectories.values()))
    return not any(
        first_difference(one, runner.play(context.new_seed(), replaying(one.actions), min(len(one), 100), quiet=True))
        for one in (*sound[:6], *rewarded[:6])
    )


def _check_fixed_stream(context: CheckContext, runner: Runner, episode: Episode) -> None:
    """Where all seeds give one episode, detect steps that draw from a generator which every reset rewinds."""

    def states(seed: int | None, steps: int) -> dict[str, object]:
        runner.play(seed, episode.policy, steps)
        return states_of(generators_of(runner.env))

    start, other_seed, unseeded, end = states(1, 0), states(2, 0), states(None, 0), states(1, len(episode))
    for name, state in start.items():
        if state == other_seed.get(name) == unseeded.get(name) and state != end.get(name, state):
            seen = f"Its steps draw from {name}, which every reset puts back to the same state, whatever the seed."
            for kind in ("constant-reseed", "seed-ignored"):
                context.report(kind, seen, episode)
