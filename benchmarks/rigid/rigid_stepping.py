"""Steps per CPU-second under random actions, resets included. Usage: rigid_stepping.py CONTENDER ID ROWS STEPS"""

import json
import sys
import time

import numpy as np
from batching import stepping
from timing import timed


def on_jax(id, rows, actions):
    """The plain JAX that accelerators run, here on the CPU."""
    import worldwright as ww

    env = ww.make(id)
    env.physics = env.physics.replace(engine="jax")
    return stepping.worldwright(env, rows, actions)


def main(contender, id, rows, steps):
    rng, shape = np.random.default_rng(0), (int(steps), int(rows))
    if "Lander" in id:
        actions = rng.integers(4, size=shape, dtype=np.int32)
    else:
        actions = 2 * rng.random((*shape, 3 if "Car" in id else 4), np.float32) - 1
    if contender in ("worldwright", "on_jax"):
        from worldwright import batch  # noqa: F401  Importing is not compiling.

    began = time.perf_counter()
    go = (on_jax if contender == "on_jax" else getattr(stepping, contender))(id, int(rows), actions)
    print(json.dumps(timed(go, shape[0] * shape[1], since=began)))


main(*sys.argv[1:])
