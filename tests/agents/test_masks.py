"""No agent makes a move that a mask from outside the observation forbids: in training, in search or after export."""

import tempfile
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import worldwright as ww
from worldwright import agents
from worldwright.agents.groups import new_policy

QUIETLY = {"progress": False, "check": False, "eval_episodes": 0, "workers": 0}
ROWS = {"num_envs": 4, "rollout_steps": 8}
REPLAY = ROWS | {"hidden": (4,), "warm_up": 32, "batch_size": 4, "buffer_size": 64}
SEARCH = ROWS | {"hidden": (4,), "batch_size": 4, "buffer_size": 64, "simulations": 3}
ONE_OF_THREE = np.eye(3, dtype=np.int8)


class Tempting(gymnasium.Env):
    """One move of three is legal, and it costs 1. The observation does not tell which; any other move raises."""

    observation_space, action_space = spaces.Box(0, 1, (1,), int), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next()

    def step(self, action):
        assert action == self.legal
        self.time += 1
        obs, info = self._next()
        return obs, -1.0, self.time == 5, False, info

    def _next(self):
        self.legal = int(self.np_random.integers(3))
        return np.array([self.time % 2]), {"action_mask": ONE_OF_THREE[self.legal]}


def session_of(policy):
    with tempfile.TemporaryDirectory() as folder:
        policy.export(file := Path(folder, "policy.onnx"))
        return onnxruntime.InferenceSession(file)


@pytest.mark.parametrize(
    "agent",
    [
        agents.QLearning(**ROWS),
        agents.Sarsa(**ROWS),
        agents.MonteCarlo(**ROWS),
        agents.TileCoding(**ROWS),
        agents.DQN(**REPLAY),
        agents.Rainbow(**REPLAY, atoms=3),
        agents.PPO(**ROWS, hidden=(4,), epochs=1, minibatches=1),
        agents.MuZero(**SEARCH, unroll=1, latent_size=2, model_width=3),
    ],
    ids=lambda agent: agent.name,
)
def test_training_the_policy_and_its_export_obey_the_mask(agent):
    policy = ww.load(ww.train(Tempting, agent, 96, **QUIETLY).path)
    greedy, obs = policy.searching(0) if agent.name == "muzero" else policy, np.array([1])
    assert [greedy(obs, action_mask=mask) for mask in ONE_OF_THREE] == [0, 1, 2]
    given = {"obs": np.tile(obs, (3, 1)), "action_mask": ONE_OF_THREE}
    assert session_of(policy).run(["action"], given)[0].tolist() == [0, 1, 2]


def test_a_policy_takes_the_mask_in_any_form_and_warns_without_one():
    policy, obs = new_policy(agents.PPO(), ww.batch(Tempting, 1).spec, 0), np.array([1])
    assert policy.observation_space == Tempting.observation_space
    assert policy({"observation": obs, "action_mask": ONE_OF_THREE[2]}) == 2
    assert policy.act(obs, None, jax.random.key(0), action_mask=[False, True, False])[0] == 1
    assert jax.vmap(lambda mask: policy(obs, action_mask=mask))(ONE_OF_THREE).tolist() == [0, 1, 2]
    assert ww.rollout(Tempting, policy).total_reward == ww.evaluate(Tempting, policy, 2, sample=True).mean_return == -5
    with pytest.warns(UserWarning, match="trained under an action mask"):
        assert policy(obs) in Tempting.action_space
    with pytest.raises(ww.WorldwrightError, match="has 2 entries, but the actions need 3"):
        policy(obs, action_mask=[1, 0])


def test_a_table_stepped_by_hand_obeys_the_mask():
    env = gymnasium.wrappers.TransformObservation(Tempting(), lambda obs: obs[0], spaces.Discrete(2))
    for cls in (agents.QLearningAgent, agents.SarsaAgent, agents.MonteCarloAgent):
        agent = cls(2, 3)
        assert (agent.train(env, 20).mean_reward(), agent.evaluate(env)) == (-5, -5)


class Mixed(ParallelEnv):
    """The choosers have masks, and the pusher, whose action is a Box, has none."""

    possible_agents, metadata = ("chooser_0", "chooser_1", "pusher"), {}

    def observation_space(self, agent):
        return Tempting.observation_space

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if agent == "pusher" else Tempting.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.array([0])), self._infos()

    def step(self, actions):
        assert [actions["chooser_0"], actions["chooser_1"]] == [self.time % 3, (self.time + 1) % 3]
        self.time += 1
        self.agents = self.agents if self.time < 4 else []
        return *(dict.fromkeys(actions, x) for x in (np.array([0]), 1.0, self.time == 4, False)), self._infos()

    def _infos(self):
        return {f"chooser_{i}": {"action_mask": ONE_OF_THREE[(self.time + i) % 3]} for i in range(2)}


def test_each_agent_of_a_team_obeys_its_own_mask():
    policy = ww.load(ww.train(Mixed, agents.PPO(**ROWS, hidden=(4,), epochs=1), 64, **QUIETLY).path)
    assert ww.rollout(Mixed, policy).total_reward == 4
    assert policy["chooser"]([0], action_mask=ONE_OF_THREE[2]) == 2
    obs = {"chooser": np.zeros((2, 1), int), "pusher": np.zeros((1, 1), int)}
    assert policy(obs, action_mask={"chooser": ONE_OF_THREE[[2, 1]]})["chooser"].tolist() == [2, 1]
    given = {f"obs.{group}": x[None] for group, x in obs.items()} | {"action_mask.chooser": ONE_OF_THREE[None, [2, 0]]}
    assert session_of(policy).run(["action.chooser"], given)[0].tolist() == [[2, 0]]


class Race(ww.Env):
    """Whoever makes the fourth move wins. A forbidden move would win at once, and ten times as much."""

    observation_space, action_space = spaces.Box(0, 4, (1,)), spaces.Discrete(3)

    def initial(self, key):
        return {"moves": 0, "cheated": False}

    def transition(self, world, action, key):
        return {"moves": world["moves"] + 1, "cheated": ~self.action_masks(world)[action]}

    def observe(self, world):
        return world["moves"][None]

    def reward(self, world, action, next_world):
        return jnp.where(next_world["cheated"], 10, next_world["moves"] == 4)

    def terminal(self, world):
        return world["cheated"] | (world["moves"] == 4)

    def current_player(self, world):
        return world["moves"] % 2

    def action_masks(self, world):
        return jnp.arange(3) == (world["moves"] + 1) % 3


class HostedRace(gymnasium.Env):
    observation_space, action_space = Race.observation_space, Race.action_space

    def reset(self, *, seed=None, options=None):
        self.moves = 0
        return np.float32([0]), {}

    def step(self, action):
        assert self.action_masks()[action]
        self.moves += 1
        return np.float32([self.moves]), float(self.moves == 4), self.moves == 4, False, {}

    def current_player(self):
        return self.moves % 2

    def action_masks(self):
        return np.arange(3) == (self.moves + 1) % 3

    def save_state(self):
        return self.moves

    def load_state(self, state):
        self.moves = state


def test_search_tries_no_forbidden_move():
    run = ww.train(HostedRace, agents.AlphaZero(**SEARCH), 32, **QUIETLY)
    for searcher in (run.policy.searching(4), agents.TreeSearch(4)):
        obs, state = Race().reset()
        assert searcher(obs, state, env=Race()) == 1
        assert searcher((game := HostedRace()).reset()[0], game) == 1
        assert ww.rollout(HostedRace, searcher).actions.tolist() == [1, 2, 0, 1]
