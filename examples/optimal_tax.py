"""The one-step economy: workers learn how long to work, and a planner learns a tax to rival Saez's formula.

A worker of skill s who works h hours earns s h, and suffers k h^2. Untaxed, it should work s / 2k hours.
Usage: optimal_tax.py [FOLDER]
"""

import dataclasses
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import worldwright as ww
from worldwright.agents import PPO
from worldwright.envs import economy

WORKERS, LABOR_COST = 10, 0.015
AGENT = PPO(
    num_envs=128, rollout_steps=2, epochs=2, minibatches=1, gamma=1, gae_lambda=1, learning_rate=5e-3, hidden=(32, 32)
)


class OneShot(economy.GatherTradeBuild):
    """The library calls a time limit a truncation, and learners then guess what would follow. Here, nothing does."""

    def was_terminated(self, state):
        return state.done


def options(**tax):
    return {
        "scenario_name": "one-step-economy",
        "components": [("SimpleLabor", {}), ("PeriodicBracketTax", {"period": 2, **tax})],
        "n_agents": WORKERS,
        "world_size": [1, 1],
        "episode_length": 2,
        "labor_cost": LABOR_COST,
    }


def play_exactly(env, planner_action=None):
    """One episode in which each worker takes its best hours. Gives those, and the welfare."""
    env.reset()
    env.step({} if planner_action is None else {"p": planner_action})
    tax, hours = env.get_component("PeriodicTax"), np.arange(101)
    best = []
    for agent in env.world.agents:
        incomes = agent.state["skill"] * hours
        lost = np.array([tax.taxes_due(income) for income in incomes]) * (1 - 1 / WORKERS)  # a share comes back
        best.append(int(np.argmax(incomes - lost - LABOR_COST * hours**2)))
    env.step(dict(enumerate(best)))
    return best, env.metrics["util/p"]


def learn(name, phases, folder, **tax):
    """Train on the compiled form, then compare the greedy policies with exact play on the Python form."""
    compiled = OneShot(**options(**tax))
    policy = None
    # The hours are a hundred unrelated choices to the network. A strong entropy bonus keeps it from settling early.
    for phase, (entropy, length) in enumerate(phases):
        agent = dataclasses.replace(AGENT, entropy_weight=entropy)
        policy = ww.train(compiled, agent, length, out=folder / f"{name}-{phase}", init=policy, eval_episodes=0).policy
    env = economy.make_env_instance(**options(**tax))
    episode = ww.rollout(env, policy)
    best, welfare = play_exactly(env, episode.actions["planner"][0, 0])
    return {
        f"{name} hours": episode.actions["worker"][1].tolist(),
        f"{name} best hours": best,
        f"{name} welfare": episode.infos[-1]["util/p"],
        f"{name} welfare, exact workers": welfare,
        f"{name} rates": env.get_component("PeriodicTax").curr_marginal_rates.round(2).tolist(),
    }


def saez():
    """Its rates are random until it has 500 incomes, and then follow them. This economy's elasticity is 1."""
    env = economy.make_env_instance(**options(tax_model="saez", saez_fixed_elas=1), seed=0)
    return {"saez welfare, exact workers": np.mean([play_exactly(env)[1] for _ in range(300)][200:])}


def main(folder):
    untaxed = learn("untaxed", [(0.7, 60_000)], folder, disable_taxes=True)
    print(json.dumps(untaxed | learn("planned", [(0.3, 100_000), (0.1, 60_000)], folder) | saez()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
