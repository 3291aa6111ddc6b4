"""One task's speed through `Batch.step`, compiled or not: TASK COMPILE CORES [ROWS]."""

import functools
import json
import sys
import time

from timing import use_cores


def legal_actions(envs, obs, rng):
    """A random action for each row, which its mask allows."""
    import jax
    import numpy as np

    from worldwright.core.spaces.traced import sample_legal

    one = functools.partial(sample_legal, envs.action_space, envs.groups)
    draw = jax.jit(lambda obs, seed: jax.vmap(one)(obs, jax.random.split(jax.random.key(seed), envs.num_envs)))
    return lambda obs: jax.tree.map(np.array, draw(obs, rng.integers(2**31)))


def main(task, compile, cores, rows=1024):
    use_cores(cores)
    import numpy as np

    import worldwright as ww

    compile, rows = compile == "True", int(rows)
    envs = ww.batch(task, rows, compile=compile, workers=None if compile else 0)
    obs, state = envs.reset(0)
    draw = legal_actions(envs, obs, np.random.default_rng(0))
    # Legal actions are found once and played again from the same seed, so that only stepping is timed.
    actions = []
    for _ in range(400 if compile else 40):
        actions.append(draw(obs))
        state, step = envs.step(state, actions[-1])
        obs = step.obs
    walls, cpus = [], []
    while len(walls) < 3 * compile + (not compile) or (compile and sum(walls) < 1):
        obs, state = envs.reset(0)
        for action in actions[:4]:
            state, step = envs.step(state, action)
        wall, cpu = time.perf_counter(), time.process_time()
        for action in actions[4:]:
            state, step = envs.step(state, action)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    steps = rows * (len(actions) - 4)
    assert envs.compiled == compile
    print(json.dumps({"steps_per_second": steps / np.median(walls), "steps_per_cpu_second": steps / np.median(cpus)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
