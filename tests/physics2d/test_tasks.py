"""The lander, the walker and the car: their spaces, rewards and endings. benchmarks/ compares them with Box2D."""

import functools
import math

import jax
import numpy as np
import pytest
from PIL import ImageColor
from rigid_worlds import quickly

import worldwright as ww
from worldwright.core.errors import UsageError
from worldwright.drawing.canvas import BLUE, RED
from worldwright.envs.physics2d import PhysicsLayout
from worldwright.envs.physics2d._track import random_track
from worldwright.envs.physics2d._walker_ground import CELL, LEVEL, course

ROWS = 8
KEYS = jax.random.split(jax.random.key(0), ROWS)


@functools.cache
def task(id, **options):
    env = ww.make(id, **options)
    return env, quickly(jax.vmap(env.reset))(KEYS), quickly(jax.vmap(env.step))


def play(made, policy, steps=None):
    """Every row's observations and rewards, [steps, rows, ...], and its last state."""
    env, (obs, state), step = made
    seen, earned = [np.asarray(obs)], []
    while not np.all(state.done) and len(earned) != steps:
        obs, state, reward, _ = step(state, np.asarray(policy(seen[-1]), env.action_space.dtype))
        seen.append(np.asarray(obs))
        earned.append(np.asarray(reward))
    assert all(env.observation_space.contains(one) for one in np.concatenate(seen[::10]))
    return np.array(seen), np.array(earned), jax.device_get(state)


def last(rewards, state):
    return rewards[state.step_count - 1, np.arange(ROWS)]


def shows(made, state, color):
    picture = made[0].render(jax.tree.map(lambda x: x[0], state.world))
    assert (picture.shape, picture.dtype) == ((400, 600, 3), np.uint8)
    return (picture == ImageColor.getrgb(color)).all(axis=2).sum() > 100


def pilot(obs):
    x, y, vx, vy, angle, spin, right, left = obs.T
    turn = 12 * (angle - np.clip(0.6 * x + 1.1 * vx, -0.35, 0.35)) + 20 * spin
    lift = 12 * (0.5 * abs(x) - y) - 12 * vy - 1
    return np.where((right + left > 0)[:, None], 0, np.stack([lift, turn], axis=1))


def test_a_lander_that_comes_to_rest_earns_100():
    made = task("LunarLanderContinuous2D-v0")
    obs, rewards, state = play(made, pilot)
    landed = last(rewards, state) == 100
    assert landed.sum() >= ROWS - 1
    assert np.median(rewards.sum(axis=0)) > 250
    assert state.terminated[landed].all()
    assert (obs[-1, landed, 6:] == 1).mean() > 0.8
    assert np.median(abs(obs[-1, :, 1])) < 0.005  # the pad is height zero
    assert shows(made, state, BLUE)


def test_the_landers_engines_and_reward():
    made = task("LunarLander2D-v0")
    idle = play(made, lambda _: [0] * ROWS, 10)[0]
    np.testing.assert_allclose(np.diff(idle[:, :, 3], axis=0), -10 * 0.02 * (20 / 3) / 50, atol=5e-4)
    for action, fuel, column, gain in [(1, 0.03, 2, -0.0097), (2, 0.3, 3, 0.0466), (3, 0.03, 2, 0.0097)]:
        obs, rewards, _ = play(made, lambda _, action=action: [action] * ROWS, 10)
        assert (obs - idle)[-1, :, column].mean() / 10 == pytest.approx(gain, rel=0.1)
        promise = -100 * (np.hypot(obs[..., 0], obs[..., 1]) + np.hypot(obs[..., 2], obs[..., 3]) + abs(obs[..., 4]))
        np.testing.assert_allclose(rewards, np.diff(promise, axis=0) - fuel, atol=1e-3)


def test_a_lander_left_alone_crashes():
    _, rewards, state = play(task("LunarLander2D-v0"), lambda _: [0] * ROWS)
    assert state.terminated.all()
    assert (last(rewards, state) == -100).all()


def test_wind_and_gravity():
    obs = play(task("LunarLander2D-v0", enable_wind=True, gravity=-2), lambda _: [0] * ROWS, 3)[0]
    gains = np.diff(obs, axis=0)
    np.testing.assert_allclose(gains[..., 3], -2 * 0.02 * (20 / 3) / 50, atol=5e-4)
    assert 0.005 < abs(gains[..., 2]).max() < 15 / 4.9 * 0.02 * 10 / 50
    with pytest.raises(UsageError, match="gravity must be a number from -12 to 0"):
        ww.make("LunarLander2D-v0", gravity=10)


def test_the_walker_starts_as_gymnasiums_does_and_falls_if_limp():
    made = task("BipedalWalker2D-v0")
    obs, rewards, state = play(made, lambda _: np.zeros((ROWS, 4)))
    np.testing.assert_allclose(obs[0, 0, [4, 6, 8, 9, 11, 13]], [0.44, 0.11, 1, 0.34, 0.11, 1], atol=0.02)
    np.testing.assert_allclose(obs[0, 0, 14:], np.minimum(0.445 / np.cos(0.15 * np.arange(10)), 1), atol=0.01)
    assert (last(rewards, state) == -100).all()
    assert not state.world.overflow.any()
    assert shows(made, state, BLUE)


