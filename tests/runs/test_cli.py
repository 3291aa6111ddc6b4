import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image, ImageGrab
from worlds import same_tree

import worldwright as ww
from worldwright.cli import main

COMMAND = [sys.executable, "-m", "worldwright"]
TINY = ["--num-envs", "4", "--rollout-steps", "8", "--epochs", "1", "--minibatches", "1", "--hidden", "8"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_and_list_do_not_load_jax():
    check = (
        "import sys; from worldwright.cli import main; main(['--help']); main(['list']); print('jax' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", check], text=True)
    assert "train" in output
    assert "Pendulum-v1" in output
    assert output.endswith("False\n")


def test_a_new_file_passes_its_test_and_is_learned_with_defaults(capsys):
    assert main(["new", "my task.py"]) == 0
    assert main(["new", "my task.py"]) == 2
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True).returncode == 0
    assert main(["train", "my task.py", "--steps", "2e4", "--env-args", '{"reach": 0.2}']) == 0
    shown = capsys.readouterr().err
    assert all(words in shown for words in ("Compiling", "return", "steps/s", str(Path("runs/MyTask/report.html"))))
    assert main(["eval", "runs/MyTask", "--episodes", "20", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["info"]["success"], result["mean_return"] > -15) == (20, 1, True)
    assert main(["play", "runs/MyTask"]) == 0
    with Image.open("runs/MyTask/play.gif") as gif:
        assert (gif.size, gif.n_frames > 1) == ((320, 320), True)


@pytest.mark.parametrize("compile", [True, False])
def test_compiling_can_be_asked_for_and_declined(compile, capsys):
    assert main(["train", "gym:FrozenLake-v1", "--steps", "1", "--eval-episodes", "0", "--compile", str(compile)]) == 0
    assert ("Compiled FrozenLake" in capsys.readouterr().err) == compile


def test_settings_come_from_a_file_as_windows_saves_it_and_flags_win():
    text = '# é\nenv = "Pendulum-v1"\nsteps = 64\neval-episodes = 0\n\ngamma = 0.5\nepochs = 7\n[env_args]\ng = 3\n'
    Path("run.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert main(["train", "--config", "run.toml", "--out", "run", *TINY, "--no-normalize-rewards"]) == 0
    assert main(["train", "--out", "run", "--resume", "--steps", "96", "--eval-episodes", "0"]) == 0
    run = json.loads(Path("run/run.json").read_text())
    assert [run["settings"][name] for name in ("gamma", "epochs", "normalize_rewards")] == [0.5, 1, False]
    assert (run["steps"], run["env_args"]) == (96, {"g": 3})


@pytest.mark.parametrize(
    ("args", "file", "message"),
    [
        (["trian"], b"", "Did you mean 'train'"),
        (["train"], b"", "Say what to train on"),
        (["train", "CartPol-v1"], b"", "Did you mean 'CartPole-v1'"),
        (["train", "CartPole-v1", "--agent", "po"], b"", "Did you mean 'ppo'"),
        (["train", "CartPole-v1", "--gamma", "2"], b"", "gamma must be a number from 0 to 1"),
        (["train", "CartPole-v1", "--steps", "0"], b"", "steps must be a whole number"),
        (["train", "CartPole-v1", "--env-args", "{g: 1}"], b"", "not valid JSON"),
        (["train", "CartPole-v1", "--resume"], b"", "needs the run's folder"),
        (["train", "CartPole-v1", "--config", "f"], b"gama = 0.9", "Did you mean 'gamma'"),
        (["train", "CartPole-v1", "--config", "f"], b"gamma = 0,9", "line 1"),
        (["train", "CartPole-v1", "--config", "f"], b'seed = "1"', "seed must be a number"),
        (["train", "CartPole-v1", "--config", "f"], "seed = 1".encode("utf-16"), "not UTF-8"),
        (["train", "CartPole-v1", "--config", "f"], b"#" * 2**20 + b"#", "limit of 1 MiB"),
        (["eval", "."], b"", "holds no run"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_usage_gets_one_message_and_writes_nothing(args, file, message, capsys):
    Path("f").write_bytes(file)
    assert main(args) == 2
    error = capsys.readouterr().err
    assert (message in error, error.count("\n"), os.listdir()) == (True, 1, ["f"]), error


def test_a_run_that_is_killed_or_interrupted_resumes_to_the_same_bits():
    train = ["train", "Pendulum-v1", "--steps", "48000", "--eval-episodes", "0", *TINY]
    assert main([*train, "--out", "whole"]) == 0
    metrics, chance = Path("broken/metrics.jsonl"), random.Random(0)
    environment = os.environ | {"WORLDWRIGHT_CACHE": str(Path("cache").resolve())}
    for rows, how in ((9, signal.SIGKILL), (25, signal.SIGINT), (39, signal.SIGKILL)):
        command = [*COMMAND, *train, "--out", "broken", "--resume"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
            while process.poll() is None and (not metrics.exists() or metrics.read_bytes().count(b"\n") < rows):
                time.sleep(0.002)
            time.sleep(0.02 * chance.random())
            process.send_signal(how)
            error = process.communicate()[1]
        assert process.returncode == (130 if how == signal.SIGINT else -how), error
        assert "Traceback" not in error
    assert any(Path("cache").rglob("*collect*"))
    assert main([*train, "--out", "broken", "--resume"]) == 0
    assert same_tree(ww.load("whole"), ww.load("broken"))
    whole, broken = (Path(run, "metrics.jsonl").read_text().splitlines() for run in ("whole", "broken"))
    assert [line.split('"seconds"')[0] for line in whole] == [line.split('"seconds"')[0] for line in broken]


def test_with_no_display_a_window_says_what_to_do(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setitem(sys.modules, "tkinter", None)
    with pytest.raises(ValueError, match="save a GIF instead"):
        ww.rollout("CartPole-v1", max_steps=1, jit=True).show()


def test_a_window_shows_the_frame(screen):
    env = ww.to_gymnasium("CartPole-v1", "human")
    env.reset(seed=0)
    env.step(0)
    colors = {color for _, color in ImageGrab.grab(xdisplay=screen).getcolors(2**24)}
    env.close()
    assert (0xE0, 0x8A, 0x2E) in colors  # the pole
