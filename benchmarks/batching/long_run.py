"""Resident memory early and late in a run of many small updates. Linux only."""

import json
import os
import sys
from pathlib import Path

import worldwright as ww
from worldwright.agents import PPO

readings = []


def read_memory(record):
    readings.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)


agent = PPO(num_envs=8, rollout_steps=16, epochs=1, minibatches=1)
ww.train(sys.argv[1], agent, 3000 * 128, callback=read_memory, eval_episodes=0)
print(json.dumps({"early_mb": readings[len(readings) // 5], "late_mb": readings[-1]}))
