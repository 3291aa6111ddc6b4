"""An environment's own checks."""

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from trait_worlds import Grid
from worlds import Slider

import worldwright as ww


def found(*faults):
    cls = type("Audited", (Grid,), {"find_faults": lambda self, seed: iter(faults)})
    return ww.check(cls, effort=0.02).faults


def test_each_fault_is_reported_with_its_replay():
    faults = found(
        {"kind": "goal-trivial", "seen": "Going right wins.", "seed": 3, "actions": [1, 1]},
        {"kind": "task-fault", "seen": "One."},
        {"kind": "task-fault", "seen": "Two."},
    )
    assert [(fault.severity, fault.seen) for fault in faults] == [
        ("error", "One."),
        ("error", "Two."),
        ("warning", "Going right wins."),
    ]
    assert faults[2].reproduce == "reset(seed=3), and the action 1 2 times"


def test_an_unknown_kind_is_named():
    (fault,) = found({"kind": "goal-trivia", "seen": ""})
    assert fault.kind == "raises"
    assert "Did you mean 'goal-trivial'" in fault.seen


def test_a_compiled_environment_may_say_that_features_are_constant():
    class Padded(Slider):
        observation_space = spaces.Box(-np.inf, np.inf, (2,))
        has_constant_features = True

        def observe(self, world):
            return jnp.append(super().observe(world), 0.5)

    report = ww.check(Padded, effort=0.2)
    assert [finding.severity for finding in report.findings if finding.kind == "constant-obs"] == ["note"]
