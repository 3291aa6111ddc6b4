"""Families, tasks and their goals."""

import re
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import worldwright as ww
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d import TaskEnv, load_tasks, success_rates
from worldwright.envs.physics3d._tasks._family import SHIPPED, read_family
from worldwright.envs.physics3d._tasks._goal_names import compile_goal
from worldwright.envs.physics3d._tasks._goal_text import parse_goal
from worldwright.envs.physics3d._tasks._goals import evaluate_goal
from worldwright.envs.physics3d._tasks._scene import View, compile_scene

EXAMPLES = Path(__file__).parents[2] / "examples"
FAMILY = (SHIPPED / "families" / "tabletop.toml").read_text().replace('"tabletop"', '"bench"').replace("150", "12")
FAMILY += """
crate = { site = "dish_floor", rect = [0, -0.01, 0.1, 0.01], kind = "box", contact = "dish" }
speck = { site = "table_top", rect = [0, 0, 0.01, 0.01] }
lid = { site = "blue_top", rect = [0, 0, 0, 0] }
"""
FAMILY = FAMILY.replace("0.2, 0.0] }", "0.2, 0.0], yaw = 1.5707963 }")
TASK = {
    "schema": "1",
    "task": '"mine"',
    "family": '"bench"',
    "goal": '"On(red, tray)"',
    "active": '["table", "dish", "red"]',
    "place": '[{ slot = "red", region = "home" }]',
}
BOTH = '["table", "dish", "red", "blue"]'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    cube = shutil.copytree(SHIPPED / "assets", root / "assets") / "cube.xml"
    cube.write_text(cube.read_text().replace("</body>", '<site name="top" pos="0 0 0.02"/></body>'))
    for folder in ("families", "tasks"):
        (root / folder).mkdir()
    (root / "families" / "bench.toml").write_text(FAMILY)
    return root


@pytest.fixture
def write(project):
    def task(**changes):
        lines = [f"{key} = {value}" for key, value in (TASK | changes).items() if value is not None]
        (file := project / "tasks" / "mine.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        return file

    return task


@pytest.fixture(scope="module")
def goal_status(project):
    """Whether a goal holds, and its shortfall, in a scene that is laid out by hand."""
    family = read_family(project / "families" / "bench.toml")
    scene = compile_scene(family, False)
    mj, turn = scene.mj, np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])

    def of(text, red=(0, 0, 0), blue=(9, 9, 9), touching=(), tilt=0.0, lift=0.0):
        points, quaternions = np.zeros((mj.nbody + mj.nsite + 8, 3)), np.zeros((mj.nbody, 4))
        points[mj.body("red_cube").id] = points[mj.nbody + mj.site("red_top").id] = red
        points[mj.body("blue_cube").id] = blue
        quaternions[:, 1] = np.sin(tilt / 2)
        qpos, pairs = np.eye(mj.nq)[2] * lift, np.zeros((len(scene.owners),) * 2, bool)
        for other in map(scene.owners.index, touching):
            pairs[scene.owners.index("red"), other] = pairs[other, scene.owners.index("red")] = True
        axes = np.where(scene.regions.turns[:, None, None], turn, np.eye(3))
        goal = compile_goal(parse_goal(text), family, scene, range(6))
        holds, shortfall = evaluate_goal(
            goal, View(points, quaternions, qpos, pairs, np.zeros((8, 3)), axes), scene.regions
        )
        return bool(holds), pytest.approx(float(shortfall), abs=1e-6)

    return of


