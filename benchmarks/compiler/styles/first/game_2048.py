import itertools

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class IllegalMove(Exception):
    pass


class Task(gym.Env):
    def __init__(self, size=4):
        self.size = size
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(0, 1, (16, size, size), dtype=np.int8)
        self.illegal = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((self.size, self.size), dtype=int)
        self.score = self.illegal = 0
        self.add_tile()
        self.add_tile()
        return self.stack(), {}

    def add_tile(self):
        empties = np.argwhere(self.board == 0)
        x, y = empties[self.np_random.choice(len(empties))]
        self.board[x, y] = self.np_random.choice([2, 4], p=[0.9, 0.1])

    def stack(self):
        powers = 2 ** (np.arange(16, dtype=int) + 1)
        layered = np.repeat(self.board[:, :, np.newaxis], 16, axis=-1)
        return np.transpose(np.where(layered == powers, 1, 0), (2, 0, 1)).astype(np.int8)

    @staticmethod
    def combine(row):
        tiles, merged, score = [t for t in row if t != 0], [], 0
        for value, group in itertools.groupby(tiles):
            pairs, odd = divmod(len(list(group)), 2)
            merged += [value * 2] * pairs + [value] * odd
            score += value * 2 * pairs
        return np.pad(np.array(merged, dtype=int), (0, len(row) - len(merged))), score

    def move(self, direction, trial=False):
        rotated = np.rot90(self.board, k=direction)
        rows, scores = zip(*(self.combine(row) for row in rotated))
        result = np.rot90(np.vstack(rows), k=-direction)
        if np.array_equal(result, self.board):
            raise IllegalMove
        if not trial:
            self.board = result.copy()
        return sum(scores)

    def is_end(self):
        if (self.board == 0).any():
            return False
        for direction in range(4):
            try:
                self.move(direction, trial=True)
                return False
            except IllegalMove:
                continue
        return True

    def step(self, action):
        info = {"illegal_move": False}
        try:
            reward = float(self.move(action))
            self.score += reward
            self.add_tile()
            done = self.is_end()
        except IllegalMove:
            info["illegal_move"] = True
            self.illegal += 1
            reward, done = -1.0, self.illegal > 20
        info["highest"] = np.max(self.board)
        return self.stack(), reward, done, False, info
