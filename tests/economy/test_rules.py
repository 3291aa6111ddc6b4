"""Properties of the built-in rules, and the faults of Foundation that they must not have."""

import numpy as np
import pytest
from economy_cases import FROM_FILE, build_small, legal_actions

from worldwright.envs import economy

ONE_STEP = {"scenario_name": "one-step-economy", "world_size": [1, 1], "episode_length": 2}
MODELS = [{}, {"tax_model": "saez"}, {"tax_model": "us-federal-single-filer-2018-scaled", "usd_scaling": 1e4}]


def random_market(rng):
    names = ("max_bid_ask", "order_duration", "max_num_orders")
    return "ContinuousDoubleAuction", {name: int(rng.integers(1, 7)) for name in names}


@pytest.mark.parametrize(("seed", "redistributes"), [*((seed, False) for seed in range(6)), (5, True)])
def test_trade_and_tax_conserve_goods_and_coin(seed, redistributes):
    rng = np.random.default_rng(seed)
    tax = ("PeriodicBracketTax", {"period": int(rng.integers(1, 6))} | MODELS[seed % 3])
    parts = [random_market(rng), tax, *["WealthRedistribution"] * redistributes]
    env = build_small(*parts, n_agents=int(rng.integers(3, 7)), multi_action_mode_agents=seed % 2, episode_length=80)
    env.reset()
    agents, market = env.world.agents, env.get_component("Trade")
    for agent in agents:
        agent.inventory.update(Coin=20 * rng.random(), Wood=int(rng.integers(5)), Stone=int(rng.integers(5)))
    totals = {name: sum(agent.inventory[name] for agent in agents) for name in env.resources}
    env.action_space.seed(seed)
    for _ in range(env.episode_length):
        env.step(env.action_space.sample())  # masked actions too
        assert {name: sum(a.total_endowment(name) for a in agents) for name in totals} == pytest.approx(totals)
        for agent in agents:
            bids = [bid["bid"] for book in market.bids.values() for bid in book if bid["buyer"] == agent.idx]
            asks = {name: sum(ask["seller"] == agent.idx for ask in book) for name, book in market.asks.items()}
            assert agent.escrow == {"Coin": sum(bids)} | asks
            assert min(agent.inventory["Wood"], agent.inventory["Stone"]) >= 0
            if redistributes:  # open bids count towards the equal share, and may be worth more than it
                assert agent.inventory["Coin"] == pytest.approx(totals["Coin"] / len(agents) - sum(bids))
            else:
                assert agent.inventory["Coin"] >= 0
    assert env.metrics["Trade/n_trades"] > 0
    assert env.metrics["PeriodicTax/total_collected_taxes"] > 0


@pytest.mark.parametrize("seed", range(4))
def test_nothing_unmasked_is_refused_and_nothing_masked_is_done(seed):
    rng = np.random.default_rng(seed)
    parts = ["Build", random_market(rng), ("Gather", {"collect_labor": 0})]
    env = build_small(*parts, starting_agent_coin=4, wood_regen_weight=0.5, stone_regen_weight=0.5, episode_length=300)
    obs, outcomes = env.reset(), set()
    for _ in range(env.episode_length):
        agent = env.get_agent(int(rng.integers(3)))  # one at a time, since two may want the same cell
        mask, before = obs[str(agent.idx)]["action_mask"], agent.endogenous["Labor"]
        action = rng.choice([1, rng.integers(2, len(mask) - 4), *rng.integers(len(mask) - 4, len(mask), size=2)])
        obs = env.step({agent.idx: action})[0]
        assert (agent.endogenous["Labor"] > before) == mask[action]  # all that is done costs labour
        outcomes.add((min(action, 2), mask[action]))
    assert len(outcomes) == 4


def test_masked_work_and_masked_rates_have_no_effect():
    env = build_small(
        "SimpleLabor", ("PeriodicBracketTax", {"period": 2, "tax_annealing_schedule": [0, 0.1]}), **ONE_STEP
    )
    env.completions = 5
    env.reset()
    labor = env.get_component("SimpleLabor")
    assert [labor.generate_masks()[0].sum() for _ in range(2)] == [0, 0]
    env.step({0: 50, "p": [11, 12, 21, 0, 0, 0, 0]})
    assert env.metrics["social/productivity"] == 0
    assert env.get_component("PeriodicTax").curr_marginal_rates[:3].tolist() == [0.5, 0, 0]


