import random
from collections import Counter, defaultdict, namedtuple

import gymnasium
import numpy as np

Phase = namedtuple("Phase", "name lanes min_green")
PHASES = [Phase("NS", {"N", "S"}, 3), Phase("EW", {"E", "W"}, 3), Phase("ALL_RED", set(), 1)]
RATES = {"N": 0.3, "S": 0.25, "E": 0.15, "W": 0.1}


class Car(object):
    def __init__(self, lane, kind):
        self.lane = lane
        self.kind = kind
        self.pos = 0
        self.speed = 1
        self.waited = 0

    def __repr__(self):
        return "Car(%s, %d)" % (self.lane, self.pos)


class Task(gymnasium.Env):
    LENGTH = 15

    def __init__(self):
        super(Task, self).__init__()
        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(low=0, high=50, shape=(11,), dtype=np.float64)

    def reset(self, seed=None, options=None):
        if seed is not None:
            random.seed(seed)
        self.lanes = defaultdict(list)
        self.phase, self.next_phase, self.held, self.t = 0, None, 0, 0
        self.passed = Counter()
        return self.get_state(), {}

    def get_state(self):
        stopped = Counter(car.lane for cars in self.lanes.values() for car in cars if car.speed == 0)
        state = []
        for lane in sorted(RATES):
            state.extend([len(self.lanes[lane]), stopped[lane]])
        return np.append(state, np.eye(len(PHASES))[self.phase])

    def step(self, action):
        self.t += 1
        self.held += 1
        if self.held >= PHASES[self.phase].min_green:
            if self.next_phase is not None:
                self.phase, self.next_phase, self.held = self.next_phase, None, 0
            elif action != self.phase:
                self.phase, self.next_phase, self.held = -1 % len(PHASES), action, 0
        for lane, rate in RATES.items():
            cars = self.lanes[lane]
            cars.sort(key=lambda c: -c.pos)
            ahead = float("inf") if lane in PHASES[self.phase].lanes else self.LENGTH
            for car in cars[:]:
                car.speed = int(min(car.speed + 1, 2 if car.kind == "bus" else 3, ahead - car.pos - 1))
                if car.speed > 0 and random.random() < 0.1:
                    car.speed -= 1
                car.pos += car.speed
                car.waited += car.speed == 0
                ahead = car.pos
                if car.pos >= self.LENGTH:
                    del cars[cars.index(car)]
                    self.passed.update([car.kind])
            if random.random() < rate and all(c.pos > 0 for c in cars):
                cars.append(Car(lane, random.choices(["car", "bus"], weights=[9, 1])[0]))
        waits = [c.waited for cars in self.lanes.values() for c in cars]
        info = {"passed_{}".format(kind): n for kind, n in self.passed.most_common()}
        return self.get_state(), -np.mean(waits) / 10 if waits else 0.0, False, self.t == 200, info
