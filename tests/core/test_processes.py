"""Copies of an environment, the processes that step them, and what they keep in memory."""

import contextlib
import random
import subprocess
import sys
import threading
import time

import gymnasium
import jax
import jax.numpy as jnp
import numba
import numpy as np
import psutil
import pytest
from numpy.random import rand
from worlds import Counter, Slider, variant

import worldwright as ww
from worldwright.agents import PPO
from worldwright.batching.hosted import _lifeline
from worldwright.native.cores import cpu_quota
from worldwright.runs.store import checkpoints
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths, write_checkpoint


def rebuilt(handle=False):
    class Handle:
        """Like a Box2D world, it cannot be copied."""

        def __init__(self):
            self.lock, self.gravity = threading.Lock(), 9.8

    class Rebuilt(Counter, gymnasium.utils.EzPickle):
        def __init__(self):
            Counter.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)
            self.handle, self.steps = Handle() if handle else None, 0
            self.bonus = lambda: self.steps

        def step(self, action):
            self.steps += 1
            obs, reward, *rest = super().step(action)
            return obs, reward + self.bonus(), *rest

    return Rebuilt()


@pytest.mark.parametrize(("workers", "handle"), [(0, False), (0, True), (1, True)])
def test_each_copy_has_the_instances_present_state_and_its_own_future(workers, handle):
    env = rebuilt(handle)
    env.pay = 100.0
    with contextlib.closing(ww.batch(gymnasium.wrappers.TimeLimit(env, 9), 2, workers=workers)) as envs:
        _, state = envs.reset(jax.random.key(0))
        assert (envs.step(state, np.zeros(2, int))[1].reward[1], env.steps) == (101, 0)


def test_an_instance_whose_changes_cannot_be_copied_is_refused():
    env = rebuilt(handle=True)
    env.handle.gravity = 0.0
    with pytest.raises(ww.WorldwrightError, match=r"`handle.gravity` has been changed.*Give a function"):
        ww.batch(env, 2)


@numba.njit
def compiled_helper():
    return np.random.random() + random.random()


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: rand(), lambda: compiled_helper()])
def test_every_source_of_chance_in_a_kernel_follows_the_key(draw):
    keyed = jax.vmap(ww.kernel(lambda key: draw()))
    assert len(set(draws := keyed(jax.vmap(jax.random.key)(jnp.array([1, 2, 1]))).tolist())) == 2
    assert draws[0] == draws[2]
    with pytest.raises(ww.WorldwrightError, match="takes no key"):
        ww.kernel(lambda x: draw())(0.0)


def test_keys_of_any_implementation_seed_a_kernel():
    draw = ww.kernel(lambda rng: rng.random())
    assert len({float(draw(jax.random.key(seed, impl="rbg"))) for seed in (1, 2, 3, 1)}) == 3


_STUCK = """
import ctypes, os, gymnasium
from worldwright.batching.hosted.remote import Remote

class Stuck(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def step(self, action):
        print(os.getpid(), flush=True)
        ctypes.PyDLL(None).sleep(60)  # without letting another thread run

import operator
Remote(Stuck).ask(operator.methodcaller("step", 0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker needs Python's lock to notice")
def test_a_worker_that_is_stuck_dies_with_its_parent():
    with subprocess.Popen([sys.executable, "-c", _STUCK], stderr=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stderr.readline()))
        parent.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 10
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_on_windows_a_worker_is_outside_the_group_that_gets_ctrl_c(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert _lifeline.isolation(3) == {"creationflags": 0x00000200}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_gymnasiums_async_vector_works_after_jax_has_run():
    start, _ = gymnasium.make("worldwright/CartPole-v1").reset(seed=4)
    with contextlib.closing(gymnasium.make_vec("worldwright/CartPole-v1", 1, vectorization_mode="async")) as vector:
        vector.reset_async(seed=4)
        assert vector.reset_wait(timeout=120)[0].tolist() == [start.tolist()]
        assert vector.step(np.zeros(1, int))[1] == [1]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, groups, files, cores):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores


def test_a_constant_table_is_copied_neither_by_steps_nor_into_checkpoints(tmp_path):
    env = variant(Slider, table=np.ones(500_000, np.float32), reward=lambda self, *_: self.table[7])
    envs = ww.batch(env, 2)
    _, state = envs.reset(jax.random.key(0))
    after, _ = envs.step(envs.update(state, speed=0.2), np.zeros((2, 1)))
    assert after.attributes.shared["table"] is state.attributes.shared["table"]
    agent = PPO(num_envs=2, rollout_steps=4, hidden=(4,), epochs=1, minibatches=1)
    for steps in (8, 16):
        run = ww.train(env, agent, steps, out=tmp_path, resume=True, check=False, progress=False, eval_episodes=0)
    assert run.metrics[-1]["steps"] == 16
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) < 100_000


def test_a_large_array_is_read_into_the_memory_that_it_replaces(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PIECE_BYTES", 100)
    saved, fresh = {"buffer": jnp.arange(70.0).reshape(35, 2)}, {"buffer": jnp.zeros((35, 2)) + 0}
    write_checkpoint(tmp_path, 1, {"learner": saved}, {})
    place = fresh["buffer"].unsafe_buffer_pointer()
    read = Checkpoint(checkpoint_paths(tmp_path)[0]).read("learner", fresh, in_place=True)["buffer"]
    assert (read.unsafe_buffer_pointer(), read.tolist()) == (place, saved["buffer"].tolist())
