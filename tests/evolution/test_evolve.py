"""Evolving bodies."""

import json

import numpy as np
import pytest
from PIL import Image

import worldwright as ww
from worldwright.cli import main
from worldwright.designer._drafts import draft_from
from worldwright.envs import soft
from worldwright.runs.evolution import evolve as _evolve
from worldwright.runs.evolution._genomes import Individual, mutate_body
from worldwright.runs.evolution._selection import cell_of, select_parent, survivors

SLAMMED = """
from worldwright.envs import soft

class Slammed(soft.JumperV0):
    def _start(self, key):
        at_rest = self._init_sim_state
        return {"sim_state": at_rest._replace(positions=at_rest.positions.at[:, 1].add(-0.105))}
"""
SMALL = {"population": 8, "shape": (2, 3), "env_args": {"max_steps": 40}, "progress": False}


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    return ww.evolve("Walker-v0", seed=1, out=tmp_path_factory.mktemp("evolved"), generations=8, **SMALL)


def test_it_improves_and_the_winner_replays_on_the_plain_task(evolved):
    best = [row["best"] for row in evolved.history]
    assert (len(best), best[-1]) == (8, evolved.best_return)
    assert best == sorted(best)
    assert evolved.best_body.shape == (2, 3)
    assert best[-1] > 1.2 * best[0] > 0
    env = ww.make("Walker-v0", body=evolved.path / "best.json", max_steps=40)
    assert ww.rollout(env, actions=evolved.best_actions, jit=True).total_reward == pytest.approx(best[-1], abs=1e-3)
    assert draft_from((evolved.path / "bodies" / "02.json").read_bytes(), "")["objects"][1]["name"] == "robot"
    for name in ("curve.png", "gallery.png", "episode.gif"):
        with Image.open(evolved.path / name) as picture:
            assert np.array(picture.convert("L")).std() > 5
    winners = [json.loads(file.read_text()) for file in sorted((evolved.path / "bodies").iterdir())]
    assert winners[0]["ground_depth"] == pytest.approx(evolved.ground_depth, abs=1e-3)
    assert {(one["ground_depth"] < 0.3, one["rests_on_sinking"]) for one in winners} == {(True, False)}


def test_a_score_that_comes_from_being_thrown_out_of_the_ground_is_said_to(tmp_path, capsys):
    (task := tmp_path / "slammed.py").write_text(SLAMMED)
    result = ww.evolve(
        task, out=tmp_path / "out", generations=1, population=2, shape=(1, 1), env_args={"max_steps": 40}
    )
    assert (result.ground_depth > 0.5, result.best_return > 1, result.rests_on_sinking) == (True, True, True)
    assert "and its score rests on that" in capsys.readouterr().err
    assert json.loads((result.path / "best.json").read_text())["rests_on_sinking"]


def test_after_a_kill_it_goes_on_to_the_same_result_without_compiling(evolved, tmp_path, monkeypatch, compilations):
    def dying(*args):
        if len(calls) == 3:
            raise SystemExit
        calls.append(None)
        return generation(*args)

    calls, generation = [], _evolve._generation
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(_evolve, "_generation", dying)
        ww.evolve("Walker-v0", seed=1, out=tmp_path, generations=8, **SMALL)
    flags = ["--population", "8", "--shape", "2", "3", "--env-args", '{"max_steps": 40}', "--out", str(tmp_path)]
    assert main(["evolve", "Walker-v0", "--seed", "2", *flags]) == 2
    assert main(["evolve", "Walker-v0", "--seed", "1", "--generations", "8", *flags]) == 0
    resumed, whole = (json.loads((path / "evolution.json").read_text()) for path in (tmp_path, evolved.path))
    assert resumed["ranked"] == whole["ranked"]
    assert "jit(_returns)" not in compilations


def test_map_elites_keeps_the_best_of_each_cell(evolved, tmp_path):
    result = ww.evolve("Walker-v0", out=tmp_path, algorithm="map-elites", generations=99, target=0.15, **SMALL)
    assert [row["best"] >= 0.15 for row in result.history] == [False] * (len(result.history) - 1) + [True]
    assert (tmp_path / "map.png").exists()
    bodies = np.array([[[3, 1]], [[1, 4]], [[3, 3]], [[3, 0]], [[3, 1]]])
    everyone = [Individual(body, None, score) for body, score in zip(bodies, [1, 5, 2, 0, 3], strict=True)]
    assert [cell_of(body) for body in bodies[1:4]] == [(9, 4), (9, 9), (4, 9)]
    assert [one.score for one in survivors("map-elites", everyone, 2)] == [5, 2, 0]
    assert [one.score for one in survivors("ga", everyone, 3)] == [5, 3, 2]
    rng, ranked = np.random.default_rng(0), survivors("ga", everyone, 9)
    chosen = [select_parent("ga", ranked, rng).score for _ in range(300)]
    assert chosen.count(5) > chosen.count(3) > chosen.count(0) > 0


def test_a_mutate_body_is_another_sound_one():
    rng, body = np.random.default_rng(0), np.array([[3, 0, 0], [1, 0, 0]])
    for _ in range(300):
        before, body = body, mutate_body(body, rng)
        assert (soft.is_connected(body), soft.has_actuator(body), (body != before).any()) == (True, True, True)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("CartPole-v1", {}, "has no body to evolve"),
        ("Walker-v0", {"algorithm": "map_elites"}, "Did you mean 'map-elites'"),
        ("Walker-v0", {"shape": (5, 500)}, "Each side of shape"),
        ("Walker-v0", {"env_args": {"body": [[3]]}}, "chooses 'body' itself"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(task, options, words, tmp_path):
    with pytest.raises(ww.WorldwrightError, match=words):
        ww.evolve(task, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_bodies_can_be_scored_by_training(tmp_path):
    options = SMALL | {"population": 2, "controller": "ppo", "ppo_steps": 16, "generations": 2}
    result = ww.evolve("Walker-v0", out=tmp_path, **options)
    env = ww.make("Walker-v0", body=result.best_body, pad_to=(2, 3), max_steps=40)
    assert ww.evaluate(env, ww.load(tmp_path / "policy-2"), 1).mean_return == pytest.approx(result.best_return)


def test_after_an_edit_no_old_score_competes(tmp_path):
    text = """
import worldwright as ww
class Task(type(ww.make("Walker-v0"))):
    def step(self, state, action):
        obs, after, reward, done = super().step(state, action)
        return obs, after, reward + BONUS * ~state.done, done
"""
    options = SMALL | {"population": 2, "out": tmp_path / "out"}
    (file := tmp_path / "task.py").write_text(text.replace("BONUS", "10.0"))
    assert ww.evolve(file, generations=1, **options).best_return > 390
    file.write_text(text.replace("BONUS", "0.0"))
    with pytest.warns(UserWarning, match="task.py changed after generation 1"):
        result = ww.evolve(file, generations=2, **options)
    assert max(result.best_return, *(row["best"] for row in result.history)) < 10
