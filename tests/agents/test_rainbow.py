"""Rainbow's six parts, each against an answer worked out by hand."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import probe_worlds as worlds
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import Rainbow
from worldwright.agents.agent import StepContext
from worldwright.agents.algorithms._off_policy import TrainState
from worldwright.agents.algorithms.rainbow import NoisyDense, draw_noise, dueling, project_distribution
from worldwright.agents.replay.buffer import Experience, Rollout, Sample
from worldwright.sources.spec import EnvSpec

SPEC = EnvSpec(spaces.Box(-1, 1, (1,)), spaces.Discrete(2))
SMALL = Rainbow(
    num_envs=1, rollout_steps=4, buffer_size=4, hidden=(4,), atoms=3, v_min=-1, v_max=1, warm_up=0, gamma=0.5
)
KEY = jax.random.key(0)


def context(steps=0, progress=0):
    return StepContext(KEY, jnp.float32(steps), jnp.float32(progress), False, None, None)


def answering(*distributions):
    """A policy that gives these distributions over -1, 0 and 1 to its two actions, whatever it sees."""
    policy = SMALL._new_policy(SPEC, np.random.default_rng(0))
    for leaf in jax.tree.leaves(policy.network):
        leaf[...] = 0
    logits = np.log(distributions)
    policy.network.head.bias[:] = np.ravel([logits.mean(axis=0), *logits])
    return policy


def test_double_the_online_network_picks_and_the_target_network_values():
    online, target = answering([0.1, 0.1, 0.8], [0.2, 0.7, 0.1]), answering([0.6, 0.3, 0.1], [0.1, 0.1, 0.8])
    inputs = jax.vmap(online._inputs)(np.zeros((2, 1), np.float32))._replace(
        mask=np.array([[True, True], [False, True]])
    )
    sample = Sample(None, None, np.zeros(2), np.ones(2), inputs, None)
    found, means = jax.jit(SMALL._target)(TrainState(online, SMALL._new_training(target)), sample, None, None)
    np.testing.assert_allclose(found, [[0.6, 0.3, 0.1], [0.1, 0.1, 0.8]], atol=1e-6)
    np.testing.assert_allclose(means, [-0.5, 0.7], atol=1e-6)


def test_dueling_adds_the_value_to_centred_advantages_atom_by_atom():
    logits = dueling(np.array([1.0, 2.0]), np.array([[1.0, 10.0], [3.0, 30.0]]))
    assert logits.tolist() == [[0, -8], [2, 12]]


@pytest.fixture(scope="module")
def after_one_burst():
    """Four steps of one row; the second ends an episode. Nothing is learned, so every error is known."""
    agent = dataclasses.replace(SMALL, learning_rate=0, noise=0)
    policy, obs, ended = answering([0.5, 0.25, 0.25], [0.125, 0.125, 0.75]), np.zeros((4, 1, 1)), np.eye(4, 1, -1) > 0
    steps = Experience(
        obs, np.array([[0], [1], [0], [0]]), np.array([[0.0], [-1], [0.5], [1]]), ended, obs, ended | True, None
    )

    def burst():
        learner = agent._new_learner(policy, 1, dict)
        return agent._after_rollout(learner, Rollout(steps, ended, np.zeros(4, bool)), context())[0].replay

    return agent, jax.jit(burst)()


def test_priorities_are_roots_of_the_cross_entropy_and_weights_undo_them(after_one_burst):
    agent, replay = after_one_burst
    # The first step's return, -0.5, lies halfway between two atoms; the second's, -1, is on one.
    wanted = np.sqrt([-(math.log(0.5) + math.log(0.25)) / 2 + 1e-6, -math.log(0.125) + 1e-6])
    priorities = np.asarray(replay.priorities.levels[0][0, :4])
    np.testing.assert_allclose(priorities[:2], wanted, rtol=1e-5)
    draw = jax.jit(lambda progress: agent._sample(replay, KEY, context(progress=progress)))
    for progress, exponent in ((0.0, 0.4), (1.0, 1.0)):
        slots, sample = draw(progress)
        np.testing.assert_allclose(np.bincount(slots), agent.batch_size * priorities / priorities.sum(), atol=2)
        np.testing.assert_allclose(sample.weight, (priorities.min() / priorities[slots]) ** exponent, rtol=1e-5)


def test_multi_step_returns_have_their_own_discounts(after_one_burst):
    agent, replay = after_one_burst
    sample = jax.jit(lambda: replay.sample(jnp.arange(4), agent.n_step, agent.gamma))()
    assert agent.n_step == 3
    assert sample.reward.tolist() == [-0.5, -1, 1, 1]
    assert sample.discount.tolist() == [0, 0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("returns", "wanted"),
    [
        ([-1, 0, 1], [0.2, 0.3, 0.5]),  # exact hits keep their mass
        ([0, 0, 0], [0, 1, 0]),
        ([-0.25, 0.25, 0.75], [0.05, 0.15 + 0.225 + 0.125, 0.075 + 0.375]),
        ([-9, 1, 9], [0.2, 0, 0.8]),
    ],
)
def test_distributions_are_projected_onto_the_support(returns, wanted):
    found = project_distribution(jnp.array([0.2, 0.3, 0.5]), np.float32(returns), np.float32([-1, 0, 1]))
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_noisy_layers_have_the_stated_spread_and_use_their_means_without_noise():
    layer, x = NoisyDense(4, 1, 0.5, np.random.default_rng(0)), np.float32([1, 2, 0, 0])
    assert {*layer.weight_std.ravel(), *layer.bias_std} == {0.5 / math.sqrt(4)}
    mean = x @ layer.weight + layer.bias
    assert layer(x, None) == pytest.approx(mean)
    assert layer(x, np.float32([1, -2, 5, 5, 3])) == pytest.approx(mean + 0.25 * 3 * (1 - 4 + 1))
    outputs = jax.jit(lambda: jax.vmap(layer, (None, 0))(x, draw_noise(KEY, 40_000, 5)))()
    size = math.sqrt(2 / math.pi)  # the mean square of a signed root of a normal
    assert np.var(outputs) == pytest.approx(0.25**2 * size * (5 * size + 1), rel=0.05)


def test_each_row_explores_by_noise_of_its_own():
    def actions(policy):
        inputs = jax.vmap(policy._inputs)(np.zeros((64, 1), np.float32))
        return SMALL._explore(policy, inputs, 64, context(steps=1))

    quiet, noisy = (answering([0.3, 0.3, 0.4], [0.3, 0.4, 0.3]) for _ in range(2))
    noisy.network.head.bias_std[:] = 1
    assert set(jax.jit(actions)(quiet).tolist()) == {0}
    assert set(jax.jit(actions)(noisy).tolist()) == {0, 1}


def test_returns_outside_the_support_get_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="outside Rainbow's support, -1 to 1") as caught:
        ww.train(worlds.Probes(), dataclasses.replace(SMALL, buffer_size=99), 200, out=tmp_path, eval_episodes=0)
    assert len(caught) == 1
