import gymnasium as gym
import numpy as np
import pandas as pd


class Task(gym.Env):
    def __init__(self):
        rng, days = np.random.default_rng(0), pd.date_range("2000-01-01", "2005-12-31")
        season = np.sin(2 * np.pi * (days.dayofyear - 100) / 365)
        self.weather = pd.DataFrame(
            {"tmax": 18 + 10 * season + rng.normal(0, 3, len(days)), "tmin": 8 + 8 * season, "rain": rng.gamma(0.3, 8, len(days))}, index=days
        )
        self.stages = pd.DataFrame({"gdd": [0, 200, 700, 1200], "kc": [0.3, 0.7, 1.15, 0.5]})
        self.action_space = gym.spaces.Discrete(4)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.date = pd.Timestamp(year=int(self.np_random.integers(2000, 2006)), month=4, day=15)
        self.state = dict(water=80.0, gdd=0.0, biomass=0.0)
        return self._obs(), {}

    def _obs(self):
        forecast = self.weather.loc[self.date : self.date + pd.Timedelta(days=6)]
        return np.array([*self.state.values(), forecast.rain.sum(), forecast["tmax"].max(), self.date.dayofyear], dtype=np.float32)

    def step(self, action):
        s, today = self.state, self.weather.loc[self.date]
        kc = self.stages[self.stages.gdd <= s["gdd"]].kc.iloc[-1]
        mean = today[["tmax", "tmin"]].mean()
        et = kc * 0.0023 * (mean + 17.8) * abs(today.tmax - today.tmin) ** 0.5 * 15
        stress = np.clip(s["water"] / 50, 0, 1)
        s.update(water=np.clip(s["water"] + today["rain"] + 8 * action - et * stress, 0, 120), gdd=s["gdd"] + max(mean - 10, 0))
        s["biomass"] += (growth := 0.1 * et * stress)
        self.date += pd.Timedelta(days=1)
        return self._obs(), growth - 0.05 * action, s["gdd"] > 1400 or self.date.month >= 10, False, dict(s)
