"""What a release stored opens in every later one. Never write the stored files again: add a migration."""

import contextlib
import functools
import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest
import safetensors.numpy
from stored_runs import BUILT_IN, CASES, LONGER, STEPS, ZIPPED, batch_state, behaviour, own_network, train
from worlds import same_tree

import worldwright as ww
from worldwright.agents import loop
from worldwright.agents.agent import TracedAgent, make_agent
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.groups import new_policy
from worldwright.agents.teams.learner import for_groups
from worldwright.cli import main
from worldwright.core.naming import array_fields, array_names, stored_names
from worldwright.core.naming import stored as stored_as
from worldwright.envs import economy, soft
from worldwright.runs.store._migrations import EARLIER_NAMES
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths
from worldwright.runs.store.format import FORMAT
from worldwright.sources.requirements import AGENTS

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))
RECORDED = json.loads((STORED / "runs/expected.json").read_text("utf-8"))
SECOND = Path(__file__).parent / "format-2"
NAMES = SECOND / "names.json"
RECORDED_SECOND = json.loads((SECOND / "runs/expected.json").read_text("utf-8"))


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored", ignore=shutil.ignore_patterns("runs"))


def test_the_run_loads_and_acts_as_it_did():
    policy = ww.load(STORED / "run")
    for obs, action, value in EXPECTED["policy"]:
        assert (policy(obs), policy.value(obs)) == (action, pytest.approx(value, rel=1e-4))


def test_the_run_resumes_from_all_that_it_saved(stored):
    def arrays(steps, name):
        return safetensors.numpy.load_file(stored / f"run/checkpoints/step-{steps:012d}/{name}.safetensors")

    before = (stored / "run/metrics.jsonl").read_bytes()
    assert main(["train", "--out", str(stored / "run"), "--resume", "--steps", "2080", "--eval-episodes", "0"]) == 0
    after = (stored / "run/metrics.jsonl").read_bytes()
    assert (after.startswith(before), json.loads(after[len(before) :])["steps"]) == (True, 2080)
    assert arrays(2080, "learner")["actor_critic_optimizer/count"] == arrays(2048, "learner")["optimiser/1/count"] + 1
    # One more rollout is 8 steps, so a row whose episode is older than that has gone on from its saved state.
    old, new = (arrays(steps, "rows")["lengths"] for steps in (2048, 2080))
    assert any((new == old + 8) & (old > 0))
    assert not same_tree(ww.load(stored / "run"), ww.load(STORED / "run"))
    # The folder now holds both formats, and falls back on the older.
    older, newer = checkpoint_paths(stored / "run/checkpoints")
    assert [json.loads((path / "manifest.json").read_bytes())["format"] for path in (older, newer)] == [1, FORMAT]
    shutil.rmtree(newer)
    assert same_tree(ww.load(stored / "run"), ww.load(STORED / "run"))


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


def described(tree, replacements=None):
    named = zip(array_names(tree, replacements), jax.tree.leaves(tree), strict=True)
    return [f"{name}:{x.dtype}{list(x.shape)}".replace(" ", "") for name, x in named]


@functools.cache
def training_state(case):
    """The shapes of the trees in a case's checkpoints, found without compiling."""
    env, agent = CASES[case]
    with contextlib.closing(ww.batch(env, agent.num_envs, workers=0 if "hosted" in case else None)) as envs:
        learner, rows = traced_start(envs, agent)
    return {"policy": learner.policy, "learner": learner} | ({} if "hosted" in case else {"rows": rows})


def traced_start(envs, agent):
    policy = new_policy(agent, envs.spec, 0)
    agent = for_groups(agent.for_task(TaskProfile(envs.spec))._specialized(envs.spec), envs.spec)
    clock = loop._Clock(np.zeros(2, np.uint32), np.float32(0), np.float32(1))
    return jax.eval_shape(loop._start, TracedAgent.of(agent), envs, policy, clock)


def unpacked(case, folder):
    if case not in ZIPPED:
        return shutil.copytree(STORED / "runs" / case, folder / case)
    shutil.unpack_archive(STORED / "runs" / f"{case}.zip", folder / case)
    return folder / case


def test_every_agents_names_are_pinned():
    assert {agent.name for _, agent in CASES.values()} == set(AGENTS), (
        f"Add a case to stored_runs.py, and its names to {NAMES.name}."
    )


