import math
from dataclasses import dataclass

import gymnasium as gym
import numpy as np


@dataclass(frozen=True)
class Segment:
    name: str
    arrivals: tuple[float, float]
    willingness: float


SEGMENTS = (Segment("leisure", (4.0, 1.0), 120), Segment("business", (0.3, 2.5), 300))
FARES = np.geomspace(60, 400, 8).round()


class Task(gym.Env):
    def __init__(self, seats=80, days=40):
        self.seats, self.days = seats, days
        self.action_space = gym.spaces.Discrete(len(FARES))
        self.observation_space = gym.spaces.Tuple((gym.spaces.Discrete(seats + 1), gym.spaces.Discrete(days + 1), gym.spaces.Box(0, 500, (1,))))

    def _obs(self):
        return self.seats - len(self.bookings), self.day, np.array([self.rival], dtype=np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.bookings, self.rival = 0, [], 150.0
        self.stats = {"sold": {s.name: 0 for s in SEGMENTS}, "refunds": 0}
        return self._obs(), {}

    def step(self, action):
        fare, revenue = FARES[action], 0.0
        for segment in SEGMENTS:
            early, late = segment.arrivals
            for _ in range(self.np_random.poisson(early + (late - early) * self.day / self.days)):
                utilities = [(segment.willingness - p) / 40 for p in (fare, self.rival)] + [0]
                weights = [math.exp(u) for u in utilities]
                if len(self.bookings) == self.seats:
                    break
                if self.np_random.choice(3, p=np.array(weights) / sum(weights)) == 0:
                    self.bookings.append((self.day, fare, segment))
                    self.stats["sold"][segment.name] += 1
                    revenue += fare
        for booking in reversed(self.bookings[:]):
            if booking[2].name == "business" and self.np_random.random() < 0.01:
                self.bookings.remove(booking)
                self.stats["refunds"] += 1
                revenue -= booking[1]
        self.rival += 0.3 * (0.95 * fare - self.rival)
        self.day += 1
        return self._obs(), revenue / 100, self.day == self.days, False, self.stats.copy()
