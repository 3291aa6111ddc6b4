"""Our quicker forms of JAX's functions, and spaces as data."""

import json

import jax
import numpy as np
import pytest
from gymnasium import spaces

from worldwright.agents.normalizer import RunningMeanStd
from worldwright.core import keys as _keys
from worldwright.core import trig as _trig
from worldwright.core.spaces import plain, stored, traced

pytestmark = pytest.mark.usefixtures("_optimised")


@pytest.mark.parametrize("seed", range(3))
def test_keys_and_draws_are_those_of_jax(seed):
    key, bits = jax.random.fold_in(jax.random.key(seed), 99), jax.random.key_data
    np.testing.assert_array_equal(bits(_keys.split(key, 5)), bits(jax.random.split(key, 5)))
    np.testing.assert_array_equal(bits(_keys.fold_in(key, 2**31 - 1)), bits(jax.random.fold_in(key, 2**31 - 1)))
    np.testing.assert_array_equal(_keys.uniform(key, 50), jax.random.uniform(key, (50,)))


def test_sincos_keeps_its_stated_accuracy():
    rng = np.random.default_rng(0)
    angles = np.concatenate([rng.uniform(-7, 7, 100_000), rng.uniform(-1e4, 1e4, 100_000)]).astype(np.float32)
    sin, cos = jax.jit(_trig.sincos)(angles)
    np.testing.assert_allclose(sin, np.sin(angles.astype(float)), atol=2e-7, rtol=0)
    np.testing.assert_allclose(cos, np.cos(angles.astype(float)), atol=2e-7, rtol=0)


def test_running_moments_equal_those_of_all_that_counted():
    rng = np.random.default_rng(0)
    values, counted = rng.normal(50, 3, (6, 10, 2)), rng.random((6, 10)) < 0.7
    counted[0] = False
    moments = RunningMeanStd.empty((2,))
    for chunk, flags in zip(values, counted, strict=True):
        moments = jax.jit(RunningMeanStd.updated)(moments, chunk, flags)
    np.testing.assert_allclose(moments.mean, values[counted].mean(0), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, values[counted].var(0), rtol=1e-4)


SPACE = spaces.Dict(
    box=spaces.Box(np.float32([-np.inf, 0.1, 3]), np.float32([np.inf, np.inf, 3.3])),
    image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
    pair=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    many=spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [2, 3]]),
)


def test_spaces_survive_strict_json():
    rebuilt = stored.space_from_json(json.loads(json.dumps(stored.space_to_json(SPACE), allow_nan=False)))
    assert rebuilt == SPACE
    np.testing.assert_array_equal(rebuilt["box"].low, SPACE["box"].low)


def test_samples_lie_in_their_space_and_obey_masks():
    keys = jax.random.split(jax.random.key(0), 50)
    samples = jax.device_get(jax.jit(jax.vmap(lambda key: traced.sample(SPACE, key)))(keys))
    for row in range(50):
        assert plain.to_numpy(jax.tree.map(lambda x, row=row: x[row], samples), SPACE) in SPACE
    legal = jax.jit(jax.vmap(lambda key: traced.sample(spaces.Discrete(4), key, np.array([0, 1, 0, 1]))))(keys)
    assert set(legal.tolist()) == {1, 3}
