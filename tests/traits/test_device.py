import jax
import jax.numpy as jnp
import numpy as np
import pytest

import worldwright as ww
from worldwright import traits
from worldwright.agents import PPO


class Walk:
    """Row: position, steps. Right of 2 is terminal, and the limit is 4 steps."""

    STATE_SIZE, OBS_DIM, NUM_ACTIONS = 2, 1, 2
    stride = 1.0

    def reset(self, key, n_envs):
        return jnp.zeros((n_envs, 2)).at[:, 0].set(jax.random.uniform(key, (n_envs,), maxval=0.5))

    def step(self, states, actions, key):
        position, steps = states[:, 0] + self.stride * actions.reshape(-1), states[:, 1] + 1
        terminated = position > 2
        return (
            jnp.stack([position, steps], 1),
            position[:, None],
            terminated - 0.1,
            terminated | (steps >= 4),
            terminated,
        )


class Glide:
    """Built for a fixed number of rows, with every optional method."""

    STATE_SIZE, OBS_DIM, ACTION_DIM = 2, 1, 1
    stride = 1.0
    step = Walk.step

    def __init__(self, rows=3):
        self.rows = rows

    def reset(self, key):
        return Walk().reset(key, self.rows)

    def reset_where(self, states, done, key):
        return jnp.where(done[:, None], self.reset(key), states)

    def observe(self, states):
        return states[:, :1]


def test_the_traits_are_told_apart():
    assert isinstance(Walk(), traits.GPUDiscreteEnv)
    assert isinstance(Glide(), traits.GPUContinuousEnv)
    assert not isinstance(Walk(), traits.GPUContinuousEnv)
    with pytest.raises(ww.WorldwrightError, match="ACTION_DIM"):
        traits.BatchedGpuEnv(Walk(), 3)
    with pytest.raises(ww.WorldwrightError, match="n_envs"):
        traits.BatchedGpuEnv(type("Fixed", (Glide,), {"reset_where": None})(), 5)


@pytest.mark.parametrize(
    ("build", "actions"),
    [
        (lambda: traits.BatchedGpuDiscreteEnv(Walk(), 3), [1, 0, 0]),
        (lambda: traits.BatchedGpuEnv(Glide(), 3), [[1.0], [0.0], [0.0]]),
        (lambda: ww.batch(Walk, 3), [1, 0, 0]),
    ],
)
def test_finished_rows_restart_afresh_in_the_same_step_and_no_other_is_touched(build, actions):
    envs = build()
    assert isinstance(envs, ww.Batch)
    first, state = envs.reset(jax.random.key(0))
    _, steps = jax.lax.scan(lambda state, _: envs.step(state, np.array(actions)), state, length=4)
    assert steps.terminated.T.tolist() == [[0, 1, 0, 1], [0] * 4, [0] * 4]
    assert steps.truncated.T.tolist() == [[0] * 4, [0, 0, 0, 1], [0, 0, 0, 1]]
    assert steps.final_obs[1, 0, 0] == pytest.approx(first[0, 0] + 2)
    np.testing.assert_array_equal(steps.obs[2, 1:], first[1:])
    assert (
        len({float(first[0, 0]), float(steps.obs[1, 0, 0]), float(steps.obs[3, 0, 0]), *steps.obs[3, 1:, 0].tolist()})
        == 5
    )


def test_update_changes_an_attribute_without_compiling(compilations):
    envs = ww.batch(Walk(), 2)
    first, state = envs.reset(jax.random.key(0))
    envs.step(envs.update(state, stride=0.5), np.ones(2, int))
    compilations.clear()
    step = envs.step(envs.update(state, stride=0.25), np.ones(2, int))[1]
    assert not compilations
    np.testing.assert_allclose(np.asarray(step.obs) - np.asarray(first), 0.25, atol=1e-6)


def test_a_hand_written_batch_trains_and_exports(tmp_path):
    run = ww.train(Walk, PPO(rollout_steps=16, hidden=(8,)), 3000, out=tmp_path, progress=False)
    assert run.evaluation.mean_length == 2
    env = ww.to_gymnasium(Glide())
    env.reset(seed=0)
    assert [env.step([1.0])[2] for _ in range(2)] == [False, True]


class Odds(ww.Env):
    observation_space = action_space = ww.make("Pendulum-v1").action_space

    def initial(self, key):
        whole = jnp.array([0, -1, 2**23, -(2**23) - 1, 2**31 - 1, -(2**31)], jnp.int32)
        return {"whole": whole, "bits": jax.random.bits(key, (2, 3)), "small": jnp.int8(-7), "none": jnp.zeros(0)} | {
            "odd": jnp.array([jnp.nan, -jnp.inf]),
            "half": jnp.bfloat16(0.3),
            "wave": jnp.array([1 + 2j, 3j]),
        }

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return jnp.zeros(1)

    def reward(self, world, action, next_world):
        return 0.0


@pytest.mark.parametrize("source", [Odds, Glide, [ww.make("Pendulum-v1", g=g) for g in (1.0, 2.0, 3.0)]])
def test_any_compiled_state_goes_to_the_flat_layout_and_back_without_loss(source):
    envs = ww.batch(source, 3)
    state = envs.step(envs.reset(jax.random.key(0))[1], np.zeros((3, 1)))[0]
    layout = traits.StateLayout(state)
    flat = jax.jit(layout.flatten)(state)
    assert (flat.shape, flat.dtype) == ((3, layout.size), np.float32)
    for old, new in zip(jax.tree.leaves(state), jax.tree.leaves(jax.jit(layout.unflatten)(flat)), strict=True):
        assert (old.dtype, old.shape) == (new.dtype, new.shape)
        old, new = (jax.random.key_data(x) if "key" in str(x.dtype) else x for x in (old, new))
        assert np.asarray(old).tobytes() == np.asarray(new).tobytes()
    if source is not Glide:
        assert np.asarray(flat)[:, layout.offsets["states.step_count"]].tolist() == [[1]] * 3


def test_64_bit_numbers_survive_the_flat_layout():
    with jax.enable_x64():
        state = {"real": jnp.array([[np.pi, 1e-300]]), "whole": jnp.array([2**62 + 1])}
        layout = traits.StateLayout(state)
        np.testing.assert_equal(jax.device_get(layout.unflatten(layout.flatten(state))), jax.device_get(state))
