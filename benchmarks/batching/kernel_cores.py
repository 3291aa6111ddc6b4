"""The call centre's steps per second on a given number of cores. Linux only."""

import json
import sys
from pathlib import Path

from timing import timed, use_cores

ROWS, STEPS = 1024, 200


def main(cores):
    use_cores(cores)
    import jax
    import numpy as np

    import worldwright as ww

    envs = ww.batch(Path(__file__).parents[2] / "examples" / "call_centre.py", ROWS)
    run = jax.jit(lambda state: jax.lax.scan(envs.step, state, np.full((STEPS, ROWS), 6))[1].reward.sum())
    state = envs.reset(jax.random.key(0))[1]
    print(json.dumps(timed(lambda: float(run(state)), ROWS * STEPS)))


main(int(sys.argv[1]))
