import time

import gymnasium as gym
import numpy as np


def db(x):
    return 10 * np.log10(x)


class Task(gym.Env):
    """Transmit powers for interfering radio links, under Rayleigh fading."""

    def __init__(self, links=4):
        self.K, self.rho, self.noise = links, 0.9, 1e-9
        self.action_space = gym.spaces.Box(0, 1, (links,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (links * links + links,))
        self.log = {"rate": [], "fairness": []}
        self.created = time.time()

    def seed(self, seed=None):
        np.random.seed(seed)

    def fading(self):
        return (np.random.randn(self.K, self.K) + 1j * np.random.randn(self.K, self.K)) / np.sqrt(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        tx = np.random.rand(self.K, 2) * 200
        rx = tx + np.random.uniform(-20, 20, tx.shape)
        self.loss = np.maximum(np.linalg.norm(tx[:, None, :] - rx[None, :, :], axis=-1), 1) ** -3.5
        self.h, self.queue, self.t = self.fading(), np.zeros(self.K), 0
        for values in self.log.values():
            values.clear()
        return self.state(), {}

    def state(self):
        self.gain = self.loss * np.abs(self.h) ** 2
        return np.concatenate((db(self.gain).reshape(-1) / 100, self.queue / 10)).astype(np.float32)

    def step(self, action):
        received = self.gain * np.expand_dims(action, 1)
        signal = np.diag(received).copy()
        np.fill_diagonal(received, 0)
        rate = np.log2(1 + signal / (received.sum(0) + self.noise))
        self.queue = np.maximum(self.queue - rate, 0) + np.random.poisson(1.5, self.K)
        self.h = self.rho * self.h + np.sqrt(1 - self.rho**2) * self.fading()
        self.log["rate"].append(rate.sum())
        self.log["fairness"].append(np.square(rate.sum()) / (self.K * np.sum(rate**2) + 1e-12))
        self.t += 1
        info = {k: np.median(v[-10:]) for k, v in self.log.items()}
        return self.state(), float(np.average(rate, weights=self.queue + 1)), False, self.t >= 100, info
