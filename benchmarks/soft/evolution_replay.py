"""Replay an evolution's winner in Evolution Gym.

Usage: evolution_replay.py TASK FOLDER
"""

import json
import sys
from pathlib import Path

import evogym.envs  # noqa: F401
import gymnasium
import numpy as np

task, folder = sys.argv[1], Path(sys.argv[2])
env = gymnasium.make(task, body=np.array(json.loads((folder / "best.json").read_text())["body"]), render_mode=None)
env.reset()
total = 0.0
for action in np.load(folder / "actions.npy"):
    _, reward, terminated, truncated, _ = env.step(action.astype(float))
    total += reward
    if terminated or truncated:
        break
print(json.dumps({"return": total}))
