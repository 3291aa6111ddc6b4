import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils.conversions import parallel_to_aec
from team_worlds import Candles, Counter, Relay

import worldwright as ww
from worldwright.agents import PPO
from worldwright.multiagent import Agent, ContinuousEnvironment, GridWorld, ResourceEnvironment

PREDATOR_PREY = Path(__file__).parents[2] / "examples" / "predator_prey.py"
WORLDS = [functools.partial(world, n_agents=3) for world in (GridWorld, ContinuousEnvironment, ResourceEnvironment)]
QUIET = {"eval_episodes": 0, "progress": False}


class Trainable(Counter):
    observation_space = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        super().__init__()
        for name in ("alice", "bob"):
            self.register_agent(Agent(name))

    def encode_observation(self, observation):
        return [observation["count"], len(observation["history"])]

    def decode_action(self, action, agent):
        return {"add": action * (2 if agent.id == "bob" else 1)}


@pytest.mark.parametrize("source", [*WORLDS, Candles, Trainable, PREDATOR_PREY])
def test_exports_pass_pettingzoos_tests(source):
    parallel_api_test(ww.to_pettingzoo(source), num_cycles=1100)
    parallel_seed_test(lambda: ww.to_pettingzoo(source), num_cycles=20)


def test_an_exported_agent_terminates_when_it_dies_and_the_rest_are_cut_off():
    env = ww.to_pettingzoo(Candles)
    env.reset(seed=0)
    endings = []
    while env.agents:
        _, rewards, terminated, truncated, _ = env.step({a: env.action_space(a).sample() for a in env.agents})
        assert max(rewards.values()) <= 1
        endings.append(([a for a in terminated if terminated[a]], [a for a in truncated if truncated[a]]))
    assert endings == [(["candle_0"], []), (["candle_1"], []), (["candle_2"], []), ([], ["keeper_0"])]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_hosted_team_reports_who_acted_and_who_is_alive(workers):
    envs = ww.batch(Relay, 2, workers=workers)
    assert envs.groups == {"runner": 2, "coach": 1}
    assert envs.action_space == {"runner": spaces.Discrete(2), "coach": spaces.Discrete(3)}
    _, state = envs.reset(jax.random.key(0))
    actions = {"runner": np.ones((2, 2), int), "coach": np.array([[2], [0]])}
    state = envs.update(state, pay=3.0)
    _, steps = jax.lax.scan(lambda state, _: envs.step(state, actions), state, length=6)
    assert steps.acted["runner"][:, 0].T.tolist() == [[1, 1, 0, 0, 0, 1], [1, 1, 1, 0, 0, 1]]
    assert steps.alive["runner"][:, 0].T.tolist() == [[1, 0, 0, 0, 0, 1], [1, 1, 1, 0, 0, 1]]
    assert steps.reward["runner"][:, 0, 0].tolist() == [3, 3, 0, 0, 0, 3]
    assert steps.reward["coach"][0].tolist() == [[3], [0]]
    assert (steps.truncated[:, 0].tolist(), bool(steps.terminated.any())) == ([0, 0, 0, 0, 1, 0], False)
    assert (steps.final_obs["coach"][4, 0].item(), steps.obs["coach"][4, 0].item()) == (5, 0)
    assert steps.info["time"][:, 0].tolist() == [1, 2, 3, 4, 5, 1]
    envs.close()


def test_an_export_hosted_again_matches_the_compiled_batch():
    def play(envs):
        actions = {"candle": np.zeros((1, 3), int), "keeper": np.full((1, 1, 1), 0.5)}
        steps = jax.lax.scan(lambda state, _: envs.step(state, actions), envs.reset(jax.random.key(0))[1], length=6)[1]
        return jax.device_get((steps.acted, steps.alive, steps.truncated, steps.reward["keeper"], steps.obs))

    np.testing.assert_equal(play(ww.batch(lambda: ww.to_pettingzoo(Candles), 1, workers=1)), play(ww.batch(Candles, 1)))


