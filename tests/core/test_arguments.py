"""Reset options, seeds, step limits, actions and endings mean what they mean in Gymnasium and PettingZoo."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Counter, Slider, variant

import worldwright as ww
from worldwright.multiagent import GridWorld
from worldwright.wrappers import FrameStack, TimeLimit, Wrapper


@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("CartPole-v1", {"low": 0.1, "high": 0.1}),
        ("Acrobot-v1", {"low": 0.3, "high": 0.3}),
        ("MountainCar-v0", {"low": 0.2, "high": 0.2}),
        ("Pendulum-v1", {"x_init": 0, "y_init": 0}),
    ],
)
def test_the_classic_tasks_take_gymnasiums_options(id, options):
    expected, _ = gymnasium.make(id).reset(options=options)
    env = ww.to_gymnasium(id)
    np.testing.assert_allclose(env.reset(options=options)[0], expected, atol=1e-6)
    assert not np.allclose(env.reset()[0], expected, atol=1e-3)


def test_options_are_keywords_of_initial_under_any_wrappers_and_their_numbers_are_traced(compilations):
    days = variant(Slider, initial=lambda self, key, day=0: jnp.arange(9.0)[day][None])
    env = ww.to_gymnasium(FrameStack(days, 2))
    assert env.reset(options={"day": 3})[0].tolist() == [[3], [3]]
    compilations.clear()
    assert (env.reset(options={"day": 7})[0].tolist(), compilations) == ([[7], [7]], [])
    vector = ww.to_gymnasium_vector(TimeLimit(days, 1), 2)
    assert vector.reset(options={"day": 4})[0].tolist() == [[4], [4]]
    assert [vector.step(np.zeros((2, 1)))[0].tolist() for _ in range(2)] == [[[4], [4]], [[0], [0]]]
    teams = [ww.to_pettingzoo(GridWorld(n_agents=2)), ww.to_pettingzoo("TicTacToe-v0")]
    for each in (env, vector, *teams):
        with pytest.raises(ww.WorldwrightError, match="has no reset option 'days'"):
            each.reset(options={"days": 1})


def test_each_row_of_a_vector_starts_as_a_lone_environment_does_from_its_seed():
    vector, lone = gymnasium.make_vec("worldwright/CartPole-v1", 3), ww.to_gymnasium("CartPole-v1")
    starts = np.stack([lone.reset(seed=seed)[0] for seed in (7, 8, 9)])
    np.testing.assert_allclose(vector.reset(seed=7)[0], starts, atol=1e-7)
    mixed, _ = vector.reset(seed=[9, None, 9])
    np.testing.assert_allclose(mixed[[0, 2]], starts[[2, 2]], atol=1e-7)
    assert not np.allclose(mixed[1], mixed[0])
    moved = vector.step(np.zeros(3, int))[0]
    again, _ = vector.reset(seed=7, options={"reset_mask": np.array([False, True, False])})
    np.testing.assert_allclose(again, [moved[0], starts[1], moved[2]], atol=1e-7)
    with pytest.raises(ValueError, match="1 seeds for 3 rows"):
        vector.reset(seed=[1])


@pytest.mark.parametrize(
    ("arguments", "length"),
    [({}, 200), ({"max_steps": 230}, 230), ({"max_episode_steps": 230}, 230), ({"max_episode_steps": -1}, None)],
)
def test_either_name_sets_the_step_limit(arguments, length):
    id = "worldwright/Pendulum-v1"
    for env in (gymnasium.make(id, **arguments), gymnasium.make_vec(id, 1, **arguments)):
        env.reset(seed=0)
        action = np.zeros(env.action_space.shape, np.float32)
        assert next((n for n in range(1, 250) if np.all(env.step(action)[3])), None) == length


@pytest.mark.parametrize("action", [2, -1])
def test_a_choice_outside_its_space_is_refused_wherever_it_is_known(action):
    lone, vector = ww.to_gymnasium("CartPole-v1"), ww.to_gymnasium_vector("CartPole-v1", 3)
    bare, batches = ww.make("CartPole-v1"), [ww.batch("CartPole-v1", 3), ww.batch("gym:CartPole-v1", 3, workers=0)]
    lone.reset(), vector.reset()
    attempts = [
        lambda: lone.step(action),
        lambda: vector.step([0, action, 1]),
        lambda: bare.step(bare.reset()[1], action),
        lambda: ww.rollout(bare, actions=[action]),
        lambda: ww.evaluate(bare, lambda obs: action, 1),
        *(lambda envs=envs: envs.step(envs.reset(jax.random.key(0))[1], [0, action, 1]) for envs in batches),
    ]
    for attempt in attempts:
        with pytest.raises(ww.WorldwrightError, match=rf"{action}, which is not in Discrete\(2\)"):
            attempt()
    shifted = variant(Counter, action_space=spaces.MultiDiscrete([2, 3], start=[-1, 1]))
    with pytest.raises(ww.WorldwrightError, match="holds 0, which is not in MultiDiscrete"):
        ww.rollout(shifted, actions=[[-1, 0]])


def ending_at(count, record=True):
    def step(self, state, action):
        obs, state, reward, done = super(type(self), self).step(state, action)
        done = done | (state.step_count >= count)
        return obs, state._replace(done=done) if record else state, reward, done

    return step


def test_an_ending_that_an_override_adds_before_the_limit_is_terminal():
    endless = {"terminal": lambda *_: False, "__init__": lambda self: Slider.__init__(self, max_steps=5)}

    def wrapped(env, limit=5):
        wrapper = type("Ending", (Wrapper,), {"step": ending_at(3)})(env)
        wrapper.max_steps = limit
        return wrapper

    cases = [
        (variant(Slider, step=ending_at(3), **endless), 3, True),
        (variant(Slider, step=ending_at(3, record=False), **endless), 3, True),
        (TimeLimit(variant(Slider, step=ending_at(3, record=False), **endless), 4), 3, True),
        (variant(Slider, step=ending_at(9), **endless), 5, False),
        (wrapped(variant(Slider, **endless)), 3, True),
        (wrapped(TimeLimit(variant(Slider, **endless), 5)), 3, True),
        (wrapped(variant(Slider, **endless), limit=3), 3, False),
    ]
    for env, length, terminal in cases:
        episode = ww.rollout(env, actions=np.zeros((9, 1)), jit=True)
        assert (len(episode), episode.terminated, episode.truncated) == (length, terminal, not terminal)
