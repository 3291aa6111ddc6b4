"""The AI Economist's experiment (Zheng et al., arXiv:2004.13332): which tax gives most equality times productivity?

Workers learn first, under random taxes, while labour grows to its full cost. From there four economies go on for as
many steps each: with no tax, the US schedule, Saez's formula, and a planner that learns. Their workers adapt.
Usage: ai_economist.py [FOLDER [SHARE [SEED]]], where SHARE scales the steps.
"""

import json
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from scipy import stats

import worldwright as ww
from worldwright.agents import PPO

FIRST_STEPS, SECOND_STEPS, ROWS, EPISODE, EPISODES, BRACKETS = 6_000_000, 3_000_000, 16, 1000, 64, 7
SHARED = {"num_envs": ROWS, "rollout_steps": 200, "hidden": (64, 64), "recurrent": False, "seek_novelty": False}
WORKER = PPO(**SHARED, epochs=1, minibatches=16, gamma=0.99, gae_lambda=0.9, entropy_weight=0.02)
# The planner chooses once in 100 steps, and is paid on the tax day, so its horizon is long.
PLANNER = PPO(**SHARED, epochs=2, minibatches=2, gamma=0.998, gae_lambda=0.99, entropy_weight=0.02)
TAXES = {
    "no tax": {"disable_taxes": True},
    "US schedule": {"tax_model": "us-federal-single-filer-2018-scaled"},
    "Saez": {"tax_model": "saez"},
    "planner": {},
}
MEASURES = {"equality": "social/equality", "productivity": "social/productivity"}


def economy(tax, **options):
    components = [
        ("Build", {"skill_dist": "pareto", "payment_max_skill_multiplier": 3}),
        ("ContinuousDoubleAuction", {"max_num_orders": 5}),
        ("Gather", {}),
        ("PeriodicBracketTax", tax),
    ]
    options |= {"fixed_four_skill_and_loc": True, "planner_gets_spatial_info": False, "episode_length": EPISODE}
    return ww.make("GatherTradeBuild-v0", components=components, **options)


def fixed(rates):
    return {"tax_model": "fixed-bracket-rates", "fixed_bracket_rates": list(rates)}


def random_rates(rng):
    """float[ROWS, BRACKETS]. A quarter of the rows have no tax, since workers fail under one that they never met."""
    highest = np.maximum(np.linspace(-0.25, 1, ROWS), 0)
    return highest[:, None] * rng.random((ROWS, BRACKETS))


def trained_workers(train, steps, rng):
    """Labour starts free, or workers would learn to stand still. By the end it has over 99% of its cost."""
    rows = [economy(fixed(rates), energy_warmup_constant=steps / (ROWS * EPISODE) / 6) for rates in random_rates(rng)]

    def redraw(record):
        record.update_env(fixed_bracket_rates=random_rates(rng))

    return train("workers", rows, WORKER, steps, callback=redraw).policy


def final_rates(run):
    """Each bracket's mean rate in the run's last episodes."""
    last = [row for row in run.metrics if "return" in row][-1]
    return [round(rate, 4) for name, rate in last.items() if name.startswith("final/PeriodicTax/avg_bracket_rate/")]


def measured(env, policy):
    """Means over fresh episodes with sampled actions, and the half-width of the product's 95% interval."""
    envs = ww.batch(env, EPISODES)

    def advance(carry, key):
        state, step = envs.step(carry[1], policy.act(carry[0], key=key)[0])
        return (step.obs, state), {name: step.info[metric] for name, metric in MEASURES.items()}

    keys = jax.random.split(jax.random.key(1001), EPISODE)
    history = jax.lax.scan(advance, envs.reset(jax.random.key(1000)), keys)[1]
    ends = {name: np.asarray(values[-1], float) for name, values in history.items()}
    ends["product"] = ends["equality"] * ends["productivity"]
    spread = stats.t.ppf(0.975, EPISODES - 1) * stats.sem(ends["product"])
    return {name: values.mean() for name, values in ends.items()} | {"interval": spread}


def main(folder, share=1, seed=0):
    def train(name, env, agent, steps, **options):
        return ww.train(env, agent, round(steps), int(seed), Path(folder, name), eval_episodes=0, **options)

    first, second = FIRST_STEPS * float(share), SECOND_STEPS * float(share)
    workers = trained_workers(train, first, np.random.default_rng(int(seed)))
    figures = {}
    for name, tax in TAXES.items():
        agent = {"worker": WORKER, "planner": PLANNER if name == "planner" else "random"}
        run = train(name, economy(tax), agent, second, init=workers)
        if name == "Saez":  # a fresh economy has no incomes for the formula, so it gets the rates that that came to
            tax = fixed(final_rates(run))
        figures[name] = measured(economy(tax), run.policy) | {"rates": final_rates(run)}
        print(name, figures[name], file=sys.stderr)
    print(json.dumps({f"{name}: {key}": value for name, own in figures.items() for key, value in own.items()}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:] or [scratch])
