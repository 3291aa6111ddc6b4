import random

import numpy as np
import pytest
from team_worlds import Counter

import worldwright as ww
from worldwright.multiagent import Agent, ContinuousEnvironment, Environment, GridWorld, MultiAgent, ResourceEnvironment

WORLDS = [GridWorld, ContinuousEnvironment, ResourceEnvironment]
SOME_ACTION = {GridWorld: 1, ContinuousEnvironment: [1.0, 0.0], ResourceEnvironment: {"direction": 1}}
COLLECT, DEPOSIT = {"type": "collect"}, {"type": "deposit"}


class Always(Agent):
    def __init__(self, name, action):
        super().__init__(name)
        self.action = action

    def act(self, observation):
        return self.action


def started(world, *args, **kwargs):
    env = world(*args, **kwargs)
    env.reset(seed=0)
    return env


def test_the_bases_have_the_documented_defaults():
    env, agent = Environment(), Agent()
    assert (env.state, env.agents, env.reset()) == ({}, {}, {})
    assert agent.id == agent.name
    assert len(agent.name) == len("Agent-12345678")
    assert repr(Always("a", 0)) == "Always(name=a)"
    for call in (env.step, env.observe, agent.act, agent.learn, agent.save, agent.load):
        with pytest.raises(NotImplementedError):
            call({})
    with pytest.raises(AttributeError):
        agent.name = "other"
    agent.id = 7  # subclasses of the original had to
    env.register_agent(agent)
    env.unregister_agent("unknown")
    env.agents.clear()
    assert env.agents == {7: agent}


def test_a_subclass_written_to_the_bare_contract_runs_and_gives_whole_transitions():
    agents = [Always("a", {"add": 2}), Always("b", {"add": 1})]
    system = MultiAgent(agents, Counter())
    assert system.reset() == {id: {"count": 0, "history": []} for id in "ab"}
    results = [system.step() for _ in range(3)]
    assert results[0]["observations"]["a"] == {"count": 0, "history": []}
    assert results[0]["next_observations"]["a"] == {"count": 2, "history": [2]}
    assert [result["done"] for result in results] == [False, False, True]
    assert (results[2]["terminated"], results[2]["rewards"], system.step_count) == (True, {"a": 2, "b": 1}, 3)
    assert system.remove_agent("a") is agents[0]
    assert (system.remove_agent("a"), len(system), len(agents), list(system.environment.agents)) == (None, 1, 2, ["b"])


def test_duplicate_ids_and_stepping_before_reset_are_refused():
    with pytest.raises(ww.WorldwrightError, match="Two agents"):
        MultiAgent([Agent("a"), Agent("a")], Counter())
    with pytest.raises(ww.WorldwrightError, match="reset"):
        MultiAgent([Always("a", {"add": 1})], Counter()).step()


@pytest.mark.parametrize("world", WORLDS)
def test_steps_outside_an_episode_are_refused_and_the_limit_truncates(world):
    env, actions = world(n_agents=1, max_steps=2), {"agent_0": SOME_ACTION[world]}
    with pytest.raises(ww.WorldwrightError, match="reset"):
        env.step(actions)
    env.reset()
    endings = [(result["done"], result["truncated"]) for result in (env.step(actions), env.step(actions))]
    assert endings == [(False, False), (True, True)]
    with pytest.raises(ww.WorldwrightError, match="over"):
        env.step(actions)


@pytest.mark.parametrize("world", WORLDS)
def test_nothing_handed_out_is_live_and_no_global_generator_is_used(world):
    def scribble(value):
        for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            scribble(part)
        if isinstance(value, np.ndarray):
            value.fill(99)
        elif isinstance(value, list | dict):
            value.clear()

    before = np.random.get_state()[1].tobytes(), np.random.get_state()[2], random.getstate()
    env = world(n_agents=2)
    for handed_out in (env.reset(seed=3), env.state, env.observe(Agent("agent_0"))):
        scribble(handed_out)
    np.testing.assert_equal(env.state, world(n_agents=2).reset(seed=3))
    assert before == (np.random.get_state()[1].tobytes(), np.random.get_state()[2], random.getstate())


@pytest.mark.parametrize(
    ("world", "action"),
    [
        *[(GridWorld, action) for action in (-1, 4, 1.5, "up", None)],
        *[(ContinuousEnvironment, action) for action in (1.0, [np.nan, 0], [1, 2, 3], "ab")],
        *[(ResourceEnvironment, action) for action in ({"type": "fly"}, {"direction": "up"}, 2)],
    ],
)
def test_a_bad_action_is_refused_and_changes_nothing(world, action):
    env = started(world, n_agents=2)
    before = env.state
    with pytest.raises(ww.WorldwrightError, match="agent_1"):
        env.step({"agent_0": SOME_ACTION[world], "agent_1": action})
    np.testing.assert_equal(env.state, before)


