"""Sweeps, on this machine and on Ray."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import worldwright as ww
from worldwright.cli import main
from worldwright.runs.jobs import ProcessExecutor, run_jobs
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.sweeps._file import read_sweep
from worldwright.runs.sweeps._report import OVERALL, interquartile_mean, rankings, separated, write_sweep_report
from worldwright.runs.sweeps.sweep import _run_trial

CORRIDOR = """
import os, pathlib, gymnasium
from corridor_length import LENGTH

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(LENGTH), gymnasium.spaces.Discrete(2)

    def __init__(self, brittle=False):
        self.brittle = brittle
        if log := os.environ.get("NODE_LOG"):
            import ray
            pathlib.Path(log, ray.get_runtime_context().get_node_id()).touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return 0, {}

    def step(self, action):
        if self.brittle:
            raise OSError("<b>snapped</b>")
        self.place, self.steps = max(0, self.place + 2 * int(action) - 1), self.steps + 1
        return self.place, -self.np_random.random(), self.place == LENGTH - 1, self.steps == 12, {}
"""
SWEEP = """
envs = ["corridor.py", { env = "corridor.py", args = { brittle = true }, name = "<i>brittle" }]
agents = "q-learning"
seeds = [3, 4]
steps = 600
eval-episodes = 4
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    (folder / "corridor.py").write_text(CORRIDOR)
    (folder / "corridor_length.py").write_text("LENGTH = 4")
    (folder / "sweep.toml").write_bytes(SWEEP.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder


@pytest.fixture(scope="module")
def local(project):
    assert main(["sweep", str(project / "sweep.toml"), "--out", str(project / "local"), "--parallel", "1"]) == 1
    return project / "local"


def trials_in(folder):
    return json.loads((folder / "sweep.json").read_text())["trials"]


def test_a_failing_trial_is_reported_and_the_rest_finish(local):
    trials, page = trials_in(local), (local / "report.html").read_text()
    assert ["return" in trial for trial in trials] == [True, True, False, False]
    assert trials[0]["return"] != trials[1]["return"]
    assert "snapped" in trials[2]["error"]
    assert ("&lt;b&gt;snapped" in page, "<b>snapped" in page, "<i>" in page) == (True, False, False)
    assert f'href="trials/{trials[0]["name"]}/report.html"' in page
    assert ww.load(local / "trials" / trials[0]["name"])(0) == 1


def test_a_rerun_skips_what_is_finished_until_the_environment_changes(project, local, capsys):
    (fewer := project / "fewer.toml").write_text(SWEEP.replace(SWEEP.splitlines()[1], 'envs = "corridor.py"'))
    again = shutil.copytree(local, project / "again")
    assert main(["sweep", str(fewer), "--out", str(again)]) == 0
    assert "2 finished, 0 to run" in capsys.readouterr().err
    assert trials_in(again) == trials_in(local)[:2]
    edited = shutil.copytree(project, project.parent / "edited", ignore=shutil.ignore_patterns("local", "again"))
    assert read_sweep(edited / "fewer.toml").trials[0].name == trials_in(local)[0]["name"]
    (edited / "corridor.py").write_text(CORRIDOR.replace("12", "13"))
    assert read_sweep(edited / "fewer.toml").trials[0].name != trials_in(local)[0]["name"]


def test_two_ray_nodes_give_the_same_results_though_one_is_killed(project, local, tmp_path):
    pytest.importorskip("ray")
    isolated = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)] if sys.platform == "linux" else []
    if not all(map(shutil.which, ("unshare", "ip"))) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("Ray is started only inside a network namespace, and none can be made")
    script = [sys.executable, Path(__file__).with_name("cluster_story.py"), project / "sweep.toml", tmp_path / "out"]
    done = subprocess.run([*isolated, *script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    story = json.loads(done.stdout.splitlines()[-1])
    assert (story["killed"], story["nodes"]) == (True, 2)
    assert story["unreachable"][0] == story["first"][0] == 1
    assert "No Ray cluster answers at 127.0.0.1" in story["unreachable"][1]
    assert "2 finished, 2 to run" in story["second"][1]
    there, here = (
        [(t["name"], t.get("return"), t.get("error")) for t in trials_in(f)] for f in (tmp_path / "out", local)
    )
    assert there == here
    folders = [folder / "trials" / here[0][0] for folder in (tmp_path / "out", local)]
    weights = [{path.name: path.read_bytes() for path in folder.rglob("*.safetensors")} for folder in folders]
    assert weights[0] == weights[1] != {}
    assert json.loads((folders[0] / "run.json").read_text())["env"] == str(project / "corridor.py")


def test_a_crash_costs_one_job_alone():
    jobs = [functools.partial(eval, text) for text in ("1 + 1", "__import__('os')._exit(3)", "1 / 0", "2 + 2")]
    with ProcessExecutor(1) as executor:
        done = dict(run_jobs(executor, jobs))
    assert (done[0].result(), type(done[2].exception()), done[3].result()) == (2, ZeroDivisionError, 4)
    assert "process died" in str(done[1].exception())


def test_leaving_the_executor_ends_running_jobs_and_drops_waiting_ones():
    with ProcessExecutor(1) as executor:
        executor.submit(int).result()
        running, waiting = executor.submit(time.sleep, 600), executor.submit(int)
        while not running.running():
            time.sleep(0.01)
    assert ("process died" in str(running.exception()), waiting.cancelled()) == (True, True)


def read(project, text):
    (file := project / "other.toml").write_text(text if text.startswith("envs") else f'envs = ["corridor.py"]\n{text}')
    return read_sweep(file).trials


def test_a_grid_and_a_random_search(project):
    grid = 'agents = ["ppo", "q-learning"]\nseeds = 2\n'
    grid += "[settings]\ngamma = [0.9, 1, 1.0]\nppo.hidden = [8, 8]\nppo.gamma = 0.5"
    assert [(t.agent, t.settings, t.seed) for t in read(project, grid)] == [
        *(("ppo", {"gamma": 0.5, "hidden": [8, 8]}, seed) for seed in (0, 1)),
        *(("q-learning", {"gamma": gamma}, seed) for gamma in (0.9, 1.0) for seed in (0, 1)),
    ]
    search = 'seeds = 1\nsearch = "random"\nsamples = 200\n[settings]\nhidden = [[8], [16]]\n'
    search += "epochs = { low = 1, high = 3 }\nlearning_rate = { low = 1e-5, high = 1e-1, log = true }"
    drawn = [trial.settings for trial in read(project, search)]
    assert ({s["epochs"] for s in drawn}, {s["hidden"][0] for s in drawn}) == ({1, 2, 3}, {8, 16})
    assert np.quantile(np.log10([s["learning_rate"] for s in drawn]), [0, 0.5, 1]) == pytest.approx(
        [-5, -3, -1], abs=0.4
    )
    assert [trial.settings for trial in read(project, search.replace("200", "5"))] == drawn[:5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed = 3", "`seed` is not a known key. Did you mean 'seeds'"),
        ("seeds = [1, 1]", "`seeds` is"),
        ("steps = 0.5", "`steps` must be a whole number"),
        ('agents = ["pop"]', "`agents` names 'pop'"),
        ('agents = ["sac"]', r"`envs\[0\]` cannot be used: sac needs"),
        ('envs = ["corridor.py", "CartPole-v9"]', r"`envs\[1\]` cannot be used: There is no environment"),
        ('envs = [{ env = "corridor.py", args = { britle = 1 } }]', r"`envs\[0\]` .*'brittle'"),
        ("envs = []", "`envs` is"),
        ('files = ["gone"]', "`files` names"),
        ("settings.gama = [0.9]", "`settings.gama` names 'gama', which is not a setting of ppo"),
        ("settings.ppo.gamma = [0.9, 9]", "`settings.ppo.gamma` does not suit ppo"),
        ("settings.dqn.gamma = 0.9", "`settings.dqn` is for an agent"),
        ("settings.gamma = { low = 0.0, high = 1.0 }", "`settings.gamma` is a range"),
        (
            'search = "random"\nsettings.gamma = { low = 0.9, high = 0.1 }',
            "`settings.gamma.high` must be a number from 0.9",
        ),
        ("samples = 5", "`samples` applies only"),
        (f"settings.epochs = {[*range(1, 200)]}\nsettings.num_envs = {[*range(1, 200)]}", "over 10,000 trials"),
    ],
)
def test_a_faulty_file_is_refused_by_its_key(project, text, words):
    with pytest.raises(ww.WorldwrightError, match=f"other.toml: .*{words}"):
        read(project, text)


def test_a_sweep_says_when_its_seeds_cannot_separate_two_settings(project, tmp_path):
    trials = read(project, "seeds = 3\nsteps = 640\nsettings.epochs = [1, 2, 3]")
    results = [{"return": score} for score in (10, 12, 11, 9, 11.5, 10, 1, 2, 3)]
    said = write_sweep_report(RunFolder(tmp_path), "mine", trials, results)
    assert "cannot separate the first from number 2." in said
    assert [row["separated"] for row in rankings(trials, results)["corridor.py"]] == [False, False, True]
    assert all(words in (tmp_path / "report.html").read_text() for words in ("cannot separate", "<td>640</td>"))
    alike = np.random.default_rng(0).normal(size=(1000, 2, 3)).tolist()
    assert 0.01 < np.mean([separated([a], [b]) or separated([b], [a]) for a, b in alike]) < 0.06


def test_a_trial_is_scored_on_the_evaluation_environment_and_its_page_says_so(project, tmp_path):
    trial, plain = (
        read(project, f'agents = "q-learning"\nseeds = 1\nsteps = 1\n{x}')[0]
        for x in ("eval_env_args.brittle = true", "")
    )
    assert trial.name != plain.name
    assert "snapped" in _run_trial(trial, tmp_path / "brittle", project).result["error"]
    score, page = _run_trial(plain, tmp_path / "plain", project).result["return"], tmp_path / "plain/report.html"
    assert all(words in page.read_text() for words in (f"Mean return {score:,.2f}", 'href="../../report.html"'))


def test_interquartile_means_and_their_intervals(project):
    assert interquartile_mean([[1000, 1, 2, 3], [4, 5, 6, -1000]])[0] == 3.5
    assert interquartile_mean([[7.0]]) == (7, None)
    assert interquartile_mean([[0, 0], [1, 1]]) == (0.5, [0.5, 0.5])  # seeds are resampled within an environment
    samples = np.random.default_rng(1).normal(size=(100, 20))
    assert 85 <= sum(low < 0 < high for low, high in (interquartile_mean([list(s)])[1] for s in samples)) < 100
    trials = read(
        project, 'envs = ["corridor.py", { env = "corridor.py", name = "b" }]\nseeds = 1\nsettings.epochs = [1, 2, 3]'
    )
    tables = rankings(trials, [{"return": score} for score in (0, 900, 1000, 1, 0.5, 0)])
    assert [(row["settings"]["epochs"], row["iqm"]) for row in tables[OVERALL]] == [(2, 0.7), (1, 0.5), (3, 0.5)]
    assert [row["iqm"] for row in tables["corridor.py"]] == [1000, 900, 0]
