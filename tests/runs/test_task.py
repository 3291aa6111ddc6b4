"""A run knows its task: what it records, and what happens after an edit."""

import json
import random
import shutil
import sys
import warnings
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import DQN, QLearning
from worldwright.cli import main
from worldwright.runs.bundle import Bundle, run_in_bundle
from worldwright.runs.store.checkpoints import Checkpoint, named_arrays, write_checkpoint
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.sweeps._file import read_sweep

TABLE = QLearning(num_envs=2, rollout_steps=6)
ROLLOUT = 12
# Each episode has four steps, and each pays what the episode's start drew from the file, a helper and a data file.
HEAD = """
import gymnasium, jax.numpy as jnp, worldwright as ww
from gymnasium.spaces import Discrete
import pay_rules
"""
STYLES = {
    "compiled": """
class Pay(ww.Env):
    observation_space, action_space, max_steps, base = Discrete(2), Discrete(2), 4, BASE
    def __init__(self, data="pay.txt", factor=1.0):
        self.extra, self.factor = float(open(data).read()), factor
    def initial(self, key): return jnp.float32(self.base + self.extra + pay_rules.BONUS)
    def transition(self, world, action, key): return world
    def observe(self, world): return 0
    def reward(self, world, action, after): return self.factor * world
""",
    "hosted": """
class Pay(gymnasium.Env):
    observation_space, action_space, max_steps, base = Discrete(2), Discrete(2), 4, BASE
    def __init__(self, data="pay.txt", factor=1.0):
        self.data, self.factor = data, factor
    def reset(self, *, seed=None, options=None):
        with open(self.data) as file:
            self.pay, self.steps = self.base + float(file.read()) + pay_rules.BONUS, 0
        return 0, {}
    def step(self, action):
        self.steps += 1
        return 0, self.factor * self.pay, False, self.steps == 4, {}
""",
}
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


def write(folder, style="compiled", base=1, bonus=0, extra=0):
    texts = {"pay.py": HEAD + STYLES[style].replace("BASE", f"{base}.0"), "pay_rules.py": f"BONUS = {bonus}"}
    for name, text in (texts | {"pay.txt": str(extra)}).items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            (folder / name).write_text(text)


def train(env="pay.py", rollouts=1, out="run", **options):
    options = {"agent": TABLE, "eval_episodes": 2, "progress": False, "check": False, "workers": 0} | options
    return ww.train(env, steps=rollouts * ROLLOUT, out=out, **options)


def evaluated(capsys, *args):
    code, said = main(["eval", *map(str, args), "--json", "--episodes", "2"]), capsys.readouterr()
    return said.err if code else json.loads(said.out)["mean_return"]


@pytest.mark.parametrize("style", STYLES)
def test_training_and_evaluation_are_of_one_task_after_any_edit_or_resume(style, project, tmp_path, monkeypatch):
    rng, values = random.Random(style), {"base": 1, "bonus": 0, "extra": 0}
    write(project, style, **values)
    train(env_args={"factor": 2.0})
    files = {"base": "pay.py", "bonus": "pay_rules.py", "extra": "pay.txt"}
    (tmp_path / "pay.txt").write_text("1000")  # a namesake, in another working directory
    for rollouts, edited in enumerate(rng.sample([*values, None], 4), 2):
        if edited:
            values[edited] += rng.randint(1, 9)
        write(project, style, **values)
        monkeypatch.chdir(rng.choice([project, tmp_path]))
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            run = train(rng.choice([None, project / "pay.py"]), rollouts, project / "run", resume=True)
        notes = [str(one.message) for one in said if one.category is UserWarning]
        assert run.metrics[-1]["return"] == run.evaluation.mean_return == 2 * 4 * sum(values.values())
        assert [f"{files.get(edited)} changed after step" in note for note in notes] == [True] * bool(edited)
    assert all(f"{name} changed" in run.report.read_text("utf-8") for name in files.values())
    copies = [(project / "run" / name / "pay.txt").read_text() for name in ("task", "task-4")]
    assert copies == ["0", str(values["extra"])]


@pytest.mark.parametrize("style", STYLES)
def test_an_edit_during_a_run_changes_neither_training_nor_evaluation(style, project):
    write(project, style)
    run = train(rollouts=2, callback=lambda record: write(project, style, base=5, bonus=10))
    assert run.metrics[-1]["return"] == run.evaluation.mean_return == 4


