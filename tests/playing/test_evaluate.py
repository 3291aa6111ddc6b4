import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from worlds import Counter, Endless, Noise, Slider, Walk, variant

import worldwright as ww
from worldwright.drawing import Canvas


def test_every_row_plays_as_many_episodes_however_short_others_are():
    result = ww.evaluate([Counter(1), Counter(300)], lambda obs: 1, episodes=6)
    assert result.lengths.tolist() == result.returns.tolist() == [1, 300] * 3
    assert result.info["count"] == result.mean_return == 150.5


def test_seeds_repeat_and_waves_differ():
    envs = ww.batch(Slider(), 4)
    first, again, other = (ww.evaluate(envs, None, 10, seed=seed).returns.tolist() for seed in (0, 0, 1))
    assert first == again
    assert len({*first, *other}) == 20


def test_a_policy_may_be_jax_or_plain_python():
    in_jax = ww.evaluate(Slider(), lambda obs: -jnp.sign(obs), 5)
    plain = ww.evaluate(Slider(), lambda obs: [-1.0] if obs[0] > 0 else [1.0], 5)
    np.testing.assert_allclose(in_jax.returns, plain.returns, rtol=1e-5)
    assert in_jax.mean_return > -12
    with pytest.raises(ValueError, match="action at step 0 has shape"):
        ww.evaluate(Slider(), lambda obs: 0.0, 5)


def test_an_episode_that_never_ends_is_cut_off_with_a_warning():
    with pytest.warns(UserWarning, match="had not ended after 10,000 steps"):
        result = ww.evaluate(variant(Endless, max_steps=None), episodes=2)
    assert (result.mean_return, result.unfinished) == (10_000, 2)


def test_a_rollout_is_uncompiled_and_replays_its_actions():
    seen = []
    env = variant(Slider, reward=lambda self, world, action, after: seen.append(float(after[0])) or 1.0)
    episode = ww.rollout(env, seed=3, max_steps=4)
    assert seen == episode.observations[1:, 0].tolist()
    assert (len(episode), episode.total_reward, len(episode.states)) == (4, 4, 5)
    replay = ww.rollout(env, seed=3, actions=episode.actions)
    np.testing.assert_array_equal(replay.observations, episode.observations)
    np.testing.assert_array_equal(ww.rollout(Noise(), jit=True).observations, ww.rollout(Noise()).observations)


def test_a_stateful_rollout_keeps_each_observation():
    episode = ww.rollout(Counter(), actions=[1, 2, 1, 1])
    assert (episode.observations[:, 0].tolist(), episode.truncated) == ([0, 1, 3, 4], True)


def test_an_environment_with_no_render_still_gets_a_gif(tmp_path):
    ww.rollout(Walk(), actions=[1, 0, 1, 1, 1]).save_gif(tmp_path / "walk.gif")
    with Image.open(tmp_path / "walk.gif") as gif:
        assert gif.n_frames == 6
    with pytest.raises(ValueError, match="must give a uint8 array"):
        next(ww.rollout(variant(Walk, render=lambda self, world: np.zeros((4, 4, 3)))).frames())


@pytest.mark.parametrize(("fps", "steps", "milliseconds"), [(2, 3, 500), (200, 3, 20), (50, 160, 40), (2, 160, 100)])
def test_a_gif_keeps_the_pace_of_its_environment_unless_skipping_would_stutter(tmp_path, fps, steps, milliseconds):
    def render(self, world):
        return np.full((4, 4, 3), next(shades) % 2 * 255, np.uint8)  # equal frames would be merged

    shades = itertools.count()
    env = variant(Walk, render=render, render_fps=fps, max_steps=steps, terminal=lambda self, world: jnp.array(False))
    ww.rollout(env, actions=[0] * steps, jit=True).save_gif(tmp_path / "walk.gif")
    with Image.open(tmp_path / "walk.gif") as gif:
        assert gif.info["duration"] == milliseconds


def test_the_canvas_draws_in_world_units_with_y_upwards():
    canvas = Canvas((0, 10), (0, 5), width=100, background="white")
    canvas.circle((2, 4), 0.5, (255, 0, 0))
    canvas.rectangle((7, 2), (4, 0.4), (0, 0, 255), angle=np.pi / 4)
    canvas.circle((np.nan, 1), 1)
    picture = canvas.array()
    assert picture.shape == (50, 100, 3)
    assert [picture[10, 20].tolist(), picture[20, 80].tolist()] == [[255, 0, 0], [0, 0, 255]]
    assert picture[40, 20].tolist() == picture[40, 80].tolist() == [255] * 3