@pytest.mark.parametrize(
    ("goal", "layout", "holds", "shortfall"),
    [
        ("In(red, tray)", {"red": (0.054, -0.054, -0.039)}, True, 0),
        ("In(red, tray)", {"red": (0.085, 0, 0.08)}, False, 0.05),
        ("AtRegion(red_top, home)", {"red": (0, -0.1, 0.119)}, True, 0),
        ("AtRegion(red_top, home)", {"red": (0, -0.07, 0)}, False, 0.01),
        ("On(red, tray)", {"red": (0, 0, 0.079)}, True, 0),
        ("On(red, tray)", {"red": (0, 0, 0.09)}, False, 0.01),
        ("On(red, tray)", {"red": (0, 0, -0.006)}, False, 0.001),
        ("In(red, crate)", {"red": (0, 0.09, 0), "touching": ["dish"]}, True, 0),
        ("In(red, crate)", {"red": (0.09, 0.05, 0), "touching": ["dish"]}, False, 0.08),
        ("Not(In(red, crate))", {"red": (0, 0.09, 0)}, True, 0),
        ("On(red, blue)", {"blue": (0.029, 0, -0.04), "touching": ["blue"]}, True, 0),
        ("On(red, blue)", {"blue": (0.031, 0, -0.04), "touching": ["blue"]}, False, 0.001),
        ("On(red, blue)", {"blue": (0, 0, 0.04), "touching": ["blue"]}, False, 0.08),
        ("On(red, blue)", {"blue": (0, 0, -0.05)}, False, 0.01),
        ("Near(red, blue, 0.5)", {"blue": (0.3, 0, 0.39)}, True, 0),
        ("Near(red, blue, .4)", {"blue": (0.3, 0, 0.4)}, False, 0.1),
        ("Above(red, blue, 1e-1)", {"blue": (5, 5, -0.11)}, True, 0),
        ("Above(blue, red, 0.1)", {"blue": (5, 5, -0.11)}, False, 0.21),
        ("Upright(red, 0.05)", {"tilt": 0.3}, True, 0),
        ("Upright(red, 0.05)", {"tilt": np.pi / 2}, False, 0.95),
        ("And(Joint(robot_lift, le, 0.125), Joint(robot_lift, 'ge', 0.125))", {"lift": 0.125}, True, 0),
        ("Or(Joint(robot_lift, lt, 0.125), Joint(robot_lift, gt, 0.125))", {"lift": 0.125}, False, 0),
        ("Joint(robot_lift, gt, 0.1)", {"lift": 0.04}, False, 0.06),
        ("Touching(robot, red)", {"touching": ["robot"]}, True, 0),
        ("Touching(red, blue)", {"blue": (0, 2, 0), "touching": ["robot"]}, False, 2),
        ("And(Above(red, table, 1), Above(red, table, 2), Above(red, table, 4))", {}, False, 7),
        ("Or(Above(red, table, 2), Not(Above(red, table, -1)))", {}, False, 1),
    ],
)
def test_each_predicate(goal_status, goal, layout, holds, shortfall):
    assert goal_status(goal, **layout) == (holds, shortfall)


def test_random_logic_agrees_with_python(goal_status):
    rng = np.random.default_rng(0)

    def draw(depth):
        if not depth or rng.random() < 0.15:
            return f"Above(red, table, {(height := rng.choice([-1, 1]))})", height < 0
        (a, p), (b, q) = draw(depth - 1), draw(depth - 1)
        return [(f"And({a}, {b})", p and q), (f"Or({a},\n{b})", p or q), (f"Not({a})", not p)][rng.integers(3)]

    goals = [draw(5) for _ in range(60)]
    assert [goal_status(text)[0] for text, _ in goals] == [truth for _, truth in goals]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"goall": '"x"'}, "`goall` is not a known key. Did you mean 'goal'"),
        ({"schema": "2"}, "reads only schema = 1"),
        ({"goal": None}, "`goal` is missing"),
        ({"goal": '"Under(red, tray)"'}, "`goal` at character 1 names 'Under', which is not a predicate"),
        ({"goal": '"On(rad, tray)"'}, "character 4 names 'rad'.*Did you mean 'red'"),
        ({"goal": '"In(red, trey)"'}, "character 9 names 'trey', which is not a region"),
        ({"goal": '"In(red, dish)"'}, "needs a region, but 'dish' is a slot"),
        ({"goal": '"On(blue, tray)"'}, "the slot 'blue', which is parked"),
        ({"goal": '"On(red, tray) x"'}, "character 15 has text after its end"),
        ({"goal": '"On(red, tray"'}, "ends where a comma or a closing bracket is due"),
        ({"goal": '"Near(red, dish, 0,5)"'}, r"4 arguments, but its form is Near\(a, b, distance\)"),
        ({"goal": '"Near(red, dish, nan)"'}, "'nan' where a number"),
        ({"goal": "\"__import__('os').mkdir('ran')\""}, "has text after its end"),
        ({"goal": f'"{"Not(" * 900}"'}, "character 65 is nested deeper than the limit of 16"),
        ({"goal": f'"And({"Upright(red, 1), " * 32}Upright(red, 1))"'}, "more predicates than the limit of 32"),
        ({"goal": f'"{" " * 5000}"'}, "longer than the limit"),
        ({"active": '["table", "rde"]'}, "`active` names 'rde', which is not a slot"),
        ({"active": BOTH}, "`place` has no entry for 'blue'"),
        ({"place": '[{ slot = "red", region = "hom" }]'}, r"`place\[0\].region` names 'hom'.*'home'"),
        ({"place": '[{ slot = "red", on = "blue" }]'}, "not a slot that is placed before it"),
        ({"place": '[{ slot = "red", region = "mark" }]'}, "lies on the slot 'mat', which must be active"),
        ({"place": '[{ slot = "red" }]'}, r"`place\[0\]` needs either"),
        ({"joints": "{ robot_lift = [0.1, 0.9] }"}, "`joints.robot_lift` must be .* 0.012 to 0.2"),
        ({"shaping": "{ goal_weight = -1 }"}, "`shaping.goal_weight` must be a number from 0"),
        ({"shaping": "{ reach_margin = 0 }"}, "`shaping.reach_margin` is 0"),
        ({"family": '"desk"'}, "whose file is missing"),
    ],
)
def test_a_faulty_task_gets_its_file_and_place(write, changes, words):
    with pytest.raises(ww.WorldwrightError, match=f"^{re.escape(str(write(**changes)))}: .*{words}"):
        ww.make(write(**changes))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"bench"', '"other"', "mine.toml: `family` is 'bench', but .* holds the family 'other'"),
        ("horizon", "horizen", "odd.toml: `horizen` is not a known key"),
        ("assets/mat.xml", "assets/mad.xml", "odd.toml: `slots.mat.asset` names a file that is missing"),
        ("speck =", "dish =", "odd.toml: `regions.dish` is the name of a slot too"),
        ('"mat_centre"', '"centre"', "odd.toml: `regions.mark.site` names 'centre'.*'mat_centre'"),
        (", pos = [0.3, 0.06, 0.0]", "", "odd.toml: `slots.mat.pos` is missing"),
        ("radius = 0.03,", "radius = 0.03, yaw = 1,", "odd.toml: `slots.red.yaw` does not apply to a free slot"),
        ("[-0.8, 1.8,", "[", "odd.toml: `base_qpos` .* a list of 6 numbers"),
        ("[slots]", "[slots", "odd.toml is not valid TOML.*line 10"),
    ],
)
def test_a_faulty_family_gets_its_file_and_place(project, write, old, new, words):
    (file := project / "families" / "odd.toml").write_text(FAMILY.replace(old, new))
    with pytest.raises(ww.WorldwrightError, match=words):
        TaskEnv(write(), family=file)


