"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.algorithms._actor_critic import ActorCritic, ActorCriticPolicy, Critics, min_q, zero_masked
from worldwright.agents.algorithms._inputs import Inputs, new_observation_stats
from worldwright.agents.algorithms._off_policy import TrainState, UpdateContext
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.networks.layers import Network
from worldwright.agents.noise import normal
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer, polyak
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec

_LOG_STD_BOUNDS = (-10.0, 2.0)


def squashed_sample(actor: Network, inputs: Inputs, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An action in (-1, 1) from standard normal `noise`, and the log of its density there."""
    mean, log_std = jnp.split(actor(inputs.features), 2)
    log_std = jnp.clip(log_std, *_LOG_STD_BOUNDS)
    raw = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # of tanh, and finite where it saturates
    log_density = -0.5 * noise**2 - log_std - 0.5 * math.log(math.tau) - log_slope
    return zero_masked(jnp.tanh(raw), inputs.mask), zero_masked(log_density, inputs.mask).sum()


class SACPolicy(ActorCriticPolicy):
    """A tanh-Gaussian actor. Its values include the bonus for entropy."""

    def _choose(self, obs: PyTree, memory: None, key: jax.Array | None) -> tuple[PyTree, None]:
        if key is None:
            return super()._choose(obs, memory, key)
        action, _ = squashed_sample(self.actor, self._inputs(obs), normal(key, output_size(self.action_space)))
        return to_environment(self.action_space, action), None


@stored("target_critics", "log_temperature", "actor_optimizer", "critic_optimizer")
class SACTraining(NamedTuple):
    target_critics: Critics
    log_temperature: jax.Array
    actor_optimizer: AdamState  # of `_ActorWeights`
    critic_optimizer: AdamState


class _ActorWeights(NamedTuple):
    actor: Network
    log_temperature: jax.Array


SACState = TrainState[ActorCriticPolicy, SACTraining]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAC(ActorCritic[SACTraining]):
    """Soft actor-critic, for bounded Box actions."""

    name = "sac"
    _metrics = ("value_loss", "value", "entropy", "temperature")

    temperature: float = setting(0.1, 1e-12)
    """The initial weight of the entropy bonus (alpha)."""
    learn_temperature: bool = True
    """Adjust that weight so that the policy keeps its target entropy."""
    target_entropy: float = setting(-1.0, -100, math.log(2))
    """The target entropy for each dimension of the action, scaled to [-1, 1]."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> SACPolicy:
        networks = self._new_networks(spec, 2 * output_size(spec.action_space), rng)
        return SACPolicy(spaces_of(spec), new_observation_stats(spec, self.normalize_observations), *networks)

    def _new_training(self, policy: ActorCriticPolicy) -> SACTraining:
        log_temperature = jnp.float32(math.log(self.temperature))
        actor_optimizer = new_optimizer(_ActorWeights(policy.actor, log_temperature))
        return SACTraining(policy.critics, log_temperature, actor_optimizer, new_optimizer(policy.critics))

    def _noisy_actions(self, policy: ActorCriticPolicy, inputs: Inputs, noise: jax.Array) -> jax.Array:
        actions, _ = jax.vmap(squashed_sample, (None, 0, 0))(policy.actor, inputs, noise)
        return actions

    def _update(self, state: SACState, sample: Sample, update: UpdateContext) -> tuple[SACState, jax.Array, Metrics]:
        policy, training = state.policy, state.training
        temperature = jnp.exp(training.log_temperature)
        noise, next_noise = normal(update.key, 2, *sample.action.shape)

        def soft_values(
            actor: Network, critics: Critics, inputs: Inputs, noise: jax.Array
        ) -> tuple[jax.Array, jax.Array]:
            actions, log_densities = jax.vmap(squashed_sample, (None, 0, 0))(actor, inputs, noise)
            values = jax.vmap(min_q, (None, 0, 0))(critics, inputs.features, actions)
            return values - temperature * log_densities, log_densities

        next_values, _ = soft_values(policy.actor, training.target_critics, sample.next_obs, next_noise)
        critics, critic_optimizer, errors, metrics = self._update_critics(
            policy.critics, training.critic_optimizer, sample, next_values, update.rate
        )
        target_entropy = self.target_entropy * zero_masked(jnp.ones_like(noise), sample.obs.mask).sum(axis=1)

        def loss(weights: _ActorWeights) -> tuple[jax.Array, jax.Array]:
            values, log_densities = soft_values(weights.actor, critics, sample.obs, noise)
            surplus = jax.lax.stop_gradient(-log_densities - target_entropy) * self.learn_temperature
            return (sample.weight * (weights.log_temperature * surplus - values)).mean(), -log_densities.mean()

        weights = _ActorWeights(policy.actor, training.log_temperature)
        gradient, entropy = jax.grad(loss, has_aux=True)(weights)
        weights, actor_optimizer = adam_step(weights, gradient, training.actor_optimizer, update.rate)
        targets = polyak(training.target_critics, critics, self.tau)
        training = SACTraining(targets, weights.log_temperature, actor_optimizer, critic_optimizer)
        policy = dataclasses.replace(policy, actor=weights.actor, critics=critics)
        return TrainState(policy, training), errors, metrics | {"entropy": entropy, "temperature": temperature}
