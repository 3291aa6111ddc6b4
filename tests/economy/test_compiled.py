"""GatherTradeBuild against the recorded episodes, and against the Python form."""

import functools

import jax
import numpy as np
import pytest
from economy_cases import CASES, NEARLY_BLIND, assert_close, assert_same_mean, options_of, recorded, small

import worldwright as ww
from worldwright.envs import economy
from worldwright.envs.economy._compiled import _calls
from worldwright.envs.economy._compiled import env as _env
from worldwright.envs.economy._compiled._state import CELL, COUNTS, GOODS, HOLDING, RATE, WORKER, World, as_records

KEY = np.zeros(2, np.uint32)
TAX = {"period": 4, "bracket_spacing": "linear", "n_brackets": 3, "top_bracket_cutoff": 20, "rate_disc": 0.25}


@pytest.fixture
def uncompiled(monkeypatch):
    """Call the kernel straight from NumPy, which spares XLA a program for each of many small economies."""

    def map_rows(body, shapes, inputs):
        inputs = [np.array(x)[None] for x in inputs]
        for x in inputs:
            x.flags.writeable = False
        outputs = [np.full((1, *shape.shape), 77, shape.dtype) for shape in shapes]  # all must be overwritten
        body(0, 1, np.zeros((len(inputs), 1), np.int64), inputs, outputs)
        return [y[0] for y in outputs]

    monkeypatch.setattr(_calls, "map_rows", map_rows)
    for name in ("drawn_start", "stepped", "observed"):
        monkeypatch.setattr(_env, name, getattr(_calls, name).__wrapped__)
    for module in ("env", "_metrics"):
        monkeypatch.setattr(f"worldwright.envs.economy._compiled.{module}.jnp", np)


def staged_world(env, setup):
    """A first world, with a case's setup in place of what chance gave."""
    world = World(*map(np.array, env._blank(jax.random.key(0))))
    cells, workers = as_records(world.cells, CELL), as_records(world.workers, WORKER)
    cells["agent"] = 0
    for i, own in enumerate(setup["agents"]):
        if "loc" in own:
            workers[i]["row"], workers[i]["col"] = own["loc"]
            workers[i]["coin"], cells["agent"][tuple(own["loc"])] = own["inventory"]["Coin"], i + 2
            as_records(world.holdings, HOLDING)["inventory"][i] = [own["inventory"][good] for good in GOODS]
        for name, value in own.get("state", {}).items():
            workers[i][name] = value
    for row, col, owner in setup.get("houses", []):
        cells["house"][row, col] = owner + 2
    as_records(world.counts, COUNTS)["completions"] = setup.get("completions", 0)
    if "saez_buffer" in setup:
        world.samples[:], as_records(world.counts, COUNTS)["samples"] = np.transpose(setup["saez_buffer"]), 500
    return env._started(world)


def by_agent(values):
    """Values by group, as by the Python form's agent indices."""
    n = len(jax.tree.leaves(values["worker"])[0])
    places = {str(i): ("worker", i) for i in range(n)} | {"p": ("planner", 0)}
    return {index: jax.tree.map(lambda x, i=i: x[i], values[group]) for index, (group, i) in places.items()}


def by_group(env, actions):
    planner = actions.get("p", np.zeros(env.action_space["planner"].shape, int))
    workers = [actions[str(i)] for i in range(env.groups["worker"])]
    return {"worker": np.array(workers), "planner": np.array([planner])}


def spelled_out(info):
    """The compiled form's metrics, with a key for each agent as in the Python form."""
    metrics = {}
    for name, value in info.items():
        first, _, rest = name.partition("/")
        each = {"/".join(filter(None, (first, str(i), rest))): x for i, x in enumerate(np.ravel(value))}
        metrics |= each if np.ndim(value) else {name: value}
    return metrics


def assert_same_metrics(info, wanted):
    got = spelled_out(info)
    absent = [name for name in wanted if name not in got]
    assert all(name.startswith("endow/p/") or name.endswith(("/cost", "/income")) for name in absent), absent
    wanted = {name: 0 if value is None or value != value else value for name, value in wanted.items() if name in got}
    assert_close(got, wanted, 1e-4, whole=False)


