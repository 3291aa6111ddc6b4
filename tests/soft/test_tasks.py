"""Endings, which no recorded trace reaches; batches; custom tasks; observations; pictures."""

import functools
import runpy
from pathlib import Path
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evogym_reference import TASKS
from gymnasium.utils.env_checker import check_env
from scipy.spatial import ConvexHull

import worldwright as ww
from worldwright.envs import soft
from worldwright.envs.soft.observations import hull_area
from worldwright.envs.soft.tasks._measures import Measures

EXAMPLES = Path(__file__).parents[2] / "examples"
make = functools.cache(ww.make)


def posed(env, sim, x=None, y=None, angle=0.0, points=None):
    """`sim` with the robot, or other points, turned and moved."""
    positions = np.array(sim.positions)
    points = np.asarray(env.robot_point_indices) if points is None else points
    middle = positions[points].mean(axis=0)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    positions[points] = (positions[points] - middle) @ turn + [
        middle[0] if x is None else x,
        middle[1] if y is None else y,
    ]
    return sim._replace(positions=positions)


def bonuses(id, **pose):
    env = make(id)
    if pose.pop("load", False):
        pose["points"] = env.object_points(env._load)
    return [
        bonus for reached, bonus, _ in env._endings(Measures(env, posed(env, env._init_sim_state, **pose))) if reached
    ]


LIMITS = {
    300: "Thrower-v0 Lifter-v0",
    400: "Catcher-v0 Climber-v0",
    500: "Walker-v0 BridgeWalker-v0 Carrier-v0 Pusher-v0 DownStepper-v0 HeightMaximizer-v0 Jumper-v0",
    600: "Pusher-v1 Climber-v1 UpStepper-v0 Traverser-v0 AreaMaximizer-v0 AreaMinimizer-v0 WingspanMazimizer-v0 "
    "Flipper-v0 Balancer-v0 Balancer-v1",
}
FINISH_LINES = {  # the measure, the line and the bonus
    **dict.fromkeys(["Walker-v0", "Carrier-v0", "Pusher-v0"], ("x", 9.9, 1)),
    **dict.fromkeys(["Pusher-v1", "CaveCrawler-v0"], ("x", 6.9, 1)),
    **dict.fromkeys(["ObstacleTraverser-v1", "Traverser-v0"], ("x", 5.9, 2)),
    "BridgeWalker-v0": ("x", 6.0, 1),
    "Climber-v0": ("y", 8.6, 1),
    "Climber-v1": ("y", 6.5, 1),
    "UpStepper-v0": ("x", 6.9, 2),
    "DownStepper-v0": ("x", 7.4, 2),
    "ObstacleTraverser-v0": ("x", 7.9, 2),
}
TILTS = {"UpStepper-v0": 75} | dict.fromkeys(
    ["DownStepper-v0", "ObstacleTraverser-v0", "Hurdler-v0", "PlatformJumper-v0"], 90
)


@pytest.mark.parametrize("id", TASKS)
def test_goals_tilts_falls_and_limits(id):
    assert make(id).max_steps == next((limit for limit, ids in LIMITS.items() if id in ids.split()), 1000)
    if id == "BidirectionalWalker-v0":
        return
    if id in FINISH_LINES:
        axis, line, bonus = FINISH_LINES[id]
        assert (bonuses(id, **{axis: line - 0.002}), bonuses(id, **{axis: line + 0.002})) == ([], [bonus])
    else:
        assert bonuses(id, x=20, y=20) == []
    for sign in (1, -1):
        limit = TILTS.get(id, 170)
        assert bonuses(id, angle=np.radians(sign * (limit - 1))) == []
        assert bonuses(id, angle=np.radians(sign * (limit + 1))) == [-3] * (id in TILTS)
    assert (bonuses(id, y=0.402), bonuses(id, y=0.398)) == ([], [-3] * (id in ("PlatformJumper-v0", "GapJumper-v0")))
    assert (bonuses(id, x=0.102), bonuses(id, x=0.098)) == ([], [0] * (id == "Flipper-v0"))
    if id.startswith("Beam"):
        assert (bonuses(id, x=0.202, load=True), bonuses(id, x=0.198, load=True)) == ([], [1])


