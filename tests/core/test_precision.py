"""No integer wraps round, and no change is lost to float32: the number is kept, or it is refused by name."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import PPO, SAC
from worldwright.agents.groups import new_policy

QUIETLY = {"progress": False, "check": False, "eval_episodes": 0, "workers": 0}
SMALL = PPO(num_envs=2, rollout_steps=32, epochs=1, minibatches=1, hidden=(4,), initial_log_std=2)


class Counter(ww.Env):
    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), 50

    def __init__(self, start, change):
        self.start, self.change = start, change

    def initial(self, key):
        return {"other": jnp.zeros(3), "total": self.start()}

    def transition(self, world, action, key):
        return world | {"total": self.change(world["total"])}

    def observe(self, world):
        return world["other"][:1]

    def reward(self, world, action, next_world):
        return jnp.sum(next_world["total"] - world["total"])


@pytest.mark.parametrize(
    ("start", "change", "problem"),
    [
        (lambda: np.array([3_000_000_000]), lambda x: x, "does not fit"),
        (lambda: 3_000_000_000, lambda x: x, "does not fit"),
        (lambda: 0, lambda x: x + 100_000_000, "wrap round within an episode"),
        (lambda: np.float64(1.7e9), lambda x: x + 60.0, r"1.7e\+09 and changes by about 60"),
        (lambda: jnp.array([0.0, 1e6]), lambda x: x.at[1].add(0.03), "changes by about 0.03"),
    ],
)
def test_a_state_that_cannot_be_held_is_refused_by_name(start, change, problem):
    for entry in (ww.evaluate, ww.rollout, ww.to_gymnasium):
        with pytest.raises(ww.WorldwrightError, match=rf"\['total'\].*{problem}.*jax_enable_x64"):
            entry(Counter(start, change))


@pytest.mark.parametrize(
    ("start", "change", "total"),
    [
        (lambda: np.float64(7.2e10), lambda x: x, 0),
        (lambda: 1e6, lambda x: x + 100, 5000),
        (lambda: 2.0**24, lambda x: x / 2 + 1, -(2**24) + 2),
        (lambda: 0, lambda x: x + 1_000_000, 50_000_000),
    ],
)
def test_large_numbers_that_can_be_held_just_work(start, change, total):
    assert ww.evaluate(Counter(start, change), episodes=1).mean_return == pytest.approx(total, abs=2)


def test_64_bits_keep_the_clock():
    with jax.enable_x64():
        assert ww.evaluate(Counter(lambda: 1.7e9, lambda x: x + 60.0), episodes=1).mean_return == 3000


def test_times_that_are_observed_are_refused_and_an_unread_table_is_not():
    class Timed(Counter):
        times = 1.7e9 + 60.0 * np.arange(50)

    class Reading(Timed):
        def observe(self, world):
            return jnp.asarray(self.times)[world["total"]][None]

    class Adding(Timed):
        def observe(self, world):
            return 1.7e9 + world["total"][None]

    with pytest.raises(ww.WorldwrightError, match=r"Entry 0 of Adding's observation.*differ by about 1\."):
        ww.batch(Adding(int, lambda x: x + 1), 1)
    assert ww.evaluate(Timed(int, lambda x: x + 1), episodes=1).mean_return == 50
    with pytest.raises(ww.WorldwrightError, match=r"Reading\.times.*differ by about 60"):
        ww.batch(Reading(int, lambda x: x + 1), 1)


class Shown(gymnasium.Env):
    """It shows `feature(time)`, and refuses an action that is not in its space."""

    def __init__(self, feature, dtype, action_space=None):
        self.feature, self.action_space = feature, action_space or spaces.Discrete(2)
        self.observation_space, self.actions = spaces.Box(0, 2**50, (2,), dtype), []

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        assert np.asarray(action).dtype == self.action_space.dtype
        self.time += 1
        return self._observe(), 0.0, False, self.time == 10, {}

    def _observe(self):
        return np.array([1, self.feature(self.time)], self.observation_space.dtype)


def test_large_integers_reach_the_network_by_their_value():
    env = Shown(lambda time: 3_000_000_000 * (1 + time % 2), np.int64)
    assert ww.batch(env, 1).reset(jax.random.key(0))[0][0, 1] == 3e9
    policy = ww.load(ww.train(env, SMALL, 1, **QUIETLY).path)
    assert policy.observation_stats.mean[1] == pytest.approx(4.5e9)
    assert policy.value(np.array([1, 6_000_000_000])) != policy.value(np.array([1, 6_000_000_000 - 2**32]))


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_feature_whose_changes_would_be_lost_is_refused_and_a_constant_is_not(dtype):
    clock = Shown(lambda time: 1_700_000_000 + time, dtype)
    for entry in (lambda: ww.batch(clock, 1), lambda: ww.train(clock, SMALL, 1, **QUIETLY)):
        with pytest.raises(ww.WorldwrightError, match=r"Entry 1 of Shown's observation is about 1\.7e\+09.*Subtract"):
            entry()
    seen = []
    ww.evaluate(clock, lambda obs: seen.append(obs[1]) or 0, 1)
    assert seen == list(range(1_700_000_000, 1_700_000_010))
    assert ww.batch(Shown(lambda time: 7.2e10, dtype), 1).reset(jax.random.key(0))[0][0, 1] == pytest.approx(7.2e10)


@pytest.mark.parametrize("agent", [SMALL, SAC(hidden=(4,), warm_up=10**6, buffer_size=64)], ids=["ppo", "sac"])
def test_actions_lie_inside_a_space_whose_bounds_float32_cannot_hold(agent):
    space = spaces.Box(np.array([-0.1, 0.3, 1 / 3]), np.array([0.1, 0.7, 1 / 3]), dtype=np.float64)
    env = Shown(int, np.float32, space)
    ww.train(env, agent, 1, **QUIETLY)
    envs = ww.batch(env, 1)
    extreme = jax.tree.map(lambda x: x + 9, new_policy(agent, envs.spec, 0))
    for policy in (None, extreme, lambda obs: space.high, lambda obs: space.low):
        assert ww.evaluate(envs, policy, 1).mean_length == len(ww.rollout(env, policy)) == 10
