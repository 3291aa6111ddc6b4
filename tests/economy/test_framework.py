"""What a user's own components and scenarios can rely on."""

import json
import re

import numpy as np
import pytest
from economy_cases import FROM_FILE, assert_close, build_small, legal_actions, small

from worldwright.envs import economy


class Lottery(economy.BaseComponent):
    """Written as for Foundation, down to its use of np.random."""

    name = "Lottery"
    component_type = "Luck"
    agent_subclasses = ("BasicMobileAgent",)
    required_entities = ("Coin",)

    def __init__(self, *args, prize=3, **kwargs):
        super().__init__(*args, **kwargs)
        self.prize = prize

    def get_n_actions(self, agent_cls_name):
        return 2 if agent_cls_name == "BasicMobileAgent" else None

    def get_additional_state_fields(self, agent_cls_name):
        return {"tickets": []} if agent_cls_name == "BasicMobileAgent" else {}

    def component_step(self):
        for agent in self.world.get_random_order_agents():
            if action := agent.get_component_action(self.name):
                agent.state["tickets"].append(self.world.timestep)
                agent.state["inventory"]["Coin"] += self.prize * action * np.random.rand()

    def generate_observations(self):
        counts = {agent.idx: {"tickets": len(agent.state["tickets"])} for agent in self.world.agents}
        return counts | {f"p{idx}": own for idx, own in counts.items()}

    def get_metrics(self):
        return {"tickets": sum(len(agent.state["tickets"]) for agent in self.world.agents)}

    def get_dense_log(self):
        return {"prize": [self.prize]}


def variant(**members):
    return type("Faulty", (Lottery,), {"name": "Faulty"} | members)


def play(env, seed=0, between=lambda: None, **reset):
    rng, obs, rewards = np.random.default_rng(seed), env.reset(**reset), []
    for _ in range(env.episode_length):
        between()
        obs, reward, _, _ = env.step(legal_actions(env, obs, rng))
        rewards.append(reward)
    return rewards


