"""PPO's gradient steps, as jobs that train the actor, the critic or both."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from worldwright.agents.agent import TracedAgent
from worldwright.agents.networks.distributions import distribution_of
from worldwright.agents.networks.features import Features
from worldwright.agents.optimizer import AdamState, adam_step, muon_step
from worldwright.agents.types import Array, Metrics
from worldwright.core.fingerprint import Static
from worldwright.core.naming import stored
from worldwright.core.types import PyTree

_ADAM_EPSILON = 1e-5
_LEAST_RATE_SHARE = 0.02
_MOST_IMPORTANCE = 2.0  # of a step that the policy before the last update took


@stored("actor", "critic", "log_std")
class Weights(NamedTuple):
    """The trained parameters."""

    actor: Any  # a Network, a RecurrentNetwork or an ItemNetwork
    critic: Any
    log_std: Array | None  # float[dimensions] for Box actions, else None


class Sample(NamedTuple):
    """Steps for one network to learn from: [N, ...], or where it is recurrent [sequences, steps, ...]."""

    features: Features
    memory: jax.Array | None  # from before each step
    done: jax.Array | None  # only where it is recurrent
    active: jax.Array
    target: jax.Array  # the critic's value, or the actor's advantage
    taken: PyTree = None  # for the actor: (mask or None, action, log-probability)


class Fit(NamedTuple):
    """One job's part of an update, before it or after."""

    weights: Weights  # with None for what another job trains
    optimizer: AdamState
    metrics: Metrics
    rate_share: jax.Array | None = None  # of the learning rate, where a KL limit applies to this job


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class ActionSpace:
    """A space as an argument of a compiled function."""

    space: Static


def active_mean(values: jax.Array, active: jax.Array) -> jax.Array:
    return jnp.where(active, values, 0).sum() / jnp.maximum(active.sum(), 1)


def active_variance(values: jax.Array, active: jax.Array) -> jax.Array:
    return active_mean(jnp.square(values - active_mean(values, active)), active)


def _outputs(network: Any, batch: Sample) -> jax.Array:
    """A network's outputs for each step."""
    if batch.memory is None:
        return jax.vmap(network)(batch.features)
    return jax.vmap(network.unroll)(batch.features, batch.memory[:, 0], batch.done)


def _log_probs(weights: Weights, space: Any, batch: Sample) -> tuple[jax.Array, jax.Array]:
    """The actor's log-probability of each step's action, and its entropy there."""
    masks, actions, _ = batch.taken

    def one(outputs: jax.Array, mask: jax.Array | None, action: PyTree) -> tuple[jax.Array, jax.Array]:
        distribution = distribution_of(space, outputs, weights.log_std, mask)
        return distribution.log_prob(action), distribution.entropy()

    def steps_last(x: jax.Array) -> jax.Array:  # sums over a few actions are slow along the last axis
        return jnp.moveaxis(x.reshape(batch.active.size, *x.shape[batch.active.ndim :]), 0, -1)

    given = jax.tree.map(steps_last, (_outputs(weights.actor, batch), masks, actions))
    return jax.tree.map(lambda x: x.reshape(batch.active.shape), jax.vmap(one, in_axes=-1)(*given))


def reweighted(weights: Weights, space: Any, batch: Sample) -> Sample:
    """Steps that an earlier policy took, as if this one had: the decoupled objective of Hilton et al. (2022)."""
    masks, actions, then = batch.taken
    now, _ = _log_probs(weights, space, batch)
    importance = jnp.exp(jnp.minimum(now - then, np.log(_MOST_IMPORTANCE)))
    return batch._replace(target=batch.target * importance, taken=(masks, actions, now))


