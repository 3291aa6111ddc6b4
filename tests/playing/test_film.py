"""Filming an episode for `worldwright play` and for a run's report."""

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.drawing.animation import MOST_FRAMES
from worldwright.playing.film import film
from worldwright.sources.source import resolve


class Long(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.0, self.time == 2000, False, {}

    def render(self):
        return np.full((2, 2, 3), self.time // 10, np.uint8)


def test_a_long_episode_is_played_whole_and_only_the_frames_shown_are_kept():
    whole = film(resolve(Long), lambda obs: 0, 0)
    times = [int(frame[0, 0, 0]) for frame in whole.frames()]
    assert (whole.score.total, whole.remark, times[0], times[-1]) == (2000, "", 0, 200)
    assert MOST_FRAMES // 2 < len(times) <= MOST_FRAMES + 1
    assert "had not ended after 50 steps" in film(resolve(Long), lambda obs: 0, 0, max_steps=50).remark