@pytest.mark.parametrize("name", CASES)
def test_a_scripted_episode_matches(name, tmp_path, uncompiled):
    case = recorded(f"cases/{name}")
    env = ww.make("GatherTradeBuild-v0", **options_of(case, tmp_path))
    world = staged_world(env, case["setup"])
    for snapshot in [case["reset"], *case["steps"]]:
        if "actions" in snapshot:
            action = by_group(env, snapshot["actions"])
            world = env.transition(world, action, KEY)
            assert_close(by_agent(env.reward(None, action, world)), snapshot["rewards"], 1e-4, "rewards")
        obs = by_agent(env.observe(world))
        assert_close(obs, snapshot.get("obs", {}), 1e-5, "obs", whole=False)
        for index, mask in snapshot["masks"].items():
            flat = mask if isinstance(mask, str) else "1" + "".join(mask.values())
            assert "".join(map(str, obs[index]["action_mask"])) == flat
        workers, holdings = as_records(world.workers, WORKER), as_records(world.holdings, HOLDING)
        for own, worker, held in zip(snapshot["agents"], workers, holdings, strict=True):
            state = {field: worker[field] for field in WORKER.names} | {"loc": [worker["row"], worker["col"]]}
            for place, coin in (("inventory", "coin"), ("escrow", "escrow")):
                state[place] = {"Coin": worker[coin], **dict(zip(GOODS, held[place], strict=True))}
            assert_close(state | {"endogenous": {"Labor": worker["labor"]}}, own, 1e-5, "agents", whole=False)
        if "tax_rates" in snapshot:
            assert_close(world.brackets[RATE], snapshot["tax_rates"], 1e-5)
    assert_same_metrics(env.info(None, None, world), case["metrics"])


def mirrored(env, python):
    """The compiled world that stands where a Python economy does just after its reset."""
    agents = [
        {"loc": a.loc, "inventory": a.inventory, "state": {k: v for k, v in a.state.items() if k in WORKER.names}}
        for a in python.world.agents
    ]
    for own in agents:
        del own["state"]["escrow"]
    return staged_world(env, {"agents": agents, "completions": python.completions})


VARIATIONS = [
    {},
    {"flatten_observations": False, "planner_gets_spatial_info": False, "multi_action_mode_planner": False},
    {"multi_action_mode_agents": True, "full_observability": True, "allow_observation_scaling": False},
    {"planner_reward_type": "inv_income_weighted_utility", "isoelastic_eta": 1, "energy_warmup_constant": 3},
    {"energy_warmup_method": "auto", "energy_warmup_constant": 9, "mixing_weight_gini_vs_coin": 0.4},
]


@pytest.mark.parametrize("seed", range(6))
def test_both_forms_agree_on_any_actions_in_any_order_of_components(seed, tmp_path, uncompiled):
    rng = np.random.default_rng(seed)
    (tmp_path / "pens.txt").write_text("W.S@S.W\n.W.@..S\n@@@@@@@\nS..@W.W\nWS.@.S.")  # nobody can meet
    components = [
        ("Build", {"skill_dist": "pareto", "payment": 4.5, "payment_max_skill_multiplier": 2.5}),
        ("ContinuousDoubleAuction", {"max_bid_ask": 3, "order_duration": 4, "max_num_orders": 3}),
        ("Gather", {}),
        ("PeriodicBracketTax", TAX | {"tax_annealing_schedule": [0, 0.3]}),
        *[[("WealthRedistribution", {})], [("SimpleLabor", {})], []][seed % 3],
    ]
    options = small(
        *(components[i] for i in rng.permutation(len(components))),
        scenario_name="layout_from_file/simple_wood_and_stone",
    )
    options |= {"n_agents": 4, "world_size": [5, 7], "env_layout_file": tmp_path / "pens.txt", "episode_length": 40}
    options |= {"resource_regen_prob": 1, "fixed_four_skill_and_loc": True, "starting_agent_coin": 6}
    options |= {"mobile_agent_observation_range": seed % 4} | VARIATIONS[seed % len(VARIATIONS)]
    env, python = economy.GatherTradeBuild(**options), economy.make_env_instance(**options, seed=seed)
    python.completions, parallel = 2, python.to_pettingzoo()
    assert env.observation_space == {
        "worker": parallel.observation_space("3"),
        "planner": parallel.observation_space("p"),
    }
    obs = parallel.reset()[0]
    world = mirrored(env, python)
    python.action_space.seed(seed)
    for _ in range(40):
        assert_close(by_agent(env.observe(world)), obs, 1e-4)
        actions = python.action_space.sample()  # masked ones too
        obs, rewards, *_ = parallel.step(actions)
        world = env.transition(world, by_group(env, actions), KEY)
        assert_close(by_agent(env.reward(None, None, world)), rewards, 2e-3)
    assert_same_metrics(env.info(None, None, world), python.metrics)
    assert np.array_equal(env.render(world)[:100], python.render()[:100])


