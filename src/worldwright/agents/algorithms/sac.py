"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from worldwright.agents.algorithms._actor_critic import ActorCritic, ActorCriticPolicy, Critic, lowest_value, only_legal
from worldwright.agents.algorithms._off_policy import Fit, Update, View, new_moments
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.networks.layers import Network
from worldwright.agents.noise import normal
from worldwright.agents.optimizer import descend, new_optimiser
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.sources.requirements import Task

_LOG_STD_BOUNDS = (-10.0, 2.0)


def squashed_sample(actor: Network, view: View, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An action in (-1, 1) from standard normal `noise`, and the log of its density there."""
    mean, log_std = jnp.split(actor(view.features), 2)
    log_std = jnp.clip(log_std, *_LOG_STD_BOUNDS)
    raw = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # of tanh, and finite where it saturates
    log_density = -0.5 * noise**2 - log_std - 0.5 * math.log(math.tau) - log_slope
    return only_legal(jnp.tanh(raw), view.mask), only_legal(log_density, view.mask).sum()


class SACPolicy(ActorCriticPolicy):
    """A tanh-Gaussian actor. Its values include the bonus for entropy."""

    def _choose(self, obs: Any, memory: None, key: jax.Array | None) -> tuple[Any, None]:
        if key is None:
            return super()._choose(obs, memory, key)
        noise = normal(key, output_size(self.action_space))
        return to_environment(self.action_space, squashed_sample(self.actor, self._view(obs), noise)[0]), None


class Training(NamedTuple):
    target_critics: tuple[Critic, ...]
    log_temperature: jax.Array
    actor_optimiser: optax.OptState  # of the actor and the temperature
    critic_optimiser: optax.OptState


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAC(ActorCritic):
    """Soft actor-critic, for bounded Box actions."""

    name = "sac"
    _metrics = ("value_loss", "value", "entropy", "temperature")

    temperature: float = setting(0.1, 1e-12)
    """The weight of entropy beside reward, at the start."""
    learn_temperature: bool = True
    """Adjust that weight so that the policy keeps its target entropy."""
    target_entropy: float = setting(-1.0, -100, math.log(2))
    """For each dimension of the action, measured in [-1, 1]."""

    def _new_policy(self, task: Task, rng: np.random.Generator) -> SACPolicy:
        networks = self._new_networks(task, 2 * output_size(task.action_space), rng)
        return SACPolicy(spaces_of(task), new_moments(task, self.normalize_observations), *networks)

    def _new_training(self, policy: SACPolicy) -> Training:
        log_temperature = jnp.float32(math.log(self.temperature))
        optimisers = new_optimiser((policy.actor, log_temperature)), new_optimiser(policy.critics)
        return Training(policy.critics, log_temperature, *optimisers)

    def _noisy_actions(self, policy: SACPolicy, views: View, noise: jax.Array) -> jax.Array:
        return jax.vmap(squashed_sample, (None, 0, 0))(policy.actor, views, noise)[0]

    def _update(self, fit: Fit, sample: Sample, update: Update) -> tuple[Fit, jax.Array, dict[str, jax.Array]]:
        policy, training = fit
        temperature = jnp.exp(training.log_temperature)
        noise, next_noise = normal(update.key, 2, *sample.action.shape)

        def soft_values(actor: Network, critics: Any, views: View, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
            actions, log_densities = jax.vmap(squashed_sample, (None, 0, 0))(actor, views, noise)
            values = jax.vmap(lowest_value, (None, 0, 0))(critics, views.features, actions)
            return values - temperature * log_densities, log_densities

        next_values, _ = soft_values(policy.actor, training.target_critics, sample.next_obs, next_noise)
        critics, critic_optimiser, errors, metrics = self._improve_critics(
            policy.critics, training.critic_optimiser, sample, next_values, update.rate
        )
        wanted = self.target_entropy * only_legal(jnp.ones_like(noise), sample.obs.mask).sum(axis=1)

        def loss(weights: tuple[Network, jax.Array]) -> tuple[jax.Array, jax.Array]:
            actor, log_temperature = weights
            values, log_densities = soft_values(actor, critics, sample.obs, noise)
            surplus = jax.lax.stop_gradient(-log_densities - wanted) * self.learn_temperature
            return (sample.weight * (log_temperature * surplus - values)).mean(), -log_densities.mean()

        weights = (policy.actor, training.log_temperature)
        gradient, entropy = jax.grad(loss, has_aux=True)(weights)
        (actor, log_temperature), actor_optimiser = descend(weights, gradient, training.actor_optimiser, update.rate)
        targets: Any = optax.incremental_update(critics, training.target_critics, self.tau)
        training = Training(targets, log_temperature, actor_optimiser, critic_optimiser)
        policy = dataclasses.replace(policy, actor=actor, critics=critics)
        return Fit(policy, training), errors, metrics | {"entropy": entropy, "temperature": temperature}
