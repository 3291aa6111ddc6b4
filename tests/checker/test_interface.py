"""Plain mistakes, environments that raise or hang, the report, the command and the checks before training."""

import json
import random
import runpy
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from checker_variants import Drone
from gymnasium import spaces
from team_worlds import Counter
from trait_worlds import BothWays, Grid

import worldwright as ww
from worldwright.agents import Rainbow
from worldwright.checker.collect import RAINBOW_GAMMA, RAINBOW_SUPPORT
from worldwright.cli import main
from worldwright.sources.adapters import ADAPTERS
from worldwright.sources.adapters.base import Adapter


class Plain(gym.Env):
    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def look(self):
        return self.np_random.random(2, np.float32)

    def step(self, action):
        self.t += 1
        return self.altered(self.look(), float(action), False, self.t >= 10, {})

    def altered(self, *result):
        return result


def variant(base=Plain, **members):
    return type("Variant", (base,), members)


def check(env, **options):
    return ww.check(env, effort=0.05, **options)


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        (variant(observation_space=(2,)), "bad-space"),
        (variant(reset=lambda self: (np.zeros(2), {})), "bad-reset"),
        (variant(reset=lambda self, seed=None, options=None: np.zeros(2)), "bad-reset"),
        (variant(altered=lambda self, obs, reward, *_: (obs, reward, False, {})), "bad-step"),
        (variant(altered=lambda self, obs, reward, *rest: (obs, np.ones(2), *rest)), "bad-step"),
        (variant(altered=lambda self, obs, reward, *rest: (obs, None, *rest)), "bad-step"),
        (variant(altered=lambda self, obs, reward, _, *rest: (obs, reward, None, *rest)), "bad-step"),
        (variant(altered=lambda self, *result: (*result[:4], None)), "bad-step"),
        (variant(look=lambda self: np.zeros(3, np.float32)), "obs-shape"),
        (variant(look=lambda self: {"a": 1}), "obs-shape"),
        (variant(look=lambda self: self.np_random.random(2)), "obs-dtype"),
        (variant(look=lambda self: self.np_random.random(2).tolist()), "obs-dtype"),
        (variant(render_mode="rgb_array", render=lambda self: np.zeros((4, 4, 3))), "bad-render"),
        (variant(__init__=lambda self: 1 / 0), "raises"),
        (variant(step=lambda self, action: sys.exit()), "raises"),
        (variant(close=lambda self: 1 / 0), "raises"),
        (variant(Grid, was_terminated=None), "bad-space"),
        (variant(Grid, num_states=lambda self: 24), "obs-out-of-space"),
        (variant(BothWays, num_states=lambda self: 20), "obs-out-of-space"),
        (variant(Grid, step=lambda self, action: (self.cell, 0.0)), "bad-step"),
        (
            variant(Grid, step=lambda self, action: (*Grid.step(self, action)[:2], self.steps >= 60)),
            "terminated-not-done",
        ),
        (variant(Grid, was_terminated=lambda self: self.steps >= 12), "timeout-as-termination"),
        (Counter, "bad-space"),
    ],
)
def test_plain_mistakes_are_findings(env, kind):
    assert [finding.kind for finding in check(env).faults] == [kind]


def test_spaces_that_are_not_arrays_can_be_checked():
    words = spaces.Text(5, charset="abc")
    look = lambda self: "abc"[self.np_random.integers(3)]  # noqa: E731
    check(variant(observation_space=words, look=look)).assert_ok()
    assert check(variant(observation_space=words, look=lambda self: "z")).faults[0].kind == "obs-out-of-space"


def test_an_exception_comes_with_its_line_and_the_actions_that_reach_it():
    def altered(self, obs, reward, *rest):
        return obs, 1 / int(self.t + reward - 8), *rest

    (finding,) = check(variant(altered=altered)).faults
    assert "ZeroDivisionError" in finding.seen
    assert "1 / int(" in finding.seen
    with pytest.raises(ZeroDivisionError):
        ww.rollout(variant(altered=altered), seed=finding.seed, actions=finding.actions)


@pytest.mark.parametrize("where", ["step", "reset", "__init__"])
@pytest.mark.parametrize("waiting", [True, False])
def test_a_hang_is_a_finding(where, waiting):
    release = threading.Event()

    def hang(self, *args, **kwargs):
        while not (release.wait() if waiting else release.is_set()):
            pass

    try:
        (finding,) = check(variant(**{where: hang}), timeout=0.15).faults
    finally:
        release.set()
    assert (finding.kind, "in hang" in finding.seen) == ("hangs", True)


@pytest.mark.parametrize("fault", ["plain", "rare global draw", "constructor reseeds"])
def test_global_generators_and_the_callers_instance_are_left_as_they_were(fault):
    env = Drone(fault)
    env.reset(seed=1)
    np.random.normal()  # leaves a spare draw in the state
    before = np.random.get_state(), random.getstate(), env.position.copy()
    check(env)
    np.testing.assert_equal((np.random.get_state(), random.getstate(), env.position), before)


