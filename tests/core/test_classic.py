import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from worlds import Counter, Slider, Walk

import worldwright as ww

# How far from rest to draw states: beyond every wall, speed limit and goal.
RANGES = {
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "Pendulum-v1": ([-12, -8], [12, 8]),
    "Acrobot-v1": ([-3.1, -3.1, -7, -14], [3.1, 3.1, 7, 14]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
}


def compare_steps(id, tolerance, **arguments):
    """Step both from each state of some episodes, and from states drawn all over the range."""
    ours, theirs, rng = ww.make(id, **arguments), gymnasium.make(id, **arguments).unwrapped, np.random.default_rng(0)
    theirs.action_space.seed(0)
    theirs.reset(seed=0)
    worlds, actions, expected = [], [], []
    for count in range(1500):
        if count >= 500:
            theirs.reset()
            theirs.state = rng.uniform(*RANGES[id])
        action = theirs.action_space.sample()
        actions.append(1.5 * action if action.dtype.kind == "f" else action)
        worlds.append(np.array(theirs.state, float))
        expected.append(theirs.step(actions[-1])[:3])
        if expected[-1][2] or count % 100 == 0:
            theirs.reset()

    def step(values, action):
        state = ours.reset()[1]
        obs, state, reward, _ = ours.step(state._replace(world=type(state.world)(*values)), action)
        return obs, reward, ours.was_terminated(state)

    found = jax.jit(jax.vmap(step))(np.array(worlds), np.array(actions))
    for got, wanted in zip(found, zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(np.array(got, float), np.array(wanted, float), rtol=tolerance, atol=tolerance)
    assert id == "Pendulum-v1" or found[2].any()


@pytest.mark.parametrize("id", RANGES)
def test_steps_match_gymnasium(id):
    compare_steps(id, 1e-4 if id == "Acrobot-v1" else 1e-5)
    with jax.enable_x64():
        compare_steps(id, 3e-7)  # Gymnasium rounds its observations to float32


def test_gymnasiums_constructor_arguments_match():
    compare_steps("CartPole-v1", 1e-5, sutton_barto_reward=True)
    compare_steps("Pendulum-v1", 1e-5, g=3)
    compare_steps("MountainCar-v0", 1e-5, goal_velocity=0.03)


@pytest.mark.parametrize("id", RANGES)
def test_spaces_limits_and_starts_match_gymnasium(id):
    ours, theirs = ww.make(id), gymnasium.make(id)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.max_steps == theirs.spec.max_episode_steps == gymnasium.spec(f"worldwright/{id}").max_episode_steps
    starts = np.asarray(ww.batch(ours, 3000).reset(jax.random.key(0))[0])
    expected = np.array([theirs.reset(seed=seed)[0] for seed in range(3000)])
    levels, width = [0, 0.25, 0.5, 0.75, 1], np.ptp(expected, axis=0)
    assert (abs(np.quantile(starts, levels, 0) - np.quantile(expected, levels, 0)) <= 0.06 * width).all()


@pytest.mark.parametrize("id", RANGES)
def test_exports_pass_gymnasiums_checker_and_draw_what_moves(id):
    env = gymnasium.make(f"worldwright/{id}", render_mode="rgb_array")
    with warnings.catch_warnings():
        # Gymnasium's own CartPole and Pendulum get this advice too.
        warnings.filterwarnings("ignore", ".*(is -?infinity|symmetric and normalized)")
        check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    before = env.render()
    for _ in range(8):
        env.step(np.ones(env.action_space.shape, env.action_space.dtype)[()] * (2 if id == "Acrobot-v1" else 1))
    assert (before.dtype, before.shape[2]) == (np.uint8, 3)
    assert (env.render() != before).any()


def test_the_export_keeps_endings_apart_and_reads_changed_attributes():
    env = ww.to_gymnasium(Walk())
    env.reset()
    assert [env.step(0)[2:4] for _ in range(7)][-3:] == [(False, False), (False, True), (False, True)]
    env.reset()
    assert [env.step(1)[1:4] for _ in range(4)][-2:] == [(1.0, True, False), (0.0, True, False)]
    env = ww.to_gymnasium(Slider())
    env.env.speed = 0.5
    first, _ = env.reset(seed=1)
    obs, *_, info = env.step([1.0])
    assert (obs - first, info["speed"]) == (pytest.approx(0.5), 0.5)
    with pytest.raises(ValueError, match="no render hook"):
        ww.to_gymnasium(Slider(), "rgb_array")


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_vector_export_behaves_as_gymnasiums_own(mode):
    def build():
        return Slider(0.9, spread=0.0, max_steps=4)

    ours = ww.to_gymnasium_vector(build(), 3, autoreset_mode=mode)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: ww.to_gymnasium(build())] * 3, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    endings = 0
    for actions in np.random.default_rng(0).uniform(0, 1, (40, 3, 1)).astype(np.float32):
        (*got, info), (*wanted, expected) = ours.step(actions), theirs.step(actions)
        np.testing.assert_allclose(np.column_stack(got), np.column_stack(wanted), atol=1e-6)
        rows = info["_position"]
        np.testing.assert_array_equal(rows, expected.get("_position", False))
        np.testing.assert_allclose(info["position"][rows], expected.get("position", np.zeros(3))[rows], atol=1e-6)
        for row in np.flatnonzero(expected.get("_final_obs", [])):
            assert info["final_obs"][row] == pytest.approx(expected["final_obs"][row])
            assert info["final_info"]["position"][row] == pytest.approx(expected["final_info"]["position"][row])
        endings += np.array([got[2].sum(), got[3].sum()])
    assert endings.all()


def test_gymnasiums_vector_tools_take_the_export():
    envs = gymnasium.make_vec("worldwright/CartPole-v1", 4, render_mode="rgb_array")
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.wrappers.vector.NormalizeObservation(envs))
    envs.reset(seed=0)
    for _ in range(15):
        envs.step(np.ones(4, int))
    assert len(envs.return_queue) == 4
    assert all(8 <= value <= 11 for value in envs.return_queue)
    assert len(envs.render()) == 4
    assert ww.to_gymnasium_vector(Counter, 2).reset(seed=0)[0].shape == (2, 2)
