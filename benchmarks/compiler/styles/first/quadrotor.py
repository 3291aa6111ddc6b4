import gymnasium as gym
import numpy as np
from numpy.linalg import inv, norm


def skew(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def rotation(q):
    w, xyz = q[0], q[1:]
    return (w**2 - xyz @ xyz) * np.identity(3) + 2 * np.outer(xyz, xyz) + 2 * w * skew(xyz)


def rk4(f, x, dt, *args, **kwargs):
    k1 = f(x, *args, **kwargs)
    k2 = f(x + dt / 2 * k1, *args, **kwargs)
    k3 = f(x + dt / 2 * k2, *args, **kwargs)
    k4 = f(x + dt * k3, *args, **kwargs)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


class Task(gym.Env):
    POS, VEL, QUAT, RATE = slice(0, 3), slice(3, 6), slice(6, 10), slice(10, 13)

    def __init__(self, **params):
        self.params = {"mass": 0.5, "arm": 0.17, "drag": 0.016, "g": 9.81, **params}
        self.J = np.diag([3.2e-3, 3.2e-3, 5.5e-3])
        arm, drag = self.params["arm"], self.params["drag"]
        self.mixer = np.array([[1, 1, 1, 1], [0, arm, 0, -arm], [-arm, 0, arm, 0], [drag, -drag, drag, -drag]])
        self.action_space = gym.spaces.Box(-1, 1, (4,), np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (18,), np.float32)

    def dynamics(self, x, wrench, wind=0.0):
        _, v, q, w = np.split(x, [3, 6, 10])
        thrust, torque = wrench[0], wrench[1:]
        dv = rotation(q).dot([0, 0, thrust]) / self.params["mass"] - [0, 0, self.params["g"]] + wind
        omega = np.block([[np.zeros((1, 1)), -w[None]], [w[:, None], -skew(w)]])
        dw = inv(self.J) @ (torque - np.cross(w, self.J @ w))
        return np.hstack((v, dv, 0.5 * np.einsum("ij,j->i", omega, q), dw))

    def _obs(self):
        x = self.x
        return np.r_[x[self.POS], x[self.VEL], rotation(x[self.QUAT]).flatten(), x[self.RATE]].astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(13)
        self.x[self.POS] = self.np_random.uniform(-1, 1, size=3)
        self.x[6] = 1
        self.wind = self.np_random.multivariate_normal(np.zeros(3), 0.01 * np.eye(3))
        self.steps = 0
        return self._obs(), {}

    def step(self, action):
        hover = self.params["mass"] * self.params["g"] / 4
        wrench = self.mixer @ (hover * (1 + 0.2 * action.clip(-1, 1)))
        self.x = rk4(self.dynamics, self.x, 0.02, wrench, wind=self.wind)
        self.x[self.QUAT] /= norm(self.x[self.QUAT])
        self.steps += 1
        tilt = np.degrees(np.arccos(np.clip((np.trace(rotation(self.x[self.QUAT])) - 1) / 2, -1, 1)))
        crashed = bool(norm(self.x[self.POS], np.inf) > 3 or tilt > 80 or not np.isfinite(self.x).all())
        return self._obs(), np.exp(-norm(self.x[self.POS])) - 5 * crashed, crashed, self.steps >= 250, {"tilt": tilt}
