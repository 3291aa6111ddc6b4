"""Train default PPO on a MuJoCo task, and evaluate it on other seeds.

Usage: robots_learning.py ID STEPS SEED
"""

import json
import sys

import worldwright as ww


def main(id, steps, seed):
    run = ww.train(id, "ppo", int(steps), int(seed), "run", eval_episodes=0, progress=False)
    result = ww.evaluate(id, run.policy, 20 if id.endswith("-v5") else 200, seed=1000)
    exploring = [row["return"] for row in run.metrics if row.get("return") and row["steps"] > 0.95 * run.steps]
    print(json.dumps({"return": result.mean_return, "exploring": sum(exploring) / len(exploring)} | result.info))


if __name__ == "__main__":
    main(*sys.argv[1:])
