"""Gymnasium's v5 tasks in which a robot travels: the formulas and defaults are those that it documents."""

import math

import jax
import jax.numpy as jnp

from worldwright.core.types import PyTree
from worldwright.envs.physics3d.config import Physics3dEnvConfig, Result
from worldwright.envs.physics3d.data import Data, Model

Terms = dict[str, jax.Array]


class SummedConfig(Physics3dEnvConfig):
    """A reward that is a sum of named terms, which `info` reports."""

    max_steps: int | None = 1000

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        raise NotImplementedError

    def healthy(self, data: Data) -> jax.Array:
        return jnp.ones((), bool)

    def measures(self, model: Model, data: Data) -> Terms:
        return {}

    def reward_and_done(self, model: Model, data: Data, memo: PyTree, action: PyTree, step: jax.Array) -> Result:
        return sum(self.terms(model, data, action).values()), ~self.healthy(data)

    def info(self, model: Model, data: Data, memo: PyTree, action: PyTree, step: jax.Array) -> Terms:
        return self.measures(model, data) | self.terms(model, data, action)


def within(value: jax.Array, bounds: tuple[float, float]) -> jax.Array:
    return ((bounds[0] < value) & (value < bounds[1])).all()


def with_normal_velocity(config: Physics3dEnvConfig, model: Model, data: Data, key: jax.Array) -> Data:
    """A `reset` for the tasks whose first velocities are normal, not uniform."""
    return data.replace(qvel=config.reset_noise * jax.random.normal(key, (model.nv,)))


class _Runner(SummedConfig):
    """Paid for its speed along x, and charged for its controls."""

    axes = 1  # of travel: the first entries of qpos
    forward_reward_weight = 1.0
    ctrl_cost_weight = 1e-3
    exclude_current_positions_from_observation = True

    def travel(self, model: Model, data: Data) -> jax.Array:
        return data.change("qpos")[: self.axes]

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        forward = self.forward_reward_weight * self.travel(model, data)[0] / model.dt
        return {"reward_forward": forward, "reward_ctrl": -self.ctrl_cost_weight * jnp.square(action).sum()}

    def measures(self, model: Model, data: Data) -> Terms:
        position, velocity = data.qpos[: self.axes], self.travel(model, data) / model.dt
        found = {"x_position": position[0], "x_velocity": velocity[0]}
        if self.axes == 1:
            return found
        distance = jnp.linalg.norm(position)
        return found | {"y_position": position[1], "y_velocity": velocity[1], "distance_from_origin": distance}

    def posture(self, data: Data) -> jax.Array:
        return data.qpos[self.axes * self.exclude_current_positions_from_observation :]

    def observe(self, model: Model, data: Data) -> jax.Array:
        return jnp.concatenate([self.posture(data), data.qvel])


class SwimmerConfig(_Runner):
    frame_skip, axes, reset_noise, ctrl_cost_weight = 4, 2, 0.1, 1e-4


class HalfCheetahConfig(_Runner):
    frame_skip, reset_noise, ctrl_cost_weight = 5, 0.1, 0.1
    reset = with_normal_velocity


class _Upright(_Runner):
    """Also paid for each step on which it has not fallen."""

    healthy_reward = 1.0

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        return super().terms(model, data, action) | {"reward_survive": self.healthy_reward * self.healthy(data)}


class Walker2dConfig(_Upright):
    frame_skip, reset_noise = 4, 5e-3
    healthy_z_range, healthy_angle_range = (0.8, 2.0), (-1.0, 1.0)

    def healthy(self, data: Data) -> jax.Array:
        return within(data.qpos[1], self.healthy_z_range) & within(data.qpos[2], self.healthy_angle_range)

    def measures(self, model: Model, data: Data) -> Terms:
        return super().measures(model, data) | {"z_distance_from_origin": data.qpos[1] - model.qpos0[1]}

    def observe(self, model: Model, data: Data) -> jax.Array:
        return jnp.concatenate([self.posture(data), jnp.clip(data.qvel, -10, 10)])


