"""Collects the episodes that the other checks read and replay, under varied policies on one instance."""

import itertools
import math

import numpy as np

from worldwright.checker.context import CheckContext
from worldwright.checker.episode import Episode, trajectories_of
from worldwright.checker.policies import sampling, sticky, uniform, varied_policies
from worldwright.checker.runner import Runner

ENDLESS = 20_000  # an episode this long, with no limit declared, is taken to have no end
RAINBOW_SUPPORT, RAINBOW_GAMMA = 100.0, 0.99  # its defaults
_STEPS = 16_000
_MOST_EPISODES = 700
_MOST_FAILURES = 20
_MOST_BYTES = 100_000_000
_SHORT_LIMIT = 1000
_REPEATS_OF_LONGEST = 6


def collect_episodes(context: CheckContext, runner: Runner) -> list[Episode]:
    agent, rng = runner.agent(runner.possible_agents[0]), context.rng
    affordable = max(200, _MOST_BYTES // max(1, agent.observations.nbytes))
    limit = min(max(ENDLESS, (context.spec.step_limit or 0) + 1), 5 * ENDLESS, affordable)
    policies = varied_policies(agent.actions, rng)
    episodes: list[Episode] = []
    runner.play(context.new_seed(), sampling(uniform, rng), 2)  # the first calls may compile, so they are not timed
    context.step_seconds = 0.0
    context.start_budget(min(_STEPS, affordable), 0.3)
    for number, policy in enumerate(itertools.islice(policies, max(20, int(_MOST_EPISODES * context.effort)))):
        if number % 4 == 3:  # trainers also reset in mid-episode
            runner.play(
                context.new_seed(), sampling(sticky, rng), int(rng.integers(1, min(len(episodes[-1]) + 2, 200)))
            )
        seeded_global_rng = context.uses_global_rng
        episode = runner.play(context.new_seed(), policy, limit)
        if (
            context.uses_global_rng and not seeded_global_rng
        ):  # from now on `play` seeds it, so episodes can be replayed
            episode = runner.play(episode.seed, policy, limit)
        episodes.append(episode)
        if len(episode) > _SHORT_LIMIT * 2 and limit > _SHORT_LIMIT and (not episode.ended or number > 3):
            limit = _SHORT_LIMIT  # one very long episode is enough, and the other policies need steps too
            context.start_budget(min(_STEPS, affordable), 0.2)
        out_of_steps = not context.within_budget and (number > 7 or not context.in_time)
        if out_of_steps or (number >= _MOST_FAILURES and all(episode.error for episode in episodes)):
            break
    context.start_budget(_STEPS // 4, 0.05)
    # Only a policy that survives reaches the step limit, so the one with the longest episode plays again.
    longest = max(episodes, key=lambda episode: len(episode) * episode.ended)
    if longest.ended and sum(len(episode) == len(longest) for episode in episodes) < _REPEATS_OF_LONGEST:
        for _ in range(_REPEATS_OF_LONGEST):
            if context.within_budget:
                episodes.append(runner.play(context.new_seed(), longest.policy, limit))
    return episodes


def play_randomly(context: CheckContext, runner: Runner, steps: int) -> None:
    """Play a few short episodes, for the checks that `runner` makes of every step."""
    context.start_budget(steps, 1.0)
    for _ in range(10):
        if (
            not context.within_budget
            or runner.play(context.new_seed(), sampling(uniform, context.rng), steps // 2).error
        ):
            return


def record_statistics(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Put the speed and the ranges of reward and return into the report, and check that the spaces are unchanged."""
    trajs = trajectories_of(episodes)
    context.summarize(
        reward_range=_finite_range([reward for traj in trajs for reward in traj.rewards]),
        return_range=_finite_range([sum(traj.rewards) for traj in trajs if traj.ended]),
        steps_per_second=context.steps / context.step_seconds if context.step_seconds else None,
    )
    returns = [float(RAINBOW_GAMMA ** np.arange(len(traj.rewards)) @ traj.rewards) for traj in trajs]
    if "rainbow" in context.summary.agents and RAINBOW_SUPPORT < max(map(abs, returns), default=0) < math.inf:
        seen = f"Discounted returns ran from {min(returns):.4g} to {max(returns):.4g}, beyond ±{RAINBOW_SUPPORT:g}."
        context.report("beyond-support", seen)
    for agent in dict.fromkeys(traj.agent for traj in trajs):
        before, now = (agent.observations.space, agent.actions.space), runner.spaces(agent.id)
        if before != now:
            seen = f"{context.spec.name}'s spaces{agent.whose} changed during play, from {before} to {now}."
            context.report("bad-space", seen)


def _finite_range(values: list[float]) -> tuple[float, float] | None:
    finite = list(filter(math.isfinite, values))
    return (float(min(finite)), float(max(finite))) if finite else None
