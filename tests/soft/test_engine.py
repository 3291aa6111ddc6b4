"""The engine below the tasks: its inputs, its tiles, its twin and its precision."""

import functools
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import spearmanr

import worldwright as ww
from worldwright.envs import soft
from worldwright.envs.soft._kernel import stepping as _stepping

pytestmark = pytest.mark.usefixtures("_optimised")


def built_world(body, y=1, connections=None, box=True, **options):
    world = soft.EvoWorld()
    world.add_from_array("ground", [[soft.FIXED] * 12], 0, 0)
    world.add_from_array("robot", body, 1, y, connections)
    if box:
        world.add_from_array("box", [[soft.RIGID, soft.SOFT]], 1, y + len(body))
    return soft.instantiate_world(soft.compile_world_template(world), **options)


@functools.partial(jax.jit, static_argnames="engine")
def run(world, actions, engine="auto"):
    def step(state, action):
        geometry = world.collision_data, world.static_collider_data
        return soft.env_step(
            state, world.topology, world.constants, action, world.actuator_info, *geometry, engine=engine
        ), None

    return jax.lax.scan(step, world.sim_state, actions)[0]


def waves(steps, size, seed=0):
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, size)
    return 1.1 + 0.5 * np.sin(np.arange(steps).reshape(-1, *[1] * phases.ndim) / 4 + phases)


@pytest.fixture(scope="module")
def world():
    return built_world([[3, 1, 4], [4, 0, 2]])


def test_free_fall_follows_the_closed_form():
    with jax.enable_x64():
        world = built_world([[3]], y=50, box=False)
        fallen = np.asarray(world.sim_state.positions - run(world, np.ones((20, 1))).positions)
    time, terminal_speed = 20 * 30 * 1e-4, 110 / 0.1
    np.testing.assert_allclose(fallen[:, 1], terminal_speed * (time - (1 - np.exp(-0.1 * time)) / 0.1), atol=1e-9)


@pytest.mark.parametrize("name", soft.PhysicsConstants._fields)
def test_every_constant_reaches_the_kernel(world, name):
    if "ground" in name:
        world = world._replace(static_collider_data=None)  # so that it falls to the plane y = 0
    changed = world._replace(constants=world.constants._replace(**{name: getattr(world.constants, name) / 2}))
    assert not np.array_equal(run(world, waves(30, 3)).positions, run(changed, waves(30, 3)).positions)


def test_collision_data_reaches_the_kernel(world):
    def lowest(world, points):
        return run(world, np.ones((30, 3))).positions[points, 1].min()

    robot, box, moving = world.robot_point_indices, world.dynamic_terrain_point_indices, world.collision_data
    assert lowest(world, robot) > 0.09
    assert lowest(world._replace(static_collider_data=None), robot) < 0.02
    assert lowest(world._replace(collision_data=None), robot) < 0.02
    ghostly = moving._replace(exposed=jnp.where(moving.objects == 0, moving.exposed, 0))
    assert lowest(world._replace(collision_data=ghostly), box) < 0.05 < 0.25 < lowest(world, box)


def test_the_states_forces_masses_and_pins_reach_the_kernel(world):
    state, air = world.sim_state, world._replace(collision_data=None)
    held = state._replace(masses=2 * state.masses, external_forces=state.external_forces.at[:, 1].set(220.0))
    np.testing.assert_allclose(
        run(air._replace(sim_state=held), np.ones((30, 3))).positions, state.positions, atol=1e-5
    )
    pinned = run(air._replace(sim_state=state._replace(fixed=state.fixed.at[0].set(True))), np.ones((30, 3)))
    assert np.array_equal(pinned.positions[0], state.positions[0])
    assert pinned.positions[1:, 1].mean() < state.positions[1:, 1].mean() - 0.01


