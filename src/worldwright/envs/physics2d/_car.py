"""The racing car. Its sizes, engine, tyres, rewards and endings are those of Gymnasium's, by Oleg Klimov."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.trig import cross, rotated
from worldwright.drawing.canvas import INK, RED
from worldwright.envs.physics2d._box2d import DT, PLAY, traceable
from worldwright.envs.physics2d._car_picture import draw_race
from worldwright.envs.physics2d._physics import Physics
from worldwright.envs.physics2d._scene import Scene
from worldwright.envs.physics2d._shapes import Box, Polygon
from worldwright.envs.physics2d._tires import tire_force
from worldwright.envs.physics2d._track import HALF_WIDTH, MAX_TILES, Track, random_track
from worldwright.envs.physics2d.state import PhysicsState

# The car faces along x. Each part of its hull is symmetric, so only the left side is listed.
_HULL = (
    [(2.6, 1.2), (2.2, 1.2)],
    [(2.4, 0.3), (0.4, 0.4)],
    [(0.4, 0.5), (-0.2, 1.0), (-0.8, 1.0), (-1.8, 0.4)],
    [(-1.8, 1.0), (-2.4, 1.0)],
)
_WHEELS = {"front left": (1.6, 1.1), "front right": (1.6, -1.1), "rear left": (-1.64, 1.1), "rear right": (-1.64, -1.1)}
_HULL_BODY = len(_WHEELS)  # it comes after the wheels
_FRONT = np.array([True, True, False, False])
_WHEEL_RADIUS, _WHEEL_WIDTH, _WHEEL_INERTIA = 0.54, 0.56, 1.6
_POWER, _BRAKING, _TYRE_STIFFNESS, _GRIP, _GRASS_GRIP = 40_000.0, 15.0, 82.0, 400.0, 0.6
_TOP_SPEED = 100.0  # Box2D moves nothing more than two metres in a step
_FIELD = 1000 / 3
_CHOICES = np.array([(0, 0, 0), (0.6, 0, 0), (-0.6, 0, 0), (0, 0.2, 0), (0, 0, 0.8)], np.float32)
_AHEAD = np.array([3, 6, 10, 15, 21, 28])  # the tiles whose bearings are observed
_NEARBY = np.arange(-2, 4)  # the tiles that a wheel can be on, from the point nearest the hull
_BOUNDS = np.array([*[5] * 6, *[math.pi] * 7], np.float32)


class CarWorld(NamedTuple):
    physics: PhysicsState
    rolls: jax.Array  # float[4]: how fast each wheel turns on its axle
    gas: jax.Array  # float[]: the throttle, which opens gradually
    track: Track
    nearest: jax.Array  # int32[]: the track's point nearest the hull
    on_road: jax.Array  # bool[4]
    visited: jax.Array  # bool[MAX_TILES]
    progress: jax.Array  # float[]: the share of tiles paid for so far
    lapped: jax.Array  # bool[]


@functools.cache
def _car() -> Physics:
    scene = Scene(gravity=(0, 0), dt=DT, ground=False)
    for name, position in _WHEELS.items():
        scene.body(name, Box(2 * _WHEEL_RADIUS, _WHEEL_WIDTH), position, density=0.1, color=INK)
    scene.body("hull", [Polygon([*side, *((x, -y) for x, y in reversed(side))]) for side in _HULL], color=RED)
    for name, position in _WHEELS.items():
        scene.joint(name, "hull", name, position, limits=(-0.4 - PLAY, 0.4 + PLAY), max_torque=64.8)
    return scene.build()


class CarRacing(Env):
    """Drive a rear-wheel-drive car over every tile of a random track, quickly.

    Observation: float32[13]: forward and leftward speed / 50; spin / 5; the steering angle / 0.4; the rear
        treads' slip / 50; the offset left of the centre line in half widths; the road's direction from the car's;
        and the bearings of the centre line 3, 6, 10, 15, 21 and 28 tiles ahead. Angles are radians to the left.
    Action: float32[3]: steering from -1 (left) to 1, gas and brake from 0 to 1. Unless `continuous`, 0 to 4:
        nothing, right, left, gas, brake.
    Reward: 1000 / tiles for each new tile that a wheel touches, less 0.1 a step. Leaving the field gives -100.
    Ends: terminated with every tile visited, back on the first with over `lap_complete_percent` of them, or off
        the field; truncated after 1,000 steps.
    """

    observation_space = spaces.Box(-_BOUNDS, _BOUNDS)
    render_fps = 50

    def __init__(
        self, continuous: bool = True, lap_complete_percent: float = 0.95, *, max_steps: int | None = 1000
    ) -> None:
        self.continuous, self.max_steps, self.physics = bool(continuous), max_steps, _car()
        self.lap_complete_percent = traceable(lap_complete_percent, "lap_complete_percent", 0, 1)
        pedals = spaces.Box(np.array([-1, 0, 0], np.float32), np.ones(3, np.float32))
        self.action_space = pedals if continuous else spaces.Discrete(len(_CHOICES))

    def initial(self, key: jax.Array) -> CarWorld:
        track, first, zero = random_track(key), jnp.zeros((), jnp.int32), jnp.zeros(())
        x, y = track.direction(first)
        state = self.physics.initial(shift=track.points[0], turn=jnp.arctan2(y, x))
        visited = jnp.zeros(MAX_TILES, bool)
        return CarWorld(state, jnp.zeros(4), zero, track, first, jnp.ones(4, bool), visited, zero, jnp.zeros((), bool))

    def transition(self, world: CarWorld, action: jax.Array, key: jax.Array) -> CarWorld:
        steer, gas, brake = action if self.continuous else jnp.asarray(_CHOICES)[action]
        state, bodies = world.physics, world.physics.bodies
        gas = jnp.minimum(jnp.clip(gas, 0, 1), world.gas + 0.1)
        rolls = world.rolls + jnp.where(_FRONT, 0, DT * _POWER * gas / _WHEEL_INERTIA / (abs(world.rolls) + 5))
        slowing = _BRAKING * jnp.maximum(brake, 0)
        rolls = jnp.where(brake >= 0.9, 0, rolls - jnp.clip(rolls, -slowing, slowing))
        grip = _GRIP * jnp.where(world.on_road, 1, _GRASS_GRIP)
        force, torque = tire_force(
            bodies.angle[:4], bodies.velocity[:4], rolls, radius=_WHEEL_RADIUS, stiffness=_TYRE_STIFFNESS, grip=grip
        )
        excess = jnp.maximum(jnp.sqrt((bodies.velocity[_HULL_BODY] ** 2).sum() / _TOP_SPEED**2 + 1e-12), 1)
        force = jnp.pad(force, ((0, 1), (0, 0))).astype(jnp.float32)
        state = state._replace(bodies=bodies._replace(velocity=bodies.velocity / excess, force=force))
        state = self.physics.step(state, jnp.clip(50 * (jnp.where(_FRONT, -steer, 0) - state.joints.angle), -3, 3))
        rolls += DT * torque / _WHEEL_INERTIA
        return self._with_tiles_visited(world._replace(physics=state, rolls=rolls, gas=gas))

    def observe(self, world: CarWorld) -> jax.Array:
        hull, track, here = self.physics.body(world.physics, "hull"), world.track, world.nearest
        forward, leftward = rotated(hull.velocity, -hull.angle)
        slip, along = _WHEEL_RADIUS * world.rolls[2:].mean() - forward, track.direction(here)
        offset, steering = cross(along, hull.position - track.point(here)), world.physics.joints.angle[0]
        own = jnp.stack([forward / 50, leftward / 50, hull.spin / 5, steering / 0.4, slip / 50, offset / HALF_WIDTH])
        sights = rotated(jnp.vstack([along, track.point(here + _AHEAD) - hull.position[None]]), -hull.angle)
        readings = jnp.concatenate([own, jnp.arctan2(sights[:, 1], sights[:, 0])], dtype=jnp.float32)
        return jnp.clip(readings, -_BOUNDS, _BOUNDS)

    def reward(self, world: CarWorld, action: jax.Array, next_world: CarWorld) -> jax.Array:
        return jnp.where(self._lost(next_world), -100.0, 1000 * (next_world.progress - world.progress) - 0.1)

    def terminal(self, world: CarWorld) -> jax.Array:
        return world.lapped | self._lost(world)

    def info(self, world: CarWorld, action: jax.Array, next_world: CarWorld) -> dict[str, jax.Array]:
        return {"visited": next_world.progress, "lap_finished": next_world.lapped}

    def render(self, world: CarWorld) -> np.ndarray:
        return draw_race(self.physics, *jax.device_get((world.physics, world.track, world.visited)))

    def _with_tiles_visited(self, world: CarWorld) -> CarWorld:
        track, positions = world.track, world.physics.bodies.position
        nearest = track.nearest(positions[_HULL_BODY])
        ends = nearest + np.append(_NEARBY[0] - 1, _NEARBY)
        offsets, directions = positions[:4, None] - track.point(ends)[None], track.direction(ends)[None]
        past, aside = (offsets * directions).sum(axis=-1), cross(directions, offsets)  # [wheel, end]
        between = (past[:, :-1] > -_WHEEL_RADIUS) & (past[:, 1:] < _WHEEL_RADIUS)
        on = between & (abs(aside[:, :-1] + aside[:, 1:]) < 2 * HALF_WIDTH + _WHEEL_WIDTH)
        touched = jnp.where(on.any(axis=0), ends[1:] % track.tiles, -1)
        visited = functools.reduce(jnp.logical_or, (tile == np.arange(MAX_TILES) for tile in touched), world.visited)
        progress = (count := visited.sum()) / track.tiles
        lapped = (count == track.tiles) | ((touched == 0).any() & (progress > self.lap_complete_percent))
        return world._replace(
            nearest=nearest, on_road=on.any(axis=1), visited=visited, progress=progress, lapped=lapped
        )

    def _lost(self, world: CarWorld) -> jax.Array:
        return (abs(self.physics.point(world.physics, "hull")) > _FIELD).any()
