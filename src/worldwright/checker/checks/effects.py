"""What an action changes, and when: found by replaying an episode with one thing altered."""

import collections
import contextlib
import functools
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from worldwright.checker.context import CheckContext
from worldwright.checker.episode import AgentSpec, Episode, Policy, Trajectory, first_difference, trajectories_of
from worldwright.checker.instances import fresh_runner
from worldwright.checker.layouts import ActionLayout
from worldwright.checker.policies import replaying
from worldwright.checker.runner import Runner
from worldwright.checker.values import differs

_STEPS_TO_CALL_DEAD = 4000
_MOST_AGENTS = 8
_WIDE = 20.0
_FORKS = 80
_STEPS_AFTER_FORK = 4
_ENOUGH_EVIDENCE = 8


def _play(context: CheckContext, runner: Runner, seed: int | None, policy: Policy, limit: int) -> Episode:
    """Play an episode that earlier ones cannot affect."""
    with fresh_runner(context, runner) if context.leaks else contextlib.nullcontext(runner) as clean:
        return clean.play(seed, policy, limit)


def check_dead_actions(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Detect an action column that affects nothing, by replaying episodes with it changed at every step."""
    if not (episodes := [episode for episode in episodes if not episode.error and len(episode)]):
        return
    agents = list(dict.fromkeys(traj.agent for traj in trajectories_of(episodes)))
    agents = agents[: _MOST_AGENTS - 1] + agents[_MOST_AGENTS - 1 :][-1:]
    suspects = [(agent, int(c)) for agent in agents for c in np.flatnonzero(agent.actions.low < agent.actions.high)]
    # The episodes with the most varied rewards are the likeliest to have reached a state where a column matters.
    varied = sorted(episodes, key=lambda e: -sum(len(set(traj.rewards)) for traj in e.trajectories.values()))
    rounds = [(episodes[0], 4), *((episode, 400) for pair in zip(episodes, varied, strict=True) for episode in pair)]
    context.start_budget(4 * _STEPS_TO_CALL_DEAD, 0.12)
    tried, costly = 0, False
    for episode, limit in list(dict.fromkeys(rounds))[:300]:
        if not suspects or not context.within_budget or tried >= _STEPS_TO_CALL_DEAD * context.effort:
            break
        limit = min(limit, len(episode))
        original = _play(context, runner, episode.seed, replaying(episode.actions), limit) if context.leaks else episode
        for agent, column in list(suspects):
            altered = _play(context, runner, episode.seed, _altering(episode, agent, column, context.rng), limit)
            if not altered.error and not first_difference(original, altered):
                continue
            if altered.error or not _only_costs(context, runner, original, altered, agent, column):
                suspects.remove((agent, column))
            else:
                costly = True
        tried += limit * context.in_time
    if suspects and tried >= min(200, sum(map(len, episodes)) // 8):
        names = [f"{agent.actions.describe(column)}{agent.whose}" for agent, column in suspects]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        seen = f"Changing {listed} at each of {tried:,} steps changed no observation or ending, "
        seen += "and the reward only by a cost of its size." if costly else "and no reward."
        context.report("dead-action", seen, episodes[0], 50)


def _only_costs(
    context: CheckContext, runner: Runner, original: Episode, altered: Episode, agent: AgentSpec, column: int
) -> bool:
    """Whether the column changes only the reward, and equally with either sign, as a control cost does."""
    layout = agent.actions
    symmetric = not layout.integer[column] and layout.min_action[column] == -layout.max_action[column]
    if not symmetric or first_difference(original, altered, rewards=False):
        return False
    flip = np.where(np.arange(layout.size) == column, -1, 1)
    flipped = [{id: x * flip if id == agent.id else x for id, x in joint.items()} for joint in altered.actions]
    return not first_difference(altered, _play(context, runner, altered.seed, replaying(flipped), len(flipped)))


def _altering(episode: Episode, agent: AgentSpec, column: int, rng: np.random.Generator) -> Policy:
    """A policy that replays `episode` with another value in one column of one agent's action."""
    low, high = agent.actions.min_action[column], agent.actions.max_action[column]

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        action = replaying(episode.actions)(step, traj).copy()
        if traj.agent.id == agent.id and agent.actions.integer[column]:
            action[column] = low + (action[column] - low + rng.integers(1, int(high - low) + 1)) % (high - low + 1)
        elif traj.agent.id == agent.id and high - low > _WIDE and step % 2:  # all that matters may lie near zero
            action[column] = np.clip(agent.actions.zero[column] + rng.normal(), low, high)
        elif traj.agent.id == agent.id:
            action[column] = low if action[column] > (low + high) / 2 else high
        return action

    return policy


class _Fork(NamedTuple):
    """How one agent's results differ between two episodes whose actions differ at a single step."""

    traj: Trajectory  # in the first of the two
    step: int
    actions: tuple[bytes, bytes]
    obs: list[bool]  # whether they differ, at that step and at the next few
    mask: list[bool]  # likewise
    reward: list[float]  # the differences
    ending: bool  # whether only one terminated at that step
    mirrored: bool  # whether the two actions are opposites, which a control cost treats alike


def check_lag(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Detect an observation or a mask that reflects an action later than the reward does."""
    episodes = [episode for episode in episodes if not episode.error and len(episode)]
    context.start_budget(8000, 0.1)
    by_layout = collections.defaultdict(list)
    for number in range(_FORKS if episodes else 0):
        if not context.within_budget:
            break
        for fork in _fork(context, runner, episodes[context.rng.integers(len(episodes))], number):
            by_layout[fork.traj.agent.observations].append(fork)
        if number >= 8 and all(map(_responds_at_once, by_layout.values())):
            return
    for forks in by_layout.values():
        _report_lag(context, forks)


def _responds_at_once(forks: list[_Fork]) -> bool:
    unmasked = forks[0].traj.masks[0] is None
    return any(fork.obs[0] for fork in forks) and (unmasked or any(fork.mask[0] for fork in forks))


def _fork(context: CheckContext, runner: Runner, episode: Episode, number: int) -> Iterator[_Fork]:
    """Replay `episode` twice, with different actions at one step, and compare the two for each agent."""
    rewards = next(iter(episode.trajectories.values())).rewards[:150]
    # Where rewards are sparse, only the steps that earned something unusual can show the difference.
    usual = statistics.mode(rewards) if rewards else None
    unusual = [step for step, reward in enumerate(rewards) if reward != usual]
    unusual += [len(episode) - 1] if episode.ended and len(episode) <= 150 else []
    as_played = number % 2 == 1 and bool(unusual)
    step = int(context.rng.choice(unusual)) if as_played else int(context.rng.integers(min(len(episode), 30)))
    original = replaying(episode.actions + episode.actions[-1:] * _STEPS_AFTER_FORK)

    def policy(side: int, now: int, traj: Trajectory) -> np.ndarray:
        action = original(now, traj)
        return (
            _far_apart(traj.agent.actions, action if as_played else None, number // 2)[side] if now == step else action
        )

    a, b = (
        _play(context, runner, episode.seed, functools.partial(policy, i), step + _STEPS_AFTER_FORK) for i in (0, 1)
    )
    for id, mine in a.trajectories.items():
        theirs, at = b.trajectories.get(id), step - mine.start
        if not theirs or a.error or b.error or at < 0 or min(len(mine.rewards), len(theirs.rewards)) <= at:
            continue
        after = range(at + 1, min(len(mine.obs), len(theirs.obs)))
        masks = [(mine.masks[i], theirs.masks[i]) for i in after]
        first, second = a.actions[step][id], b.actions[step][id]
        yield _Fork(
            mine,
            step + 1,
            (first.tobytes(), second.tobytes()),
            obs=[bool(x.any()) for x in differs(mine.features[after], theirs.features[after])],
            mask=[x is not None and y is not None and bool((x != y).any()) for x, y in masks],
            reward=[mine.rewards[i - 1] - theirs.rewards[i - 1] for i in after],
            ending=(mine.terminated and mine.stop == step + 1) != (theirs.terminated and theirs.stop == step + 1),
            mirrored=not mine.agent.actions.integer.any() and bool((first == -second).all()),
        )


def _far_apart(layout: ActionLayout, played: np.ndarray | None, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Two very different actions. Few pairs are used, so that each is seen in many states."""
    low, high = layout.min_action, layout.max_action
    if layout.size == 1 and layout.integer[0]:
        count = max(2, int(high[0] - low[0]) + 1)
        first = low + number % count if played is None else played
        second = low + (first - low + 1 + number // count % (count - 1)) % count
        return np.minimum(first, high), np.minimum(second, high)
    if played is not None:
        return played, low + high - played
    corner = np.resize([0.0, number % 2], layout.size)
    return layout.from_unit(corner), layout.from_unit(1 - corner)


def _report_lag(context: CheckContext, forks: list[_Fork]) -> None:
    late, whose = [fork for fork in forks if any(fork.obs[1:])], forks[0].traj.agent.whose
    if not any(fork.obs[0] for fork in forks):
        if len(late) >= _ENOUGH_EVIDENCE and (example := _reward_follows_state(forks)):
            seen = (
                f"Changing the action at step {example.step} changes that step's reward or ending, but not its "
                f"observation{whose}. In {len(forks)} such tests the observation never answered at once, and in "
                f"{len(late)} it answered later."
            )
            context.report("obs-lag", seen, example.traj.episode, example.step)
    elif not any(fork.mask[0] for fork in forks):
        stale = [fork for fork in forks if fork.obs[0] and any(fork.mask[1:2])]
        if len(stale) >= _ENOUGH_EVIDENCE:
            seen = (
                f"The action mask{whose} is a step behind: in {len(stale)} tests, an action changed the "
                "observation at once but the mask only on the next step, and it never changed the mask at once."
            )
            context.report("bad-action-mask", seen, stale[0].traj.episode, stale[0].step + 1, severity="warning")
    hidden = [fork for fork in forks if any(abs(change) > 0 for change in fork.reward[1:])]
    frozen = not any(differs(t.features, t.features[0]).any() for t in trajectories_of(f.traj.episode for f in forks))
    if frozen and len(hidden) >= _ENOUGH_EVIDENCE:
        seen = f"The observation{whose} never changes within an episode, though actions change later rewards."
        context.report("constant-obs", seen, hidden[0].traj.episode)


def _reward_follows_state(forks: list[_Fork]) -> _Fork | None:
    """A fork whose reward depends on the new state. A control cost alone does not count: the delay may be real."""
    first_seen: dict[tuple[bytes, bytes], _Fork] = {}
    for fork in forks:
        now, *later = fork.reward
        other = first_seen.setdefault(fork.actions, fork)
        persists = later and np.isclose(now, later[0], rtol=1e-4, atol=0)
        if fork.ending or (abs(now) > 0 and (fork.mirrored or persists)):
            return fork
        if not np.isclose(now, other.reward[0], rtol=1e-3, atol=1e-5, equal_nan=True):
            return fork if now else other
    return None


def play_out_of_bounds(context: CheckContext, runner: Runner) -> None:
    """Pass actions beyond the bounds, as a Gaussian policy does, so that clipping them in place is detected."""

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        layout = traj.agent.actions
        return np.where(layout.integer, layout.min_action, layout.max_action + 1 if step % 2 else layout.min_action - 1)

    context.start_budget(10, 0.02)
    runner.play(context.new_seed(), policy, 4, quiet=True)
