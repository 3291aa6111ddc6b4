import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Task(gym.Env):
    def __init__(self, size=(8, 8, 10)):
        self.W, self.D, self.H = size
        self.action_space = gym.spaces.Discrete(self.W * self.D)
        self.observation_space = gym.spaces.Box(0, self.H, (4, self.W, self.D), np.int32)

    def boxes(self):
        while True:
            yield tuple(self.np_random.integers(1, 4, 3))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.heights = np.zeros((self.W, self.D), np.int32)
        self.box = next(self.boxes())
        return self.observe(), {}

    def observe(self):
        planes = [np.full_like(self.heights, side) for side in self.box]
        return np.stack([self.heights, *planes])

    def action_masks(self):
        w, d, h = self.box
        windows = sliding_window_view(self.heights, (w, d))
        top = windows.max(axis=(2, 3))
        supported = (windows == top[..., None, None]).mean(axis=(-2, -1)) >= 0.6
        mask = np.zeros((self.W, self.D), bool)
        mask[: top.shape[0], : top.shape[1]] = supported & (top + h <= self.H)
        return mask.ravel() if mask.any() else np.ones(mask.size, bool)

    def step(self, action):
        (x, y), (w, d, h) = divmod(int(action), self.D), self.box
        area = np.s_[x : x + w, y : y + d]
        if self.heights[area].shape != (w, d) or self.heights[area].max() + h > self.H:
            return self.observe(), 0.0, True, False, {"ratio": self.heights.mean() / self.H}
        self.heights[area] = self.heights[area].max() + h
        reward = 10 * np.prod(self.box) / (self.W * self.D * self.H)
        self.box = next(self.boxes())
        return self.observe(), reward, False, False, {}
