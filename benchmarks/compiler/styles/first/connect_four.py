import gymnasium as gym
import numpy as np


class Task(gym.Env):
    ROWS, COLUMNS = 6, 7

    def __init__(self):
        self.action_space = gym.spaces.Discrete(self.COLUMNS)
        self.observation_space = gym.spaces.Box(0, 1, (self.ROWS, self.COLUMNS, 2), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((self.ROWS, self.COLUMNS), np.int8)
        self.player = 1
        return self.observe(), {}

    def current_player(self):
        return 0 if self.player == 1 else 1

    def action_masks(self):
        return self.board[0] == 0

    def save_state(self):
        return self.board.copy(), self.player

    def load_state(self, state):
        self.board, self.player = state[0].copy(), state[1]

    def observe(self):
        return np.dstack([self.board == self.player, self.board == -self.player]).astype(np.float32)

    def has_won(self):
        own = self.board == self.player
        for r in range(self.ROWS - 3):
            for c in range(self.COLUMNS - 3):
                block = own[r : r + 4, c : c + 4]
                if block.all(axis=0).any() or block.all(axis=1).any():
                    return True
                if block.diagonal().all() or np.diag(np.fliplr(block)).all():
                    return True
        return False

    def step(self, action):
        row = np.where(self.board[:, action] == 0)[0][-1]
        self.board[row, action] = self.player
        won = self.has_won()
        self.player *= -1
        return self.observe(), float(won), won or not self.action_masks().any(), False, {}
