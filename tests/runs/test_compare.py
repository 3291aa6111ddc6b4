"""Intervals, comparisons on the same episodes, backtests and saved policies."""

import json
import random
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Slider, same_tree

import worldwright as ww
from worldwright.agents import PPO
from worldwright.cli import main
from worldwright.playing.intervals import mean_interval

HOSTILE = "<script>alert(1)</script> & $x$"
TINY = PPO(num_envs=4, rollout_steps=8, epochs=1, minibatches=1, hidden=(8,), activation="relu")


class Market(ww.Env):
    """Each of two steps pays the episode's luck, which is 0 on average, and `action` with a little noise."""

    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), 2

    def initial(self, key, luck=None):
        return jnp.array([10 * jax.random.normal(key) if luck is None else luck, 0.0])

    def transition(self, world, action, key):
        return world.at[1].set(action * (1 + jax.random.normal(key)))

    def observe(self, world):
        return world[:1]

    def reward(self, world, action, after):
        return after.sum()

    def info(self, world, action, after):
        return {"reward": {"luck": after[0], "skill": after[1]}}


class PlainMarket(gymnasium.Env):
    observation_space, action_space = Market.observation_space, Market.action_space

    def __init__(self, chance="own"):
        self.chance = chance

    def draw(self):
        return {"own": self.np_random, "global": random, "none": random.SystemRandom()}[self.chance].uniform(-9, 9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.chance == "global":
            random.seed(seed)
        self.steps, self.luck = 0, (options or {}).get("luck")
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        luck = self.draw() if self.luck is None else self.luck
        return (
            np.zeros(1, np.float32),
            luck + action,
            self.steps == 2,
            False,
            {"reward": {"luck": luck, "skill": action}},
        )


IDLE, BUSY = jax.jit(lambda obs: 0), jax.jit(lambda obs: 1)


def test_intervals_cover_a_known_mean_and_pairing_narrows_them():
    both = ww.compare(Market(), {"busy": BUSY, "idle": IDLE}, episodes=20 * 2000)
    busy, idle = (both[name].returns.reshape(2000, 20) for name in ("busy", "idle"))
    single, paired = (np.array([mean_interval(row) for row in rows]) for rows in (busy, busy - idle))
    for intervals in (single, paired):
        assert 0.93 < ((intervals[:, 0] < 2) & (intervals[:, 1] > 2)).mean() < 0.98
    assert np.diff(paired).mean() < np.diff(single).mean() / 10
    mean, low, high = both.difference("busy", "idle")
    assert (both.paired, low < 2 < high, high - low < 0.1, mean) == (
        True,
        True,
        True,
        pytest.approx((busy - idle).mean()),
    )
    assert both["busy"].interval == mean_interval(busy.ravel())
    assert "busy is better than idle" in str(both)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [(lambda rng, n: rng.exponential(size=n), 1.0), (lambda rng, n: 1.0 * (rng.random(n) < 0.9), 0.9)],
)
def test_intervals_cover_the_mean_of_skewed_returns(draw, mean):
    intervals = np.array([mean_interval(row) for row in draw(np.random.default_rng(0), (2000, 50))])
    assert 0.94 < ((intervals[:, 0] <= mean) & (intervals[:, 1] >= mean)).mean() < 0.995


@pytest.mark.parametrize("chance", ["own", "global"])
def test_python_environments_and_functions_meet_the_same_luck(chance):
    both = ww.compare(PlainMarket(chance), {"busy": BUSY, "idle": lambda env, obs: 0 * env.steps}, episodes=8)
    assert (both.paired, both.difference("busy", "idle")) == (True, pytest.approx((2, 2, 2)))


def test_a_comparison_says_when_it_is_not_paired():
    with pytest.warns(UserWarning, match="not paired"):
        both = ww.compare(PlainMarket("none"), {"one": IDLE, "other": IDLE}, episodes=8)
    assert (both.paired, "not paired" in str(both), "not paired" in both._repr_html_()) == (False, True, True)


@pytest.mark.parametrize("env", [Market(), PlainMarket()])
def test_a_backtest_plays_each_option_in_order(env):
    options = [{"luck": 3.0}, {"luck": -1.0}, {"luck": 0.5}]
    assert ww.evaluate(env, IDLE, options=options).returns.tolist() == [6, -2, 1]
    assert ww.rollout(env, IDLE, options=options[1]).total_reward == -2
    with pytest.raises(ValueError, match="a dict for each episode"):
        ww.evaluate(env, IDLE, options=options[0])


@pytest.mark.parametrize("env", [Market(), PlainMarket()])
@pytest.mark.parametrize("policy", [BUSY, lambda obs: 1])
def test_reward_terms_are_summed_over_the_episode(env, policy):
    result = ww.evaluate(env, policy, 4)
    assert result.info_sums["reward/luck"] + result.info_sums["reward/skill"] == pytest.approx(
        result.mean_return, abs=1e-4
    )
    assert result.terminated.tolist() == [isinstance(env, PlainMarket)] * 4


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ww.train(Slider(max_steps=5), TINY, 32, out=tmp_path_factory.mktemp("run"), eval_episodes=0, progress=False)


def test_a_policy_that_does_not_fit_is_refused_by_name(run):
    with pytest.raises(ValueError, match=r"With the policy 'trained': The policy was made for"):
        ww.compare(Market(), {"idle": IDLE, "trained": run})
    with pytest.raises(ValueError, match=r"With the policy 'wild': .*not in Discrete"):
        ww.compare(PlainMarket(), {"idle": IDLE, "wild": lambda obs: 7}, 2)


def test_the_command_compares_runs_files_and_functions(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rule.py").write_text("def home(obs):\n    return -obs.clip(-1, 1)\n")
    run.policy.save("saved.safetensors")
    policies = [f"run={run.path}", "saved.safetensors", f"{HOSTILE}=rule.py:home", "random"]
    assert (
        main(["compare", *policies, "--episodes", "4", "--env-args", '{"max_steps": 3}', "--json", "--out", "c.html"])
        == 0
    )
    results = json.loads(capsys.readouterr().out)["results"]
    assert (results["run"] == results["saved.safetensors"], results[HOSTILE]["mean_length"] <= 3) == (True, True)
    assert ("<script" in Path("c.html").read_text(), "&lt;script" in Path("c.html").read_text()) == (False, True)
    assert (main(["compare", "random", "rule.py:home"]), "--env" in capsys.readouterr().err) == (2, True)


def test_a_saved_policy_opens_alone_and_a_damaged_one_is_refused(run, tmp_path):
    run.policy.save(file := tmp_path / "policy.safetensors")
    ww.load(file).save(again := tmp_path / "new" / "again")
    assert (same_tree(ww.load(again), run.policy), ww.load(again)([0.4])) == (True, run.policy([0.4]))
    data = file.read_bytes()
    assert b"worlds.py" not in data
    for damaged in (data[:-1] + bytes([data[-1] ^ 1]), data.replace(b"relu", b"tanh"), data[:99], b"", b"text"):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"policy.safetensors.* damaged"):
            ww.load(file)


def test_a_policy_takes_a_batch_of_observations(run):
    batch = np.linspace(-1, 1, 5)[:, None]
    assert run.policy(batch) == pytest.approx(np.array([run.policy(obs) for obs in batch]), abs=1e-6)
    assert len(np.unique(run.policy.act(0 * batch, None, jax.random.key(0))[0])) > 2
    with pytest.raises(ValueError, match=r"shape \(5, 2\)"):
        run.policy(np.zeros((5, 2)))
