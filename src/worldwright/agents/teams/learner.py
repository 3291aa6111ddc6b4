"""Any agents on an environment with groups: one learner for each group, whose agents are extra rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Agent, Learner, StepContext, Transition
from worldwright.agents.teams.critic import SharedCritic, Steps, View, as_vector
from worldwright.agents.teams.frozen import Frozen, as_rows, by_agent
from worldwright.agents.teams.members import learners_of
from worldwright.agents.teams.policies import GroupPolicy, IndexedPolicy, with_index
from worldwright.agents.teams.snapshots import Side, Snapshots, sides_of, snapshot_seats
from worldwright.agents.types import Metrics
from worldwright.core.fingerprint import Static
from worldwright.core.keys import fold_in
from worldwright.core.naming import stored
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.types import PyTree
from worldwright.sources.spec import GLOBAL_STATES, EnvSpec
from worldwright.sources.teams import CUT

LEARNING, FROZEN, RELEASED = np.arange(3, dtype=np.int32)  # a group's phase; the last holds for one step
_CRITIC_KEY, _SNAPSHOT_KEY = 1, 2


@stored("learners", "phases", "critics", "snapshots")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GroupLearner:
    """Each field is by group, and leaves out those that it does not concern."""

    learners: dict[str, Learner]
    phases: dict[str, jax.Array]  # int32[], where several groups learn: a callback may freeze one
    critics: dict[str, SharedCritic]
    snapshots: dict[str, Snapshots]
    spaces: Static = dataclasses.field(metadata={"static": True})
    indexed: tuple[tuple[str, Static], ...] = dataclasses.field(metadata={"static": True})  # their policies' spaces

    @property
    def policy(self) -> GroupPolicy:
        policies = {group: learner.policy for group, learner in self.learners.items()}
        indexed = {group: IndexedPolicy(spaces, policies[group]) for group, spaces in self.indexed}
        return GroupPolicy(self.spaces, policies | indexed)


class Kept(NamedTuple):
    """One group's part of a rollout."""

    own: PyTree  # its agent's
    shared: Steps | None  # its shared critic's


@dataclasses.dataclass(frozen=True)
class Roster:
    """What a run with groups is compiled for, besides its agents."""

    groups: dict[str, int]
    rollout_steps: int
    sides: list[Side]
    snapshot_share: float


