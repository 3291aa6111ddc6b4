"""Train with the defaults, and then play through the package's own interface. Usage: solve_published.py TASK SEED"""

import json
import sys

import gymnasium
import numpy as np

import worldwright as ww

DOOR_KEY, TIC_TAC_TOE = "gym:MiniGrid-DoorKey-5x5-v0", "pettingzoo.classic.tictactoe_v3:env"


def reaches_the_goal(policy, seed):
    env = gymnasium.make(DOOR_KEY.removeprefix("gym:"))
    (obs, _), terminated, truncated = env.reset(seed=seed), False, False
    while not (terminated or truncated):
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
    return reward > 0


def result_against_random_play(policy, seed):
    """1, 0 or -1. The policy begins the games of even seeds."""
    game, rng = ww.make(TIC_TAC_TOE), np.random.default_rng(seed)
    game.reset(seed=seed)
    ours = game.possible_agents[seed % 2]
    while not any(game.terminations.values()):
        obs = game.last()[0]
        game.step(policy(obs) if game.agent_selection == ours else rng.choice(np.flatnonzero(obs["action_mask"])))
    return game.rewards[ours]


if __name__ == "__main__":
    task, seed = sys.argv[1], int(sys.argv[2])
    run = ww.train(task, steps=300_000 if task == DOOR_KEY else None, seed=seed, out="run", progress=False, check=False)
    if task == DOOR_KEY:
        figures = {"solved": np.mean([reaches_the_goal(run.policy, 1000 + i) for i in range(200)])}
    else:
        results = np.array([result_against_random_play(run.policy, i) for i in range(1000)])
        figures = {"won": np.mean(results > 0), "lost": np.mean(results < 0)}
    print(json.dumps(figures | {"steps": run.steps}))
