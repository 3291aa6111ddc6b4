"""Write the starter for a model, train it, and measure its mean speed under each command.

Usage: robots_starter.py MODEL SEED COMMAND...
"""

import json
import sys

import numpy as np

import worldwright as ww
from worldwright.cli import main

model, seed, *commands = sys.argv[1:]
assert main(["new", "robot.py", "--style", "mjcf", "--model", model]) == 0
run = ww.train("robot.py", steps=1_500_000, seed=int(seed), out="run", progress=False)
figures, fell = {"steps": run.steps}, []
for command in commands:
    env = ww.make("robot.py", speed=(float(command),) * 2)
    episodes = [ww.rollout(env, run.policy, 1000 + i, jit=True) for i in range(5)]
    figures[command] = float(np.mean([info["speed"] for episode in episodes for info in episode.infos]))
    fell += [episode.terminated for episode in episodes]
print(json.dumps(figures | {"fell": float(np.mean(fell))}))
