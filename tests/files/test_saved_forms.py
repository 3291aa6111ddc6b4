"""Each kind of file that users bring means the same however it was saved, and has limits."""

import json
import time
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import worldwright as ww
from worldwright.cli._train import _read_config
from worldwright.envs import economy, soft
from worldwright.envs.maze import Maze2D
from worldwright.runs.sweeps._file import read_sweep

EXAMPLES = Path(__file__).parents[2] / "examples"
MIB = 2**20


class Kind(NamedTuple):
    suffix: str
    text: str
    read: Any  # a path, to what can be compared
    most_bytes: int | None


def world(path):
    return soft.EvoWorld.from_json(path).to_json_dict()


def body(path):
    return ww.make("Walker-v0", body=path).reset()[0].tolist()


def economy_layout(path):
    options = {"components": [("Gather", {})], "n_agents": 2, "world_size": [4, 4], "env_layout_file": path}
    env = economy.make_env_instance("layout_from_file/simple_wood_and_stone", **options)
    env.reset()
    return [env.world.maps.get(name).tolist() for name in ("Wood", "Stone", "Water")]


def task(path):
    pytest.importorskip("mujoco")
    env = ww.make(path)
    return env.instruction, env.config.task.tolist()


def family(path):
    pytest.importorskip("mujoco")
    from worldwright.envs.physics3d._tasks._family import read_family

    return repr(read_family(path)[1:])


def model(path):
    pytest.importorskip("mujoco")
    from worldwright.envs.physics3d import ModelDefFromXML

    return ModelDefFromXML(path)


def program(path):
    return ww.make(path).name


ROBOT = {"indices": [0, 1], "types": [3, 4], "neighbors": {"0": [1], "1": [0]}}
WORLD = {"grid_width": 3, "grid_height": 2, "objects": {"chèvre": ROBOT}}
TASK = (EXAMPLES / "tasks" / "red_to_tray.toml").read_text("utf-8").replace("Stand the", "Déplace le")
FAMILY = 'schema = 1\nfamily = "été"\nrobot = "arm.xml"\ngripper_site = "robot_tip"\nhorizon = 9\ncontrol_hz = 25\n'
MODEL = '<mujoco model="bébé">\n<worldbody>\n<geom size="1"/>\n</worldbody>\n</mujoco>\n'
PROGRAM = 'import worldwright as ww\n\nclass Mine(ww.Env):\n    name = "café"\n'
SWEEP = 'envs = [{ env = "Taxi-v4", name = "déjà vu" }]\nseeds = 2\n[settings]\ngamma = [0.5, 0.9]\n'
KINDS = {
    "world": Kind(".json", json.dumps(WORLD, indent=1, ensure_ascii=False) + "\n", world, 64 * MIB),
    "body": Kind(".json", "[\n[3, 1],\n[4, 2]\n]\n", body, 64 * MIB),
    "maze": Kind(".txt", "#####\n#...#\n#.#.#\n#####\n", lambda path: Maze2D(path).walls.tolist(), 4 * MIB),
    "economy layout": Kind(".txt", "W.@S;\né..W;\n@@..\n", economy_layout, 4 * MIB),
    "settings": Kind(".toml", 'out = "runs/été"\ngamma = 0.5\n[env_args]\ng = 3\n', _read_config, MIB),
    "task": Kind(".toml", TASK, task, MIB),
    "family": Kind(".toml", FAMILY, family, MIB),
    "sweep": Kind(".toml", SWEEP, lambda path: read_sweep(path).trials, MIB),
    "model": Kind(".xml", MODEL, model, 64 * MIB),
    "program": Kind(".py", PROGRAM, program, None),
}
HARMLESS = {
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "both": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "spaces after lines": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}
DOUBTFUL = {
    "UTF-16": (lambda text: text.encode("utf-16"), "UTF-8"),
    "Windows' own code page": (lambda text: text.encode("cp1252"), "UTF-8"),
    "blank lines between": (lambda text: text.replace("\n", "\n\n").encode(), "blank"),
}


