"""Which agent takes which environment, and what is refused before anything compiles."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from probe_worlds import Reach
from trait_worlds import BothWays, Nim

import worldwright as ww
from worldwright.agents import DQN, PPO, QLearning, Rainbow, TileCoding
from worldwright.cli import main
from worldwright.sources.requirements import choose_agent
from worldwright.sources.source import resolve

TABULAR, VALUE, CRITIC = ["q-learning", "sarsa", "monte-carlo"], ["dqn", "rainbow"], ["ddpg", "td3", "sac"]
ALL = [*TABULAR, "tile-coding", *VALUE, "ppo", *CRITIC]
STATES = {
    "index": spaces.Discrete(5),
    "tuple": spaces.Tuple([spaces.Discrete(5), spaces.MultiBinary(2)]),
    "vector": spaces.Box(-1, 1, (2,)),
    "matrix": spaces.Box(-1, 1, (2, 2)),
}
ACTIONS = {
    "one": spaces.Discrete(3),
    "several": spaces.MultiDiscrete([2, 2]),
    "bounded": spaces.Box(-1, 1, (2,)),
    "unbounded": spaces.Box(-1, np.inf, (2,)),
}


class Blank(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("states", STATES)
def test_every_mismatch_names_the_missing_trait_and_the_agents_that_fit(states, actions, compilations, tmp_path):
    tables = {"index": TABULAR, "tuple": TABULAR, "vector": ["tile-coding"], "matrix": []}[states]
    fitting = {
        "one": [*tables, *VALUE, "ppo", "muzero"],
        "several": ["ppo"],
        "bounded": ["ppo", *CRITIC],
        "unbounded": ["ppo"],
    }[actions]
    for name in [name for name in ALL if name not in fitting]:
        with pytest.raises(ww.WorldwrightError) as caught:
            ww.train(Blank(STATES[states], ACTIONS[actions]), name, workers=0)
        message = str(caught.value)
        assert message.startswith(f"{name} needs")
        assert f"fit it: {', '.join(fitting)}." in message
        assert ("DiscreteStateEnv" in message) == (name in TABULAR and name not in tables)
        assert ("ContinuousStateEnv" in message) == (name == "tile-coding" and name not in tables)
        assert ("DiscreteActionEnv" in message) == (name not in ["ppo", *CRITIC] and actions != "one")
        assert ("finite bounds" in message) == (name in ["ppo", *CRITIC])
    assert not compilations
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ALL)
def test_no_agent_here_takes_turns(name):
    with pytest.raises(ww.WorldwrightError, match="without turns"):
        ww.train(Nim, name, workers=0)


@pytest.mark.parametrize(
    ("space", "agent", "message"),
    [
        (spaces.Box(np.float32([0, 0]), np.float32([1, np.inf])), TileCoding(), r"unbounded in \[1\].*low and high"),
        (spaces.Box(-3.4e38, 3.4e38, (1,)), TileCoding(), "unbounded"),
        (STATES["vector"], TileCoding(low=(0,)), "low has 1 numbers"),
        (STATES["vector"], TileCoding(low=(0, 2)), "high below low"),
        (spaces.Box(0, 1, (20,)), TileCoding(), "lower `tiles`"),
        (spaces.MultiDiscrete([1000] * 4), QLearning(), "1,000,000,000,000 states.*GiB"),
        (spaces.Box(0, 255, (84, 84), np.uint8), QLearning(), r"over 10\^18 states"),
        (spaces.Box(0, 255, (84, 84, 4), np.uint8), DQN(buffer_size=10**9), "GiB.*Lower buffer_size"),
    ],
)
def test_what_is_unbounded_or_too_large_is_refused(space, agent, message, compilations):
    with pytest.raises(ww.WorldwrightError, match=message):
        ww.train(Blank(space, ACTIONS["one"]), agent, compile=False)
    assert not compilations


def test_settings_that_contradict_one_another():
    with pytest.raises(ww.WorldwrightError, match="v_min must be below"):
        Rainbow(v_min=1, v_max=1)
    with pytest.raises(ww.WorldwrightError, match="multiple of sequence_steps"):
        PPO(recurrent=True, rollout_steps=50, sequence_steps=32)


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ("Taxi-v4", "q-learning"),
        (Blank(spaces.Discrete(10**6), ACTIONS["one"]), "ppo"),
        ("CartPole-v1", "ppo"),
        ("Pendulum-v1", "ppo"),
        (Reach(), "sac"),
    ],
)
def test_the_choice_of_agent(env, name):
    assert choose_agent(resolve(env).spec)[0] == name


def test_the_chosen_agent_is_named(capsys):
    run = ww.train("GridWorld-v0", steps=100_000, eval_episodes=0)
    assert "Using q-learning, since" in capsys.readouterr().err
    assert json.loads((run.path / "run.json").read_text())["settings"] == QLearning().settings()
    assert run.policy.value(23) == pytest.approx(10, abs=0.01)


def test_a_class_with_both_views_gives_tables_its_index():
    run = ww.train(BothWays, QLearning(num_envs=4, rollout_steps=64), 8000, eval_episodes=2, progress=False)
    assert run.evaluation.mean_return == ww.evaluate(BothWays(), ww.load(run.path), 2).mean_return == 3
    with pytest.raises(ww.WorldwrightError, match="fit it: q-learning, sarsa, monte-carlo, dqn"):
        ww.train(BothWays, "sac")


def test_seeds_train_together_as_they_would_alone_and_resume(tmp_path, capsys):
    command = ["train", "GridWorld-v0", "--steps", "5e4", "--eval-episodes", "0"]
    assert main([*command, "--seeds", "3", "--seed", "4", "--out", "many", "--epsilon", "1"]) == 0
    assert "Using q-learning" in capsys.readouterr().err
    assert main([*command, "--seed", "5", "--out", "one"]) == 0
    tables = [ww.load(path).table for path in ("one", "many/seed-5", "many/seed-6")]
    assert np.array_equal(tables[0], tables[1])
    assert not np.array_equal(tables[0], tables[2])
    with Image.open("many/seeds.png") as picture:
        assert len(picture.getcolors(10**6)) > 50
    assert main([*command, "--seeds", "3", "--out", "many"]) == 2
    assert main(["train", "--out", "many", "--resume", "--steps", "1e5", "--eval-episodes", "2"]) == 0
    summary = json.loads((tmp_path / "many" / "seeds.json").read_text())
    assert (summary["seeds"], summary["mean_returns"]) == ([4, 5, 6], [3, 3, 3])
    assert main([*command, "--seeds", "0"]) == 2