@pytest.mark.parametrize(
    ("id", "before", "now", "expected"),
    [
        ("Carrier-v0", {"y": 0.3}, {"y": 0.29}, -0.1),
        ("Carrier-v0", {"y": 0.32}, {"y": 0.31}, 0),
        ("Carrier-v1", {"y": 0.6}, {"y": 0.59}, -0.1),
        ("Carrier-v1", {"x": 2.1, "y": 0.6}, {"x": 2.1, "y": 0.59}, 0),
        ("Carrier-v1", {"x": 2.1, "y": 0.4}, {"x": 2.1, "y": 0.39}, -0.1),
        ("Pusher-v0", {"y": 0.0}, {"y": -0.01}, -0.1),
        ("Catcher-v0", {"y": 0.5}, {"y": 0.49}, -0.1),
        ("Catcher-v0", {"y": 0.52}, {"y": 0.51}, 0),
        ("Thrower-v0", {"x": -0.1, "points": None}, {"x": -0.2, "points": None}, -0.025),
        ("Lifter-v0", {"y": 0.3, "points": None}, {"y": 0.29, "points": None}, -0.2),
        ("Flipper-v0", {"angle": -0.3, "points": None}, {"angle": 0.2, "points": None}, 0.5),
        ("Flipper-v0", {"angle": 0.2, "points": None}, {"angle": -0.3, "points": None}, -0.5),
    ],
)
def test_rewards_that_switch(id, before, now, expected):
    env = make(id)
    load = {"points": env.object_points(env._load)} if env._load else {}
    scenes = (Measures(env, posed(env, env._init_sim_state, **load | pose)) for pose in (before, now))
    assert env._reward(*scenes) == pytest.approx(expected, abs=1e-4)


def test_the_goal_terminates_once_and_the_limit_truncates():
    env, action = make("Walker-v0"), np.ones(make("Walker-v0").n_actuators)
    start = env.reset()[1]
    _, state, reward, done = env.step(start._replace(sim_state=posed(env, start.sim_state, x=9.95, y=1)), action)
    assert (reward, done, env.was_terminated(state)) == (pytest.approx(1, abs=1e-4), True, True)
    _, later, reward, done = env.step(state, action)
    assert (reward, done, env.was_terminated(later)) == (0, True, True)
    assert later.sim_state.positions[0, 1] < state.sim_state.positions[0, 1]  # the physics carries on

    _, state, _, done = env.step(start._replace(step_count=jnp.int32(498)), action)
    assert not done
    _, state, reward, done = env.step(state, action + 0.5)
    assert (0 < abs(reward) < 0.1, done, env.was_terminated(state)) == (True, True, False)
    old_style = soft.EnvState(*start[:4])
    assert not env.was_terminated(env.step(old_style, action)[1])


def test_the_bidirectional_walker_passes_consecutive_goals_and_ends_at_the_last():
    env = make("BidirectionalWalker-v0")
    states = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 200))[1]
    assert (states.goals.min(), states.goals.max()) == (20, 49)
    for goals, count in zip(np.asarray(states.goals), np.asarray(states.goal_count), strict=True):
        path = np.abs(np.diff(goals[:count], prepend=35))
        assert path[:-1].sum() < 100 <= path.sum()

    state, action = env.reset()[1], np.ones(env.n_actuators)
    state = state._replace(goals=state.goals.at[:4].set(jnp.array([35, 36, 45, 35])), goal_count=jnp.int32(4))
    obs, state, _, done = env.step(state, action)
    assert (obs[-3:-1].tolist(), state.goal_index, done) == ([0, 3.5], 2, False)
    _, state, reward, done = env.step(state._replace(goal_index=jnp.int32(3)), action)
    assert (reward, done, state.terminated) == (pytest.approx(1, abs=0.01), True, True)


def test_a_row_that_goes_non_finite_terminates_and_the_others_are_untouched():
    envs = ww.batch(make("Walker-v0"), 9)
    actions = np.random.default_rng(0).uniform(0.6, 1.6, (9, *envs.action_space.shape))
    state = envs.step(envs.reset(jax.random.key(0))[1], actions)[0]
    sound = envs.step(state, actions)[1]
    actions[3, 0] = np.nan
    state, step = envs.step(state, actions)
    others = np.arange(9) != 3
    assert step.terminated.tolist() == step.info["non_finite"].tolist() == (~others).tolist()
    assert step.reward[3] == -3
    assert all(np.isfinite(leaf).all() for leaf in (step.obs, step.final_obs, state.states.sim_state.positions))
    np.testing.assert_array_equal(step.obs[others], sound.obs[others])


