"""The engine against mechanics that can be worked out on paper. Scenes of one topology share their compilation."""

import math

import numpy as np
import pytest
from rigid_worlds import history
from scipy.special import ellipk

from worldwright.envs.physics2d import Box, Circle, Polygon, Scene

DT, G, SLOP = 0.02, 10.0, 0.005
FLAT = [(-100, 0), (100, 0)]


def lone(shape, position, angle=0.0, ground_friction=0.3, **options):
    scene = Scene(ground_friction=ground_friction)
    scene.body("it", shape, position, angle, **options)
    return scene.build()


def on_slope(shape, height, tilt, friction):
    """The speed down the slope after each of 200 steps, and the spin."""
    down, up = np.array([math.cos(tilt), -math.sin(tilt)]), np.array([math.sin(tilt), math.cos(tilt)])
    physics = lone(shape, height * up, -tilt, friction, friction=friction)
    bodies = history(physics, 200, terrain=[-10 * down, 100 * down])[0].bodies
    return bodies.velocity[:, 0] @ down, bodies.spin[:, 0]


def hinged(*, gravity=G, dt=DT, angle=0.0, length=1.0, radius=0.2, **joint):
    """A 2 kg disc on an arm from the origin, `angle` from straight down; and its inertia about the pin."""
    scene = Scene(gravity=(0, -gravity), dt=dt, ground=False)
    scene.body("bob", Circle(radius), (length * math.sin(angle), -length * math.cos(angle)), angle, mass=2)
    scene.joint("pin", "ground", "bob", (0, 0), reference_angle=0, **joint)
    return scene.build(), 2 * (length**2 + radius**2 / 2)


def period(angles, dt):
    rises = np.flatnonzero((angles[:-1] < 0) & (angles[1:] >= 0))
    return np.diff(rises + angles[rises] / (angles[rises] - angles[rises + 1])).mean() * dt


def test_free_flight():
    bodies = history(lone(Box(1, 0.5), (0, 100)), 200, terrain=FLAT, velocity=(3, 4), spin=2)[0].bodies
    t = DT * np.arange(1, 201)
    np.testing.assert_allclose(bodies.velocity[:, 0], np.stack([3 + 0 * t, 4 - G * t], axis=1), atol=1e-3)
    # Semi-implicit Euler falls g t dt / 2 further than the parabola.
    np.testing.assert_allclose(bodies.position[:, 0].T, [3 * t, 100 + 4 * t - G * t * (t + DT) / 2], atol=2e-3)
    np.testing.assert_allclose(bodies.angle[:, 0], 2 * t, atol=1e-4)


@pytest.mark.parametrize(
    ("angle", "length", "radius", "dt"),
    [(0.1, 1, 0.2, DT), (0.1, 2, 0.001, DT), (0.1, 0.3, 0.5, DT), (1.5, 0.5, 0.1, 2e-3)],
)
def test_a_pendulums_period(angle, length, radius, dt):
    physics, inertia = hinged(angle=angle, length=length, radius=radius, dt=dt)
    states, energy = history(physics, 2000)
    exact = 4 * math.sqrt(inertia / (2 * G * length)) * ellipk(math.sin(angle / 2) ** 2)
    assert period(states.joints.angle[:, 0], dt) == pytest.approx(exact, rel=0.002 if angle < 1 else 0.02)
    np.testing.assert_allclose(np.linalg.norm(states.bodies.position[:, 0], axis=1), length, atol=1e-5)
    assert energy[1000:].max() <= energy[:1000].max()


def test_a_springs_period_and_a_dampers_decay():
    physics, inertia = hinged(gravity=0, angle=0.2, stiffness=20, dt=5e-3)
    angles = history(physics, 2000)[0].joints.angle[:, 0]
    assert period(angles, 5e-3) == pytest.approx(math.tau * math.sqrt(inertia / 20), rel=0.002)
    physics, inertia = hinged(gravity=0, length=0, damping=0.02)
    speeds = history(physics, 2000, spin=1)[0].joints.speed[:, 0]
    assert speeds[99] == pytest.approx(math.exp(-0.02 * 2 / inertia), rel=0.01)


