"""The lunar lander. Its sizes, forces, rewards and endings are those of Gymnasium's, by Oleg Klimov."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.trig import rotated, sincos
from worldwright.drawing.canvas import BLUE, GREY, INK, ORANGE, Canvas, rotation
from worldwright.envs.physics2d._box2d import DT, PIXEL, PLAY, SKIN, traceable
from worldwright.envs.physics2d._physics import Physics
from worldwright.envs.physics2d._scene import Scene
from worldwright.envs.physics2d._shapes import Box, Polygon
from worldwright.envs.physics2d.state import PhysicsState

_WIDTH, _HEIGHT = 600 * PIXEL, 400 * PIXEL
_PAD = np.array([_WIDTH / 2, _HEIGHT / 4])
_HULL = np.array([(-14, 17), (-17, 0), (-17, -10), (17, -10), (17, 0), (14, 17)]) * PIXEL
_LEG_DROP = 18 * PIXEL
_LEGS = {"right leg": 1, "left leg": -1}  # in the observation's order
_MAIN_IMPULSE, _SIDE_IMPULSE = 13.0, 0.6  # for each metre from the hull's origin to the nozzle
_FIRST_SHOVE = 1000.0
_STILL_SPEED, _STILL_SPIN, _STILL_STEPS = 0.01, math.radians(2), 25  # when Box2D puts a body to sleep
_BOUNDS = np.array([2.5, 2.5, 10, 10, math.tau, 10, 1, 1], np.float32)


class LanderWorld(NamedTuple):
    physics: PhysicsState
    still: jax.Array  # int32[]: steps for which nothing has moved
    weather: jax.Array  # float[2]: the phases of the wind and of the turbulence
    engines: jax.Array  # float[2]: the power of the main engine, and the signed power of the side ones


@functools.cache
def _lander() -> Physics:
    scene = Scene(dt=DT, ground_friction=0.1, velocity_passes=60, position_passes=4)
    start = np.array([_WIDTH / 2, _HEIGHT])
    scene.body("hull", Polygon(_HULL, skin=SKIN), start, density=5, friction=0.1, color=BLUE)
    for name, side in _LEGS.items():
        angle, foot = 0.49 * side, np.array([20 * PIXEL * side, -_LEG_DROP])
        shape = Box(4 * PIXEL, 16 * PIXEL, skin=SKIN)
        scene.body(name, shape, start + foot @ rotation(angle), angle, friction=0.2, color=GREY)
        # The motor is the leg's shock absorber: it presses down with all its torque, but slowly.
        travel = sorted([(0.4 - PLAY) * side, (0.9 + PLAY) * side])
        zero, speed = -0.05 * side, -0.3 * side
        scene.joint(name, "hull", name, start, reference_angle=zero, limits=travel, motor_speed=speed, max_torque=40)
    return scene.build()


class LunarLander(Env):
    """Bring a rocket to rest on the pad between two flags.

    Observation: float32[8]: position from the pad, velocity, angle, spin, and whether each leg touches.
    Action: 0 to 3: nothing, left engine, main engine, right engine. If `continuous`, float32[2] within ±1:
        the main engine runs from half power above 0, and a side engine from half power beyond ±0.5.
    Reward: the step's gain in -100 (distance + speed + |angle|) + 10 for each leg down, less 0.3 and 0.03
        of the engines' powers. The last step gives 100 for coming to rest, or -100.
    Ends: terminated at rest, when the hull touches the ground, or off either side; truncated after 1,000 steps.
    """

    observation_space = spaces.Box(np.where(np.arange(8) < 6, -_BOUNDS, 0), _BOUNDS)
    render_fps = 50

    def __init__(
        self,
        continuous: bool = False,
        gravity: float = -10.0,
        enable_wind: bool = False,
        wind_power: float = 15.0,
        turbulence_power: float = 1.5,
        *,
        max_steps: int | None = 1000,
    ) -> None:
        self.continuous, self.enable_wind, self.max_steps = bool(continuous), bool(enable_wind), max_steps
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(4)
        self.gravity = traceable(gravity, "gravity", -12, 0)
        self.wind_power = traceable(wind_power, "wind_power", 0)
        self.turbulence_power = traceable(turbulence_power, "turbulence_power", 0)
        self.physics = _lander()

    def initial(self, key: jax.Array) -> LanderWorld:
        heights, shove, weather = jnp.split(uniform(key, 16), [12, 14])
        heights = jnp.where(abs(np.arange(12) - 5) <= 2, _PAD[1], heights * _HEIGHT / 2)
        smooth = 0.33 * (jnp.roll(heights, 1) + heights + jnp.roll(heights, -1))[:11]
        state = self.physics.initial(jnp.stack([np.linspace(0, _WIDTH, 11), smooth], axis=1))
        state = self.physics.push(state, "hull", _FIRST_SHOVE * (2 * shove - 1))
        weather = jnp.floor(9999 * (2 * weather - 1))
        return LanderWorld(self._stepped(state), jnp.zeros((), jnp.int32), weather, jnp.zeros(2))

    def transition(self, world: LanderWorld, action: jax.Array, key: jax.Array) -> LanderWorld:
        physics, state, weather = self.physics, world.physics, world.weather
        if self.enable_wind:
            aloft = ~self._legs_down(state).any()
            wind, swirl = aloft * jnp.tanh(sincos(0.02 * weather)[0] + sincos(0.01 * math.pi * weather)[0])
            state = physics.push(state, "hull", (wind * self.wind_power, 0.0), torque=swirl * self.turbulence_power)
            weather += aloft

        main, side = self._engines(action)
        origin, angle = physics.point(state, "hull"), physics.body(state, "hull").angle
        shake_up, shake_across = uniform(key, 2, -PIXEL, PIXEL)
        nozzle = rotated(-jnp.stack([shake_across, 4 * PIXEL + 2 * shake_up]), angle)
        state = physics.push(state, "hull", -nozzle * (_MAIN_IMPULSE / DT * main), origin + nozzle)
        nozzle = rotated(-jnp.stack([3 * shake_across + 12 * PIXEL * jnp.sign(side), shake_up]), angle)
        mount = rotated(np.array([0, PIXEL]), angle) * np.array([17, 14])  # Gymnasium's: it shifts as the hull turns
        state = physics.push(state, "hull", -nozzle * (_SIDE_IMPULSE / DT * abs(side)), origin + mount + nozzle)

        bodies = (state := self._stepped(state)).bodies
        still = (((bodies.velocity**2).sum(axis=1) <= _STILL_SPEED**2) & (abs(bodies.spin) <= _STILL_SPIN)).all()
        return LanderWorld(state, jnp.where(still, world.still + 1, 0), weather, jnp.stack([main, side]))

    def observe(self, world: LanderWorld) -> jax.Array:
        return jnp.clip(self._raw_observation(world), -_BOUNDS, _BOUNDS)

    def reward(self, world: LanderWorld, action: jax.Array, next_world: LanderWorld) -> jax.Array:
        main, side = next_world.engines
        shaped = self._potential(next_world) - self._potential(world) - 0.3 * main - 0.03 * abs(side)
        return jnp.where(next_world.still >= _STILL_STEPS, 100.0, jnp.where(self._lost(next_world), -100.0, shaped))

    def terminal(self, world: LanderWorld) -> jax.Array:
        return self._lost(world) | (world.still >= _STILL_STEPS)

    def info(self, world: LanderWorld, action: jax.Array, next_world: LanderWorld) -> dict[str, jax.Array]:
        return {"landed": next_world.still >= _STILL_STEPS, "contact_overflow": next_world.physics.overflow}

    def render(self, world: LanderWorld) -> np.ndarray:
        canvas, pad = Canvas((0, _WIDTH), (0, _HEIGHT), 600), world.physics.terrain[5, 1]
        for x in (_PAD[0] - 2, _PAD[0] + 2):
            canvas.line([(x, pad), (x, pad + 1.6)], INK, 1.5)
            canvas.polygon([(x, pad + 1.6), (x + 0.8, pad + 1.4), (x, pad + 1.2)], ORANGE)
        (main, side), bodies = np.asarray(world.engines), jax.device_get(world.physics.bodies)
        flames = [[(-0.2, -0.4), (0.2, -0.4), (0, -0.4 - 1.1 * main)]] if main else []
        if way := -np.sign(side):
            flames.append([(0.45 * way, 0.2), (0.45 * way, 0.45), (0.45 * way - 0.7 * side, 0.33)])
        for flame in flames:
            canvas.polygon(bodies.position[0] + flame @ rotation(bodies.angle[0]), ORANGE)
        for leg, angle in zip(bodies.position[1:], bodies.angle[1:], strict=True):
            canvas.line([bodies.position[0], leg + np.array([0, 6 * PIXEL]) @ rotation(angle)], INK)
        self.physics.draw(canvas, world.physics, joints=False)
        return canvas.array()

    def _stepped(self, state: PhysicsState) -> PhysicsState:
        return self.physics.replace(gravity=(0.0, self.gravity)).step(state)

    def _engines(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        if not self.continuous:
            return 1.0 * (action == 2), 1.0 * (action == 3) - 1.0 * (action == 1)
        main, side = jnp.clip(action, -1, 1)
        return jnp.where(main > 0, (main + 1) / 2, 0), jnp.where(abs(side) > 0.5, side, 0)

    def _legs_down(self, state: PhysicsState) -> jax.Array:
        return jnp.stack([self.physics.touching(state, leg) for leg in _LEGS])

    def _raw_observation(self, world: LanderWorld) -> jax.Array:
        hull, half = self.physics.body(world.physics, "hull"), np.array([_WIDTH, _HEIGHT]) / 2
        place = (self.physics.point(world.physics, "hull") - _PAD - np.array([0, _LEG_DROP])) / half
        turning = jnp.stack([hull.angle, 20 * DT * hull.spin])
        return jnp.concatenate([place, hull.velocity * half * DT, turning, self._legs_down(world.physics)], dtype="f")

    def _potential(self, world: LanderWorld) -> jax.Array:
        x, y, vx, vy, angle, _, right, left = self._raw_observation(world)
        return 10 * (right + left) - 100 * (jnp.sqrt(x * x + y * y) + jnp.sqrt(vx * vx + vy * vy) + abs(angle))

    def _lost(self, world: LanderWorld) -> jax.Array:
        return self.physics.touching(world.physics, "hull") | (abs(self._raw_observation(world)[0]) >= 1)
