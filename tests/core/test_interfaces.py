"""Environments that are written for other interfaces are taken as they are."""

import sys
import traceback
import types
from typing import NamedTuple

import gymnasium
import jax
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.classic import tictactoe_v3

import worldwright as ww
from worldwright.agents import PPO
from worldwright.playing.film import film
from worldwright.sources.source import resolve

QUIETLY = {"progress": False, "check": False, "eval_episodes": 0, "workers": 0}
ONE_UPDATE = PPO(num_envs=2, rollout_steps=8, epochs=1, minibatches=1, hidden=(4,))


class NoBase:
    """Naming the coin that it shows pays 1, for four steps. Its reset takes no seed."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self):
        self.rng, self.pay = np.random.default_rng(), 1.0

    def reset(self):
        self.time, self.coin = 0, int(self.rng.integers(2))
        return self.coin, {}

    def step(self, action):
        reward, self.time, self.coin = self.pay * (action == self.coin), self.time + 1, int(self.rng.integers(2))
        return self.coin, reward, False, self.time == 4, {}

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.full((4, 4, 4), 50 * self.time, np.uint8)


def test_a_class_with_gymnasiums_methods_needs_no_base():
    assert ww.check(NoBase, effort=0.02).faults == []
    assert ww.evaluate(NoBase(), int, 3).mean_return == 4
    assert ww.rollout(NoBase, seed=3).observations.tolist() == ww.rollout(NoBase, seed=3).observations.tolist()
    obs, state = (envs := ww.batch(NoBase, 32, workers=0)).reset(jax.random.key(0))
    assert set(obs.tolist()) == {0, 1}
    assert envs.step(envs.update(state, pay=3.0), obs)[1].reward.tolist() == [3] * 32
    last = list(film(resolve(NoBase), None, 0).frames())[-1]
    assert (last.shape, last.min()) == ((256, 256, 3), 200)


def test_a_class_of_the_old_gym_is_told_how_to_move():
    old = type("Legacy", (type("Env", (NoBase,), {"__module__": "gym.core"}),), {})
    for entry in (ww.check, ww.train, ww.evaluate):
        with pytest.raises(ww.WorldwrightError, match=r"Legacy is written for the old `gym`.*import gymnasium as gym"):
            entry(old)


def test_a_turn_based_game_pays_whoever_moved_as_pettingzoo_does():
    results = set()
    for seed in range(20):
        episode, game = ww.rollout(tictactoe_v3.env, seed=seed), tictactoe_v3.env()
        game.reset(seed=seed)
        for step, action in enumerate(episode.actions):
            assert game.agent_selection == game.possible_agents[episode.players[step]]
            np.testing.assert_array_equal(game.last()[0]["observation"], episode.observations["observation"][step])
            game.step(action)
        assert (all(game.terminations.values()), game.rewards["player_1"]) == (True, episode.total_reward)
        results.add(episode.total_reward)
    assert results == {-1, 0, 1}
    report = ww.check("pettingzoo.classic.tictactoe_v3:env", effort=0.05)
    assert (report.faults, report.agents) == ([], ["muzero"])


class Chorus(pettingzoo.AECEnv):
    """Agents take turns, and all earn 1 for each."""

    metadata = {}  # noqa: RUF012

    def __init__(self, count):
        self.possible_agents = [f"voice_{i}" for i in range(count)]

    def observation_space(self, agent):
        return NoBase.observation_space

    action_space = observation_space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents, "voice_0"
        self.rewards, self.terminations, self.truncations, self.infos = (
            dict.fromkeys(self.agents, value) for value in (1.0, False, False, {})
        )

    def step(self, action):
        self.agent_selection = self.agents[self.agent_selection == "voice_0"]


@pytest.mark.parametrize(("count", "problem"), [(3, "has 3 agents who take turns"), (2, "pays both players alike")])
def test_turns_that_are_no_two_player_game_are_refused(count, problem):
    with pytest.raises(ww.WorldwrightError, match=f"{problem}.*ParallelEnv"):
        ww.rollout(Chorus(count))


class Held(gymnasium.Env):
    """Agent i earns i + 1 times its action. The last has another space, and the first leaves after two steps."""

    observation_space = spaces.Tuple([spaces.Box(0, 4, (1,))] * 3)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2), spaces.Discrete(3)])

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return (np.float32([0]),) * 3, {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.time += 1
        rewards = [(i + 1.0) * action for i, action in enumerate(actions)]
        return (
            tuple(np.full((3, 1), self.time, np.float32)),
            rewards,
            [self.time >= 2, False, False],
            self.time == 4,
            {},
        )


def test_agents_that_are_held_as_tuples_become_groups():
    envs = ww.batch(made := lambda: gymnasium.wrappers.PassiveEnvChecker(Held()), 1)
    assert envs.groups == {"agent": 2, "agent:agent_2": 1}
    episode = ww.rollout(made, lambda obs: {"agent": np.array([1, 1]), "agent:agent_2": np.array([2])})
    assert episode.rewards["agent"].tolist() == [[1, 2], [1, 2], [0, 2], [0, 2]]
    assert (episode.rewards["agent:agent_2"].sum(), episode.truncated) == (24, True)
    assert ww.train(Held(), ONE_UPDATE, 1, **QUIETLY).policy["agent"]([1.0]) in (0, 1)


def test_one_agent_may_have_tuple_spaces_too():
    class Alone(Held):
        def step(self, actions):
            obs, rewards, _, *rest = super().step(actions)
            return obs, sum(rewards), False, *rest

    assert ww.batch(Alone, 1).groups is None
    assert ww.evaluate(Alone, lambda obs: (1, 1, 2), 1).mean_return == 36


class Params(NamedTuple):
    speed: float = 1.0
    max_steps_in_episode: int = 5


class Gymnax:
    """gymnax's interface. The benchmark of published environments runs gymnax's own."""

    default_params = Params()

    def observation_space(self, params):
        return types.SimpleNamespace(low=-9, high=9, shape=(1,), dtype=np.float32)

    def action_space(self, params):
        return types.SimpleNamespace(n=2)

    def reset_env(self, key, params):
        return jax.numpy.zeros(1), {"place": 0}

    def step_env(self, key, state, action, params):
        place = state["place"] + params.speed * action
        return place[None], {"place": place}, place, place >= 3, {"discount": 1.0, "far": place > 1}

    def is_truncated(self, state, params):
        raise NotImplementedError


def test_a_gymnax_environment_stays_compiled(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax.environments.environment", types.SimpleNamespace(Environment=Gymnax))
    going, idle = (ww.rollout(Gymnax(), actions=[action] * 9) for action in (1, 0))
    assert (going.rewards.tolist(), going.terminated, going.infos[-1]) == ([1, 2, 3], True, {"far": True})
    assert (len(idle), idle.terminated, idle.truncated) == (5, False, True)
    envs = ww.batch((Gymnax(), Params(speed=0.5)), 2)
    _, state = envs.reset(jax.random.key(0))
    assert (envs.spec.stateful, envs.step(state, np.ones(2, int))[1].reward.tolist()) == (False, [0.5, 0.5])
    assert envs.step(envs.update(state, speed=2.0), np.ones(2, int))[1].reward.tolist() == [2, 2]


def test_a_vector_reward_is_told_how_to_weight_it():
    class Objectives(gymnasium.Wrapper):
        def step(self, action):
            obs, reward, *rest = self.env.step(action)
            return obs, np.array([reward, 2.0]), *rest

    env = Objectives(ww.to_gymnasium(NoBase))
    for entry in (ww.rollout, ww.evaluate, lambda env: ww.train(env, ONE_UPDATE, 1, **QUIETLY)):
        with pytest.raises(ww.WorldwrightError, match=r"TransformReward\(env, lambda reward: ") as caught:
            entry(env)
    remedy = str(caught.value).partition("as in ")[2].removesuffix(".")
    assert ww.evaluate(eval(remedy, {"gymnasium": gymnasium, "np": np, "env": env}), int, 1).mean_return == 12


@pytest.mark.parametrize("name", ["coin_envs", "unrelated_name"])
def test_an_id_is_found_in_the_installed_package_that_registers_it(name, tmp_path, monkeypatch):
    def install(name, text):
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\nRequires-Dist: gymnasium>=1\n")
        (tmp_path / f"{name}.py").write_text(text)

    entry_point = "gymnasium.envs.toy_text:FrozenLakeEnv"
    install(name, f"import gymnasium\ngymnasium.register('CoinToss-v0', entry_point={entry_point!r})")
    install("a_trainer", "raise SystemExit('This registers nothing, and must not be imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert ww.make("gym:CoinToss-v0").spec.id == "CoinToss-v0"
    finally:
        del gymnasium.registry["CoinToss-v0"], sys.modules[name]


def test_an_id_that_nothing_registers_says_which_import_is_missing():
    with pytest.raises(ww.WorldwrightError, match=r"module to import: gym:MODULE:Nowhere-v0"):
        ww.make("gym:Nowhere-v0")
    with pytest.raises(ww.WorldwrightError, match=r"needs `import no_such_package`"):
        ww.make("gym:no_such_package:Nowhere-v0")


def test_a_function_that_passes_its_keywords_on_is_given_the_render_mode():
    class Screen(gymnasium.Wrapper):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

        def __init__(self, render_mode=None):
            super().__init__(ww.to_gymnasium(NoBase))
            self.canvas = np.full((20, 20, 3), 77 / 255) if render_mode else None

        def render(self):
            return self.canvas

    assert np.unique(list(film(resolve(lambda **kwargs: Screen(**kwargs)), None, 0).frames())).tolist() == [77]


def test_an_environments_own_exception_starts_at_its_own_frames():
    class Broken(NoBase):
        def step(self, action):
            return {}["missing"]

    for entry in (ww.rollout, ww.evaluate, lambda env: ww.train(env, ONE_UPDATE, 1, **QUIETLY)):
        with pytest.raises(KeyError) as caught:
            entry(Broken)
        assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {__file__}
