"""What a table of the given number of float32 entries costs a batch step, a training iteration and a checkpoint."""

import json
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import PPO

ROWS = 16


class Prices(ww.Env):
    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), 100

    def __init__(self, size):
        self.prices = np.ones(size, np.float32)

    def initial(self, key):
        return jax.random.randint(key, (), 0, len(self.prices))

    def transition(self, day, action, key):
        return (day + 1) % len(self.prices)

    def observe(self, day):
        return jnp.asarray(self.prices)[day][None]

    def reward(self, day, action, next_day):
        return action * jnp.asarray(self.prices)[day]


env = Prices(int(sys.argv[1]))
envs, seconds = ww.batch(env, ROWS), []
_, state = envs.reset(jax.random.key(0))
for _ in range(2000):
    began = time.perf_counter()
    state, _ = jax.block_until_ready(envs.step(state, np.zeros(ROWS, np.int32)))
    seconds.append(time.perf_counter() - began)
run = ww.train(env, PPO(num_envs=ROWS, rollout_steps=32), 100 * 32 * ROWS, eval_episodes=0, check=False, progress=False)
figures = {
    "step_us": statistics.median(seconds) * 1e6,
    "iteration_ms": 32 * ROWS / statistics.median(row["steps_per_second"] for row in run.metrics) * 1e3,
    "checkpoints_mb": sum(file.stat().st_size for file in run.path.rglob("*.safetensors")) / 1e6,
}
print(json.dumps(figures))
