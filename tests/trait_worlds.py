"""Environments written to the traits, with no base class unless a test is about one."""

from typing import NamedTuple

import numpy as np


class Cell(NamedTuple):
    x: int
    y: int


class Grid:
    """Corner to corner. Its reset takes no seed, and its step takes a verbose flag."""

    size, limit = 5, 60

    def reset(self):
        self.cell, self.steps = Cell(0, 0), 0
        return self.cell

    def step(self, action, verbose=False):
        self.cell = Cell(*(min(self.size - 1, max(0, a + b)) for a, b in zip(self.cell, action, strict=True)))
        self.steps += 1
        arrived = self.was_terminated()
        return self.cell, 10.0 if arrived else -1.0, arrived or self.steps >= self.limit

    def get_state(self):
        return self.cell

    def was_terminated(self):
        return self.cell == (self.size - 1, self.size - 1)

    def close(self):
        pass

    def num_states(self):
        return self.size**2

    def state_to_index(self, state):
        return state.y * self.size + state.x

    def num_actions(self):
        return 4

    def action_from_index(self, index):
        return [(0, -1), (0, 1), (-1, 0), (1, 0)][index]


class BothWays(Grid):
    """The grid, which can also be seen as a vector."""

    def obs_dim(self):
        return 2

    def get_obs(self):
        return [float(v) for v in self.cell]

    def reset_obs(self):
        self.reset()
        return self.get_obs()

    def step_obs(self, index):
        _, reward, done = self.step(self.action_from_index(index))
        return self.get_obs(), reward, done


class Slider:
    """Slide to the origin. It has a bound for each dimension."""

    speed = 0.1

    def __init__(self):
        self.rng = np.random.default_rng()

    def reset(self, seed=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.position, self.steps = self.rng.uniform(-1, 1, 2), 0
        return self.get_state()

    def step(self, action):
        self.position = self.position + self.speed * np.asarray(action)
        self.steps += 1
        return self.get_state(), -np.abs(self.position).sum(), self.was_terminated() or self.steps >= 20

    def get_state(self):
        return tuple(self.position)

    def was_terminated(self):
        return np.abs(self.position).max() > 2

    def close(self):
        pass

    def obs_dim(self):
        return 2

    def get_obs(self):
        return self.position

    def reset_obs(self):
        return np.array(self.reset())

    def action_dim(self):
        return 2

    def action_low(self):
        return -1.0

    def action_high(self):
        return [1.0, 2.0]

    def step_continuous_vec(self, action):
        _, reward, done = self.step(action)
        return self.get_obs(), reward, done


class Nim:
    """Two players take one to three sticks; whoever takes the last wins."""

    def reset(self):
        self.sticks, self.player = 10, 0
        return self.get_state()

    def step(self, action):
        self.sticks, self.player = self.sticks - action, 1 - self.player
        return self.get_state(), float(self.sticks == 0), self.sticks == 0

    def get_state(self):
        return self.sticks, self.player

    def was_terminated(self):
        return self.sticks == 0

    def close(self):
        pass

    def obs_dim(self):
        return 1

    def get_obs(self):
        return [self.sticks]

    def reset_obs(self):
        return [self.reset()[0]]

    def num_actions(self):
        return 3

    def action_from_index(self, index):
        return index + 1

    def step_obs(self, index):
        _, reward, done = self.step(index + 1)
        return self.get_obs(), reward, done

    def current_player(self):
        return self.player

    def legal_action_mask(self):
        return np.arange(1, 4) <= self.sticks

    def game_result(self):
        return 0 if self.sticks else 2 - self.player

    def save_state(self):
        return self.get_state()

    def load_state(self, snapshot):
        self.sticks, self.player = snapshot