def test_a_step_is_goals_and_thirty_substeps(world):
    action, geometry = np.array([0.2, 1.3, 9.0]), (world.collision_data, world.static_collider_data)
    state = soft.set_actuator_goals(world.sim_state, world.actuator_info, action)
    goals = np.asarray(state.spring_rest_length_goal)[np.asarray(world.actuator_info.cell_spring_indices)]
    np.testing.assert_allclose(goals, [[0.06] * 2, [0.13] * 2, [0.16] * 2], rtol=1e-6)
    for _ in range(30):
        state = soft.physics_substep(state, world.topology, world.constants, *geometry)
    whole = soft.env_step(world.sim_state, world.topology, world.constants, action, world.actuator_info, *geometry)
    jax.tree.map(np.testing.assert_array_equal, state, whole)


def test_contractile_voxels_drive_each_axis_and_shared_sides_average():
    world = built_world([[6, 0], [6, 3]], box=False)
    assert len(world.actuator_info.cell_spring_indices) == 1
    state = soft.set_per_axis_goals(world.sim_state, world.per_axis_info, [2.0, 9, 1.0, 0.5], [0.7, 9, 1.2, 9])
    goals, sides = np.asarray(state.spring_rest_length_goal), world.deformation_info
    np.testing.assert_allclose(
        goals[np.asarray(sides.voxel_horiz_springs)], [[0.2, 0.15], [0.15, 0.1], [0.05, 0.05]], 1e-6
    )
    np.testing.assert_allclose(
        goals[np.asarray(sides.voxel_vert_springs)], [[0.07, 0.07], [0.12, 0.12], [0.12, 0.1]], 1e-6
    )


@pytest.mark.parametrize("number", range(4))
def test_the_engines_agree_on_random_bodies_with_cuts_pins_and_other_constants(number):
    rng, worlds = np.random.default_rng(1), []
    with jax.enable_x64():
        for _ in range(4):
            body, connections = soft.sample_robot((3, 3), [2, 2, 1, 2, 2, 0.3], rng=rng)
            try:
                world = built_world(body, 1, connections[:, 1:], pad_to=(3, 3))
            except ValueError:  # that connection held it together
                world = built_world(body, pad_to=(3, 3))
            worlds.append(world._replace(constants=soft.PhysicsConstants(*world.constants * rng.uniform(0.8, 1.2, 11))))
        world = worlds[number]._replace(fixed_terrain_sample_positions=None)
        kernel, twin = (run(world, waves(25, 9), engine) for engine in ("auto", "jax"))
        jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-7), kernel, twin)


def test_gradients_match_finite_differences():
    with jax.enable_x64():
        world = built_world([[3, 1]], y=5, box=False)._replace(collision_data=None)

        def width(action):
            return jnp.ptp(run(world, jnp.full((3, 1), action)).positions[:, 0])

        slope = jax.grad(width)(1.3)
        assert slope > 1e-3
        assert slope == pytest.approx(float(width(1.3 + 1e-6) - width(1.3 - 1e-6)) / 2e-6, rel=1e-5)


def test_a_rows_result_does_not_depend_on_its_tile_or_on_padding():
    bodies = [soft.sample_robot((4, 4), rng=seed)[0] for seed in range(11)]
    worlds = [built_world(body, pad_to=(4, 4)) for body in bodies]
    actions = waves(40, (11, 16))
    together = jax.vmap(run, (0, 1))(jax.tree.map(lambda *rows: np.stack(rows), *worlds), actions)
    for row in (0, 5, 10):
        alone = built_world(bodies[row])
        expected = run(alone, actions[:, row, np.isin(bodies[row], (3, 4)).ravel()]).positions
        real = np.asarray(worlds[row].robot_point_indices)[: len(alone.robot_point_indices)]
        np.testing.assert_array_equal(together.positions[row, real], expected[alone.robot_point_indices])