def test_a_very_stiff_spring_is_stable():
    states, energy = history(hinged(angle=1, stiffness=1e8)[0], 2000)
    assert abs(states.joints.angle[-1, 0]) < 1e-4
    assert energy.max() < 1e8 / 2


def test_a_limit_stops_a_joint_and_bears_the_load():
    joints = history(hinged(angle=1.5, limits=(0.5, 2))[0], 2000)[0].joints
    assert joints.angle.min() > 0.5 - 1e-4
    assert joints.angle[-1, 0] == pytest.approx(0.5, abs=1e-4)
    assert joints.torque[-1, 0] == pytest.approx(2 * G * math.sin(0.5), rel=1e-3)
    np.testing.assert_allclose(joints.force[-1, 0], (0, 2 * G), atol=1e-2)
    driven = history(hinged(limits=(-1, 0.7), motor_speed=50, max_torque=1e4)[0], 2000)[0].joints
    assert driven.angle.max() == pytest.approx(0.7, abs=1e-4)


def test_a_motor_accelerates_at_its_cap_and_then_holds_its_speed():
    physics, inertia = hinged(gravity=0, length=0, radius=1, motor_speed=-3, max_torque=0.5)
    joints = history(physics, 2000)[0].joints
    np.testing.assert_allclose(joints.speed[:, 0], -np.minimum(0.5 / inertia * DT * np.arange(1, 2001), 3), atol=1e-4)
    assert abs(joints.torque).max() == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(("share", "holds"), [(1.02, True), (0.98, False)])
def test_a_motor_holds_a_level_arm_only_if_it_has_the_torque(share, holds):
    angles = history(hinged(angle=math.pi / 2, max_torque=share * 2 * G)[0], 2000)[0].joints.angle
    assert (abs(angles[-1, 0] - math.pi / 2) < 1e-3) == holds


@pytest.mark.parametrize(("tilt", "friction"), [(0.3, 0.0), (0.3, 0.29), (0.3, 0.33), (0.7, 0.5), (0.7, 0.9)])
def test_a_box_slides_or_sticks_on_a_slope(tilt, friction):
    speed, _ = on_slope(Box(1, 0.2), 0.1, tilt, friction)
    assert speed[-1] == pytest.approx(4 * G * max(0, math.sin(tilt) - friction * math.cos(tilt)), rel=0.005, abs=1e-4)


def test_a_disc_rolls_down_a_slope():
    speed, spin = on_slope(Circle(0.5), 0.5, 0.3, 1.0)
    assert speed[-1] == pytest.approx(4 * 2 / 3 * G * math.sin(0.3), rel=0.005)
    assert -0.5 * spin[-1] == pytest.approx(speed[-1], rel=0.005)


@pytest.mark.parametrize("restitution", [0.0, 0.5, 1.0])
def test_a_bounce_reaches_the_square_of_the_restitution_and_never_more(restitution):
    states, energy = history(lone(Circle(0.5), (0, 5.5), restitution=restitution), 200, terrain=FLAT)
    heights = states.bodies.position[:, 0, 1] - 0.5
    assert heights[55:].max() == pytest.approx(5 * restitution**2, rel=0.07, abs=1e-4)
    assert heights.min() > -SLOP
    assert np.diff(energy).max() < 1e-4


def test_nothing_tunnels():
    for shape in (Circle(0.05), Box(0.1, 0.1)):
        heights = history(lone(shape, (0, 7)), 200, terrain=FLAT, velocity=(0, -300))[0].bodies.position[:, 0, 1]
        assert heights.min() > 0.05 - 2 * SLOP


def two(first, second, restitution, offset, angle=0.0):
    scene = Scene(gravity=(0, 0), ground=False)
    scene.body("a", first, (-2, offset), angle, mass=1, restitution=restitution)
    scene.body("b", second, (0, 0), mass=3)
    scene.collide("a", "b")
    return scene.build()


PAIRS = [(Circle(0.5), Circle(0.3)), (Circle(0.5), Box(1, 2)), (Box(1, 0.5), Box(1, 2))]


