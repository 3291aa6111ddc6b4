"""Workers learn to gather and build on GatherTradeBuild-v0. Usage: gather_trade_build.py [FOLDER]"""

import json
import sys

import worldwright as ww
from worldwright.agents import PPO

PRODUCTIVITY = "social/productivity"
# The planner has nothing to decide here, so it needs no map, and a 7 by 7 view is enough for the workers.
OPTIONS = {"planner_gets_spatial_info": False, "mobile_agent_observation_range": 3}
AGENT = PPO(num_envs=32, rollout_steps=64, epochs=2, minibatches=8, gamma=0.98, gae_lambda=0.9, entropy_weight=0.02)
STEPS = 2_000_000


def main(folder=None):
    # Labour starts free and grows dear, or workers would learn to stand still before they had built anything.
    warming_up = ww.make("GatherTradeBuild-v0", **OPTIONS, energy_warmup_constant=25)
    run = ww.train(warming_up, AGENT, STEPS, out=folder, eval_episodes=0)

    env = ww.make("GatherTradeBuild-v0", **OPTIONS)
    figures = {"steps": run.steps}
    for name, policy in (("random", None), ("trained", run.policy)):
        result = ww.evaluate(env, policy, episodes=64, sample=True)
        figures[f"{name} return"] = result.mean_return
        figures |= {f"{name} {key}": result.info[key] for key in (PRODUCTIVITY, "Build/total_builds", "Trade/n_trades")}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
