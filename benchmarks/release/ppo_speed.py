"""PPO's steps a second on CartPole at fixed settings, or a whole run of one rollout. Usage: ppo_speed.py steady|start

It uses public names alone, so that it runs on the release too.
"""

import json
import sys

import worldwright as ww
from worldwright.agents import PPO


def steady():
    """Of the later half, from the run's own count of the seconds that it trained for."""
    agent = PPO(num_envs=64, rollout_steps=64, epochs=2, minibatches=16, hidden=(64, 64), learning_rate=1e-3)
    rows = ww.train("CartPole-v1", agent, 1_200_000, eval_episodes=0, progress=False, check=False).metrics
    middle, last = rows[len(rows) // 2], rows[-1]
    return {"steps_per_second": (last["steps"] - middle["steps"]) / (last["seconds"] - middle["seconds"])}


def start():
    return {"steps": ww.train("CartPole-v1", steps=1, progress=False).steps}


if __name__ == "__main__":
    print(json.dumps({"steady": steady, "start": start}[sys.argv[1]]()))
