"""Shapes and rays against uneven ground. The scenes share the compilations of test_closed_forms where they can."""

import math

import jax
import numpy as np
import pytest
from rigid_worlds import history, quickly

from worldwright.envs.physics2d import Box, Circle, Scene
from worldwright.native.fused.calls import over_tiles

POINTS = 31


def padded(points):
    """Repeating a point changes nothing but the length."""
    return np.array([*points, *[points[-1]] * (POINTS - len(points))], np.float32)


def settle(shape, position, terrain, angle=0.0, velocity=0.0, friction=0.3):
    scene = Scene(ground_friction=friction)
    scene.body("it", shape, position, angle, friction=friction)
    return history(scene.build(), 200, terrain=padded(terrain), velocity=velocity)[0]


def test_a_disc_rests_on_both_sides_of_a_valley():
    states = settle(Circle(0.5), (0, 2), [(-5, 5), (0, 0), (5, 5)])
    np.testing.assert_allclose(states.bodies.position[-1, 0], (0, 0.5 * math.sqrt(2)), atol=0.008)
    assert np.count_nonzero(states.contacts.normal_impulse[-1]) == 2


@pytest.mark.parametrize(
    ("shape", "height"), [(Box(3, 0.2), 0.1), (Box(3, 0.2, skin=0.05), 0.15), (Circle(1.25), 0.75)]
)
def test_a_shape_rests_on_two_spikes(shape, height):
    spikes = [(-9, 0), (-1.1, 0), (-1, 1), (-0.9, 0), (0.9, 0), (1, 1), (1, 1), (1.1, 0), (9, 0)]
    states = settle(shape, (0, 3), spikes)
    np.testing.assert_allclose(states.bodies.position[-1, 0], (0, 1 + height), atol=0.01)


@pytest.mark.parametrize("shape", [Box(1, 1), Circle(0.5)])
def test_the_seams_of_level_ground_catch_nothing(shape):
    states = settle(shape, (-12, 0.496), [(x, 0) for x in range(-15, 16)], velocity=(5, 0), friction=0)
    np.testing.assert_allclose(states.bodies.velocity[:, 0], [(5, 0)] * 200, atol=1e-4)


@pytest.mark.parametrize("shape", [Box(1, 1), Circle(0.5)])
@pytest.mark.parametrize("way", [1, -1])
def test_a_wall_stops_a_shape(shape, way):
    walls = [(-9, 3), (-2, 3), (-2, 0), (2, 0), (2, 3), (9, 3)]
    states = settle(shape, (0, 0.497), walls, velocity=(3 * way, 0), friction=0)
    np.testing.assert_allclose(states.bodies.position[-1, 0], (1.5 * way, 0.5), atol=0.01)


def test_a_box_creeps_over_a_ledge_and_tips_only_past_its_middle():
    states = settle(Box(1, 0.4), (-0.55, 1.196), [(-9, 1), (0, 1), (0, -5), (9, -5)], velocity=(0.2, 0), friction=0)
    x, angle = states.bodies.position[:, 0, 0], states.bodies.angle[:, 0]
    assert abs(angle[x < -0.01]).max() < 1e-3
    assert angle[-1] < -0.3


def test_a_buried_shape_comes_up_without_being_thrown():
    states = settle(Box(1, 1), (0, -3), [(-9, 0), (9, 0)])
    assert states.bodies.position[:, 0, 1].max() == pytest.approx(0.5, abs=0.01)


def test_a_plank_that_a_peak_has_pierced_is_lifted_off_it():
    states = settle(Box(3, 0.1), (0, 0.6), [(-9, 0), (-0.5, 0), (0, 1), (0.5, 0), (9, 0)])
    assert states.bodies.position[20, 0, 1] == pytest.approx(1.05, abs=0.01)


def test_there_is_no_ground_beyond_the_terrain():
    assert settle(Box(1, 1), (12, 1), [(-9, 0), (9, 0)]).bodies.position[-1, 0, 1] < -70


def test_random_drops_come_to_rest_above_stepped_ground():
    rng = np.random.default_rng(0)
    for trial in range(30):
        edges, levels = np.cumsum(rng.uniform(0.5, 2, 14)) - 9, rng.uniform(0, 1.5, 13)
        steps = np.stack([edges.repeat(2)[1:-1], levels.repeat(2)], axis=1)
        shape = Box(*rng.uniform(0.3, 1.5, 2), skin=trial % 2 * 0.02)
        states = settle(shape, (0, 3), steps, rng.uniform(-3, 3), rng.uniform(-1, 1, 2), friction=0.6)
        turn = np.exp(1j * states.bodies.angle[-1, 0])
        rim = np.linspace(shape.corners, np.roll(shape.corners, 1, axis=0), 20).reshape(-1, 2) @ (1, 1j)
        rim = states.bodies.position[-1, 0] @ (1, 1j) + turn * rim
        nearby = np.min([np.interp(rim.real + side, *steps.T) for side in (-0.011, 0.011)], axis=0)
        assert (rim.imag > nearby - 0.011).all()
        assert np.abs(states.bodies.velocity[-1]).max() < 0.05
        assert not states.overflow[-1]


def test_running_out_of_contact_slots_is_reported():
    saw = [(0.2 * i - 3, 0.2 * (i % 2)) for i in range(POINTS)]
    with pytest.warns(RuntimeWarning, match=r"more than its 4 contact slots.*contact_slots="):
        states = settle(Box(2.9, 0.2), (0, 0.5), saw)
    assert states.overflow[0] == 0
    assert states.overflow[-1] > 0
    assert states.bodies.position[-1, 0, 1] == pytest.approx(0.3, abs=0.02)


def test_it_is_reported_from_a_fused_step_too():
    scene = Scene()
    scene.body("it", Box(2.9, 0.2), (0, 0.29))
    physics = scene.build()
    state = physics.initial([(0.2 * i - 3, 0.2 * (i % 2)) for i in range(POINTS)])
    states = jax.tree.map(lambda x: np.stack([x] * 64), state)
    step = jax.jit(lambda states: over_tiles(lambda _, rows, __: (jax.vmap(physics.step)(rows), ()), (), states, ())[0])
    with pytest.warns(RuntimeWarning, match="contact slots"):
        assert np.asarray(step(states).overflow).all()


def test_lidar_agrees_with_solving_for_every_segment():
    scene, rng = Scene(), np.random.default_rng(0)
    scene.body("it", Circle(1))
    physics, angles = scene.build(), np.linspace(-math.pi, math.pi, 41)
    terrains = np.stack([np.sort(rng.uniform(-8, 8, (50, POINTS))), rng.uniform(0, 2, (50, POINTS))], axis=-1)
    terrains[:, 10, 0] = terrains[:, 11, 0]
    origins = rng.uniform((-10, 2), (10, 4), (50, 2))
    got = quickly(jax.vmap(lambda t, origin: physics.lidar(physics.initial(t), origin, angles, 6)))(terrains, origins)

    points, rays = (terrains - origins[:, None]) @ (1, 1j), 6 * np.exp(1j * angles)
    seen = points[:, None] / rays[:, None]  # each ray now runs from 0 to 1 on the real axis
    a, b = seen[..., :-1], seen[..., 1:]
    with np.errstate(all="ignore"):
        hits = a.real + (b.real - a.real) * a.imag / (a.imag - b.imag)
    expected = np.where((a.imag * b.imag < 0) & (hits >= 0), hits, 1).min(axis=-1).clip(max=1)
    assert 0.2 < (expected < 1).mean() < 0.8
    np.testing.assert_allclose(got, expected, atol=2e-4)