@pytest.mark.parametrize("shapes", PAIRS)
@pytest.mark.parametrize("restitution", [0.0, 0.6, 1.0])
def test_a_head_on_collision(shapes, restitution):
    velocity = history(two(*shapes, restitution, 0), 60, velocity=[(4, 0), (0, 0)])[0].bodies.velocity[-1]
    np.testing.assert_allclose(velocity, [(1 - 3 * restitution, 0), (1 + restitution, 0)], atol=0.01)


@pytest.mark.parametrize("shapes", PAIRS)
def test_glancing_collisions_keep_momentum_and_gain_no_energy(shapes):
    rng = np.random.default_rng(0)
    for restitution in [0] * 10 + [*rng.uniform(0, 0.9, 10)]:
        physics = two(*shapes, restitution, offset := rng.uniform(-0.6, 0.6), rng.uniform(-3, 3))
        states, energy = history(physics, 60, velocity=[(4, 0), (0, 0)], spin=[spin := rng.uniform(-3, 3), 0])
        (x, y), (vx, vy) = states.bodies.position.transpose(2, 0, 1), states.bodies.velocity.transpose(2, 0, 1)
        assert np.hypot(vx, vy)[-1, 1] > 0.1
        np.testing.assert_allclose([vx @ physics.mass - 4, vy @ physics.mass], 0, atol=1e-4)
        turning = (x * vy - y * vx) @ physics.mass + states.bodies.spin @ physics.inertia
        # A bounce comes one move after the contact was found, so its lever is out by up to that move.
        allowed = 0.15 if restitution else 2e-3
        np.testing.assert_allclose(turning, physics.inertia[0] * spin - 4 * offset, atol=allowed)
        assert energy.max() <= energy[0] * (1 + 1e-5)


@pytest.mark.parametrize("stagger", [0.0, 0.1])
def test_a_stack_stays_at_rest_for_10_000_steps(stagger):
    scene = Scene()
    names = [scene.body(f"box {i}", Box(1, 1), (stagger * (-1) ** i, 0.5 + i)) for i in range(6)]
    scene.collide(*names)
    physics = scene.build()
    states, energy = history(physics, 10_000)
    bodies = states.bodies
    assert np.abs(bodies.position - physics._geometry.positions).max() < 6 * SLOP
    settled = 2000 if stagger else 50  # the solver starts cold, which sets a zigzag swaying
    assert np.abs(bodies.position[settled:] - bodies.position[settled]).max() < 1e-4
    assert max(np.abs(bodies.velocity[settled:]).max(), np.abs(bodies.spin[settled:]).max()) < 1e-4
    assert energy.max() <= G * 18 * (1 + 1e-6)
    assert states.contacts.normal_impulse[-1, :4].sum() == pytest.approx(6 * G * DT, rel=1e-3)


def test_a_tumbling_chain_loses_energy_and_never_sinks():
    rng = np.random.default_rng(0)
    for _ in range(12):
        scene = Scene(ground_friction=rng.uniform(0, 1))
        wedge = Polygon([(-0.5, -0.2), (0.5, 0), (-0.5, 0.2)])
        for i, shape in enumerate([Box(1, 0.2), wedge, Box(1, 0.3), Circle(0.3)]):
            scene.body(f"link {i}", shape, (i - 1.5, 3), density=rng.uniform(1, 3))
            if i:
                scene.joint(f"pin {i}", f"link {i - 1}", f"link {i}", (i - 2, 3), limits=(-1.5, 1.5))
        terrain = np.stack([np.linspace(-15, 15, 31), rng.uniform(-0.7, 0.7, 31)], axis=1)
        states, energy = history(scene.build(), 400, terrain=terrain, velocity=rng.uniform(-2, 2, 2))
        assert energy.argmax() == 0
        # Lifting a link out of an overlap gives back a little of what its fall lost.
        assert (energy - np.minimum.accumulate(energy)).max() < 0.01 * (energy[0] - energy[-1])
        x, y = states.bodies.position.transpose(2, 0, 1)
        assert (y > np.interp(x, *terrain.T)).all()
        assert states.contacts.depth[-1].max() < 3 * SLOP
        assert abs(states.joints.angle).max() < 1.55
