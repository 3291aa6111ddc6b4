import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Noise, Slider, Walk, play, variant

import worldwright as ww

KEY = jax.random.key(0)


def test_a_finished_row_restarts_in_the_same_step():
    first, steps = play(ww.batch(Slider(max_steps=2), 3), np.ones((4, 3, 1)))
    assert steps.truncated.tolist() == [[False] * 3, [True] * 3] * 2
    assert not steps.terminated.any()
    np.testing.assert_allclose(steps.final_obs[1], first + 0.2, atol=1e-6)
    np.testing.assert_allclose(steps.info["position"], steps.final_obs[..., 0], atol=1e-6)
    np.testing.assert_allclose(steps.obs[0], steps.final_obs[0], atol=1e-6)
    np.testing.assert_allclose(steps.obs[2], steps.obs[1] + 0.1, atol=1e-6)
    assert (abs(steps.obs[1] - steps.final_obs[1]) > 1e-3).all()


def test_starts_are_never_reused_and_a_rows_draws_ignore_the_batch_size():
    first, small = play(ww.batch(Noise(), 8), np.zeros((60, 8), int))
    large_first, large = play(ww.batch(Noise(), 4096), np.zeros((60, 4096), int))
    np.testing.assert_array_equal(first, large_first[:8])
    np.testing.assert_array_equal(small.obs, large.obs[:, :8])
    starts = large.obs[large.done]
    assert len(starts) > 100_000
    draws = np.concatenate([large_first, starts, large.final_obs.reshape(-1, 2)])
    assert len(np.unique(draws, axis=0)) == len(draws)
    assert not (large.terminated & large.truncated).any()


def test_other_traced_values_take_effect_and_compile_nothing(compilations):
    def moved(envs, state, obs):
        return np.asarray(envs.step(state, np.ones((5, 1)))[1].final_obs) - np.asarray(obs)

    envs = ww.batch(Slider(0.1), 5)
    obs, state = envs.reset(KEY)
    moved(envs, envs.update(state, speed=0.1), obs)
    assert compilations
    compilations.clear()
    np.testing.assert_allclose(moved(envs, envs.update(state, speed=1), obs), 1, atol=1e-6)
    other = ww.batch(Slider(np.float64(0.3)), 5)
    np.testing.assert_allclose(moved(other, other.reset(KEY)[1], obs), 0.3, atol=1e-6)
    np.testing.assert_allclose(moved(envs, state, obs), 0.1, atol=1e-6)
    assert compilations == []


def test_an_update_reaches_starts_that_were_drawn_ahead():
    envs = ww.batch([Slider(5.0, max_steps=3), Slider(0.0, max_steps=3)])
    state, _ = envs.step(envs.reset(KEY)[1], np.ones((2, 1)))  # row 0 ends, so row 1 gets its next start
    state = jax.jit(lambda state, spread: envs.update(state, spread=spread))(state, 0.0)
    for _ in range(2):
        state, step = envs.step(state, np.ones((2, 1)))
    assert step.done.all()
    assert (step.obs == 0).all()


def test_an_update_can_give_each_row_its_own_value_and_reach_inside():
    class Outer(Slider):
        def __init__(self):
            self.inner, self.gains, self.max_steps = Slider(), {"p": 1.0}, 9
            self.spread = 0.0

        def transition(self, world, action, key):
            return world + self.gains["p"] * self.inner.speed

        info = None

    envs = ww.batch(Outer(), 2)
    state = envs.update(envs.reset(KEY)[1], speed=[0.25, 0.5], gains={"p": 2})
    assert envs.step(state, np.ones((2, 1)))[1].obs.tolist() == [[0.5], [1.0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sped": 1.0}, "Did you mean 'speed'"),
        ({"max_steps": 3}, "is static"),
        ({"speed": np.ones(3)}, r"given shape \(3,\)"),
        ({"speed": "fast"}, "holds float32"),
    ],
)
def test_a_bad_update_is_refused(change, message):
    envs = ww.batch(Slider(), 5)
    with pytest.raises(ValueError, match=message):
        envs.update(envs.reset(KEY)[1], **change)


def test_differing_instances_batch_and_share_what_is_equal():
    rows = [Slider(speed) for speed in (1, 0.5, np.float64(0.25))]
    for row in rows:
        row.table = np.arange(1000.0)
    envs = ww.batch(rows)
    first, steps = play(envs, np.ones((1, 3, 1)))
    np.testing.assert_allclose((steps.final_obs[0] - first)[:, 0], [1, 0.5, 0.25], atol=1e-6)
    assert sum(leaf.size for leaf in jax.tree.leaves(envs)) < 1100
    assert envs.env is rows[0]


def test_rows_with_different_bounds_each_read_their_own():
    class Limited(Slider):
        def __init__(self, most):
            super().__init__(spread=0.0)
            self.action_space = spaces.Box(-most, most, (1,))

        def transition(self, world, action, key):
            return jnp.clip(action, self.action_space.low, self.action_space.high)

    envs = ww.batch([Limited(0.5), Limited(1.5)])
    assert envs.action_space == spaces.Box(-1.5, 1.5, (1,))
    assert play(envs, np.ones((1, 2, 1)))[1].obs.ravel().tolist() == [0.5, 1.0]


def test_instances_that_cannot_batch_name_the_difference():
    with pytest.raises(ValueError, match=r"Environment 1 .* differs in `max_steps`: 7 against 100"):
        ww.batch([Slider(), Slider(max_steps=7)])
    with pytest.raises(ValueError, match="is a Walk, not a Slider"):
        ww.batch([Slider(), Walk()])


def test_restart_carries_what_outlives_an_episode():
    env = variant(Slider, restart=lambda self, world, key: world / 2)
    env.max_steps, env.spread, env.speed = 1, 0.0, 1.0
    assert play(ww.batch(env, 1), np.ones((3, 1, 1)))[1].obs.ravel().tolist() == [0.5, 0.75, 0.875]


def test_overrides_are_honoured():
    def step(self, state, action):
        obs, state, reward, done = Slider.step(self, state, action)
        return obs, state, reward + 100, done

    assert (play(ww.batch(variant(Slider, step=step), 2), np.ones((1, 2, 1)))[1].reward > 90).all()
    _, steps = play(ww.batch(Walk(), 2), np.tile([1, 0], (6, 1)))
    assert steps.terminated[:, 0].tolist() == [False, False, True] * 2
    assert steps.truncated[:, 1].tolist() == [False] * 5 + [True]


def test_an_environment_may_bring_its_own_batch():
    own = ww.batch(variant(Slider, make_batch=lambda self, n: ww.batch(Walk(), n)), 3)
    assert isinstance(own, ww.Batch)
    assert (type(own.env), own.num_envs) == (Walk, 3)


def test_bad_arguments_are_refused():
    envs = ww.batch(Slider(), 5)
    obs, state = envs.reset(KEY)
    with pytest.raises(ValueError, match=r"shape \(5,\), but must have shape \(5, 1\)"):
        envs.step(state, np.ones(5))
    with pytest.raises(ValueError, match="Mind the order"):
        envs.step(obs, np.ones((5, 1)))
    for n in (0, None, 2.5, 10**12):
        with pytest.raises(ValueError, match="must be a whole number from 1"):
            ww.batch(Slider(), n)


def test_a_step_cannot_be_unpacked():
    with pytest.raises(TypeError):
        tuple(play(ww.batch(Slider(max_steps=2), 3), np.ones((4, 3, 1)))[1])


def test_two_devices(tmp_path):
    script = Path(__file__).with_name("on_two_devices.py")
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    result = subprocess.run([sys.executable, script, tmp_path], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
