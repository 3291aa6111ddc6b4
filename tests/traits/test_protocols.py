import copy
import pickle
import random

import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from trait_worlds import BothWays, Grid, Nim, Slider

import worldwright as ww
from worldwright import traits

COMBINED = ("DiscreteEnv", "BoxDiscreteActionEnv", "BoxContinuousActionEnv", "TwoPlayerDiscreteEnv", "Saveable")


@pytest.mark.parametrize(
    ("cls", "met"),
    [
        (Grid, {"DiscreteEnv"}),
        (BothWays, {"DiscreteEnv", "BoxDiscreteActionEnv"}),
        (Slider, {"BoxContinuousActionEnv"}),
        (Nim, {"BoxDiscreteActionEnv", "TwoPlayerDiscreteEnv", "Saveable"}),
    ],
)
def test_traits_follow_from_methods(cls, met):
    assert {name for name in COMBINED if isinstance(cls(), getattr(traits, name))} == met


def test_a_subclass_of_a_trait_is_told_what_it_lacks():
    class Half(traits.DiscreteEnv):
        pass

    with pytest.raises(TypeError, match="state_to_index"):
        Half()


def test_sized_vectors_are_values():
    state = traits.ObsState[3]()
    twin = copy.copy(state)
    state[1] = 2.0
    assert (list(state), list(twin)) == ([0, 2, 0], [0, 0, 0])
    assert state != twin
    assert pickle.loads(pickle.dumps(state)) == state == traits.ObsState([0, 2, 0])
    assert np.asarray(traits.ContAction[2]()).tolist() == [0, 0]
    with pytest.raises(ww.WorldwrightError, match="3 numbers"):
        traits.ObsState[3]([1.0])


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
@pytest.mark.parametrize("cls", [Grid, BothWays, Slider, Nim])
def test_the_adapter_passes_gymnasiums_checker(cls):
    check_env(ww.to_gymnasium(cls), skip_render_check=True)


def test_spaces_follow_from_the_traits():
    assert ww.to_gymnasium(Grid).observation_space == spaces.Discrete(25)
    assert ww.to_gymnasium(Slider).action_space.high.tolist() == [1, 2]
    assert ww.to_gymnasium(Nim).reset()[0]["action_mask"].tolist() == [1, 1, 1]
    assert hasattr(ww.to_gymnasium(Nim), "current_player")
    assert not hasattr(ww.to_gymnasium(Grid), "current_player")


def test_the_step_limit_truncates_and_the_goal_terminates_even_on_the_last_step():
    stuck = ww.rollout(Grid, actions=[0] * 100)
    assert (len(stuck), stuck.terminated, stuck.truncated) == (60, False, True)
    late = ww.rollout(Grid, actions=[0] * 52 + [1, 3] * 4)
    assert (len(late), late.terminated, late.truncated) == (60, True, False)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_copies_of_a_class_whose_reset_takes_no_seed_play_different_repeatable_episodes(generator):
    class Seedless(Slider):
        def __init__(self):
            self.rng = generator(0)

        def reset(self):
            self.position, self.steps = np.array([self.rng.random(), 0.0]), 0
            return self.get_state()

    envs = ww.batch(Seedless(), 3, workers=0)
    first, again = (np.asarray(envs.reset(jax.random.key(1))[0]) for _ in range(2))
    assert len(set(first[:, 0])) == 3
    np.testing.assert_array_equal(first, again)


def test_update_reaches_the_authors_attributes():
    envs = ww.batch(Slider, 2, workers=0)
    obs, state = envs.reset(jax.random.key(0))
    _, step = envs.step(envs.update(state, speed=0.5), np.ones((2, 2), np.float32))
    np.testing.assert_allclose(step.obs - obs, 0.5, atol=1e-6)


@pytest.mark.parametrize("missing", ["was_terminated", "state_to_index", "num_actions", "action_from_index"])
def test_a_missing_method_is_named(missing):
    with pytest.raises(ww.WorldwrightError, match=missing):
        ww.to_gymnasium(type("Partial", (Grid,), {missing: None}))
