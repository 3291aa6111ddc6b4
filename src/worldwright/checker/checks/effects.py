"""What an action changes, and when: found by replaying an episode with one thing altered."""

import collections
import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.layouts import Actions
from worldwright.checker.player import Player
from worldwright.checker.policies import replaying
from worldwright.checker.session import Session
from worldwright.checker.subject import fresh
from worldwright.checker.trials import Policy, Role, Track, Trial, first_difference
from worldwright.checker.values import unequal

_STEPS_TO_CALL_DEAD = 4000
_MOST_AGENTS = 8
_FORKS = 80
_FOLLOW = 4  # steps watched after a fork
_ENOUGH_EVIDENCE = 8


def _play(session: Session, player: Player, seed: int | None, policy: Policy, limit: int, **options: Any) -> Trial:
    """An episode that nothing from earlier ones can affect."""
    with fresh(session) if session.copyable and session.leaks else contextlib.nullcontext(player) as clean:
        return clean.play(seed, policy, limit, **options)


def check_dead_actions(session: Session, player: Player, trials: list[Trial]) -> None:
    """Replay episodes with one column of one agent's action changed throughout, until that makes a difference."""
    if not (trials := [trial for trial in trials if not trial.error and len(trial)]):
        return
    roles = list({track.role.agent: track.role for trial in trials for track in trial.tracks.values()}.values())
    roles = roles[: _MOST_AGENTS - 1] + roles[_MOST_AGENTS - 1 :][-1:]
    suspects = [
        (role, c) for role in roles for c in range(role.actions.size) if role.actions.low[c] < role.actions.high[c]
    ]
    # The episodes with the most varied rewards are likeliest to have reached where a column matters.
    eventful = sorted(trials, key=lambda trial: -sum(len(set(track.rewards)) for track in trial.tracks.values()))
    rounds = [(trials[0], 4), *((trial, 400) for pair in zip(trials, eventful, strict=True) for trial in pair)]
    session.allow(4 * _STEPS_TO_CALL_DEAD, 0.12)
    tried, costly = 0, False
    for trial, limit in list(dict.fromkeys(rounds))[:300]:
        if not suspects or not session.may_go_on or tried >= _STEPS_TO_CALL_DEAD * session.effort:
            break
        limit = min(limit, len(trial))
        original = _play(session, player, trial.seed, replaying(trial.script), limit) if session.leaks else trial
        for suspect in list(suspects):
            altered = _play(session, player, trial.seed, _altering(trial, *suspect, session.rng), limit)
            if not altered.error and not first_difference(original, altered):
                continue
            if altered.error or not _only_costs(session, player, original, altered, *suspect):
                suspects.remove(suspect)
            else:
                costly = True
        tried += limit * session.in_time
    if suspects and tried >= min(200, sum(map(len, trials)) // 8):
        names = [f"{role.actions.describe(column)}{role.whose}" for role, column in suspects]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        seen = f"Changing {listed} at each of {tried:,} steps changed no observation or ending, "
        seen += "and the reward only by a cost of its size." if costly else "and no reward."
        session.report("dead-action", seen, trials[0], 50)


def _only_costs(session: Session, player: Player, original: Trial, altered: Trial, role: Role, column: int) -> bool:
    """Whether a column that changed the reward changed nothing else, and does the same with either sign."""
    actions = role.actions
    if (
        actions.whole[column]
        or actions.least[column] != -actions.most[column]
        or first_difference(original, altered, rewards=False)
    ):
        return False
    flip = np.where(np.arange(actions.size) == column, -1, 1)
    script = [
        {agent: row * flip if agent == role.agent else row for agent, row in step.items()} for step in altered.script
    ]
    return not first_difference(altered, _play(session, player, altered.seed, replaying(script), len(script)))


def _altering(trial: Trial, role: Role, column: int, rng: np.random.Generator) -> Policy:
    original, actions = replaying(trial.script), role.actions
    least, most = actions.least[column], actions.most[column]

    def policy(step: int, track: Track) -> np.ndarray:
        row = original(step, track)
        if track.role.agent == role.agent:
            row = row.copy()
            if actions.whole[column]:
                row[column] = least + (row[column] - least + rng.integers(1, int(most - least) + 1)) % (
                    most - least + 1
                )
            else:
                row[column] = least if row[column] > (least + most) / 2 else most
        return row

    return policy


class _Fork(NamedTuple):
    """How one agent's results differ between two episodes that part at one step, and act alike after it."""

    trial: Trial
    step: int
    choices: tuple[bytes, bytes]
    obs: list[bool]  # whether they differ, for that step and the next few
    mask: list[bool]
    reward: list[float]  # the differences
    ending: bool  # whether only one ended on that step
    mirrored: bool  # whether the two actions are opposites, which any cost of effort treats alike


def check_lag(session: Session, player: Player, trials: list[Trial]) -> None:
    """An action that shows in the reward at once must not show in the observation, or the mask, only later."""
    trials = [trial for trial in trials if not trial.error and len(trial)]
    session.allow(8000, 0.1)
    forks = collections.defaultdict(list)
    for number in range(_FORKS if trials else 0):
        if not session.may_go_on:
            break
        trial = trials[session.rng.integers(len(trials))]
        for track, fork in _fork(session, player, trial, number):
            forks[track.role.observations].append((track, fork))
        prompt = [
            any(f.obs[0] for _, f in own) and (own[0][0].masks[0] is None or any(f.mask[0] for _, f in own))
            for own in forks.values()
        ]
        if number >= 8 and all(prompt):
            return
    for own in forks.values():
        _judge_lag(session, own[0][0].role, [fork for _, fork in own])


def _fork(session: Session, player: Player, trial: Trial, number: int) -> list[tuple[Track, _Fork]]:
    rewards = next(iter(trial.tracks.values())).rewards[:150]
    # Where rewards are sparse, only the steps that earned something unusual can show the difference.
    usual = collections.Counter(rewards).most_common(1)[0][0] if rewards else None
    unusual = [step for step, reward in enumerate(rewards) if reward != usual] + [len(trial) - 1] * (
        trial.ended and len(trial) <= 150
    )
    as_played = number % 2 == 1 and bool(unusual)
    step = int(session.rng.choice(unusual)) if as_played else int(session.rng.integers(min(len(trial), 30)))
    script = trial.script + trial.script[-1:] * _FOLLOW

    def branch(side: int) -> Trial:
        def policy(now: int, track: Track) -> np.ndarray:
            row = replaying(script)(now, track)
            if now != step:
                return row
            return _pair(track.role.actions, row if as_played else None, number // 2)[side]

        return _play(session, player, trial.seed, policy, step + _FOLLOW)

    a, b = branch(0), branch(1)
    found = []
    for agent, mine in a.tracks.items():
        theirs, at = b.tracks.get(agent), step - mine.start
        if not theirs or a.error or b.error or at < 0 or min(len(mine.rewards), len(theirs.rewards)) <= at:
            continue
        after = range(at + 1, min(len(mine.rows), len(theirs.rows)))
        obs = [bool(row.any()) for row in unequal(mine.features[after], theirs.features[after])]
        masks = [(mine.masks[i], theirs.masks[i]) for i in after]
        rows = a.script[step][agent], b.script[step][agent]
        fork = _Fork(
            a,
            step + 1,
            (rows[0].tobytes(), rows[1].tobytes()),
            obs,
            [x is not None and y is not None and bool((x != y).any()) for x, y in masks],
            [mine.rewards[i - 1] - theirs.rewards[i - 1] for i in after],
            (mine.terminated and mine.stop == step + 1) != (theirs.terminated and theirs.stop == step + 1),
            not mine.role.actions.whole.any() and bool((rows[0] == -rows[1]).all()),
        )
        found.append((mine, fork))
    return found


def _pair(actions: Actions, played: np.ndarray | None, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Two actions far apart. Few pairs are used, so that each is seen in many states."""
    if actions.size == 1 and actions.whole[0]:
        count = max(2, int(actions.most[0] - actions.least[0]) + 1)
        first = actions.least + number % count if played is None else played
        return np.minimum(first, actions.most), np.minimum(
            actions.least + (first - actions.least + 1 + number // count % (count - 1)) % count, actions.most
        )
    if played is not None:
        return played, actions.least + actions.most - played
    signs = np.array(list(itertools.islice(itertools.cycle([0.0, number % 2]), actions.size)))
    return actions.at(signs), actions.at(1 - signs)


def _judge_lag(session: Session, role: Role, forks: list[_Fork]) -> None:
    late = [fork for fork in forks if any(fork.obs[1:])]
    if not any(fork.obs[0] for fork in forks):
        if len(late) >= _ENOUGH_EVIDENCE and (witness := _reward_follows_state(forks)):
            seen = (
                f"Changing the action at step {witness.step} changes that step's reward or ending, but not its "
                f"observation{role.whose}. In {len(forks)} such tests the observation never answered at once, and in "
                f"{len(late)} it answered later."
            )
            session.report("obs-lag", seen, witness.trial, witness.step)
    elif not any(fork.mask[0] for fork in forks):
        stale = [fork for fork in forks if fork.obs[0] and any(fork.mask[1:2])]
        if len(stale) >= _ENOUGH_EVIDENCE:
            seen = (
                f"The action mask{role.whose} is a step behind: in {len(stale)} tests, an action changed the "
                "observation at once but the mask only on the next step, and it never changed the mask at once."
            )
            session.report("bad-action-mask", seen, stale[0].trial, stale[0].step + 1, severity="warning")
    hidden = [fork for fork in forks if any(abs(change) > 0 for change in fork.reward[1:])]
    frozen = all(not unequal(t.features, t.features[0]).any() for fork in forks for t in fork.trial.tracks.values())
    if frozen and len(hidden) >= _ENOUGH_EVIDENCE:
        seen = f"The observation{role.whose} never changes within an episode, though actions change later rewards."
        session.report("constant-obs", seen, hidden[0].trial)


def _reward_follows_state(forks: list[_Fork]) -> _Fork | None:
    """A fork whose reward shows the new state. A cost of the action alone does not count: the delay may be real."""
    first_seen: dict[tuple[bytes, bytes], _Fork] = {}
    for fork in forks:
        now, *later = fork.reward
        other = first_seen.setdefault(fork.choices, fork)
        if fork.ending or (
            abs(now) > 0 and (fork.mirrored or (later and np.isclose(now, later[0], rtol=1e-4, atol=0)))
        ):
            return fork
        if not np.isclose(now, other.reward[0], rtol=1e-3, atol=1e-5, equal_nan=True):
            return fork if now else other
    return None


def check_wild_actions(session: Session, player: Player) -> None:
    """A Gaussian policy overshoots the bounds, and clipping in place then changes its action."""

    def policy(step: int, track: Track) -> np.ndarray:
        actions = track.role.actions
        return np.where(actions.whole, actions.least, actions.most + 1 if step % 2 else actions.least - 1)

    session.allow(10, 0.02)
    player.play(session.new_seed(), policy, 4, quiet=True)
