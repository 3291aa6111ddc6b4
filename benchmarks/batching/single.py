"""One environment through `gymnasium.make`, under random actions, resets included. Usage: single.py ID..."""

import json
import sys

import gymnasium
from timing import timed

import worldwright  # noqa: F401  It registers its ids.


def speed(id, steps=2000):
    env = gymnasium.make(id)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)

    def go():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return timed(go, steps)["steps_per_second"]


if __name__ == "__main__":
    print(json.dumps({id: speed(id) for id in sys.argv[1:]}))
