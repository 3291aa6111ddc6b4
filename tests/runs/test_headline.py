"""The figure that a run ends with, the policy that it keeps, and what a warm start takes over."""

import json

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Slider, same_tree

import worldwright as ww
from worldwright.agents import PPO, QLearning, Rainbow
from worldwright.cli import main
from worldwright.runs.store.folder import RunFolder

TABLE = QLearning(num_envs=4, rollout_steps=8, anneal_learning_rate=False, final_epsilon=1.0)
QUIET = {"progress": False, "check": False}


class Lever(ww.Env):
    observation_space, action_space, max_steps = spaces.Discrete(2), spaces.Discrete(2), 1

    def __init__(self, sign=1.0):
        self.sign = sign

    def initial(self, key):
        return jnp.int32(0)

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return world

    def reward(self, world, action, after):
        return self.sign * (2 * action - 1)

    def terminal(self, world):
        return True


class Corridor(Lever):
    """Example 13.1 of Sutton and Barto: the states look alike, and no greedy policy gets through."""

    observation_space, max_steps = spaces.Box(-1.0, 1.0, (1,)), 200

    def transition(self, world, action, key):
        return jnp.maximum(0, world + jnp.where(world == 1, -1, 1) * (2 * action - 1))

    def observe(self, world):
        return jnp.zeros(1)

    def reward(self, world, action, after):
        return -1.0

    def terminal(self, world):
        return world == 3


def collapse(record):
    if record.steps == 320:
        record.update_env(sign=-1.0)


@pytest.mark.parametrize("eval_env", [None, Lever()])
def test_the_best_policy_outlasts_a_collapse(eval_env, tmp_path, capsys):
    run = ww.train(Lever(), TABLE, 640, out=tmp_path, eval_env=eval_env, eval_episodes=4, callback=collapse, **QUIET)
    scores = [row["eval/return"] for row in run.metrics if "eval/return" in row]
    assert (max(scores), scores[-1], run.evaluation.mean_return) == (1, -1, 1)
    (best,), last = (tmp_path / "best").iterdir(), max((tmp_path / "checkpoints").iterdir())
    assert [run.policy(0), ww.load(tmp_path)(0), ww.load(best)(0)] == [1, 1, 1]
    assert [ww.load(tmp_path, checkpoint="last")(0), ww.load(last)(0)] == [0, 0]
    assert "from step 320, which evaluated better" in run.report.read_text("utf-8")
    assert main(["eval", str(tmp_path), "--checkpoint", "last", "--json", "--episodes", "4"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == -1
    unevaluated = ww.train(Lever(), TABLE, 672, out=tmp_path, resume=True, eval_env=eval_env, eval_episodes=0, **QUIET)
    assert unevaluated.policy(0) == ww.load(tmp_path)(0) == 0


class Endless(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)
    length, steps_taken = None, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.luck = 0, self.np_random.random()
        return 0, {}

    def step(self, action):
        self.steps += 1
        Endless.steps_taken += 1
        return 0, self.luck, self.steps == self.length, False, {}


class Brief(Endless):
    length = 10


def test_evaluating_takes_a_small_share_and_the_result_is_from_other_episodes(tmp_path):
    Endless.steps_taken = 0
    run = ww.train(Brief, TABLE, 1600, out=tmp_path, eval_episodes=4, workers=0, **QUIET)
    (chosen,) = {row["eval/return"] for row in run.metrics if "eval/return" in row}
    assert chosen != run.evaluation.mean_return
    assert 1600 + 4 * 40 < Endless.steps_taken < 1.3 * 1600


def test_with_no_step_limit_the_evaluation_is_in_proportion_and_says_where_it_cut(tmp_path, capsys):
    run = ww.train(Endless, TABLE, 320, out=tmp_path, workers=0, check=False)
    assert set(run.evaluation.lengths) == {160}
    said = "20 of the 20 episodes had not ended after 160 steps"
    assert (said in capsys.readouterr().err, said in run.report.read_text("utf-8")) == (True, True)


def test_sampling_is_reported_where_it_does_clearly_better(tmp_path, capsys):
    agent = PPO(num_envs=8, rollout_steps=32, epochs=1, minibatches=1, hidden=(4,))
    run = ww.train(Corridor(), agent, 1024, out=tmp_path, check=False)
    assert (run.evaluation.mean_return, run.sampled_evaluation.mean_return > -30) == (-200, True)
    assert "With sampled actions it earns" in capsys.readouterr().err
    assert main(["eval", str(tmp_path), "--episodes", "20", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sampled"]["mean_return"] == run.sampled_evaluation.mean_return


def test_a_warm_start_takes_the_settings_that_give_the_weights_their_meaning(tmp_path):
    agent = PPO(num_envs=4, rollout_steps=8, minibatches=1, hidden=(8,), activation="relu", learning_rate=0.0)
    options = {"steps": 1, "eval_episodes": 0} | QUIET
    first = ww.train(Slider(), agent, out=tmp_path / "first", **options)
    for name, init in (("policy", first.policy), ("folder", first.path), ("loaded", ww.load(first.path))):
        run = ww.train(Slider(), out=tmp_path / name, init=init, seed=1, **options)
        assert RunFolder(run.path).description().settings == RunFolder(first.path).description().settings
        assert same_tree(run.policy.weights, first.policy.weights)
    with pytest.raises(ValueError, match=r"trained with activation = 'relu'.*under 'tanh'"):
        ww.train(Slider(), PPO(activation="tanh"), out=tmp_path / "other", init=first.policy, **options)


def test_a_warm_start_refuses_another_support(tmp_path):
    from worldwright.agents.groups import new_policy
    from worldwright.runs.labels import labelled
    from worldwright.sources.source import resolve

    agent = Rainbow(v_min=0.0, v_max=500.0)
    init = labelled(new_policy(agent, resolve("CartPole-v1").spec, 0), agent)
    with pytest.raises(ValueError, match=r"trained with v_max = 500"):
        ww.train("CartPole-v1", Rainbow(v_min=0.0), 1, out=tmp_path, init=init, **QUIET)
    assert np.isfinite(init.value(np.zeros(4, np.float32)))
