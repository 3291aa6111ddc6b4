"""Compiled batches against interpreted ones, and what happens where compiled code cannot go on."""

import gc
import importlib.util
import linecache
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import worldwright as ww
from worldwright.batching.hosted.machine import native_shard
from worldwright.compiler.library import mathematics
from worldwright.compiler.models import REPLACEMENTS
from worldwright.core.spaces.traced import sample_legal

TASKS = Path(__file__).parents[2] / "benchmarks" / "compiler"
TEMPLATE = """
import math, random
import gymnasium as gym, numpy as np
SPEED, LOG = 1, []

class Task(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Discrete(3)

    def __init__(self):
        self.gain, self.total, self.kept = 1.0, 0, []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.random()
        {reset}
        return np.array([self.t, self.x], np.float32), {{}}

    def step(self, action):
        self.t, self.total, info = self.t + 1, self.total + 1, {{}}
        self.x += self.gain * (action - 1) * SPEED
        {step}
        return np.array([self.t, self.x], np.float32), self.x, False, self.t == 20, info
"""


@pytest.fixture
def task(tmp_path):
    """Makes a module of the template, with more lines in `step` and `reset`."""

    def make(step="", reset=""):
        parts = {name: textwrap.indent(text, " " * 8).strip() for name, text in dict(step=step, reset=reset).items()}
        (path := tmp_path / "task.py").write_text(TEMPLATE.format(**parts))
        spec = importlib.util.spec_from_file_location(f"task_{tmp_path.name}", path)
        spec.loader.exec_module(module := sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
        return module

    return make


def agree(env, steps, rows=3, between=lambda step, envs, state: state):
    """Step a compiled batch and an interpreted one alike, and give the compiled one."""
    both = [ww.batch(env, rows, compile=compile, workers=None if compile else 0) for compile in (True, False)]
    (obs, first), (same, second) = (envs.reset(7) for envs in both)
    states, space, groups = [first, second], both[0].action_space, both[0].groups
    draw = jax.jit(jax.vmap(lambda obs, seed: sample_legal(space, groups, obs, jax.random.key(seed))))
    jax.tree.map(np.testing.assert_array_equal, obs, same)
    for step in range(steps):
        actions = draw(obs, step * rows + np.arange(rows))
        pairs = [envs.step(between(step, envs, state), actions) for envs, state in zip(both, states, strict=True)]
        states, (got, wanted) = zip(*pairs, strict=True)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-6, 1e-9, err_msg=f"step {step}"), got, wanted)
        obs = got.obs
    jax.tree.map(np.testing.assert_allclose, *(envs.info_totals() for envs in both))
    return both[0]


@pytest.mark.parametrize(
    "env",
    [
        "gym:FrozenLake-v1",
        *(str(TASKS / "corpus" / f"{name}.py") for name in ("job_shop", "price_table", "warehouse_robots")),
        str(TASKS / "styles" / "first" / "elevators.py"),
    ],
    ids=lambda env: Path(env).stem,
)
def test_a_compiled_batch_gives_the_interpreters_steps(env):
    envs = agree(env, 260)
    assert envs.compiled
    assert envs.compilation.startswith("Compiled ")


def test_threads_give_the_same_steps(task, monkeypatch):
    monkeypatch.setattr(native_shard, "SECONDS_WORTH_A_THREAD", 1e-12)
    assert agree(task("self.x += self.np_random.normal()").Task, 50, rows=200).compiled


def test_a_lone_row_draws_from_the_global_generators_as_the_class_does(task):
    module = task("self.x += random.random() + np.random.rand()", "random.seed(seed); np.random.seed(seed)")
    assert agree(module.Task, 19, rows=1).compiled


def with_table(module):
    class Tabled(module.Task):
        def __init__(self):
            super().__init__()
            self.grid, self.resets = np.ones(10_000), 0

    return Tabled


@pytest.mark.parametrize("resets", [1, 2])
def test_a_later_reset_may_write_to_an_array_that_rows_share(task, resets):
    reset = f"self.resets += self.total == 5\nif self.resets == {resets}: self.grid.fill(2)"
    envs = agree(with_table(task("self.x += 0 * random.random() + self.grid[self.t]", reset)), 5)
    for _ in range(resets):
        obs, state = envs.reset(7)
    np.testing.assert_allclose(envs.step(state, np.ones(3, int))[1].obs, obs + np.array([1, 2]), 1e-6)


def test_rows_that_went_back_to_python_for_speed_may_write_to_an_array_that_they_shared(task, monkeypatch):
    step = "if self.gain == 2: print()\nif self.gain == 3: self.grid[self.t] = self.x\nself.x += self.grid[self.t]"
    monkeypatch.setattr(native_shard, "_SECONDS_WORTH_A_BUILD", -1)
    gains = {6: 2.0, 8: 3.0}

    def between(step, envs, state):
        return envs.update(state, gain=gains[step]) if step in gains else state

    with pytest.warns(RuntimeWarning, match="goes on in Python"):
        agree(with_table(task(step)), 12, between=between)


