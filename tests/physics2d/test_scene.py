"""Building scenes, the methods of a built one, and what they refuse."""

import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigid_worlds import quickly

from worldwright.core.errors import UsageError
from worldwright.envs.physics2d import Box, Circle, PhysicsLayout, Polygon, Scene, tire_force

STAR = [(math.cos(a), math.sin(a)) for a in np.arange(5) * 4 * math.pi / 5]


def cart():
    scene = Scene()
    scene.body("frame", Box(2, 0.4, center=(0, 0.1)), (0, 1), mass=3, color="red")
    scene.body("wheel", Circle(0.5), (1, 0.5), color="#0000ff")
    scene.joint("axle", "frame", "wheel", (1, 0.5), max_torque=1)
    return scene


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: Polygon([(0, 0), (2, 0), (1, 0.5), (2, 2), (0, 2)]), r"concave at corner 2, \(1, 0.5\).*split"),
        (lambda _: Polygon([(0, 0), (0, 2), (2, 2), (1, 0.5), (2, 0)]), "concave at corner 3"),
        (lambda _: Polygon([(0, 0), (1, 1), (2, 2)]), "degenerate.*one line"),
        (lambda _: Polygon([(0, 0), (1, 0), (1, 0), (0, 1)]), "degenerate: corner 1.*repeated"),
        (lambda _: Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "sides cross"),
        (lambda _: Polygon(STAR), "sides cross"),
        (lambda _: Polygon([(0, 0), (1, 0)]), "3 to 8 corners, but has 2"),
        (lambda _: Polygon([(math.cos(a), math.sin(a)) for a in np.arange(9) * 0.6]), "but has 9"),
        (lambda _: Polygon([(0, 0), (1, 0), (0, math.nan)]), "finite"),
        (lambda _: Polygon([(0, 0), (1, 0), (0,)]), "list of finite"),
        (lambda _: Circle(0), "radius must be a positive"),
        (lambda _: Box(1, "2"), "height must be a positive"),
        (lambda s: s.body("x", Box(1, 1), mass=0), "mass of body 'x' must be a positive"),
        (lambda s: s.body("x", Box(1, 1), mass=math.inf), "mass of body 'x'"),
        (lambda s: s.body("x", Box(1, 1), density=-1), "density of body 'x'"),
        (lambda s: s.body("x", Box(1, 1), inertia=-1), "inertia of body 'x'"),
        (lambda s: s.body("x", Box(1, 1), density=1, mass=1), "both a density and a mass"),
        (lambda s: s.body("x", Box(1, 1), restitution=2), "from 0 to 1"),
        (lambda s: s.body("x", Box(1, 1), (1, 2, 3)), "position of body 'x'"),
        (lambda s: s.body("x", Box(1, 1), color="blu"), "color of body 'x'"),
        (lambda s: s.body("x", [(0, 0), (1, 0), (0, 1)]), "needs a Circle, Box or Polygon"),
        (lambda s: s.body("wheel", Box(1, 1)), "already a body named 'wheel'"),
        (lambda s: s.body("ground", Box(1, 1)), "already a body named 'ground'"),
        (lambda s: s.body(Box(1, 1), (0, 0)), "first argument is its name"),
        (lambda s: s.joint("j", "frame", "weel", (0, 0)), "Joint 'j'.*no body named 'weel'. Did you mean 'wheel'"),
        (lambda s: s.joint("j", "frame", "frame", (0, 0)), "needs two bodies"),
        (lambda s: s.joint("j", "frame", "wheel"), "either `at`"),
        (lambda s: s.joint("j", "frame", "wheel", (0, 0), limits=(1, -1)), "1 is above -1"),
        (lambda s: s.joint("j", "frame", "wheel", (0, 0), max_torque=-1), "max_torque of joint 'j'"),
        (lambda s: s.joint("j", "frame", "wheel", (0, 0), motor_speed=1), "no max_torque"),
        (lambda s: s.collide("frame", "roof"), "no body named 'roof'"),
        (lambda s: s.collide("frame", "frame"), "two different bodies"),
        (lambda s: [s.body(str(i), Circle(1)) for i in range(300)], "at most 256 bodies"),
        (lambda _: Scene().build(), "no bodies"),
        (lambda _: Scene(dt=0), "dt must be"),
        (lambda _: Scene(gravity=-10), r"gravity must be two finite numbers"),
        (lambda _: Scene(velocity_passes=2.5), "whole number"),
        (lambda _: Scene(engine="gpu"), "'auto' or 'jax'"),
    ],
)
def test_a_bad_scene_is_refused_and_loses_nothing(mistake, message):
    scene = cart()
    with pytest.raises(UsageError, match=message):
        mistake(scene)
    assert scene.build().joint_names == ("axle",)


@pytest.fixture(scope="module")
def physics():
    return cart().build()


