import gymnasium as gym
import numpy as np

LAYOUT = """
#########
#o..#..o#
#.#...#.#
#...G...#
#.#.#.#.#
#...P...#
#########
"""
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Ghost:
    def __init__(self, start):
        self.start = start
        self.respawn()

    def respawn(self):
        self.pos, self.scared = self.start.copy(), 0

    def move(self, env):
        options = [p for p in self.pos + MOVES if env.grid[tuple(p)] != "#"]
        if env.np_random.random() < 0.3:
            self.pos = options[env.np_random.integers(len(options))]
        else:
            pick = max if self.scared else min
            self.pos = pick(options, key=lambda p: np.abs(p - env.pos).sum())
        self.scared = max(self.scared - 1, 0)


class Task(gym.Env):
    def __init__(self):
        self.template = np.array([list(line) for line in LAYOUT.split()])
        self.action_space = gym.spaces.Discrete(4)
        self.observation_space = gym.spaces.Box(0, 1, (5, *self.template.shape), bool)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.grid = self.template.copy()
        self.pos = np.argwhere(self.grid == "P")[0]
        self.ghosts = [Ghost(p) for p in np.argwhere(self.grid == "G")]
        self.grid[np.isin(self.grid, ["P", "G"])] = " "
        self.lives, self.t = 2, 0
        return self.planes(), {}

    def planes(self):
        obs = np.zeros(self.observation_space.shape, dtype=bool)
        for channel, symbol in enumerate("#.o"):
            obs[channel] = self.grid == symbol
        obs[3][tuple(self.pos)] = True
        for ghost in self.ghosts:
            obs[4, ghost.pos[0], ghost.pos[1]] = not ghost.scared
        return obs

    def step(self, action):
        r, c = target = self.pos + MOVES[action]
        reward = 0
        if self.grid[r, c] != "#":
            self.pos = target
            reward = {".": 1, "o": 2}.get(self.grid[r, c], 0)
            if self.grid[r][c] == "o":
                for ghost in self.ghosts:
                    ghost.scared = 8
            self.grid[r, c] = " "
        for ghost in self.ghosts:
            if not (ghost.pos == self.pos).all():
                ghost.move(self)
            if np.array_equal(ghost.pos, self.pos):
                reward += 5 if ghost.scared else -5
                self.lives -= not ghost.scared
                ghost.respawn()
        self.t += 1
        return self.planes(), reward, self.lives == 0 or "." not in self.grid, self.t >= 120, {"lives": self.lives}
