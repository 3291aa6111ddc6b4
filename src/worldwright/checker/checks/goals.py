"""Whether `compute_reward` gives back the rewards that `step` gave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from worldwright.checker.player import Player
from worldwright.checker.session import Session, described, when
from worldwright.checker.trials import Track, Trial

_GOALS = ("['achieved_goal']", "['desired_goal']")


def check_goals(session: Session, player: Player, trials: list[Trial]) -> None:
    """It is asked long after each episode, as a replay buffer would."""
    if not player.single or not set(_GOALS) <= {part.path for part in player.role(None).observations.parts}:
        return
    if not (compute := player.attribute("compute_reward")):
        session.report("unchecked", "The observation holds goals, but there is no compute_reward to check.")
        return
    session.allow(1, 0.05)
    for trial in trials:
        track = trial.tracks.get(None)
        if (
            track
            and len(track.rows) > 1
            and not trial.error
            and session.in_time
            and not session.found("goal-reward-mismatch")
        ):
            _check_episode(session, trial, track, compute)


def _check_episode(session: Session, trial: Trial, track: Track, compute: Callable[..., Any]) -> None:
    parts = {part.path: part for part in track.role.observations.parts}
    achieved, desired = (
        track.table[1:, part.columns].astype(part.space.dtype).reshape(-1, *part.space.shape)
        for part in map(parts.__getitem__, _GOALS)
    )
    infos, rewards = [info for _, info, _ in track.handed_out[1:]], np.array(track.rewards)

    def problem(where: Any, info: Any, how: str) -> tuple[str, int] | None:
        wanted, steps = rewards[where], np.arange(1, len(rewards) + 1)[where]
        session.watch.enter("compute_reward", 3.0)
        try:
            got = np.asarray(compute(achieved[where].copy(), desired[where].copy(), info), float)
        except Exception as error:
            return f"compute_reward, on {how}, raised {described(error)}", int(np.max(steps))
        finally:
            session.watch.call = None
        if got.shape != wanted.shape and not (wanted.ndim == 0 and got.size == 1):
            return f"compute_reward, on {how}, gave shape {got.shape} in place of {wanted.shape}.", int(np.max(steps))
        if not (wrong := ~np.isclose(got, wanted, rtol=1e-4, atol=1e-5, equal_nan=True).ravel()).any():
            return None
        i = int(wrong.argmax())
        step = int(np.ravel(steps)[i])
        return (
            f"step gave {wanted.flat[i]:.6g} {when(step)}, but compute_reward gives {got.flat[i]:.6g} on {how}.",
            step if wanted.ndim == 0 else len(rewards),
        )

    # Libraries hand over a batch of infos in different forms, and it need take only one.
    by_name = {
        name: np.array([info.get(name) for info in infos]) for name, value in infos[0].items() if np.isscalar(value)
    }
    found = problem(slice(None), np.array(infos, object), "a batch of the returned goals")
    if found and not problem(slice(None), by_name, ""):
        found = None
    events = np.flatnonzero(np.diff(rewards, prepend=np.nan) != 0)[:10].tolist()
    for index in [*([] if found is None else range(len(rewards))), *events, len(rewards) - 1]:
        if single := problem(index, infos[index], "the goals that it returned"):
            found = single
            break
    if found:
        session.report("goal-reward-mismatch", found[0], trial, found[1])
