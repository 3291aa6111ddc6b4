import datetime as dt
import math
import warnings
from collections import deque

import gymnasium as gym
import numpy as np
from scipy.interpolate import interp1d
from scipy.linalg import expm


class PID:
    def __init__(self, *gains):
        self.gains, self.integral, self.last = gains, 0.0, None

    def __call__(self, error):
        self.integral += error
        slope = 0.0 if self.last is None else error - self.last
        self.last = error
        return sum(g * x for g, x in zip(self.gains, (error, self.integral, slope)))


class Building(gym.Env):
    def __init__(self):
        a = np.array([[-0.5, 0.3], [0.1, -0.12]])
        self.A = expm(a * 0.25)
        self.B = np.linalg.solve(a, (self.A - np.eye(2)) @ np.array([[0.2, 0.8], [0.02, 0]]))
        self.cop = interp1d([-20, 0, 20], [1.5, 2.8, 4.5], fill_value="extrapolate")
        self.action_space = gym.spaces.Box(16, 24, (1,))
        self.observation_space = gym.spaces.Box(-50, 50, (9,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        options = options or {}
        self.time = dt.datetime(2023, 1, 1) + dt.timedelta(days=options.get("day", int(self.np_random.integers(60))))
        self.end = self.time + dt.timedelta(days=2)
        self.x, self.pid = np.array([[20.0], [19.0]]), PID(2, 0.1, 0.5)
        self.history = deque([20.0] * 4, maxlen=4)
        return self.obs(), {}

    @property
    def hour(self):
        return self.time.hour + self.time.minute / 60

    def outside(self):
        return 2 - 8 * math.cos(math.tau * self.time.timetuple().tm_yday / 365) + 4 * math.sin(math.tau * (self.hour - 9) / 24)

    def occupied(self):
        return self.time.weekday() < 5 and dt.time(8) <= self.time.time() < dt.time(18)

    def obs(self):
        return np.array([*self.x.ravel(), *self.history, self.outside(), self.hour, self.occupied()], np.float32)

    def step(self, action):
        heat = np.clip(self.pid(action.item() - self.x[0, 0]), 0, 10)
        self.x = self.A @ self.x + self.B @ np.array([[self.outside() + self.np_random.normal()], [heat]])
        if self.x[0, 0] > 45:
            warnings.warn(f"overheated at {self.time:%H:%M}")
        self.history.append(round(float(self.x[0, 0]), 2))
        self.time += dt.timedelta(minutes=15)
        power = heat / float(self.cop(self.outside()))
        discomfort = max(0, 20 - self.x[0, 0]) ** 2 * self.occupied()
        return self.obs(), -0.1 * power - discomfort, False, self.time >= self.end, {"reward_terms": dict(power=power, comfort=discomfort)}


def Task():
    env = gym.wrappers.RescaleAction(Building(), np.float32(-1), np.float32(1))
    return gym.wrappers.FrameStackObservation(gym.wrappers.ClipAction(env), 2)
