"""Any agent on a multi-agent environment: one learner for each group, whose agents are extra rows."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np

from worldwright.agents.agent import Agent, Learner, StepContext, Transition
from worldwright.agents.networks.grids import with_flat_grids, with_marks_of
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.types import Metrics
from worldwright.batching.protocol import Batch
from worldwright.core.env import Env
from worldwright.core.fingerprint import Static
from worldwright.core.naming import stored
from worldwright.core.types import PyTree, Space
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import CUT


@stored("policies")
class GroupPolicy(Policy):
    """A policy for each group. `policy[group]` acts for one agent of it."""

    policies: dict[str, Policy]

    def __getitem__(self, group: str) -> Policy:
        return self.policies[group]

    def initial_state(self) -> dict[str, PyTree]:
        return {g: jax.vmap(self[g].initial_state, axis_size=n)() for g, n in (self._groups or {}).items()}

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        actions, memories = {}, {}
        for i, (group, count) in enumerate((self._groups or {}).items()):
            keys = None if key is None else jax.random.split(jax.random.fold_in(key, i), count)
            actions[group], memories[group] = jax.vmap(self[group]._choose)(obs[group], memory and memory[group], keys)
        return actions, memories


@stored("learners")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GroupLearner:
    learners: dict[str, Learner]
    spaces: Static = dataclasses.field(metadata={"static": True})

    @property
    def policy(self) -> GroupPolicy:
        return GroupPolicy(self.spaces, {group: learner.policy for group, learner in self.learners.items()})


class ByGroup(NamedTuple):
    """An `Agent`'s methods for several groups. Each group has its own learner."""

    agent: Agent
    groups: Mapping[str, int]

    @property
    def rollout_steps(self) -> int:
        return self.agent.rollout_steps

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> GroupPolicy:
        return GroupPolicy(spaces_of(spec), {g: self.agent._new_policy(own, rng) for g, own in spec.by_group().items()})

    def _new_learner(self, policy: GroupPolicy, rows: int, info_shapes: Callable[[], PyTree]) -> GroupLearner:
        learners = {g: self.agent._new_learner(policy[g], rows * count, dict) for g, count in self.groups.items()}
        return GroupLearner(learners, policy._spaces)

    def _act(self, learner: GroupLearner, obs: PyTree, context: StepContext) -> tuple[GroupLearner, PyTree, PyTree]:
        rows = {group: _as_rows(obs[group]) for group in self.groups}
        learner, actions, extras = self._each(self.agent._act, learner, rows, context)
        return learner, {group: _by_agent(actions[group], count) for group, count in self.groups.items()}, extras

    def _after_step(self, learner: GroupLearner, step: PyTree, context: StepContext) -> tuple[GroupLearner, PyTree]:
        """`step` is a `Transition` whose per-agent fields are dicts by group."""

        def own(group: str) -> Transition:
            terminated = step.terminated[:, None] | ~step.alive[group]  # death ends that agent's bootstrap
            cut = step.info[CUT][group] if CUT in step.info else False  # one may be cut off before the others
            truncated = (step.truncated[:, None] | cut) & ~terminated
            obs, reward, next_obs = step.obs[group], step.reward[group], step.next_obs[group]
            by_agent = Transition(obs, None, reward, terminated, truncated, next_obs, {}, step.active[group])
            return _as_rows(by_agent)._replace(policy_extras=step.policy_extras[group])

        return self._each(self.agent._after_step, learner, {group: own(group) for group in self.groups}, context)

    def _after_rollout(self, learner: GroupLearner, kept: PyTree, context: StepContext) -> tuple[GroupLearner, Metrics]:
        learner, metrics = self._each(self.agent._after_rollout, learner, kept, context)
        return learner, {f"{name}/{group}": value for group in metrics for name, value in metrics[group].items()}

    def _each(self, method: Callable, learner: GroupLearner, inputs: PyTree, context: StepContext) -> PyTree:
        """Call an agent's method for each group, and give each of its results as a dict by group."""
        results = [
            method(learner.learners[g], inputs[g], context._replace(key=jax.random.fold_in(context.key, i)))
            for i, g in enumerate(self.groups)
        ]
        learners, *outputs = (dict(zip(self.groups, column, strict=True)) for column in zip(*results, strict=True))
        return GroupLearner(learners, learner.spaces), *outputs


def for_groups(agent: Agent, spec: EnvSpec) -> Agent | ByGroup:
    """`agent`, or one copy of it per group where `spec` has groups."""
    return ByGroup(agent, spec.groups) if spec.groups else agent


def learned_spec(envs: Batch, agent: Agent, earlier: Space | None = None) -> EnvSpec:
    """What a policy for `envs` is made for. `earlier` is the observation space of one whose weights it will take."""
    space = (spec := envs.spec.for_policy()).observation_space
    if agent.sees_index:  # a table has no use for marks
        return spec
    if earlier is not None:
        return dataclasses.replace(spec, observation_space=with_marks_of(earlier, space))

    def observe() -> PyTree:
        return jax.device_get(envs.spec.as_declared(envs.reset(jax.random.key(0))[0]))

    space = with_flat_grids(space, spec.turns, agent.own_network is not None, observe)
    return dataclasses.replace(spec, observation_space=space)


def new_policy(agent: Agent, spec: EnvSpec, seed: int, env: Env | None = None) -> Policy:
    """An untrained policy for `spec`. `env` is the game, for an agent that `searches_rules`."""
    policy = for_groups(agent, spec)._new_policy(spec.for_policy(), np.random.default_rng(seed))
    return policy if env is None or spec.stateful else policy._with_rules(env)


def _by_agent(tree: PyTree, agents: int) -> PyTree:
    """[B, agents, ...] from [B * agents, ...]."""
    return jax.tree.map(lambda x: x.reshape(-1, agents, *x.shape[1:]), tree)


def _as_rows(tree: PyTree) -> PyTree:
    """[B * agents, ...] from [B, agents, ...]."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)
