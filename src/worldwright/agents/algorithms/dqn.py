"""Deep Q-learning (Mnih et al., 2015)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from worldwright.agents.agent import Moment
from worldwright.agents.algorithms._off_policy import Fit, OffPolicy, Update, View, ViewingPolicy, new_moments
from worldwright.agents.greedy import best_action, best_value, chosen, decayed, epsilon_greedy
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Network, new_torso
from worldwright.agents.noise import uniform
from worldwright.agents.normalizer import Moments
from worldwright.agents.optimizer import descend, new_optimiser
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.core.trees import select
from worldwright.sources.requirements import Task


class QPolicy(ViewingPolicy):
    """Takes the legal action that a network values most."""

    network: Any

    def action_values(self, obs: Any) -> jax.Array:
        """float[actions]: the discounted return expected after each action, from one observation."""
        return self._values(self._view(self._checked(obs)).features)

    def value(self, obs: Any) -> jax.Array:
        """The discounted return expected from one observation."""
        view = self._view(self._checked(obs))
        return best_value(self._values(view.features), view.mask)

    def _moments(self) -> Moments | None:
        # Where measurements keep their relative sizes, early play finds a distant goal more often.
        return self.observations and self.observations.tempered()

    def _values(self, features: Features) -> jax.Array:
        return self.network(features)

    def _choose(self, obs: Any, memory: None, key: jax.Array | None) -> tuple[Any, None]:
        view = self._view(obs)
        return to_environment(self.action_space, best_action(self._values(view.features), view.mask)), None


class Training(NamedTuple):
    target: Any  # the network as it was when last copied
    optimiser: optax.OptState


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeepQ(OffPolicy):
    """An agent with one network of action values, and a frozen copy for its targets."""

    _default_steps = 100_000

    batch_size: int = setting(64, 1, 2**20)
    """Steps drawn from replay for each update."""
    hidden: tuple[int, ...] = setting((64, 64), 1, 2**14)
    """The widths of the hidden layers."""
    target_period: int = setting(256, 1)
    """Environment steps between copies to the target network. It never moves within a burst of updates."""
    max_grad_norm: float = setting(10.0, 1e-9)
    """Longer gradients are shortened to this."""

    def _new_training(self, policy: QPolicy) -> Training:
        return Training(policy.network, new_optimiser(policy.network))

    def _before_updates(self, fit: Fit, written: jax.Array) -> Fit:
        period = min(-(-self.target_period // self.num_envs), 2**30)
        due = written // period > (written - self.rollout_steps) // period
        return fit._replace(training=fit.training._replace(target=select(due, fit.policy.network, fit.training.target)))

    def _descended(self, fit: Fit, gradient: Any, rate: jax.Array, epsilon: float = 1e-8) -> Fit:
        network, optimiser = descend(
            fit.policy.network, gradient, fit.training.optimiser, rate, self.max_grad_norm, epsilon
        )
        return Fit(dataclasses.replace(fit.policy, network=network), Training(fit.training.target, optimiser))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(DeepQ):
    """Deep Q-learning, for Discrete actions."""

    name = "dqn"
    _metrics = ("value_loss", "value")

    epsilon: float = setting(1.0, 0, 1)
    """The chance of a random action at the start."""
    final_epsilon: float = setting(0.05, 0, 1)
    """The chance of a random action once it has fallen."""
    exploration_share: float = setting(0.2, 0, 1)
    """The share of the run over which that chance falls."""
    huber: bool = False
    """Count errors beyond 1 linearly, not squared. That tames wild rewards, but hides rare endings."""
    double: bool = True
    """Let the online network pick the next action, and the target network value it (van Hasselt et al., 2016)."""

    def _new_policy(self, task: Task, rng: np.random.Generator) -> QPolicy:
        torso = new_torso(feature_shapes(task.observation_space), self.hidden, "relu", self.network, rng)
        return QPolicy(
            spaces_of(task),
            new_moments(task, self.normalize_observations),
            Network(torso, output_size(task.action_space), 0.1, rng),
        )

    def _explore(self, policy: QPolicy, views: View, rows: int, now: Moment) -> jax.Array:
        epsilon = decayed(self.epsilon, self.final_epsilon, self.exploration_share, now.progress)
        epsilon = jnp.where(now.steps < self.warm_up, 1, epsilon)
        values = jax.vmap(policy.network)(views.features)
        return epsilon_greedy(values, views.mask, epsilon, uniform(now.key, rows))

    def _update(self, fit: Fit, sample: Sample, update: Update) -> tuple[Fit, jax.Array, dict[str, jax.Array]]:
        features, mask = sample.next_obs
        later = jax.vmap(fit.training.target)(features)
        ranked = jax.vmap(fit.policy.network)(features) if self.double else later
        target = sample.reward + sample.discount * chosen(later, best_action(ranked, mask))

        def loss(network: Network) -> tuple[jax.Array, jax.Array]:
            values = chosen(jax.vmap(network)(sample.obs.features), sample.action)
            losses = (optax.huber_loss if self.huber else optax.l2_loss)(values, target)
            return (sample.weight * losses).mean(), values

        (value_loss, values), gradient = jax.value_and_grad(loss, has_aux=True)(fit.policy.network)
        metrics = {"value_loss": value_loss, "value": values.mean()}
        return self._descended(fit, gradient, update.rate), jnp.abs(values - target), metrics
