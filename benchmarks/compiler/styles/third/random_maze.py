from collections import deque

import gymnasium as gym
import numpy as np

DELTAS = {"N": (-1, 0), "S": (1, 0), "E": (0, 1), "W": (0, -1)}
OPPOSITE = {"N": "S", "S": "N", "E": "W", "W": "E"}


class Cell:
    def __init__(self, r, c):
        self.r, self.c = r, c
        self.walls = {d: True for d in DELTAS}


class Maze:
    def __init__(self, n, rng):
        self.n = n
        self.cells = {(r, c): Cell(r, c) for r in range(n) for c in range(n)}
        stack, visited = [self.cells[0, 0]], {(0, 0)}
        while stack:
            options = [(d, cell) for d, cell in self.neighbours(stack[-1]) if (cell.r, cell.c) not in visited]
            if not options:
                stack.pop()
                continue
            d, chosen = options[rng.integers(len(options))]
            stack[-1].walls[d] = chosen.walls[OPPOSITE[d]] = False
            visited.add((chosen.r, chosen.c))
            stack.append(chosen)

    def neighbours(self, cell):
        for d, (dr, dc) in DELTAS.items():
            if (other := self.cells.get((cell.r + dr, cell.c + dc))) is not None:
                yield d, other

    def distances(self, goal):
        found, frontier = {goal: 0}, deque([goal])
        while frontier:
            cell = frontier.popleft()
            for d, other in self.neighbours(cell):
                if not cell.walls[d] and other not in found:
                    found[other] = found[cell] + 1
                    frontier.append(other)
        return found


class Task(gym.Env):
    def __init__(self, n=5):
        self.n = n
        self.action_space = gym.spaces.Discrete(4)
        self.observation_space = gym.spaces.Box(0, 1, (6,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.maze = Maze(self.n, self.np_random)
        self.here, self.goal = self.maze.cells[0, 0], self.maze.cells[self.n - 1, self.n - 1]
        self.distance, self.steps = self.maze.distances(self.goal), 0
        return self._obs(), {"shortest": self.distance[self.here]}

    def _obs(self):
        return np.array([self.here.r / self.n, self.here.c / self.n] + list(self.here.walls.values()), np.float32)

    def step(self, action):
        before, direction = self.here, "NSEW"[action]
        if not self.here.walls[direction]:
            self.here = dict(self.maze.neighbours(self.here))[direction]
        self.steps += 1
        return self._obs(), 0.1 * (self.distance[before] - self.distance[self.here]) - 0.01, self.here is self.goal, self.steps >= 100, {}
