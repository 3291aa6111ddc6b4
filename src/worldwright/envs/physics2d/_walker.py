"""The two-legged walker. Its sizes, motors, rewards and endings are those of Gymnasium's, by Oleg Klimov."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import split, uniform
from worldwright.drawing.canvas import BLUE, GREY, INK, ORANGE, Canvas, rotation
from worldwright.envs.physics2d._box2d import DT, PIXEL, PLAY, SKIN
from worldwright.envs.physics2d._physics import Physics
from worldwright.envs.physics2d._scene import Scene
from worldwright.envs.physics2d._shapes import Box, Polygon
from worldwright.envs.physics2d._walker_ground import CELL, LEVEL, POINTS, START_CELLS, course
from worldwright.envs.physics2d.state import PhysicsState

_HULL = np.array([(-30, 9), (6, 9), (34, 1), (34, -8), (-30, -8)]) * PIXEL
_LIMB = 34 * PIXEL
_TORQUE = 80.0
_SPEEDS = np.array([4, 6, 4, 6], np.float32)  # hip, knee, hip, knee
_FINISH = (POINTS - 10) * CELL
_RAYS, _RAY_REACH = 0.15 * np.arange(10) - math.pi / 2, 160 * PIXEL
_CROUCH = np.array([0.387, -0.499])  # the angles of thigh and shin into which Box2D's first step folds the legs

_LEG = [math.pi, 5, math.pi, 5, 5]
_HIGH = np.array([math.pi, 5, 5, 5, *_LEG, *_LEG, *[1] * 10], np.float32)
_LOW = np.where(np.isin(np.arange(24), (8, 13)), 0, -_HIGH)


@functools.cache
def _walker() -> Physics:
    scene = Scene(dt=DT, ground_friction=2.5, velocity_passes=60, position_passes=4, contact_slots=6)
    thigh, shin = (np.array([0, -_LIMB]) @ rotation(angle) for angle in _CROUCH)
    heel = 3.2 * PIXEL * abs(math.sin(_CROUCH[1])) + SKIN
    hip = np.array([START_CELLS * CELL / 2, LEVEL + heel - thigh[1] - shin[1]])
    origin = hip + np.array([0, 8 * PIXEL])
    scene.body("hull", Polygon(_HULL, skin=SKIN), origin, density=5, friction=0.1, color=BLUE)
    for leg, offset, color in (("far", -0.05, "#b06a1e"), ("near", 0.05, ORANGE)):
        limbs = (("thigh", 8, hip + thigh / 2), ("shin", 6.4, hip + thigh + shin / 2))
        for (limb, pixels, middle), angle in zip(limbs, _CROUCH, strict=True):
            scene.body(f"{leg} {limb}", Box(pixels * PIXEL, _LIMB, skin=SKIN), middle, angle, friction=0.2, color=color)
        scene.joint(f"{leg} hip", "hull", f"{leg} thigh", hip, reference_angle=offset, limits=(-0.8 - PLAY, 1.1 + PLAY))
        bend = (-1.6 - PLAY, -0.1 + PLAY)
        scene.joint(f"{leg} knee", f"{leg} thigh", f"{leg} shin", hip + thigh, reference_angle=0, limits=bend)
    return scene.build()


class BipedalWalker(Env):
    """Walk to the far end of uneven ground; if `hardcore`, over stumps, stairs and pits.

    Observation: float32[24]: the hull's angle, spin and velocity; for each leg the hip's and the knee's angle
        and speed, and whether the shin touches; ten lidar fractions.
    Action: float32[4] within ±1, for hip, knee, hip, knee. The sign is the motor's way, and the size its torque.
    Reward: 13/3 for each metre gained, less 5 for each radian of tilt gained and 0.028 for each unit of action.
        A fall gives -100.
    Ends: terminated when the hull touches the ground, or at either end; truncated after 1,600 steps.
    """

    observation_space = spaces.Box(_LOW, _HIGH)
    action_space = spaces.Box(-1, 1, (4,))
    render_fps = 50

    def __init__(self, hardcore: bool = False, *, max_steps: int | None = 1600) -> None:
        self.hardcore, self.max_steps, self.physics = bool(hardcore), max_steps, _walker()

    def initial(self, key: jax.Array) -> PhysicsState:
        ground_key, shove_key = split(key, 2)
        state = self.physics.initial(course(ground_key, self.hardcore))
        return self.physics.step(self.physics.push(state, "hull", (uniform(shove_key, 1, -5, 5)[0], 0.0)))

    def transition(self, world: PhysicsState, action: jax.Array, key: jax.Array) -> PhysicsState:
        return self.physics.step(world, _SPEEDS * jnp.sign(action), _TORQUE * _effort(action))

    def observe(self, world: PhysicsState) -> jax.Array:
        physics, hull = self.physics, self.physics.body(world, "hull")
        angles, speeds = world.joints.angle + np.array([0, 1, 0, 1]), world.joints.speed / _SPEEDS
        readings = [hull.angle, 2 * DT * hull.spin, 6 * DT * hull.velocity[0], 4 * DT * hull.velocity[1]]
        for hip, shin in ((0, "far shin"), (2, "near shin")):
            readings += [angles[hip], speeds[hip], angles[hip + 1], speeds[hip + 1], physics.touching(world, shin)]
        rays = physics.lidar(world, physics.point(world, "hull"), _RAYS, _RAY_REACH)
        return jnp.clip(jnp.concatenate([jnp.stack(readings), rays], dtype=jnp.float32), _LOW, _HIGH)

    def reward(self, world: PhysicsState, action: jax.Array, next_world: PhysicsState) -> jax.Array:
        tilts = [abs(self.physics.body(state, "hull").angle) for state in (world, next_world)]
        gain = 130 * PIXEL * (self._x(next_world) - self._x(world)) - 5 * (tilts[1] - tilts[0])
        return jnp.where(self._fallen(next_world), -100.0, gain - 0.00035 * _TORQUE * _effort(action).sum())

    def terminal(self, world: PhysicsState) -> jax.Array:
        return self._fallen(world) | (self._x(world) > _FINISH)

    def info(self, world: PhysicsState, action: jax.Array, next_world: PhysicsState) -> dict[str, jax.Array]:
        return {"finished": self._x(next_world) > _FINISH, "contact_overflow": next_world.overflow}

    def render(self, world: PhysicsState) -> np.ndarray:
        x, y = np.nan_to_num(np.asarray(world.bodies.position)[0])
        low = min(max(0, y - 7), y - 3.5)
        canvas = Canvas((x - 5, x + 10), (low, low + 10), 600)
        for post in np.append(np.arange(2 * CELL, _FINISH - 1, 10 * CELL), _FINISH):  # to make motion visible
            ground = np.interp(post, *np.asarray(world.terrain).T)
            canvas.line([(post, ground), (post, ground + (2 if post == _FINISH else 0.4))], GREY, 2)
        canvas.polygon([(_FINISH, ground + 2), (_FINISH + 1, ground + 1.7), (_FINISH, ground + 1.4)], ORANGE, INK)
        self.physics.draw(canvas, world)
        return canvas.array()

    def _x(self, world: PhysicsState) -> jax.Array:
        return self.physics.point(world, "hull")[0]

    def _fallen(self, world: PhysicsState) -> jax.Array:
        return self.physics.touching(world, "hull") | (self._x(world) < 0)


def _effort(action: jax.Array) -> jax.Array:
    return jnp.minimum(abs(action), 1)
