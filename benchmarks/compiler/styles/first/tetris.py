import copy

import gymnasium as gym
import numpy as np

SHAPES = {"T": [[1, 1, 1], [0, 1, 0]], "O": [[1, 1], [1, 1]], "I": [[1, 1, 1, 1]], "S": [[0, 1, 1], [1, 1, 0]], "L": [[1, 0, 0], [1, 1, 1]]}
W, H = 6, 12


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(4 * W)
        self.observation_space = gym.spaces.Box(0, W * H, (W + 2 + len(SHAPES),))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.grid = [[0] * W for _ in range(H)]
        self.bag = []
        self.next_piece()
        return self.features(), {"action_mask": self.mask()}

    def next_piece(self):
        if not self.bag:
            self.bag = list(self.np_random.permutation(list(SHAPES)))
        self.name = self.bag.pop(0)

    def rotations(self):
        piece = copy.deepcopy(SHAPES[self.name])
        for _ in range(4):
            yield piece
            piece = [list(row) for row in zip(*piece[::-1])]

    def mask(self):
        return np.array([x + len(piece[0]) <= W for piece in self.rotations() for x in range(W)], dtype=np.int8)

    def collides(self, piece, x, y):
        return any(cell and (y + r >= H or self.grid[y + r][x + c]) for r, row in enumerate(piece) for c, cell in enumerate(row))

    def features(self):
        columns = list(zip(*self.grid))
        heights = [H - next((y for y, cell in enumerate(column) if cell), H) for column in columns]
        holes = sum(column[H - h :].count(0) for column, h in zip(columns, heights))
        return np.array(heights + [holes, np.abs(np.ediff1d(heights)).sum()] + [n == self.name for n in SHAPES], dtype=np.float32)

    def step(self, action):
        turns, x = divmod(action, W)
        piece = list(self.rotations())[turns]
        for y in range(H + 1):
            if self.collides(piece, x, y):
                break
        else:
            raise RuntimeError("fell through the floor")
        if y == 0:
            return self.features(), -2.0, True, False, {"action_mask": self.mask()}
        for r, row in enumerate(piece, start=y - 1):
            self.grid[r][x : x + len(row)] = [a | b for a, b in zip(self.grid[r][x:], row)]
        kept = [row for row in self.grid if not all(row)]
        lines = H - len(kept)
        self.grid[:] = [[0 for _ in range(W)] for _ in range(lines)] + kept
        self.next_piece()
        return self.features(), 0.1 + lines**2, False, False, {"action_mask": self.mask(), "lines": lines}
