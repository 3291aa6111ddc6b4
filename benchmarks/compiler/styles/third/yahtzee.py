import random
from collections import Counter
from enum import IntEnum

import gymnasium as gym
import numpy as np


class Category(IntEnum):
    ONES, TWOS, THREES, FOURS, FIVES, SIXES, THREE_KIND, FULL_HOUSE, STRAIGHT, CHANCE = range(10)


SCORERS = {
    Category.THREE_KIND: lambda dice: sum(dice) if max(Counter(dice).values()) >= 3 else 0,
    Category.FULL_HOUSE: lambda dice: 25 * (sorted(Counter(dice).values()) == [2, 3]),
    Category.STRAIGHT: lambda dice: 30 if any(set(run).issubset(dice) for run in ([1, 2, 3, 4], [2, 3, 4, 5], [3, 4, 5, 6])) else 0,
    Category.CHANCE: sum,
}


def score(category, dice):
    if category <= Category.SIXES:
        return dice.count(category + 1) * (category + 1)
    return SCORERS[category](dice)


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(32 + len(Category))
        self.observation_space = gym.spaces.MultiDiscrete([7] * 5 + [3] + [2] * len(Category))
        self._random = random.Random()

    def roll(self, keep=(False,) * 5):
        self.dice = sorted(die if kept else self._random.randint(1, 6) for die, kept in zip(self.dice, keep))

    def valid_actions(self):
        return list(range(32 if self.rolls else 0)) + [32 + c for c in Category if self.card[c] is None]

    def action_masks(self):
        return np.isin(np.arange(self.action_space.n), self.valid_actions())

    def _obs(self):
        return np.array(self.dice + [self.rolls] + [int(v is not None) for v in self.card.values()])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self._random.seed(seed)
        self.card, self.dice, self.rolls = {c: None for c in Category}, [0] * 5, 2
        self.roll()
        return self._obs(), {}

    def step(self, action):
        if action not in self.valid_actions():
            raise ValueError(f"Illegal action {action}")
        reward = 0
        if action < 32:
            self.roll([bool(action >> i & 1) for i in range(5)])
            self.rolls -= 1
        else:
            category = Category(action - 32)
            reward = self.card[category] = score(category, self.dice)
            self.rolls = 2
            self.roll()
        done = None not in self.card.values()
        return self._obs(), reward, done, False, {"score": sum(filter(None, self.card.values()))}
