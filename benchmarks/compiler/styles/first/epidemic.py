from enum import IntEnum
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from scipy import stats


class Health(IntEnum):
    S, I, R = range(3)


class Task(gym.Env):
    def __init__(self, people=40):
        rng = np.random.RandomState(0)
        self.graph = {i: set() for i in range(people)}
        for a, b in rng.randint(people, size=(3 * people, 2)):
            if a != b:
                self.graph[a].add(int(b))
                self.graph[b].add(int(a))
        self.p = SimpleNamespace(beta=0.15, gamma=0.1, lockdown=[1.0, 0.6, 0.2], cost=[0, 0.02, 0.08])
        self.action_space = gym.spaces.Tuple((gym.spaces.Discrete(3), gym.spaces.Discrete(people)))
        self.observation_space = gym.spaces.Box(0, 1, (6,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.health = np.full(len(self.graph), Health.S)
        self.health[self.np_random.choice(len(self.graph), size=3, replace=False)] = Health.I
        self.cases, self.day = [0, 0, 0], 0
        return self._observe(), {}

    def _observe(self):
        shares = np.bincount(self.health, minlength=len(Health)) / self.health.size
        return np.concatenate([shares, np.tanh(self.cases[-3:])], dtype=np.float32)

    def _largest_cluster(self):
        seen, best = set(), 0

        def visit(node):
            nonlocal size
            seen.add(node)
            size += 1
            for other in self.graph[node]:
                if other not in seen and self.health[other] == Health.I:
                    visit(other)

        for node in np.flatnonzero(self.health == Health.I).tolist():
            if node not in seen:
                size = 0
                visit(node)
                best = max(best, size)
        return best

    def step(self, action):
        level, vaccinated = action
        if self.health[vaccinated] == Health.S:
            self.health[vaccinated] = Health.R
        infected = self.health == Health.I
        exposure = np.array([infected[list(self.graph[i])].sum() for i in self.graph])
        chance = 1 - np.power(1 - self.p.beta * self.p.lockdown[level], exposure)
        new = (self.np_random.binomial(1, chance) == 1) & (self.health == Health.S)
        self.health[infected & (self.np_random.random(len(infected)) < self.p.gamma)] = Health.R
        self.health[new] = Health.I
        self.cases.append(int(np.count_nonzero(new)))
        self.day += 1
        overload = stats.norm.cdf(infected.sum(), loc=12, scale=3)
        over = Health.I not in self.health
        return self._observe(), -0.1 * self.cases[-1] - overload - self.p.cost[level], over, self.day >= 60, {"cluster": self._largest_cluster()}
