import jax
import jax.numpy as jnp
import numpy as np
import pytest

from worldwright.agents.replay.buffer import Experience, Hindsight, Replay, Rollout
from worldwright.agents.replay.priorities import Priorities, importance_weights

GAMMA, ROWS, LENGTH, BLOCK = 0.5, 3, 12, 4
add, sample = jax.jit(Replay.add), jax.jit(Replay.sample, static_argnums=(2, 3))


def random_history(seed, count):
    """[count, ROWS] steps whose observations say when and where they were taken."""
    rng = np.random.default_rng(seed)
    stamp = np.arange(count * ROWS, dtype=np.float32).reshape(count, ROWS)
    ending = rng.choice(3, stamp.shape, p=[0.7, 0.15, 0.15])
    obs, next_obs = ({"achieved_goal": stamp + shift, "desired_goal": -1 - 0 * stamp} for shift in (0, 0.5))
    rewards = rng.normal(size=stamp.shape).astype(np.float32)
    return Experience(obs, stamp, rewards, ending == 1, next_obs, stamp >= 0, None), ending > 0


def filled(steps, ended, fresh_at=None):
    replay = Replay.empty(jax.tree.map(lambda x: x[0, 0], steps), ROWS, ROWS * LENGTH, BLOCK)
    for t in range(0, len(ended), BLOCK):
        block = jax.tree.map(lambda x, t=t: x[t : t + BLOCK], (steps, ended))
        replay = add(replay, Rollout(*block, np.full(BLOCK, t == fresh_at)))
    return replay


def last_of_episode(ended, t, row):
    return next((u for u in range(t, len(ended)) if ended[u, row]), len(ended) - 1)


@pytest.mark.parametrize("count", [4, 12, 20, 40])
@pytest.mark.parametrize("n_step", [1, 3])
def test_n_step_returns_stop_at_endings_at_a_resume_and_at_the_newest_step(count, n_step):
    steps, ended = random_history(count, count)
    replay = filled(steps, ended, fresh_at=count - BLOCK)
    cut = ended.copy()
    cut[count - BLOCK - 1] = True
    assert replay.filled == min(count, LENGTH) * ROWS
    found = jax.device_get(sample(replay, np.arange(LENGTH * ROWS), n_step, GAMMA))
    assert sorted(found.action[: replay.filled]) == steps.action[-LENGTH:].ravel().tolist()
    for i in range(replay.filled):
        t, row = divmod(int(found.action[i]), ROWS)
        last = min(t + n_step - 1, last_of_episode(cut, t, row))
        assert found.reward[i] == pytest.approx(np.polyval(steps.reward[t : last + 1, row][::-1], GAMMA), abs=1e-6)
        assert found.discount[i] == (0 if steps.terminated[last, row] else GAMMA ** (last - t + 1))
        assert found.next_obs["achieved_goal"][i] == steps.next_obs["achieved_goal"][last, row]


@pytest.mark.parametrize("seed", range(3))
def test_hindsight_takes_goals_from_later_in_the_same_episode(seed):
    def judge(rows, steps):
        return 10.0 * (steps.achieved == steps.desired), (steps.achieved == steps.desired) | steps.terminated

    steps, ended = random_history(seed, 20)
    slots, rng = np.tile(np.arange(LENGTH * ROWS), 10), np.random.default_rng(seed)
    relabelled, position = rng.random(len(slots)) < 0.8, rng.random(len(slots), np.float32)
    draw = jax.jit(lambda replay: replay.sample(slots, 3, GAMMA, Hindsight(judge, relabelled, position)))
    found = jax.device_get(draw(filled(steps, ended)))
    plain = jax.device_get(sample(filled(steps, ended), slots, 3, GAMMA))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a[~relabelled], b[~relabelled], atol=1e-6), found, plain)
    for i in np.flatnonzero(relabelled):
        t, row = divmod(int(found.action[i]), ROWS)
        ahead = int(position[i] * (last_of_episode(ended, t, row) - t + 1))
        goal = steps.next_obs["achieved_goal"][t + ahead, row]
        assert found.obs["desired_goal"][i] == found.next_obs["desired_goal"][i] == goal
        assert (found.reward[i], found.discount[i]) == ((10 * GAMMA**ahead, 0) if ahead < 3 else (0, GAMMA**3))


def test_slots_are_drawn_by_strata_in_proportion_to_their_priorities():
    slots, priorities = np.array([0, 17, 300, 999]), np.float32([1, 2, 0, 5])
    tree = jax.jit(lambda: Priorities.empty(1000).set(slots, priorities))()
    draw = jax.jit(Priorities.sample)
    for uniform in (0.0, 0.5, 0.999):
        drawn, found = draw(tree, np.full(8, uniform, np.float32))
        assert drawn.tolist() == [0, 17, 17, *[999] * 5]
        assert found.tolist() == [1, 2, 2, *[5] * 5]
    assert draw(tree, np.ones(8, np.float32))[0][-1] == 999  # rounding may reach the very end
    assert tree.max_priority == 5


def test_importance_weights_undo_the_bias():
    assert importance_weights(jnp.array([1.0, 4.0, 0.0]), 1.0).tolist() == [1, 0.25, 0]
    assert importance_weights(jnp.array([1.0, 4.0, 0.0]), 0.5).tolist() == [1, 0.5, 0]


def test_new_steps_get_the_highest_priority_and_dead_agents_none():
    steps, ended = random_history(0, BLOCK)
    steps.active[0, 1] = False
    replay = Replay.empty(jax.tree.map(lambda x: x[0, 0], steps), ROWS, ROWS * LENGTH, BLOCK, True)
    replay = replay._replace(priorities=replay.priorities._replace(max_priority=jnp.float32(7)))
    replay = add(replay, Rollout(steps, ended, np.zeros(BLOCK, bool)))
    assert replay.priorities.levels[0].ravel()[:13].tolist() == [7, 0, *[7] * 10, 0]
    assert sample(replay, np.arange(2), 1, GAMMA).weight.tolist() == [1, 0]
