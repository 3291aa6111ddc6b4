"""Workers learn to gather and build on GatherTradeBuild-v0. Usage: gather_trade_build.py [FOLDER]"""

import json
import sys

import worldwright as ww
from worldwright.agents import PPO

PRODUCTIVITY, LABOR_COST = "social/productivity", "labor/weighted_cost"
AGENT = PPO(num_envs=32, rollout_steps=64, epochs=2, minibatches=8, gamma=0.98, gae_lambda=0.9, entropy_weight=0.02)
MOST_STEPS, GOAL = 2_000_000, 5.5  # times the productivity of random play


def summary(name, result):
    keys = (PRODUCTIVITY, "Build/total_builds", "Trade/n_trades")
    return {f"{name} return": result.mean_return} | {f"{name} {key}": result.info[key] for key in keys}


def main(folder=None):
    env = ww.make("GatherTradeBuild-v0", planner_gets_spatial_info=False)  # without taxes, the planner only watches
    random = ww.evaluate(env, episodes=64)

    def stop_at_the_goal(record):
        if record.metrics.get(f"final/{PRODUCTIVITY}", 0) > GOAL * random.info[PRODUCTIVITY]:
            record.stop()

    # Labour starts free and grows dear, or workers might learn to stand still before they had built anything.
    warming_up = ww.make("GatherTradeBuild-v0", planner_gets_spatial_info=False, energy_warmup_constant=15)
    run = ww.train(warming_up, AGENT, MOST_STEPS, out=folder, eval_episodes=0, callback=stop_at_the_goal)
    trained = ww.evaluate(env, run.policy, episodes=64, sample=True)
    reached = {"steps": run.steps, LABOR_COST: run.metrics[-1][f"info/{LABOR_COST}"]}
    print(json.dumps(reached | summary("random", random) | summary("trained", trained)))


if __name__ == "__main__":
    main(*sys.argv[1:])