class ByGroup(NamedTuple):
    """An `Agent`'s methods for several groups."""

    agents: dict[str, Any]  # an `Agent`, or a `Frozen`
    roster: Roster

    @property
    def rollout_steps(self) -> int:
        return self.roster.rollout_steps

    @property
    def _fuses(self) -> bool:
        return all(agent._fuses for agent in self.agents.values() if isinstance(agent, Agent))

    def snapshot_seats(self, rows: int) -> dict[str, np.ndarray]:
        """By group, bool[rows, agents]: whom an earlier policy plays."""
        return snapshot_seats(self.roster.sides, self.roster.groups, rows, self.roster.snapshot_share)

    def _new_learner(self, policy: GroupPolicy, rows: int, info_shapes: Callable[[], PyTree]) -> GroupLearner:
        groups = self.roster.groups
        learning = [group for group in groups if isinstance(self.agents[group], Agent)]
        indexed = {group: policy[group]._spaces for group in learning if isinstance(policy[group], IndexedPolicy)}
        inner = policy.policies | {group: policy[group].policy for group in indexed}
        critics = {}
        if shared := [group for group in learning if getattr(self.agents[group], "shared_critic", False)]:
            obs, states = shapes_of(policy.observation_space, (1,), groups), info_shapes().get(GLOBAL_STATES)
            state = None if states is None else jax.ShapeDtypeStruct((1, states.shape[-1]), states.dtype)
            present = {group: np.ones((1, count), bool) for group, count in groups.items()}
            views = jax.eval_shape(functools.partial(_views, policy.observation_space, shared), obs, present, state)
            critics = {
                g: SharedCritic.new(groups[g], view.own.shape[-1], view.context.size) for g, view in views.items()
            }
        return GroupLearner(
            learners={g: self.agents[g]._new_learner(inner[g], rows * count, dict) for g, count in groups.items()},
            phases={group: jnp.asarray(LEARNING) for group in learning if len(learning) > 1},
            critics=critics,
            snapshots={g: Snapshots.of(policy[g], seats) for g, seats in self.snapshot_seats(rows).items()},
            spaces=policy._spaces,
            indexed=tuple(indexed.items()),
        )

    def _act(self, learner: GroupLearner, obs: PyTree, context: StepContext) -> tuple[GroupLearner, PyTree, PyTree]:
        learners, snapshots, actions, extras = {}, {}, {}, {}
        seats = self.snapshot_seats(context.envs.num_envs)
        for group, own in self._contexts(context).items():
            seen = as_rows(_seen(learner, group, obs))
            learners[group], chosen, extras[group] = self.agents[group]._act(learner.learners[group], seen, own)
            actions[group] = by_agent(chosen, self.roster.groups[group])
            if group in seats:
                given = (obs[group], actions[group], seats[group], own._replace(key=fold_in(own.key, _SNAPSHOT_KEY)))
                snapshots[group], actions[group] = learner.snapshots[group].act(*given)
        return dataclasses.replace(learner, learners=learners, snapshots=snapshots), actions, extras

    def _after_step(self, learner: GroupLearner, step: PyTree, context: StepContext) -> tuple[GroupLearner, PyTree]:
        """`step` is a `Transition` whose per-agent fields are dicts by group."""
        learners, phases, snapshots, kept = {}, {}, {}, {}
        seats, views = self.snapshot_seats(context.envs.num_envs), _step_views(learner, step)
        for group, own in self._contexts(context).items():
            terminated = step.terminated[:, None] | ~step.alive[group]  # death ends that agent's bootstrap
            cut = step.info[CUT][group] if CUT in step.info else False  # one may be cut off before the others
            truncated, active = (step.truncated[:, None] | cut) & ~terminated, step.active[group]
            if group in seats:
                active &= ~seats[group]
                key = fold_in(own.key, _SNAPSHOT_KEY)
                snapshots[group] = learner.snapshots[group].after_step(step.done, seats[group], key)
            if (phase := learner.phases.get(group)) is not None:
                active &= phase != FROZEN
                own = own._replace(just_reset=own.just_reset | (phase == RELEASED))  # a replay buffer has a gap here
                phases[group] = jnp.where(phase == RELEASED, LEARNING, phase)
            obs, next_obs = (_seen(learner, group, x) for x in (step.obs, step.next_obs))
            rows = as_rows(Transition(obs, None, step.reward[group], terminated, truncated, next_obs, {}, active))
            rows = rows._replace(policy_extras=step.policy_extras[group])
            learners[group], part = self.agents[group]._after_step(learner.learners[group], rows, own)
            shared = Steps(*views[group], step.reward[group], terminated, truncated, active) if group in views else None
            kept[group] = Kept(part, shared)
        return dataclasses.replace(learner, learners=learners, phases=phases, snapshots=snapshots), kept

    def _after_rollout(
        self, learner: GroupLearner, kept: PyTree, context: StepContext, forks: bool = False
    ) -> tuple[GroupLearner, Metrics]:
        learners, critics, metrics = {}, dict(learner.critics), Metrics()
        contexts = self._contexts(context)
        for group, own in contexts.items():
            update = functools.partial(_updated, self.agents[group], kept[group], own, forks)
            before = (learner.learners[group], learner.critics.get(group))
            phase = learner.phases.get(group)
            (learners[group], critic), found = (
                update(before) if phase is None else _unless(phase == FROZEN, update, before)
            )
            critics |= {} if critic is None else {group: critic}
            metrics |= {f"{name}/{group}": value for name, value in found.items()}
        snapshots = {
            group: pool.offered(learner.policy[group], fold_in(contexts[group].key, _SNAPSHOT_KEY))
            for group, pool in learner.snapshots.items()
        }
        return dataclasses.replace(learner, learners=learners, critics=critics, snapshots=snapshots), metrics

    def _fork(self, learner: GroupLearner, kept: PyTree, context: StepContext) -> tuple[GroupLearner, Metrics]:
        # A frozen group's update is skipped as a whole, so where one may be frozen none is split into jobs.
        return self._after_rollout(learner, kept, context, forks=not learner.phases)

    def _contexts(self, context: StepContext) -> dict[str, StepContext]:
        return {g: context._replace(key=jax.random.fold_in(context.key, i)) for i, g in enumerate(self.roster.groups)}


