"""A shared critic, as in MAPPO (Yu et al., 2022): it sees the whole world, and only training uses it.

Each agent's value comes from its own observation and a context: the environment's global state if it gives one, or
else every agent's observation.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from worldwright.agents.agent import Forked, StepContext
from worldwright.agents.networks.features import features_of
from worldwright.agents.networks.layers import Dense
from worldwright.agents.noise import permutations
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer
from worldwright.agents.targets import gae
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.core.spaces.masks import as_declared
from worldwright.core.types import PyTree, Space

_WIDTH, _RATE, _MAX_NORM = 64, 3e-3, 1.0
_MOST_NAMED_AGENTS = 64  # in a larger group the agents share all weights
_ROLLOUTS_REMEMBERED = 10  # by the statistics of the targets, which move as the policy improves


class View(NamedTuple):
    """What the critic sees of one group in one row."""

    own: jax.Array  # float[agents, features]
    context: jax.Array  # float[context]


class Steps(NamedTuple):
    """One step of B rows; [T, B] once the loop has stacked them."""

    before: View
    after: View
    reward: jax.Array  # float[B, agents], and so are the flags
    terminated: jax.Array
    truncated: jax.Array
    active: jax.Array


def as_vector(space: Space, obs: PyTree) -> jax.Array:
    """float[features]: one agent's observation, without any mask that has joined it."""
    features = features_of(space, as_declared(obs, space))
    return jnp.concatenate([features.vector(), *(image.ravel() for image in features.float_images())])


@stored("own", "context", "names", "hidden", "head")
class CriticNetwork(eqx.Module):
    """The context's share of the first layer is computed once for all agents."""

    own: Dense
    context: Dense
    names: Any  # float[agents or 1, width]: a bias for each agent, by which it finds itself in the context
    hidden: Dense
    head: Dense

    def __init__(self, agents: int, features: int, context: int, rng: np.random.Generator) -> None:
        self.own, self.context = Dense(features, _WIDTH, rng, 1.0), Dense(context, _WIDTH, rng, 1.0)
        self.names = rng.normal(0, 0.3, (agents if agents <= _MOST_NAMED_AGENTS else 1, _WIDTH)).astype(np.float32)
        self.hidden, self.head = Dense(_WIDTH, _WIDTH, rng), Dense(_WIDTH, 1, rng, 0.0)

    def __call__(self, view: View) -> jax.Array:
        """float[..., agents], for views with any leading axes."""
        x = jax.nn.relu(self.own(view.own) + self.context(view.context)[..., None, :] + self.names)
        return self.head(jax.nn.relu(self.hidden(x)))[..., 0]


@stored("network", "optimizer", "own_stats", "context_stats", "target_stats")
class SharedCritic(NamedTuple):
    """One group's. Its network's outputs are in standard deviations of the targets."""

    network: CriticNetwork
    optimizer: AdamState
    own_stats: RunningMeanStd
    context_stats: RunningMeanStd
    target_stats: RunningMeanStd

    @classmethod
    def new(cls, agents: int, features: int, context: int) -> "SharedCritic":
        network = CriticNetwork(agents, features, context, np.random.default_rng(0))
        stats = (RunningMeanStd.empty(shape) for shape in ((features,), (context,), ()))
        return cls(network, new_optimizer(network), *stats)

    def values(self, view: View) -> jax.Array:
        """float[..., agents]: the discounted returns that it expects, in the environment's units."""
        return self.network(self._normalized(view)) * _scale(self.target_stats) + self.target_stats.mean

    def fork(
        self, steps: Steps, values: tuple[jax.Array, jax.Array], agent: Any, context: StepContext
    ) -> tuple[Forked, Metrics]:
        """With the job of fitting a rollout's λ-returns. `values` are its own, before and after each step.

        `agent` is the group's PPO.
        """
        advantages = gae(steps.reward, *values, steps.terminated, steps.truncated, agent.gamma, agent.gae_lambda)
        view, targets, active = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:]), (steps.before, advantages + values[0], steps.active)
        )
        critic, count = self._with_statistics(view, targets, active), len(targets)
        samples = (critic._normalized(view), (targets - critic.target_stats.mean) / _scale(critic.target_stats), active)
        minibatches = min(agent.minibatches, count)
        orders = permutations(context.key, agent.epochs, count)[:, : count - count % minibatches]
        rate = _RATE * context.annealing(agent.anneal_learning_rate, agent.anneal_share)
        given = (critic.network, critic.optimizer, samples, orders.reshape(agent.epochs * minibatches, -1), rate)
        missed, total = (jnp.var(x, where=active) for x in (advantages.reshape(targets.shape), targets))
        return Forked(critic, (Partial(_fitted, *given),), _joined), {"shared_explained_variance": 1 - missed / total}

    def _normalized(self, view: View) -> View:
        return View(self.own_stats.normalize(view.own), self.context_stats.normalize(view.context))

    def _with_statistics(self, view: View, targets: jax.Array, active: jax.Array) -> "SharedCritic":
        """The head is rescaled to match, so that its values stay as they were (van Hasselt et al., 2016)."""
        old = self.target_stats
        new = old._replace(count=jnp.minimum(old.count, _ROLLOUTS_REMEMBERED * targets.size))
        new = new.updated(targets.ravel(), active.ravel())
        head, ratio = self.network.head, _scale(old) / _scale(new)
        rescaled = (head.weight * ratio, head.bias * ratio + (old.mean - new.mean) / _scale(new) * (old.count > 0))
        return self._replace(
            network=eqx.tree_at(lambda network: (network.head.weight, network.head.bias), self.network, rescaled),
            own_stats=self.own_stats.updated(view.own.reshape(active.size, -1), active.ravel()),
            context_stats=self.context_stats.updated(view.context),
            target_stats=new,
        )


def _fitted(
    network: CriticNetwork, optimizer: AdamState, samples: PyTree, minibatches: jax.Array, rate: jax.Array
) -> tuple[CriticNetwork, AdamState]:
    flat, unflatten = ravel_pytree(network)

    def loss(flat: jax.Array, view: View, targets: jax.Array, active: jax.Array) -> jax.Array:
        return jnp.where(active, (unflatten(flat)(view) - targets) ** 2, 0).sum() / jnp.maximum(active.sum(), 1)

    def update(carry: tuple[jax.Array, AdamState], rows: jax.Array) -> tuple[PyTree, None]:
        gradient = jax.grad(loss)(carry[0], *jax.tree.map(lambda x: x[rows], samples))
        return adam_step(carry[0], gradient, carry[1], rate, _MAX_NORM), None

    (flat, optimizer), _ = jax.lax.scan(update, (flat, optimizer), minibatches)
    return unflatten(flat), optimizer


def _joined(critic: SharedCritic, fitted: tuple[CriticNetwork, AdamState]) -> tuple[Any, Metrics]:
    return critic._replace(network=fitted[0], optimizer=fitted[1]), {}


def _scale(stats: RunningMeanStd) -> jax.Array:
    return jnp.sqrt(stats.variance + 1e-4 * stats.mean**2) + 1e-12  # a constant return has no variance