def test_placements(write):
    def starts(place, **changes):
        qpos = ww.make(write(active=BOTH, place=place, **changes)).draw_starts(256)
        return qpos[:, :6], qpos[:, 6:13], qpos[:, 13:]

    first = '[{ slot = "blue", region = "anywhere", separation = 0.12 }, '
    robot, red, blue = starts(first + '{ slot = "red", region = "anywhere", random_yaw = true }]')
    assert np.linalg.norm(red[:, :2] - blue[:, :2], axis=1).min() >= 0.12
    np.testing.assert_allclose(
        [blue[:, :3].min(0), blue[:, :3].max(0)], [[0.22, -0.18, 0.03], [0.38, 0.18, 0.03]], atol=0.006
    )
    assert (blue[:, 3:] == [1, 0, 0, 0]).all()
    assert np.ptp(2 * np.arctan2(red[:, 6], red[:, 3])) == pytest.approx(2 * np.pi, abs=0.2)
    np.testing.assert_allclose(np.ptp(robot, axis=0), [0.1, 0.1, 0.02, 0.1, 0, 0], rtol=0.05)

    for second in ('on = "blue"', 'region = "lid"'):  # a region may lie on an object that has just been placed
        posed, above, same = starts(first + f'{{ slot = "red", {second} }}]', joints="{ robot_wrist = [1, 2] }")
        np.testing.assert_allclose(above[:, :3] - same[:, :3], np.tile([0, 0, 0.05], (256, 1)), atol=1e-6)
        np.testing.assert_array_equal(np.c_[same, posed[:, :3]], np.c_[blue, robot[:, :3]])  # draws are independent
        assert 1 <= posed[:, 3].min() < 1.05 < 1.95 < posed[:, 3].max() <= 2

    _, red, _ = starts('[{ slot = "red", region = "crate" }, { slot = "blue", region = "home" }]')
    np.testing.assert_allclose(np.ptp(red[:, :2], axis=0), [0.02, 0.1], rtol=0.05)  # it turns with the dish


CROWDED = {"active": BOTH, "place": '[{ slot = "red", region = "speck" }, { slot = "blue", region = "speck" }]'}


def test_the_tasks_own_checks(write):
    def faults(**changes):
        return {fault["kind"]: fault for fault in ww.make(write(**changes)).find_faults(7)}

    assert not faults()
    assert set(faults(goal='"In(red, home)"')) == {"goal-at-reset"}
    assert "No room was found for 'blue'" in faults(**CROWDED)["start-impossible"]["seen"]
    trivial = faults(goal='"Joint(robot_lift, lt, 0.1)"')["goal-trivial"]
    assert (trivial["severity"], trivial["actions"][0].tolist()) == ("warning", [0, 0, -1, 0, 0])
    with pytest.raises(ww.WorldwrightError, match="No room was found for 'blue' in 64 draws"):
        ww.make(write(**CROWDED)).draw_starts(256)


