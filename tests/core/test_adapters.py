"""A style of environment is one adapter, and nothing else need know of it."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import worldwright as ww
from worldwright.cli import main
from worldwright.sources.adapters import ADAPTERS
from worldwright.sources.adapters.base import Adapter
from worldwright.sources.source import resolve


@pytest.fixture
def coroutine_style():
    """Episodes written as generators. The classes are local, so that they travel to workers by value."""

    class Guess:
        signs, answers = 3, 3

        def episode(self, rng):
            sign, reward = 1, 0.0
            while sign:
                reward = float((yield sign, reward) == sign)
                sign = int(rng.integers(self.signs))
            return sign, reward

    class AsGymnasium(gymnasium.Env):
        def __init__(self, story):
            self.story = story
            self.observation_space, self.action_space = spaces.Discrete(story.signs), spaces.Discrete(story.answers)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.running = self.story.episode(self.np_random)
            return next(self.running)[0], {}

        def step(self, action):
            try:
                return *self.running.send(action), False, False, {}
            except StopIteration as end:
                return *end.value, True, False, {}

    class Coroutines(Adapter):
        def recognises(self, env):
            return hasattr(env, "episode")

        def adapt(self, env):
            return AsGymnasium(env)

    with pytest.raises(ww.WorldwrightError, match="is not an environment"):
        ww.batch(Guess, 2)
    ADAPTERS.append(Coroutines())
    yield Guess
    ADAPTERS.pop()


def test_a_new_style_is_checked_batched_trained_and_exported(coroutine_style, tmp_path):
    report = ww.check(coroutine_style, effort=0.05)
    assert (report.ok, "q-learning" in report.agents) == (True, True), report

    envs = ww.batch(coroutine_style(), 2, workers=1)
    obs, state = envs.reset(jax.random.key(0))
    assert envs.step(state, np.asarray(obs))[1].reward.tolist() == [1, 1]
    envs.close()

    run = ww.train(coroutine_style, steps=4000, out=tmp_path, workers=0, progress=False, eval_episodes=4)
    assert run.evaluation.returns.tolist() == run.evaluation.lengths.tolist()
    assert (tmp_path / "episode.gif").exists()

    check_env(ww.to_gymnasium(coroutine_style), skip_render_check=True)
    vector = ww.to_gymnasium_vector(coroutine_style, 3)
    assert vector.step(vector.reset(seed=0)[0])[1].tolist() == [1, 1, 1]


def test_a_source_builds_once_to_describe_and_closes_what_it_built():
    made = []

    def build():
        made.append(env := gymnasium.make("FrozenLake-v1"))
        env.close = lambda: made.append("closed")
        return env

    source = resolve(build)
    assert made == []
    assert (source.spec.stateful, source.spec.step_limit, source.name) == (True, 100, "FrozenLakeEnv")
    assert made[1:] == ["closed"]


def test_our_own_classes_are_stored_under_their_public_names(tmp_path):
    from worldwright.multiagent import GridWorld
    from worldwright.runs.store.folder import RunFolder

    assert resolve(GridWorld, {"n_agents": 2}).recipe == ("worldwright.multiagent:GridWorld", {"n_agents": 2})
    stored = json.loads((Path(__file__).parents[1] / "released/format-1/run/run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(stored | {"env": "worldwright.envs.soft._locomotion:WalkerV0"}))
    assert RunFolder(tmp_path).description().env == "worldwright.envs.soft:WalkerV0"


def test_a_worker_needs_no_jax():
    code = (
        "import sys; from worldwright.batching.hosted._workers import Shard; "
        "from worldwright.sources.source import resolve; "
        "Shard([resolve('gym:Taxi-v4').factory()], 0).probe(states=False); print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_help_shows_the_named_agents_settings_and_anothers_flag_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--agent", "sac", "--help"])
    shown = capsys.readouterr().out
    assert ("--hindsight" in shown, "--gae-lambda" in shown) == (True, False)
    assert main(["train", "--gae-lambda", "0.9", "FrozenLake-v1"]) == 2
    assert "q-learning has no setting 'gae_lambda'" in capsys.readouterr().err
