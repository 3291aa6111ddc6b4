"""Whether `compute_reward` reproduces the rewards that `step` gave."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.context import CheckContext, describe_error, when
from worldwright.checker.episode import Episode, Trajectory, trajectories_of
from worldwright.checker.layouts import Leaf
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_START
from worldwright.core.hooks import hook


class _Mismatch(NamedTuple):
    seen: str
    steps: int  # that it takes to reproduce it


def check_goals(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Call `compute_reward` long after each episode, as a replay buffer would."""
    layout = runner.agent(runner.possible_agents[0]).observations
    if not (runner.single and layout.achieved_goal and layout.desired_goal):
        return
    if not (compute := hook(runner.env, "compute_reward")):
        context.report("unchecked", "The observation holds goals, but there is no compute_reward to check.")
        return
    context.start_budget(1, 0.05)
    for traj in trajectories_of(episode for episode in episodes if not episode.error):
        if traj.rewards and context.in_time:
            goals = _goals(traj, layout.achieved_goal), _goals(traj, layout.desired_goal)
            if mismatch := _find_mismatch(context, traj, compute, *goals):
                context.report("goal-reward-mismatch", mismatch.seen, traj.episode, mismatch.steps)
                return


def _goals(traj: Trajectory, leaf: Leaf) -> np.ndarray:
    return traj.obs[1:, leaf.columns].astype(leaf.space.dtype).reshape(-1, *leaf.space.shape)


def _find_mismatch(
    context: CheckContext, traj: Trajectory, compute: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray
) -> _Mismatch | None:
    infos, rewards = [returned.info for returned in traj.returned[1:]], np.array(traj.rewards)

    def compare(where: int | slice, info: object, how: str) -> _Mismatch | None:
        wanted, steps = rewards[where], np.ravel(np.arange(1, len(rewards) + 1)[where]).tolist()
        try:
            with context.watchdog.timing("compute_reward", SLOW_START):
                got = np.asarray(compute(achieved[where].copy(), desired[where].copy(), info), float)
        except Exception as error:
            return _Mismatch(f"compute_reward, on {how}, raised {describe_error(error)}", steps[-1])
        if got.shape != wanted.shape and not (wanted.ndim == 0 and got.size == 1):
            return _Mismatch(f"compute_reward, on {how}, gave shape {got.shape} in place of {wanted.shape}.", steps[-1])
        for i in np.flatnonzero(~np.isclose(got, wanted, rtol=1e-4, atol=1e-5, equal_nan=True)):
            seen = f"step gave {wanted.flat[i]:.6g} {when(steps[i])}, but compute_reward gives {got.flat[i]:.6g}"
            return _Mismatch(f"{seen} on {how}.", steps[-1])
        return None

    # Libraries pass a batch of infos either as an array of dicts or as a dict of arrays. One form must work.
    by_name = {name: np.array([info.get(name) for info in infos]) for name, x in infos[0].items() if np.isscalar(x)}
    batched = compare(slice(None), np.array(infos, object), "a batch of the returned goals")
    if batched and not compare(slice(None), by_name, ""):
        batched = None
    changes = np.flatnonzero(np.diff(rewards, prepend=np.nan) != 0)[:10].tolist()
    indices = range(len(rewards)) if batched else [*changes, len(rewards) - 1]
    return next(filter(None, (compare(i, infos[i], "the goals that it returned") for i in indices)), batched)
