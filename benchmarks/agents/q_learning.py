"""Q-learning on Taxi: one update for each step."""

import json
import sys
import time


def ours(rows: int, steps: int) -> dict[str, float]:
    import worldwright as ww
    from worldwright.agents import QLearning

    run = ww.train("Taxi-v4", QLearning(num_envs=rows), steps, eval_episodes=0)
    return {"updates": run.steps, "seconds": run.metrics[-1]["seconds"]}


def python(steps: int) -> dict[str, float]:
    import gymnasium
    import numpy as np

    env, rng, table = gymnasium.make("Taxi-v4"), np.random.default_rng(0), np.zeros((500, 6))
    state, _ = env.reset(seed=0)
    began = time.perf_counter()
    for _ in range(steps):
        action = int(rng.integers(6) if rng.random() < 0.1 else table[state].argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        table[state, action] += 0.5 * (reward + (0 if terminated else 0.99 * table[after].max()) - table[state, action])
        state = env.reset()[0] if terminated or truncated else after
    return {"updates": steps, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*map(int, sys.argv[2:]))))
