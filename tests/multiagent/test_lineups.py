"""Playing and training with a policy, a function or an agent for each group."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import team_worlds
from team_worlds import Candles, Guess, Relay, downwind

import worldwright as ww
from worldwright.agents import DQN, PPO, QLearning
from worldwright.cli import main
from worldwright.runs.jobs import InlineExecutor

QUIET = {"progress": False, "check": False}
SMALL = PPO(num_envs=16, rollout_steps=8, epochs=2, minibatches=1, hidden=(16,), learning_rate=2e-2)


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    return ww.train(Guess, {"hunter": SMALL, "hare": downwind}, 4000, out=tmp_path_factory.mktemp("run"), **QUIET)


def weights(policy):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(policy)])


@pytest.mark.parametrize("make", [lambda f: f, jax.jit])
def test_each_group_has_its_own_returns_and_the_dead_earn_nothing(make):
    result = ww.evaluate(Candles, {"candle": None, "keeper": make(lambda obs: jnp.full(1, 0.5))}, 3)
    assert result.groups["candle"].agent_returns.tolist() == [[1, 2, 3]] * 3
    assert (result.groups["candle"].mean_return, result.groups["keeper"].mean_return, result.mean_return) == (2, 2, 2)
    assert result.to_dict()["groups"]["keeper"]["interval"] == [2, 2]


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_list_gives_each_agent_its_own_function(in_a_batch):
    env = ww.batch(Relay, 2, workers=0) if in_a_batch else Relay
    result = ww.evaluate(env, {"runner": [lambda obs: 0, lambda obs: 1], "coach": lambda obs: 2 * (obs[0] < 4)}, 2)
    assert result.groups["runner"].agent_returns.tolist() == [[0, 3]] * 2
    assert result.groups["coach"].returns.tolist() == [4, 4]


def test_a_function_may_read_the_environment_and_is_called_once_for_each_agent():
    calls = []
    lineup = {"runner": lambda obs: calls.append(obs) or 1, "coach": lambda env, obs: 2 * (env.time == 0)}
    assert ww.rollout(Relay, lineup, max_steps=2).rewards["coach"].tolist() == [[1], [0]]
    assert np.array(calls).tolist() == [[0], [0], [1], [1]]


def test_an_agent_learns_to_beat_a_frozen_function(hunted):
    assert hunted.group_scores == {"hunter": 1}
    assert hunted.evaluation.groups["hare"].mean_return == -1
    assert hunted.metrics[-1]["return/hunter"] == -hunted.metrics[-1]["return/hare"] > 0.8
    assert "hunter: Mean return 1.00" in hunted.report.read_text("utf-8")


def test_a_policy_plays_alike_whole_and_in_parts_and_stays_greedy_beside_chance(hunted):
    whole, parts = (ww.evaluate(Guess, policy, 30, sample=True) for policy in (hunted.policy, {**hunted.policy}))
    assert whole.groups["hunter"].returns.tolist() == parts.groups["hunter"].returns.tolist()
    actions = ww.rollout(Guess, {"hunter": hunted.policy, "hare": None}, seed=3)
    assert actions.actions["hunter"][0, 0] == downwind(actions.observations["hunter"][0, 0])


def test_loading_runs_no_function_but_commands_and_resuming_open_it_again(hunted, tmp_path, capsys):
    hunted.policy.save(tmp_path / "policy")
    assert b"team_worlds" not in (tmp_path / "policy").read_bytes().replace(b'"env": null', b"")
    for policy in (ww.load(hunted.path), ww.load(tmp_path / "policy")):
        with pytest.raises(ww.WorldwrightError, match=r"'hare' was played by the function .*downwind"):
            ww.evaluate(Guess, policy, 2)
        assert ww.evaluate(Guess, {**policy, "hare": downwind}, 5).groups["hunter"].mean_return == 1
    assert main(["eval", str(hunted.path), "--episodes", "20"]) == 0
    assert "Mean return of hunter 1.00" in capsys.readouterr().out
    assert ww.train(None, steps=4200, out=hunted.path, resume=True, **QUIET).group_scores == {"hunter": 1}


def test_a_frozen_policy_keeps_its_weights_and_is_stored_with_the_run(hunted, tmp_path):
    agents = {"hunter": hunted.policy, "hare": QLearning(num_envs=8, rollout_steps=16)}
    run = ww.train(Guess, agents, 1500, out=tmp_path, **QUIET)
    assert run.group_scores == {"hare": 1}
    loaded = ww.load(tmp_path)
    np.testing.assert_array_equal(weights(loaded["hunter"]), weights(hunted.policy["hunter"]))
    loaded["hunter"].save(tmp_path / "hunter")
    assert ww.load(tmp_path / "hunter")(0) == 1
    with pytest.raises(ww.WorldwrightError, match="cannot be resumed"):
        ww.train(Guess, agents | {"hunter": downwind}, 3000, out=tmp_path, resume=True, **QUIET)


def test_a_callback_freezes_and_releases_a_group_and_a_resumed_run_remembers(tmp_path):
    agents, seen = {"runner": DQN(warm_up=0, hidden=(8,), buffer_size=999, batch_size=8), "coach": SMALL}, []

    def phases(record):
        seen.append(({g: weights(record.policy[g]) for g in agents}, record.frozen, set(record.metrics)))
        if record.steps in (128, 512):
            record.freeze("runner" if record.steps == 128 else "coach")
            record.release("coach" if record.steps == 128 else "runner")
        with pytest.raises(ww.WorldwrightError, match="The groups: runner, coach"):
            record.freeze("trainer")

    options = {"out": tmp_path, "callback": phases, "eval_episodes": 0, "workers": 0, **QUIET}
    ww.train(Relay, agents, 256, **options)
    ww.train(Relay, agents, 768, resume=True, **options)
    moved = [[(now[g] != then[g]).any() for g in agents] for (then, *_), (now, *_) in itertools.pairwise(seen)]
    assert moved == [[False, True]] * 3 + [[True, False]] * 2
    assert [frozen for _, frozen, _ in seen] == [set(), *[{"runner"}] * 3, *[{"coach"}] * 2]
    assert {"return/coach", "return/runner"} <= seen[-1][2]
    assert "entropy/coach" not in seen[-1][2]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"hunter": "ppo", "hair": "ppo"}, "no group 'hair'. Did you mean 'hare'"),
        ({"hunter": "ppo"}, "No agent is given for the group 'hare'"),
        ({"hunter": "sac", "hare": "ppo"}, "'hunter': sac needs continuous"),
        ("sac", "'hunter': sac needs continuous"),
        ({"hunter": "pop", "hare": "ppo"}, "'hunter': There is no agent 'pop'"),
        ({"hunter": PPO, "hare": "ppo"}, r"such as PPO\(\)"),
        ({"hunter": "random", "hare": downwind}, "nothing would learn"),
        ({"hunter": "ppo", "hare": lambda env, obs: 0}, "observation alone"),
        ({"hunter": "ppo", "hare": lambda obs: 7}, "is 7, which is not in Discrete"),
    ],
)
def test_what_does_not_fit_is_refused_before_compiling_with_the_groups(agent, message, tmp_path, compilations):
    ww.evaluate(Guess, {"hunter": downwind, "hare": downwind}, 1)
    compilations.clear()
    with pytest.raises(ww.WorldwrightError, match=message) as refusal:
        ww.train(Guess, agent, out=tmp_path / "run", **QUIET)
    assert "The groups: hunter, hare." in str(refusal.value)
    assert not [name for name in compilations if "collect" in name]
    assert not (tmp_path / "run").exists()


def test_other_slips_with_groups_are_named(hunted, tmp_path):
    for call, message in [
        (lambda: ww.train("CartPole-v1", {"a": "ppo"}, out=tmp_path), "one agent and no groups"),
        (lambda: ww.train(Guess, {"hunter": PPO(num_envs=3), "hare": PPO(num_envs=5)}), "same num_envs"),
        (lambda: ww.train(Candles, {"candle": hunted.policy["hunter"], "keeper": "ppo"}), "'candle': The policy was"),
        (lambda: ww.evaluate(Guess, {"hunter": None}), "No policy is given for the group 'hare'"),
        (lambda: ww.evaluate(Candles, {"candle": [None], "keeper": None}), "1 policies, but there are 3"),
        (lambda: hunted.policy["fox"], "The groups: hunter, hare"),
    ]:
        with pytest.raises(ww.WorldwrightError, match=message):
            call()


def test_a_sweep_takes_agents_by_group_and_ranks_on_those_that_learn(tmp_path, monkeypatch):
    monkeypatch.setattr("worldwright.runs.sweeps.sweep.ProcessExecutor", lambda count: InlineExecutor())
    worlds = team_worlds.__file__
    (tmp_path / "rules.py").write_text("def stay(obs):\n    return 0\n")
    agents = '[{hunter = "q-learning", hare = "rules.py:stay"}]'
    lines = [f"envs = [{json.dumps(worlds + ':Guess')}]", f"agents = {agents}", "seeds = 1", "steps = 3000"]
    (tmp_path / "sweep.toml").write_text("\n".join([*lines, "[settings.q-learning]", "gamma = 0.5"]))
    assert main(["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "out"), "--parallel", "1"]) == 0
    ((best,),) = json.loads((tmp_path / "out/sweep.json").read_text())["rankings"].values()
    assert (best["agent"], best["iqm"]) == ("hunter=q-learning,hare=rules.py:stay", 1)