def for_groups(agent: Agent, spec: EnvSpec) -> Agent | ByGroup:
    """What the loop runs: `agent` itself, or where `spec` has groups a member for each."""
    if not spec.groups:
        return agent
    learners = learners_of(agent, spec)
    sides = sides_of(agent.rivals, {group: spec.groups[group] for group in learners})
    roster = Roster(dict(spec.groups), agent.rollout_steps, sides, agent.snapshot_share or 0.0)
    return ByGroup({group: learners.get(group) or Frozen(count) for group, count in spec.groups.items()}, roster)


def _updated(agent: Any, kept: Kept, context: StepContext, forks: bool, state: PyTree) -> tuple[PyTree, Metrics]:
    """One group's update of `state`, which is its learner and its shared critic or None."""
    (learner, critic), found = state, {}
    if kept.shared is not None:
        before, after = critic.values(kept.shared.before), critic.values(kept.shared.after)
        own = context._replace(key=fold_in(context.key, _CRITIC_KEY))
        critic, found = critic.fork(kept.shared, (before, after), agent, own)
        critic = critic if forks else critic.finished()[0]
        context = context._replace(values=(before.reshape(len(before), -1), after.reshape(len(after), -1)))
    learner, metrics = (agent._fork if forks and isinstance(agent, Agent) else agent._after_rollout)(
        learner, kept.own, context
    )
    return (learner, critic), metrics | found


def _unless(frozen: jax.Array, update: Callable[[PyTree], tuple[PyTree, Metrics]], state: PyTree) -> PyTree:
    update = jax.jit(update)  # so that it is traced once
    nothing = {name: jnp.full(x.shape, jnp.nan, x.dtype) for name, x in jax.eval_shape(update, state)[1].items()}
    return jax.lax.cond(frozen, lambda state: (state, nothing), update, state)


def _seen(learner: GroupLearner, group: str, obs: PyTree) -> PyTree:
    """A group's observations, [B, agents, ...], as its learner takes them."""
    if group not in dict(learner.indexed):
        return obs[group]
    lead = jax.tree.leaves(obs[group])[0].shape[:2]
    return with_index(obs[group], jnp.broadcast_to(jnp.arange(lead[1]), lead))


def _step_views(learner: GroupLearner, step: Any) -> dict[str, tuple[View, View]]:
    """What each shared critic sees before a step, and after it."""
    if not learner.critics:
        return {}
    states = step.info[GLOBAL_STATES].swapaxes(0, 1) if GLOBAL_STATES in step.info else (None, None)
    views = functools.partial(_views, learner.spaces.value.observation, list(learner.critics))
    before, after = views(step.obs, step.active, states[0]), views(step.next_obs, step.alive, states[1])
    return {group: (before[group], after[group]) for group in learner.critics}


def _views(spaces: Any, groups: list[str], obs: PyTree, present: PyTree, state: jax.Array | None) -> dict[str, View]:
    """For B rows. Without a global state the context is every agent's observation, and whether it is `present`."""
    vectors = {
        group: jax.vmap(jax.vmap(functools.partial(as_vector, spaces[group])))(obs[group])
        for group in (spaces if state is None else groups)
    }
    if state is None:
        parts = [jnp.where(present[group][..., None], vectors[group], 0) for group in spaces]
        state = jnp.concatenate([x.reshape(len(x), -1) for x in (*parts, *(present[g] for g in spaces))], axis=1)
    return {group: View(vectors[group], state.astype(jnp.float32)) for group in groups}
