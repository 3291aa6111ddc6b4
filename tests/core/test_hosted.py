import functools
import gc
import os
import threading
import weakref

import gymnasium
import jax
import numpy as np
import pytest
from worlds import Counter, play, same_tree

import worldwright as ww

KEY = jax.random.key(0)
ONES = np.ones(2, int)


def test_rows_step_and_restart_inside_scan():
    first, steps = play(ww.batch([Counter(2), Counter(3, terminal=True)]), np.ones((6, 2), int))
    assert steps.final_obs[..., 0].T.tolist() == [[1, 2] * 3, [1, 2, 3] * 2]
    assert steps.obs[..., 0].T.tolist() == [[1, 0] * 3, [1, 2, 0] * 2]
    assert steps.truncated.sum(0).tolist() == [3, 0]
    assert steps.terminated.sum(0).tolist() == [0, 2]
    starts = [*first[:, 1], *steps.obs[steps.done][:, 1]]
    assert len(set(starts)) == len(starts)
    np.testing.assert_array_equal(steps.info["count"], steps.final_obs[..., 0])
    np.testing.assert_array_equal(steps.info["last"], steps.done)  # a flag that is not given is false


def test_workers_and_batch_size_change_no_rows_draws():
    actions = np.random.default_rng(0).integers(2, size=(40, 5))
    here, away = ww.batch("gym:CartPole-v1", 5, workers=0), ww.batch("gym:CartPole-v1", 5, workers=2)
    assert (here.workers, away.workers) == (0, 2)
    local = play(here, actions)
    assert same_tree(local, play(away, actions))
    np.testing.assert_array_equal(play(ww.batch("gym:CartPole-v1", 2), actions[:, :2])[1].obs, local[1].obs[:, :2])
    assert not same_tree(local, play(here, actions, seed=1))


def test_workers_start_only_when_they_pay(monkeypatch):
    monkeypatch.setattr("worldwright.batching.hosted._host.usable_cores", lambda: 2)
    assert ww.batch(Counter, 2).workers == 0
    slow = ww.batch(lambda: Counter(pause=0.005), 4)
    assert len(set(play(slow, np.ones((1, 4), int))[1].info["pid"].ravel())) == 2


def test_an_environment_that_cannot_travel_stays_here_unless_workers_were_asked_for(monkeypatch):
    monkeypatch.setattr("worldwright.batching.hosted._host.usable_cores", lambda: 2)
    lock = threading.Lock()

    def build():
        with lock:
            return Counter(pause=0.005)

    assert ww.batch(build, 4).workers == 0
    with pytest.raises(ValueError, match="cannot be sent to a worker"):
        ww.batch(build, 4, workers=1)


def test_tuple_observations_work():
    first, steps = play(ww.batch("gym:Blackjack-v1", 3), np.zeros((2, 3), int))
    assert [part.shape for part in first] == [(3,)] * 3
    assert steps.terminated.all()


def test_calls_whose_results_are_unused_still_happen_in_order():
    envs = ww.batch(Counter(length=100), 2)

    @jax.jit
    def run(state):
        return jax.lax.fori_loop(0, 5, lambda _, state: envs.step(envs.update(state, pay=3.0), ONES)[0], state)

    _, step = envs.step(run(envs.reset(KEY)[1]), ONES)
    assert (step.info["count"].tolist(), step.reward.tolist()) == ([6, 6], [3, 3])


def test_only_the_latest_state_is_accepted():
    envs, other = ww.batch(Counter, 2), ww.batch(Counter, 2)
    old = envs.reset(KEY)[1]
    latest, _ = envs.step(old, ONES)
    with pytest.raises(ValueError, match="not the hosted batch's latest"):
        envs.step(old, ONES)
    with pytest.raises(ValueError, match="another hosted batch"):
        other.step(latest, ONES)
    with pytest.raises(ValueError, match="no attribute `sped`"):
        envs.update(latest, sped=1)
    assert envs.step(latest, ONES)[1].info["count"].tolist() == [2, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_exception_reaches_the_caller_with_its_row(workers):
    envs = ww.batch(functools.partial(Counter, fault="raise"), 2, workers=workers)
    with pytest.raises(KeyError, match=r"(?s)no such lever.*row 1 of the batch"):
        envs.step(envs.reset(KEY)[1], np.array([0, 2]))
    assert envs.step(envs.reset(KEY)[1], ONES)[1].reward.tolist() == [1, 1]


def test_a_worker_that_dies_is_named():
    envs = ww.batch([Counter(), Counter(fault="die")], workers=2)
    with pytest.raises(RuntimeError, match=r"rows 1 to 1 died: it exited with code 7.*workers=0"):
        envs.step(envs.reset(KEY)[1], np.array([0, 2]))


def test_a_forgotten_batch_ends_its_workers():
    envs = ww.batch(Counter, 1, workers=1)
    pid, inner = int(play(envs, np.ones((1, 1), int))[1].info["pid"][0, 0]), weakref.ref(envs.env)
    del envs
    gc.collect()
    assert inner() is None
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_faulty_environments_are_explained():
    with pytest.raises(ValueError, match="is not an environment"):
        ww.batch(object(), 2)
    shared = Counter()
    with pytest.raises(ValueError, match="the very same environment"):
        ww.batch(lambda: shared, 2)
    short = gymnasium.wrappers.TransformObservation(Counter(), lambda obs: obs[:1], None)
    with pytest.raises(ValueError, match="does not fit its space"):
        ww.batch(short, 2).reset(KEY)
    envs = ww.batch(type("Old", (Counter,), {"step": lambda self, action: (self.seen, 0.0, False, {})}), 2)
    with pytest.raises(ValueError, match=r"must return \(obs, reward, terminated, truncated, info\)"):
        envs.step(envs.reset(KEY)[1], ONES)


def test_only_a_call_outside_any_trace_steps_at_once():
    envs, actions = ww.batch("gym:CartPole-v1", 2, workers=0), np.zeros(2, np.int32)
    state = envs.reset(jax.random.key(0))[1]
    shapes = jax.eval_shape(lambda: envs.step(state, actions))
    state, direct = envs.step(state, actions)  # the state would be stale, had tracing stepped
    assert isinstance(direct.obs, np.ndarray)
    assert direct.reward.dtype == np.float64
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(jax.device_put((state, direct)))] == [
        (x.shape, x.dtype) for x in jax.tree.leaves(shapes)
    ]
    compiled = jax.jit(envs.step)(envs.reset(jax.random.key(0))[1], actions)[1]
    jax.tree.map(np.testing.assert_array_equal, direct, compiled)
