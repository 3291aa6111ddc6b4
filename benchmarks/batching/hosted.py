"""Steps a second of a batch of one Python environment: hosted.py CONTENDER MICROSECONDS ROWS."""

import functools
import json
import sys
import time

import gymnasium
import numpy as np
from timing import timed

STEPS_PER_CALL = 32


class Busy(gymnasium.Env):
    """Each step keeps a core busy for a set time."""

    observation_space = gymnasium.spaces.Box(-1.0, 1.0, (8,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(8, np.float32), {}

    def step(self, action):
        until = time.thread_time() + self.seconds  # the core's time, so that waiting for a core is not work
        self.count += 1
        obs = np.full(8, self.count / 200, np.float32)
        while time.thread_time() < until:
            pass
        return obs, float(action), False, self.count >= 200, {}


def peer(kind, factory, rows):
    envs, actions = kind([factory] * rows), np.ones(rows, int)
    envs.reset(seed=0)
    return envs, lambda: sum(envs.step(actions)[1].sum() for _ in range(STEPS_PER_CALL))


def ours(in_scan, factory, rows):
    import jax

    import worldwright as ww

    envs, actions = ww.batch(factory, rows), np.ones(rows, np.int32)
    state = envs.reset(jax.random.key(0))[1]
    scan = jax.jit(lambda state: jax.lax.scan(lambda state, _: envs.step(state, actions), state, length=STEPS_PER_CALL))

    def call():
        nonlocal state
        total = 0.0
        for _ in range(1 if in_scan else STEPS_PER_CALL):
            state, step = scan(state) if in_scan else envs.step(state, actions)
            total += np.asarray(step.reward).sum()
        return total

    return envs, call


CONTENDERS = {
    "sync": functools.partial(peer, gymnasium.vector.SyncVectorEnv),
    "async": functools.partial(peer, gymnasium.vector.AsyncVectorEnv),
    "scan": functools.partial(ours, True),
    "loop": functools.partial(ours, False),
}

if __name__ == "__main__":
    rows = int(sys.argv[3])
    envs, call = CONTENDERS[sys.argv[1]](functools.partial(Busy, float(sys.argv[2]) * 1e-6), rows)
    assert call() > 0
    print(json.dumps(timed(call, STEPS_PER_CALL * rows)))
    envs.close()
