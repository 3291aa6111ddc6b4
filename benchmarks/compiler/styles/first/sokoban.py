import textwrap
from typing import NamedTuple

import gymnasium as gym
import numpy as np

LEVELS = [
    """
    #######
    #.  $ #
    # $ @ #
    #   . #
    #######""",
    """
    #######
    #  .. #
    # $$  #
    #@    #
    #######""",
]


class Point(NamedTuple):
    row: int
    col: int

    def __add__(self, other):
        return Point(self.row + other[0], self.col + other[1])

    def distance(self, other):
        return sum(abs(a - b) for a, b in zip(self, other))


class Task(gym.Env):
    MOVES = dict(enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)]))
    COLOURS = {"wall": (90, 90, 90), "goal": (255, 0, 0), "box": (200, 150, 0), "player": (0, 255, 0)}

    def __init__(self):
        self.action_space = gym.spaces.Discrete(len(self.MOVES))
        self.observation_space = gym.spaces.Box(0, 255, (10, 14, 3), np.uint8)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        lines = textwrap.dedent(LEVELS[self.np_random.integers(len(LEVELS))]).strip().splitlines()
        find = lambda symbol: {Point(r, c) for r, line in enumerate(lines) for c, ch in enumerate(line) if ch == symbol}
        self.walls, self.goals, self.boxes = frozenset(find("#")), find("."), find("$")
        (self.player,) = find("@")
        self.visited, self.t = set(), 0
        return self.draw(), {}

    def draw(self):
        image = np.zeros((5, 7, 3), dtype=np.uint8)
        for name, cells in [("wall", self.walls), ("goal", self.goals), ("box", self.boxes), ("player", [self.player])]:
            for cell in cells:
                image[cell] = self.COLOURS[name]
        return np.kron(image, np.ones((2, 2, 1), dtype=np.uint8))

    def potential(self):
        return -sum(min(box.distance(goal) for goal in self.goals) for box in self.boxes)

    def step(self, action):
        move, before = self.MOVES[int(action)], self.potential()
        if (ahead := self.player + move) not in self.walls:
            if ahead not in self.boxes:
                self.player = ahead
            elif ahead + move not in self.walls | self.boxes:
                self.boxes = (self.boxes - {ahead}) | {ahead + move}
                self.player = ahead
        key = (self.player, frozenset(self.boxes))
        novel = key not in self.visited
        self.visited.add(key)
        self.t += 1
        solved = self.boxes <= self.goals
        return self.draw(), 10 * solved + 0.1 * (self.potential() - before) + 0.01 * novel, solved, self.t >= 60, {"is_success": solved}