def test_frozen_starts(write, project):
    np.save("starts.npy", table := ww.make(write()).draw_starts(256)[:3])
    env, keys = ww.make(write(), starts="starts.npy"), jax.random.split(jax.random.key(0), 30)
    qpos = jax.jit(jax.vmap(env.initial), compiler_options=UNOPTIMISED)(keys).data.qpos
    np.testing.assert_array_equal(np.unique(qpos, axis=0), np.unique(table, axis=0))
    with pytest.raises(ww.WorldwrightError, match=r"shape \(count, 20\)"):
        ww.make(write(), starts=table[:, 1:])


def test_a_scripted_controller_completes_every_task_and_changing_task_compiles_nothing(write, compilations):
    tasks = load_tasks(suite="basics")
    assert {f"Arm{task.name.title()}-v0" for task in tasks} == {id for id in ww.registered() if id.startswith("Arm")}
    rates = runpy.run_path(str(EXAMPLES / "scripted_arm.py"))["play"](tasks, episodes=2)
    assert rates == dict.fromkeys(["lift", "place", "push", "reach", "stack"], 1.0)
    assert compilations.count("jit(_step)") == 1

    envs, rest = ww.batch(tasks * 2), np.zeros((10, 5), np.float32)
    obs, state = envs.reset(jax.random.key(0))
    assert np.asarray(obs)[:5, -11:-9].tolist() == [[1, 0]] * 4 + [[1, 1]]
    lowering = ww.make(write(family='"tabletop"', goal='"Joint(robot_lift, lt, 0.1)"'))
    crowded = ww.make(
        write(family='"tabletop"', **CROWDED | {"place": CROWDED["place"].replace('"speck"', '"tray", separation = 1')})
    )
    mixed = np.stack([lowering.task] * 9 + [crowded.task])
    state = envs.update(state, task=mixed, success_weight=1.0, goal_weight=0.0, reach_weight=0.0)
    compilations.clear()
    state, step = envs.step(state, rest)
    obs = np.asarray(step.obs)
    assert not np.any(step.info["misplaced"])  # the new task waits for the next episode
    assert not obs[0, 13:20].any() and not obs[0, 32:38].any()  # noqa: PT018
    np.testing.assert_allclose(obs[1, -9:-6] + obs[1, -6:-3], obs[1, 6:9], atol=1e-6)
    np.testing.assert_allclose(obs[1, 6:9] + obs[1, -3:], [0.27, 0.2, 0.004], atol=1e-6)
    for _ in range(149):
        state, step = envs.step(state, rest)
    data = jax.device_get(state.states.world.data)
    assert (data.qpos[0, 15], (data.mocap_pos[0, :, 2] == -50).tolist()) == (50, [False, True, False])
    seen = []
    for speed in [-1] * 7 + [1] * 7:
        state, step = envs.step(state, rest + np.float32([0, 0, speed, 0, 0]))
        step = jax.device_get(step)
        seen.append((step.reward[0], step.info["success"][0], step.info["success_any"][0]))
        assert step.info["misplaced"].tolist() == step.terminated.tolist() == [False] * 9 + [True]
    assert list(dict.fromkeys(seen)) == [(0, False, False), (1, True, True), (0, False, True)]
    assert "jit(_step)" not in compilations


def test_success_rates_and_the_shaped_reward(write):
    shaping = "{ goal_weight = 2, goal_margin = 0.5, reach_weight = 0, reach_margin = 0 }"
    low = ww.make(write(task='"low"', goal='"Joint(robot_lift, lt, 0.3)"'))
    far = ww.make(write(task='"far"', goal='"Above(dish, table, 0.5)"', shaping=shaping))

    assert success_rates([low, far], None, 2) == {"low": {"any": 1, "end": 1}, "far": {"any": 0, "end": 0}}
    assert ww.evaluate(far, None, 2).mean_return == pytest.approx(12 * 2 * 0.1, rel=1e-4)
    example = ww.make(EXAMPLES / "tasks" / "red_to_tray.toml")
    assert (example.name, example.suite, example.instruction) == (
        "red_to_tray",
        "mine",
        "Stand the red cube in the tray",
    )
    with pytest.raises(ww.WorldwrightError, match=r"no task file of the suite 'basic'\. Did you mean 'basics'"):
        load_tasks(suite="basic")
