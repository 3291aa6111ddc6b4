from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import gymnasium as gym
import numpy as np

log = logging.getLogger(__name__)


class Mode(Enum):
    OFF = auto()
    STARTING = auto()
    RUNNING = auto()


@dataclass(frozen=True)
class Config:
    horizon: int = 96
    dt: float = 0.25
    weights: dict = field(default_factory=lambda: {"fuel": 1.0, "unmet": 10.0, "wear": 0.1})


@dataclass
class Costs:
    fuel: float = 0.0
    unmet: float = 0.0
    wear: float = 0.0

    def __add__(self, other: Costs) -> Costs:
        return Costs(self.fuel + other.fuel, self.unmet + other.unmet, self.wear + other.wear)


class Unit(ABC):
    @abstractmethod
    def dispatch(self, command: float, dt: float) -> tuple[float, Costs]: ...

    @property
    @abstractmethod
    def state(self) -> list[float]: ...


@dataclass
class Battery(Unit):
    capacity: float
    power: float
    _soc: float = 0.5

    @property
    def soc(self):
        return self._soc

    @soc.setter
    def soc(self, value):
        self._soc = float(np.clip(value, 0.1, 0.9))

    @property
    def state(self):
        return [self.soc]

    def dispatch(self, command, dt):
        before = self.soc
        self.soc -= command * self.power * dt / self.capacity
        energy = (before - self.soc) * self.capacity
        return energy / dt, Costs(wear=abs(energy))


class Genset(Unit):
    def __init__(self, power):
        self.power, self.mode = power, Mode.OFF

    @property
    def state(self):
        return [float(self.mode == m) for m in Mode]

    def dispatch(self, command, dt):
        match self.mode, command > 0:
            case Mode.OFF, True:
                self.mode = Mode.STARTING
                log.debug("starting at %.2f", command)
            case Mode.STARTING, _:
                self.mode = Mode.RUNNING
            case Mode.RUNNING, False:
                self.mode = Mode.OFF
        output = self.power * max(command, 0.3) if self.mode is Mode.RUNNING else 0.0
        return output, Costs(fuel=0.3 * output * dt)


class Task(gym.Env):
    def __init__(self, config: Config | None = None):
        self.cfg = config or Config()
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))

    @cached_property
    def profile(self):
        hours = np.arange(self.cfg.horizon + 1) * self.cfg.dt
        return 30 + 15 * np.sin(2 * np.pi * (hours - 9) / 24)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.units = {"battery": replace(Battery(100, 25), _soc=self.np_random.uniform(0.3, 0.7)), "genset": Genset(50)}
        self.t, self.total = 0, Costs()
        return self._obs(), {}

    def _obs(self):
        angle = 2 * np.pi * self.t / self.cfg.horizon
        own = sum((unit.state for unit in self.units.values()), [])
        return np.asarray([*own, np.sin(angle), np.cos(angle), self.profile[self.t] / 50], dtype=np.float32)

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} ({type(action)}) invalid"
        results = [unit.dispatch(float(a), self.cfg.dt) for unit, a in zip(self.units.values(), action)]
        load = self.profile[self.t] * self.np_random.lognormal(0, 0.05)
        costs = sum((c for _, c in results), Costs(unmet=max(load - sum(p for p, _ in results), 0) * self.cfg.dt))
        self.total += costs
        self.t += 1
        reward = -sum(w * getattr(costs, name) for name, w in self.cfg.weights.items())
        return self._obs(), reward, False, self.t >= self.cfg.horizon, {**asdict(costs), "mode": self.units["genset"].mode.name}