@pytest.mark.parametrize(
    ("members", "error", "words"),
    [
        ({"name": ""}, TypeError, "Faulty has no `name`"),
        ({"name": "A.B"}, NameError, "'A.B' holds a dot"),
        ({"agent_subclasses": []}, TypeError, "Faulty's agent_subclasses"),
        ({"agent_subclasses": "BasicPlanner"}, TypeError, "Faulty's agent_subclasses"),
        ({"agent_subclasses": ["BasicPlanner", "Planer"]}, KeyError, "Faulty's agent_subclasses.*'Planer'"),
        ({"agent_subclasses": ["BasicPlanner", "basicplanner"]}, TypeError, "Faulty's agent_subclasses lists"),
        ({"required_entities": None}, TypeError, "Faulty's required_entities"),
        ({"required_entities": ["Wod"]}, KeyError, "Faulty's required_entities.*'Wod'.*Did you mean 'Wood'"),
        ({"component_step": economy.BaseComponent.component_step}, TypeError, "Faulty must define.*component_step"),
        ({"__init__": lambda *_, **__: None}, TypeError, r"Faulty.__init__ must call super"),
        ({"timescale": 0}, TypeError, "Faulty's timescale"),
        ({"get_n_actions": lambda *_: 2.5}, TypeError, "Faulty.get_n_actions"),
        ({"get_n_actions": lambda *_: [("a.b", 2)]}, NameError, "Faulty.*'a.b'"),
        ({"get_n_actions": lambda *_: [("a", 2), ("a", 1)]}, TypeError, "Faulty.*two subspaces 'a'"),
        ({"get_additional_state_fields": lambda *_: None}, TypeError, "Faulty.get_additional_state_fields"),
        ({"generate_observations": lambda _: None}, TypeError, "Faulty.generate_observations must return a dict"),
        ({"generate_observations": lambda _: {7: {}}}, KeyError, "Faulty.generate_observations names '7'"),
        ({"generate_observations": lambda _: {0: {"x": "high"}}}, TypeError, "'Faulty-x' is 'high'"),
        ({"generate_observations": lambda c: {0: {"x": [0] * c.world.timestep}}}, TypeError, "Faulty.*shape of 'x'"),
        ({"generate_observations": lambda c: {0: {f"x{c.world.timestep}": 0}}}, TypeError, "Faulty.*the key 'x"),
        ({"generate_masks": lambda *_, **__: {}}, KeyError, "agent 0's subspace 'Faulty'"),
        ({"generate_masks": lambda *_, **__: {0: [1, 1, 1]}}, TypeError, "mask of Faulty for agent 0.*2 actions"),
        ({"get_metrics": lambda _: 3}, TypeError, "Faulty.get_metrics"),
    ],
)
def test_a_faulty_component_is_named(members, error, words):
    with pytest.raises(error, match=words):
        play(build_small(variant(**members), episode_length=1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scenario_name": "uniform"}, "no scenario 'uniform'.*uniform/simple_wood_and_stone"),
        ({"components": [("Gahter", {})]}, "'Gahter'. Did you mean 'Gather'"),
        ({"components": ["Gather"]}, "a name and its options.*'Gather'"),
        ({"components": [("Gather", {}), {"gather": {}}]}, "Gather twice"),
        ({"components": [("Build", {"paymnet": 1})]}, "Build has no option 'paymnet'. Did you mean 'payment'"),
        ({"components": [("Build", {"payment": -1})]}, "Build's payment.*-1"),
        ({"components": [("Gather", {"skill_dist": "normal"})]}, "Gather's skill_dist.*'lognormal'"),
        ({"components": [("PeriodicBracketTax", {"tax_model": "fixed-bracket-rates"})]}, "fixed_bracket_rates.* 7 "),
        ({"components": [("PeriodicBracketTax", {"rate_min": 0.5, "rate_max": 0.2})]}, "rate_max.*0.2"),
        ({"energy_cots": 1}, "no option 'energy_cots'. Did you mean 'energy_cost'"),
        ({"n_agents": 1}, "n_agents.*but is 1"),
        ({"n_agents": 43}, "no room for n_agents=43"),
        ({"world_size": 25}, r"world_size must be \[rows, columns\]"),
        ({"world_size": [10**6, 5]}, "world_size.*1,000"),
        ({"flatten_masks": "false"}, "flatten_masks must be True or False"),
        ({"isoelastic_eta": float("nan")}, "isoelastic_eta"),
        ({"starting_wood_coverage": 0.4}, "starting_wood_coverage.*55%"),
    ],
)
def test_an_unknown_name_or_a_bad_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        economy.make_env_instance(**small("Gather") | options).reset()


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ({"1": 7}, "Agent 1's action is 7.*0 to 6"),
        ({1: -1}, "Agent 1's action is -1"),
        ({1: 1.5}, "Agent 1's action is 1.5"),
        ({"9": 1}, "no agent '9'"),
        ({1: {"Gather": 5}}, "Agent 1's action for Gather is 5"),
        ({1: {"Gather": 1, "Lottery": 1}}, "single-action mode"),
        ({"p": [0, 0]}, "Agent p is in multi-action mode"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(actions, words):
    env = build_small("Gather", Lottery)
    env.reset()
    with pytest.raises(ValueError, match=words):
        env.step({0: 5} | actions)
    assert (env.world.timestep, env.replay_log["step"]) == (0, [])
    env.step()
    assert env.metrics["Luck/tickets"] == 0


def test_stepping_outside_an_episode_is_refused():
    env = build_small("Gather", episode_length=2)
    with pytest.raises(ValueError, match="call reset"):
        env.step()
    play(env)
    with pytest.raises(ValueError, match="ended after its 2 steps"):
        env.step()
    assert env.completions == 1


def test_registries_ignore_case_and_warn_of_a_replacement(monkeypatch):
    monkeypatch.setattr(economy.components, "_classes", dict(economy.components._classes))
    assert economy.component_registry.add(Lottery) is Lottery
    assert economy.components.get("lottery") is Lottery
    assert economy.components.entries == sorted(economy.components.entries)
    assert build_small("LOTTERY").get_component("Luck").prize == 3
    with pytest.warns(UserWarning, match="'Lottery'.*replaced by Faulty"):
        economy.components.add(variant(name="Lottery"))
    with pytest.raises(TypeError, match="Lottery cannot be a resource"):
        economy.resources.add(Lottery)
    assert [economy.agents.has("basicplanner"), economy.landmarks.has("Wood")] == [True, False]


def test_each_economy_has_its_own_generator_even_for_np_random():
    alone = play(build_small("Gather", Lottery))
    neighbour = build_small("Gather", Lottery, episode_length=100)
    neighbour.reset()
    np.random.seed(5)
    mine = []
    assert (
        play(build_small("Gather", Lottery), between=lambda: (neighbour.step({0: 5}), mine.append(np.random.rand())))
        == alone
    )
    assert mine == np.random.RandomState(5).rand(20).tolist()
    assert play(build_small("Gather", Lottery, seed=1)) != alone


def test_a_replay_log_repeats_its_episode_and_stays_small():
    env = build_small("Gather", Lottery, seed=None)

    def meddle():
        if env.world.timestep == 3:
            env.world.rng.random()
            env.set_agent_component_action(0, "Lottery", 2)
            env.set_agent_component_action(0, "Gather", 1)

    rewards, log = play(env, between=meddle), json.loads(json.dumps(env.previous_episode_replay_log))
    assert [step["seed_state"] is not None for step in log["step"]] == [time == 3 for time in range(20)]
    other = build_small("Gather", Lottery)
    other.reset(**log["reset"])
    assert [other.step(**step)[1] for step in log["step"]] == rewards


def test_hooks_run_in_order_and_fields_are_fresh():
    calls = []

    def noting(base, *names):
        def hook(name):
            return lambda self: (calls.append(f"{base.__name__}.{name}"), getattr(base, name)(self))[1]

        return type(base.__name__, (base,), {name: hook(name) for name in names})

    hooks = ("reset_starting_layout", "reset_agent_states", "additional_reset_steps", "scenario_step", "compute_reward")
    component = noting(Lottery, "additional_reset_steps", "component_step")
    env = build_small(component, scenario_name=noting(economy.Uniform, *hooks))
    env.reset()
    env.step({0: 1})
    assert [call.partition(".")[2] for call in calls] == [*hooks[:3], hooks[2], "component_step", *hooks[3:]]
    assert calls[2].startswith("Lottery")
    assert [agent.state["tickets"] for agent in env.world.agents] == [[1], [], []]
    env.reset()
    assert env.get_agent("0").state["tickets"] == []


def test_a_timescale_paces_steps_and_masks():
    env = build_small(variant(timescale=3), episode_length=7)
    masks = [env.reset()["0"]["action_mask"], *(env.step({0: 1})[0]["0"]["action_mask"] for _ in range(6))]
    assert [mask.tolist() for mask in masks] == [[1, on, on] for on in (0, 0, 1, 0, 0, 1, 0)]
    assert env.get_agent(0).state["tickets"] == [3, 6]


def test_subspaces_and_their_default_masks():
    several = variant(get_n_actions=lambda _, kind: [("a", 2), ("none", 0), ("b", 1)] * (kind == "BasicPlanner"))
    env = build_small(several, flatten_masks=False)
    assert_close(env.reset()["p"]["action_mask"], {"Faulty.a": [1, 1], "Faulty.b": [1]})
    env.parse_actions({"p": [2, 1]})
    planner = env.world.planner
    assert (planner.get_component_action("Faulty"), planner.get_component_action("Faulty", "b")) == ([2, 1], 1)
    assert env.get_agent(0).get_component_action("Faulty") is None
    planner.reset_actions("Faulty")
    assert planner.action == {"Faulty.a": 0, "Faulty.b": 0}


def test_components_of_one_type_keep_their_entries_apart(tmp_path):
    env = build_small(Lottery, (variant(), {"prize": 9}), dense_log_frequency=2, world_dense_log_frequency=8)
    play(env)
    assert {"Lottery/tickets", "Faulty/tickets"} <= env.metrics.keys()
    assert env.get_component("Luck").prize == 9
    log = env.previous_episode_dense_log
    assert (log["Lottery-prize"], log["Faulty-prize"]) == ([3], [9])
    assert [time for time, maps in enumerate(log["world"]) if maps] == [0, 8, 16, 20]
    play(env, seed=1)  # not logged
    economy.save_episode_log(env, tmp_path / "log.lz4")
    assert economy.load_episode_log(tmp_path / "log.lz4") == log
    (tmp_path / "other").write_text("{}")
    with pytest.raises(ValueError, match="other is not an episode log"):
        economy.load_episode_log(tmp_path / "other")


@pytest.mark.parametrize("own", [[], [Lottery]])
@pytest.mark.parametrize("flatten", [False, True])
def test_observations_share_no_memory_and_fit_their_spaces(flatten, own):
    def arrays(tree):
        return [x for part in tree.values() for x in arrays(part)] if isinstance(tree, dict) else [tree]

    parts = ("ContinuousDoubleAuction", "Gather", "PeriodicBracketTax", *own)
    env = build_small(*parts, flatten_observations=flatten, flatten_masks=flatten, starting_agent_coin=9)
    first, second = env.reset(), env.step(env.action_space.sample())[0]
    assert second in env.observation_space
    for mark, array in enumerate(everything := arrays(first) + arrays(second)):
        array[...] = -mark
    assert all((array == -mark).all() for mark, array in enumerate(everything))
    assert min(array.min() for array in arrays(env.step()[0])) >= 0


def test_keys_may_come_in_another_order():
    env = build_small(
        variant(generate_observations=lambda c: {0: dict([("a", 1), ("b", 2)][:: (-1) ** c.world.timestep])})
    )
    assert env.reset()["0"]["flat"][:2].tolist() == env.step()[0]["0"]["flat"][:2].tolist() == [1, 2]


def test_collating_puts_the_agent_axis_last():
    env, apart = build_small("Gather", collate_agent_step_and_reset_data=True), build_small("Gather")
    assert np.array_equal(env.reset()["a"]["world-map"][..., 2], apart.reset()["2"]["world-map"])
    obs, rewards, _, info = env.step({1: 2})
    assert obs in env.observation_space
    assert rewards["a"].tolist() == list(apart.step({1: 2})[1].values())[:3]
    assert set(info) == {"a", "p"}


def test_new_entities_need_nothing_else(monkeypatch):
    for registry in (economy.resources, economy.landmarks, economy.endogenous):
        monkeypatch.setattr(registry, "_classes", dict(registry._classes))
    economy.resources.add(type("Gold", (economy.Resource,), {"name": "Gold", "collectible": True}))
    economy.landmarks.add(type("Fence", (economy.Landmark,), {"name": "Fence"}))
    economy.endogenous.add(type("Joy", (economy.Endogenous,), {"name": "Joy"}))
    env = build_small("Gather", "ContinuousDoubleAuction", variant(required_entities=["Gold", "Fence", "Joy"]))
    env.reset()
    assert list(env.world.maps.keys())[:6] == ["Gold", "Stone", "Wood", "Fence", "House", "GoldSourceBlock"]
    agent = env.get_agent(0)
    env.world.maps.set_point("Gold", *agent.loc, 2)
    env.step()
    assert (agent.inventory["Gold"], agent.endogenous["Joy"]) == (1, 0)
    assert agent.has_component("ContinuousDoubleAuction.Sell_Gold")
    assert env.render().dtype == np.uint8


def test_maps_keep_what_blocks():
    world = economy.World([2, 3], 2, ["Coin", "Wood"], ["House", "Water"])
    maps, (ann, bob) = world.maps, world.agents
    world.clear_agent_locs()
    maps.set_point("Water", 0, 0, 1)
    world.create_landmark("House", 0, 1, ann.idx)
    maps.set("Wood", [[0, 0, 2], [-1, 0, 0]])
    assert (world.location_resources(0, 2), world.location_landmarks(0, 1), maps.get("Wood").min()) == (
        {"Wood": 2},
        {"House": 1},
        0,
    )
    maps.clear("Wood")
    assert maps.accessibility[:, 0].tolist() == [[False, True, True], [False, False, True]]
    assert [world.set_agent_loc(bob, 0, 1), world.set_agent_loc(ann, 0, 1)] == [[-1, -1], [0, 1]]
    assert (world.loc_map[0].tolist(), maps.empty[0].tolist()) == ([-1, 0, -1], [False, False, True])
    with pytest.raises(ValueError, match="agent 0's, not agent 1's"):
        world.create_landmark("House", 0, 1, bob.idx)
    maps.set_point_add("House", 0, 1, -1, owner=0)
    assert maps.owner_state.max() == -1
    assert not hasattr(world.planner, "loc")


LAYOUT = "W  @;    ; S  ;"


def sources_of(path, size=(3, 4)):
    env = economy.make_env_instance(FROM_FILE, components=[], n_agents=2, world_size=size, env_layout_file=path)
    env.reset()
    return [np.argwhere(env.world.maps.get(name)).tolist() for name in ("Wood", "Stone", "Water")]


@pytest.mark.parametrize(
    "text",
    [
        LAYOUT,
        "W  @\n.\n S",
        "W..@\r\n....\r\n.S..\r\n\r\n",
        "\nW  @;  \r\n    ;\r\n\r\n S  ;\r\n",
        "\ufeffW  @   \r    \r S",
    ],
)
def test_a_layout_reads_the_same_however_it_is_saved(text, tmp_path):
    (tmp_path / "map").write_bytes(text.encode())
    assert sources_of(tmp_path / "map") == [[[0, 0]], [[2, 1]], [[0, 3]]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"W   S", "1 rows and 5 columns, which do not fit world_size [3, 4]"),
        (b"W;;;S", "4 rows and 1 columns"),
        (b"W\n\tS", "Row 2"),
        (b"W,S", "holds ','"),
        (b"", "empty file"),
        (LAYOUT.encode("utf-16"), "not UTF-8"),
        (None, "no layout file"),
    ],
)
def test_a_layout_that_cannot_be_used_is_named(content, words, tmp_path):
    if content is not None:
        (tmp_path / "island.txt").write_bytes(content)
    with pytest.raises(ValueError, match=re.escape(words)) as caught:
        sources_of(tmp_path / "island.txt")
    assert "island.txt" in str(caught.value)


@pytest.mark.parametrize("name", ["quadrant_25x25_20each_30clump.txt", "env-pure_and_mixed-15x15.txt"])
def test_a_map_of_foundations_is_said_to_be_absent_and_not_misspelt(name):
    with pytest.raises(ValueError, match="Foundation's maps, which are not included") as caught:
        sources_of(name)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(("name", "side"), [("quadrants_25x25", 25), ("river_25x25", 25), ("open_15x15", 15)])
def test_our_layouts_load_by_name(name, side):
    wood, stone, _ = sources_of(f"{name}.txt", (side, side))
    assert min(len(wood), len(stone)) > 10
