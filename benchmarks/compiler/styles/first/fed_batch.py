import gymnasium as gym
import numpy as np
from scipy.integrate import solve_ivp


class Task(gym.Env):
    """A fed-batch reactor that hands its equations to SciPy."""

    def __init__(self):
        self.action_space = gym.spaces.Box(0, 1, (1,))
        self.observation_space = gym.spaces.Box(0, np.inf, (3,))

    def rhs(self, t, y, feed):
        cells, sugar, volume = y
        growth = 0.4 * sugar / (0.5 + sugar + sugar**2 / 20)
        return [growth * cells - feed / volume * cells, -2 * growth * cells + feed / volume * (30 - sugar), feed]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.y, self.t = np.array([self.np_random.uniform(0.5, 1), 5.0, 1.0]), 0.0
        return self.y.astype(np.float32), {}

    def step(self, action):
        before = self.y[0] * self.y[2]
        solution = solve_ivp(self.rhs, (self.t, self.t + 0.5), self.y, args=(0.2 * float(action[0]),), rtol=1e-6)
        self.y, self.t = np.maximum(solution.y[:, -1], 0), self.t + 0.5
        return self.y.astype(np.float32), self.y[0] * self.y[2] - before, self.y[2] > 5, self.t >= 24, {}