def test_the_walkers_motors_and_reward():
    made = task("BipedalWalker2D-v0")
    obs, rewards, state = play(made, lambda _: [(2, -0.5, -1, 0.5)] * ROWS, 3)
    np.testing.assert_allclose(obs[-1][:, [5, 7]], [(1, -1)] * ROWS, atol=1e-3)  # the raised leg, at full speed
    np.testing.assert_allclose(state.world.joints.torque[:, 2:], [(-80, 40)] * ROWS, rtol=1e-3)  # the loaded one
    gained = state.world.bodies.position[:, 0, 0] - np.asarray(made[1][1].world.bodies.position)[:, 0, 0]
    expected = 130 / 30 * gained - 5 * (abs(obs[-1, :, 0]) - abs(obs[0, :, 0])) - 3 * 0.028 * 3
    np.testing.assert_allclose(rewards.sum(axis=0), expected, atol=5e-3)


def test_the_walkers_finish_is_terminal_and_costs_nothing():
    env, (obs, state), step = task("BipedalWalker2D-v0")
    bodies = state.world.bodies._replace(position=np.asarray(state.world.bodies.position) + np.float32([84.1, 5]))
    moved = state._replace(world=state.world._replace(bodies=bodies))
    _, rewards, state = play((env, (obs, moved), step), lambda _: np.zeros((ROWS, 4)))
    assert state.terminated.all()
    np.testing.assert_allclose(rewards, np.zeros((1, ROWS)), atol=0.1)


def test_the_hardcore_course_has_stumps_stairs_and_pits():
    x, y = np.moveaxis(quickly(jax.vmap(lambda key: course(key, True)))(KEYS), -1, 0)
    assert (np.diff(x) >= 0).all()
    np.testing.assert_allclose(y[:, :39], LEVEL)
    walls = np.round(np.diff(y)[np.diff(x) == 0] / CELL, 2)
    assert {-4, -2, -1, 0.25, 1, 2, 4} <= set(walls)
    assert (walls == 4).sum() == pytest.approx((walls == -4).sum(), abs=3)
    assert len(np.unique(y[:, -1])) == ROWS
    assert ww.make("BipedalWalkerHardcore2D-v0").max_steps == 2000


def test_tracks_close_and_bend_gently():
    tracks = jax.device_get(quickly(jax.vmap(random_track))(jax.random.split(KEYS[0], 300)))
    assert 280 < tracks.tiles.mean() < 315
    for points, tiles in zip(*tracks, strict=True):
        line = points[:tiles] @ (1, 1j)
        sides = np.roll(line, -1) - line
        np.testing.assert_allclose(abs(sides), 3.5, atol=0.1)
        assert abs(np.angle(sides / np.roll(sides, 1))).max() < 0.35
        assert abs(points[:tiles]).max() < 1000 / 3 - 50


def driver(obs):
    wanted = 0.9 - 0.4 * abs(obs[:, 9:11]).max(axis=1).clip(max=1)
    return np.stack(
        [-0.6 * obs[:, 8] + obs[:, 2], 0.1 * (obs[:, 0] < wanted), 0.2 * (obs[:, 0] > wanted + 0.05)], axis=1
    )


def test_a_lap_earns_1000_less_its_time():
    made = task("CarRacing2D-v0", max_steps=2500)
    _, rewards, state = play(made, driver)
    assert state.terminated.all()
    assert (state.world.progress > 0.95).all()
    np.testing.assert_allclose(rewards.sum(axis=0), 1000 * state.world.progress - 0.1 * state.step_count, atol=0.1)
    assert shows(made, state, RED)


def test_a_car_that_never_steers_leaves_the_field():
    obs, rewards, state = play(task("CarRacing2D-v0", max_steps=2500), lambda _: [(0, 0.3, 0)] * ROWS)
    assert (last(rewards, state) == -100).all()
    assert not state.world.on_road.any()
    assert 50 * obs[..., 0].max() < 101


def test_the_cars_five_choices():
    env, (_, state), step = task("CarRacing2D-v0", max_steps=2500)
    pedals = np.float32([(0, 0, 0), (0.6, 0, 0), (-0.6, 0, 0), (0, 0.2, 0), (0, 0, 0.8)])
    state, choices = step(state, pedals[[3] * ROWS])[1], np.arange(ROWS) % 5
    obs = quickly(jax.vmap(ww.make("CarRacing2D-v0", continuous=False).step))(state, choices)[0]
    np.testing.assert_allclose(obs, step(state, pedals[choices])[0], atol=1e-5)
    assert obs[1, 3] < 0 < obs[2, 3]  # right, then left
    assert env.action_space.low.tolist() == [-1, 0, 0]


def test_the_layout_of_a_batch():
    envs = ww.batch("LunarLander2D-v0", 3)
    state = quickly(envs.reset)(KEYS[0])[1]
    layout, physics = PhysicsLayout(state), state.states.world.physics
    flat, back = quickly(lambda state: (flat := layout.flatten(state), layout.unflatten(flat)))(state)
    assert flat.shape == (3, layout.STATE_SIZE)
    flat = np.asarray(flat)
    np.testing.assert_array_equal(flat[:, layout.body(2)["velocity"]], np.asarray(physics.bodies.velocity)[:, 2])
    np.testing.assert_allclose(flat[:, layout.joint(0)["angle"]], 0.54, atol=0.01)
    assert layout.contacts.stop - layout.contacts.start == 3 * 4 * 8
    assert layout.contact(11)["feature"].stop == layout.contacts.stop
    jax.tree.map(np.testing.assert_array_equal, back.states.world, state.states.world)
    assert math.isclose(flat[0, layout.terrain][-2], 20)
