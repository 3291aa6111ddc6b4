"""Steps per CPU-second of the tutorial economy under random legal play. Only `reset` and `step` are timed.

Usage: economy_python.py foundation | ours LAYOUT AGENTS...   (It runs on Python 3.8 too, for Foundation.)
"""

import json
import os
import sys
import time
import types

import numpy as np

TUTORIAL = {
    "scenario_name": "layout_from_file/simple_wood_and_stone",
    "components": [
        ("Build", {"skill_dist": "pareto", "payment_max_skill_multiplier": 3}),
        ("ContinuousDoubleAuction", {"max_num_orders": 5}),
        ("Gather", {}),
    ],
    "starting_agent_coin": 10,
    "fixed_four_skill_and_loc": True,
    "world_size": [25, 25],
    "flatten_observations": False,
}


def foundation(layout):
    # Its COVID modules download data when they are imported, so empty ones stand in.
    root = "ai_economist.foundation."
    for name in ("components.covid19_components", "scenarios.covid19", "scenarios.covid19.covid19_env"):
        sys.modules[root + name] = types.ModuleType(root + name)
    sys.modules[root + "scenarios.covid19"].covid19_env = None
    from ai_economist import foundation

    maps = os.path.join(foundation.__path__[0], "scenarios", "simple_wood_and_stone", "map_txt")
    return foundation.make_env_instance, os.path.relpath(layout, os.path.realpath(maps))


def ours(layout):
    from worldwright.envs import economy

    return economy.make_env_instance, layout


def speed(env):
    rng = np.random.default_rng(0)
    began = time.process_time()
    obs = env.reset()
    seconds = time.process_time() - began
    for _ in range(env.episode_length):
        scores = 1 + rng.random((env.n_agents, len(obs["0"]["action_mask"])))
        actions = {str(i): int((own * obs[str(i)]["action_mask"]).argmax()) for i, own in enumerate(scores)}
        began = time.process_time()
        obs = env.step(actions)[0]
        seconds += time.process_time() - began
    return env.episode_length / seconds


if __name__ == "__main__":
    make, layout = {"foundation": foundation, "ours": ours}[sys.argv[1]](sys.argv[2])
    envs = {n: make(**TUTORIAL, env_layout_file=layout, n_agents=int(n), seed=1) for n in sys.argv[3:]}
    print(json.dumps({n: np.median([speed(env) for _ in range(3 if int(n) < 10 else 1)]) for n, env in envs.items()}))
