"""EvoGym's steps per CPU-second. Arguments: tasks."""

import json
import sys
import time

import evogym.envs  # noqa: F401
import gymnasium
import numpy as np
from soft_bodies import bodies

BODIES, STEPS = 3, 100

figures, rng = {}, np.random.default_rng(0)
for task in sys.argv[1:]:
    seconds = 0.0
    for body in bodies(5, BODIES):
        env = gymnasium.make(task, body=body, render_mode=None)
        env.reset()
        actions = rng.uniform(0.6, 1.6, (STEPS, *env.action_space.shape))
        began = time.process_time()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        seconds += time.process_time() - began
        env.close()
    figures[task] = BODIES * STEPS / seconds
print(json.dumps(figures))