def test_float32_is_as_precise_far_along_a_course_also_with_padding():
    world = built_world([[0, 3]], y=9, box=False, pad_to=(1, 2))._replace(collision_data=None)
    state = world.sim_state
    far = state.positions + 500 * np.asarray(state.point_mask)[:, None] * np.array([[1, 0]])
    drifting = state._replace(positions=far, velocities=state.velocities.at[:, 0].set(0.1))
    moved = (run(world._replace(sim_state=drifting), np.ones((1, 2))).positions - far)[state.point_mask, 0]
    assert float(moved.mean()) == pytest.approx(3e-4, abs=4e-5)  # each substep's share would round to nothing


def test_a_tile_that_runs_out_of_room_starts_again_with_more(world, monkeypatch):
    expected, entry, capacities = run(world, waves(30, 3)).positions.block_until_ready(), _stepping._entry(), []

    def cramped(substeps, start, stop, capacity, *arrays):
        capacities.append(capacity)
        return entry(substeps, start, stop, capacity // 200, *arrays)

    monkeypatch.setattr(_stepping, "_entry", lambda: cramped)
    np.testing.assert_array_equal(run(world, waves(30, 3)).positions, expected)
    assert len(set(capacities)) > 1


def test_indices_outside_the_state_are_refused(world):
    broken = world._replace(topology=world.topology._replace(a_idx=world.topology.a_idx + 1000))
    with pytest.raises(Exception, match="ends at a point that the state does not have"):
        run(broken, waves(30, 3)).positions.block_until_ready()
    with pytest.raises(ValueError, match="must come from the same world"):
        run(world._replace(collision_data=built_world([[3]]).collision_data), waves(1, 3))
    with pytest.raises(ValueError, match=r"must have shape \(3,\)"):
        run(world, waves(1, 2))


def test_float32_ranks_bodies_as_float64_does():
    rng = np.random.default_rng(0)
    bodies = [soft.sample_robot((5, 5), rng=rng)[0] for _ in range(48)]
    turns = np.arange(200)[:, None, None] / rng.uniform(12, 40, (48, 1)) + rng.uniform(0, 1, (48, 25))

    def returns():
        envs = ww.batch([ww.make("Walker-v0", body=body, pad_to=(5, 5)) for body in bodies])
        state = envs.reset(jax.random.key(0))[1]
        steps = jax.lax.scan(envs.step, state, 1.1 + 0.5 * np.sin(2 * np.pi * turns))[1]
        return np.asarray(steps.reward).sum(axis=0)

    single = returns()
    with jax.enable_x64():
        double = returns()
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    print(spearmanr(single, double).statistic)
    assert spearmanr(single, double).statistic >= 0.99


def test_priming_gives_float32_the_first_contacts_of_float64():
    def first_velocities(spoil=False):
        world = built_world([[3, 3, 3, 3, 3], [4, 0, 2, 1, 4], [4, 0, 0, 0, 4]])
        moving = world.collision_data._replace(first_signature=world.collision_data.first_signature + spoil)
        after = soft.physics_substep(
            world.sim_state, world.topology, world.constants, moving, world.static_collider_data
        )
        return np.asarray(after.velocities)

    with jax.enable_x64():
        exact = first_velocities()
        np.testing.assert_allclose(first_velocities(spoil=True), exact, atol=1e-9)  # the kernel finds the same ones
    assert np.abs(first_velocities() - exact).max() < 1e-2 < np.abs(first_velocities(spoil=True) - exact).max()


def test_a_second_process_loads_the_kernel_from_disk(world):
    run(world, waves(30, 3)).positions.block_until_ready()
    program = """
import numpy as np, worldwright as ww
from worldwright.envs.soft._kernel.stepping import _entry
env = ww.make("Walker-v0", body=[[3]])
env.step(env.reset()[1], np.ones(1))[2].block_until_ready()
print([len(_entry().stats.cache_hits), len(_entry().stats.cache_misses)])
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", program], env=os.environ)) == [1, 0]
