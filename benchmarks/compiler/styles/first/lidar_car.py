import cmath
import math
from math import atan2, hypot, pi

import gymnasium as gym
import numpy as np


class Vec:
    def __init__(self, x=0.0, y=0.0):
        self.x, self.y = x, y

    def __add__(self, o):
        return Vec(self.x + o.x, self.y + o.y)

    def __sub__(self, o):
        return Vec(self.x - o.x, self.y - o.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y)

    def __abs__(self):
        return hypot(self.x, self.y)

    def __iter__(self):
        yield self.x
        yield self.y

    def __matmul__(self, o):
        return self.x * o.x + self.y * o.y

    @classmethod
    def polar(cls, angle, length=1.0):
        z = cmath.rect(length, angle)
        return cls(z.real, z.imag)


class Task(gym.Env):
    def __init__(self, beams=8):
        self.angles = np.linspace(-pi / 2, pi / 2, beams)
        self.action_space = gym.spaces.Box(np.float32([0, -1]), np.float32([1, 1]))
        self.observation_space = gym.spaces.Box(-pi, 20, (beams + 2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.pos, self.heading, self.goal, self.t = Vec(), 0.0, Vec.polar(self.np_random.uniform(-pi, pi), 8), 0
        self.obstacles = []
        while len(self.obstacles) < 6:
            centre, radius = Vec(*self.np_random.uniform(-8, 8, 2)), self.np_random.triangular(0.3, 0.6, 1.5)
            if min(abs(centre), math.dist(centre, self.goal)) > radius + 1:
                self.obstacles.append((centre, radius))
        return self.sense(), {}

    def cast(self, direction):
        hits = []
        for centre, radius in self.obstacles:
            to = centre - self.pos
            along = to @ direction
            try:
                half = math.sqrt(radius**2 - (to @ to - along**2))
            except ValueError:
                continue
            if along > half:
                hits.append(along - half)
        return min(hits + [5.0])

    def sense(self):
        dx, dy = self.goal - self.pos
        bearing = np.angle(np.exp(1j * (atan2(dy, dx) - self.heading)))
        ranges = np.vectorize(lambda a: self.cast(Vec.polar(self.heading + a)))(self.angles)
        return np.array([*ranges, min(hypot(dx, dy), 20), bearing], dtype=self.observation_space.dtype)

    def step(self, action):
        speed, steer = np.clip(action, self.action_space.low, self.action_space.high)
        before = abs(self.goal - self.pos)
        self.heading = math.remainder(self.heading + 0.3 * steer, 2 * pi)
        self.pos += 0.3 * float(speed) * Vec.polar(self.heading)
        self.t += 1
        after, crashed = abs(self.goal - self.pos), any(abs(c - self.pos) < r for c, r in self.obstacles)
        return self.sense(), before - after - 5 * crashed, crashed or after < 0.5, self.t >= 120, {}
