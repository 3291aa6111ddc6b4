import enum
import random

import gymnasium as gym
import numpy as np


class Status(enum.Flag):
    NONE = 0
    POISONED = enum.auto()
    SHIELDED = enum.auto()


class Direction(enum.Enum):
    UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)

    def apply(self, x, y):
        dx, dy = self.value
        return x + dx, y + dy


class Entity:
    glyph, registry = "?", {}

    def __init_subclass__(cls):
        Entity.registry[cls.glyph] = cls

    def __init__(self, x, y, **stats):
        self.x, self.y, self.alive = x, y, True
        for name, value in stats.items():
            setattr(self, name, value)

    def touch(self, hero):
        raise NotImplementedError


class Potion(Entity):
    glyph = "!"

    def touch(self, hero):
        hero.hp = min(10, hero.hp + 3)
        hero.status = hero.status & ~Status.POISONED | Status.SHIELDED
        self.alive = False
        return 0.5


class Snake(Entity):
    glyph = "s"

    def touch(self, hero):
        if Status.SHIELDED not in hero.status:
            hero.hp -= random.randint(1, 2)
            hero.status |= Status.POISONED
        self.alive = False
        return 1


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(len(Direction))
        self.observation_space = gym.spaces.Box(0, 127, (6, 6), np.uint8)

    def reset(self, seed=None, options=None):
        random.seed(seed) if seed is not None else None
        first, *others = random.sample([(x, y) for x in range(6) for y in range(6)], 8)
        self.hero = Entity(*first, hp=10, status=Status.NONE)
        self.entities = [Entity.registry[random.choice("!ss")](*place) for place in others]
        self.turn = 0
        return self.view(), {}

    def view(self):
        rows = [["."] * 6 for _ in range(6)]
        for entity in self.entities + [self.hero]:
            rows[entity.y][entity.x] = entity.glyph
        return np.array([bytearray("".join(row), "ascii") for row in rows], np.uint8)

    def step(self, action):
        hero = self.hero
        hero.x, hero.y = (v % 6 for v in list(Direction)[action].apply(hero.x, hero.y))
        reward = sum(e.touch(hero) for e in self.entities if (e.x, e.y) == (hero.x, hero.y))
        self.entities = [e for e in self.entities if e.alive]
        self.turn += 1
        if hero.status & Status.POISONED and self.turn % 5 == 0:
            hero.hp -= 1
        return self.view(), reward, hero.hp <= 0 or not any(isinstance(e, Snake) for e in self.entities), self.turn == 80, vars(hero).copy()
