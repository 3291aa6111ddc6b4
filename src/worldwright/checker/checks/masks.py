"""Whether the action mask agrees with what the environment does with each action."""

import collections
import re
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.player import Player
from worldwright.checker.session import Session, when
from worldwright.checker.trials import Track, Trial
from worldwright.checker.values import unequal

_REFUSAL_WORDS = re.compile(r"illegal|not legal|invalid (action|move)|not allowed|masked", re.IGNORECASE)
_FEWEST = 3


class _Move(NamedTuple):
    trial: Trial
    step: int
    action: int
    allowed: bool
    place: bytes  # the observation before it
    moved: bool  # whether the observation changed, clocks apart
    reward: float


def check_masks(session: Session, player: Player, trials: list[Trial]) -> None:
    """Try forbidden actions too, to learn how a refusal looks, and compare refusals with the mask."""
    if not any(_is_masked(track) for trial in trials for track in trial.tracks.values()):
        return

    def reckless(step: int, track: Track) -> np.ndarray:
        actions, mask = track.role.actions, track.masks[-1]
        row = actions.at(session.rng.random(actions.size))
        return row if mask is None or session.rng.random() < 0.4 else actions.legal(row, mask, session.new_seed())

    session.allow(3000, 0.08)
    tried: list[Trial] = []
    while session.may_go_on and len(tried) < 250:
        tried.append(player.play(session.new_seed(), reckless, 200, quiet=True, heed_masks=False))
    _check_exceptions(session, trials, tried)
    by_role = collections.defaultdict(list)
    for trial in trials[:200] + tried:
        for track in filter(_is_masked, trial.tracks.values()):
            by_role[track.role.observations].append((trial, track))
    for played in by_role.values():
        _judge(session, _moves(played))


def _is_masked(track: Track) -> bool:
    return len(track.role.actions.choices) == 1 and len(track.masks) > 0 and track.masks[0] is not None


def _check_exceptions(session: Session, legal: list[Trial], reckless: list[Trial]) -> None:
    def signature(error: Any) -> tuple[type, str]:
        return type(error), re.sub(r"\d+", "", str(error))

    refusals = {signature(trial.error) for trial in reckless if trial.error and not _last_was_allowed(trial)}
    for trial in legal:
        words = str(trial.error or "")
        if words and len(trial) and (_REFUSAL_WORDS.search(words) or signature(trial.error) in refusals):
            seen = f"An action that the mask allows was refused {when(len(trial))}: {words:.200}"
            session.report("bad-action-mask", seen, trial)


def _last_was_allowed(trial: Trial) -> bool:
    for agent, row in trial.script[-1].items() if trial.script else ():
        track = trial.tracks[agent]
        if (
            _is_masked(track)
            and (mask := track.masks[-1]) is not None
            and not mask[int(row[0] - track.role.actions.low[0])]
        ):
            return False
    return True


def _moves(played: list[tuple[Trial, Track]]) -> list[_Move]:
    tables = [track.features[:201] for _, track in played]
    changes = [unequal(table[1:], table[:-1]) for table in tables]
    restless = np.concatenate(changes).mean(axis=0) > 0.97 if any(map(len, changes)) else np.False_
    moves = []
    for (trial, track), table, changed in zip(played, tables, changes, strict=True):
        for i, moved in enumerate((changed & ~restless).any(axis=1).tolist()):
            if (mask := track.masks[i]) is not None:
                action = int(trial.script[track.start + i][track.role.agent][0] - track.role.actions.low[0])
                move = _Move(
                    trial, track.start + i + 1, action, bool(mask[action]), table[i].tobytes(), moved, track.rewards[i]
                )
                moves.append(move)
    return moves


def _judge(session: Session, moves: list[_Move]) -> None:
    allowed, forbidden = [m for m in moves if m.allowed], [m for m in moves if not m.allowed]
    effective = {move.action for move in moves if move.moved}
    ordinary = {move.reward for move in moves if move.moved}
    outcomes = collections.Counter((move.moved, move.reward) for move in forbidden)

    def report(refused: list[_Move], accepted: list[_Move]) -> None:
        move, parts = (refused or accepted)[0], []
        if refused:
            parts.append(
                f"The mask allowed action {move.action} {when(move.step)}, but it was refused, "
                f"for a reward of {move.reward:.4g}."
            )
        if accepted:
            parts.append(
                f"The mask forbade {len(accepted):,} of the actions tried that were carried out like any other."
            )
        session.report(
            "bad-action-mask",
            " ".join(parts),
            move.trial,
            move.step,
            severity="error" if refused and accepted else "warning",
        )

    # A penalty that is only ever paid for doing nothing marks a refusal beyond doubt.
    idle = collections.defaultdict(set)
    for move in moves:
        if not move.moved and move.reward < 0 and move.reward not in ordinary:
            idle[move.reward].add(move.place)
    fines = {
        reward
        for reward, places in idle.items()
        if len(places) >= _FEWEST and (not forbidden or outcomes[False, reward])
    }
    refused = [m for m in allowed if m.reward in fines and m.action in effective]
    always_fined = all(m.moved or m.reward in fines for m in forbidden)
    accepted = [m for m in forbidden if m.moved and m.reward > max(fines)] if fines and always_fined else []
    if len(refused) >= _FEWEST or len(accepted) >= _FEWEST:
        report(refused, accepted)
        return
    # Otherwise one action must be seen both ways: refused when allowed, and carried out when forbidden.
    lowest = min((move.reward for move in moves), default=0.0)
    for moved, reward in dict(collections.Counter((m.moved, m.reward) for m in moves).most_common(20)):
        if (moved and not reward == lowest < 0) or reward > 0:
            continue
        refused = [m for m in allowed if (m.moved, m.reward) == (moved, reward)]
        accepted = [m for m in forbidden if m.moved and (not moved or m.reward > reward)]
        for action in effective:
            pair = [[m for m in some if m.action == action] for some in (refused, accepted)]
            if min(map(len, pair)) >= _FEWEST and _decided_by_state(moves, action, moved, reward):
                report(*pair)
                return


def _decided_by_state(moves: list[_Move], action: int, moved: bool, reward: float) -> bool:
    """Whether this outcome of `action` follows from the observation, as a refusal does and a slip does not."""
    results = collections.defaultdict(list)
    for move in moves:
        if move.action == action:
            results[move.place].append((move.moved, move.reward) == (moved, reward))
    repeated = [set(seen) for seen in results.values() if len(seen) > 1]
    return all(len(seen) == 1 for seen in repeated) and (not moved or len(repeated) >= 10)
