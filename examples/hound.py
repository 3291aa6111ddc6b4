"""A four-jointed robot that learns to run over rough ground: worldwright train examples/hound.py"""

import jax
import jax.numpy as jnp
from gymnasium import spaces

import worldwright as ww
from worldwright.envs.physics2d import Box, Circle, Scene


def hound():
    scene = Scene(ground_friction=1.0, velocity_passes=16)
    scene.body("torso", [Box(1.4, 0.3), Circle(0.2, center=(0.8, 0.2))], (0, 1.0), mass=4)
    for leg, x in (("hind", -0.55), ("fore", 0.55)):
        scene.body(f"{leg} thigh", Box(0.16, 0.5), (x, 0.7), mass=0.6, color="orange")
        scene.body(f"{leg} shin", Box(0.1, 0.45), (x, 0.25), mass=0.4, friction=1.0, color="orange")
        scene.joint(f"{leg} hip", "torso", f"{leg} thigh", at=(x, 0.95), limits=(-1, 1), stiffness=5)
        scene.joint(f"{leg} knee", f"{leg} thigh", f"{leg} shin", at=(x, 0.46), limits=(-1.5, 0.1), stiffness=5)
    return scene.build()


class Hound(ww.Env):
    observation_space = spaces.Box(-jnp.inf, jnp.inf, (18,))
    action_space = spaces.Box(-1.0, 1.0, (4,))
    max_steps = 400
    render_fps = 50

    def __init__(self, roughness: float = 0.2):
        self.physics, self.roughness = hound(), roughness

    def initial(self, key):
        x = jnp.arange(-20.0, 80.0)
        heights = self.roughness * jax.random.uniform(key, x.shape) * (abs(x) > 1)
        return self.physics.initial(terrain=jnp.stack([x, heights], axis=1))

    def transition(self, world, action, key):
        return self.physics.step(world, motor_speed=8 * jnp.clip(action, -1, 1), max_torque=15)

    def observe(self, world):
        torso = self.physics.body(world, "torso")
        feet = [self.physics.touching(world, f"{leg} shin") for leg in ("hind", "fore")]
        rays = self.physics.lidar(world, torso.position, angles=[-1.57, -1.0, -0.7, -0.5], reach=3)
        return jnp.hstack(
            [torso.angle, torso.spin, torso.velocity, world.joints.angle, world.joints.speed, *feet, rays]
        )

    def reward(self, world, action, next_world):
        return self.physics.body(next_world, "torso").velocity[0] * self.physics.dt

    def terminal(self, world):
        return self.physics.touching(world, "torso", "ground")

    def render(self, world):
        return self.physics.render(world, center=(world.bodies.position[0, 0], 1.2), span=6)
