"""PPO's networks for sets and grids, its optimiser, its bonus for novelty, and its overlapped update."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.agent import Transition
from worldwright.agents.groups import new_policy
from worldwright.agents.networks.features import Features
from worldwright.agents.networks.items import item_layout
from worldwright.agents.noise import permutations
from worldwright.agents.novelty import novelty_rewards
from worldwright.agents.optimizer import orthogonalized
from worldwright.sources.spec import EnvSpec

TABLE, BOARD = spaces.Box(-1, 1, (10, 3)), spaces.Box(-1, 3, (4, 5), np.int8)
COLUMNS = spaces.Dict(weight=spaces.Box(0, 1, (7,)), taken=spaces.MultiBinary(7), room=spaces.Box(0, 1, (1,)))
FITS = [
    (TABLE, spaces.Discrete(10), (10,)),
    (TABLE, spaces.Discrete(11), (10,)),
    (TABLE, spaces.Box(0, 1, (10,)), (10,)),
    (TABLE, spaces.MultiDiscrete([2, 10]), (10,)),
    (TABLE, spaces.MultiDiscrete([3] * 10), (10,)),
    (spaces.Box(-1, 1, (3, 10)), spaces.Discrete(10), (10,)),
    (COLUMNS, spaces.Discrete(7), (7,)),
    (BOARD, spaces.Discrete(20), (4, 5)),
    (spaces.Box(0, 1, (2, 4, 5)), spaces.Discrete(41), (4, 5)),
]
MISFITS = [
    (spaces.Box(-1, 1, (6,)), spaces.Discrete(6)),
    (TABLE, spaces.Discrete(4)),
    (spaces.Box(0, 3, (5, 5), np.int8), spaces.Discrete(5)),
    (spaces.Discrete(9), spaces.Discrete(9)),
]


@pytest.mark.parametrize(("observations", "actions", "shape"), FITS)
def test_items_are_found_where_the_actions_have_their_size(observations, actions, shape):
    policy = new_policy(PPO(hidden=(4, 4)), EnvSpec(observations, actions), 0)
    assert policy.layout.shape == shape
    action = jax.eval_shape(policy, observations.sample())
    assert action.shape == actions.shape


@pytest.mark.parametrize(("observations", "actions"), MISFITS)
def test_other_tasks_have_none(observations, actions):
    assert item_layout(observations, actions) is None


class Pick(ww.Env):
    """Pick the largest of 30 items. Action 0 passes, so item i is action i + 1."""

    observation_space, action_space, max_steps = spaces.Box(0, 1, (30, 2)), spaces.Discrete(31), 1

    def initial(self, key):
        return jax.random.uniform(key, (30, 2))

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return jnp.where(action > 0, world[action - 1, 0], 0)

    def terminal(self, world):
        return False


def test_shared_scores_learn_in_a_few_rollouts_and_export(tmp_path):
    agent = PPO(num_envs=32, rollout_steps=8, epochs=2, minibatches=2, hidden=(32, 32), gamma=0)
    agent = dataclasses.replace(agent, optimizer="muon", learning_rate=0.01, overlap=True)
    run = ww.train(Pick(), agent, 10_000, out=tmp_path, eval_episodes=0, progress=False, check=False)
    tables = np.random.default_rng(0).random((200, 30, 2), np.float32)
    actions = ww.load(tmp_path)(tables)
    assert np.where(actions > 0, tables[np.arange(200), actions - 1, 0], 0).mean() > 0.9  # chance gives 0.5
    run.policy.export(tmp_path / "policy.onnx")
    assert (onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"obs": tables})[0] == actions).all()


def test_a_grids_policy_exports(tmp_path):
    policy = new_policy(PPO(hidden=(8, 8)), EnvSpec(BOARD, spaces.Discrete(20)), 0)
    boards = np.random.default_rng(0).integers(-1, 4, (8, 4, 5), np.int8)
    policy.export(tmp_path / "policy.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"obs": boards})[0]
    assert exported.tolist() == policy(boards).tolist()


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_their_values():
    matrix = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32) * np.geomspace(1, 0.05, 16, dtype="f")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    values = left.T @ np.asarray(jax.jit(orthogonalized)(matrix)) @ right.T
    assert values == pytest.approx(np.diag(np.diag(values)), abs=1e-3)
    assert np.diag(values) == pytest.approx(0.95, abs=0.3)


def test_each_epoch_takes_every_sample_once_in_an_order_of_its_own():
    orders = np.asarray(jax.jit(permutations, static_argnums=(1, 2))(jax.random.key(0), 3, 1000))
    assert (np.sort(orders) == np.arange(1000)).all()
    assert len(set(orders[0, :100]) & set(orders[1, :100])) < 25


@pytest.mark.parametrize(
    ("usual", "last", "ends", "found"), [(0, 0, True, 0), (0, 1, False, 1), (-1, -1, True, 1), (-1, -100, True, 0)]
)
def test_novelty_pays_for_the_unusual_until_rewards_are_found(usual, last, ends, found):
    points = np.zeros((50, 1, 1), np.float32)
    points[7] = 1
    is_last, never = np.arange(50)[:, None] == 49, np.zeros((50, 1), bool)
    step = Transition(None, None, np.where(is_last, last, usual) * 1.0, is_last & ends, never, None, {}, ~never)
    first, later = (jax.jit(novelty_rewards)(Features(points, points[..., :0], ()), step, n, 0.99) for n in (0.0, 1e4))
    assert (first[0].argmax(), first[1], abs(later[0]).max() < 1e-9) == (7, found, True)
