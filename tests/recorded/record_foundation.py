"""Record foundation.json.gz from Foundation 1.7.1: episodes in which chance plays no part, formulas and statistics.

Run it with the interpreter that `make bench NAME=economy` installs: .peers/foundation/bin/python THIS_FILE
"""

import copy
import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "benchmarks" / "economy"))

from economy_python import TUTORIAL, foundation  # noqa: E402

SEEDS_TRIED = 12  # a step is kept if its outcome is the same under so many seeds
TOWN = {
    "scenario_name": "layout_from_file/simple_wood_and_stone",
    "n_agents": 3,
    "world_size": [4, 5],
    "episode_length": 24,
    "mobile_agent_observation_range": 1,
    "resource_regen_prob": 1,
}
LAYOUT = "W  S ; @   ;S  W ;  @ S;"
WORKERS = [
    {"loc": [0, 1], "inventory": {"Coin": 12, "Stone": 3, "Wood": 1}, "state": {"build_payment": 9}},
    {"loc": [1, 3], "inventory": {"Coin": 20, "Stone": 2, "Wood": 4}, "state": {"build_payment": 55}},
    {"loc": [3, 0], "inventory": {"Coin": 4, "Stone": 4, "Wood": 4}, "state": {"bonus_gather_prob": 1}},
]
BUILD, GATHER = ["Build", {}], ["Gather", {}]
AUCTION = ["ContinuousDoubleAuction", {"max_bid_ask": 3, "max_num_orders": 2, "order_duration": 5}]
BRACKETS = {"period": 6, "bracket_spacing": "linear", "n_brackets": 3, "top_bracket_cutoff": 40, "rate_disc": 0.2}
CASES = {
    "market": {"components": [BUILD, AUCTION, GATHER], "flatten_observations": False},
    "planner": {"components": [BUILD, AUCTION, GATHER, ["PeriodicBracketTax", BRACKETS]]},
    "several_actions": {
        "components": [AUCTION, BUILD, GATHER, ["PeriodicBracketTax", BRACKETS]],
        "multi_action_mode_agents": True,
        "multi_action_mode_planner": False,
        "resource_regen_prob": 0,
    },
    "federal": {
        "components": [
            BUILD,
            GATHER,
            ["PeriodicBracketTax", {"period": 8, "tax_model": "us-federal-single-filer-2018-scaled"}],
        ],
        "planner_reward_type": "inv_income_weighted_utility",
    },
    "redistribution": {"components": [BUILD, GATHER, ["WealthRedistribution", {}]], "energy_cost": 0.4},
}


def plain(value):
    """As JSON, with ten digits, and None for NaN."""
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)) or np.ndim(value):
        return [plain(part) for part in value]
    if isinstance(value, (str, bool)):
        return value
    if np.isnan(number := float(f"{float(value):.10g}")):
        return None
    return int(number) if number.is_integer() else number


def shapes(value):
    return {key: shapes(part) for key, part in value.items()} if isinstance(value, dict) else np.shape(value)


def built(config, layout=None):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "layout.txt")).write_text(layout or "")
        make, path = foundation(file)
        return make(**config, **({"env_layout_file": path} if layout else {}))


def staged(config):
    """An economy whose reset puts `WORKERS` in place of what chance gives."""
    env = built(config, LAYOUT)

    class Staged(type(env)):
        def reset_agent_states(self):
            super().reset_agent_states()
            self.world.clear_agent_locs()
            for agent, own in zip(self.world.agents, WORKERS):  # noqa: B905
                self.world.set_agent_loc(agent, *own["loc"])
                agent.inventory.update(own["inventory"])

        def additional_reset_steps(self):
            for agent, own in zip(self.world.agents, WORKERS):  # noqa: B905
                agent.state.update(own["state"])
            super().additional_reset_steps()

    env.__class__ = Staged
    return env


def legal_actions(env, obs, rng):
    actions = {}
    for agent in env.all_agents:
        scores = obs[str(agent.idx)]["action_mask"]
        scores = scores * (1 + rng.random(len(scores)))
        parts = np.split(scores, np.cumsum(agent.action_spaces)[:-1]) if agent.multi_action_mode else None
        actions[str(agent.idx)] = [int(part.argmax()) for part in parts] if parts else int(scores.argmax())
    return actions


def snapshot(env, obs, whole):
    maps, components = env.world.maps, {component.shorthand: component for component in env.components}
    owners = maps.get("House", owner=True)
    found = {
        "agents": [agent.state for agent in env.world.agents],
        "masks": {index: "".join(str(int(x)) for x in own["action_mask"]) for index, own in obs.items()},
        "maps": {g: [[r, c, maps.get(g)[r, c]] for r, c in np.argwhere(maps.get(g))] for g in ("Stone", "Wood")},
        "houses": [[r, c, owners[r, c]] for r, c in np.argwhere(maps.get("House"))],
    }
    if auction := components.get("Trade"):
        found["trades"] = (auction.executed_trades or [[]])[-1]
        found["book"] = {
            good: {side: sorted(list(o.values()) for o in getattr(auction, side)[good]) for side in ("bids", "asks")}
            for good in auction.commodities
        }
    if tax := components.get("PeriodicTax"):
        found["tax_rates"], found["tax"] = tax.curr_marginal_rates, (tax.taxes or [[]])[-1]
    return plain(dict(found, obs=obs) if whole else found)