def test_a_robot_that_folds_up_repeats_its_observation_and_is_counted():
    env = make("Walker-v0")
    state = env.reset()[1]
    crushed = state._replace(sim_state=state.sim_state._replace(positions=jnp.ones_like(state.sim_state.positions)))
    _, after, reward, done = env.step(crushed, np.ones(env.n_actuators))
    assert (reward, done, after.terminated) == (-3, True, True)
    np.testing.assert_array_equal(after.sim_state.positions, crushed.sim_state.positions)
    assert env.info(crushed, None, after) == {"unstable": True, "non_finite": False}


def test_padded_bodies_share_a_compilation_and_their_masks_give_the_plain_task(compilations):
    def padded(bodies):
        return ww.batch(
            [ww.make("UpStepper-v0", body=body, pad_to=(3, 3), include_deformation=True) for body in bodies]
        )

    bodies, actions = (
        [[[3, 3, 3], [4, 0, 1], [2, 4, 0]], [[4]], [[3, 1]]],
        np.random.default_rng(0).uniform(0.6, 1.6, (3, 9)),
    )
    envs = padded(bodies)
    _, step = envs.step(envs.reset(jax.random.key(0))[1], actions)
    others, count = padded([soft.sample_robot((3, 3), rng=seed)[0] for seed in range(3)]), len(compilations)
    others.step(others.reset(jax.random.key(0))[1], actions)
    assert len(compilations) == count

    obs, plain = (
        jax.tree.map(lambda leaf: np.asarray(leaf)[0], step.obs),
        ww.make("UpStepper-v0", body=bodies[0], include_deformation=True),
    )
    expected, _, reward, _ = plain.step(plain.reset()[1], actions[0, obs["action_mask"] == 1])
    assert envs.observation_space.contains(obs)
    np.testing.assert_allclose(obs["observation"][obs["observation_mask"] == 1], expected, atol=2e-3)
    assert not obs["observation"][obs["observation_mask"] == 0].any()
    assert step.reward[0] == pytest.approx(float(reward), abs=1e-6)
    assert step.obs["action_mask"].sum(axis=1).tolist() == [5, 1, 1]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_a_one_voxel_robot_works_through_gymnasium():
    env = gymnasium.make("worldwright/Walker-v0", body=np.array([[3]]), connections=np.zeros((2, 0)), max_steps=60)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset()
    steps = [env.step(np.array([1.6], np.float32)) for _ in range(60)]
    assert [step[3] for step in steps] == [False] * 59 + [True]
    assert np.ptp(steps[-1][0][2:6]) > 0.12


def test_a_users_world_file_is_a_terrain(tmp_path):
    world = soft.EvoWorld()
    world.add_from_array("floor", [[5] * 9], 0, 2)
    world.add_from_array("robot", [[3, 4]], 4, 3)
    world.to_json(tmp_path / "mine.json")
    env = ww.make("UpStepper-v0", terrain=str(tmp_path / "mine.json"), goal=1)
    obs, state = env.reset()
    assert (env.n_actuators, env.goal, state.prev_com_x) == (2, 1.0, pytest.approx(0.5))
    np.testing.assert_allclose(obs[-11:], [0.05] * 10 + [0.5], atol=1e-6)
    np.testing.assert_allclose(
        soft.get_floor_obs([0.5, 0.35], env.terrain_positions, env.terrain_mask, 5), obs[-11:], atol=1e-6
    )
    with pytest.raises(ww.WorldwrightError, match="no moving object named 'package'"):
        ww.make("Carrier-v0", terrain=world)


def test_a_subclass_may_alter_the_reward():
    env = runpy.run_path(str(EXAMPLES / "soft_effort.py"))["ThriftyWalker"](effort_cost=2, max_steps=2)
    plain, actions = make("Walker-v0"), np.full((3, env.n_actuators), 5.0)
    outputs = jax.lax.scan(soft.make_walker_episode_step(env), env.reset()[1], actions)[1]
    expected = plain.step(plain.reset()[1], actions[0])[2] - 2 * 0.6**2
    assert (outputs.reward[0], outputs.reward[2]) == (pytest.approx(float(expected), abs=1e-5), 0)
    assert (outputs.done.tolist(), outputs.positions.shape) == ([False, True, True], (3, env.n_points, 2))


