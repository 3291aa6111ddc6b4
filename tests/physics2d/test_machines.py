"""The machine code for CPUs and the plain JAX for accelerators run the same physics."""

import jax
import numpy as np
import pytest
from rigid_worlds import quickly

from worldwright.envs.physics2d import Box, Circle, Polygon, Scene

ROWS = 11  # one full tile of lanes, and part of another


@pytest.fixture(scope="module")
def physics():
    """Something of everything."""
    scene = Scene(contact_slots=2, position_passes=1)
    scene.body("plank", Box(1.6, 0.2, skin=0.01), (0, 1))
    scene.body("wedge", Polygon([(-0.4, 0), (0.4, 0), (0, 0.4)]), (-0.3, 1.2))
    scene.body("ball", Circle(0.2), (0.3, 2), restitution=0.5)
    scene.body("wheel", Circle(0.3), (0.8, 1))
    scene.joint("axle", "plank", "wheel", (0.8, 1), limits=(-1, 2), motor_speed=3, max_torque=0.5, stiffness=0.2)
    scene.collide("plank", "wedge", "ball")
    return scene.build()


def stepped(physics, states):
    states = jax.vmap(physics.step)(states)
    return states, jax.vmap(lambda s: physics.lidar(s, s.bodies.position[2], np.linspace(-3, 0, 5), 3))(states)


@pytest.fixture(scope="module")
def step():
    return quickly(stepped)


@pytest.fixture(scope="module")
def starts(physics):
    rng = np.random.default_rng(0)
    terrains = np.stack(np.broadcast_arrays(np.linspace(-9, 9, 13), rng.uniform(0, 0.6, (ROWS, 13))), axis=-1)
    return jax.device_get(quickly(jax.vmap(physics.initial))(terrains))


@pytest.mark.filterwarnings("ignore:A shape touches")
def test_both_machines_take_the_same_steps(physics, step, starts):
    twin, states, errors, used = physics.replace(engine="jax"), starts, [], 0
    for _ in range(80):
        (theirs, their_rays), (states, rays) = jax.device_get((step(twin, states), step(physics, states)))
        differences = jax.tree.map(
            np.subtract, (states.bodies, states.joints, rays), (theirs.bodies, theirs.joints, their_rays)
        )
        errors.append(np.max([np.abs(x).reshape(ROWS, -1).max(axis=1) for x in jax.tree.leaves(differences)], axis=0))
        np.testing.assert_array_equal(states.contacts.feature, theirs.contacts.feature)
        used += states.contacts.normal_impulse.sum(axis=0)
    assert (used.reshape(-1, 2).sum(axis=1)[[0, 3, 4, 5, 6]] > 0).all()  # all but wedge and ball on the ground
    # Each step starts both from one state, so only the rounding of fused multiply-adds differs: 1e-5 at worst.
    assert np.max(errors) < 1e-4
    assert np.median(errors) < 2e-6


def test_the_jax_machine_lowers_for_accelerators_without_a_callback(physics, starts):
    traced = jax.jit(stepped).trace(physics.replace(engine="jax"), starts)
    assert "callback" not in traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" in jax.jit(stepped).lower(physics, starts).as_text()


@pytest.mark.filterwarnings("ignore:A shape touches")
def test_a_row_does_not_depend_on_its_neighbours_even_if_they_are_nan(physics, step, starts):
    order = np.random.default_rng(0).permutation(ROWS)
    first, second = starts, jax.tree.map(lambda x: x[order], starts)
    second.bodies.position[0], second.terrain[1], second.bodies.velocity[2] = np.nan, np.nan, np.inf
    for _ in range(60):
        first, second = step(physics, first)[0], step(physics, second)[0]
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(np.asarray(x)[order][3:], np.asarray(y)[3:]), first, second)
    assert np.isnan(np.asarray(second.bodies.position)[0]).all()


def test_fields_are_traced_and_differentiable():
    scene = Scene(gravity=(0, 0), ground=False, velocity_passes=1, position_passes=0)
    scene.body("disc", Circle(1))
    scene.joint("axle", "ground", "disc", (0, 0))
    physics = scene.build()

    def spin(inertia):
        own = physics.replace(inertia=inertia)
        return own.joint(own.step(own.initial(), motor_speed=100, max_torque=5), "axle").speed

    inertias = np.float32([1, 2, 4])
    speeds, slopes = quickly(jax.vmap(jax.value_and_grad(spin)))(inertias)
    np.testing.assert_allclose(speeds, 5 * 0.02 / inertias, rtol=1e-5)
    np.testing.assert_allclose(slopes, -5 * 0.02 / inertias**2, rtol=1e-4)
