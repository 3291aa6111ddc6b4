import dataclasses
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Endless, Slider, Walk, same_tree, variant

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.networks.distributions import MultiCategorical
from worldwright.agents.targets import gae

QUICK = PPO(num_envs=16, rollout_steps=16, epochs=8, minibatches=1, hidden=(32,), learning_rate=0.01)


@pytest.fixture
def learn(tmp_path_factory):
    def train(env, steps=8000, **settings):
        agent = dataclasses.replace(QUICK, **settings)
        return ww.train(env, agent, steps, out=tmp_path_factory.mktemp("run"), eval_episodes=0, progress=False)

    return train


class HostedEndless(gymnasium.Env):
    observation_space, action_space = Endless.observation_space, Endless.action_space

    def __init__(self, limit_is_terminal):
        self.limit_is_terminal = limit_is_terminal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        over = self.count == 4
        return np.zeros(1, np.float32), 1.0, over and self.limit_is_terminal, over, {}


@pytest.mark.parametrize("hosted", [False, True])
@pytest.mark.parametrize("limit_is_terminal", [False, True])
def test_an_endless_task_is_worth_one_over_one_minus_gamma(learn, hosted, limit_is_terminal):
    compiled = variant(Endless, was_terminated=lambda self, state: state.done) if limit_is_terminal else Endless()
    run = learn(HostedEndless(limit_is_terminal) if hosted else compiled, 16_000, gamma=0.9)
    value = float(run.policy.value(np.zeros(1)))
    assert (value == pytest.approx(10, abs=0.1)) is not limit_is_terminal
    assert not limit_is_terminal or value < 4


def test_advantages_bootstrap_at_a_cut_and_stop_at_either_end():
    column = lambda *values: jnp.array(values)[:, None]  # noqa: E731
    terminated, truncated = column(False, False, False, True, False), column(False, True, False, False, False)
    found = gae(column(*[1.0] * 5), column(*[2.0] * 5), column(*[8.0] * 5), terminated, truncated, 0.5, 0.5)
    assert found.ravel().tolist() == [3 + 3 / 4, 3, 3 - 1 / 4, -1, 3]


class Bandit(ww.Env):
    """One step, in which the observation tells the best action. Subclasses say how."""

    def initial(self, key):
        return jax.random.randint(key, (), 0, 3)

    def transition(self, world, action, key):
        return world

    def terminal(self, world):
        return True


class Masked(Bandit):
    """The best of all actions is illegal, and taking it would stop the run."""

    observation_space = spaces.Dict(cue=spaces.Discrete(3), action_mask=spaces.MultiBinary(6))
    action_space = spaces.MultiDiscrete([4, 2], start=[10, 0])

    def observe(self, world):
        return {"cue": world, "action_mask": jnp.arange(6) != world + 1}

    def reward(self, world, action, next_world):
        earned = (action[0] - 10 == world) / 2 + (action[1] == world % 2) / 2
        return jnp.where(action[0] - 10 == world + 1, jnp.nan, earned)