def test_a_subclass_of_the_base_may_bring_its_own_state_and_be_trained(tmp_path):
    class Tally(NamedTuple):
        sim_state: soft.SimState
        step_count: jax.Array
        done: jax.Array

    class Stretch(soft.EvoGymBaseEnv):
        def __init__(self):
            super().__init__("Walker-v0.json", [[4]], 1, 1, max_steps=10)

        def reset(self):
            return jnp.ones(2), Tally(self._init_sim_state, jnp.int32(0), jnp.array(False))

        def step(self, state, action):
            sim, count = self.simulate(state.sim_state, action)[0], state.step_count + 1
            obs = soft.get_deformation_obs(
                sim.positions, self.topology, sim.spring_init_rest_length, self.deformation_info
            )
            return obs, Tally(sim, count, count >= self.max_steps), obs[1] - 1, count >= self.max_steps

    run = ww.train(Stretch(), steps=8000, out=tmp_path, eval_episodes=0, progress=False)
    assert run.policy(np.ones(2, np.float32))[0] > 1.2


def test_the_custom_world_example_pushes_its_crate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(EXAMPLES / "soft_world.py"))["main"]() > 0.2
    assert (tmp_path / "crate.gif").stat().st_size > 10_000


def test_the_observation_helpers():
    env = ww.make("Walker-v0", body=[[3, 1]])
    sim, robot = env._init_sim_state, env.robot_point_indices
    np.testing.assert_allclose(soft.get_vel_com_obs(sim.positions, robot), [0.2, 0.15], 1e-6)
    np.testing.assert_allclose(soft.get_relative_pos_obs(sim.positions, robot), env.reset()[0][2:], atol=1e-7)
    for angle in (0.5, 3.0, 4.0):
        assert soft.compute_orientation(posed(env, sim, angle=angle).positions, sim.positions) == pytest.approx(
            angle, 1e-4
        )
    assert 0 <= soft.compute_orientation(sim.positions, sim.positions) < 0.0046
    assert np.isfinite(jax.grad(soft.compute_orientation)(sim.positions, sim.positions)).all()

    deformation = functools.partial(
        soft.get_deformation_obs,
        sim.positions * np.array([[2, 0.5]]),
        env.topology,
        sim.spring_init_rest_length,
        env.deformation_info,
    )
    np.testing.assert_allclose(deformation(), [2, 0.5, 2, 0.5], 1e-5)
    np.testing.assert_allclose(deformation(2 * sim.spring_rest_length, "current"), [1, 0.25, 1, 0.25], 1e-5)
    for reference in ("current", "other"):
        with pytest.raises(ValueError, match="reference"):
            deformation(reference=reference)


def test_the_hulls_area_is_scipys():
    rng = np.random.default_rng(0)
    clouds = np.concatenate(
        [rng.normal(size=(20, 30, 2)), rng.integers(0, 4, (20, 30, 2))]
    )  # the grids are full of ties
    np.testing.assert_allclose(jax.jit(jax.vmap(hull_area))(clouds), [ConvexHull(c).volume for c in clouds], 1e-5)


def test_the_camera_follows_the_robot_and_actuators_are_shaded_by_strain():
    env = ww.make("Walker-v0", body=[[3]])
    sim = env._init_sim_state

    def middle_pixel(sim):
        frame = env.render(soft.EnvState(posed(env, sim, x=6.03, y=1.0), 0, False, 0.0))
        assert (frame.shape, frame.dtype) == ((270, 480, 3), np.uint8)
        return frame[148, 240].astype(int)

    short, natural, long = (
        middle_pixel(sim._replace(positions=sim.positions * np.array([[k, 1]]))) for k in (0.8, 1, 1.2)
    )
    assert natural[0] > natural[2] + 100  # orange
    assert short.sum() + 50 < natural.sum() < long.sum() - 50
    assert env.render(soft.EnvState(sim._replace(positions=sim.positions * np.nan), 0, False, 0.0)).shape == (
        270,
        480,
        3,
    )