def test_updates_and_changed_globals_take_effect(task):
    module = task()

    def between(step, envs, state):
        module.SPEED = 1 if step < 30 else 2.5
        return envs.update(state, gain=3.0) if step == 10 else state

    assert agree(module.Task, 50, between=between).compiled


def test_rare_steps_go_to_the_interpreter_and_rows_stay_compiled(task, capsys):
    step = """
if self.total % 700 == 150:
    print(f"at {self.total}")
if self.total == 160:
    self.kept = {"text": 2**70}
    info["late"] = self.kept["text"] >> 69
"""
    assert agree(task(step, "self.kept = []").Task, 200).compiled
    assert capsys.readouterr().out.count("at 150") >= 6


def test_a_reset_that_cannot_be_compiled_runs_in_python(task):
    assert agree(task(reset="self.x += len(__import__('json').dumps([self.x]))").Task, 45).compiled


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("self.kept[action]", IndexError),
        ("assert action > 5, 'too small'", AssertionError),
        ("(lambda f: f(f))(lambda f: 1 + f(f))", RecursionError),
    ],
)
def test_an_error_is_pythons_own_with_its_row_and_action(task, line, error):
    envs = ww.batch(task(f"if self.gain == 2 and action == 2: {line}").Task, 4, compile=True)
    _, state = envs.reset(0)
    for _ in range(5):
        state, _ = envs.step(state, np.zeros(4, int))
    with pytest.raises(error) as caught:
        envs.step(envs.update(state, gain=2.0), np.array([0, 1, 2, 0]))
    assert "row 2 of the batch, given the action 2" in caught.value.__notes__[0]
    assert any(line in frame.line for frame in traceback.extract_tb(caught.tb))


def test_an_endless_loop_hears_ctrl_c(task):
    envs = ww.batch(task("while self.gain == 2: self.x += 1").Task, 64, compile=True)
    _, state = envs.reset(0)
    for _ in range(5):
        state, _ = envs.step(state, np.zeros(64, int))
    state = envs.update(state, gain=2.0)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        envs.step(state, np.zeros(64, int))


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("LOG.append(self.x)", "all rows share"),
        ("type(self).count = self.t", "all rows share"),
        ("open(__file__).close()", "writes a file"),
        ("self.x += len(__import__('json').dumps([self.x]))", "not compiled"),
    ],
)
def test_a_refusal_names_the_line(task, line, why):
    module = task(line)
    with pytest.raises(ww.WorldwrightError, match=f"task.py, line 21 .*{why}"):
        ww.batch(module.Task, 2, compile=True)
    envs = ww.batch(module.Task, 2, compile=None)
    assert not envs.compiled
    assert "runs in Python" in envs.compilation
    assert line in envs.compilation


def test_a_class_from_a_prompt_is_declined_and_one_from_a_notebook_compiles(monkeypatch):
    source, scope = TEMPLATE.format(step="", reset=""), {"__name__": "__main__"}
    exec(compile(source, "<stdin>", "exec"), scope)
    with pytest.raises(ww.WorldwrightError, match="Define it in a file"):
        ww.batch(scope["Task"], 2, compile=True)
    monkeypatch.setitem(linecache.cache, "<cell 3>", (len(source), None, source.splitlines(True), "<cell 3>"))
    exec(compile(source, "<cell 3>", "exec"), scope)
    assert ww.batch(scope["Task"], 2, compile=True).compiled


def test_the_cache_is_used_only_while_everything_read_is_the_same(task):
    module = task()
    cached = []
    for module.SPEED in (11, 11, 12):
        cached.append(agree(module.Task, 5).native._program.from_cache)
    assert cached == [False, True, False]


def wrong_tanh(x):
    return mathematics.log(2.0 + abs(x))


def test_a_planted_miscompilation_is_caught_by_the_builds_check(task, monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, id(__import__("math").tanh), wrong_tanh)
    with pytest.raises(ww.WorldwrightError, match=r"another result when compiled.*self\.x"):
        ww.batch(task("self.x = math.tanh(self.x)").Task, 2, compile=True)


def test_one_in_a_rare_state_is_caught_by_the_sampled_replay(task, monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, id(__import__("math").tanh), wrong_tanh)
    envs = ww.batch(task("if self.x > 17: self.x = math.tanh(self.x)").Task, 2, compile=True)
    (_, state), deadline = envs.reset(0), time.monotonic() + 60
    with pytest.warns(RuntimeWarning, match="goes on in Python.*another result"):  # noqa: PT031
        while envs.compiled and time.monotonic() < deadline:
            state, _ = envs.step(state, np.full(2, 2))  # as a policy might, and random play never does
    seen = []
    for _ in range(40):
        state, step = envs.step(state, np.full(2, 2))
        seen += [step.obs[0, 1]] if step.obs[0, 0] == 17 else []
    assert seen[-1] == pytest.approx(1.0)


