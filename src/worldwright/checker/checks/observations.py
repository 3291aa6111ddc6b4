"""Observations, or features of them, that never vary or are not their own."""

import numpy as np
from gymnasium import spaces

from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode, Trajectory, grouped, trajectories_of
from worldwright.checker.layouts import Leaf, ObservationLayout
from worldwright.checker.runner import Runner
from worldwright.core.spaces.plain import leaves_of
from worldwright.core.stateful import authored

_LARGEST_VECTOR = 64  # a larger array, or one with two axes, is taken for a map, in which some cells never change
_FEWEST_STEPS, _FEWEST_STEPS_FOR_ALL = 500, 50  # to call one feature constant, and the whole observation
_NAMES_SHOWN = 5


def check_variation(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    own = authored(runner.env)
    by_design = getattr(getattr(own, "env", own), "has_constant_features", False)  # a ww.Env is one level down
    played, steps = [traj for traj in trajectories_of(episodes) if len(traj.obs) > 1], sum(map(len, episodes))
    if steps < _FEWEST_STEPS_FOR_ALL or (steps < _FEWEST_STEPS and len(episodes) < 5):
        return
    for trajs in grouped(played, by_agent=True):
        agent, (low, high) = trajs[0].agent, _extremes(trajs)
        declared = _declared_to_vary(agent.observations)
        if declared.any() and (low == high)[declared].all():
            one_step = all(len(traj.rewards) == 1 for traj in trajs)  # a bandit has nothing to show
            seen = f"The observation{agent.whose} was the same in all of {len(trajs):,} episodes."
            context.report("constant-obs", seen, episodes[0], 10, severity="note" if one_step else "error")
    names = [] if isinstance(by_design, bool) else [by_design] if isinstance(by_design, str | int) else list(by_design)
    layouts = {traj.agent.observations for traj in played}
    if unknown := [name for name in names if not any(_named(layout, name).any() for layout in layouts)]:
        example = next(iter(layouts)).describe(0)
        seen = f"has_constant_features names {unknown[0]!r}, which is no feature. Write it as in {example!r}."
        context.report("bad-hook", seen, severity="warning")
    for trajs in grouped(played) if steps >= _FEWEST_STEPS else ():
        layout, (low, high) = trajs[0].agent.observations, _extremes(trajs)
        constant = (low == high) & _declared_to_vary(layout)
        if (constant == _declared_to_vary(layout)).all():
            continue
        for name in names:
            constant &= ~_named(layout, name)
        for leaf in layout.leaves:
            if (columns := leaf.columns.start + np.flatnonzero(constant[leaf.columns])).size:
                is_map = len(leaf.low) > _LARGEST_VECTOR or sum(n != 1 for n in leaf.space.shape or ()) > 1
                if is_map and len(columns) < len(leaf.low):
                    continue
                shown = ", ".join(
                    layout.describe(c) + f" = {low[c]:.4g}" * (not leaf.opaque) for c in columns[:_NAMES_SHOWN]
                )
                more = f" and {len(columns) - _NAMES_SHOWN} more" if len(columns) > _NAMES_SHOWN else ""
                excusable = np.ptp(low[columns]) > 0 if is_map else _holds_flags(leaf, trajs, low[columns])
                excusable = excusable or by_design is True or leaf.opaque or leaf is layout.desired_goal
                seen = f"In {len(episodes):,} episodes these never varied, though their bounds allow it: {shown}{more}."
                context.report("constant-obs", seen, episodes[0], 10, severity="note" if excusable else None)


def check_views(context: CheckContext, episodes: list[Episode]) -> None:
    """Detect observations that are writable views of one array, such as windows of the environment's own table."""
    if context.found("obs-aliased"):
        return
    for traj in trajectories_of(episodes[:3]):
        layout = traj.agent.observations
        for leaf, *values in zip(
            layout.leaves, *(leaves_of(layout.space, r.obs) for r in traj.returned[-2:]), strict=True
        ):
            arrays = [value for value in values if isinstance(value, np.ndarray) and value.flags.writeable]
            if len(arrays) == 2 and arrays[0].base is not None and arrays[0].base is arrays[1].base:
                seen = f"obs{leaf.path}{traj.agent.whose} is a writable view of an array that the environment keeps."
                context.report("obs-view", seen, traj.episode, 2)


def _named(layout: ObservationLayout, name: object) -> np.ndarray:
    """bool[columns]: the features that a name means. It is written as findings write it, or is a key or an index."""
    text = str(name).replace('"', "'").replace(" ", "")
    prefix = text if text.startswith("obs[") else f"obs[{name!r}]".replace(" ", "")
    described = (layout.describe(column).replace(" ", "") for column in range(layout.size))
    return np.array([one.startswith((prefix, prefix[:-1] + ",")) for one in described])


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
