"""Gymnasium's v5 pendulums and arms: the formulas and defaults are those that it documents."""

import jax
import jax.numpy as jnp

from worldwright.core.keys import split, uniform
from worldwright.envs.physics3d._runners import SummedConfig, Terms, with_normal_velocity
from worldwright.envs.physics3d.data import Data, Model

_ARM_VELOCITY_NOISE = 0.005
_PUCK_DRAWS = 48  # over half of them fit, so that all fail once in 10^20 episodes


class InvertedPendulumConfig(SummedConfig):
    frame_skip, reset_noise = 2, 0.01

    def healthy(self, data: Data) -> jax.Array:
        return jnp.abs(data.qpos[1]) <= 0.2

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        return {"reward_survive": self.healthy(data).astype(float)}


class InvertedDoublePendulumConfig(SummedConfig):
    frame_skip, reset_noise, healthy_reward = 5, 0.1, 10.0
    reset = with_normal_velocity

    def healthy(self, data: Data) -> jax.Array:
        return data.site_xpos[0, 2] > 1

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        x, _, z = data.site_xpos[0]
        return {
            "reward_survive": self.healthy_reward * self.healthy(data),
            "distance_penalty": -(0.01 * x**2 + (z - 2) ** 2),
            "velocity_penalty": -(1e-3 * data.qvel[1] ** 2 + 5e-3 * data.qvel[2] ** 2),
        }

    def observe(self, model: Model, data: Data) -> jax.Array:
        cart, angles = data.qpos[:1], data.qpos[1:]
        bounded = jnp.clip(jnp.append(data.qvel, data.qfrc_constraint[0]), -10, 10)
        return jnp.concatenate([cart, jnp.sin(angles), jnp.cos(angles), bounded])


class ReacherConfig(SummedConfig):
    frame_skip, max_steps, reset_noise = 2, 50, 0.1
    reward_dist_weight = reward_control_weight = 1.0

    def reset(self, model: Model, data: Data, key: jax.Array) -> Data:
        area, turn, *speeds = uniform(key, model.nv)
        target = 0.2 * jnp.sqrt(area) * jnp.stack([jnp.cos(2 * jnp.pi * turn), jnp.sin(2 * jnp.pi * turn)])
        velocity = jnp.pad(_ARM_VELOCITY_NOISE * (2 * jnp.stack(speeds) - 1), (0, 2))
        return data.replace(qpos=data.qpos.at[-2:].set(target), qvel=velocity)

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        return {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(_offset(data, "fingertip", "target")),
            "reward_ctrl": -self.reward_control_weight * jnp.square(action).sum(),
        }

    def observe(self, model: Model, data: Data) -> jax.Array:
        angles, gap = data.qpos[:2], _offset(data, "fingertip", "target")
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), data.qpos[2:], data.qvel[:2], gap[:2]])


class PusherConfig(SummedConfig):
    frame_skip, max_steps = 5, 100
    reward_near_weight, reward_dist_weight, reward_control_weight = 0.5, 1.0, 0.1

    def reset(self, model: Model, data: Data, key: jax.Array) -> Data:
        puck_key, speed_key = split(key, 2)
        spots = uniform(puck_key, 2 * _PUCK_DRAWS).reshape(-1, 2) * jnp.array([0.3, 0.4]) - jnp.array([0.3, 0.2])
        puck = spots[jnp.argmax(jnp.linalg.norm(spots, axis=1) > 0.17)]  # clear of the goal, which is at 0
        velocity = jnp.pad(_ARM_VELOCITY_NOISE * uniform(speed_key, model.nv - 4, -1.0, 1.0), (0, 4))
        return data.replace(qpos=data.qpos.at[-4:].set(jnp.pad(puck, (0, 2))), qvel=velocity)

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        return {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(_offset(data, "object", "goal")),
            "reward_ctrl": -self.reward_control_weight * jnp.square(action).sum(),
            "reward_near": -self.reward_near_weight * jnp.linalg.norm(_offset(data, "object", "tips_arm")),
        }

    def observe(self, model: Model, data: Data) -> jax.Array:
        places = [data.body(name).xpos for name in ("tips_arm", "object", "goal")]
        return jnp.concatenate([data.qpos[:7], data.qvel[:7], *places])


def _offset(data: Data, body: str, origin: str) -> jax.Array:
    return data.body(body).xpos - data.body(origin).xpos
