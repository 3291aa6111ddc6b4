from collections import namedtuple

import gymnasium as gym
import numpy as np

Meal = namedtuple("Meal", ["time", "grams"], defaults=[50])
Step = namedtuple("Step", "observation reward terminated truncated info")


def clamp(low, high):
    def decorate(function):
        def wrapped(*args, **kwargs):
            return min(max(function(*args, **kwargs), low), high)

        return wrapped

    return decorate


class Sensor:
    def __init__(self, seed):
        self.rng, self.error = np.random.default_rng(seed), 0

    @clamp(40, 400)
    def measure(self, glucose):
        self.error = 0.7 * self.error + self.rng.normal(scale=3)
        return glucose + self.error


class Task(gym.Env):
    params = dict(p1=0.028, p2=0.025, p3=1.3e-5, n=0.09, Gb=110)

    def __init__(self):
        self.action_space = gym.spaces.Box(0, 5, (1,))
        self.observation_space = gym.spaces.Box(-400, 400, (8,))

    @staticmethod
    def model(x, insulin, meal, *, p1, p2, p3, n, Gb):
        G, X, I = x
        return np.array((-p1 * (G - Gb) - X * G + meal, -p2 * X + p3 * I, -n * I + insulin))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.sensor = Sensor(self.np_random.integers(2**31))
        self.meals = [Meal(60 * hour + self.np_random.integers(-30, 30))._replace(grams=self.np_random.normal(50, 10)) for hour in (7, 12, 19)]
        self.x, self.minute = np.array([110.0, 0, 0]), 0
        self.readings = np.repeat(self.sensor.measure(110), 6)
        return self.obs(), {}

    def obs(self):
        slope = np.polyfit(np.arange(6), self.readings, deg=1)[0]
        return np.float32([*self.readings, slope, np.gradient(self.readings)[-1]])

    def step(self, action):
        for _ in range(10):
            self.minute += 1
            meal = sum(m.grams * 0.1 * np.exp((m.time - self.minute) / 40) for m in self.meals if m.time <= self.minute)
            self.x += self.model(self.x, *action, meal, **self.params)
        self.readings = np.roll(self.readings, -1)
        self.readings[-1] = self.sensor.measure(self.x[0])
        risk = 10 * (1.509 * (np.log(max(self.x[0], 1)) ** 1.084 - 5.381)) ** 2
        return Step(self.obs(), -risk / 10, not 30 < self.x[0] < 500, self.minute >= 1440, self.meals[0]._asdict())
