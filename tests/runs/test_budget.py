"""Runs that go by the clock or until they stop improving, and the settings that are chosen for them."""

import dataclasses
import itertools
import json
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Slider, same_tree, variant

import worldwright as ww
from worldwright.agents import PPO, QLearning, loop
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.groups import new_policy
from worldwright.batching.hosted.machine import _build
from worldwright.cli import main
from worldwright.runs import budget
from worldwright.runs import train as training
from worldwright.runs.budget import has_plateaued
from worldwright.runs.survey import surveyed
from worldwright.sources.source import resolve

SPEC = resolve(Slider()).spec
TINY = PPO(num_envs=4, rollout_steps=8, epochs=2, minibatches=2, hidden=(8,), learning_rate=0.01, anneal_share=0.4)
TINY = TINY.for_task(TaskProfile(SPEC))


def train(out, agent=TINY, env=None, **options):
    options = {"eval_episodes": 0, "progress": False, "check": False} | options
    return ww.train(env or Slider(max_steps=10), agent, out=out, **options)


def recorded(run):
    return json.loads((run.path / "run.json").read_text("utf-8"))


def untimed(run):
    return [{name: value for name, value in row.items() if "second" not in name} for row in run.metrics]


@pytest.fixture
def clock(monkeypatch):
    """A clock on which an iteration takes `pace` seconds, and nothing else any."""
    state, iterate = types.SimpleNamespace(now=0.0, pace=1.0), loop.Loop.iterate

    def timed(self):
        state.now += state.pace
        return iterate(self)

    monkeypatch.setattr(loop.Loop, "iterate", timed)
    for module in (budget, training):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: state.now))
    return state


def test_a_run_by_the_clock_fills_its_budget_and_is_repeated_by_its_steps(clock, tmp_path):
    run = train(tmp_path / "timed", minutes=2, eval_episodes=2)
    assert 0.9 * 120 <= clock.now <= 120
    assert recorded(run)["steps"] == run.steps
    again = train(tmp_path / "again", run.agent, steps=run.steps, eval_episodes=2)
    assert untimed(again) == untimed(run)
    assert sum("eval/return" in row for row in run.metrics) > 3
    assert same_tree(again.policy, run.policy)
    assert run.metrics[-1]["kl"] < 0.01 * np.median([row["kl"] for row in run.metrics])  # the rate has decayed


def test_a_run_that_stops_improving_ends_early_and_resumes_exactly(clock, tmp_path, capsys):
    clock.pace = 0.01
    whole = train(tmp_path / "whole", progress=True)
    assert clock.now < 30
    assert "It had stopped improving.\nTo go on: " in capsys.readouterr().err
    for share in (0.3, 0.8):  # before its length is decided, and after

        def crash(record, share=share):
            if record.steps > share * whole.steps:
                raise InterruptedError

        with pytest.raises(InterruptedError):
            train(tmp_path / str(share), callback=crash)
        resumed = train(tmp_path / str(share), None, resume=True)
        assert resumed.steps == whole.steps
        assert same_tree(resumed.policy, whole.policy)


def test_more_minutes_extend_a_run_and_steps_cap_them(clock, tmp_path):
    assert train(tmp_path, minutes=1, steps=320).steps == 320
    assert train(tmp_path, resume=True).steps == 320
    assert 50 * 32 < train(tmp_path, resume=True, minutes=1).steps - 320 <= 60 * 32


def test_a_run_that_slows_down_stops_on_time_and_can_finish_later(clock, tmp_path, capsys):
    def slow_down(record):
        clock.pace = 5.0 if clock.now > 40 else 1.0

    run = train(tmp_path, minutes=1, callback=slow_down, progress=True)
    assert clock.now < 70
    assert "Resume it to finish" in capsys.readouterr().err
    assert train(tmp_path, resume=True).steps == recorded(run)["steps"] > run.steps


def test_an_agent_whose_schedules_need_the_length_is_timed_first(clock, tmp_path):
    agent = QLearning(num_envs=2, rollout_steps=4)
    run = train(tmp_path / "timed", agent, "GridWorld-v0", minutes=1)
    assert 45 <= clock.now <= 60
    assert same_tree(train(tmp_path / "again", agent, "GridWorld-v0", steps=run.steps).policy, run.policy)


def test_a_budget_too_short_to_compile_in_gives_a_policy_and_says_so(tmp_path, capsys):
    run = train(tmp_path, minutes=1e-6, progress=True)
    assert (run.steps, np.isfinite(ww.evaluate(Slider(max_steps=10), run.policy, 2).mean_return)) == (32, True)
    assert "was too short: starting and compiling took" in capsys.readouterr().err


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "inf"])
def test_a_budget_that_is_no_time_is_refused(minutes, capsys):
    assert main(["train", "CartPole-v1", f"--minutes={minutes}"]) == 2
    assert "minutes must be" in capsys.readouterr().err


def test_a_run_that_learns_nothing_says_why(tmp_path, capsys):
    barren = variant(Slider, reward=lambda self, world, action, next_world: 0.0)
    train(tmp_path, env=barren, steps=640, eval_episodes=2, progress=True)
    assert "It learned nothing that beats random play. Most likely the reward is too rare" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("curve", "noise", "least", "most"),
    [
        (lambda steps: min(steps / 50, 1), 0, 250, 300),  # solved
        (lambda steps: 1 - np.exp(-steps / 1000), 0.02, 6000, 16_000),
        (lambda steps: min(max(steps - 4000, 0) / 2000, 1), 0.02, 8000, 20_000),  # nothing is found for long
        (lambda steps: 0, 0.02, 7000, 9000),
        (np.log, 0.02, 50_000, np.inf),
    ],
)
def test_a_plateau_is_told_from_slow_or_late_progress(curve, noise, least, most):
    rng, rows = np.random.default_rng(0), []
    for steps in np.geomspace(10, 50_000, 200):
        rows.append({"steps": steps, "episodes": 10, "return": curve(steps) + noise * rng.normal()})
        if has_plateaued(rows, 1000):
            break
    assert least <= round(steps) <= most


