"""Worlds, their files, bodies, templates and the lattice."""

import json
import time

import numpy as np
import pytest
from evogym_reference import RECORDED
from recorded.world_sums import world_sum

import worldwright as ww
from worldwright.envs import soft

BODY = [[3, 0, 4], [1, 2, 3]]


def small_world():
    world = soft.EvoWorld()
    world.add_from_array("ground", [[5] * 6], 0, 0)
    world.add_from_array("robot", [[3, 1], [4, 2]], 1, 1, [[0, 0, 1], [1, 2, 3]])  # the lower pair is cut
    return world


def build(world, **options):
    return soft.instantiate_world(soft.compile_world_template(world), **options)


def test_the_terrains_equal_evolution_gyms():
    with np.load(RECORDED) as file:
        sums = dict(file["worlds"].tolist())
    assert len(sums) == 33
    assert {name: world_sum(soft.data_path(name)) for name in sums} == sums


def test_data_path_works_without_a_cache_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WORLDWRIGHT_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert soft.EvoWorld.from_json(soft.data_path("Walker-v0.json")).grid_width == 100
    with pytest.raises(ValueError, match=r"Did you mean 'Walker-v0\.json'"):
        soft.data_path("Walkr-v0.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_world_survives_saving_also_on_windows(tmp_path, encoding):
    world = small_world()
    world.add_from_array("bjälke", [[1]], 5, 3)
    world.grid_width = 9
    data = world.to_json_dict()
    text = json.dumps(data | {"metadata": {"spawn": [1, 1]}}, indent=2, ensure_ascii=False)
    (tmp_path / "w.json").write_text(text, encoding, newline="\r\n")
    soft.EvoWorld.from_json(tmp_path / "w.json").to_json(tmp_path / "again.json")
    again = soft.EvoWorld.from_json(tmp_path / "again.json")
    assert again.to_json_dict() == data
    assert (again.grid_width, data["objects"]["robot"]["indices"]) == (9, [10, 11, 19, 20])
    assert again.objects["robot"].get_structure().tolist() == [[3, 1], [4, 2]]
    assert again.objects["robot"].get_connections().tolist() == [[0, 0, 1], [1, 2, 3]]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("types", None, "'types' is missing"),
        ("types", [3], "'types' has a length of 1"),
        ("types", [3, 1, 4, 17], "'types' holds the unknown voxel code 17"),
        ("types", [3, 1, 4, True], "'types' holds the unknown voxel code True"),
        ("indices", [], "'indices' is empty"),
        ("indices", "7, 8", "'indices' must be a list"),
        ("indices", [7, 7, 13, 14], "'indices' repeats 7"),
        ("indices", [7, 8, 13, 99], "'indices' holds 99"),
        ("indices", [7, 8, 13, 1.5], "'indices' holds 1.5"),
        ("neighbors", {"7": [1]}, "'neighbors' joins 7 to 1, which is outside"),
        ("neighbors", {"7": [14]}, "'neighbors' joins 7 to 14, which do not share"),
        ("neighbors", {"x": [7]}, "'neighbors' must map"),
        ("neighbors", {}, "is disconnected"),
    ],
)
def test_a_malformed_object_is_named_with_its_key(tmp_path, key, value, message):
    data = small_world().to_json_dict()
    data["objects"]["robot"] = {k: v for k, v in (data["objects"]["robot"] | {key: value}).items() if v is not None}
    (tmp_path / "w.json").write_text(json.dumps(data))
    world = soft.EvoWorld()
    with pytest.raises(ww.WorldwrightError, match=rf"w\.json: .*'robot'.* {message}"):
        world.add_from_json(tmp_path / "w.json")
    assert not world.objects


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested deeper"),
        ("[]", "needs the keys"),
        ('{"grid_height": 1, "objects": {}}', "'grid_width' must be a whole number"),
        ('{"grid_width": 1000000, "grid_height": 1000000, "objects": {}}', "the limit is 1,048,576"),
        ('{"objects": {"a": 1, "a": 2}}', "'a' is a duplicate"),
    ],
    ids=range(6),
)
def test_a_malformed_file_is_explained(tmp_path, text, message):
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(ww.WorldwrightError, match=message):
        soft.EvoWorld.from_json(tmp_path / "w.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"body": [[3, 0], [0, 3]]}, "disconnected: it has 2 pieces, and the second begins in row 1, column 1"),
        ({"body": [[3, 3]], "connections": np.zeros((2, 0))}, "disconnected"),
        ({"body": [[1, 2]]}, "no actuator"),
        ({"body": [[6, 2]]}, "needs an H_ACT"),
        ({"body": [[0]]}, "is empty"),
        ({"body": [[3, 9]]}, "unknown voxel code 9 in row 0, column 1"),
        ({"body": [[3, 2.5]]}, "unknown voxel code 2.5"),
        ({"body": [[3, 3], [3]]}, "rows of different lengths"),
        ({"body": [3, 3]}, "must be rows of voxel codes"),
        ({"body": "nowhere.npy"}, "no file nowhere.npy"),
        ({"body": [[3, 3], [3, 3]], "connections": [[1], [2]]}, r"connection \[1, 2\], which does not join"),
        ({"body": [[3, 3]], "connections": [0, 1]}, r"shape \(2, k\)"),
        ({"body": np.full((100, 100), 3)}, "10,000 moving voxels, and may have at most 4,096"),
        ({"spawn": (1, 0)}, "'robot' overlaps 'ground' at the cell x = 1, y = 0"),
        ({"spawn": (-1, 1)}, "non-negative"),
        ({"spawn": (10**6, 1)}, "may have at most 1,048,576"),
        ({"terrain": "Walkr-v0.json"}, "Did you mean 'Walker-v0.json'"),
        ({"pad_to": (4, 4)}, "does not fit"),
        ({"pad_to": 5}, "pad_to must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"engine": "gpu"}, "'auto' or 'jax'"),
    ],
)
def test_bad_arguments_are_refused_quickly(options, message):
    began = time.process_time()
    with pytest.raises(ww.WorldwrightError, match=message):
        ww.make("Walker-v0", **options)
    assert time.process_time() - began < 2


