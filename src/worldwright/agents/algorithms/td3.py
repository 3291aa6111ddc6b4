"""Twin delayed DDPG (Fujimoto et al., 2018): two critics, a smoothed target action, and a slower actor."""

import dataclasses

import jax
import jax.numpy as jnp

from worldwright.agents.algorithms._actor_critic import only_legal
from worldwright.agents.algorithms._off_policy import Fit, View
from worldwright.agents.algorithms.ddpg import DDPG
from worldwright.agents.noise import normal
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD3(DDPG):
    """Twin delayed DDPG, for bounded Box actions."""

    name = "td3"
    _critic_count = 2

    target_noise: float = setting(0.2)
    """The spread of the noise on the target's action, where 1 is half the range."""
    target_noise_limit: float = setting(0.5)
    """The most that this noise may be."""
    policy_delay: int = setting(2, 1, 1000)
    """Updates of the critics for each of the actor and the targets."""

    def _target_actions(self, fit: Fit, views: View, key: jax.Array) -> jax.Array:
        actions = super()._target_actions(fit, views, key)
        noise = self.target_noise * normal(key, *actions.shape)
        noise = jnp.clip(noise, -self.target_noise_limit, self.target_noise_limit)
        return only_legal(jnp.clip(actions + noise, -1, 1), views.mask)

    def _improve_actor(self, fit: Fit, sample: Sample, rate: jax.Array) -> Fit:
        improve, due = super()._improve_actor, fit.training.critic_optimiser.count % self.policy_delay == 0
        return jax.lax.cond(due, lambda: improve(fit, sample, rate), lambda: fit)
