"""Every kind, on the reference zoo and on variants of our own."""

import functools
import importlib.util
from pathlib import Path

import checker_variants as variants
import pytest
from trait_worlds import BothWays, Grid, Nim, Slider

import worldwright as ww
from worldwright.checker.report import KINDS
from worldwright.multiagent import ContinuousEnvironment, GridWorld, ResourceEnvironment

ROOT = Path(__file__).parents[2]
ZOO = ROOT.parent / "shared" / "reference" / "faults" / "zoo.py"


def faults(env, effort=0.1, seed=0):
    report = ww.check(env, seed, effort=effort)
    assert not [finding.seen for finding in report.findings if "stopped by" in finding.seen]
    return {finding.kind for finding in report.faults}


@pytest.fixture(scope="module")
def zoo():
    if not ZOO.exists():
        pytest.skip("the reference zoo is not here")
    spec = importlib.util.spec_from_file_location("zoo", ZOO)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_each_fault_of_the_zoo_is_found_under_its_name(zoo):
    found = {name: faults(factory) for name, (_, factory) in zoo.FAULTY.items()}
    assert found == {name: {kind} for name, (kind, _) in zoo.FAULTY.items()}


def test_no_sound_task_of_the_zoo_gets_a_fault(zoo):
    assert not {name: kinds for name, factory in (zoo.CLEAN | zoo.REPAIRED).items() if (kinds := faults(factory))}


@pytest.mark.parametrize(
    ("kind", "cls", "fault"), [(k, *case) for k, cases in variants.FAULTY.items() for case in cases]
)
def test_each_kind_is_found_by_other_mechanisms(kind, cls, fault):
    assert kind in faults(
        functools.partial(cls, fault), 0.25 if cls is variants.Rooms or fault == "curriculum" else 0.1
    )


@pytest.mark.parametrize(("cls", "oddity"), variants.SOUND)
def test_sound_variants_get_no_fault(cls, oddity):
    assert not faults(functools.partial(cls, oddity), 0.25)


@pytest.mark.parametrize(
    "env",
    [
        *(Grid, BothWays, Slider, Nim),
        *(GridWorld(n_agents=2), ContinuousEnvironment(max_steps=50), ResourceEnvironment(12, 12, n_agents=2)),
        *("gym:CartPole-v1", "gym:Blackjack-v1", "gym:FrozenLake-v1", "gym:Pendulum-v1"),
    ],
)
def test_sound_environments_in_every_style_get_no_fault(env):
    assert not faults(env)


def test_the_manual_names_every_kind():
    page = (ROOT / "docs" / "faults.md").read_text("utf-8")
    assert not [kind for kind in KINDS if f"`{kind}`" not in page]
