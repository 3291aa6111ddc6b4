"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.algorithms._actor_critic import ActorCritic, ActorCriticPolicy, Critics, min_q
from worldwright.agents.algorithms._inputs import Inputs, new_observation_stats
from worldwright.agents.algorithms._off_policy import TrainState, UpdateContext
from worldwright.agents.networks.distributions import output_size
from worldwright.agents.networks.layers import Network
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer, polyak
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.sources.spec import EnvSpec


@stored("target_actor", "target_critics", "actor_optimizer", "critic_optimizer")
class DDPGTraining(NamedTuple):
    target_actor: Network
    target_critics: Critics
    actor_optimizer: AdamState
    critic_optimizer: AdamState


DDPGState = TrainState[ActorCriticPolicy, DDPGTraining]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DDPG(ActorCritic[DDPGTraining]):
    """Deep deterministic policy gradient, for bounded Box actions."""

    name = "ddpg"
    _critic_count = 1
    _metrics = ("value_loss", "value")

    exploration_noise: float = setting(0.1)
    """The standard deviation of the exploration noise on actions, where 1 is half their range."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> ActorCriticPolicy:
        networks = self._new_networks(spec, output_size(spec.action_space), rng)
        return ActorCriticPolicy(spaces_of(spec), new_observation_stats(spec, self.normalize_observations), *networks)

    def _new_training(self, policy: ActorCriticPolicy) -> DDPGTraining:
        return DDPGTraining(policy.actor, policy.critics, new_optimizer(policy.actor), new_optimizer(policy.critics))

    def _noisy_actions(self, policy: ActorCriticPolicy, inputs: Inputs, noise: jax.Array) -> jax.Array:
        actions = jax.vmap(policy._greedy, (None, 0))(policy.actor, inputs)
        return jnp.clip(actions + self.exploration_noise * noise, -1, 1)

    def _update(self, state: DDPGState, sample: Sample, update: UpdateContext) -> tuple[DDPGState, jax.Array, Metrics]:
        policy, training = state.policy, state.training
        actions = self._target_actions(state, sample.next_obs, update.key)
        next_values = jax.vmap(min_q, (None, 0, 0))(training.target_critics, sample.next_obs.features, actions)
        critics, optimizer, errors, metrics = self._update_critics(
            policy.critics, training.critic_optimizer, sample, next_values, update.rate
        )
        state = TrainState(dataclasses.replace(policy, critics=critics), training._replace(critic_optimizer=optimizer))
        return self._update_actor(state, sample, update.rate), errors, metrics

    def _target_actions(self, state: DDPGState, inputs: Inputs, key: jax.Array) -> jax.Array:
        return jax.vmap(state.policy._greedy, (None, 0))(state.training.target_actor, inputs)

    def _update_actor(self, state: DDPGState, sample: Sample, rate: jax.Array) -> DDPGState:
        """One gradient step to raise the first critic's values, then a Polyak update of both target networks."""
        policy, training = state.policy, state.training

        def loss(actor: Network) -> jax.Array:
            actions = jax.vmap(policy._greedy, (None, 0))(actor, sample.obs)
            return -(sample.weight * jax.vmap(policy.critics[0])(sample.obs.features, actions)).mean()

        actor, optimizer = adam_step(policy.actor, jax.grad(loss)(policy.actor), training.actor_optimizer, rate)
        target_actor = polyak(training.target_actor, actor, self.tau)
        target_critics = polyak(training.target_critics, policy.critics, self.tau)
        training = DDPGTraining(target_actor, target_critics, optimizer, training.critic_optimizer)
        return TrainState(dataclasses.replace(policy, actor=actor), training)
