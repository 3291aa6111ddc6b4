"""Twin delayed DDPG (Fujimoto et al., 2018): two critics, target policy smoothing, and delayed actor updates."""

import dataclasses

import jax
import jax.numpy as jnp

from worldwright.agents.algorithms._actor_critic import zero_masked
from worldwright.agents.algorithms._inputs import Inputs
from worldwright.agents.algorithms.ddpg import DDPG, DDPGState
from worldwright.agents.noise import normal
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD3(DDPG):
    """Twin delayed DDPG, for bounded Box actions."""

    name = "td3"
    _critic_count = 2

    target_noise: float = setting(0.2)
    """The standard deviation of the smoothing noise on the target's action, where 1 is half the range."""
    target_noise_limit: float = setting(0.5)
    """That noise is clipped to this."""
    policy_delay: int = setting(2, 1, 1000)
    """Critic updates for each update of the actor and the target networks."""

    def _target_actions(self, state: DDPGState, inputs: Inputs, key: jax.Array) -> jax.Array:
        actions = super()._target_actions(state, inputs, key)
        noise = self.target_noise * normal(key, *actions.shape)
        noise = jnp.clip(noise, -self.target_noise_limit, self.target_noise_limit)
        return zero_masked(jnp.clip(actions + noise, -1, 1), inputs.mask)

    def _update_actor(self, state: DDPGState, sample: Sample, rate: jax.Array) -> DDPGState:
        update, due = super()._update_actor, state.training.critic_optimizer.count % self.policy_delay == 0
        return jax.lax.cond(due, lambda: update(state, sample, rate), lambda: state)
