import gymnasium as gym
import numpy as np


class Task(gym.Env):
    """One shepherd, and a flock."""

    def __init__(self, sheep=12):
        self.n = sheep
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4, 2))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.sheep = np.zeros(self.n, dtype=[("pos", float, 2), ("vel", float, 2)])
        self.sheep["pos"] = self.np_random.normal(5, 1, (self.n, 2))
        self.dog, self.t = np.array([9.0, 9.0]), 0
        return self.look(), {}

    def look(self):
        offsets = self.sheep["pos"] - self.dog
        nearest = np.take(offsets, np.argsort(np.hypot(*offsets.T))[:3], axis=0)
        return np.vstack((nearest, self.dog)).astype(np.float32)

    def step(self, action):
        self.dog += 0.3 * action
        pos, vel = self.sheep["pos"], self.sheep["vel"]
        gaps = pos[:, np.newaxis] - pos
        distance = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps)) + np.diag(np.full(self.n, np.inf))
        fear = (pos - self.dog) / np.sum((pos - self.dog) ** 2, axis=1, keepdims=True)
        vel *= 0.7
        vel += 0.02 * (pos.mean(0) - pos) + 0.02 * np.sum(gaps / distance[..., None] ** 2, axis=1) + 0.2 * fear
        pos += vel
        self.t += 1
        penned = np.linalg.norm(pos, axis=1) < 2
        return self.look(), penned.mean() - 0.01 * np.linalg.norm(pos.mean(0)), penned.all(), self.t >= 200, {}