@pytest.fixture(scope="module")
def state(physics):
    return jax.device_get(quickly(physics.initial)())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p, _: p.initial([(0, 0), (2, 0), (1, 1)]), "x falls from 2 to 1 at point 2"),
        (lambda p, _: p.initial([0, 1, 2]), r"\[points, 2\]"),
        (lambda p, _: p.initial([(0, 0)]), "2 to 1,000,000 points"),
        (lambda p, s: p.step(s, [1, 2]), r"`motor_speed` has shape \(2,\), but must have shape \(1,\)"),
        (lambda p, s: p.step(jax.tree.map(lambda x: x[None], s)), "needs jax.vmap"),
        (lambda p, s: p.step(s.bodies), "state from physics.initial"),
        (lambda p, s: p.push(s, "frame", 3), "`force` has shape"),
        (lambda p, s: p.place(s, "frame", speed=3), "no field of a body named 'speed'"),
        (lambda p, s: p.touching(s, "frame", "wheel"), "can never touch"),
        (lambda p, _: p.replace(gravitty=(0, 1)), "Did you mean 'gravity'"),
        (lambda p, _: p.replace(mass=[1, -1]), "mass must be positive"),
        (lambda _, s: PhysicsLayout({"x": np.zeros((2, 3))}), "hold a PhysicsState"),
    ],
)
def test_a_bad_call_is_refused(physics, state, mistake, message):
    with pytest.raises(UsageError, match=message):
        jax.eval_shape(lambda: mistake(physics, state))


def test_masses_and_inertias():
    scene, square = Scene(), [(0, 0), (2, 0), (2, 1), (0, 1)]
    for i, corners in enumerate([square, square[::-1], [*square, square[0]], [square[0], (1, 0), *square[1:]]]):
        scene.body(f"oblong {i}", Polygon(corners), density=3)
    scene.body("halves", [Box(1, 1, (0.5, 0.5)), Box(1, 1, (1.5, 0.5))], density=3)
    scene.body("disc", Circle(2, (1, 0.5)), mass=6)
    scene.body("triangle", Polygon([(0, 0), (3, 0), (0, 1.5)]), mass=6)
    physics = scene.build()
    np.testing.assert_allclose(physics.mass, 6)
    np.testing.assert_allclose(physics.inertia, [6 * 5 / 12] * 5 + [12, 6 * (9 + 2.25) / 18], rtol=1e-6)
    np.testing.assert_allclose(physics._geometry.positions, [(1, 0.5)] * 7, atol=1e-6)


def test_forces_add_up_and_last_one_step():
    scene = Scene(gravity=(0, 0), ground=False)
    scene.body("puck", Circle(1, (1, 0)), mass=2, inertia=4)
    physics = scene.build()

    @quickly
    def pushed():
        state = physics.place(physics.initial(shift=(0, 5), turn=math.pi / 2), "puck", velocity=(0, 1))
        state = physics.push(
            physics.push(state, "puck", (10, 0), torque=1), "puck", (10, 0), physics.point(state, "puck")
        )
        return physics.body(state, "puck"), physics.body(physics.step(physics.step(state)), "puck")

    before, after = pushed()
    np.testing.assert_allclose(before.position, (0, 6), atol=1e-6)
    np.testing.assert_allclose([*after.velocity, after.spin], [20 / 2 * 0.02, 1, 11 / 4 * 0.02], rtol=1e-5)


def test_tyres():
    def force(velocity, roll):
        return quickly(tire_force)(math.pi / 2, np.float32(velocity), roll, radius=0.5, stiffness=10.0, grip=50.0)

    for velocity, roll, expected in [((0, 2), 4.0, (0, 0)), ((1, 2), 8.0, (-10, 20)), ((30, 0), 80.0, (-30, 40))]:
        on_hub, on_axle = force(velocity, roll)
        np.testing.assert_allclose([*on_hub, on_axle], [*expected, -0.5 * expected[1]], atol=1e-4)


def test_the_picture_shows_each_body_where_it_is(physics, state):
    picture = physics.render(state, (0, 1), 4, width=400, height=400)
    assert (picture.shape, picture.dtype) == ((400, 400, 3), np.uint8)
    assert picture[190, 150].tolist() == [255, 0, 0]
    assert picture[270, 290].tolist() == [0, 0, 255]
    assert picture[350, 50].tolist() != picture[50, 50].tolist()
    walled = state._replace(terrain=np.float32([(-1.9, 9), (-1.9, 0), (1.9, 0), (1.9, 9)]))
    np.testing.assert_array_equal(
        physics.render(walled, (0, 1), 4, width=400, height=400)[:, 20:-20], picture[:, 20:-20]
    )
    whole = physics.render(state)
    assert (whole == (0, 0, 255)).all(axis=2).sum() > 1000
    broken = state._replace(bodies=jax.tree.map(lambda x: x * np.nan, state.bodies))
    assert physics.render(broken).shape == whole.shape


def test_a_layout_from_counts(physics, state):
    layout = PhysicsLayout.of_counts(bodies=2, joints=1, contacts=8, edges=1)
    assert layout.STATE_SIZE == 2 * 9 + 5 + 8 * 8 + 2 * 2 + 2
    assert (layout.bodies, layout.joints, layout.contacts) == (slice(0, 18), slice(18, 23), slice(23, 87))
    flat = np.asarray(quickly(layout.flatten)(jax.tree.map(lambda x: jnp.stack([x] * 3), state)))
    np.testing.assert_allclose(flat[:, layout.body(1)["position"]], [(1, 0.5)] * 3)
    with pytest.raises(UsageError, match="There are 1 joints"):
        layout.joint(1)


def test_a_built_scene_can_be_sent_to_another_process(physics):
    assert jax.tree.structure(pickle.loads(pickle.dumps(physics))) == jax.tree.structure(physics)
