"""A mask binds, wherever the environment gives it."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import worldwright as ww
from worldwright.wrappers import FrameStack, Wrapper

# In all of these the observation names the one legal action of three, and taking it earns 1, for five steps.
LEGAL = np.eye(3, dtype=np.int8)


class InInfo(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next(), self._info()

    def step(self, action):
        reward, self.time = float(action == self.sign), self.time + 1
        return self._next(), reward, self.time == 5, False, self._info()

    def _next(self):
        self.sign = int(self.np_random.integers(3))
        return self.sign

    def _info(self):
        return {"action_mask": LEGAL[self.sign]}


class ByMethod(InInfo):
    def _info(self):
        return {}

    def action_masks(self):
        return [action == self.sign for action in range(3)]


class Rotated(gymnasium.ActionWrapper):
    def action(self, action):
        return (action + 1) % 3


class Pair(ParallelEnv):
    possible_agents = ["a_0", "a_1"]  # noqa: RUF012
    metadata = {"name": "pair"}  # noqa: RUF012

    def __init__(self):
        self.parts = {agent: InInfo() for agent in self.possible_agents}

    def observation_space(self, agent):
        return InInfo.observation_space

    def action_space(self, agent):
        return InInfo.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.parts)
        return self._by_agent(part.reset(seed=seed and seed + i) for i, part in enumerate(self.parts.values()))

    def step(self, actions):
        results = self._by_agent(part.step(actions[agent]) for agent, part in self.parts.items())
        self.agents = [] if results[2]["a_0"] else self.agents
        return results

    def _by_agent(self, results):
        return tuple(dict(zip(self.parts, column, strict=True)) for column in zip(*results, strict=True))


class Functional(ww.Env):
    observation_space, action_space, max_steps = spaces.Discrete(3), spaces.Discrete(3), 5

    def initial(self, key):
        return jax.random.randint(key, (), 0, 3)

    def transition(self, world, action, key):
        return self.initial(key)

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return action == world


class FunctionalInInfo(Functional):
    def info(self, world, action, next_world):
        return {"action_mask": jnp.arange(3) == next_world}


class FunctionalByMethod(Functional):
    def action_masks(self, world):
        return jnp.arange(3) == world


class Turned(Wrapper):
    def map_action(self, action):
        return (action + 1) % 3


SOURCES = {
    "info": InInfo,
    "method under wrappers": lambda: gymnasium.wrappers.TimeLimit(gymnasium.wrappers.OrderEnforcing(ByMethod()), 9),
    "renumbered info": lambda: Rotated(InInfo()),
    "renumbered method": lambda: Rotated(ByMethod()),
    "each agent's info": Pair,
    "compiled info": FunctionalInInfo,
    "compiled, renumbered and stacked": lambda: FrameStack(Turned(FunctionalByMethod()), 2),
    "exported": lambda: ww.to_gymnasium(Turned(FunctionalInInfo())),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_random_play_is_legal_from_the_first_step(source):
    assert ww.evaluate(source, episodes=4).returns.tolist() == [5] * 4
    assert ww.rollout(source, jit=True).total_reward == 5


@pytest.mark.parametrize("source", [ByMethod, FunctionalInInfo])
def test_a_batch_shows_the_mask_and_a_function_sees_the_plain_observation(source):
    envs = ww.batch(source, 4)
    obs, state = envs.reset(jax.random.key(0))
    _, step = envs.step(state, obs["observation"])
    for seen in (obs, step.obs, step.final_obs):
        np.testing.assert_array_equal(seen["action_mask"], LEGAL[np.asarray(seen["observation"])])
    for env in (source, envs):
        assert ww.evaluate(env, int, 4).mean_return == 5
    assert ww.evaluate(envs, jax.jit(lambda obs: obs), 4).mean_return == 5


def test_a_mask_that_first_comes_in_a_later_episode_binds():
    class Late(InInfo):
        steps = 0

        def _info(self):
            self.steps += 1
            return {"action_mask": LEGAL[self.sign]} if self.steps > 600 else {}

    envs = ww.batch(Late, 1, workers=0)
    _, state = envs.reset(jax.random.key(0))
    for _ in range(600):
        state, step = envs.step(state, np.zeros(1, int))
    assert step.obs["action_mask"].tolist() == LEGAL[step.obs["observation"]].tolist()


def test_the_vector_export_keeps_the_mask_in_info():
    envs = ww.to_gymnasium_vector(FunctionalByMethod, 4)
    obs, info = envs.reset(seed=0)
    for _ in range(7):
        np.testing.assert_array_equal(info["action_mask"], LEGAL[obs])
        obs, *_, info = envs.step(obs)


def test_a_mask_of_the_wrong_size_is_refused():
    class Short(InInfo):
        def _info(self):
            return {"action_mask": [1, 1]}

    with pytest.raises(ww.WorldwrightError, match="has 2 entries, but the actions need 3"):
        ww.evaluate(Short, episodes=1)


def test_the_checker_takes_a_compiled_environment_with_a_mask():
    assert ww.check(FunctionalByMethod, effort=0.02).ok


def test_an_agent_that_joins_late_keeps_its_first_reward():
    class Late(Pair):
        def reset(self, seed=None, options=None):
            seen = super().reset(seed)
            self.agents = ["a_0"]
            return seen

        def step(self, actions):
            self.agents = list(self.parts)
            obs, rewards, *rest = super().step({"a_1": 0} | actions)
            return obs, dict.fromkeys(rewards, 1.0), *rest

    assert ww.evaluate(Late, episodes=1).mean_return == ww.rollout(Late).total_reward == 5