def test_grid_rewards_and_view_follow_the_state():
    env, me = started(GridWorld, 3, 2, 0), Agent("me")
    env._state["obstacles"] = [[1, 0]]
    seen = env.observe(me)
    assert (seen["position"], seen["goal_direction"], seen["distance_to_goal"]) == ([0, 0], [2, 1], 3)
    assert [column[2:6] for column in seen["local_grid"][2:7]] == [
        [-1, -1, -1, -1],
        [-1, 0, 0, -1],
        [-1, 1, 0, -1],
        [-1, 0, 2, -1],
        [-1, -1, -1, -1],
    ]
    results = [env.step({"me": action}) for action in (0, 3, 1, 3)]
    assert [result["rewards"]["me"] for result in results] == [-5, -10, -1, 100]
    assert (results[-1]["done"], results[-1]["truncated"], results[-1]["info"]) == (True, False, {"step_count": 4})


@pytest.mark.parametrize("seed", range(20))
def test_obstacles_are_distinct_and_spare_the_start_and_the_goal(seed):
    cells = set(map(tuple, GridWorld(3, 4, 9).reset(seed=seed)["obstacles"]))
    assert len(cells) == 9
    assert cells < {(x, y) for x in range(3) for y in range(4)} - {(0, 0), (2, 3)}


def test_a_mass_follows_the_formula_coasts_and_stops_on_step_1000():
    env, me = started(ContinuousEnvironment, 6, 3), Agent("me")
    reward = env.step({"me": [5.0, -0.5, 0.0]})["rewards"]["me"]
    np.testing.assert_allclose(env.observe(me)["state"], [1e-4, -5e-5, 0, 0.0099, -0.00495, 0])
    assert reward == pytest.approx(-np.linalg.norm([1 - 1e-4, 1 + 5e-5, 1]))
    assert env.step({})["rewards"] == {}
    assert env.observe(me)["position"][0] == pytest.approx(1.99e-4)
    results = [env.step({}) for _ in range(998)]
    assert (results[-2]["done"], results[-1]["truncated"], results[-1]["info"]) == (False, True, {"time": 10.0})


def test_arrival_terminates_and_pays():
    env = started(ContinuousEnvironment, n_agents=1)
    while not (result := env.step({"agent_0": [1, 1]}))["done"]:
        pass
    assert not result["truncated"]
    assert 99.9 < result["rewards"]["agent_0"] < 100


def test_collecting_depositing_and_neighbours():
    env = started(ResourceEnvironment, respawn_rate=0, n_agents=2)
    env._state["resources"] = [[0, 1], [0, 1], [5, 5], [6, 0]]
    seen = env.observe(Agent("agent_0"))
    assert (seen["nearby_resources"], seen["nearby_agents"]) == ([[0, 1], [0, 1], [5, 5]], [[0, 0]])
    plan = [COLLECT, {"direction": 5}, COLLECT, COLLECT, DEPOSIT, {}, DEPOSIT, DEPOSIT]
    results = [env.step({"agent_0": action}) for action in plan]
    assert [result["rewards"]["agent_0"] for result in results] == [-1, -0.1, 10, 10, -1, -0.1, 10, -1]
    assert results[-1]["info"] == {"total_collected": 2, "resources_remaining": 2}
    env.unregister_agent("agent_1")
    assert env.observe(Agent("agent_0"))["nearby_agents"] == []


def test_chance_and_not_the_order_of_the_dict_settles_a_contest():
    def winner(seed, order):
        env = ResourceEnvironment(1, 1, 0)
        env.reset(seed=seed)
        rewards = env.step(dict.fromkeys(order, COLLECT))["rewards"]
        return max(rewards, key=rewards.get)

    winners = [winner(seed, "ab") for seed in range(20)]
    assert winners == [winner(seed, "ba") for seed in range(20)]
    assert set(winners) == {"a", "b"}


def test_resources_are_bounded_and_a_hundred_end_the_episode():
    env = started(ResourceEnvironment, 2, 1, 1.0)
    assert max(env.step({})["info"]["resources_remaining"] for _ in range(50)) == 5
    env = started(ResourceEnvironment, 1, 200)
    results = [env.step({"me": COLLECT}) for _ in range(100)]
    assert (results[-2]["done"], results[-1]["done"], results[-1]["truncated"]) == (False, True, False)


@pytest.mark.parametrize(
    "build",
    [
        lambda: GridWorld(2, 2, 3),
        lambda: GridWorld(n_agents=-1),
        lambda: ContinuousEnvironment(state_dim=5),
        lambda: ResourceEnvironment(respawn_rate=2),
    ],
)
def test_impossible_settings_are_refused(build):
    with pytest.raises(ww.WorldwrightError):
        build()
