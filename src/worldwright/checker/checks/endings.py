"""Whether episodes end, and whether a real ending is told apart from a step limit."""

import collections

import numpy as np

from worldwright.checker.player import Player
from worldwright.checker.policies import drawing, held, steady_policies, uniform
from worldwright.checker.session import Session
from worldwright.checker.survey import ENDLESS, declared_limit
from worldwright.checker.trials import Track, Trial

_BY_CHANCE = 1e-5
_MOST_EPISODES_READ = 60
_MOST_NUMBERS_READ = 4_000_000
_MOST_COLUMNS_FITTED = 200


def check_endings(session: Session, player: Player, trials: list[Trial]) -> None:
    _check_never_ends(session, player, trials)
    by_role = collections.defaultdict(list)
    for trial in trials:
        for track in trial.tracks.values():
            if len(track.rows) == len(track.rewards) + 1:
                by_role[id(track.role.observations)].append((trial, track))
    for played in by_role.values():
        _check_timeouts(session, played)
        _check_truncations(session, player, played)


def _check_never_ends(session: Session, player: Player, trials: list[Trial]) -> None:
    if not (open_ended := [trial for trial in trials if not trial.ended and not trial.error]):
        return
    trial, limit = max(open_ended, key=len), declared_limit(player)
    seen = f"An episode was still going after {len(trial):,} steps"
    flagged = [track for other in trials for track in other.tracks.values() if track.ended]
    limits = [track.stop for track in flagged if not track.terminated]
    if limit and len(trial) > 10 * limit:
        session.report("never-ends", f"{seen}, though its limit is {limit:,}.", trial)
    elif limit or len(trial) < ENDLESS // 4:
        if not any(other.ended for other in trials):
            session.report("unchecked", f"{seen}, the most that there was time for, so endings were not checked.")
    elif not any(other.ended for other in trials):
        session.report("never-ends", f"{seen}, and none of {len(trials)} ended.", trial)
    elif limits and len(trial) > 10 * max(limits):
        session.report(
            "never-ends", f"{seen}, though others were cut off by {max(limits):,}.", trial, severity="warning"
        )
    else:
        seen += ". Others ended, but there is no step limit, so a poor policy may play for ever."
        session.report("never-ends", seen, trial, severity="note")


