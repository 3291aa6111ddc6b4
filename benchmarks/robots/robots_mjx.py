"""Step MJX and the C engine from the same starts with the same actions, and time MJX on JAX's default device.

Usage: robots_mjx.py ID ROWS STEPS
"""

import json
import sys
import time

import jax
import numpy as np

import worldwright as ww


def main(id, rows, steps):
    on_c, on_mjx = (ww.make(id, engine=engine) for engine in ("mujoco", "mjx"))
    space = on_c.action_space
    actions = np.random.default_rng(0).uniform(space.low, space.high, (steps, rows, *space.shape)).astype(np.float32)

    def play(env):
        states = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), rows))[1]
        step, seen, seconds = jax.jit(jax.vmap(env.step)), [], []
        for action in actions:
            began = time.perf_counter()
            obs, states, reward, _ = jax.block_until_ready(step(states, action))
            seconds.append(time.perf_counter() - began)
            seen.append(np.column_stack([obs, reward]))
        return np.array(seen), seconds

    (exact, _), (found, seconds) = play(on_c), play(on_mjx)
    gaps = np.maximum.accumulate(np.abs(found - exact).max(axis=2))  # [steps, rows]: the worst so far
    figures = {"steps_per_second": rows / np.median(seconds[1:]), "compile_seconds": seconds[0]}
    for horizon in (1, 5, 10, steps):
        figures |= {f"median {horizon}": np.median(gaps[horizon - 1]), f"worst {horizon}": gaps[horizon - 1].max()}
    print(json.dumps({name: float(value) for name, value in figures.items()}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
