"""Observations, or features of them, that never vary."""

import numpy as np
from gymnasium import spaces

from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode, Trajectory, grouped, trajectories_of
from worldwright.checker.layouts import Leaf, ObservationLayout
from worldwright.checker.runner import Runner
from worldwright.core.stateful import authored

_LARGEST_VECTOR = 64  # a larger array, or one with two axes, is taken for a map, in which some cells never change
_FEWEST_STEPS = 500
_NAMES_SHOWN = 5


def check_variation(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    own = authored(runner.env)
    by_design = getattr(getattr(own, "env", own), "has_constant_features", False)  # a ww.Env is one level down
    if sum(map(len, episodes)) < _FEWEST_STEPS:
        return
    played = [traj for traj in trajectories_of(episodes) if len(traj.obs) > 1]
    for trajs in grouped(played, by_agent=True):
        agent, (low, high) = trajs[0].agent, _extremes(trajs)
        declared = _declared_to_vary(agent.observations)
        if declared.any() and (low == high)[declared].all():
            one_step = all(len(traj.rewards) == 1 for traj in trajs)  # a bandit has nothing to show
            seen = f"The observation{agent.whose} was the same in all of {len(trajs):,} episodes."
            context.report("constant-obs", seen, episodes[0], 10, severity="note" if one_step else "error")
    for trajs in grouped(played):
        layout, (low, high) = trajs[0].agent.observations, _extremes(trajs)
        constant = (low == high) & _declared_to_vary(layout)
        if (constant == _declared_to_vary(layout)).all():
            continue
        for leaf in layout.leaves:
            if (columns := leaf.columns.start + np.flatnonzero(constant[leaf.columns])).size:
                is_map = len(leaf.low) > _LARGEST_VECTOR or sum(n != 1 for n in leaf.space.shape or ()) > 1
                if is_map and len(columns) < len(leaf.low):
                    continue
                names = ", ".join(f"{layout.describe(c)} = {low[c]:.4g}" for c in columns[:_NAMES_SHOWN])
                more = f" and {len(columns) - _NAMES_SHOWN} more" if len(columns) > _NAMES_SHOWN else ""
                excusable = np.ptp(low[columns]) > 0 if is_map else _holds_flags(leaf, trajs, low[columns])
                excusable = excusable or by_design or leaf is layout.desired_goal  # even a fixed goal must be shown
                seen = f"In {len(episodes):,} episodes these never varied, though their bounds allow it: {names}{more}."
                context.report("constant-obs", seen, episodes[0], 10, severity="note" if excusable else None)


def _declared_to_vary(layout: ObservationLayout) -> np.ndarray:
    return (layout.low < layout.high) & layout.features


def _extremes(trajs: list[Trajectory]) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = zip(*((traj.obs.min(axis=0), traj.obs.max(axis=0)) for traj in trajs), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _holds_flags(leaf: Leaf, trajs: list[Trajectory], constants: np.ndarray) -> bool:
    """Whether these look like flags, or one-hot entries, for states that play did not reach."""
    values = np.concatenate([traj.obs[:, leaf.columns] for traj in trajs[:50]])
    varying = values[:, np.ptp(values.astype(float), axis=0) > 0]
    flags = np.isin(varying, (-1, 0, 1)).all(axis=0)
    mostly_flags = flags.sum() >= 2 and flags.mean() >= 0.5
    binary = mostly_flags or (isinstance(leaf.space, spaces.MultiBinary) and flags.any())
    return bool(binary and np.isin(constants, (-1, 0, 1)).all())
