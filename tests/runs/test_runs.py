import errno
import html.parser
import json
import os
import shutil
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from worlds import Counter, Slider, same_tree, variant

import worldwright as ww
from worldwright.agents import PPO
from worldwright.runs.store.folder import RunFolder

TINY = PPO(num_envs=4, rollout_steps=8, epochs=2, minibatches=2, hidden=(8,))
STEPS = 20 * 32
HOSTILE = "<script>alert(1)</script> $x^{ & 世界"


def train(out, env=None, **options):
    options = {"agent": TINY, "steps": STEPS, "eval_episodes": 0, "progress": False} | options
    return ww.train(Slider(max_steps=10) if env is None else env, out=out, **options)


def curriculum(record):
    if record.steps == 96:
        record.update_env(speed=0.25)


def untimed(rows):
    return [{name: value for name, value in row.items() if "second" not in name} for row in rows]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), callback=curriculum, eval_episodes=4)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished.path, tmp_path / "copy")


def test_a_run_folder_holds_everything(finished):
    run = json.loads((finished.path / "run.json").read_text())
    assert (run["format"], run["agent"], run["settings"]["epochs"], run["machine"]["jax"]) == (
        2,
        "ppo",
        2,
        jax.__version__,
    )
    assert (run["env"].endswith("worlds.py:Slider"), run["env_args"]) == (True, {"max_steps": 10})
    assert [row["steps"] for row in finished.metrics] == list(range(32, STEPS + 1, 32))
    assert sum(row["episodes"] for row in finished.metrics) >= STEPS // 10 - 4
    for name in ("curve.png", "episode.gif"):
        with Image.open(finished.path / name) as picture:
            assert len(picture.convert("RGB").getcolors(2**24)) > 2
    assert finished.report.read_text("utf-8").count('src="data:image/') == 2
    assert same_tree(ww.load(finished.path), finished.policy)
    assert (finished.path / "task/worlds.py").read_bytes() == (Path(__file__).parents[1] / "worlds.py").read_bytes()
    assert finished.policy([0.3]) in Slider.action_space
    assert ww.evaluate(Slider(max_steps=10), finished.policy, 4).mean_return == finished.evaluation.mean_return


def test_a_callback_changes_the_environment_logs_and_stops(finished, tmp_path):
    assert [row["info/speed"] for row in finished.metrics[2:4]] == pytest.approx([0.1, 0.25])
    records = []

    def callback(record):
        records.append(record)
        record.log(doubled=2 * record.steps)
        if record.steps == 96:
            record.stop()

    run = train(tmp_path, callback=callback)
    assert (run.steps, [row["doubled"] for row in run.metrics]) == (96, [64, 128, 192])
    assert same_tree(records[-1].policy, ww.load(tmp_path))
    assert not same_tree(records[0].policy, run.policy)
    with pytest.raises(ValueError, match="only while its callback is running"):
        records[0].stop()


def test_checkpoints_come_every_tenth_and_by_the_clock(tmp_path, monkeypatch):
    def lags(out):
        found = []
        train(out, callback=lambda r: found.append(r.steps - RunFolder(out).latest_checkpoint().progress["steps"]))
        return max(found)

    assert lags(tmp_path / "tenths") == STEPS // 10
    monkeypatch.setattr("worldwright.runs._training._SECONDS_BETWEEN_CHECKPOINTS", 0)
    assert lags(tmp_path / "clock") == 32


def test_a_warm_start_begins_from_the_given_policy(finished, tmp_path):
    frozen = PPO(**TINY.settings() | {"learning_rate": 0.0})
    for name, init in (("policy", finished.policy), ("folder", finished.path)):
        assert same_tree(
            train(tmp_path / name, agent=frozen, init=init, seed=1).policy.weights, finished.policy.weights
        )
    with pytest.raises(ValueError, match=r"given as init was trained with hidden = \(8,\)"):
        train(tmp_path / "wider", agent=PPO(hidden=(64, 64)), init=finished.policy)
    with pytest.raises(ValueError, match=r"given as init has .* float32\[1\], where float32\[4\]"):
        train(tmp_path / "other", "CartPole-v1", init=finished.policy)


def test_an_evaluation_environment_is_used_ten_times(tmp_path):
    run = train(tmp_path, eval_env=Slider(0.5, max_steps=10), eval_episodes=4)
    speeds = [row["eval/speed"] for row in run.metrics if "eval/return" in row]
    assert (10 <= len(speeds) <= 11, set(speeds), run.evaluation.info["speed"]) == (True, {0.5}, 0.5)


def test_ctrl_c_saves_and_resuming_ends_with_the_same_bits(finished, tmp_path):
    def callback(record):
        curriculum(record)
        if record.steps == 160:
            signal.raise_signal(signal.SIGINT)

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt, match="saved"):
        train(tmp_path, callback=callback, eval_episodes=4)
    assert signal.getsignal(signal.SIGINT) is handler
    assert RunFolder(tmp_path).latest_checkpoint().progress["steps"] == 160
    resumed = train(tmp_path, agent=None, steps=None, eval_episodes=None, resume=True)
    assert same_tree(resumed.policy, finished.policy)
    assert untimed(resumed.metrics) == untimed(finished.metrics)