def test_random_play_agrees_with_foundation(tmp_path):
    record = recorded("random_play")
    env = ww.make("GatherTradeBuild-v0", **options_of(record, tmp_path), **NEARLY_BLIND)
    envs = ww.batch(env, 20)

    def advance(carry, scores):
        obs, state = carry
        legal = obs["worker"]["action_mask"]
        moves = (legal * scores).argmax(-1)
        state, step = envs.step(state, {"worker": moves, "planner": np.zeros((20, 1, 1), int)})
        return (step.obs, state), (step.reward, legal.sum(-1), step.info, step.terminated, step.truncated)

    scores = 1 + np.random.default_rng(0).random((1000, 20, 4, 50), np.float32)
    rewards, legal, infos, terminated, truncated = jax.device_get(jax.lax.scan(advance, envs.reset(0), scores)[1])
    assert not terminated.any()
    assert truncated.sum(axis=1).tolist() == [0] * 999 + [20]
    last = {name: values[-1] for name, values in infos.items()}
    readings = last | {
        "mean_agent_return": rewards["worker"].sum(0).mean(-1),
        "planner_return": rewards["planner"].sum(0),
        "mean_agent_labor": last["endogenous/avg_agent/Labor"],
        "mean_legal_actions": legal.mean((0, 2)),
        "units_gathered": (last["endow/Wood"] + last["endow/Stone"]).sum(-1) + 2 * last["Build/total_builds"],
        "sum_trade_prices": sum((last[f"Trade/Buy{g}/price"] * last[f"Trade/Buy{g}/n_sales"]).sum(-1) for g in GOODS),
    }
    for name, wanted in record["metrics"].items():
        assert_same_mean(readings[name], wanted, name)


def test_chance_is_alike_in_both_forms(uncompiled):
    """Generated maps, drawn skills, contested cells, bonuses, clustered regrowth and Saez's first rates."""
    tax = ("PeriodicBracketTax", TAX | {"tax_model": "saez", "rate_min": 0.2, "rate_max": 0.6})
    build = ("Build", {"skill_dist": "lognormal", "payment_max_skill_multiplier": 3})
    options = small(build, ("Gather", {"skill_dist": "pareto"}), tax, n_agents=6, episode_length=12)
    options |= {"wood_regen_weight": 0.6, "wood_regen_halfwidth": 1, "wood_max_health": 3, "stone_regen_weight": 0.2}
    env, python = economy.GatherTradeBuild(**options), economy.make_env_instance(**options, seed=0)
    rng, ours, theirs = np.random.default_rng(0), [], []
    names = ["social/productivity", "PeriodicTax/avg_bracket_rate/000", "endogenous/0/Labor", "endow/5/Wood"]
    for _ in range(60):
        draw = functools.partial(rng.integers, 2**32, size=2, dtype=np.uint32)
        world, _ = env.initial(draw()), python.reset()
        python.get_component("PeriodicTax").reset_saez_buffers()
        for moves in rng.integers(6, size=(12, 6)):
            world = env.transition(world, {"worker": moves, "planner": np.zeros((1, 1), int)}, draw())
            obs = python.step(dict(enumerate(moves)))[0]
        seen = env.observe(world)["planner"]["world-map"][0]
        ours.append([*map(spelled_out(env.info(None, None, world)).get, names), *seen.sum((1, 2))])
        theirs.append([*map(python.metrics.get, names), *obs["p"]["world-map"].sum((1, 2))])
    for column, (own, wanted) in enumerate(zip(np.transpose(ours), np.transpose(theirs), strict=True)):
        assert_same_mean(own, wanted, column)