def _check_timeouts(session: Session, played: list[tuple[Trial, Track]]) -> None:
    """A wall that no episode passes, where all terminate, and that the observation does not show coming."""
    wall = max(track.stop for _, track in played)
    arrivals = [(trial, track) for trial, track in played if track.stop == wall and track.ended]
    if wall < 2 or not arrivals or not all(track.terminated for _, track in arrivals):
        return
    distinct = {
        (track.table.tobytes(), *(row.tobytes() for step in trial.script for row in step.values())): trial
        for trial, track in arrivals
    }
    count = len({id(trial) for trial in distinct.values()})
    window = range(max(1, wall - min(50, max(3, wall // 3))), wall)
    ends = sum(track.stop in window and track.ended for _, track in played)
    exposure = sum(len(range(window.start, min(track.stop + 1, wall))) for _, track in played)
    if count < 3 or ((ends + 1) / (exposure + 2)) ** count > _BY_CHANCE:
        return
    if not _foreseeable([track for _, track in arrivals if not track.start], [track for _, track in played]):
        trial = arrivals[0][0]
        session.report(
            "timeout-as-termination",
            f"All {count} episodes that reached step {wall:,} terminated there, "
            "and nothing in the observation tells that step from the others.",
            trial,
        )


def _foreseeable(arrivals: list[Track], everyone: list[Track]) -> bool:
    """Whether the observation holds a clock, or shows that the last state is one of a kind."""
    if len(arrivals) < 2:
        return True
    arrivals = arrivals[: max(4, min(_MOST_EPISODES_READ, _MOST_NUMBERS_READ // arrivals[0].table.size))]
    tables = np.nan_to_num(np.array([track.table for track in arrivals], float))  # [episodes, steps + 1, columns]
    totals = [tables.sum(axis=2), np.abs(tables).sum(axis=2), np.count_nonzero(tables, axis=2)]  # as of a board
    extended = np.concatenate([tables, np.stack(totals, axis=2)], axis=2)
    return (
        _has_clock(extended)
        or _stands_apart(extended[:, -1], extended[:, :-1])
        or (_stands_apart(extended[:, -2], extended[:, :-2]) and tables.shape[1] > 3)
        or _sums_to_a_clock(tables)
        or _only_ever_final(arrivals, everyone)
    )


def _has_clock(tables: np.ndarray) -> bool:
    """Columns that depend on the step alone, and that either keep running one way or never repeat."""
    same_in_all = np.isclose(tables, tables[0], rtol=1e-5, atol=1e-7).all(axis=(0, 1))
    clocks = tables[0][:, same_in_all]
    changes = np.diff(clocks, axis=0)
    one_way = (changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)
    if (one_way & (changes[(len(changes) - 1) // 2 :] != 0).any(axis=0)).any():
        return True
    return (
        bool(clocks.size) and len(clocks) > 2 and not np.isclose(clocks[:-2], clocks[-2], atol=1e-6).all(axis=1).any()
    )


def _stands_apart(last: np.ndarray, earlier: np.ndarray) -> bool:
    """Some column in which every last value lies outside the range of all the earlier ones."""
    low, high = earlier.min(axis=(0, 1), initial=np.inf), earlier.max(axis=(0, 1), initial=-np.inf)
    return bool(((last < low) | (last > high)).all(axis=0).any())


def _sums_to_a_clock(tables: np.ndarray) -> bool:
    """A weighted sum of the columns gives the step, as of a budget that is spent on several things."""
    rows = tables.reshape(-1, tables.shape[2])
    rows = np.column_stack([rows[:, np.ptp(rows, axis=0) > 0], np.ones(len(rows))])
    if rows.shape[1] > min(_MOST_COLUMNS_FITTED, len(rows) // 4):
        return False
    steps = np.tile(np.arange(tables.shape[1]), len(tables))
    return bool(np.abs(rows @ np.linalg.lstsq(rows, steps)[0] - steps).max() < max(0.25, 0.01 * tables.shape[1]))


def _only_ever_final(arrivals: list[Track], everyone: list[Track]) -> bool:
    """Observations recur, yet each always at the same step: a state's number can hold the time."""
    steps_of = collections.defaultdict(set)
    visits = 0
    for track in (arrivals + everyone)[: 4 * _MOST_EPISODES_READ]:
        for step, row in enumerate(track.table[1:], track.start + 1):
            steps_of[row.tobytes()].add(step)
            visits += 1
    whole = (
        all((track.table == np.round(track.table)).all() for track in arrivals[:3])
        if arrivals[0].table.dtype.kind == "f"
        else True
    )
    return whole and len(steps_of) < visits / 2 and all(len(steps) == 1 for steps in steps_of.values())


def _check_truncations(session: Session, player: Player, played: list[tuple[Trial, Track]]) -> None:
    """A limit from outside the task falls at the same step whatever the agent does."""
    longest = max(track.stop for _, track in played)
    cut = [
        (trial, track)
        for trial, track in played
        if track.truncated and not any(t.terminated and t.stop == track.stop for t in trial.tracks.values())
    ]
    if longest == 1 and len(cut) == len(played):
        session.report("termination-as-truncation", "Every episode is truncated after its only step.", cut[0][0])
    early = sorted((pair for pair in cut if pair[1].stop < longest), key=lambda pair: pair[1].stop)
    session.allow(3000, 0.05)
    for trial, track in early[:: max(1, len(early) // 4)]:
        others = [
            drawing(uniform, session.rng),
            drawing(held, session.rng),
            *steady_policies(track.role.actions, session.rng)[:3],
        ]
        for policy in others:
            if not session.may_go_on:
                break
            other = player.play(trial.seed, policy, track.stop).tracks.get(track.role.agent)
            if other and not other.terminated and other.truncated != (other.stop == track.stop) and session.in_time:
                seen = (
                    f"An episode{track.role.whose} was truncated, and not terminated, at step {track.stop:,}. With "
                    "the same seed and other actions it was not cut off there, so that was no step limit."
                )
                session.report("termination-as-truncation", seen, trial, track.stop)
                return
    ordinary = [reward for _, track in played for reward in track.rewards[:-1]]
    if len(early) >= 5 and ordinary and len({track.stop for _, track in early}) > 2:
        low, high = min(ordinary), max(ordinary)
        at_limit = [track.rewards[-1] for _, track in cut if track.stop == longest]
        if not any(low <= track.rewards[-1] <= high for _, track in early) and (
            len(at_limit) < 3 or any(low <= r <= high for r in at_limit)
        ):
            trial, track = early[0]
            seen = (
                "Episodes are truncated at varied steps, each with a reward that no other step earns, "
                f"such as {track.rewards[-1]:.4g}."
            )
            session.report("termination-as-truncation", seen, trial, track.stop)