@pytest.fixture
def save(tmp_path):
    (folder := tmp_path / "mes données").mkdir()
    (folder / "arm.xml").touch()

    def save(kind, content):
        (path := folder / f"à moi{kind.suffix}").write_bytes(content)
        return path

    return save


@pytest.mark.parametrize("name", KINDS)
def test_a_file_means_the_same_however_it_is_saved_or_the_cause_is_named(name, save):
    kind = KINDS[name]
    clean = kind.read(save(kind, kind.text.encode()))
    for how, saved in HARMLESS.items():
        assert kind.read(save(kind, saved(kind.text))) == clean, how
    for how, (saved, cause) in DOUBTFUL.items():
        try:
            result = kind.read(save(kind, saved(kind.text)))
        except ww.WorldwrightError as error:
            result = clean if cause in str(error) and "à moi" in str(error) else error
        assert result == clean, how


def test_an_accent_is_one_cell_of_a_layout_even_as_macos_writes_it(save):
    kind = KINDS["economy layout"]
    forms = (unicodedata.normalize(form, kind.text).encode() for form in ("NFC", "NFD"))
    assert kind.read(save(kind, next(forms))) == kind.read(save(kind, next(forms)))


def refused_quickly(kind, path, message):
    began = time.process_time()
    with pytest.raises(ww.WorldwrightError, match=message):
        kind.read(path)
    assert time.process_time() - began < 5  # without the limit, some take hours


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.most_bytes])
def test_a_file_is_read_up_to_its_limit_and_no_further(name, save):
    kind = KINDS[name]
    clean = kind.read(save(kind, content := kind.text.encode()))
    assert kind.read(save(kind, content.ljust(kind.most_bytes))) == clean
    refused_quickly(kind, save(kind, content.ljust(kind.most_bytes + 1)), f"limit of {kind.most_bytes // MIB} MiB")


@pytest.mark.parametrize("name", ["settings", "task", "family", "sweep", "world", "body"])
@pytest.mark.parametrize("levels", [33, 100_000])
def test_nesting_is_limited(name, levels, save):
    kind, n = KINDS[name], levels - 1
    texts = ["[" * levels + "]" * levels, '{"a":' * levels + "1" + "}" * levels]
    if kind.suffix == ".toml":
        texts = ["a = " + "[" * n + "]" * n, "a = " + "{a=" * n + "1" + "}" * n, "a." * n + "a = 1", f"[{'a.' * n}a]"]
    for text in texts:
        refused_quickly(kind, save(kind, text.encode()), "deeper than the limit of 32 levels")


def test_nesting_up_to_the_limit_is_read(save):
    kind = KINDS["settings"]
    for text in ("env_args.a = " + "[" * 30 + "]" * 30, "env_args." + "a." * 30 + "a = 1"):
        assert "a" in kind.read(save(kind, text.encode()))[0]["env_args"]


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path):
    np.savez_compressed(tmp_path / "body.npz", body=np.zeros(64 * MIB + 1, np.int8))
    refused_quickly(KINDS["body"], tmp_path / "body.npz", "limit of 64 MiB")


@pytest.mark.parametrize("name", KINDS)
def test_a_missing_file_or_a_folder_is_named(name, tmp_path):
    kind = KINDS[name]
    (tmp_path / f"folder{kind.suffix}").mkdir()
    for stem in ("absent", "folder"):
        refused_quickly(kind, tmp_path / f"{stem}{kind.suffix}", stem)


def test_a_blank_line_that_may_be_a_row_is_refused(save):
    kind = KINDS["economy layout"]
    assert kind.read(save(kind, b"W\n.\nS\n\n")) == kind.read(save(kind, b"W;;S"))
    refused_quickly(kind, save(kind, b"W\r\n\r\nS\r\n"), "Line 2 .* is blank")


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [("settings", "gamma =\xa00.5", r"gamma =\\xa00.5"), ("world", "```json\n{}", "```json"), ("world", "", "empty")],
)
def test_a_syntax_error_shows_the_text_at_fault(name, text, shown, save):
    with pytest.raises(ww.WorldwrightError, match=shown):
        KINDS[name].read(save(KINDS[name], text.encode()))