class Pictured(Bandit):
    observation_space = spaces.Dict(image=spaces.Box(0, 255, (3, 32, 36), np.uint8), hum=spaces.Box(0, 1e4, (1,)))
    action_space = spaces.Discrete(3)

    def observe(self, world):
        stripe = 255 * (jnp.arange(36) // 12 == world)
        return {"image": jnp.broadcast_to(stripe, (3, 32, 36)), "hum": jnp.full(1, 5000.0)}

    def reward(self, world, action, next_world):
        return action == world


class FarFromUnitScale(Bandit):
    observation_space = spaces.Box(0.0, 1e4, (1,))
    action_space = spaces.Box(100.0, 500.0, (1, 1))

    def observe(self, world):
        return 9000.0 + world[None]

    def reward(self, world, action, next_world):
        return -1e4 * jnp.abs(action[0, 0] - 200 - 100 * world)


def test_masked_multi_discrete_actions_are_learned_and_never_illegal(learn):
    assert ww.evaluate(Masked(), learn(Masked()).policy, 30).mean_return == 1
    assert np.isfinite(ww.evaluate(Masked(), None, 30).mean_return)


def test_images_are_learned(learn):
    policy = learn(Pictured(), 1000, learning_rate=0.003).policy
    assert policy.weights.actor.torso.encoders
    assert [policy(Pictured().observe(jnp.array(cue))) for cue in range(3)] == [0, 1, 2]


def test_scales_far_from_one_need_no_tuning(learn):
    policy = learn(FarFromUnitScale(), 16_000).policy
    assert [policy([9000.0 + cue]).item() for cue in range(3)] == pytest.approx([200, 300, 400], abs=15)
    drawn = [policy.act([9000.0], None, jax.random.key(seed))[0] for seed in range(5)]
    assert all(action in FarFromUnitScale.action_space for action in drawn)
    assert len(np.unique(drawn)) == 5


@pytest.mark.parametrize("apart", [False, True])
def test_a_kl_limit_lowers_the_rate_until_updates_keep_to_it(learn, apart):
    rows = learn(Slider(), max_kl=0.001, anneal_learning_rate=False, separate_updates=apart).metrics
    assert rows[0]["kl"] > 0.004
    assert rows[-1]["rate_share"] < 0.7
    assert 0.0003 < np.mean([row["kl"] for row in rows[len(rows) // 2 :]]) < 0.002


class Recorder(HostedEndless):
    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, taken):
        super().__init__(False)
        self.taken = taken

    def step(self, action):
        self.taken(float(action[0]))
        return super().step(action)


def test_correlated_noise_keeps_its_spread(learn):
    taken = []
    settings = {"num_envs": 1, "rollout_steps": 3000, "epochs": 1, "noise_correlation": 0.8, "initial_log_std": 0}
    learn(lambda: Recorder(lambda action: taken.append(action)), 3000, **settings)
    noise = np.array(taken[-2500:])
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.8, abs=0.05)
    assert noise.std() == pytest.approx(1, abs=0.12)


def test_a_keyless_reset_with_its_own_state_trains(learn):
    episode = ww.rollout(Walk(), learn(Walk(), 3000).policy)
    assert (len(episode), episode.terminated) == (3, True)


@pytest.mark.parametrize("env", [Masked(), Slider()])
def test_the_first_probability_ratio_is_one(learn, env):
    assert all(abs(row["kl"]) < 1e-7 for row in learn(env, 600, epochs=1).metrics)


def test_a_state_with_no_legal_action_gives_no_nan():
    def loss(logits, mask):
        options = MultiCategorical.from_logits(logits, [3], mask)
        return options.entropy() + options.log_prob(options.mode())

    for mask in ([False] * 3, [False, True, False]):
        assert all(np.isfinite(x).all() for x in jax.value_and_grad(loss)(jnp.array([30.0, -5, 1]), np.array(mask)))


def test_a_users_own_network_trains_and_loads_with_like(learn):
    def build(key):
        return eqx.nn.MLP(1, 8, 8, 1, key=key)

    run = learn(Slider(), 600, network=build, minibatches=4)
    with pytest.raises(ValueError, match="like=network"):
        ww.load(run.path)
    assert same_tree(ww.load(run.path, like=build(jax.random.key(5))), run.policy)
    assert ww.load(run.path, like=build)([0.5]) == run.policy([0.5])
    with pytest.raises(ValueError, match=r"layers.0.bias` as float32\[8\], where float32\[4\]"):
        ww.load(run.path, like=eqx.nn.MLP(1, 8, 4, 1, key=jax.random.key(0)))
    with pytest.raises(ValueError, match=r"must map an input of shape \(1,\)"):
        learn(Slider(), network=eqx.nn.Linear(3, 8, key=jax.random.key(0)))


def test_the_queue_example_trains_and_repeats_exactly(learn):
    env = ww.make(Path(__file__).parents[2] / "examples" / "call_centre.py")
    first, second = (learn(env, 15_000, gamma=0.5) for _ in range(2))
    assert same_tree(first.policy, second.policy)
    assert first.metrics[1]["return"] < 0 < 200 < first.metrics[-1]["return"]
    assert first.policy([30.0, 0]) < first.policy([190.0, 10])


def test_what_an_agent_cannot_take_is_refused_before_compiling(tmp_path, compilations):
    with pytest.raises(ValueError, match=r"sac needs continuous actions .* finite bounds"):
        ww.train(variant(Slider, action_space=spaces.Box(-np.inf, np.inf, (1,))), "sac", out=tmp_path, check=False)
    assert compilations == []
    for settings, message in [
        ({"gamma": 1.5}, "gamma must be a number from 0 to 1, but is 1.5"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"hidden": 64}, "hidden must be a list"),
        ({"activation": "gelu"}, "'tanh' or 'relu'"),
        ({"anneal_clip": "no"}, "True or False"),
    ]:
        with pytest.raises(ValueError, match=message):
            PPO(**settings)
