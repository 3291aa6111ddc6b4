"""Whether the observation is enough to act on, or the history says more about what an action will do."""

import collections
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode, Trajectory, trajectories_of
from worldwright.checker.policies import sampling, uniform
from worldwright.checker.runner import Runner

_MOST_STEPS, _MORE_STEPS = 12_000, 30_000
_STEPS_COUNTED, _LONGEST_PLAYED = 8000, 200
_ENOUGH_CASES = 300
_MOST_LEVELS = 32  # a column with more values is continuous
_LAGS = (1, 2, 3, 4)
_DECISIVE = 20.0  # the log of the odds at which history is taken to matter
_PRIOR = 0.2  # that it matters for any one observation and action
_MOST_COLUMNS_FITTED, _FEWEST_STEPS_FITTED = 12, 600


class _Step(NamedTuple):
    traj: Trajectory
    time: int


class _Evidence(NamedTuple):
    log_odds: float
    step: _Step  # one whose outcome the history foretold best
    cases: int  # of its observation and action


def check_memory(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    if not runner.single or context.spec.turns:  # another agent's hidden choice is no fault of the observation
        return
    if not (trajs := _sound(episodes)):
        return
    columns = _informative_columns(trajs) if trajs[0].agent.actions.integer.all() else None
    found = None if columns is None else _by_counting(cases := _Cases(trajs, columns))
    if columns is not None and not found:
        # Where a reward that may depend on the history is rare, the policies that met it play on.
        rare = [step for case in _varied(cases.steps.values(), _reward, numeric=True) for step, _ in case]
        if 0 < len(rare) < _ENOUGH_CASES:
            context.start_budget(_MORE_STEPS, 0.05)
            while context.within_budget:
                model = rare[context.rng.integers(len(rare))].traj.episode
                trajs += _sound([runner.play(context.new_seed(), model.policy, 2 * len(model))])
            context.cut_short.pop(context.subject, None)  # the check is complete without these
            found = _by_counting(_Cases(trajs, columns))
    if found := found or _by_fitting(trajs):
        seen, step = found
        context.report("needs-memory", seen, step.traj.episode, step.time + 1)


def check_memory_alone(context: CheckContext, runner: Runner) -> None:
    """`check_memory` on episodes of its own, with many of them only where observations recur."""
    episodes: list[Episode] = []

    def play(steps: int) -> None:
        while sum(map(len, episodes)) < steps and not (episodes and episodes[-1].error):
            episodes.append(runner.play(context.new_seed(), sampling(uniform, context.rng), _LONGEST_PLAYED))

    play(2 * _FEWEST_STEPS_FITTED)
    if (trajs := _sound(episodes)) and trajs[0].agent.actions.integer.all():
        columns, seen = _informative_columns(trajs), np.concatenate([traj.obs for traj in trajs])
        if columns is not None and len(np.unique(seen[:, columns], axis=0)) < len(seen) / 2:
            play(_STEPS_COUNTED)
    check_memory(context, runner, episodes)


def _sound(episodes: list[Episode]) -> list[Trajectory]:
    trajs = [t for t in trajectories_of(episodes) if not t.episode.error and t.rewards and np.isfinite(t.obs).all()]
    before = itertools.accumulate((len(traj.rewards) for traj in trajs), initial=0)
    return [traj for traj, steps in zip(trajs, before, strict=False) if steps < _MOST_STEPS]


def _reward(traj: Trajectory, time: int) -> float:
    return traj.rewards[time]


class _Cases:
    """Steps, grouped by their observation and action. Each distinct observation has a number."""

    def __init__(self, trajs: list[Trajectory], columns: np.ndarray) -> None:
        codes: dict[bytes, int] = {}
        self.seen = {t: [codes.setdefault(x.tobytes(), len(codes)) for x in t.obs[:, columns]] for t in trajs}
        self.acted = {traj: [joint[None].tobytes() for joint in traj.episode.actions] for traj in trajs}
        self.steps: dict[Hashable, list[_Step]] = collections.defaultdict(list)
        for traj in trajs:
            for time in range(len(traj.rewards) - traj.truncated):  # a time limit's doing is no part of the task
                self.steps[self.seen[traj][time], self.acted[traj][time]].append(_Step(traj, time))


def _by_counting(cases: _Cases) -> tuple[str, _Step] | None:
    """Where observations recur: whether some part of the history predicts their outcomes, on steps not yet seen."""
    seen, acted = cases.seen, cases.acted
    changed = {traj: next((i for i, x in enumerate(own) if x != own[0]), len(own)) for traj, own in seen.items()}
    histories: dict[str, Callable[[Trajectory, int], Hashable]] = {
        "the episode's first observation": lambda traj, time: seen[traj][0],
        "the episode's first two different observations": lambda traj, time: (
            seen[traj][0],
            seen[traj][changed[traj]] if changed[traj] < time else None,
        ),
        "the action before": lambda traj, time: acted[traj][time - 1] if time else None,
        "the two actions before": lambda traj, time: tuple(acted[traj][max(0, time - 2) : time]),
        **{
            f"the observation {lag} step{'s' * (lag > 1)} earlier": (
                lambda traj, time, lag=lag: seen[traj][time - lag] if time >= lag else None
            )
            for lag in _LAGS
        },
    }
    outcomes: dict[str, Callable[[Trajectory, int], Hashable]] = {
        "the reward": _reward,
        "whether the episode ends": lambda traj, time: traj.terminated and time + 1 == len(traj.rewards),
        "the next observation": lambda traj, time: seen[traj][time + 1],
    }
    for what, outcome in outcomes.items():
        varied = list(_varied(cases.steps.values(), outcome, numeric=what == "the reward"))
        evidence = {name: _weigh(varied, history) for name, history in histories.items()} if varied else {}
        if evidence and evidence[best := max(evidence, key=lambda name: evidence[name].log_odds)].log_odds > _DECISIVE:
            _, step, count = evidence[best]
            return (
                f"The observation and action of step {step.time + 1:,} occurred {count:,} times, with different "
                f"outcomes. In such cases {what} can be predicted from {best}.",
                step,
            )
    return None


def _informative_columns(trajs: list[Trajectory]) -> np.ndarray | None:
    """The discrete columns; or None if a continuous one carries over from step to step, and so may be the cause."""
    now, then = (np.concatenate([traj.obs[part] for traj in trajs[:200]]) for part in (np.s_[1:], np.s_[:-1]))
    ordered = np.sort(now[:: len(now) // 2000 + 1], axis=0)
    discrete = ((np.diff(ordered, axis=0) != 0).sum(axis=0) < _MOST_LEVELS) | (now[:2000] % 1 == 0).all(axis=0)
    if discrete.all():
        return discrete
    if now.shape[1] > 200 or len(now) < _FEWEST_STEPS_FITTED:
        return None
    with np.errstate(all="ignore"):
        related = np.nan_to_num(np.corrcoef(now[:, ~discrete], then, rowvar=False))[
            : (~discrete).sum(), -now.shape[1] :
        ]
    return discrete if np.abs(related).max() < 0.1 else None


def _varied(
    cases: Iterable[list[_Step]], outcome: Callable[[Trajectory, int], Hashable], numeric: bool
) -> Iterator[list[tuple[_Step, Hashable]]]:
    """The steps of each case whose outcomes differ, with those. A noisy number counts as above or below its median."""
    for steps in cases:
        results = [outcome(*step) for step in steps]
        if numeric and len(set(results)) > 8:
            results = (np.array(results) > np.median(np.array(results))).tolist()
        if len(steps) > 3 and len(set(results)) > 1:
            yield list(zip(steps, results, strict=True))


def _weigh(cases: list[list[tuple[_Step, Hashable]]], history: Callable[[Trajectory, int], Hashable]) -> _Evidence:
    """The odds that `history` matters: each outcome is predicted from the earlier ones, with it and without."""
    total, best = 0.0, _Evidence(-math.inf, cases[0][0][0], 0)
    for case in cases:
        kinds, gain, surest = len({result for _, result in case}), 0.0, (0.0, case[0][0])
        counts: collections.Counter[Hashable] = collections.Counter()
        for number, (step, result) in enumerate(case):
            past = history(*step)
            without = (counts["result", result] + 1 / kinds) / (number + 1)
            ratio = (counts["both", past, result] / without + 1) / (counts["past", past] + 1)
            gain, surest = gain + math.log(ratio), (ratio, step) if ratio > surest[0] else surest
            counts.update([("result", result), ("both", past, result), ("past", past)])
        total += np.logaddexp(math.log(1 - _PRIOR), math.log(_PRIOR) + gain)
        best = _Evidence(gain, surest[1], len(case)) if gain > best.log_odds else best
    return best._replace(log_odds=total)


def _by_fitting(trajs: list[Trajectory]) -> tuple[str, _Step] | None:
    """For a few continuous features: whether the step before explains a change that the present cannot."""
    if trajs[0].obs.shape[1] + trajs[0].agent.actions.size > _MOST_COLUMNS_FITTED + 4:
        return None
    parts = [_windows(traj) for traj in trajs if len(traj.rewards) > 2]
    if len(parts) < 4 or sum(len(part[0]) for part in parts) < _FEWEST_STEPS_FITTED:
        return None
    present, past, change = (np.concatenate(column) for column in zip(*parts, strict=True))
    held_out = np.concatenate([np.full(len(part[0]), number % 2 == 1) for number, part in enumerate(parts)])
    if not 0.1 < held_out.mean() < 0.9:
        return None
    present, past = _standardised(present), _standardised(past)
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(present.shape[1], 300)) * np.geomspace(0.3, 6, 300) / math.sqrt(present.shape[1])
    basis = np.column_stack([present, np.cos(present @ weights + rng.uniform(0, 2 * np.pi, 300))])
    spread = np.abs(change - np.median(change, axis=0))[held_out].mean(axis=0)

    def missed(*inputs: np.ndarray) -> np.ndarray:
        """float[columns]: the mean error on held-out episodes, as a share of that of a constant guess."""
        x = np.column_stack([*inputs, np.ones(len(change))])
        fit = np.linalg.solve(
            x[~held_out].T @ x[~held_out] + 1e-3 * np.eye(x.shape[1]), x[~held_out].T @ change[~held_out]
        )
        return np.abs(x[held_out] @ fit - change[held_out]).mean(axis=0) / np.maximum(spread, 1e-30)

    alone, with_past = np.minimum(missed(basis), missed(present)), missed(present, past)
    continuous = [len(np.unique(column.round(6))) > _MOST_LEVELS for column in change.T]
    if not (explained := np.flatnonzero(continuous & (alone > 0.5) & (with_past < 0.3 * np.minimum(alone, 1)))).size:
        return None
    column = int(explained[with_past[explained].argmin()])
    seen = (
        f"The observation and action leave {min(alone[column], 1):.0%} of the next change in "
        f"{trajs[0].agent.observations.describe(column)} unexplained. With the step before, "
        f"{with_past[column]:.0%} is left."
    )
    return seen, _Step(trajs[0], min(2, len(trajs[0].rewards) - 1))


def _windows(traj: Trajectory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step but the first: its observation and action, the change and action before, and its own change."""
    obs, actions = traj.obs[:301].astype(float), np.array([joint[None] for joint in traj.episode.actions[:300]], float)
    changes = np.diff(obs, axis=0)
    return np.column_stack([obs[1:-1], actions[1:]]), np.column_stack([changes[:-1], actions[:-1]]), changes[1:]


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)
