"""Record evogym.npz from Evolution Gym 2.0.0: an episode of each task, some single mechanisms, and the terrains' sums.

Run it with the interpreter that `make bench NAME=soft` installs: .peers/evogym/bin/python THIS_FILE
"""

import random
import sys
from pathlib import Path

import evogym
import evogym.envs
import gymnasium
import numpy as np

sys.path.append(str(Path(__file__).parent))

from world_sums import world_sum

STEPS, EVERY = 40, 8  # of the observations, every eighth is kept; Flipper's rewards are judged by all of them
MECHANISMS = {
    "fall": ("Walker-v0", [[3, 1], [0, 0]]),
    "rest": ("Walker-v0", [[2, 4]]),
    "friction": ("Walker-v0", [[4, 2, 3]]),
    "stack": ("Walker-v0", [[1], [3]]),
    "ground_plane": ("Flipper-v0", [[0] * 11 + [4, 2, 3]]),  # it starts beyond the terrain
    "unstable": ("Walker-v0", [[3, 2, 2, 2, 2]] + [[2] * 5] * 4 + [[0] * 5] * 250),  # it folds up as it lands
}


def random_body(rng):
    while True:
        body = rng.integers(5, size=(4, 4))
        if len(np.unique(body)) == 5 and evogym.is_connected(body):
            return body


def episode(task, body, rng, steps=STEPS, swing=0.5):
    connections = evogym.get_full_connectivity(body)
    env = gymnasium.make(task, body=body, connections=connections, render_mode=None)
    own, phases = env.unwrapped, rng.uniform(0, 2 * np.pi, env.action_space.shape)
    waves = np.sin(2 * np.pi * np.arange(steps)[:, None] / rng.uniform(12, 40) + phases)
    actions, results = (1 + swing * (0.2 + waves)).astype(np.float16), [(env.reset()[0], 0.0, False, False)]
    for action in actions:
        results.append(env.step(action.astype(float))[:4])
        if any(results[-1][2:]):
            break
    obs, rewards, terminated, truncated = map(np.array, zip(*results, strict=True))
    every, now = 1 if task == "Flipper-v0" else EVERY, own.get_time()
    trace = {
        "task": task,
        "body": body.astype(np.int8),
        "actions": actions[: len(obs) - 1],
        "every": every,
        "obs": obs[::every],
        "rewards": rewards[1:],
        "terminated": terminated[1:],
        "truncated": truncated[1:],
        "positions": own.object_pos_at_time(now, "robot").T,
        "velocities": own.object_vel_at_time(now, "robot").T,
    }
    for load in {"package", "beam"} & set(own.world.objects):
        trace["load_positions"] = np.array([own.object_pos_at_time(time, load).T for time in (0, now)])
    if hasattr(own, "goals"):
        trace["goals"] = [goal.x_goal for goal in own.goals]
    env.close()
    return trace


if __name__ == "__main__":
    rng, traces = np.random.default_rng(0), {}
    random.seed(0)
    np.random.seed(0)
    for task in evogym.BASELINE_ENV_NAMES:
        traces[task] = episode(task, random_body(rng), rng)
    for name, (task, body) in MECHANISMS.items():
        steps, swing = 300 if name == "unstable" else STEPS, 0.5 * (name not in ("fall", "rest", "unstable"))
        traces[name] = episode(task, np.array(body), rng, steps, swing)
    arrays = {f"{name}/{key}": value for name, trace in traces.items() for key, value in trace.items()}
    worlds = sorted(Path(evogym.envs.__file__).parent.glob("sim_files/*.json"))
    arrays["worlds"] = [[file.name, world_sum(file)] for file in worlds]
    np.savez_compressed(Path(__file__).with_name("evogym.npz"), **arrays)
