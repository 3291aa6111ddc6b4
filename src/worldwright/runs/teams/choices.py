"""The settings for several agents that were not given, chosen from the task and a short trial of random play."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal

import jax
import numpy as np

from worldwright.agents.agent import Agent
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import GroupAgents, learners_of
from worldwright.agents.teams.policies import IndexedPolicy
from worldwright.batching.batch import open_batch
from worldwright.core.spaces.traced import shapes_of
from worldwright.playing.evaluate import evaluate
from worldwright.sources.source import Source
from worldwright.sources.spec import EnvSpec

_OFF = {"agent_index": False, "shared_critic": False, "rivals": "none"}  # as in runs from before these settings
_TRIAL_ROWS, _TRIAL_STEPS, _LONGEST_EPISODE, _MOST_EPISODES = 20, 2000, 200, 100
_ALIKE = 0.9  # the share of episodes
_OPPOSED = -0.5  # the correlation of two groups' returns
_CANCELLING = 0.2  # the variance of the sum of a group's returns, as a share of what it would be if they were unrelated
_MOST_RIVAL_AGENTS = 8
_LARGEST_CONTEXT = 512  # numbers observed by all agents together


def with_team_choices(agent: Agent, source: Source, workers: int | None, init: Any) -> tuple[Agent, str]:
    """`agent` with those settings filled in, and a sentence about any that were turned on."""
    if not (groups := (spec := source.spec).groups):
        return agent, ""
    learners, trial = learners_of(agent, spec), _Trial(source, workers)
    earlier = init.by_group() if isinstance(init, Policy) else {}

    def chosen(own: Agent, names: list[str]) -> Agent:
        several = [group for group in names if groups[group] > 1]
        found: dict[str, Any] = {}
        if own.agent_index is None:
            indexed = any(isinstance(earlier.get(group), IndexedPolicy) for group in several)
            plain = own.own_network is None  # an index would change the input that a user's network was built for
            found["agent_index"] = indexed if earlier else plain and any(map(trial.starts_alike, several))
        if getattr(own, "shared_critic", False) is None:
            found["shared_critic"] = _shared_critic_helps(spec)
        return dataclasses.replace(own, **found)

    given, rivals = agent, agent.rivals or trial.rivals(list(learners))
    if isinstance(agent, GroupAgents):
        agent = agent.with_learners(lambda group, own: chosen(own, [group]))
    agent = dataclasses.replace(
        agent if isinstance(agent, GroupAgents) else chosen(agent, list(learners)), rivals=rivals
    )
    return agent, _explained(learners, learners_of(agent, spec), rivals if given.rivals is None else "none")


def with_stored_choices(agent: Agent, stored: Mapping[str, Any], spec: EnvSpec) -> Agent:
    """`agent` with those settings as they are in the run that it resumes."""

    def filled(own: Agent, settings: Mapping[str, Any]) -> Agent:
        unset = [name for name in _OFF if getattr(own, name, False) is None]
        return dataclasses.replace(own, **{name: settings.get(name, _OFF[name]) for name in unset})

    if isinstance(agent, GroupAgents):
        members = stored.get("groups", {})
        agent = agent.with_learners(lambda group, own: filled(own, members.get(group, {}).get("settings", {})))
    return filled(agent, stored) if spec.groups else agent


def _shared_critic_helps(spec: EnvSpec) -> bool:
    """Where there is more to see than one agent does, and seeing it costs little."""
    observed = jax.tree.leaves(shapes_of(spec.for_policy().observation_space, groups=spec.groups))
    others = sum((spec.groups or {}).values()) > 1 or "global_state" in spec.hooks
    return others and sum(math.prod(leaf.shape) for leaf in observed) <= _LARGEST_CONTEXT


def _explained(before: dict[str, Agent], after: dict[str, Agent], rivals: str) -> str:
    def turned_on(name: str) -> bool:
        return any(getattr(before[g], name, False) is None and getattr(after[g], name) for g in after)

    reasons = {
        "The critic is shared, and sees the whole world (shared_critic).": turned_on("shared_critic"),
        "Agents of a group start out seeing the same, so each is told its index (agent_index).": turned_on(
            "agent_index"
        ),
        f"The {rivals} compete, so they also train against earlier policies (rivals).": rivals != "none",
    }
    return " ".join(reason for reason, holds in reasons.items() if holds)


class _Trial:
    """Random play on a batch of its own. It is made only if a question needs it."""

    def __init__(self, source: Source, workers: int | None) -> None:
        self._source, self._workers, self._groups = source.first.copied(), workers, source.spec.groups or {}

    def starts_alike(self, group: str) -> bool:
        """Whether two of its agents nearly always begin with one observation, and so would act as one."""
        starts = np.concatenate([np.reshape(x, (*x.shape[:2], -1)) for x in jax.tree.leaves(self._played[0][group])], 2)
        return np.mean([len(np.unique(row, axis=0)) < len(row) for row in starts]).item() >= _ALIKE

    def rivals(self, learning: list[str]) -> Literal["none", "groups", "agents"]:
        """Who competes: one's luck is another's loss."""
        agents = sum(self._groups[group] for group in learning)
        if agents < 2:
            return "none"
        returns = [self._played[1][group] for group in learning]
        if agents <= _MOST_RIVAL_AGENTS:
            for own in returns:
                if own.sum(axis=1).var() < _CANCELLING * own.var(axis=0).sum() and _varies(own):
                    return "agents"
        means = [own.mean(axis=1) for own in returns if _varies(own.mean(axis=1))]
        opposed = any(np.corrcoef(one, other)[0, 1] < _OPPOSED for one, other in itertools.combinations(means, 2))
        return "groups" if opposed else "none"

    @functools.cached_property
    def _played(self) -> tuple[Any, dict[str, np.ndarray]]:
        """The first observations, [rows, agents, ...], and the returns, [episodes, agents]; each by group."""
        with open_batch(self._source, _TRIAL_ROWS, self._workers) as envs:
            starts, results = jax.device_get(envs.reset(jax.random.key(0))[0]), []
            for seed in range(_MOST_EPISODES // _TRIAL_ROWS):
                results.append(evaluate(envs, None, _TRIAL_ROWS, seed=seed, max_steps=_LONGEST_EPISODE))
                if sum(result.lengths.sum() for result in results) >= _TRIAL_STEPS:
                    break
        returns: Any = {group: [result.groups[group].agent_returns for result in results] for group in self._groups}
        return starts, {group: np.concatenate(own) for group, own in returns.items()}


def _varies(returns: np.ndarray) -> bool:
    return bool(returns.std(axis=0).max() > 1e-6 * np.abs(returns).max())
