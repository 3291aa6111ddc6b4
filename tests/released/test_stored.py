"""What a release stored opens in every later one. Never write the files in format-1 again: add a migration."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from worlds import same_tree

import worldwright as ww
from worldwright.agents.agent import make_agent
from worldwright.agents.groups import for_task
from worldwright.cli import main
from worldwright.core.naming import array_names
from worldwright.envs import economy, soft
from worldwright.runs.store._migrations import EARLIER_NAMES
from worldwright.sources.requirements import AGENTS, Task

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_the_run_loads_and_acts_as_it_did():
    policy = ww.load(STORED / "run")
    for obs, action, value in EXPECTED["policy"]:
        assert (policy(obs), policy.value(obs)) == (action, pytest.approx(value, rel=1e-4))


def test_the_run_resumes_from_all_that_it_saved(stored):
    def arrays(steps, name):
        return safetensors.numpy.load_file(stored / f"run/checkpoints/step-{steps:012d}/{name}.safetensors")

    def updates(steps):
        return int(arrays(steps, "learner")["optimiser/1/count"])

    before = (stored / "run/metrics.jsonl").read_bytes()
    assert main(["train", "--out", str(stored / "run"), "--resume", "--steps", "2080", "--eval-episodes", "0"]) == 0
    after = (stored / "run/metrics.jsonl").read_bytes()
    assert (after.startswith(before), json.loads(after[len(before) :])["steps"]) == (True, 2080)
    assert updates(2080) == updates(2048) + 1
    # One more rollout is 8 steps, so a row whose episode is older than that has gone on from its saved state.
    old, new = (arrays(steps, "rows")["lengths"] for steps in (2048, 2080))
    assert any((new == old + 8) & (old > 0))
    assert not same_tree(ww.load(stored / "run"), ww.load(STORED / "run"))


def test_the_evolution_goes_on(stored):
    options = {"population": 8, "shape": (2, 3), "env_args": {"max_steps": 40}, "progress": False}
    before = json.loads((stored / "evolution/evolution.json").read_text("utf-8"))["history"]
    result = ww.evolve("Walker-v0", seed=1, out=stored / "evolution", generations=3, **options)
    assert (result.history[:2], len(result.history)) == (before, 3)
    assert result.best_return >= before[-1]["best"]


def test_the_sweep_knows_its_finished_trials(stored, capsys):
    assert main(["sweep", str(stored / "sweep.toml"), "--out", str(stored / "sweep")]) == 0
    assert "1 finished, 0 to run" in " ".join(capsys.readouterr().err.split())


def test_the_world_and_the_economys_log_open():
    world = soft.EvoWorld.from_json(STORED / "world.json")
    assert world.objects["robot"].get_structure().tolist() == [[3, 6], [4, 1]]
    assert world.objects["robot"].get_connections().tolist() == [[0, 0, 1], [1, 2, 3]]
    log = economy.load_episode_log(STORED / "episode.lz4")
    assert len(economy.plot_episode(log).axes[0].lines[0].get_ydata()) == 4


def saved_arrays(name, settings):
    """What an agent's checkpoints hold, found without compiling."""
    agent = make_agent(name, settings)
    id = {"ddpg": "Pendulum-v1", "td3": "Pendulum-v1", "sac": "Pendulum-v1", "tile-coding": "MountainCar-v0"}.get(name)
    env = ww.make(id or ("ConnectFour-v0" if "zero" in name else "FrozenLake-v1"))
    agent = for_task(agent, task := Task(env.observation_space, env.action_space, None, env))
    policy = agent._new_policy(task, np.random.default_rng(0))
    learner = jax.eval_shape(lambda policy: agent._new_learner(task, policy, 2, jax.random.key(0)), policy)
    named = zip(array_names(learner, EARLIER_NAMES[1]), jax.tree.leaves(learner), strict=True)
    return " ".join(f"{name}:{x.dtype}{list(x.shape)}".replace(" ", "") for name, x in named)


def test_every_agents_checkpoints_keep_their_layout():
    assert set(EXPECTED["agents"]) == set(AGENTS), "Record a new agent's settings and arrays in expected.json."
    for name, (settings, arrays) in EXPECTED["agents"].items():
        assert saved_arrays(name, settings).split() == arrays.split(), f"Stored runs of {name} need a migration."
