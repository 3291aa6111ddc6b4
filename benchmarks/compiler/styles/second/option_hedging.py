import gymnasium as gym
import numpy as np
import scipy.stats as si


def black_scholes(S, K, T, sigma, r=0.0):
    with np.errstate(divide="ignore"):
        d1 = (np.log(S / K) + (r + 0.5 * sigma**2) * T) / (sigma * np.sqrt(T))
    d2 = d1 - sigma * np.sqrt(T)
    return {"price": S * si.norm.cdf(d1, 0.0, 1.0) - K * np.exp(-r * T) * si.norm.cdf(d2), "delta": si.norm.cdf(d1), "vega": S * si.norm.pdf(d1)}


class Task(gym.Env):
    def __init__(self, days=30, sigma=0.2, spread=0.002):
        self.__dict__.update(days=days, sigma=sigma, spread=spread)
        self.action_space = gym.spaces.Box(0, 1, shape=())
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        shocks = self.np_random.standard_normal(self.days) * self.sigma / np.sqrt(252)
        self.path = 100 * np.exp(np.insert(np.cumsum(shocks - 0.5 * self.sigma**2 / 252), 0, 0))
        self.ttm = np.arange(self.days, -1, -1) / 252
        self.greeks = black_scholes(self.path, 100, self.ttm, self.sigma)
        self.t, self.position = 0, 0
        return self.state, {}

    @property
    def state(self):
        return np.array([self.path[self.t] / 100, self.position, self.ttm[self.t], self.greeks["delta"][self.t]], dtype="f4")

    def step(self, action):
        price, t = self.greeks["price"], self.t
        cost = np.abs(action - self.position) * self.path[t] * self.spread
        pnl = action * (self.path[t + 1] - self.path[t]) - (price[t + 1] - price[t]) - cost
        self.position, self.t = action, t + 1
        return self.state, float(pnl - 0.5 * pnl**2), self.t == self.days, False, {"path_row": 0}
