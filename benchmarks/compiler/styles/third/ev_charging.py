from dataclasses import dataclass
from typing import List, Optional

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces


@dataclass
class Session:
    arrival: int
    departure: int
    requested: float
    delivered: float = 0.0

    @property
    def remaining(self) -> float:
        return max(self.requested - self.delivered, 0.0)

    def laxity(self, now: int, rate: float) -> float:
        return self.departure - now - self.remaining / rate


class Task(gym.Env):
    metadata = {"render_modes": ["human"]}

    def __init__(self, n_ports: int = 6, limit_kw: float = 25.0, render_mode: Optional[str] = None):
        self.n_ports, self.limit_kw, self.render_mode, self.rate = n_ports, limit_kw, render_mode, 7.2
        stamps = pd.date_range("2022-01-01", periods=24 * 120, freq="h")
        rng = np.random.default_rng(7)
        self.df = pd.DataFrame({"timestamp": stamps, "price": 0.2 + 0.1 * np.sin(stamps.hour / 4) + rng.normal(0, 0.02, len(stamps))})
        self.df["solar"] = np.clip(10 * np.sin((stamps.hour - 6) * np.pi / 12), 0, None)
        self.df["day"] = stamps.dayofyear
        self.action_space = spaces.Box(0, 1, (n_ports,), np.float32)
        self.observation_space = spaces.Dict({"ports": spaces.Box(-np.inf, np.inf, (n_ports, 3)), "grid": spaces.Box(-np.inf, np.inf, (8,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        first = 24 * int(self.np_random.integers(0, 115))
        self.episode = self.df.iloc[first : first + 60].reset_index(drop=True)
        self.t = 0
        self.ports: List[Optional[Session]] = [None] * self.n_ports
        self.ledger = []
        return self._obs(), {}

    def _obs(self):
        ports = np.zeros((self.n_ports, 3), dtype=np.float32)
        for i, s in enumerate(self.ports):
            if s is not None:
                ports[i] = 1, s.remaining / 30, s.laxity(self.t, self.rate) / 10
        row = self.episode.loc[self.t]
        ahead = self.episode["price"].iloc[self.t : self.t + 6].values
        return {"ports": ports, "grid": np.concatenate([ahead, [row["solar"] / 10, row["timestamp"].hour / 24]]).astype(np.float32)}

    def step(self, action):
        row = self.episode.iloc[self.t]
        wanted = np.array([min(a * self.rate, s.remaining) if s else 0.0 for a, s in zip(np.clip(action, 0, 1), self.ports)])
        if wanted.sum() > self.limit_kw:
            wanted *= self.limit_kw / wanted.sum()
        self.t += 1
        unmet = 0
        for i in range(self.n_ports):
            if self.ports[i]:
                self.ports[i].delivered += wanted[i]
                if self.t >= self.ports[i].departure:
                    unmet += self.ports[i].remaining
                    self.ports[i] = None
            elif self.np_random.random() < (0.3 if 7 <= row.timestamp.hour <= 18 else 0.05):
                self.ports[i] = Session(self.t, self.t + int(self.np_random.integers(3, 10)), round(self.np_random.uniform(8, 30), 1))
        cost = max(wanted.sum() - row.solar, 0) * row.price
        self.ledger.append({"t": self.t, "cost": cost, "unmet": unmet})
        if self.render_mode == "human":
            self.render()
        info = {"total_cost": sum(e["cost"] for e in self.ledger)} if self.t == 48 else {}
        return self._obs(), float(-cost - unmet), False, self.t == 48, info

    def render(self):
        print(pd.DataFrame(self.ledger).tail(1))
