"""Observations, or features of them, that never vary."""

import collections

import numpy as np
from gymnasium import spaces

from worldwright.checker.layouts import Observations, Part
from worldwright.checker.player import Player
from worldwright.checker.session import Session
from worldwright.checker.trials import Track, Trial
from worldwright.core.stateful import authored

_LARGEST_VECTOR = 64  # beyond this, or with two axes, an array is a map, in which some cells stay as they are
_FEWEST_STEPS = 500
_NAMES_SHOWN = 5


def check_variation(session: Session, player: Player, trials: list[Trial]) -> None:
    own = authored(player.env)
    by_design = getattr(getattr(own, "env", own), "has_constant_features", False)  # a ww.Env is one level down
    by_agent, by_layout = collections.defaultdict(list), collections.defaultdict(list)
    for track in [track for trial in trials for track in trial.tracks.values() if len(track.rows) > 1]:
        by_agent[track.role.agent].append(track)
        by_layout[track.role.observations].append(track)
    if sum(map(len, trials)) < _FEWEST_STEPS:
        return
    for tracks in by_agent.values():
        role, (low, high) = tracks[0].role, _extremes(tracks)
        declared = _declared_to_vary(role.observations)
        if declared.any() and (low == high)[declared].all():
            one_step = all(len(track.rewards) == 1 for track in tracks)  # a bandit has nothing to show
            seen = f"The observation{role.whose} was the same in all of {len(tracks):,} episodes."
            session.report("constant-obs", seen, trials[0], 10, severity="note" if one_step else "error")
    for layout, tracks in by_layout.items():
        low, high = _extremes(tracks)
        still = (low == high) & _declared_to_vary(layout)
        if (still == _declared_to_vary(layout)).all():
            continue
        for part in layout.parts:
            if (columns := part.columns.start + np.flatnonzero(still[part.columns])).size:
                is_map = not part.opaque and (
                    len(part.low) > _LARGEST_VECTOR or np.squeeze(np.empty(part.space.shape)).ndim > 1
                )
                if is_map and len(columns) < len(part.low):
                    continue
                names = ", ".join(f"{layout.describe(c)} = {low[c]:.4g}" for c in columns[:_NAMES_SHOWN])
                more = f" and {len(columns) - _NAMES_SHOWN} more" if len(columns) > _NAMES_SHOWN else ""
                excusable = np.ptp(low[columns]) > 0 if is_map else _holds_flags(part, tracks, low[columns])
                excusable = excusable or part.path == "['desired_goal']"  # a goal task must show even a fixed goal
                seen = f"In {len(trials):,} episodes these never varied, though their bounds allow it: {names}{more}."
                session.report("constant-obs", seen, trials[0], 10, severity="note" if excusable or by_design else None)


def _declared_to_vary(layout: Observations) -> np.ndarray:
    return (layout.low < layout.high) & layout.features


def _extremes(tracks: list[Track]) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = zip(*((track.table.min(axis=0), track.table.max(axis=0)) for track in tracks), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _holds_flags(part: Part, tracks: list[Track], constants: np.ndarray) -> bool:
    """Whether these look like flags, or one-hot entries, for states that play did not reach."""
    values = np.concatenate([track.table[:, part.columns] for track in tracks[:50]])
    varying = values[:, np.ptp(values.astype(float), axis=0) > 0]
    flags = np.isin(varying, (-1, 0, 1)).all(axis=0)
    mostly_flags = flags.sum() >= 2 and flags.mean() >= 0.5
    return np.isin(constants, (-1, 0, 1)).all() and (
        mostly_flags or (isinstance(part.space, spaces.MultiBinary) and flags.any())
    )  # type: ignore[return-value]
