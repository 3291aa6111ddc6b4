"""The eleven v5 tasks against Gymnasium's own."""

import warnings

import gymnasium
import jax
import numpy as np
import pytest

import worldwright as ww
from worldwright.core.advance import advance
from worldwright.core.xla_options import UNOPTIMISED

IDS = [id for id in ww.registered() if id.endswith("-v5")]
EPS = np.finfo(np.float32).eps
step = jax.jit(advance, compiler_options=UNOPTIMISED)


def theirs_of(id, **options):
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make(id, **options)


def compare(ours, theirs, seed, far=0.0):
    """100 steps, starting both again from Gymnasium's state whenever it ends. Gives the number of endings."""
    rng, real, endings, over = np.random.default_rng(seed), theirs.unwrapped, 0, True
    for _ in range(100):
        if over:
            theirs.reset(seed=seed + endings)
            real.set_state(real.data.qpos + far * (np.arange(real.model.nq) == 0), real.data.qvel)
            obs, state = ours.reset_to(real.data.qpos, real.data.qvel)
            np.testing.assert_allclose(obs, real._get_obs(), rtol=EPS, atol=EPS)
        action = rng.uniform(1.2 * real.action_space.low, 1.2 * real.action_space.high).astype(np.float32)
        obs, reward, terminated, truncated, info = theirs.step(action)
        state, got = step(ours, state, action)
        got = jax.device_get(got)
        np.testing.assert_allclose(got.obs, obs, rtol=EPS, atol=EPS)
        largest_term = max(1, *(abs(value) for name, value in info.items() if name.startswith("reward")))
        assert abs(got.reward - reward) <= 4 * EPS * largest_term
        assert (got.terminated, got.truncated) == (terminated, truncated and not terminated)
        for name, value in info.items():
            np.testing.assert_allclose(got.info[name], value, rtol=4 * EPS, atol=4 * EPS, err_msg=name)
        endings += (over := terminated or truncated)
    return endings


def test_there_are_eleven():
    assert set(IDS) == {id for id, spec in gymnasium.registry.items() if "mujoco." in str(spec.entry_point)} & {
        id for id in gymnasium.registry if id.endswith("-v5")
    }
    assert len(IDS) == 11


@pytest.mark.parametrize("id", IDS)
def test_steps_match_to_single_precision(id):
    ours, theirs = ww.make(id), theirs_of(id)
    assert ours.action_space == theirs.action_space
    assert ours.observation_space.shape == theirs.observation_space.shape
    assert ours.max_steps == theirs.spec.max_episode_steps
    assert ours.render_fps == theirs.metadata["render_fps"]
    endings = compare(ours, theirs, seed=3)
    assert endings or id in ("Ant-v5", "HalfCheetah-v5", "HumanoidStandup-v5", "Swimmer-v5")


def test_rewards_are_as_precise_a_kilometre_from_the_start():
    compare(ww.make("Hopper-v5"), theirs_of("Hopper-v5"), seed=5, far=1000.0)


def test_gymnasiums_arguments_mean_the_same():
    options = {
        "forward_reward_weight": 2,
        "healthy_z_range": [0.5, 0.7],
        "terminate_when_unhealthy": False,
        "reset_noise_scale": 0.02,
        "exclude_current_positions_from_observation": False,
        "include_cfrc_ext_in_observation": False,
        "main_body": "aux_1",
        "frame_skip": 2,
        "xml_file": "ant.xml",
    }
    assert not compare(ww.make("Ant-v5", **options), theirs_of("Ant-v5", **options), seed=1)
    with pytest.raises(ww.WorldwrightError, match=r"no item 'ctrl_cost'.*ctrl_cost_weight"):
        ww.make("Ant-v5", ctrl_cost=1.0)


@pytest.mark.parametrize("id", ["Hopper-v5", "InvertedDoublePendulum-v5", "Reacher-v5", "Pusher-v5"])
def test_starts_are_distributed_alike(id):
    env, real, count = ww.make(id), theirs_of(id).unwrapped, 1000
    starts = jax.jit(jax.vmap(env.initial), compiler_options=UNOPTIMISED)(jax.random.split(jax.random.key(0), count))
    ours = np.concatenate([starts.data.qpos, starts.data.qvel], axis=1)
    theirs = np.array([(real.reset(seed=seed), real.state_vector())[1] for seed in range(count)])
    quantiles = [np.quantile(table, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0) for table in (ours, theirs)]
    assert (np.abs(quantiles[0] - quantiles[1]) <= 0.3 * theirs.std(axis=0) + 1e-6).all()
