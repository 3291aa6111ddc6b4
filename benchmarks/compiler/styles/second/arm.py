from functools import reduce

import gymnasium as gym
import numpy as np


def dh(theta, d, a, alpha):
    c, s, ca, sa = np.cos(theta), np.sin(theta), np.cos(alpha), np.sin(alpha)
    return np.array([[c, -s * ca, s * sa, a * c], [s, c * ca, -c * sa, a * s], [0, sa, ca, d], [0, 0, 0, 1]])


class Task(gym.Env):
    LINKS = ((0.3, 0.0, np.pi / 2), (0.0, 0.4, 0.0), (0.0, 0.3, 0.0))

    def __init__(self):
        self.action_space = gym.spaces.Box(-1, 1, (3,))
        box = gym.spaces.Box(-1, 1, (3,), np.float64)
        self.observation_space = gym.spaces.Dict(observation=gym.spaces.Box(-1, 1, (6,), np.float64), achieved_goal=box, desired_goal=box)

    def tip(self, q):
        return reduce(np.matmul, [dh(angle, *link) for angle, link in zip(q, self.LINKS)])[:3, -1]

    def jacobian(self, q, eps=1e-6):
        return np.stack([(self.tip(q + eps * e) - self.tip(q)) / eps for e in np.eye(3)], axis=-1)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.05).astype(np.float32)

    def _get_obs(self):
        return {"observation": np.ravel([np.sin(self.q), np.cos(self.q)], order="F"), "achieved_goal": self.tip(self.q), "desired_goal": self.goal.copy()}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.q, self.t = np.deg2rad([0, 30, -60]), 0
        self.goal = self.tip(self.np_random.uniform(-1, 1, 3))
        return self._get_obs(), {}

    def step(self, action):
        J = self.jacobian(self.q)
        dq = J.T @ np.linalg.solve(J @ J.T + 1e-2 * np.eye(3), 0.03 * action)
        self.q = (self.q + dq + np.pi) % (2 * np.pi) - np.pi
        self.t += 1
        obs = self._get_obs()
        reward = self.compute_reward(obs["achieved_goal"], self.goal, {})
        return obs, reward, False, self.t >= 50, {"is_success": reward == 0}
