import collections

import gymnasium as gym
import numpy as np
from scipy.stats import poisson


class Task(gym.Env):
    def __init__(self, *args, **kwargs):
        self.periods, self.I0, self.L, self.c = 30, [100, 100, 200], [3, 5, 10], [100, 90, 80]
        self.price, self.holding = np.array([2, 1.5, 1.0, 0.75]), np.array([0.15, 0.1, 0.05])
        for key, value in kwargs.items():
            setattr(self, key, value)
        self.stages = len(self.I0) + 1
        self.demand = poisson(mu=20)
        self.action_space = gym.spaces.Box(0, np.array(self.c), dtype=np.int16)
        self.observation_space = gym.spaces.Box(-1e4, 1e4, (3 * (max(self.L) + 1) + 1,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        m = self.stages
        self.I, self.R = np.zeros([self.periods + 1, m - 1]), np.zeros([self.periods, m - 1])
        self.B = np.zeros([self.periods, m])
        self.I[0, :] = np.array(self.I0)
        self.n = 0
        return self._state(), {}

    def _state(self):
        t, lt, m = self.n, max(self.L), self.stages - 1
        state = np.zeros(m * (lt + 1))
        state[:m] = self.I[t]
        if t >= lt:
            state[-m * lt :] += self.R[t - lt : t].flatten()
        elif t > 0:
            state[-m * t :] += self.R[:t].flatten()
        return np.append(state, self.demand.sf(self.I[t, 0])).astype(np.float32)

    def step(self, action):
        R, n = np.maximum(action, 0).astype(int), self.n
        I = self.I[n, :].copy()
        upstream = np.append(I[1:], np.inf)
        if n >= 1:
            R = R + self.B[n - 1, 1:]
        wanted = R.copy()
        R[R >= self.c] = np.array(self.c)[R >= self.c]
        R[R >= upstream] = upstream[R >= upstream]
        self.R[n, :] = R
        for i in range(self.stages - 1):
            if n - self.L[i] >= 0:
                I[i] += self.R[n - self.L[i], i].copy()
        D = self.np_random.poisson(20) + (self.B[n - 1, 0] if n else 0)
        S = np.append(min(I[0], D), R)
        self.I[n + 1, :] = I = I - S[:-1]
        self.B[n, :] = U = np.append(D, wanted) - S
        self.n += 1
        profit = 0.97**n * np.sum(self.price * S - 0.1 * U - np.append(self.holding * I, 0))
        return self._state(), profit, self.n >= self.periods, False, collections.OrderedDict(backlog=U.sum())
