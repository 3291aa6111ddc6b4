"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from worldwright.agents.algorithms._actor_critic import ActorCritic, ActorCriticPolicy, Critic, lowest_value
from worldwright.agents.algorithms._off_policy import Fit, Update, View, new_moments
from worldwright.agents.networks.distributions import output_size
from worldwright.agents.networks.layers import Network
from worldwright.agents.optimizer import descend, new_optimiser
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.sources.requirements import Task


class Training(NamedTuple):
    target_actor: Network
    target_critics: tuple[Critic, ...]
    actor_optimiser: Any
    critic_optimiser: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class DDPG(ActorCritic):
    """Deep deterministic policy gradient, for bounded Box actions."""

    name = "ddpg"
    _critic_count = 1
    _metrics = ("value_loss", "value")

    exploration_noise: float = setting(0.1)
    """The spread of the noise on actions, where 1 is half their range."""

    def _new_policy(self, task: Task, rng: np.random.Generator) -> ActorCriticPolicy:
        networks = self._new_networks(task, output_size(task.action_space), rng)
        return ActorCriticPolicy(spaces_of(task), new_moments(task, self.normalize_observations), *networks)

    def _new_training(self, policy: ActorCriticPolicy) -> Training:
        return Training(policy.actor, policy.critics, new_optimiser(policy.actor), new_optimiser(policy.critics))

    def _noisy_actions(self, policy: ActorCriticPolicy, views: View, noise: jax.Array) -> jax.Array:
        actions = jax.vmap(policy._greedy, (None, 0))(policy.actor, views)
        return jnp.clip(actions + self.exploration_noise * noise, -1, 1)

    def _update(self, fit: Fit, sample: Sample, update: Update) -> tuple[Fit, jax.Array, dict[str, jax.Array]]:
        policy, training = fit
        actions = self._target_actions(fit, sample.next_obs, update.key)
        next_values = jax.vmap(lowest_value, (None, 0, 0))(training.target_critics, sample.next_obs.features, actions)
        critics, optimiser, errors, metrics = self._improve_critics(
            policy.critics, training.critic_optimiser, sample, next_values, update.rate
        )
        fit = Fit(dataclasses.replace(policy, critics=critics), training._replace(critic_optimiser=optimiser))
        return self._improve_actor(fit, sample, update.rate), errors, metrics

    def _target_actions(self, fit: Fit, views: View, key: jax.Array) -> jax.Array:
        return jax.vmap(fit.policy._greedy, (None, 0))(fit.training.target_actor, views)

    def _improve_actor(self, fit: Fit, sample: Sample, rate: jax.Array) -> Fit:
        """One step up the first critic's values, after which both targets move."""
        policy, training = fit

        def loss(actor: Network) -> jax.Array:
            actions = jax.vmap(policy._greedy, (None, 0))(actor, sample.obs)
            return -(sample.weight * jax.vmap(policy.critics[0])(sample.obs.features, actions)).mean()

        actor, optimiser = descend(policy.actor, jax.grad(loss)(policy.actor), training.actor_optimiser, rate)
        targets: Any = optax.incremental_update((actor, policy.critics), training[:2], self.tau)
        training = Training(targets[0], targets[1], optimiser, training.critic_optimiser)
        return Fit(dataclasses.replace(policy, actor=actor), training)
