"""Behaviour cloning: fitting a PPO policy's actor to recorded observations and actions."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from worldwright.agents.algorithms.ppo import PPOPolicy
from worldwright.agents.networks.distributions import (
    LOWEST_LOG_PROB,
    MultiCategorical,
    counts_of,
    from_environment,
)
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer
from worldwright.agents.policy import Policy
from worldwright.agents.teams.learner import GroupLearner
from worldwright.agents.teams.policies import GroupPolicy, IndexedPolicy, ScriptedPolicy, with_index
from worldwright.core.types import PyTree

_UPDATES, _BATCH, _RATE = 3000, 256, 3e-3
_MORE_UPDATES, _MOST_WEIGHTS_FITTED_THOROUGHLY = 25_000, 50_000
_LONGEST_SEQUENCE, _SEQUENCES = 128, 8
_SMOOTHING = 0.05  # the probability left for other choices, without which PPO would never try them
_NEAR = 0.02  # within this of an amount the loss is squared; beyond, it is absolute, which keeps a rule's jumps sharp


class Examples(NamedTuple):
    """N steps, in the order in which they were taken. With groups, each leaf has the agent axis second."""

    obs: PyTree  # [N, ...]: checked, with any mask
    actions: PyTree  # [N, ...]: in the environment's units
    ended: np.ndarray  # bool[N]: an episode ended with this step
    acted: PyTree = None  # by group, bool[N, agents]


def imitated(policy: Policy, examples: Examples, seed: int, room: int, thorough: bool = False) -> Policy:
    """`policy` with its actor fitted, and its normaliser set. Calls with the same `room`, at least N, compile once.

    A `thorough` fit is several times as long, which pays only where examples are plentiful.
    """
    if not isinstance(policy, GroupPolicy):
        return _imitated(policy, examples._replace(acted=np.ones(len(examples.ended), bool)), seed, room, thorough)
    fitted = dict(policy.policies)
    for group, own in policy.policies.items():
        if isinstance(own, ScriptedPolicy):
            continue
        agents = examples.acted[group].shape[1]
        obs, actions, acted = jax.tree.map(  # one agent's steps after another's
            lambda x: x.swapaxes(0, 1).reshape(-1, *x.shape[2:]),
            (examples.obs[group], examples.actions[group], examples.acted[group]),
        )
        steps = Examples(obs, actions, np.tile(examples.ended, agents), acted)
        if isinstance(own, IndexedPolicy):
            steps = steps._replace(obs=with_index(obs, np.arange(agents, dtype=np.int32).repeat(len(examples.ended))))
            fitted[group] = dataclasses.replace(own, policy=_imitated(own.policy, steps, seed, room * agents, thorough))
        else:
            fitted[group] = _imitated(own, steps, seed, room * agents, thorough)
    return dataclasses.replace(policy, policies=fitted)


def with_actor_of(learner: Any, other: Any) -> Any:
    """PPO's `learner`, with the actor of the policy `other` but its own critic."""
    if isinstance(learner, GroupLearner):
        return dataclasses.replace(
            learner, learners={g: with_actor_of(x, other[g]) for g, x in learner.learners.items()}
        )
    if isinstance(other, ScriptedPolicy):
        return learner
    other = other.policy if isinstance(other, IndexedPolicy) else other
    weights = other.weights._replace(critic=learner.policy.weights.critic)
    return learner._replace(policy=dataclasses.replace(learner.policy, weights=weights))


def _imitated(policy: Policy, examples: Examples, seed: int, room: int, thorough: bool) -> Policy:
    assert isinstance(policy, PPOPolicy)
    count, rng = len(examples.ended), np.random.default_rng([seed, len(examples.ended)])
    if policy.initial_state() is None:
        small = sum(leaf.size for leaf in jax.tree.leaves(policy.weights.actor)) <= _MOST_WEIGHTS_FITTED_THOROUGHLY
        picks = rng.integers(count, size=(_MORE_UPDATES if thorough and small else _UPDATES, _BATCH, 1))
    else:  # sequences begin where episodes do, since only there is the memory known
        starts = np.flatnonzero(np.roll(examples.ended, 1))
        picks = (rng.choice(starts, (_UPDATES // 3, _SEQUENCES, 1)) + np.arange(_LONGEST_SEQUENCE)) % count
    padded = jax.tree.map(lambda x: np.resize(x, (room, *x.shape[1:])), examples)
    padded = padded._replace(acted=padded.acted & (np.arange(room) < count))
    return _fit(policy, padded, picks.astype(np.int32))


@jax.jit
def _fit(policy: PPOPolicy, examples: Examples, picks: jax.Array) -> PPOPolicy:
    """`picks` is int[updates, sequences, steps]."""
    policy = policy._with_observations(examples.obs, examples.acted)
    inputs, space = jax.vmap(policy._inputs)(examples.obs), policy.action_space
    data = (inputs, jax.vmap(lambda action: from_environment(space, action))(examples.actions), examples.acted)
    flat, unflatten = ravel_pytree(policy.weights.actor)

    def one_loss(outputs: jax.Array, mask: jax.Array | None, choices: jax.Array, amounts: jax.Array) -> jax.Array:
        counts = counts_of(space)
        logits, means = jnp.split(outputs, [sum(counts)])
        loss = jnp.sqrt((means - amounts) ** 2 + _NEAR**2).sum()
        for i, log_probs in enumerate(MultiCategorical.from_logits(logits, counts, mask).log_probs if counts else ()):
            legal = log_probs > -1e30
            wanted = (1 - _SMOOTHING) * (jnp.arange(len(log_probs)) == choices[i]) + _SMOOTHING / legal.sum()
            loss -= jnp.where(legal, wanted * jnp.maximum(log_probs, LOWEST_LOG_PROB), 0).sum()
        return loss

    def loss(flat: jax.Array, rows: jax.Array) -> jax.Array:
        actor, (seen, (choices, amounts), acted) = unflatten(flat), jax.tree.map(lambda x: x[rows], data)
        if (memory := policy.initial_state()) is None:
            outputs = jax.vmap(jax.vmap(actor))(seen.features)
        else:
            outputs = jax.vmap(actor.unroll, (0, None, 0))(seen.features, jnp.asarray(memory), examples.ended[rows])
        return jnp.where(acted, jax.vmap(jax.vmap(one_loss))(outputs, seen.mask, choices, amounts), 0).mean()

    def update(carry: tuple[jax.Array, AdamState], rows: jax.Array) -> tuple[tuple[jax.Array, AdamState], None]:
        flat, optimizer = carry
        rate = _RATE * 0.5 * (1 + jnp.cos(math.pi * optimizer.count / len(picks)))
        return adam_step(flat, jax.grad(loss)(flat, rows), optimizer, rate, 1.0), None

    (flat, _), _ = jax.lax.scan(update, (flat, new_optimizer(flat)), picks)
    return dataclasses.replace(policy, weights=policy.weights._replace(actor=unflatten(flat)))