def test_a_turn_based_face_of_a_parallel_environment_is_hosted():
    env = Relay()
    env.render_mode, env.possible_agents = None, ["coach"]
    assert len(ww.rollout(parallel_to_aec(env))) == 5


def test_hooks_map_observations_and_actions_and_one_done_is_terminal():
    episode = ww.rollout(Trainable, actions=[{"agent": [1, 1]}] * 9)
    assert episode.rewards["agent"].tolist() == [[1, 2]] * 3
    assert episode.observations["agent"][-1].tolist() == [[3, 3], [6, 3]]
    assert episode.terminated


def test_an_agent_that_a_step_unregisters_has_finished_and_is_back_for_the_next_episode():
    class Knockout(Trainable):
        def step(self, actions):
            self.unregister_agent("bob")
            return super().step(actions)

    env = ww.to_pettingzoo(Knockout)
    parallel_api_test(env)
    env.reset()
    assert env.step({"alice": 0, "bob": 0})[2] == {"alice": False, "bob": True}
    assert env.agents == ["alice"]


@pytest.mark.parametrize(
    ("change", "wanted", "unwanted"),
    [
        ({"observation_space": None}, "no observation_space", "action_space"),
        ({"action_space": None}, "no action_space", "observation_space"),
        ({"__init__": Counter.__init__}, "register_agent", "_space"),
        ({"encode_observation": Counter.encode_observation}, "encode_observation", "decode_action"),
    ],
)
def test_training_names_exactly_what_it_needs(change, wanted, unwanted, tmp_path):
    with pytest.raises(ww.WorldwrightError, match=wanted) as refusal:
        ww.train(type("Lacking", (Trainable,), change), out=tmp_path / "run", **QUIET)
    assert unwanted not in str(refusal.value)


def test_each_export_refuses_the_other_kind():
    with pytest.raises(ww.WorldwrightError, match="to_pettingzoo"):
        ww.to_gymnasium(Relay)
    with pytest.raises(ww.WorldwrightError, match="to_gymnasium"):
        ww.to_pettingzoo("CartPole-v1")


def test_death_ends_the_bootstrap_and_dead_steps_leave_the_loss(tmp_path):
    agent = PPO(num_envs=8, rollout_steps=16, gamma=0.5, minibatches=2, hidden=(16,), learning_rate=1e-2)
    policy = ww.train(Candles, agent, 6000, out=tmp_path, **QUIET).policy
    values = [float(policy["candle"].value(np.array([wax], np.float32))) for wax in (1, 2, 3)]
    np.testing.assert_allclose(values, [1, 1.5, 1.75], atol=0.08)
    assert policy["keeper"](np.array([6], np.float32)) > 0.8


def test_an_agent_cut_off_before_the_others_still_bootstraps(tmp_path):
    class Blind(Relay):
        """Every step looks alike and pays 1, so a state is worth 1 / (1 - gamma) unless a cut counts as an end."""

        possible_agents = ("runner_1", "coach")

        def step(self, actions):
            obs, rewards, *rest = super().step(actions)
            return {a: 0 * obs[a] for a in obs}, dict.fromkeys(rewards, 1.0), *rest

    agent = PPO(num_envs=4, rollout_steps=20, gamma=0.5, minibatches=1, hidden=(8,), learning_rate=2e-2)
    policy = ww.train(Blind, agent, 4000, out=tmp_path, **QUIET).policy
    assert float(policy["runner"].value(np.zeros(1, np.float32))) == pytest.approx(2, abs=0.08)


def test_three_agents_learn_a_small_grid_and_the_run_loads_and_has_a_gif(tmp_path):
    env = GridWorld(4, 4, 1, n_agents=3, max_steps=12)
    run = ww.train(env, PPO(num_envs=8, rollout_steps=32), 5000, out=tmp_path, progress=False)
    assert run.evaluation.mean_length < 8
    assert (tmp_path / "episode.gif").exists()
    assert ww.rollout(env, ww.load(tmp_path)).terminated