def tried(env, actions, seed):
    env = copy.deepcopy(env)
    np.random.seed(seed)
    obs, rewards, done, _ = env.step(copy.deepcopy(actions))
    step = snapshot(env, obs, whole=env.world.timestep % 6 == 0)
    return env, obs, dict(step, actions=actions, rewards=plain(rewards), done=bool(done["__all__"]))


def case(changes, rng):
    env = staged(config := dict(TOWN, **changes))
    obs, agents = env.reset(force_dense_logging=True), {index: env.get_agent(index) for index in "0p"}
    record = {
        "config": config,
        "layout": LAYOUT,
        "setup": {"agents": WORKERS},
        "map_channels": list(env.world.maps.keys()),
        "obs_shapes": {index: shapes(obs[index]) for index in agents},
        "action_spaces": {index: agent.action_spaces for index, agent in agents.items()},
        "action_subspaces": {
            index: [[name, n - agent.multi_action_mode] for name, n in agent.action_dim.items()]
            for index, agent in agents.items()
        },
        "reset": snapshot(env, obs, whole=True),
        "steps": [],
    }
    while len(record["steps"]) < env.episode_length:
        actions = legal_actions(env, obs, rng)
        after, seen, step = tried(env, actions, 0)
        if all(tried(env, actions, seed)[2] == step for seed in range(1, SEEDS_TRIED)):
            env, obs = after, seen
            record["steps"].append(step)
    lengths = {key: len(entries) for key, entries in env.previous_episode_dense_log.items()}
    return dict(record, metrics=env.metrics, dense_log_lengths=lengths)


def formulas(rng):
    from ai_economist.foundation.scenarios.utils import rewards, social_metrics

    for n in (2, 3, 7, 29, 30, 50):
        coin, labor = (rng.lognormal(2, 1.5, n) * (np.arange(n) != 2)).round(2), rng.uniform(0, 60, n).round(1)
        eta, cost = rng.uniform(0, 0.9, 2).round(2)
        utility = rewards.isoelastic_coin_minus_labor(coin, labor, eta, cost)
        yield {
            "coin": coin,
            "labor": labor,
            "isoelastic_eta": eta,
            "labor_coefficient": cost,
            "utility": utility,
            "gini": social_metrics.get_gini(coin),
            "coin_eq_times_productivity": rewards.coin_eq_times_productivity(coin, 1.0),
            "inv_income_weighted_coin_endowments": rewards.inv_income_weighted_coin_endowments(coin),
            "inv_income_weighted_utility": rewards.inv_income_weighted_utility(coin, utility),
        }


def means(readings):
    columns = {name: [each[name] for each in readings] for name in readings[0]}
    return {name: {"mean": np.mean(x), "se": np.std(x, ddof=1) / len(x) ** 0.5} for name, x in columns.items()}


def random_play(rng):
    layout = (ROOT / "src/worldwright/envs/economy/layouts/quadrants_25x25.txt").read_text().replace("\n", ";")
    env, episodes = built(config := dict(TUTORIAL, n_agents=4), layout), []
    for _ in range(20):
        obs, returns, legal = env.reset(), np.zeros(5), 0
        ranked = sorted((agent.state["build_payment"], agent.loc) for agent in env.world.agents)
        for _ in range(env.episode_length):
            legal += sum(obs[index]["action_mask"].sum() for index in "0123")
            obs, rewards, _, _ = env.step(legal_actions(env, obs, rng))
            returns += [rewards[index] for index in "0123p"]
        gathered, trades = (env.get_component(name).get_dense_log() for name in ("Gather", "Trade"))
        episodes.append(
            {
                **{name: value for name, value in env.metrics.items() if name.startswith(("social", "Build/total"))},
                "mean_agent_return": returns[:4].mean(),
                "planner_return": returns[4],
                "mean_agent_labor": np.mean([agent.endogenous["Labor"] for agent in env.world.agents]),
                "units_gathered": sum(event["n"] for events in gathered for event in events),
                "sum_trade_prices": sum(trade["price"] for events in trades for trade in events),
                "mean_legal_actions": legal / 4 / env.episode_length,
            }
        )
    starts = {"ranked_locs": [loc for _, loc in ranked], "ranked_build_payments": [pay for pay, _ in ranked]}
    return dict(starts, config=config, layout=layout, metrics=means(episodes))


def layout_stats(kind):
    config = {"scenario_name": f"{kind}/simple_wood_and_stone", "components": [GATHER]}
    env, readings = built(config := dict(config, n_agents=4, world_size=[25, 25])), []
    for _ in range(100):
        env.reset()
        readings.append({})
        for good in ("Wood", "Stone"):
            row, col = np.nonzero(env.world.maps.get(good + "SourceBlock"))
            found = {"n_sources": len(row), "mean_row": row.mean(), "mean_col": col.mean()}
            readings[-1].update({f"{good}/{name}": value for name, value in found.items()})
    water = {"water": np.argwhere(env.world.maps.get("Water"))} if kind == "quadrant" else {}
    return dict(water, config=config, metrics=means(readings))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    records = {f"cases/{name}": case(changes, rng) for name, changes in CASES.items()}
    np.random.seed(0)
    records["formulas"], records["random_play"] = list(formulas(rng)), random_play(rng)
    records["layout_stats"] = [layout_stats(kind) for kind in ("uniform", "quadrant", "multi_zone")]
    text = json.dumps(plain(records), separators=(",", ":"))
    Path(__file__).with_name("foundation.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
