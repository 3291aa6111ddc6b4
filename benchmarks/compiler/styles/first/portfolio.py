import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.special import softmax


def make_prices():
    rng = np.random.default_rng(3)
    days = pd.bdate_range("2018-01-01", periods=800)
    return pd.DataFrame(100 * np.exp(rng.normal(3e-4, 0.01, (800, 4)).cumsum(0)), index=days, columns=list("ABCD"))


class Task(gym.Env):
    def __init__(self, lookback=20, cost=1e-3):
        self.prices = make_prices()
        self.returns = self.prices.pct_change().fillna(0)
        self.tickers, self.lookback, self.cost = list(self.prices.columns), lookback, cost
        n = len(self.tickers)
        self.action_space = gym.spaces.Box(-3, 3, (n,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (n + 3, n))

    def _get_observation(self):
        window = self.returns.iloc[self.day - self.lookback : self.day]
        covariance = np.cov(window.values, rowvar=False)
        rows = np.vstack([covariance * 1e4, window.mean().values * 100, window.std().to_numpy() * 100, self.weights])
        return np.nan_to_num(rows).astype("float32")

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.start = self.np_random.integers(self.lookback, len(self.prices) - 130)
        self.weights = np.full(len(self.tickers), 1 / len(self.tickers))
        self.asset_memory, self.date_memory = [1.0], [self.prices.index[self.day]]
        return self._get_observation(), {}

    def step(self, action):
        weights = softmax(action)
        today, tomorrow = self.prices.iloc[self.day], self.prices.iloc[self.day + 1]
        growth = ((tomorrow / today - 1) * weights).sum() - self.cost * np.abs(weights - self.weights).sum()
        self.weights, self.day = weights, self.day + 1
        self.asset_memory.append(self.asset_memory[-1] * (1 + growth))
        self.date_memory.append(self.prices.index[self.day])
        drawdown = 1 - self.asset_memory[-1] / max(self.asset_memory)
        info = {"date": self.date_memory[-1], "drawdown": drawdown}
        done = self.day - self.start >= 120
        if done:
            daily = np.diff(self.asset_memory) / self.asset_memory[:-1]
            info["sharpe"] = 252**0.5 * daily.mean() / (daily.std() + 1e-9)
            info["var"] = np.percentile(daily, 5)
        return self._get_observation(), np.log1p(growth) - 0.01 * drawdown, False, done, info