def fitted(
    fit: Fit,
    for_actor: Sample | None,
    for_critic: Sample | None,
    given: TracedAgent,
    actions: ActionSpace,
    orders: Array,
    annealing: jax.Array,
    clip: jax.Array,
) -> Fit:
    """The networks that have samples, after a gradient step on each minibatch in `orders`, int[steps, samples]."""
    agent, (flat, unflatten) = given.value, ravel_pytree(fit.weights)  # one vector is quicker to carry through a scan
    rate = agent.learning_rate * annealing * (1 if fit.rate_share is None else fit.rate_share)

    def loss(weights: Weights, acted: Sample | None, valued: Sample | None) -> tuple[jax.Array, Metrics]:
        total, means = jnp.zeros(()), {}
        if acted:
            log_prob, entropy = _log_probs(weights, actions.space.value, acted)
            ratio = jnp.exp(log_ratio := jnp.minimum(log_prob - acted.taken[2], 20.0))
            surrogate = jnp.minimum(ratio * acted.target, jnp.clip(ratio, 1 - clip, 1 + clip) * acted.target)
            terms = {"policy_loss": -surrogate, "entropy": entropy, "kl": ratio - 1 - log_ratio}
            means = {name: active_mean(term, acted.active) for name, term in terms.items()}
            total += means["policy_loss"] - agent.entropy_weight * means["entropy"]
        if valued:
            errors = _outputs(weights.critic, valued)[..., 0] - valued.target
            means["value_loss"] = active_mean(jnp.square(errors), valued.active)
            total += agent.value_weight * means["value_loss"]
        return total, means

    def update(carry: tuple[jax.Array, AdamState], rows: jax.Array) -> tuple[PyTree, Metrics]:
        flat, optimizer = carry
        batches = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), (for_actor, for_critic))
        gradient, metrics = jax.grad(loss, has_aux=True)(unflatten(flat), *batches)
        if agent.optimizer == "muon":
            return muon_step(flat, gradient, optimizer, rate, agent.max_grad_norm, _ADAM_EPSILON), metrics
        return adam_step(flat, ravel_pytree(gradient)[0], optimizer, rate, agent.max_grad_norm, _ADAM_EPSILON), metrics

    (flat, optimizer), metrics = jax.lax.scan(update, (flat, fit.optimizer), jnp.asarray(orders))
    means = jax.tree.map(jnp.mean, metrics)
    if fit.rate_share is None:
        return Fit(unflatten(flat), optimizer, means)
    # The limit anneals too, or the share would rise to undo the schedule.
    share = adapted_share(fit.rate_share, means["kl"], agent.max_kl * annealing)
    return Fit(unflatten(flat), optimizer, means | {"rate_share": fit.rate_share}, share)


def adapted_share(share: jax.Array, kl: jax.Array, limit: jax.Array) -> jax.Array:
    """The share of the rate for the next update. KL goes with the rate's square, and this closes half the gap."""
    change = jnp.clip(jnp.sqrt(jnp.sqrt(limit / jnp.maximum(kl, 1e-12))), 0.5, 1.2)
    return jnp.clip(share * change, _LEAST_RATE_SHARE, 1).astype(share.dtype)


def _size(weights: PyTree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(weights))


def parted(whole: Fit) -> tuple[Fit, Fit]:
    """The actor's and the critic's. The optimiser's vectors run over the actor, the critic and then `log_std`."""
    (actor, critic, log_std), (count, *moments) = whole.weights, whole.optimizer
    start, stop = _size(actor), _size((actor, critic))
    outer = AdamState(count, *(jnp.concatenate([x[:start], x[stop:]]) for x in moments))
    inner = AdamState(count, *(x[start:stop] for x in moments))
    return Fit(Weights(actor, None, log_std), outer, {}, whole.rate_share), Fit(Weights(None, critic, None), inner, {})


def merged(fit: Fit, critic: Fit | None = None) -> Fit:
    """The reverse of `parted`. A lone job has trained both networks."""
    if critic is None:
        return fit
    start, pairs = _size(fit.weights.actor), zip(fit.optimizer[1:], critic.optimizer[1:], strict=True)
    optimizer = AdamState(fit.optimizer.count, *(jnp.concatenate([x[:start], y, x[start:]]) for x, y in pairs))
    weights = fit.weights._replace(critic=critic.weights.critic)
    return Fit(weights, optimizer, fit.metrics | critic.metrics, fit.rate_share)
