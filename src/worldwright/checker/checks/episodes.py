"""Faults that show within a single episode, whatever it was played for."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.checker.layouts import Misfit, Part
from worldwright.checker.session import Session, when
from worldwright.checker.trials import Track, Trial
from worldwright.checker.values import changed_part, first_row, snapshot, unequal
from worldwright.core.spaces.plain import leaves_of

_ABSURD_REWARD = 2e6
_MOST_VIEWS_COMPARED = 6


def check_numbers(session: Session, trial: Trial) -> None:
    """Observations within their bounds, and everything finite."""
    for track in trial.tracks.values():
        table, layout, whose = track.table, track.role.observations, track.role.whose
        if table.dtype.kind == "f" and (place := first_row(~np.isfinite(table))):
            step = track.start + place[0]
            session.report(
                "obs-nonfinite", f"{layout.describe(place[1])}{whose} is {table[place]} {when(step)}.", trial, step
            )
        if (
            len(table)
            and ((table.min(axis=0) < layout.low) | (table.max(axis=0) > layout.high) | (table[-1] != table[-1])).any()
        ):
            _check_bounds(session, trial, track)
        if track.rewards and not sum(map(abs, track.rewards)) < _ABSURD_REWARD:
            rewards = np.array(track.rewards)
            huge = np.isfinite(rewards) & (np.abs(rewards) > _ABSURD_REWARD)
            for kind, flags in (("reward-nonfinite", ~np.isfinite(rewards)), ("reward-scale", huge)):
                if flags.any():
                    step = track.start + int(flags.argmax()) + 1
                    session.report(
                        kind, f"The reward{whose} is {rewards[flags.argmax()]:.3g} {when(step)}.", trial, step
                    )


def _check_bounds(session: Session, trial: Trial, track: Track) -> None:
    table, layout = track.table, track.role.observations
    slack = 1e-7 * np.abs(table) if table.dtype == np.float64 else 0  # the bounds may be rounded to float32
    if place := first_row(((table + slack < layout.low) | (table - slack > layout.high)) & np.isfinite(table)):
        step, column = track.start + place[0], place[1]
        session.report(
            "obs-out-of-space",
            f"{layout.describe(column)}{track.role.whose} is {table[place]:.8g} {when(step)}, outside its bounds "
            f"of {layout.low[column]:.6g} to {layout.high[column]:.6g}.",
            trial,
            step,
        )


def check_dtypes(session: Session, track: Track, first: tuple[Any, ...] | None, now: tuple[Any, ...]) -> None:
    """Compare an observation's dtypes with its space's, or with those of the first observation."""
    for place, (part, dtype) in enumerate(zip(track.role.observations.parts, now, strict=True)):
        name, shown = f"obs{part.path}{track.role.whose}", getattr(dtype, "__name__", dtype)
        if part.opaque:
            continue
        if first is None and not _fits(part, dtype):
            harmless = isinstance(dtype, np.dtype) and np.can_cast(dtype, part.space.dtype)
            seen = f"{name} is {shown}, but its space is {part.space}."
            session.report("obs-dtype", seen, session.trial, severity="note" if harmless else None)
        elif first and dtype != first[place] and not (part.space.shape == () and _fits(part, dtype)):
            earlier = getattr(first[place], "__name__", first[place])
            seen = f"{name} is {shown} {when(track.stop)}, after being {earlier}. Its space is {part.space}."
            session.report("dtype-drift", seen, session.trial, history=not track.stop)


def _fits(part: Part, dtype: Any) -> bool:
    if isinstance(part.space, spaces.Box):
        return isinstance(dtype, np.dtype) and dtype == part.space.dtype
    return dtype in (list, tuple) or np.dtype(dtype).kind in "biu"


def check_aliasing(session: Session, trial: Trial, later: Trial | None = None) -> None:
    """What was handed out must still hold what it held then. `later` has just been reset on the same instance."""
    for track in trial.tracks.values():
        layout, skipped = track.role.observations, len(track.rows) - len(track.handed_out)
        for row, (obs, info, original) in enumerate(track.handed_out, skipped):
            if not (info or original) and layout.is_plain(obs) and obs.tobytes() == track.table[row].tobytes():
                continue
            try:
                now = layout.read(obs)[0].astype(track.table.dtype, copy=False)
                column = (
                    None if now.tobytes() == track.table[row].tobytes() else unequal(now, track.table[row]).argmax()
                )
                changed = {} if column is None else {"obs-aliased": layout.describe(int(column))}
            except Misfit:
                changed = {"obs-aliased": "obs"}
            if (info or original) and (current := snapshot(info)) != original:
                changed["info-aliased"] = f"info{changed_part(original, current)}"
            for kind, name in changed.items():
                cause = "the next reset" if later is not None else "a later step"
                seen = f"{name}{track.role.whose}, as returned {when(track.start + row)}, was changed by {cause}."
                session.report(kind, seen, trial if later is None else later, history=later is not None)


def check_separate_views(session: Session, trial: Trial, seen: Mapping[Any, Any]) -> None:
    """No two agents' observations may lie in the same writable memory."""
    if len(trial) > 8 and len(trial) % 4 and not any(track.ended for track in trial.tracks.values()):
        return
    agents = [agent for agent, track in trial.tracks.items() if agent in seen and track.stop == len(trial)]
    views = [
        (agent, leaf)
        for agent in agents[:_MOST_VIEWS_COMPARED] + agents[_MOST_VIEWS_COMPARED:][-1:]
        for leaf in leaves_of(trial.tracks[agent].role.observations.space, seen[agent])
        if isinstance(leaf, list) or (isinstance(leaf, np.ndarray) and leaf.flags.writeable)
    ]
    for (agent, a), (other, b) in itertools.combinations(views, 2):
        if agent != other and (a is b or (isinstance(a, np.ndarray) and np.shares_memory(a, b))):
            seen_text = f"The observations of agents {agent!r} and {other!r} share memory {when(len(trial))}."
            session.report("agents-share-obs", seen_text, trial)
