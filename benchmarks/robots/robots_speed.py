"""Step 64 rows of MuJoCo tasks with random actions, resets included.

Usage: robots_speed.py CONTENDER THREADS ID...
"""

import json
import statistics
import sys
import time

import numpy as np
from batching import stepping
from timing import timed, use_cores

ROWS, STEPS, TURNS = 64, 40, 9
ACTUATORS = {"Hopper-v5": 3, "HalfCheetah-v5": 6, "Ant-v5": 8}


def actions_for(id, steps=STEPS):
    return np.random.default_rng(0).uniform(-1, 1, (steps, ROWS, ACTUATORS[id])).astype(np.float32)


def ours(id, threads):
    return timed(stepping.worldwright(id, ROWS, actions_for(id)), ROWS * STEPS)


def envpool(id, threads):
    import envpool

    envs = envpool.make_gymnasium(id, num_envs=ROWS, num_threads=threads)
    return timed(stepping.looped(envs, actions_for(id).astype(float)), ROWS * STEPS)


def beside_bare(id, threads):
    """Ours and a loop on one MjData take turns. Only the loop's calls of `mj_step` are timed."""
    import gymnasium
    import mujoco

    go, real = stepping.worldwright(id, ROWS, actions := actions_for(id)), gymnasium.make(id).unwrapped
    model, data, age = real.model, real.data, [0]
    real.reset(seed=0)

    def bare():
        seconds = 0.0
        for action in actions.swapaxes(0, 1).reshape(ROWS * STEPS, -1):
            data.ctrl[:] = action
            began = time.perf_counter()
            mujoco.mj_step(model, data, real.frame_skip)
            seconds += time.perf_counter() - began
            age[0] += 1
            if age[0] == 1000 or not getattr(real, "is_healthy", True):  # or it would time a robot that lies still
                age[0] = 0
                real.reset()
        return seconds

    def batched():
        began = time.perf_counter()
        go()
        return time.perf_counter() - began

    turns = [(batched(), bare()) for _ in range(TURNS + 1)][1:]
    speeds = [ROWS * STEPS / statistics.median(seconds) for seconds in zip(*turns, strict=True)]
    return {"ours": speeds[0], "bare": speeds[1], "share": statistics.median(bare / ours for ours, bare in turns)}


def main(contender, threads, *ids):
    use_cores(threads)
    figures = {id: globals()[contender](id, int(threads)) for id in ids}
    print(json.dumps({f"{id} {name}": value for id in ids for name, value in figures[id].items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
