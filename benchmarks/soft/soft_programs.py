"""Run examples/evogym_tasks.py on "ours" or on "evogym", with only its import changed.

Arguments: which; a .npz file for the numbers of 40 steps of each task; and any world files to load and step.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

TASKS, STEPS = ("Stairs", "Topple", "Porters"), 40
OUR_IMPORT = "from worldwright.envs.soft import EvoGymBase, EvoWorld, WorldObject"
IMPORTS = {"ours": OUR_IMPORT, "evogym": "from evogym import EvoWorld, WorldObject\nfrom evogym.envs import EvoGymBase"}

which, recording, *worlds = sys.argv[1:]
source = (Path(__file__).parents[2] / "examples" / "evogym_tasks.py").read_text()
assert OUR_IMPORT in source
exec(source.replace(OUR_IMPORT, IMPORTS[which]), program := {"__name__": "tasks"})

figures, numbers, rng = {}, {}, np.random.default_rng(0)
for name in TASKS:
    env = program[name]()
    actions = rng.uniform(0.5, 1.7, (env.max_steps // 5, *env.action_space.shape)).repeat(5, axis=0)
    first, steps = env.reset()[0], [env.step(action) for action in actions[:STEPS]]
    numbers |= {
        f"{name}/actions": actions[:STEPS:5],
        f"{name}/observations": np.array([first, *(step[0] for step in steps)])[::4],
        f"{name}/rewards": np.array([step[1] for step in steps]),
        f"{name}/positions": env.pos_at_time(STEPS),
        f"{name}/velocities": env.vel_at_time(STEPS // 2),
    }
    began = time.process_time()
    for _ in range(3):
        env.reset()
        for action in actions:
            env.step(action)
    figures[name] = 3 * len(actions) / (time.process_time() - began)
for number, file in enumerate(worlds):
    sim = program["EvoGymBase"](program["EvoWorld"].from_json(file)).sim
    for _ in range(10):
        sim.set_action("robot", np.full(sim.get_dim_action_space("robot"), 1.4))
        sim.step()
    numbers[f"export {number}/positions"] = sim.pos_at_time(10)
np.savez_compressed(recording, **numbers)
print(json.dumps(figures))
