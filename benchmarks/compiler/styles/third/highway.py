import math

import gymnasium as gym
import numpy as np


class Vehicle:
    LENGTH, A, B, HEADWAY = 5.0, 1.5, 2.0, 1.2

    def __init__(self, lane, x, v, v0=None):
        self.lane, self.x, self.v = lane, x, v
        self.v0 = v0 or v

    def idm(self, front=None):
        acceleration = self.A * (1 - math.pow(self.v / self.v0, 4))
        if front:
            wanted = 2 + self.v * self.HEADWAY + self.v * (self.v - front.v) / (2 * math.sqrt(self.A * self.B))
            acceleration -= self.A * (wanted / max(front.x - self.x - self.LENGTH, 0.1)) ** 2
        return acceleration

    def move(self, acceleration, dt):
        self.v = max(0, self.v + np.clip(acceleration, -6, 3) * dt)
        self.x += self.v * dt


class Ego(Vehicle):
    ACTIONS = {0: "LEFT", 1: "IDLE", 2: "RIGHT", 3: "FASTER", 4: "SLOWER"}

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.crashed = False

    def act(self, action, lanes):
        name = self.ACTIONS[action]
        if name in ["LEFT", "RIGHT"]:
            self.lane = int(np.clip(self.lane + (1 if name == "RIGHT" else -1), 0, lanes - 1))
        elif name != "IDLE":
            self.v0 = min(max(self.v0 + {"FASTER": 5, "SLOWER": -5}[name], 15), 35)


class Task(gym.Env):
    DEFAULTS = {"lanes": 3, "vehicles": 10, "duration": 40, "reward": {"speed": 0.5, "collision": -1}}

    def __init__(self, config=None):
        self.config = {**self.DEFAULTS, **(config or {})}
        self.action_space = gym.spaces.Discrete(5)
        self.observation_space = gym.spaces.Box(-1, 1, (5, 4), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        rng, self.time = self.np_random, 0
        self.ego = Ego(rng.integers(self.config["lanes"]), 0, v=25)
        gaps = np.cumsum(rng.uniform(15, 35, self.config["vehicles"]))
        self.vehicles = [self.ego] + [Vehicle(rng.integers(self.config["lanes"]), x, rng.uniform(18, 24)) for x in gaps]
        return self.observe(), {}

    def front_of(self, vehicle):
        return min((v for v in self.vehicles if v.lane == vehicle.lane and v.x > vehicle.x), key=lambda v: v.x, default=None)

    def observe(self):
        near = sorted(self.vehicles[1:], key=lambda v: abs(v.x - self.ego.x))[:4]
        rows = [[1, 0, self.ego.lane / 3, self.ego.v / 40]] + [[1, (v.x - self.ego.x) / 100, (v.lane - self.ego.lane) / 3, (v.v - self.ego.v) / 20] for v in near]
        return np.clip(rows, -1, 1).astype(np.float32)

    def step(self, action):
        self.ego.act(int(action), self.config["lanes"])
        for _ in range(4):
            accelerations = [v.idm(None if isinstance(v, Ego) else self.front_of(v)) for v in self.vehicles]
            for vehicle, a in zip(self.vehicles, accelerations):
                vehicle.move(a, 0.25)
            self.ego.crashed |= any(v is not self.ego and v.lane == self.ego.lane and abs(v.x - self.ego.x) < v.LENGTH for v in self.vehicles)
        self.time += 1
        terms = {"speed": np.interp(self.ego.v, [20, 30], [0, 1]), "collision": self.ego.crashed}
        reward = sum(self.config["reward"].get(name, 0) * value for name, value in terms.items())
        return self.observe(), reward, self.ego.crashed, self.time >= self.config["duration"], {"rewards": terms, "action": action}