def test_an_instance_that_cannot_be_copied_is_checked_as_far_as_it_can_be():
    env = Plain()
    env.lock = threading.Lock()
    for source in (env, lambda: env):
        report = check(source)
        assert (report.ok, [finding.kind for finding in report.findings]) == (True, ["unchecked"])


def test_copies_of_one_instance_still_show_a_generator_that_the_seed_misses():
    assert [finding.kind for finding in check(Drone("second generator")).faults] == ["seed-ignored"]


def test_a_leak_replays_from_its_history_and_may_be_declared():
    (finding,) = check(lambda: Drone("default changed in place")).faults
    used = Drone("default changed in place")
    for seed, actions in finding.before:
        ww.rollout(used, seed=seed, actions=actions)
    starts = [env.reset(seed=finding.seed)[0]["position"] for env in (used, Drone("default changed in place"))]
    assert (starts[0] != starts[1]).any()
    assert check(lambda: variant(Drone, outlives_episode=True)("default changed in place")).ok


def test_a_new_style_needs_only_its_adapter():
    class Tally:
        def __init__(self, high):
            self.high = high

    class TallyAdapter(Adapter):
        def recognises(self, env):
            return isinstance(env, Tally)

        def adapt(self, env):
            return variant(observation_space=spaces.Box(0, env.high, (2,)))()

    ADAPTERS.append(TallyAdapter())
    try:
        assert [[finding.kind for finding in check(Tally(high)).faults] for high in (1, 0.5)] == [
            [],
            ["obs-out-of-space"],
        ]
    finally:
        ADAPTERS.pop()


def test_a_list_is_refused_rather_than_checked_by_its_first_entry():
    with pytest.raises(ww.WorldwrightError, match="Check each environment by itself"):
        check([Plain, Plain])


def test_the_report_reads_well_repeats_and_can_ignore_a_kind():
    env = variant(observation_space=spaces.Box(0, 0.9, (2,)))
    report = check(env)
    with pytest.raises(AssertionError, match=r"(?s)error: obs-out-of-space.*Seen.*Hurts.*Mend.*Replay.*1 error found"):
        report.assert_ok()
    assert report.to_dict()["findings"] == check(env).to_dict()["findings"]
    assert (report.reward_range, report.return_range, report.traits) == ((0, 1), (0, 10), ["BoxDiscreteActionEnv"])
    assert check(env, ignore=["obs-out-of-space"]).ok
    with pytest.raises(ww.WorldwrightError, match="obs-lag"):
        check(env, ignore=["obs-lags"])


def test_training_warns_of_a_fault_before_compiling_unless_told_not_to(tmp_path, compilations):
    env = variant(observation_space=spaces.Box(0, 0.5, (2,)))
    with pytest.raises(UserWarning, match="obs-out-of-space"):  # warnings are errors here
        ww.train(env, out=tmp_path, progress=False)
    assert not compilations
    with pytest.raises(ww.WorldwrightError, match="sac needs"):
        ww.train(env, "sac", out=tmp_path, progress=False, check=False)


def test_returns_are_compared_with_rainbows_support():
    assert (Rainbow().v_min, Rainbow().v_max, Rainbow().gamma) == (-RAINBOW_SUPPORT, RAINBOW_SUPPORT, RAINBOW_GAMMA)
    report = check(variant(altered=lambda self, obs, reward, *rest: (obs, 20 * reward, *rest)))
    assert (report.ok, [finding.kind for finding in report.findings]) == (True, ["beyond-support"])


def test_the_python_starter_passes_its_own_tests(tmp_path):
    assert main(["new", str(tmp_path / "walk.py"), "--style", "python"]) == 0
    tests = [test for name, test in runpy.run_path(str(tmp_path / "test_walk.py")).items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()


def test_the_command_exits_with_0_1_or_2(tmp_path, capsys):
    file = tmp_path / "drone.py"
    file.write_text(
        "from checker_variants import Drone\ndef make(fault):\n    print('noise')\n    return Drone(fault)\n"
    )
    command = ["check", f"{file}:make", "--effort", "0.05", "--json", "--env-args"]
    for fault, code in (("plain", 0), ("direction of nothing", 1)):
        assert main([*command, json.dumps({"fault": fault})]) == code
        printed = json.loads(capsys.readouterr().out)
        assert printed["ok"] == (code == 0)
    assert (printed["findings"][0]["kind"], printed["findings"][0]["actions"][-1]["push"]) == ("obs-nonfinite", [0, 0])
    assert main([*command, "{}"]) == main(["check", "NoSuch-v0"]) == 2
    file.write_text("def broken(:\n")
    assert main(["check", str(file)]) == 1
    assert "SyntaxError" in capsys.readouterr().out