def test_an_edit_empties_the_replay_buffer_and_keeps_a_curriculum(project):
    write(project)
    agent = DQN(num_envs=2, rollout_steps=6, buffer_size=60, hidden=(4,), batch_size=2)
    train(agent=agent, rollouts=2, callback=lambda record: record.update_env(factor=3.0), eval_episodes=0)
    write(project, base=5)
    with pytest.warns(UserWarning, match="pay.py changed after step 24"):
        train(agent=agent, rollouts=3, resume=True, eval_episodes=0)
    rewards = RunFolder("run").latest_checkpoint().arrays("learner")["replay/steps/reward"].read()
    assert set(rewards.ravel()) == {0, 15}


def test_eval_keeps_the_meaning_of_paths_and_names_what_has_changed(project, tmp_path, monkeypatch, capsys):
    write(project, extra=1)
    train(env_args={"data": "pay.txt"})
    moved = shutil.copytree(project, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    Path("pay.txt").write_text("99")
    assert evaluated(capsys, "project/run") == 8
    assert evaluated(capsys, "project/run", "--env-args", '{"data": "pay.txt"}') == 400
    write(moved, extra=2)
    with pytest.warns(UserWarning, match=r"moved.pay.txt changed since .* kept is in moved.run.task"):
        assert evaluated(capsys, "moved/run") == 12
    (project / "pay_rules.py").unlink()
    assert "pay_rules.py, which is gone" in evaluated(capsys, "project/run")


def test_large_and_private_files_are_watched_but_not_copied(project):
    write(project)
    for name, text in (("large.txt", "1" + " " * 2**22), (".env", "1"), ("api_key.txt", "1")):
        Path(name).write_text(text)
        run = train(env_args={"data": name}, out=f"run-{name}", eval_episodes=0)
        assert sorted(path.name for path in (run.path / "task").iterdir()) == ["pay.py", "pay_rules.py"]
        assert str(project / name) in RunFolder(run.path).description().task.files


def test_a_class_from_a_script_is_known_by_its_arguments_and_its_code():
    script = sys.modules["__main__"]

    def defined(style, base):
        text = (HEAD + STYLES[style]).replace("import pay_rules", "").replace("pay_rules.BONUS", "BONUS")
        exec(text.replace("BASE", "1.0"), names := {"__name__": script.__name__, "BONUS": base})
        return names["Pay"]

    Path("pay.txt").write_text("0")
    for style in STYLES:
        train(defined(style, 0)(factor=2.0), out=style)
        train(defined(style, 0)(factor=2.0), 2, style, resume=True)
        with pytest.raises(ValueError, match=r"started with env_args = .*'factor': 2.0.* resumed with .*5.0"):
            train(defined(style, 0)(factor=5.0), 3, style, resume=True)
        with pytest.warns(UserWarning, match="`BONUS` changed"):
            run = train(defined(style, 1)(factor=2.0), 3, style, resume=True)
        assert run.metrics[-1]["return"] == run.evaluation.mean_return == 16


def test_an_altered_gymnasium_instance_is_not_recorded_as_the_stock_one(capsys):
    played, altered = gymnasium.make("FrozenLake-v1"), gymnasium.make("FrozenLake-v1")
    ww.rollout(played)
    altered.unwrapped.P = {state: {action: [(1.0, 15, 7.0, True)] for action in range(4)} for state in range(16)}
    assert RunFolder(train(played, eval_episodes=0).path).description().env == "gym:FrozenLake-v1"
    assert "altered in Python" in evaluated(capsys, train(altered, out="altered", eval_episodes=0).path)


def test_an_evaluation_environment_inherits_arguments_and_outlasts_a_resume(project):
    write(project, "hosted")
    Path("test.txt").write_text("10")
    arguments = {"env_args": {"factor": 2.0}, "eval_env_args": {"data": "test.txt"}}
    assert train(eval_env="./pay.py:Pay", out="named", **arguments).evaluation.mean_return == 88
    train(**arguments)
    run = train(None, 2, resume=True)
    assert (run.metrics[-1]["return"], run.evaluation.mean_return) == (8, 88)
    with pytest.raises(ValueError, match="started with eval_env_args"):
        train(None, 3, resume=True, eval_env_args={"data": "pay.txt"})


def test_a_hosted_run_resumes_with_its_changes_in_their_own_types():
    seen, given = [], {"weights": np.ones((1, 2), np.float16), "pair": (1, [2.5, {3: None}]), "rate": np.float32(2)}

    class Watching(gymnasium.Env):
        observation_space, action_space, weights, pair, rate = spaces.Discrete(2), spaces.Discrete(2), 0, 0, 0

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            seen[:] = [{"weights": self.weights, "pair": self.pair, "rate": self.rate}]
            return 0, 0.0, True, False, {}

    train(Watching, eval_episodes=0, callback=lambda record: record.update_env(**given))
    seen.clear()
    train(Watching, 2, eval_episodes=0, resume=True)
    assert repr(seen) == repr([given])


def test_a_failed_resume_withdraws_the_old_report(project):
    write(project, "hosted")
    assert "greedy episodes" in train().report.read_text("utf-8")
    with pytest.raises(ZeroDivisionError):
        train(rollouts=3, resume=True, callback=lambda record: 1 / 0)
    page = Path("run/report.html").read_text("utf-8")
    assert ("unfinished" in page, "ZeroDivisionError" in page, "greedy episodes" in page) == (True, True, False)


def test_resuming_seeds_finishes_those_that_had_not_begun(project):
    write(project, "hosted")
    flags = ["--out", "run", "--quiet", "--no-check"]
    tiny = ["--agent", "q-learning", "--num-envs", "2", "--rollout-steps", "6", "--steps", "12", "--eval-episodes", "0"]
    assert main(["train", "pay.py", "--seeds", "3", "--seed", "4", *tiny, *flags]) == 0
    for seed in (5, 6):
        shutil.rmtree(f"run/seed-{seed}")
    assert main(["train", "--resume", *flags]) == 0
    assert sorted(path.name for path in Path("run").glob("seed-*")) == ["seed-4", "seed-5", "seed-6"]


def test_a_sweep_counts_trials_as_new_after_an_edit_to_a_helper_or_to_data(project):
    Path("sweep.toml").write_text('envs = ["pay.py"]\nseeds = 1')
    names = []
    for values in ({}, {"bonus": 10}, {"extra": 10}, {}):
        write(project, "hosted", **values)
        names.append(read_sweep(Path("sweep.toml")).trials[0].name)
    assert (len(set(names)), names[0]) == (3, names[3])


def test_a_worker_does_not_keep_the_modules_of_its_last_job():
    def job():
        return sys.modules[type(ww.make("pay.py")).__module__].pay_rules.BONUS, __import__("lazy_rules").BONUS

    for bonus in (1, 2):
        files = {"pay.py": HEAD + STYLES["hosted"].replace("BASE", "0"), "pay_rules.py": f"BONUS = {bonus}"}
        files["lazy_rules.py"] = files["pay_rules.py"]
        assert run_in_bundle(Bundle({name: text.encode() for name, text in files.items()}, "."), job) == (bonus, bonus)


def test_checkpoints_hold_changed_attributes_but_no_constant_data(project):
    write(project)
    train(callback=lambda record: record.update_env(factor=3.0), eval_episodes=0)
    assert train(rollouts=3, resume=True, eval_episodes=0).metrics[-1]["return"] == 12
    stored = RunFolder("run").latest_checkpoint().arrays("rows")
    assert [name for name in stored if "attributes" in name] == ["state/attributes/shared/factor"]


def test_a_checkpoint_holds_any_dtype(tmp_path):
    tree = {str(kind): jnp.arange(3).astype(kind) for kind in (jnp.bfloat16, jnp.complex64, jnp.float8_e4m3fn, bool)}
    write_checkpoint(tmp_path, 0, {"tree": tree | {"scalar": jnp.bfloat16(3)}}, {})
    blank = {name: jnp.zeros_like(array) for name, array in tree.items()} | {"scalar": jnp.bfloat16(0)}
    read = Checkpoint(next(tmp_path.glob("step-*"))).read("tree", blank)
    assert float(read.pop("scalar")) == 3
    assert {name: (x.dtype, x.tolist()) for name, x in read.items()} == {
        n: (x.dtype, x.tolist()) for n, x in tree.items()
    }


@pytest.mark.skipif(sys.platform != "linux", reason="resets the peak of memory through /proc")
def test_a_buffer_is_saved_and_restored_without_a_copy(tmp_path):
    def peak_since(start):
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 - start

    buffer = {"obs": jnp.arange(2**26 + 64, dtype=jnp.int32).reshape(-1, 64).block_until_ready()}
    blank, size = {"obs": jnp.ones_like(buffer["obs"]).block_until_ready()}, buffer["obs"].nbytes
    Path("/proc/self/clear_refs").write_text("5")
    start = psutil.Process().memory_info().rss
    write_checkpoint(tmp_path, 0, {"learner": buffer}, {})
    read = Checkpoint(next(tmp_path.glob("step-*"))).read("learner", blank, in_place=True)
    assert peak_since(start) < size / 2
    assert np.array_equal(named_arrays(read)["obs"], buffer["obs"])
