"""Whether the action mask agrees with what the environment does with each action."""

import collections
import re
from typing import NamedTuple

import numpy as np

from worldwright.checker.context import CheckContext, when
from worldwright.checker.episode import Episode, Trajectory, grouped, trajectories_of
from worldwright.checker.report import Severity
from worldwright.checker.runner import Runner
from worldwright.checker.values import differs

_REFUSAL_WORDS = re.compile(r"illegal|not legal|invalid (action|move)|not allowed|masked", re.IGNORECASE)
_FEWEST = 3
_SHARE_BY_CONTENTION = 0.25


class _Move(NamedTuple):
    episode: Episode
    step: int
    action: int
    allowed: bool
    obs: bytes  # before it
    moved: bool  # whether the observation changed, apart from columns that change at every step
    reward: float


def check_masks(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Play forbidden actions too, to learn how the environment refuses one, and compare its refusals with the mask."""
    if not any(map(_is_masked, trajectories_of(episodes))):
        return

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        layout, mask = traj.agent.actions, traj.masks[-1]
        action = layout.from_unit(context.rng.random(layout.size))
        if mask is None or context.rng.random() < 0.4:
            return action
        return layout.make_legal(action, mask, context.new_seed())

    context.start_budget(3000, 0.08)
    unmasked: list[Episode] = []
    while context.within_budget and len(unmasked) < 250:
        unmasked.append(runner.play(context.new_seed(), policy, 200, quiet=True, obey_masks=False))
    _check_exceptions(context, episodes, unmasked)
    for trajs in grouped(filter(_is_masked, trajectories_of(episodes[:200] + unmasked))):
        _check_refusals(context, _moves(trajs))


def _is_masked(traj: Trajectory) -> bool:
    return len(traj.agent.actions.choices) == 1 and len(traj.masks) > 0 and traj.masks[0] is not None


def _check_exceptions(context: CheckContext, legal: list[Episode], unmasked: list[Episode]) -> None:
    """Detect an allowed action that raises as forbidden ones do."""

    def signature(error: BaseException | None) -> tuple[type, str]:
        return type(error), re.sub(r"\d+", "", str(error))

    refusals = {signature(episode.error) for episode in unmasked if episode.error and _last_was_forbidden(episode)}
    for episode in legal:
        words = str(episode.error or "")
        if words and len(episode) and (_REFUSAL_WORDS.search(words) or signature(episode.error) in refusals):
            seen = f"An action that the mask allows was refused {when(len(episode))}: {words:.200}"
            context.report("bad-action-mask", seen, episode)


def _last_was_forbidden(episode: Episode) -> bool:
    acted = filter(_is_masked, (episode.trajectories[id] for joint in episode.actions[-1:] for id in joint))
    return any((mask := t.masks[-1]) is not None and not mask[t.choice(len(episode) - 1 - t.start)] for t in acted)


def _moves(trajs: list[Trajectory]) -> list[_Move]:
    features = [traj.features[:201] for traj in trajs]
    changes = [differs(obs[1:], obs[:-1]) for obs in features]
    clocks = np.concatenate(changes).mean(axis=0) > 0.97 if any(map(len, changes)) else np.False_
    return [
        _Move(traj.episode, traj.start + i + 1, action := traj.choice(i), mask[action], obs[i].tobytes(), moved, reward)
        for traj, obs, changed in zip(trajs, features, changes, strict=True)
        for i, (moved, reward) in enumerate(zip((changed & ~clocks).any(axis=1).tolist(), traj.rewards, strict=False))
        if (mask := traj.masks[i]) is not None
    ]


def _check_refusals(context: CheckContext, moves: list[_Move]) -> None:
    """Detect allowed actions that are refused, and forbidden ones that are carried out."""
    allowed, forbidden = [m for m in moves if m.allowed], [m for m in moves if not m.allowed]
    effective = {move.action for move in moves if move.moved}
    ordinary_rewards = {move.reward for move in moves if move.moved}
    # A penalty that is only ever paid when nothing changes is certain to mark a refusal.
    states_by_penalty = collections.defaultdict(set)
    for move in moves:
        if not move.moved and move.reward < 0 and move.reward not in ordinary_rewards:
            states_by_penalty[move.reward].add(move.obs)
    penalties = {reward for reward, states in states_by_penalty.items() if len(states) >= _FEWEST}
    penalties &= {m.reward for m in forbidden if not m.moved} if forbidden else penalties
    refused = [m for m in allowed if m.reward in penalties and m.action in effective]
    always_penalized = penalties and all(m.moved or m.reward in penalties for m in forbidden)
    accepted = [m for m in forbidden if m.moved and m.reward > max(penalties)] if always_penalized else []
    if _enough(context, refused, allowed) or _enough(context, accepted, forbidden):
        _report(context, refused, accepted)
        return
    # Otherwise one action must be seen both ways: refused when allowed, and carried out when forbidden.
    lowest = min((move.reward for move in moves), default=0.0)
    for (moved, reward), _ in collections.Counter((m.moved, m.reward) for m in moves).most_common(20):
        if (moved and not reward == lowest < 0) or reward > 0:
            continue
        refused = [m for m in allowed if (m.moved, m.reward) == (moved, reward)]
        accepted = [m for m in forbidden if m.moved and (not moved or m.reward > reward)]
        if moved and sum((m.moved, m.reward) == (moved, reward) for m in forbidden) < max(1, len(forbidden) / 10):
            continue  # forbidden actions seldom end so, so it is bad luck and no refusal
        for action in effective:
            pair = [[m for m in some if m.action == action] for some in (refused, accepted)]
            tried = [m for m in allowed if m.action == action]
            both_ways = _enough(context, pair[0], tried) and len(pair[1]) >= _FEWEST
            if both_ways and _is_deterministic(moves, action, moved, reward):
                _report(context, *pair)
                return


def _enough(context: CheckContext, odd: list[_Move], tried: list[_Move]) -> bool:
    """Where agents act at once, one may block or free another's move, so a few such moves prove nothing."""
    return len(odd) >= max(_FEWEST, _SHARE_BY_CONTENTION * len(tried) if context.spec.groups else 0)


def _report(context: CheckContext, refused: list[_Move], accepted: list[_Move]) -> None:
    move, parts = (refused or accepted)[0], []
    if refused:
        parts.append(f"The mask allowed action {move.action} {when(move.step)}, but it was refused,")
        parts.append(f"for a reward of {move.reward:.4g}.")
    if accepted:
        parts.append(f"The mask forbade {len(accepted):,} of the actions tried that were carried out like any other.")
    severity: Severity = "error" if refused and accepted else "warning"
    context.report("bad-action-mask", " ".join(parts), move.episode, move.step, severity=severity)


def _is_deterministic(moves: list[_Move], action: int, moved: bool, reward: float) -> bool:
    """Whether the observation decides if `action` has this outcome, as for a refusal but not for a random slip."""
    results = collections.defaultdict(list)
    for move in moves:
        if move.action == action:
            results[move.obs].append((move.moved, move.reward) == (moved, reward))
    repeated = [set(seen) for seen in results.values() if len(seen) > 1]
    return all(len(seen) == 1 for seen in repeated) and (not moved or len(repeated) >= 10)
