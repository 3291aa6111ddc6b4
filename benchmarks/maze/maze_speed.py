"""Steps per second of a batch of mazes of one size. Usage: maze_speed.py SIDE"""

import json
import sys

import jax
import numpy as np
from batching.stepping import scanned
from timing import timed

import worldwright as ww
from worldwright.envs.maze import Maze2D, create_random_maze

ROWS, STEPS = 4096, 200


def main(side):
    envs = ww.batch(Maze2D(create_random_maze(int(side), int(side), loops=0.2)), ROWS)

    def step(state, action):
        state, step = envs.step(state, action)
        return state, step.obs["observation"] + step.obs["desired_goal"], step.reward, step.done

    obs, state = envs.reset(jax.random.key(0))
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS // 10, ROWS, 2)).repeat(10, axis=0)
    return timed(scanned(step, state, obs["observation"], actions), ROWS * STEPS)


print(json.dumps(main(sys.argv[1])))