@pytest.mark.parametrize("case", RECORDED)
def test_every_array_of_format_1_has_its_place_and_the_policy_acts_as_it_did(case, tmp_path):
    run = unpacked(case, tmp_path)
    (path,) = checkpoint_paths(run / "checkpoints")
    assert {file.stem for file in path.glob("*.safetensors")} == set(training_state(case))
    for name, shapes in training_state(case).items():
        Checkpoint(path).read(name, shapes)  # it refuses an array that is missing, spare, or of another shape
    policy = ww.load(run, like=own_network if "own" in case else None)
    assert behaviour(policy) == pytest.approx(RECORDED[case]["stored"], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("case", ["sarsa", "td3-hosted-hindsight", "ppo-wrapped", "muzero", "dqn-codes"])
def test_a_run_of_format_1_goes_on_as_it_did_in_its_release(case, tmp_path):
    run = train(case, unpacked(case, tmp_path), LONGER, resume=True)
    assert behaviour(run.policy) == pytest.approx(RECORDED[case]["resumed"], rel=2e-3, abs=2e-4)
    assert behaviour(run.policy) != pytest.approx(RECORDED[case]["stored"], rel=2e-3, abs=2e-4)
    if case == "muzero":  # its first match after resuming is against a rival of format 1
        assert "versus/earlier" in next(row for row in run.metrics if row["steps"] > STEPS)


@pytest.mark.parametrize("case", [case for case in RECORDED if "taxi" in case])
def test_a_run_that_was_trained_without_its_mask_is_evaluated_and_resumed_under_it(case, tmp_path):
    def forbidden_moves(policy):  # they cost 10, and any other move 1
        return (-ww.evaluate(CASES[case][0], policy, 4, sample=True, max_steps=20).returns - 20).sum() / 9

    run = unpacked(case, tmp_path)
    before = ww.load(run)
    assert (before.expects_mask, forbidden_moves(before)) == (False, 0)
    after = train(case, run, LONGER, resume=True)
    assert (after.steps, ww.load(run).expects_mask, forbidden_moves(after.policy)) == (LONGER, True, 0)
    assert not same_tree(jax.tree.leaves(after.policy), jax.tree.leaves(before))


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_each_agents_defaults_keep_the_arrays_of_format_1_in_order(name):
    settings, recorded = EXPECTED["agents"][name]
    id = {"ddpg": "Pendulum-v1", "td3": "Pendulum-v1", "sac": "Pendulum-v1", "tile-coding": "MountainCar-v0"}.get(name)
    envs = ww.batch(id or ("ConnectFour-v0" if "zero" in name else "FrozenLake-v1"), 2)
    learner, _ = traced_start(envs, make_agent(name, settings))

    def in_order(arrays):  # the order of the weights is that of Adam's moments; a normaliser may lie anywhere
        return sorted(arrays, key=lambda array: array.startswith("policy/observations/"))

    assert in_order(described(learner, EARLIER_NAMES[1])) == in_order(recorded.split())


@pytest.mark.parametrize("id", BUILT_IN)
def test_built_in_environments_keep_the_state_of_format_1(id):
    recorded = json.loads((STORED / "states.json").read_text("utf-8"))[id]
    if id == "Taxi-v4":  # its mask has joined its observation: see `migrated`
        recorded.remove("spare/0:int32[2]")
        recorded += ["spare/0/observation:int32[2]", "spare/0/action_mask:int8[2,6]"]
    assert sorted(described(batch_state(id), EARLIER_NAMES[1])) == sorted(recorded)


@pytest.mark.filterwarnings("ignore:This policy was trained under an action mask", "ignore:.*`.*changed")
@pytest.mark.parametrize("case", RECORDED_SECOND)
def test_a_run_of_format_2_acts_and_goes_on_as_it_did(case, tmp_path):
    run, expected = shutil.copytree(SECOND / "runs" / case, tmp_path / case), RECORDED_SECOND[case]
    for path in (run, *run.glob("saved.safetensors")):
        assert behaviour(ww.load(path)) == pytest.approx(expected["stored"], rel=1e-4, abs=1e-5)
    resumed = train(case, run, LONGER, resume=True)
    assert (resumed.steps, behaviour(resumed.policy) == pytest.approx(expected["stored"])) == (LONGER, False)
    if isinstance(CASES[case][0], str):  # a class was recorded from a script, so it now counts as edited
        assert behaviour(resumed.policy) == pytest.approx(expected["resumed"], rel=2e-3, abs=2e-4)


def stored_names_of(case):
    trees = training_state(case)
    return [f"{tree}/{name}" for tree in ("learner", "rows") if tree in trees for name in array_names(trees[tree])]


@pytest.mark.parametrize("case", CASES)
def test_format_2_keeps_its_names_and_their_order(case):
    """Order counts, since Adam's moments are one vector over the weights."""
    pinned = json.loads(NAMES.read_text("utf-8"))
    assert stored_names_of(case) == pinned[case].split(), "Declare the old name with @stored, or add a format."


def records(tree):
    """Every node of a pytree."""
    yield tree
    for child in jax.tree.leaves(tree, is_leaf=lambda node: node is not tree):
        yield from records(child) if child is not tree else ()


def test_every_record_of_ours_in_a_checkpoint_declares_its_names():
    nodes = {type(node): node for case in CASES for node in records(training_state(case))}
    # A built-in environment's world is named by its own fields, as a user's is.
    ours = [cls for cls in nodes if re.match(r"worldwright\.(?!envs\.)", cls.__module__)]
    assert len(ours) > 30
    assert [cls for cls in ours if set(stored_names(nodes[cls]) or ()) != set(array_fields(cls))] == []


def test_a_renamed_field_keeps_its_stored_name_and_users_names_are_left_alone():
    @stored_as("mean", var="variance")
    class Stats(NamedTuple):
        mean: int
        var: dict

    tree = Stats(0, {"var": 1, "variance": [2]})
    assert array_names(tree) == ["mean", "variance/var", "variance/variance/0"]
    assert array_names(tree, {"variance": "old/1"}) == ["mean", "old/1/var", "old/1/variance/0"]
    with pytest.raises(TypeError, match="each of"):
        stored_as("mean")(NamedTuple("Partial", [("mean", int), ("var", int)]))
