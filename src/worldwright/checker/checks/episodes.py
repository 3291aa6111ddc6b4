"""Checks that are made of every episode, whatever it was played for."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.checker.context import CheckContext, when
from worldwright.checker.episode import AgentId, Episode, Trajectory
from worldwright.checker.layouts import Leaf, ObservationLayout
from worldwright.checker.values import changed_part, differs, first_true, snapshot
from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import leaves_of
from worldwright.core.types import PyTree

_MOST_VIEWS_COMPARED = 6


def check_numbers(context: CheckContext, episode: Episode) -> None:
    """Check that observations are finite and within their bounds, and that rewards are finite."""
    for traj in episode.trajectories.values():
        obs, layout, whose = traj.obs, traj.agent.observations, traj.agent.whose
        if obs.dtype.kind == "f" and (at := first_true(~np.isfinite(obs))):
            seen = f"{layout.describe(at.column)}{whose} is {obs[at]} {when(traj.start + at.step)}."
            context.report("obs-nonfinite", seen, episode, traj.start + at.step)
        if len(obs) and ((obs.min(axis=0) < layout.low) | (obs.max(axis=0) > layout.high) | (obs[-1] != obs[-1])).any():
            _check_bounds(context, traj)
        if not math.isfinite(sum(traj.rewards)) and (at := first_true(~np.isfinite(traj.rewards)[:, None])):
            step = traj.start + at.step + 1
            seen = f"The reward{whose} is {traj.rewards[at.step]:.3g} {when(step)}."
            context.report("reward-nonfinite", seen, episode, step)


def _check_bounds(context: CheckContext, traj: Trajectory) -> None:
    obs, layout = traj.obs, traj.agent.observations
    slack = 1e-7 * np.abs(obs) if obs.dtype == np.float64 else 0  # the bounds may be rounded to float32
    if at := first_true(((obs + slack < layout.low) | (obs - slack > layout.high)) & np.isfinite(obs)):
        step, bounds = traj.start + at.step, f"{layout.low[at.column]:.6g} to {layout.high[at.column]:.6g}"
        if (leaf := layout.leaf_at(at.column)).opaque:
            seen = f"{layout.describe(at.column)}{traj.agent.whose} is not in {leaf.space!r:.200} {when(step)}."
            context.report("obs-out-of-space", seen, traj.episode, step)
            return
        seen = f"{layout.describe(at.column)}{traj.agent.whose} is {obs[at]:.8g} {when(step)}"
        context.report("obs-out-of-space", f"{seen}, outside its bounds of {bounds}.", traj.episode, step)


def check_dtypes(context: CheckContext, traj: Trajectory, first: tuple[Any, ...] | None, now: tuple[Any, ...]) -> None:
    """Compare an observation's dtypes with its space's, or with those of the `first` observation."""
    for index, (leaf, dtype) in enumerate(zip(traj.agent.observations.leaves, now, strict=True)):
        name, shown = f"obs{leaf.path}{traj.agent.whose}", getattr(dtype, "__name__", dtype)
        if leaf.opaque:
            continue
        if first is None and not _fits(leaf, dtype):
            harmless = isinstance(dtype, np.dtype) and np.can_cast(dtype, leaf.space.dtype)
            seen = f"{name} is {shown}, but its space is {leaf.space}."
            context.report("obs-dtype", seen, traj.episode, severity="note" if harmless else None)
        elif first and dtype != first[index] and not (leaf.space.shape == () and _fits(leaf, dtype)):
            earlier = getattr(first[index], "__name__", first[index])
            seen = f"{name} is {shown} {when(traj.stop)}, after being {earlier}. Its space is {leaf.space}."
            context.report("dtype-drift", seen, traj.episode, history=not traj.stop)


def _fits(leaf: Leaf, dtype: np.dtype | type) -> bool:
    if isinstance(leaf.space, spaces.Box):
        return isinstance(dtype, np.dtype) and dtype == leaf.space.dtype
    return dtype in (list, tuple) or np.dtype(dtype).kind in "biu"


def check_aliasing(context: CheckContext, episode: Episode, later: Episode | None = None) -> None:
    """Detect an observation or info that changed after it was returned, by a step or by the reset of `later`."""
    cause = "a later step" if later is None else "the next reset"
    for traj in episode.trajectories.values():
        for step, (obs, info, original) in enumerate(traj.returned, len(traj.obs) - len(traj.returned)):
            changed = {"obs-aliased": _changed_column(traj.agent.observations, obs, traj.obs[step])}
            if (info or original) and (current := snapshot(info)) != original:
                changed["info-aliased"] = f"info{changed_part(original, current)}"
            for kind, name in changed.items():
                if name:
                    seen = f"{name}{traj.agent.whose}, as returned {when(traj.start + step)}, was changed by {cause}."
                    context.report(kind, seen, episode if later is None else later, history=later is not None)


def _changed_column(layout: ObservationLayout, obs: PyTree, original: np.ndarray) -> str | None:
    try:
        now = layout.flatten(obs)[0].astype(original.dtype, copy=False)
    except ContractError:
        return "obs"
    return None if now.tobytes() == original.tobytes() else layout.describe(int(differs(now, original).argmax()))


def check_separate_views(context: CheckContext, episode: Episode, obs: Mapping[AgentId, PyTree]) -> None:
    """Detect two agents whose observations share writable memory."""
    if len(episode) > 8 and len(episode) % 4 and not any(traj.ended for traj in episode.trajectories.values()):
        return
    agents = [traj.agent for id, traj in episode.trajectories.items() if id in obs and traj.stop == len(episode)]
    views = [
        (agent.id, leaf)
        for agent in agents[:_MOST_VIEWS_COMPARED] + agents[_MOST_VIEWS_COMPARED:][-1:]
        for leaf in leaves_of(agent.observations.space, obs[agent.id])
        if isinstance(leaf, list) or (isinstance(leaf, np.ndarray) and leaf.flags.writeable)
    ]
    for (one, a), (other, b) in itertools.combinations(views, 2):
        if one != other and (a is b or (isinstance(a, np.ndarray) and np.shares_memory(a, b))):
            seen = f"The observations of agents {one!r} and {other!r} share memory {when(len(episode))}."
            context.report("agents-share-obs", seen, episode)