def test_an_annealed_cap_shows_in_the_first_observation():
    tax = {"period": 2, "tax_annealing_schedule": [0, 0.15]} | MODELS[2]
    env = build_small(("PeriodicBracketTax", tax), flatten_observations=False, **ONE_STEP)
    env.reset(), env.step(), env.step()
    assert env.reset()["0"]["PeriodicBracketTax-curr_rates"].tolist() == pytest.approx([0.1, 0.12, *[0.15] * 5])


def test_close_cutoffs_and_the_top_level_are_kept():
    env = build_small(("PeriodicBracketTax", {"usd_scaling": 10_000, "rate_max": 0.3, "rate_disc": 0.1}), **ONE_STEP)
    assert env.world.planner.action_spaces.tolist() == [5] * 7
    env.reset()
    assert sum("avg_bracket_rate" in name for name in env.metrics) == 7


def test_saez_can_pool_samples():
    env = build_small("SimpleLabor", ("PeriodicBracketTax", {"period": 2, "tax_model": "saez"}), **ONE_STEP)
    tax = env.get_component("PeriodicTax")

    def rates():
        env.reset(), env.step()
        return tax.curr_marginal_rates.tolist()

    assert rates() != rates()
    tax.set_global_saez_buffer([[income, 0.2] for income in np.linspace(1, 600, 500)])
    assert rates() == rates()
    tax.reset_saez_buffers()
    assert rates() != rates()


@pytest.mark.parametrize("n", [2, 29, 30, 200])
def test_gini_is_on_one_scale(n):
    assert (economy.get_gini([9] + [0] * (n - 1)), economy.get_gini([0] * n)) == pytest.approx((1, 0))


def test_options_are_taken_as_given():
    build = ("Build", {"payment": 2.5, "payment_max_skill_multiplier": 1.5, "skill_dist": "pareto"})
    corners = {"scenario_name": FROM_FILE, "env_layout_file": "open_15x15.txt", "fixed_four_skill_and_loc": True}
    env = build_small(build, n_agents=4, world_size=(15, 20), **corners)
    env.reset()
    ranked = sorted(env.world.agents, key=lambda agent: agent.state["build_payment"])
    assert [agent.loc for agent in ranked] == [[0, 19], [14, 0], [0, 0], [14, 19]]
    for agent in ranked:
        assert agent.state["build_payment"] == pytest.approx(2.5 * (1 + 0.5 * agent.state["build_skill"]))

    draws = np.sort(np.minimum(3, 2 * np.random.default_rng(0).pareto(2, (20_000, 3)) + 1)).mean(axis=0)
    labor = build_small(("SimpleLabor", {"pareto_param": 2}), **ONE_STEP).get_component("SimpleLabor")
    assert labor.skills == pytest.approx(draws, rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"isoelastic_eta": 1},
        {"components": [("ContinuousDoubleAuction", {})]},
        {"components": [("Build", {"payment": 0})]},
        {"scenario_name": "quadrant/simple_wood_and_stone", "world_size": (9, 16)},
        {"scenario_name": "multi_zone/simple_wood_and_stone", "world_size": (16, 9), "checker_source_blocks": True},
        {"world_size": (1, 30), "mobile_agent_observation_range": 0},
    ],
)
def test_what_crashes_foundation_plays(options):
    env, rng = build_small("Gather", "Build", **options), np.random.default_rng(0)
    obs = env.reset()
    for _ in range(env.episode_length):
        obs, rewards, _, _ = env.step(legal_actions(env, obs, rng))
    assert obs in env.observation_space
    assert np.isfinite(list(rewards.values())).all()
    assert env.world.maps.get("WoodSourceBlock").any()


def test_regrowth_follows_the_neighbourhood():
    env = build_small(wood_regen_weight=0.9, wood_regen_halfwidth=1, wood_max_health=2)
    env.reset()
    maps, grown = env.world.maps, []
    maps.clear()
    maps.get("WoodSourceBlock")[0, :2] = 1
    for _ in range(2000):
        maps.get("Wood")[0, :2] = 0, 2
        env.scenario_step()
        grown.append(maps.get("Wood")[0, :3].tolist())
    assert np.mean(grown, axis=0) == pytest.approx([0.9 * (1 + 2) / 9, 2, 0], abs=0.04)
