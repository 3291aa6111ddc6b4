"""The call centre's steps per second on a given number of cores. Linux only."""

import json
import os
import sys
import time
from pathlib import Path

ROWS, STEPS = 1024, 200


def main(cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])  # before JAX starts its threads
    import jax
    import numpy as np

    import worldwright as ww

    envs = ww.batch(Path(__file__).parents[2] / "examples" / "call_centre.py", ROWS)
    run = jax.jit(lambda state: jax.lax.scan(envs.step, state, np.full((STEPS, ROWS), 6))[1].reward.sum())
    state = envs.reset(jax.random.key(0))[1]
    float(run(state))
    began = time.perf_counter()
    float(run(state))
    print(json.dumps({"steps_per_second": ROWS * STEPS / (time.perf_counter() - began)}))


main(int(sys.argv[1]))
