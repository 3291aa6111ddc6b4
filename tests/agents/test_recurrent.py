import dataclasses

import jax
import numpy as np
import onnxruntime
import pytest
from probe_worlds import TMaze

import worldwright as ww
from worldwright.agents import PPO

PLAIN = PPO(
    num_envs=32,
    rollout_steps=32,
    sequence_steps=16,
    epochs=4,
    minibatches=2,
    hidden=(16,),
    memory_size=16,
    learning_rate=0.01,
)
RECURRENT = dataclasses.replace(PLAIN, recurrent=True)
QUIET = {"eval_episodes": 0, "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ww.train(TMaze(), RECURRENT, 40_000, out=tmp_path_factory.mktemp("run"), **QUIET)


def test_only_memory_solves_the_t_maze(run, tmp_path):
    assert ww.evaluate(TMaze(), ww.load(run.path), 200).mean_return == 1
    plain = ww.train(TMaze(), PLAIN, 40_000, out=tmp_path, **QUIET)
    assert np.mean([row["return"] for row in plain.metrics[-10:]]) == pytest.approx(0.5, abs=0.05)


def test_the_update_replays_the_memories_with_which_the_actor_played(run, tmp_path):
    still = ww.train(
        TMaze(), dataclasses.replace(RECURRENT, learning_rate=0), 3000, out=tmp_path, init=run.policy, **QUIET
    )
    assert max(abs(row["kl"]) for row in still.metrics) < 1e-6


def test_it_resumes_exactly(run, tmp_path):
    def crash(record):
        if record.steps > 10_000:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ww.train(TMaze(), RECURRENT, 40_000, out=tmp_path, callback=crash, **QUIET)
    jax.tree.map(
        np.testing.assert_array_equal, ww.train(TMaze(), out=tmp_path, resume=True, **QUIET).policy, run.policy
    )


def test_the_exported_policy_carries_its_memory(run, tmp_path):
    run.policy.export(tmp_path / "policy.onnx")
    session, memory = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), np.zeros((2, 16), np.float32)
    for position in range(TMaze.length + 1):
        obs = np.float32([[side * (position == 0), position == TMaze.length] for side in (-1, 1)])
        actions, memory = session.run(["action", "next_memory"], {"obs": obs, "memory": memory})
    assert actions.tolist() == [0, 1]
