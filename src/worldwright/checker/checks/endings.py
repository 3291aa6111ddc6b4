"""Whether episodes end, and whether termination is told apart from truncation."""

import collections

import numpy as np

from worldwright.checker.collect import ENDLESS
from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode, Trajectory, grouped, trajectories_of
from worldwright.checker.instances import fresh_runner
from worldwright.checker.policies import constant_policies, sampling, sticky, uniform
from worldwright.checker.report import OUT_OF_TIME
from worldwright.checker.runner import Runner

_LONG, _LONGEST = 110_000, 1_100_000  # steps: past a year of five-minute readings, and two years of minutes
_FEWEST_ENDINGS = 8
_BY_CHANCE = 1e-5
_MOST_EPISODES_READ = 60
_MOST_NUMBERS_READ = 4_000_000
_MOST_COLUMNS_FITTED = 200


def check_endings(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    _check_never_ends(context, runner, episodes)
    for trajs in grouped(t for t in trajectories_of(episodes) if len(t.obs) == len(t.rewards) + 1):
        _check_timeouts(context, trajs)
        _check_truncations(context, runner, trajs)


def _check_never_ends(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    if not (unfinished := [episode for episode in episodes if not episode.ended and not episode.error]):
        return
    longest, limit, any_ended = max(unfinished, key=len), context.spec.step_limit, any(e.ended for e in episodes)
    seen = f"An episode was still going after {len(longest):,} steps"
    cuts = [traj.stop for traj in trajectories_of(episodes) if traj.truncated and not traj.terminated]
    if limit and len(longest) > 10 * limit:
        context.report("never-ends", f"{seen}, though its limit is {limit:,}.", longest)
    elif limit or len(longest) < ENDLESS // 4:
        if not any_ended:
            context.report("unchecked", f"{seen}. {OUT_OF_TIME} there, so endings were not checked.")
    elif not any_ended:
        _outlast(context, runner, longest, len(episodes))
    elif cuts and len(longest) > 10 * max(cuts):
        seen += f", though others were cut off by {max(cuts):,}."
        context.report("never-ends", seen, longest, severity="warning")
    else:
        seen += ". Others ended, but there is no step limit, so a poor policy may play for ever."
        context.report("never-ends", seen, longest, severity="note")


def _outlast(context: CheckContext, runner: Runner, longest: Episode, episodes: int) -> None:
    """Play one episode for much longer, since a year of readings takes more steps than can be recorded."""
    context.start_budget(1, 0.5)
    subject, context.subject = context.subject, "a long episode"
    steps, ended = runner.outlast(longest.seed, max(_LONG, int(_LONGEST * context.effort)))
    if ended or steps >= _LONG:
        context.cut_short.pop(context.subject, None)
    if steps >= _LONG and not ended:
        seen = f"An episode was still going after {steps:,} steps, and none of {episodes} ended."
        context.report("never-ends", seen, longest)
    context.subject = subject


def check_restarting(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Detect a `step` that starts the next episode itself, and returns that start as the last observation."""
    trajs = [traj for traj in trajectories_of(episodes) if not traj.episode.error and len(traj.obs) > 3]
    if not runner.single or len(ended := [traj for traj in trajs if traj.ended]) < _FEWEST_ENDINGS:
        return
    starts = np.array([traj.features[0] for traj in trajs], float)
    margin = 3 * np.ptp(starts, axis=0) / len(starts)
    low, high = starts.min(axis=0) - margin, starts.max(axis=0) + margin
    last, before = (np.array([traj.features[at] for traj in ended], float) for at in (-1, -2))
    strides = np.max([np.abs(np.diff(traj.features[:-1].astype(float), axis=0)).max(axis=0) for traj in trajs], axis=0)
    like_a_start = ((last >= low) & (last <= high)).all(axis=1)
    sudden = ((before < low) | (before > high) | (np.abs(last - before) > strides)).any(axis=1)
    if like_a_start.mean() < 0.9 or sudden.mean() < 0.5:
        return
    example = min(ended, key=lambda traj: (not traj.truncated or traj.terminated, len(traj.rewards)))
    context.start_budget(1, 0.05)
    with fresh_runner(context) as new:  # if it has started again, it plays another whole episode without a reset
        again = new.replay(example.episode, len(example.episode)).ended
        steps, over = new.outlast(None, 3 * max(len(traj.rewards) for traj in ended), reset=False)
    if again and over and steps > 2:
        seen = (
            f"In {like_a_start.sum()} of {len(ended)} episodes the last observation jumped to one like a start. "
            f"Without a reset, it then played another episode, of {steps:,} steps."
        )
        harmless = example.terminated  # nothing is valued from a terminal state
        context.report("self-resetting", seen, example.episode, severity="note" if harmless else None)


def _check_timeouts(context: CheckContext, trajs: list[Trajectory]) -> None:
    """Detect a time limit that is reported as termination, unless the observation tells the time."""
    horizon = max(traj.stop for traj in trajs)
    full = [traj for traj in trajs if traj.stop == horizon and traj.ended]
    if horizon < 2 or not full or not all(traj.terminated for traj in full):
        return
    distinct = {
        (t.obs.tobytes(), *(x.tobytes() for joint in t.episode.actions for x in joint.values())): t for t in full
    }
    count = len({traj.episode for traj in distinct.values()})
    # The rate of endings just before the horizon gives the chance that all of these ended there by accident.
    window = range(max(1, horizon - min(50, max(3, horizon // 3))), horizon)
    ends = sum(traj.stop in window and traj.ended for traj in trajs)
    exposure = sum(len(range(window.start, min(traj.stop + 1, horizon))) for traj in trajs)
    if count < 3 or ((ends + 1) / (exposure + 2)) ** count > _BY_CHANCE:
        return
    if not _end_is_observable([traj for traj in full if not traj.start], trajs):
        seen = f"All {count} episodes that reached step {horizon:,} terminated there, and nothing in the observation"
        context.report("timeout-as-termination", f"{seen} tells that step from the others.", full[0].episode)


def _end_is_observable(full: list[Trajectory], trajs: list[Trajectory]) -> bool:
    """Whether the observations of `full`-length trajectories tell the time, or mark the last state."""
    if len(full) < 2:
        return True
    full = full[: max(4, min(_MOST_EPISODES_READ, _MOST_NUMBERS_READ // full[0].obs.size))]
    obs = np.nan_to_num(np.array([traj.obs for traj in full], float))  # [episodes, steps + 1, columns]
    totals = [obs.sum(axis=2), np.abs(obs).sum(axis=2), np.count_nonzero(obs, axis=2)]  # a board's pieces count moves
    extended = np.concatenate([obs, np.stack(totals, axis=2)], axis=2)
    return (
        _has_clock(extended)
        or _is_outlier(extended[:, -1], extended[:, :-1])
        or (_is_outlier(extended[:, -2], extended[:, :-2]) and obs.shape[1] > 3)
        or _is_linear_in_time(obs)
        or _state_encodes_time(full, trajs)
    )


def _has_clock(obs: np.ndarray) -> bool:
    """Whether some columns depend on the step alone, and are either monotonic or never repeat."""
    clocks = obs[0][:, np.isclose(obs, obs[0], rtol=1e-5, atol=1e-7).all(axis=(0, 1))]
    changes = np.diff(clocks, axis=0)
    monotonic = (changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)
    if (monotonic & (changes[(len(changes) - 1) // 2 :] != 0).any(axis=0)).any():
        return True
    return clocks.size > 0 and len(clocks) > 2 and not np.isclose(clocks[:-2], clocks[-2], atol=1e-6).all(axis=1).any()


def _is_outlier(last: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether, in some column, every last value lies outside the range of all the earlier ones."""
    low, high = earlier.min(axis=(0, 1), initial=np.inf), earlier.max(axis=(0, 1), initial=-np.inf)
    return bool(((last < low) | (last > high)).all(axis=0).any())


def _is_linear_in_time(obs: np.ndarray) -> bool:
    """Whether a weighted sum of the columns gives the step, as with a budget that is spent on several things."""
    inputs = obs.reshape(-1, obs.shape[2])
    inputs = np.column_stack([inputs[:, np.ptp(inputs, axis=0) > 0], np.ones(len(inputs))])
    if inputs.shape[1] > min(_MOST_COLUMNS_FITTED, len(inputs) // 4):
        return False
    steps = np.tile(np.arange(obs.shape[1]), len(obs))
    return bool(np.abs(inputs @ np.linalg.lstsq(inputs, steps)[0] - steps).max() < max(0.25, 0.01 * obs.shape[1]))


def _state_encodes_time(full: list[Trajectory], trajs: list[Trajectory]) -> bool:
    """Whether discrete observations recur, but each always at the same step."""
    steps_of, read = collections.defaultdict(set), (full + trajs)[: 4 * _MOST_EPISODES_READ]
    for traj in read:
        for step, obs in enumerate(traj.obs[1:], traj.start + 1):
            steps_of[obs.tobytes()].add(step)
    discrete = full[0].obs.dtype.kind != "f" or all((traj.obs == np.round(traj.obs)).all() for traj in full[:3])
    recur = len(steps_of) < sum(len(traj.rewards) for traj in read) / 2
    return discrete and recur and all(len(steps) == 1 for steps in steps_of.values())


def _check_truncations(context: CheckContext, runner: Runner, trajs: list[Trajectory]) -> None:
    """Detect a termination that is reported as truncation: a real time limit does not depend on the actions."""
    horizon, rng = max(traj.stop for traj in trajs), context.rng
    cut = [
        traj
        for traj in trajs
        if traj.truncated and not any(t.terminated and t.stop == traj.stop for t in traj.episode.trajectories.values())
    ]
    if horizon == 1 and len(cut) == len(trajs):
        context.report("termination-as-truncation", "Every episode is truncated after its only step.", cut[0].episode)
    early = sorted((traj for traj in cut if traj.stop < horizon), key=lambda traj: traj.stop)
    context.start_budget(3000, 0.05)
    for traj in early[:: max(1, len(early) // 4)]:
        for policy in (sampling(uniform, rng), sampling(sticky, rng), *constant_policies(traj.agent.actions, rng)[:3]):
            if not context.within_budget:
                break
            other = runner.play(traj.episode.seed, policy, traj.stop).trajectories.get(traj.agent.id)
            if other and not other.terminated and other.truncated != (other.stop == traj.stop) and context.in_time:
                seen = (
                    f"An episode{traj.agent.whose} was truncated, and not terminated, at step {traj.stop:,}. With "
                    "the same seed and other actions it was not cut off there, so that was no step limit."
                )
                context.report("termination-as-truncation", seen, traj.episode, traj.stop)
                return
    ordinary = [reward for traj in trajs for reward in traj.rewards[:-1]]
    if len(early) >= 5 and ordinary and len({traj.stop for traj in early}) > 2:
        low, high = min(ordinary), max(ordinary)
        at_horizon = [low <= traj.rewards[-1] <= high for traj in cut if traj.stop == horizon]
        if not any(low <= traj.rewards[-1] <= high for traj in early) and (len(at_horizon) < 3 or any(at_horizon)):
            seen = "Episodes are truncated at varied steps, each with a reward that no other step earns"
            seen += f", such as {early[0].rewards[-1]:.4g}."
            context.report("termination-as-truncation", seen, early[0].episode, early[0].stop)