class HopperConfig(Walker2dConfig):
    healthy_z_range, healthy_angle_range, healthy_state_range = (0.7, math.inf), (-0.2, 0.2), (-100.0, 100.0)

    def healthy(self, data: Data) -> jax.Array:
        return super().healthy(data) & within(jnp.concatenate([data.qpos[2:], data.qvel]), self.healthy_state_range)


class AntConfig(_Upright):
    frame_skip, axes, reset_noise, ctrl_cost_weight = 5, 2, 0.1, 0.5
    contact_cost_weight, contact_force_range, healthy_z_range = 5e-4, (-1.0, 1.0), (0.2, 1.0)
    main_body: int | str = 1
    include_cfrc_ext_in_observation = True
    reset = with_normal_velocity

    def travel(self, model: Model, data: Data) -> jax.Array:
        return data.change("xpos")[model.body(self.main_body).id, :2]

    def healthy(self, data: Data) -> jax.Array:
        return (self.healthy_z_range[0] <= data.qpos[2]) & (data.qpos[2] <= self.healthy_z_range[1])

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        cost = self.contact_cost_weight * jnp.square(jnp.clip(data.cfrc_ext, *self.contact_force_range)).sum()
        return super().terms(model, data, action) | {"reward_contact": -cost}

    def observe(self, model: Model, data: Data) -> jax.Array:
        if not self.include_cfrc_ext_in_observation:
            return super().observe(model, data)
        return jnp.append(super().observe(model, data), jnp.clip(data.cfrc_ext[1:], *self.contact_force_range))


class _HumanBody(SummedConfig):
    """What the two humanoids observe."""

    frame_skip, reset_noise = 5, 0.01
    exclude_current_positions_from_observation = include_cinert_in_observation = include_cvel_in_observation = True
    include_qfrc_actuator_in_observation = include_cfrc_ext_in_observation = True

    def measures(self, model: Model, data: Data) -> Terms:
        tendons = {"tendon_length": data.ten_length, "tendon_velocity": data.ten_velocity}
        return super().measures(model, data) | tendons

    def observe(self, model: Model, data: Data) -> jax.Array:
        skipped = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}  # the world, or the free joint
        included = [name for name in skipped if getattr(self, f"include_{name}_in_observation")]
        parts = [getattr(data, name)[skipped[name] :].ravel() for name in included]
        return jnp.concatenate([data.qpos[2 * self.exclude_current_positions_from_observation :], data.qvel, *parts])


class HumanoidConfig(_HumanBody, _Upright):
    axes, forward_reward_weight, ctrl_cost_weight, healthy_reward = 2, 1.25, 0.1, 5.0
    contact_cost_weight, contact_cost_range, healthy_z_range = 5e-7, (-math.inf, 10.0), (1.0, 2.0)

    def travel(self, model: Model, data: Data) -> jax.Array:
        return (model.body_mass[:, None] * data.change("xipos")[:, :2]).sum(axis=0) / model.body_mass.sum()

    def healthy(self, data: Data) -> jax.Array:
        return within(data.qpos[2], self.healthy_z_range)

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        cost = jnp.clip(self.contact_cost_weight * jnp.square(data.cfrc_ext).sum(), *self.contact_cost_range)
        return super().terms(model, data, action) | {"reward_contact": -cost}


class HumanoidStandupConfig(_HumanBody):
    uph_cost_weight, ctrl_cost_weight, impact_cost_weight, impact_cost_range = 1.0, 0.1, 5e-7, (-math.inf, 10.0)

    def terms(self, model: Model, data: Data, action: jax.Array) -> Terms:
        impact = jnp.clip(self.impact_cost_weight * jnp.square(data.cfrc_ext).sum(), *self.impact_cost_range)
        return {
            "reward_linup": self.uph_cost_weight * data.qpos[2] / model.opt.timestep,
            "reward_quadctrl": -self.ctrl_cost_weight * jnp.square(action).sum(),
            "reward_impact": -impact,
            "reward_survive": jnp.ones(()),
        }

    def measures(self, model: Model, data: Data) -> Terms:
        x, y, z = data.qpos[:3]
        place = {"x_position": x, "y_position": y, "z_distance_from_origin": z - model.qpos0[2]}
        return super().measures(model, data) | place