def test_a_full_disk_at_any_write_leaves_a_run_that_resumes_exactly(finished, tmp_path, monkeypatch):
    for spared in (0, 1, 3, 10, 11, 12, 13):  # the task's copy, run.json, the first checkpoint, and a later one's files
        writes = iter(range(spared))

        def fsync(descriptor, writes=writes):
            if next(writes, None) is None:
                os.ftruncate(descriptor, 10)
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            with pytest.raises(RuntimeError, match=r"No space left.*intact"):
                train(out := tmp_path / str(spared), callback=curriculum, eval_episodes=4)
        assert not list(out.rglob("*.partial"))
        resumed = train(out, callback=curriculum, eval_episodes=4, resume=True)
        assert same_tree(resumed.policy, finished.policy)
        assert untimed(resumed.metrics) == untimed(finished.metrics)


def test_a_hosted_run_resumes_at_fresh_episodes_with_its_changes(tmp_path):
    def callback(record):
        record.update_env(pay=2.0)
        record.stop()

    train(tmp_path, Counter, steps=64, callback=callback)
    run = train(tmp_path, Counter, steps=96, resume=True, eval_episodes=2)
    assert [row["return"] for row in run.metrics] == [3, 6, 6]
    assert (run.evaluation.mean_return, (tmp_path / "episode.gif").exists()) == (3, True)


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(tmp_path):
    env = variant(Slider, reward=lambda self, world, action, after: jnp.log(self.spread) + after[0])
    with pytest.raises(RuntimeError, match=r"NaN or infinite reward in row 0.*last good checkpoint, from step 64"):
        train(tmp_path, env, callback=lambda record: record.steps == 96 and record.update_env(spread=-1.0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(ww.load(tmp_path)))
    with pytest.raises(RuntimeError, match=r"weights became NaN.*learning rate"):
        train(tmp_path / "steep", agent=PPO(**TINY.settings() | {"learning_rate": 1e30}))


def test_a_worker_that_dies_stops_training_with_its_own_message(tmp_path):
    with pytest.raises(ww.WorldwrightError, match=r"^The worker process for rows 0 to 3 died"):
        train(tmp_path, Counter(), workers=1, callback=lambda record: record.update_env(fault="die"))
    assert ww.load(tmp_path)([0, 0]) in Counter.action_space


def test_a_folder_that_holds_a_run_is_not_overwritten(copied):
    before = {path: path.read_bytes() for path in copied.rglob("*") if path.is_file()}
    with pytest.raises(ValueError, match=r"already holds a run.*--resume"):
        train(copied)
    for change, message in [
        ({"seed": 1}, "seed = 0, and cannot be resumed with 1"),
        ({"agent": PPO(**TINY.settings() | {"gamma": 0.5})}, "gamma = 0.99"),
        ({"env": Slider(0.7, max_steps=10)}, "env_args"),
        ({"steps": 32}, "only make it longer"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(copied, resume=True, **change)
    with RunFolder(copied).locked(), pytest.raises(ValueError, match="Another process is training"):
        train(copied, resume=True)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["policy.safetensors", "manifest.json"])
@pytest.mark.parametrize("harm", ["cut", "flip", "remove"])
def test_a_damaged_checkpoint_is_named_with_the_one_before(copied, name, harm):
    newest = max((copied / "checkpoints").iterdir())
    data = (file := newest / name).read_bytes()
    file.write_bytes(data[:50] if harm == "cut" else data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    if harm == "remove":
        file.unlink()
    with pytest.raises(ValueError, match=rf"{name} is damaged.*fall back on step-0+576"):
        ww.load(copied, checkpoint="last")
    shutil.rmtree(newest)
    assert ww.load(copied, checkpoint="last")([0.0]).shape == (1,)


def test_a_run_finds_its_environment_after_the_project_has_moved(tmp_path):
    (before := tmp_path / "before").mkdir()
    (before / "mine.py").write_text("import worlds\n\nclass Mine(worlds.Slider): ...\n")
    train(before / "runs" / "first", before / "mine.py", steps=32)
    after = before.rename(tmp_path / "après")
    assert RunFolder(after / "runs" / "first").description().env == str(after / "mine.py")


def test_a_newer_format_is_refused(copied):
    for file in (max(copied.glob("checkpoints/*/manifest.json")), copied / "run.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
        with pytest.raises(ValueError, match=rf"{file.name} has format 99, from a newer worldwright"):
            ww.load(copied, checkpoint="last")


def test_users_text_stays_text_in_the_report(tmp_path):
    class Page(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data)

    tags, texts = set(), []
    env = type(HOSTILE, (Slider,), {"info": lambda *_: {HOSTILE: 1.0}})()
    run = train(tmp_path, env, steps=32, callback=lambda record: record.log(**{'"><b onclick=x>': 1}))
    Page().feed(run.report.read_text("utf-8"))
    assert "script" not in tags
    assert {f"{HOSTILE}, ppo", f"info/{HOSTILE}", '"><b onclick=x>'} <= set(texts)


def test_a_broken_render_costs_only_the_gif(tmp_path):
    with pytest.warns(UserWarning, match="No GIF could be made: ZeroDivisionError"):
        run = train(tmp_path, variant(Slider, render=lambda *_: 1 / 0), steps=32, eval_episodes=1)
    assert "ZeroDivisionError" in run.report.read_text("utf-8")


def test_tensorboard_reads_the_log(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(tmp_path, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("entropy")
    assert [(e.step, e.value) for e in events] == [(row["steps"], pytest.approx(row["entropy"])) for row in run.metrics]


def test_another_seed_or_traced_value_compiles_nothing(finished, tmp_path, compilations):
    other = train(tmp_path, Slider(0.3, max_steps=10), seed=1, steps=64)
    assert compilations == []
    assert other.metrics[0]["info/speed"] == pytest.approx(0.3)
    assert jax.config.jax_compilation_cache_dir is None
