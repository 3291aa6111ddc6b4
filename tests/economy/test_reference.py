"""The Python form against Foundation 1.7.1's recorded episodes and statistics."""

import numpy as np
import pytest
from economy_cases import (
    CASES,
    NEARLY_BLIND,
    assert_close,
    assert_same_mean,
    legal_actions,
    options_of,
    recorded,
    staged,
)

from worldwright.envs import economy


def shapes(value):
    return {key: shapes(part) for key, part in value.items()} if isinstance(value, dict) else list(value.shape)


def as_text(mask):
    return {k: as_text(v) for k, v in mask.items()} if isinstance(mask, dict) else "".join(str(int(x)) for x in mask)


def compare(env, obs, snapshot):
    assert {index: as_text(own["action_mask"]) for index, own in obs.items()} == snapshot["masks"]
    assert_close([agent.state for agent in env.world.agents], snapshot["agents"], where="agents", whole=False)
    assert_close(obs, snapshot.get("obs", {}), where="obs", whole=False)
    maps = env.world.maps
    for name, cells in snapshot.get("maps", {}).items():
        assert [[r, c, maps.get(name)[r, c]] for r, c in np.argwhere(maps.get(name))] == cells
    if "houses" in snapshot:
        owners = maps.get("House", owner=True)
        assert [[r, c, owners[r, c]] for r, c in np.argwhere(maps.get("House"))] == snapshot["houses"]
    for name, book in snapshot.get("book", {}).items():
        for side in ("bids", "asks"):
            assert sorted(list(o.values()) for o in getattr(env.get_component("Trade"), side)[name]) == book[side]
    if "tax_rates" in snapshot:
        assert_close(env.get_component("PeriodicTax").curr_marginal_rates, snapshot["tax_rates"], where="rates")


@pytest.mark.parametrize("name", CASES)
def test_a_scripted_episode_matches(name, tmp_path):
    case = recorded(f"cases/{name}")
    env = staged(case, tmp_path)
    obs = env.reset(force_dense_logging=True)
    assert list(env.world.maps.keys()) == case.get("map_channels", [])
    for index in ("0", "p"):
        agent = env.get_agent(index)
        assert shapes(obs[index]) == case["obs_shapes"][index]
        assert np.array_equal(agent.action_spaces, case["action_spaces"][index])
        assert [[k, n - agent.multi_action_mode] for k, n in agent.action_dim.items()] == case["action_subspaces"][
            index
        ]
    compare(env, obs, case["reset"])
    for step in case["steps"]:
        obs, rewards, done, info = env.step(step["actions"])
        assert (done, info) == ({"__all__": step["done"]}, {index: {} for index in obs})
        assert_close(rewards, step["rewards"], where="rewards")
        compare(env, obs, step)
        assert obs in env.observation_space
    assert_close(env.metrics, case["metrics"])
    assert_close(env.previous_episode_metrics, case["metrics"])
    log = env.previous_episode_dense_log
    assert {key: len(entries) for key, entries in log.items()} == case["dense_log_lengths"]
    for key, field in (("Trade", "trades"), ("PeriodicTax", "tax")):
        for entry, step in zip(log.get(key, []), case["steps"], strict=False):
            assert_close(entry, step.get(field, []), where=field)


def test_the_formulas_match():
    for row in recorded("formulas"):
        coin, n = np.array(row["coin"]), len(row["coin"])
        utility = economy.isoelastic_coin_minus_labor(
            coin, row["labor"], row["isoelastic_eta"], row["labor_coefficient"]
        )
        assert_close(utility, row["utility"])
        assert_close(economy.inv_income_weighted_coin_endowments(coin), row["inv_income_weighted_coin_endowments"])
        assert_close(economy.inv_income_weighted_utility(coin, utility), row["inv_income_weighted_utility"])
        if n < 30:
            assert_close(economy.get_gini(coin), row["gini"])
            assert_close(economy.coin_eq_times_productivity(coin), row["coin_eq_times_productivity"])
        else:  # Foundation's second formula is on a scale that ends at (n - 1) / (n + 1)
            assert_close(economy.get_gini(coin) * (n - 1) / (n + 1), row["gini"])


def test_random_play_agrees(tmp_path):
    record, rng = recorded("random_play"), np.random.default_rng(0)
    env, episodes = economy.make_env_instance(**options_of(record, tmp_path), **NEARLY_BLIND, seed=0), []
    for _ in range(6):
        obs, returns, legal = env.reset(), np.zeros(5), 0
        ranked = sorted((agent.state["build_payment"], agent.loc) for agent in env.world.agents)
        assert [loc for _, loc in ranked] == record["ranked_locs"]
        assert_close([payment for payment, _ in ranked], record["ranked_build_payments"], 2e-3)  # theirs are estimates
        for _ in range(env.episode_length):
            legal += sum(obs[str(i)]["action_mask"].sum() for i in range(4))
            obs, rewards, _, _ = env.step(legal_actions(env, obs, rng))
            returns += list(rewards.values())
        gathered, trades = (env.get_component(name).get_dense_log() for name in ("Gather", "Trade"))
        more = {
            "mean_agent_return": returns[:4].mean(),
            "planner_return": returns[4],
            "mean_agent_labor": np.mean([agent.endogenous["Labor"] for agent in env.world.agents]),
            "units_gathered": sum(event["n"] for events in gathered for event in events),
            "sum_trade_prices": sum(trade["price"] for events in trades for trade in events),
            "mean_legal_actions": legal / 4 / env.episode_length,
        }
        episodes.append(env.metrics | more)
    for name, wanted in record["metrics"].items():
        assert_same_mean([episode[name] for episode in episodes], wanted, name)


@pytest.mark.parametrize("kind", range(3))
def test_generated_layouts_agree(kind):
    record = recorded("layout_stats")[kind]
    env, readings = economy.make_env_instance(**record["config"], seed=0), {name: [] for name in record["metrics"]}
    for _ in range(100):
        env.reset()
        for name in ("Wood", "Stone"):
            cells = np.argwhere(env.world.maps.get(name + "SourceBlock"))
            for key, value in zip(("n_sources", "mean_row", "mean_col"), (len(cells), *cells.mean(0)), strict=True):
                readings[f"{name}/{key}"].append(value)
    for name, wanted in record["metrics"].items():
        assert_same_mean(readings[name], wanted, name)
    if "water" in record:
        assert np.argwhere(env.world.maps.get("Water")).tolist() == record["water"]