def test_a_body_may_come_in_any_form(tmp_path):
    world, connections = soft.EvoWorld(), soft.get_full_connectivity(BODY)
    world.add_from_array("anything", BODY, 3, 2)
    world.to_json(tmp_path / "world.json")
    np.save(tmp_path / "body.npy", np.array(BODY, float))
    np.savez(tmp_path / "evogym.npz", BODY, connections)
    np.savez(tmp_path / "named.npz", connections=connections, body=BODY)
    (tmp_path / "rows.JSON").write_text(json.dumps(BODY), "utf-8-sig")
    (tmp_path / "named.json").write_text(json.dumps({"body": BODY}))
    expected = ww.make("Walker-v0", body=BODY)
    for body in [np.array(BODY, np.uint8), world.objects["anything"], *map(str, tmp_path.iterdir())]:
        env = ww.make("Walker-v0", body=body)
        np.testing.assert_array_equal(env.render_info.types, expected.render_info.types)
        np.testing.assert_array_equal(env._init_sim_state.positions, expected._init_sim_state.positions)


def test_a_bodys_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04 and no more")
    for path in tmp_path.iterdir():
        with pytest.raises(ww.WorldwrightError, match="cannot be read"):
            ww.make("Walker-v0", body=path)


def test_points_are_numbered_by_first_appearance_and_split_where_corners_only_touch():
    def points(body, connections=None):
        world = soft.EvoWorld()
        world.add_from_array("robot", body, 0, 0, connections)
        return np.rint(np.asarray(build(world).sim_state.positions) * 10).tolist()

    assert points([[3, 3]]) == [[0, 1], [1, 1], [0, 0], [1, 0], [2, 1], [2, 0]]
    assert points([[3, 3, 3], [3, 0, 3], [3, 3, 0]]).count([2, 1]) == 2
    cut = points([[3, 1], [4, 2]], [[0, 0, 1], [1, 2, 3]])
    assert (cut.count([1, 1]), cut.count([1, 0])) == (1, 2)


def test_mirroring_reflects_positions_arrays_and_connections():
    templates = soft.compile_world_templates(small_world(), mirror_mode="paired", spring_stiffness_scale=2)
    robot = templates.mirror.object_templates[templates.mirror.robot_template_index]
    assert (robot.x, robot.get_structure().tolist()) == (3, [[1, 3], [2, 4]])
    one, other = map(soft.instantiate_world, templates[:2])
    np.testing.assert_allclose(
        np.sort(0.6 - one.sim_state.positions[:, 0]), np.sort(other.sim_state.positions[:, 0]), 1e-6
    )
    np.testing.assert_allclose(one.sim_state.spring_const, 2 * build(small_world()).sim_state.spring_const)
    assert soft.compile_world_templates(small_world()).mirror is None
    for options in ({"mirror_mode": "both"}, {"spring_stiffness_scale": 0}, {"robot_name": "Robot"}):
        with pytest.raises(ww.WorldwrightError, match=next(iter(options))):
            soft.compile_world_templates(small_world(), **options)


def test_an_override_replaces_the_robot_alone():
    world = small_world()
    world.add_from_array("passive", [[3]], 4, 1)
    built = build(world, robot_override=[[0, 0], [4, 4]])
    assert (len(built.robot_point_indices), len(built.dynamic_terrain_point_indices)) == (6, 4)
    assert (len(built.actuator_info.cell_spring_indices), len(built.fixed_terrain_sample_positions)) == (2, 14)
    with pytest.raises(ww.WorldwrightError, match=r"must have the robot's, \(2, 2\)"):
        build(world, robot_override=[[3]])


def test_sampled_robots_are_valid_and_survive_a_file(tmp_path):
    for seed in range(20):
        body, connections = soft.sample_robot((4, 5), rng=seed)
        assert soft.is_connected(body)
        assert soft.has_actuator(body)
        filled = body > 0
        assert connections.shape == (2, (filled[1:] & filled[:-1]).sum() + (filled[:, 1:] & filled[:, :-1]).sum())
        world = soft.EvoWorld()
        world.add_from_array("robot", body, seed, 2)
        world.to_json(tmp_path / "w.json")
        loaded = build(soft.EvoWorld.from_json(tmp_path / "w.json"))
        np.testing.assert_allclose(loaded.sim_state.positions, build(world).sim_state.positions, atol=1e-6)
    with pytest.raises(ww.WorldwrightError, match="pd must"):
        soft.sample_robot((2, 2), [1, 1, 1, 0, 0])
