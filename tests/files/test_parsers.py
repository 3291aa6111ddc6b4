"""Seeded properties of the parsers that are ours: what is written is read back, and damage gets a clear error."""

import contextlib
import copy
import json
import random

import numpy as np
import pytest

import worldwright as ww
from worldwright.envs import soft
from worldwright.envs.economy._scenarios.layouts import read_layout
from worldwright.envs.maze import layout_from_ascii
from worldwright.runs.sweeps import _file as _sweep_file

ODD_VALUES = [None, True, -1, 0, 2.5, 10**30, float("nan"), "", "1", "é", [], [[]], [None], {}, {"a": 1}]


def mistyped(text, chance, alphabet):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(["", *alphabet]) + text[at + chance.randint(0, 2) :]
    return text


def damaged(data, chance):
    """A copy with one part, at any depth, replaced or removed."""
    data = holder = copy.deepcopy(data)
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
            break
        holder = holder[key]
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return data


def test_mazes():
    chance, refused = random.Random(0), 0
    for seed in range(300):
        cells = np.random.default_rng(seed).integers(2, size=(chance.randint(1, 6), chance.randint(1, 6)))
        cells[0, 0] = 0
        end, indent = chance.choice(["\n", "\r\n", " \n"]), " " * chance.randint(0, 4)
        text = "".join(indent + "".join(".#"[cell] for cell in row) + end for row in cells)
        np.testing.assert_array_equal(layout_from_ascii(text), cells)
        text = mistyped(text, chance, "#. \n\t0é")
        try:
            read = layout_from_ascii(text)
        except ww.WorldwrightError:
            refused += 1
        else:
            assert [[".#"[cell] for cell in row] for row in read] == [list(row) for row in text.split()]
    assert 50 < refused < 280


def test_economy_layouts(tmp_path):
    chance, file = random.Random(0), tmp_path / "layout.txt"
    for seed in range(300):
        cells = np.random.default_rng(seed).integers(4, size=(chance.randint(1, 5), chance.randint(1, 5)))
        end, symbols = chance.choice(["\n", "\r\n", ";", ";\n", ";\r\n"]), chance.choice([".SW@", " SW@"])
        text = "".join("".join(symbols[cell] for cell in row) + end for row in cells)
        file.write_bytes(text.encode())
        np.testing.assert_array_equal(read_layout(file, cells.shape).draw(), cells)
        file.write_bytes((text := mistyped(text, chance, "SW@.;\n\t,é")).encode())
        with contextlib.suppress(ww.WorldwrightError):
            assert np.bincount(read_layout(file, (9, 20)).draw().ravel(), minlength=4)[1:].tolist() == [
                text.count(symbol) for symbol in "SW@"
            ]


def test_worlds(tmp_path):
    chance, file, refused = random.Random(0), tmp_path / "world.json", 0
    for seed in range(40):
        world = soft.EvoWorld()
        for place in range(chance.randint(1, 3)):
            body = soft.sample_robot((chance.randint(1, 4), chance.randint(1, 4)), rng=10 * seed + place)[0]
            world.add_from_array(f"objet é{place}", body, 5 * place, chance.randint(0, 3))
        world.to_json(file)
        data = world.to_json_dict()
        assert soft.EvoWorld.from_json(file).to_json_dict() == data
        for _ in range(20):
            file.write_text(json.dumps(damaged(data, chance)))
            try:
                soft.EvoWorld.from_json(file)
            except ww.WorldwrightError as error:
                refused += "world.json" in str(error)
    assert refused > 500


def test_goals():
    pytest.importorskip("mujoco")
    from worldwright.envs.physics3d._tasks._goal_text import GoalError, parse_goal

    def drawn(depth):
        name = chance.choice(["And", "red", "0.5", "-1e3", "été_2"])
        return (
            name,
            [drawn(depth - 1) for _ in range(chance.randint(1, 3))] if depth and chance.random() < 0.7 else None,
        )

    def written(name, arguments):
        gap = chance.choice(["", " ", "\n", "\r\n\t"])
        return name + (f"{gap}({gap}{f',{gap}'.join(written(*a) for a in arguments)})" if arguments else gap)

    def plain(term):
        return term.text, term.arguments and [plain(argument) for argument in term.arguments]

    chance, columns = random.Random(0), []
    for _ in range(500):
        goal = drawn(3)
        text = written(*goal)
        assert plain(parse_goal(text)) == goal
        try:
            parse_goal(text := mistyped(text, chance, "(),x "))
        except GoalError as error:
            columns.append(0 <= error.column <= len(text))
        else:
            assert text.count("(") == text.count(")")
    assert (all(columns), len(columns) > 100) == (True, True)


def test_sweeps(tmp_path, monkeypatch):
    sound = {
        "envs": [{"env": "a", "name": "b", "args": {"size": 3}}],
        "agents": ["ppo", "dqn"],
        "seeds": [1, 2],
        "steps": 10,
        "search": "random",
        "samples": 2,
        "files": [],
        "settings": {"gamma": {"low": 0.1, "high": 0.9, "log": True}, "ppo": {"hidden": [[4], [8]], "epochs": [1, 2]}},
    }
    built = _sweep_file._Environment("a", "a", {}, [], [], (None, None))
    monkeypatch.setattr(_sweep_file, "_environment", lambda *_: built)  # building one is slow
    chance, outcomes = random.Random(0), []
    for data in [sound, *(damaged(sound, chance) for _ in range(400))]:
        monkeypatch.setattr(_sweep_file, "read_toml", lambda _, data=data: data)
        try:
            trials = _sweep_file.read_sweep(tmp_path / "sweep.toml").trials
        except ww.WorldwrightError as error:
            outcomes.append(str(error).count("sweep.toml: `"))
        else:
            assert len({trial.name for trial in trials}) == len(trials) > 0
            outcomes.append(len(trials) * 10)
    assert (outcomes[0], 0 in outcomes, outcomes.count(1) > 200) == (80, False, True)


def test_tasks():
    pytest.importorskip("mujoco")
    from worldwright.core.toml_table import Table
    from worldwright.envs.physics3d._tasks import _task
    from worldwright.envs.physics3d._tasks import env as _env

    file = _env.SHIPPED / "tasks" / "stack.toml"
    scene, table = ww.make(file).config.scene, _task.read_task_file(file)
    family, sound = _env.family_of(table, None), table.values
    chance, refused = random.Random(0), 0
    for _ in range(400):
        data = damaged(sound, chance)
        if chance.random() < 0.3:
            data = sound | {"goal": mistyped(sound["goal"], chance, "(),x -1")}
        try:
            task = _task.compile_task(Table(data, file), family, scene)
        except ww.WorldwrightError as error:
            refused += "stack.toml: `" in str(error)
        else:
            assert np.isfinite(_task.packed(task)).all()
    assert refused > 100
