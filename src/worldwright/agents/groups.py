"""Any agent on a multi-agent environment: one learner for each group, whose agents are extra rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Agent, Moment, Transition
from worldwright.agents.policy import Policy, spaces_of
from worldwright.core.fingerprint import Static
from worldwright.sources.requirements import Task
from worldwright.sources.teams import CUT


class GroupPolicy(Policy):
    """A policy for each group. `policy[group]` acts for one agent of it."""

    policies: dict[str, Policy]

    def __getitem__(self, group: str) -> Policy:
        return self.policies[group]

    def initial_state(self) -> dict[str, Any]:
        return {g: jax.vmap(self[g].initial_state, axis_size=n)() for g, n in self._spaces.value[2].items()}

    def _choose(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        actions, memories = {}, {}
        for i, (group, count) in enumerate(self._spaces.value[2].items()):
            keys = None if key is None else jax.random.split(jax.random.fold_in(key, i), count)
            actions[group], memories[group] = jax.vmap(self[group]._choose)(obs[group], memory and memory[group], keys)
        return actions, memories


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GroupLearner:
    learners: dict[str, Any]
    spaces: Static = dataclasses.field(metadata={"static": True})

    @property
    def policy(self) -> GroupPolicy:
        return GroupPolicy(self.spaces, {group: learner.policy for group, learner in self.learners.items()})


class ByGroup(NamedTuple):
    """Has the steps of an `Agent`, and gives each group its own copy of `agent`."""

    agent: Agent
    groups: Mapping[str, int]

    def _new_policy(self, task: Task, rng: np.random.Generator) -> GroupPolicy:
        return GroupPolicy(spaces_of(task), {g: self.agent._new_policy(own, rng) for g, own in task.by_group().items()})

    def _new_learner(self, task: Task, policy: GroupPolicy, rows: int, key: jax.Array) -> GroupLearner:
        learners = {
            group: self.agent._new_learner(own, policy[group], rows * self.groups[group], jax.random.fold_in(key, i))
            for i, (group, own) in enumerate(task.by_group().items())
        }
        return GroupLearner(learners, spaces_of(task))

    def _act(self, learner: GroupLearner, obs: Any, now: Moment) -> tuple[GroupLearner, Any, Any]:
        learner, actions, notes = self._each("_act", learner, {g: _as_rows(obs[g]) for g in self.groups}, now)
        return learner, {g: actions[g].reshape(-1, n, *actions[g].shape[1:]) for g, n in self.groups.items()}, notes

    def _after_step(self, learner: GroupLearner, step: Transition, now: Moment) -> tuple[GroupLearner, Any]:
        def own(group: str) -> Transition:
            terminated = step.terminated[:, None] | ~step.alive[group]  # death ends that agent's bootstrap
            cut = step.info[CUT][group] if CUT in step.info else False  # one may be cut off before the others
            truncated = (step.truncated[:, None] | cut) & ~terminated
            parts = (step.obs[group], step.reward[group], terminated, truncated, step.next_obs[group])
            obs, *outcome = _as_rows(parts)
            return Transition(obs, step.note[group], *outcome, info={}, active=jnp.ravel(step.active[group]))  # type: ignore[misc]

        return self._each("_after_step", learner, {group: own(group) for group in self.groups}, now)

    def _after_rollout(self, learner: GroupLearner, kept: Any, now: Moment) -> tuple[GroupLearner, dict[str, Any]]:
        learner, metrics = self._each("_after_rollout", learner, kept, now)
        return learner, {f"{name}/{group}": value for group in metrics for name, value in metrics[group].items()}

    def _each(self, method: str, learner: GroupLearner, inputs: dict[str, Any], now: Moment) -> Any:
        results = [
            getattr(self.agent, method)(
                learner.learners[g], inputs[g], now._replace(key=jax.random.fold_in(now.key, i))
            )
            for i, g in enumerate(self.groups)
        ]
        learners, *outputs = (dict(zip(self.groups, column, strict=True)) for column in zip(*results, strict=True))
        return GroupLearner(learners, learner.spaces), *outputs


def for_task(agent: Agent, task: Task) -> Any:
    """`agent`, or one copy of it per group where `task` has groups."""
    return ByGroup(agent, task.groups) if task.groups else agent


def _as_rows(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)