def test_memory_is_flat_where_a_list_grows_in_every_episode(task):
    envs = ww.batch(task("self.kept.append({'x': [self.x] * 9})", "self.kept.clear()").Task, 256, compile=True)
    (_, state), used = envs.reset(0), []
    for _ in range(2):
        for _ in range(1500):
            state, _ = envs.step(state, np.ones(256, int))
        gc.collect()
        used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 8e6  # the appended items come to 100 MB


KILLED = """
import os, signal, sys, worldwright as ww
from worldwright.agents import PPO

def kill(record):
    if record.steps >= 1536:
        os.kill(os.getpid(), signal.SIGKILL)

agent = PPO(num_envs=4, rollout_steps=32, epochs=1)
ww.train(sys.argv[1], agent, 2560, out=sys.argv[2], compile=True, eval_episodes=0, check=False, callback=kill)
"""


def test_a_compiled_run_resumes_bit_for_bit_after_a_kill(tmp_path):
    env = str(TASKS / "styles" / "first" / "microgrid.py")  # enums, dataclasses and dicts keyed by strings
    assert subprocess.run([sys.executable, "-c", KILLED, env, tmp_path / "killed"]).returncode == -signal.SIGKILL
    resumed = ww.train(env, out=tmp_path / "killed", resume=True, progress=False, check=False)
    agent = ww.agents.PPO(num_envs=4, rollout_steps=32, epochs=1)
    whole = ww.train(env, agent, 2560, out=tmp_path / "whole", compile=True, eval_episodes=0, check=False)
    assert resumed.compilation.startswith("Compiled")
    jax.tree.map(np.testing.assert_array_equal, resumed.policy, whole.policy)
    assert [row.get("return") for row in resumed.metrics] == [row.get("return") for row in whole.metrics]


def test_saved_rows_load_into_a_build_with_another_layout(task):
    module = task("if self.total == 30 and self.gain == 2: self.extra = (np.zeros((2, 2), np.int8), {'a': {1}})")
    first = ww.batch(module.Task, 2, compile=True)
    state = first.update(first.reset(0)[1], gain=2.0)
    for _ in range(33):
        state, _ = first.step(state, np.array([0, 2]))
    saved = first.saved_objects()
    module.Task.__init__ = lambda self, made=module.Task.__init__: (setattr(self, "other", "text"), made(self))[1]
    second = ww.batch(module.Task, 2, compile=True)
    other = second.reset(1)[1]
    second.restore_objects(saved)
    for _ in range(30):
        (state, wanted), (other, got) = first.step(state, np.array([0, 2])), second.step(other, np.array([0, 2]))
        np.testing.assert_array_equal(got.obs, wanted.obs)


def test_evaluation_compiles_where_that_pays_and_says_so(task, capsys):
    module = task("for _ in range(3000): self.x += 1e-6")
    few, many = (ww.evaluate(module.Task, episodes=episodes) for episodes in (2, 4000))
    assert capsys.readouterr().err.count("Compiled Task") == 1
    np.testing.assert_allclose(many.returns[0], few.returns[0])


def test_search_in_a_compiled_game_is_the_same_as_in_python():
    from worldwright.agents.search.tree_search import TreeSearch

    game = str(TASKS / "styles" / "first" / "connect_four.py")
    results = [ww.evaluate(game, TreeSearch(8), 4, compile=compile) for compile in (True, False)]
    np.testing.assert_array_equal(results[0].lengths, results[1].lengths)
    np.testing.assert_array_equal(results[0].returns, results[1].returns)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_export_gives_gymnasiums_own_steps(task, mode):
    module = task("info['x'] = self.x; self.t += int(self.t < 15 and action == 2)")
    ours, theirs = (ww.to_gymnasium_vector(module.Task, 3, autoreset_mode=mode, compile=x) for x in (True, False))
    assert type(ours) is not type(theirs)
    np.testing.assert_array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    for step, actions in enumerate(np.random.default_rng(0).integers(3, size=(60, 3))):
        (*got, info), (*wanted, same) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, wanted)
        np.testing.assert_equal(info["x"][info["_x"]], same["x"][same["_x"]] if "x" in same else [])
        if step == 30:
            mask = np.array([True, False, False])
            np.testing.assert_equal(*(x.reset(seed=9, options={"reset_mask": mask})[0] for x in (ours, theirs)))


def test_the_checker_reports_compiling(task):
    assert "times as fast" in str(ww.check(task().Task, effort=0.05, compile=True))
