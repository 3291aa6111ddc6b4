import calendar

import gymnasium as gym
import numpy as np
import pandas as pd


class Task(gym.Env):
    def __init__(self):
        rng = np.random.default_rng(5)
        months = pd.date_range("1980-01-01", periods=480, freq="MS")
        self.inflow = pd.Series(rng.lognormal(3 + np.cos(months.month / 2), 0.4), index=months, name="inflow")
        self.demand = pd.Series([20, 20, 24, 30, 38, 45, 50, 48, 38, 28, 22, 20], index=range(1, 13))
        self.curve = np.array([(0, 10), (100, 30), (300, 50), (500, 60)], dtype=float)
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self.observation_space = gym.spaces.Box(-5, 20, (5,))

    def _obs(self):
        date = self.inflow.index[self.i]
        past = self.inflow[self.i - 12 : self.i]
        anomaly = (past.iloc[-1] - past.mean()) / past.std()
        trend = past.diff().dropna().tail(3).mean() / 20
        return np.array([self.storage / 500, anomaly, trend, np.sin(date.month * np.pi / 6), np.cos(date.month * np.pi / 6)], dtype=np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.i = self.first = int(self.np_random.integers(12, len(self.inflow) - 61))
        self.storage = self.np_random.uniform(150, 400)
        return self._obs(), {}

    def step(self, action):
        date = self.inflow.index[self.i]
        days = calendar.monthrange(date.year, date.month)[1]
        release = min((action[0] + 1) * 40, self.storage)
        head = np.interp(self.storage, self.curve[:, 0], self.curve[:, 1])
        self.storage += self.inflow.loc[date] - release - 0.02 * days
        spill = max(self.storage - 500, 0)
        self.storage = float(np.clip(self.storage, 0, 500))
        shortage = max(self.demand[date.month] - release, 0)
        self.i += 1
        return self._obs(), 1e-3 * head * release - 0.01 * shortage**2 - 0.05 * spill, False, self.i - self.first == 60, {"date": str(date.date())}
