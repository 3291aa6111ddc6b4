"""Findings about the task itself, and what must not be mistaken for a fault."""

import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import worldwright as ww


class Cue(gym.Env):
    """Naming the sign of a cue pays 1."""

    observation_space, action_space, length = spaces.Box(-1, 1, (1,)), spaces.Discrete(2), 10

    def see(self):
        return np.array([self.cues[-1]], np.float32)

    def pay(self, action):
        return float((action == 1) == (self.cues[-1] > 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.cues = 0, [self.draw()]
        return self.see(), {}

    def draw(self):
        return 1 if self.np_random.random() < 0.5 else -1

    def step(self, action):
        reward = self.pay(action)
        self.t, self.cues = self.t + 1, [*self.cues[-20:], self.draw()]
        return self.see(), reward, False, self.t >= self.length, {}


class Walk(gym.Env):
    """Stay on a ledge."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(3)
    each_step, last_step, restarts = -1.0, -2.0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.uniform(-0.1, 0.1)
        return np.array([self.x], np.float32), {}

    def step(self, action):
        self.t, self.x = self.t + 1, self.x + 0.5 * (action - 1) + 0.01
        off, late = bool(abs(self.x) > 3), self.t >= 40
        if self.restarts and (off or late):
            self.reset()
        return np.array([self.x], np.float32), self.last_step if off else self.each_step, off, late and not off, {}


def like(base, **members):
    return type(base.__name__, (base,), members)


def found(env, effort=0.2, **options):
    report = ww.check(env, effort=effort, **options)
    return {finding.kind: finding.severity for finding in report.findings if finding.kind != "beyond-support"}


class Blind(gym.ObservationWrapper):
    def __init__(self, kept):
        super().__init__(gym.make("CartPole-v1"))
        self.kept, self.observation_space = kept, spaces.Box(-np.inf, np.inf, (len(kept),))

    def observation(self, obs):
        return obs[self.kept]


def windows(self):
    self.table = getattr(self, "table", np.linspace(-1, 1, 99, dtype=np.float32))
    return self.table[self.t + 40 * (self.cues[-1] > 0) :][:1]


CASES = {
    "sound": (Cue, {}),
    "cheap failure": (Walk, {"quitting-pays": "note"}),
    "dear failure": (like(Walk, last_step=-100.0), {}),
    "a bonus for staying": (like(Walk, each_step=1.0), {}),
    "an early goal": (like(Walk, last_step=5.0), {}),
    "a cost until the goal": (like(Walk, last_step=-1.0), {}),
    "the first cue": (like(Cue, pay=lambda self, a: float((a == 1) == (self.cues[0] > 0))), {"needs-memory": "note"}),
    "an earlier cue, in noise": (
        like(Cue, pay=lambda self, a: a * self.cues[-3:][0] + self.np_random.normal(0, 0.5)),
        {"needs-memory": "note"},
    ),
    "noise alone": (like(Cue, pay=lambda self, a: a * self.cues[-1] + self.np_random.normal()), {}),
    "hidden velocities": (lambda: Blind([0, 2]), {"needs-memory": "note"}),
    "shown velocities": (lambda: Blind([0, 1, 2, 3]), {}),
    "restarts": (like(Walk, each_step=1.0, restarts=True), {"self-resetting": "warning"}),
    "views": (like(Cue, see=windows), {"obs-view": "note"}),
    "no reward": (like(Walk, each_step=0.0, last_step=0.0), {"constant-reward": "note"}),
    "thousands": (like(Cue, pay=lambda self, a: 1e5 * Cue.pay(self, a)), {"reward-scale": "note"}),
    "millionths": (like(Cue, pay=lambda self, a: 1e-6 * Cue.pay(self, a)), {"reward-scale": "note"}),
    "billions": (like(Cue, pay=lambda self, a: 1e9 * Cue.pay(self, a)), {"reward-scale": "warning"}),
    "a spike": (like(Walk, each_step=0.1, last_step=-1e6), {"reward-scale": "warning"}),
    "a year": (like(Cue, length=35_040), {}),
    "wide bounds": (
        like(
            Cue, action_space=spaces.Box(-1e5, 1e5, (1,)), pay=lambda self, a: float(np.exp(-abs(a[0] - self.cues[-1])))
        ),
        {},
    ),
    "a hidden start": (like(Cue, see=lambda self: np.array([self.cues[-1] * (self.t > 0)], np.float32)), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_task_gets_its_findings_and_no_others(name):
    env, wanted = CASES[name]
    assert found(env) == wanted


def test_bad_luck_under_a_mask_is_no_refusal():
    class Wager(Cue):
        """A forbidden bet is played as a pass."""

        observation_space = spaces.Box(-1, 1, (2,))

        def see(self):
            return np.array(self.cues[-2:] * 2, np.float32)[-2:]

        def action_masks(self):
            return np.array([True, self.cues[-1] > 0])

        def pay(self, action):
            return -1.0 if action and self.cues[-1] > 0 and self.cues[-2:][0] < 0 else 0.1 * self.cues[-1]

    assert found(Wager) == {}


def test_named_constant_features_are_excused_and_others_are_not():
    def padded(*names):
        return like(
            Cue,
            observation_space=spaces.Dict(cue=spaces.Box(-1, 1, (3,)), size=spaces.Box(0, 9, (2,))),
            see=lambda self: {
                "cue": np.array([self.cues[-1], 0.5, 0.5], np.float32),
                "size": np.full(2, 3, np.float32),
            },
            has_constant_features=names,
        )

    assert found(padded("size", "obs['cue'][1]", 'obs["cue"][2]')) == {}
    (fault,) = ww.check(padded("size", "obs['cue'][1]"), effort=0.2).faults
    assert fault.seen.endswith(": obs['cue'][2] = 0.5.")
    assert found(padded("size", "cue", "sizes")) == {"bad-hook": "warning"}


def test_a_check_that_ran_out_of_time_says_so():
    report = ww.check(like(Cue, pay=lambda self, action: time.sleep(0.01) or 1.0 * action), seconds=0.5)
    assert (report.complete, report.to_dict()["complete"], "No fault found" in str(report)) == (False, False, False)
    assert "Time ran out while checking every step" in str(report)


def test_it_is_built_with_its_render_mode():
    def build(self, render_mode=None):
        self.render_mode, self.screen = render_mode, np.zeros((8, 8, 3), np.uint8) if render_mode else None

    assert (
        found(like(Cue, __init__=build, metadata={"render_modes": ["rgb_array"]}, render=lambda self: self.screen))
        == {}
    )
