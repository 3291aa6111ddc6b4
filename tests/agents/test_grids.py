"""Grids of codes and tables are learned as the same numbers are when flat. Pictures go through convolutions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import PPO, MuZero
from worldwright.agents.groups import learned_spec, new_policy
from worldwright.agents.networks.features import feature_shapes

QUIETLY = {"progress": False, "check": False, "eval_episodes": 0}


class Cue(ww.Env):
    """One entry is `level` or one more, and saying which pays 1. Of ten steps, chance earns 5."""

    max_steps, action_space = 10, spaces.Discrete(2)

    def __init__(self, space, level):
        self.observation_space, self.level = space, level

    def initial(self, key):
        return jax.random.randint(key, (), 0, 2)

    def transition(self, world, action, key):
        return self.initial(key)

    def observe(self, world):
        space = self.observation_space
        return jnp.full(space.low.size, self.level).at[77].add(world).reshape(space.shape)

    def reward(self, world, action, next_world):
        return action == world


def shapes_learned(space, level=2, agent=None):
    return feature_shapes(learned_spec(ww.batch(Cue(space, level), 1), agent or PPO()).observation_space)


@pytest.mark.parametrize(
    ("space", "level"),
    [(spaces.Box(0, 255, (7, 7, 3), np.uint8), 2), (spaces.Box(-np.inf, np.inf, (12, 10, 5)), 1000)],
    ids=["codes", "table"],
)
def test_a_cue_in_one_cell_is_learned(space, level):
    run = ww.train(Cue(space, level), PPO(num_envs=8, rollout_steps=64, hidden=(16,)), 3000, **QUIETLY)
    assert ww.evaluate(Cue(space, level), ww.load(run.path), 10).mean_return == 10


@pytest.mark.parametrize(
    ("space", "level", "picture"),
    [
        (spaces.Box(0, 255, (19, 19, 3), np.uint8), 200, False),
        (spaces.Box(0, 255, (40, 40), np.uint8), 2, False),
        (spaces.Box(0, 1, (30, 10, 5)), 0, False),
        (spaces.Box(0, 1e4, (64, 32, 4)), 0, False),
        (spaces.Box(0, 255, (40, 40), np.uint8), 200, True),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), 2, True),
        (spaces.Box(0, 1, (32, 32, 3)), 0, True),
        (spaces.Box(0, 1, (10, 10, 6), bool), 0, True),
    ],
)
def test_only_pictures_go_through_convolutions(space, level, picture):
    shapes = shapes_learned(space, level)
    assert (len(shapes.images), shapes.measurements.size) == ((1, 0) if picture else (0, space.low.size))


def test_your_own_network_keeps_a_large_grids_shape():
    assert shapes_learned(spaces.Box(0, 9, (30, 10, 5)), agent=PPO(network=print)).images[0].shape == (30, 10, 5)


def test_a_searching_agent_standardises_a_table():
    spec = learned_spec(ww.batch(Cue(spaces.Box(0, 1e4, (10, 8)), 1000), 1), MuZero())
    assert new_policy(MuZero(), spec, 0).observation_stats.mean.shape == (80,)
