import heapq
import statistics
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from itertools import count
from typing import Callable

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete


@dataclass(order=True)
class Event:
    time: float
    number: int
    callback: Callable = field(compare=False)
    args: tuple = field(compare=False, default=())


class Passenger:
    __slots__ = ("origin", "target", "since")

    def __init__(self, origin, target, since):
        self.origin, self.target, self.since = origin, target, since


class Task(gym.Env):
    FLOORS, CARS, CAPACITY = 6, 2, 4

    def __init__(self):
        self.action_space = MultiDiscrete([3] * self.CARS)
        self.observation_space = Dict(
            OrderedDict(calls=MultiBinary(self.FLOORS), floors=Box(0, 1, (self.CARS,)), wanted=MultiBinary([self.CARS, self.FLOORS]))
        )

    def schedule(self, delay, callback, *args):
        heapq.heappush(self.events, Event(self.now + delay, next(self.counter), callback, args))

    def arrive(self, floor):
        target = int(self.np_random.choice([f for f in range(self.FLOORS) if f != floor]))
        self.queues[floor].append(Passenger(floor, target, self.now))
        self.schedule(self.np_random.exponential(15), self.arrive, floor)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.events, self.counter, self.waits = 0.0, [], count(), []
        self.queues = [deque(maxlen=10) for _ in range(self.FLOORS)]
        self.cars = [dict(floor=0, riders=[]) for _ in range(self.CARS)]
        for floor in range(self.FLOORS):
            self.schedule(self.np_random.exponential(15), self.arrive, floor)
        return self.observe(), {}

    def observe(self):
        wanted = np.zeros((self.CARS, self.FLOORS), np.int8)
        for i, car in enumerate(self.cars):
            wanted[i, [p.target for p in car["riders"]]] = 1
        return OrderedDict(
            calls=np.fromiter(map(bool, self.queues), dtype=np.int8),
            floors=np.float32([car["floor"] for car in self.cars]) / (self.FLOORS - 1),
            wanted=wanted,
        )

    def step(self, action):
        delivered = 0
        for car, move in zip(self.cars, action - 1):
            car["floor"] = min(max(car["floor"] + move, 0), self.FLOORS - 1)
            if move == 0:
                leaving = list(filter(lambda p: p.target == car["floor"], car["riders"]))
                for p in leaving:
                    car["riders"].remove(p)
                    self.waits.append(self.now - p.since)
                delivered += len(leaving)
                queue = self.queues[car["floor"]]
                while queue and len(car["riders"]) < self.CAPACITY:
                    car["riders"].append(queue.popleft())
        until = self.now + 2
        while self.events and self.events[0].time <= until:
            event = heapq.heappop(self.events)
            self.now = event.time
            event.callback(*event.args)
        self.now = until
        done = self.now >= 400
        info = {"mean_wait": statistics.mean(self.waits)} if done and self.waits else {}
        return self.observe(), delivered - 0.01 * sum(map(len, self.queues)), False, done, info
