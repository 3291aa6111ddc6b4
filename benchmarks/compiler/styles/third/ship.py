import gymnasium as gym
import numpy as np


def wrap(angle):
    return np.arctan2(np.sin(angle), np.cos(angle))


class OUNoise:
    def __init__(self, size, theta=0.1, sigma=0.05):
        self.size, self.theta, self.sigma = size, theta, sigma
        self.reset()

    def reset(self):
        self.state = np.zeros(self.size)

    def sample(self):
        self.state += -self.theta * self.state + self.sigma * np.random.standard_normal(self.size)
        return self.state


class Ship(gym.Env):
    def __init__(self, dt=0.5):
        self.dt, self.noise = dt, OUNoise(2)
        self.M_inv = np.linalg.inv(np.array([[25.8, 0, 0], [0, 33.8, 1.0], [0, 1.0, 2.8]]))
        self.D = np.diag([2.0, 7.0, 1.5])
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            np.random.seed(seed)
        self.noise.reset()
        self.eta, self.nu = np.zeros(3), np.zeros(3)
        self.waypoints = np.cumsum(np.column_stack([np.full(5, 15.0), self.np_random.uniform(-8, 8, 5)]), axis=0)
        self.target, self.trajectory = 0, np.empty((0, 2))
        return self._obs(), {}

    def _errors(self):
        delta = self.waypoints[min(self.target, len(self.waypoints) - 1)] - self.eta[:2]
        return np.sqrt(delta.dot(delta)), wrap(np.arctan2(*delta[::-1]) - self.eta[2])

    def _obs(self):
        distance, heading = self._errors()
        return np.hstack([self.nu, distance / 20, np.cos(heading), np.sin(heading)]).astype(np.float32)

    def step(self, action):
        tau = np.array([4 * (action[0] + 1), 0, 0.5 * action[1]])
        c, s = np.cos(self.eta[2]), np.sin(self.eta[2])
        R = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
        self.nu = self.nu + self.dt * self.M_inv.dot(tau - self.D.dot(self.nu) - 0.5 * np.abs(self.nu) * self.nu)
        self.eta = self.eta + self.dt * (R @ self.nu + np.append(self.noise.sample(), 0))
        self.trajectory = np.vstack([self.trajectory[-20:], self.eta[:2]])
        distance, heading = self._errors()
        reached = distance < 3
        self.target += int(reached)
        return self._obs(), 5.0 * reached + 0.1 * self.nu[0] * np.cos(heading), self.target == len(self.waypoints), False, {}


def Task():
    env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(Ship(), 200))
    return gym.wrappers.NormalizeObservation(env)
