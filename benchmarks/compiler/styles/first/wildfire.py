import gymnasium as gym
import numpy as np
from scipy.signal import convolve2d

EMPTY, TREE, FIRE = 0, 1, 2
KERNEL = np.array([[0.5, 1, 0.5], [1, 0, 1], [0.5, 1, 0.5]])


class Task(gym.Env):
    def __init__(self, n=12):
        self.n = n
        self.action_space = gym.spaces.Discrete(9)
        self.observation_space = gym.spaces.Dict(
            {"map": gym.spaces.Box(0, 1, (3, n, n)), "crew": gym.spaces.Box(-1, 1, (4,)), "wind": gym.spaces.Discrete(4)}
        )
        self.yy, self.xx = np.indices((n, n))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.grid = self.np_random.choice([EMPTY, TREE], size=(self.n, self.n), p=[0.2, 0.8])
        self.grid.flat[self.np_random.integers(self.grid.size)] = FIRE
        self.crew, self.wind = np.array([self.n // 2] * 2), self.np_random.integers(4)
        return self._obs(), {}

    def _obs(self):
        fires = np.transpose(np.nonzero(self.grid == FIRE))
        nearest = fires[np.argmin(((fires - self.crew) ** 2).sum(1))] if fires.size else self.crew
        return {
            "map": np.moveaxis(np.eye(3, dtype=np.float32)[self.grid], -1, 0),
            "crew": np.float32(np.hstack([self.crew, nearest - self.crew]) / self.n),
            "wind": self.wind,
        }

    def step(self, action):
        self.crew = np.clip(self.crew + np.array(np.unravel_index(action, (3, 3))) - 1, 0, self.n - 1)
        reach = np.hypot(self.yy - self.crew[0], self.xx - self.crew[1]) <= 1
        self.grid[np.logical_and(reach, self.grid == FIRE)] = EMPTY
        burning = self.grid == FIRE
        heat = convolve2d(burning, KERNEL, mode="same") + np.roll(burning, 1 if self.wind % 2 else -1, axis=self.wind // 2)
        catches = (self.grid == TREE) & (self.np_random.random(heat.shape) < 0.08 * heat)
        dies = burning & (self.np_random.uniform(size=heat.shape) < 0.15)
        self.grid = np.select([catches, dies], [FIRE, EMPTY], default=self.grid)
        values, counts = np.unique(self.grid, return_counts=True)
        tally = dict(zip(values, counts))
        return self._obs(), -0.1 * catches.sum(), FIRE not in tally, False, {"trees": tally.get(TREE, 0)}