def test_a_split_layout_starts_each_rank_on_its_side_of_the_water_in_both_forms(uncompiled):
    options = small(
        ("Build", {"skill_dist": "pareto", "payment_max_skill_multiplier": 3}),
        "Gather",
        scenario_name="split_layout/simple_wood_and_stone",
        env_layout_file="open_15x15.txt",
        world_size=[15, 15],
        n_agents=4,
        water_row=5,
        skill_rank_of_top_agents=[0, 2],
    )
    env, python, starts = economy.GatherTradeBuild(**options), economy.make_env_instance(**options, seed=0), set()
    for seed in range(20):
        python.reset()
        workers = as_records(np.array(env.initial(np.array([0, seed], np.uint32)).workers), WORKER)
        ours = [(agent.state["build_payment"], agent.loc[0]) for agent in python.world.agents]
        for payments, rows in (np.transpose(sorted(x)) for x in (ours, workers[["build_payment", "row"]].tolist())):
            np.testing.assert_allclose(payments, [11.3316, 13.2671, 16.4724, 22.2496], rtol=2e-3)
            assert np.sign(rows - 5).tolist() == [1, -1, 1, -1]
        starts.add(tuple(python.world.agents[0].loc))
    assert len(starts) > 15
    assert python.world.maps.state[:, 5].sum(axis=1).tolist() == [0, 0, 0, 15, 0, 0]
    for change, words in [
        ({"water_row": 14}, "water_row"),
        ({"skill_rank_of_top_agents": 4}, "skill_rank_of_top_agents"),
        ({"skill_rank_of_top_agents": [0, 1, 2, 3]}, "somebody on each side"),
        ({"fixed_four_skill_and_loc": True}, "Leave out fixed_four"),
        ({"components": [("Build", {})]}, "skill_dist='pareto'"),
    ]:
        with pytest.raises(ValueError, match=words):
            economy.make_env_instance(**options | change)


def test_restart_carries_the_warm_up_the_annealing_and_the_saez_history(uncompiled):
    tax = ("PeriodicBracketTax", {"period": 1, "tax_model": "saez", "tax_annealing_schedule": [0, 0.1]})
    options = small(("SimpleLabor", {"mask_first_step": False}), tax, n_agents=20, episode_length=10)
    env, finals = economy.GatherTradeBuild(**options, energy_warmup_constant=2), []
    world = env.initial(KEY)
    for episode, hours in enumerate(np.random.default_rng(0).integers(101, size=(4, 10, 20))):
        env.energy_cost = 1.0 if episode == 3 else 0.21
        for time, own in enumerate(hours):
            world = env.transition(world, {"worker": own, "planner": np.zeros((1, 1), int)}, KEY + time)
        finals.append(env.info(None, None, world))
        world = env.restart(world, KEY)
    costs = np.array([0.21, 0.21, 0.21, 1]) * (1 - np.exp(-np.arange(1, 5) / 2))
    assert_close([final["labor/weighted_cost"] for final in finals], costs, 1e-5)
    assert [final["PeriodicTax/saez/estimated_elasticity"] == 0.5 for final in finals] == [True, True, False, False]
    rates = [final["PeriodicTax/avg_bracket_rate/510"] for final in finals]
    assert (rates[0], rates[3]) == (0, pytest.approx(0.3))  # the formula's top rate is 1 here, so the cap shows


@pytest.mark.parametrize(("workers", "planner"), [([0, 50, 0, 0], 0), ([0, -1, 0, 0], 0), ([0, 0, 0, 0], 1)])
def test_an_action_out_of_range_is_refused(workers, planner, uncompiled):
    env = ww.make("GatherTradeBuild-v0")
    with pytest.raises(ValueError, match=r"out of range.*workers' are \[0, "):
        env.transition(env.initial(KEY), {"worker": np.array(workers), "planner": np.array([[planner]])}, KEY)


def test_what_cannot_be_compiled_is_refused_by_name():
    class Stroll(economy.Gather):
        name = "Stroll"

    with pytest.raises(ValueError, match=r"Stroll.*make_env_instance"):
        economy.GatherTradeBuild(**small(Stroll))
    with pytest.raises(ValueError, match=r"'energy_costs'.*Did you mean 'energy_cost'"):
        ww.make("GatherTradeBuild-v0", energy_costs=1)
