"""A group that plays and does not learn."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from worldwright.agents.agent import StepContext, Transition
from worldwright.agents.policy import Policy
from worldwright.agents.teams.policies import choose_for_group
from worldwright.agents.types import Metrics
from worldwright.core.keys import split
from worldwright.core.naming import stored
from worldwright.core.trees import select
from worldwright.core.types import PyTree


@stored("policy", "memory")
class FrozenLearner(NamedTuple):
    policy: Policy
    memory: PyTree  # [B * agents, ...]


@dataclasses.dataclass(frozen=True)
class Frozen:
    """An `Agent`'s methods for a fixed policy. It draws its actions, as it did while it was trained."""

    agents: int

    def _new_learner(self, policy: Policy, rows: int, info_shapes: Callable[[], PyTree]) -> FrozenLearner:
        return FrozenLearner(policy, first_memory(policy, rows))

    def _act(self, learner: FrozenLearner, obs: PyTree, context: StepContext) -> tuple[FrozenLearner, PyTree, None]:
        rows = len(jax.tree.leaves(obs)[0])
        memory = select(context.just_reset, first_memory(learner.policy, rows), learner.memory)
        given = by_agent((obs, memory, split(context.key, rows)), self.agents)
        actions, memory = as_rows(jax.vmap(choose_for_group, (None, 0, 0, 0))(learner.policy, *given))
        return learner._replace(memory=memory), actions, None

    def _after_step(self, learner: FrozenLearner, step: Transition, context: StepContext) -> tuple[FrozenLearner, None]:
        memory = select(step.done, first_memory(learner.policy, len(step.done)), learner.memory)
        return learner._replace(memory=memory), None

    def _after_rollout(self, learner: FrozenLearner, kept: None, context: StepContext) -> tuple[FrozenLearner, Metrics]:
        return learner, {}


def first_memory(policy: Policy, *lead: int) -> PyTree:
    """The memory with which an episode begins, along these leading axes."""
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (*lead, *x.shape)), policy.initial_state())


def by_agent(tree: PyTree, agents: int) -> PyTree:
    """[B, agents, ...] from [B * agents, ...]."""
    return jax.tree.map(lambda x: x.reshape(len(x) // agents, agents, *x.shape[1:]), tree)


def as_rows(tree: PyTree) -> PyTree:
    """[B * agents, ...] from [B, agents, ...]."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)
