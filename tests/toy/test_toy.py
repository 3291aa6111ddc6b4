import collections

import gymnasium
import jax
import numpy as np
import pytest

import worldwright as ww
from worldwright.drawing.canvas import ORANGE
from worldwright.envs.toy import FrozenLake, GridWorld

CASES = [
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake-v1", {"desc": ["SFH", "SFG"], "success_rate": 0.8, "reward_schedule": (5, -2, -1)}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalking-v1", {"is_slippery": True}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
]


def chances(outcomes):
    total = collections.Counter()
    for probability, state, reward, terminal in outcomes:
        total[int(state), float(reward), bool(terminal)] += float(probability)
    return dict(+total)


@pytest.mark.parametrize(("id", "arguments"), CASES)
def test_the_table_is_gymnasiums(id, arguments):
    ours, theirs = ww.make(id, **arguments), gymnasium.make(id, **arguments)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.max_steps == theirs.spec.max_episode_steps
    assert ours.starts.tolist() == np.flatnonzero(theirs.unwrapped.initial_state_distrib).tolist()
    for cell in np.ndindex(ours.rewards.shape[:2]):
        own = zip(
            ours.probabilities[cell], ours.next_states[cell], ours.rewards[cell], ours.terminals[cell], strict=True
        )
        assert chances(own) == pytest.approx(chances(theirs.unwrapped.P[cell[0]][cell[1]]))


def test_steps_and_starts_are_drawn_as_the_table_says():
    envs, theirs = (
        ww.batch(ww.make("Taxi-v4", is_rainy=True), 30_000),
        gymnasium.make("Taxi-v4", is_rainy=True).unwrapped,
    )
    obs, state = envs.reset(jax.random.key(0))
    actions = np.random.default_rng(0).integers(6, size=30_000)
    obs, step = jax.device_get((obs, envs.step(state, actions)[1]))
    obs, final_obs = obs["observation"], step.final_obs["observation"]
    assert np.bincount(obs, minlength=500) == pytest.approx(theirs.initial_state_distrib * 30_000, abs=45)
    found = zip(obs, actions, final_obs, step.reward, step.terminated, strict=True)
    odds = np.array([chances(theirs.P[s][a])[tuple(outcome)] for s, a, *outcome in found])
    assert (odds[odds < 1] > 0.5).mean() == pytest.approx(0.8, abs=0.02)
    np.testing.assert_array_equal(step.info["action_mask"][:500], [theirs.action_mask(s) for s in final_obs[:500]])


def test_the_grid_is_crossed_in_eight_moves():
    moves = iter([0, 3, *[1] * 4, *[2] * 4])  # the first two hit the edge
    env, rewards = gymnasium.make("worldwright/GridWorld-v0"), []
    env.reset(seed=0)
    for action in moves:
        obs, reward, terminated, *_ = env.step(action)
        rewards.append(reward)
    assert (obs, terminated, rewards) == (24, True, [-1] * 9 + [10])


@pytest.mark.parametrize("id", ["GridWorld-v0", "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_the_picture_follows_the_state(id):
    env = ww.make(id)
    world = env.initial(jax.random.key(0))
    first, second = (env.render(world._replace(state=state)) for state in (0, env.observation_space.n - 2))
    assert (first == list(bytes.fromhex(ORANGE[1:]))).all(axis=-1).any()
    assert first.dtype == np.uint8
    assert (first != second).any()


def test_a_lake_typed_on_windows_is_the_same_lake():
    assert FrozenLake("\ufeffSF \r\nHG\r\n\r\n").cells == FrozenLake(["SF", "HG"]).cells == "SFHG"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FrozenLake(["SF", "G"]), "Row 2"),
        (lambda: FrozenLake(["SX"]), "Row 1"),
        (lambda: FrozenLake([]), "needs a start"),
        (lambda: FrozenLake(map_name="5x5"), "map_name"),
        (lambda: FrozenLake(success_rate=2), "from 0 to 1"),
        (lambda: FrozenLake(reward_schedule=(1, 0)), "three numbers"),
        (lambda: GridWorld(10**6), "size"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ww.WorldwrightError, match=message):
        build()