def test_a_given_setting_always_wins():
    robot = dataclasses.replace(SPEC, observation_space=spaces.Box(-1, 1, (30,)), action_space=spaces.Box(-1, 1, (8,)))
    tasks = [
        TaskProfile(spec, steps, 300, step_seconds=cost, needs_memory=memory, unrewarded=memory, fixed_length=50)
        for spec, steps, cost, memory in itertools.product((SPEC, robot), (1, 10**7, None), (0, 1e-3), (False, True))
    ]
    chosen = [PPO().for_task(task) for task in tasks]
    assert not any(agent.is_open for agent in chosen)
    for task, other in zip(tasks, reversed(chosen), strict=True):
        for name in ("num_envs", "epochs", "hidden", "gamma", "recurrent", "initial_log_std", "optimizer"):
            assert getattr(PPO(**{name: getattr(other, name)}).for_task(task), name) == getattr(other, name)
    cheap, dear = (PPO().for_task(TaskProfile(SPEC, None, 300, step_seconds=cost)) for cost in (1e-7, 1e-3))
    assert (cheap.epochs < dear.epochs, cheap.num_envs > dear.num_envs) == (True, True)


def test_a_compiled_steps_cost_is_its_own_and_not_the_trials(monkeypatch):
    monkeypatch.setattr(_build, "_seconds_a_step", lambda *_: 0.25)
    source = resolve(Recall)
    task = surveyed(TaskProfile(source.spec, None, 300), source, workers=None, compile=True, memory=False)
    assert task.step_seconds == pytest.approx(0.25, 0.01)


class Recall(gymnasium.Env):
    """The fourth of five steps pays for the first observation's bit, if it `pays`. That is `shown` again, or not."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, shown=False, pays=True):
        self.shown, self.pays = shown, pays

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.time = int(self.np_random.integers(2)), 0
        return np.float32([self.bit, 0]), {}

    def step(self, action):
        self.time += 1
        reward = float(self.pays and self.time == 4 and action == self.bit)
        return np.float32([self.bit * self.shown, self.time / 5]), reward, False, self.time == 5, {}


@pytest.mark.parametrize(
    ("arguments", "memory", "unrewarded"),
    [({}, True, False), ({"shown": True}, False, False), ({"pays": False}, False, True)],
)
def test_a_trial_finds_what_the_rules_ask(arguments, memory, unrewarded):
    source = resolve(Recall, arguments)
    task = surveyed(TaskProfile(source.spec, 10**6), source, None, False, True)
    assert (task.needs_memory, task.unrewarded, task.fixed_length, task.in_python) == (memory, unrewarded, 5, True)


class Lottery(Recall):
    """One episode in forty succeeds, if it `pays`."""

    def step(self, action):
        won = bool(self.pays and self.np_random.random() < 1 / 40)
        return np.zeros(2, np.float32), float(won), True, False, {"is_success": won}


def test_a_rare_reward_is_not_drowned_by_a_bonus():
    rare, never = (resolve(Lottery, {"pays": pays}) for pays in (True, False))
    assert np.count_nonzero(ww.evaluate(rare, None, 20).returns) <= 1
    rare, never = (surveyed(TaskProfile(one.spec, 10**6), one, None, False, False) for one in (rare, never))
    assert (rare.unrewarded, never.unrewarded, never.unsolved) == (False, True, True)


@pytest.mark.parametrize(("reward", "falls", "log_std"), [(0.0, False, 0), (-1.0, False, -1), (1.0, True, -1)])
def test_many_motors_explore_gently_only_where_random_play_does_harm(reward, falls, log_std):
    class Motors(Recall):
        action_space = spaces.Box(-1, 1, (8,))

        def step(self, action):
            return np.zeros(2, np.float32), reward, falls, not falls, {}

    source = resolve(Motors)
    task = surveyed(TaskProfile(source.spec, 10**6), source, None, False, False)
    assert PPO().for_task(task).initial_log_std == log_std


def test_other_rates_and_discounts_compile_nothing(tmp_path):
    runs = [train(tmp_path / "first", steps=64)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop.TracedAgent, "value", property(lambda _: pytest.fail("It was traced again")))
        for name in ("learning_rate", "gamma", "entropy_weight"):
            runs.append(train(tmp_path / name, dataclasses.replace(TINY, **{name: 0.5}), steps=64))
    assert not any(same_tree(run.policy, runs[0].policy) for run in runs[1:])


def test_a_memory_that_was_not_asked_for_cannot_be_left_out_by_mistake():
    task, obs = TaskProfile(SPEC, needs_memory=True), SPEC.observation_space.sample()
    chosen, given = (new_policy(agent.for_task(task), SPEC, 0) for agent in (PPO(), PPO(recurrent=True)))
    with pytest.raises(ValueError, match=r"policy\.act\(obs, memory\)"):
        chosen(obs)
    assert chosen.act(obs, chosen.initial_state())[0] == pytest.approx(given(obs))
