import functools
from copy import copy

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv


class Task(ParallelEnv):
    metadata = {"name": "predators_v0"}

    def __init__(self, size=9, view=2):
        self.size, self.view = size, view
        self.possible_agents = [f"wolf_{i}" for i in range(2)] + ["sheep_" + str(i) for i in range(3)]
        self.rng, _ = seeding.np_random(None)

    @functools.lru_cache(maxsize=None)
    def observation_space(self, agent):
        return Box(0, 5, (2, 2 * self.view + 1, 2 * self.view + 1), np.float32)

    @functools.lru_cache(maxsize=None)
    def action_space(self, agent):
        return Discrete(5)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng, _ = seeding.np_random(seed)
        self.agents = copy(self.possible_agents)
        cells = self.rng.permutation(self.size**2)[: len(self.agents)]
        self.pos = dict(zip(self.agents, np.column_stack(np.unravel_index(cells, (self.size, self.size)))))
        self.timestep = 0
        return self._observe(), {a: {} for a in self.agents}

    def _observe(self):
        grid = np.zeros((2, self.size, self.size), np.float32)
        for agent in self.agents:
            grid[(int(agent.startswith("wolf")), *self.pos[agent])] += 1
        v = self.view
        padded = np.pad(grid, ((0, 0), (v, v), (v, v)), mode="wrap")
        return {a: padded[:, x : x + 2 * v + 1, y : y + 2 * v + 1] for a, (x, y) in self.pos.items() if a in self.agents}

    def step(self, actions):
        steps = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        for agent, action in actions.items():
            self.pos[agent] = np.mod(self.pos[agent] + steps[action], self.size)
        rewards, terminations = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, False)
        wolves = [a for a in self.agents if a.split("_")[0] == "wolf"]
        for sheep in (a for a in self.agents if "sheep" in a):
            hunters = [w for w in wolves if np.abs(self.pos[w] - self.pos[sheep]).sum() <= 1]
            rewards[sheep], terminations[sheep] = (-1, True) if hunters else (0.01, False)
            for wolf in hunters:
                rewards[wolf] += 1 / len(hunters)
        self.timestep += 1
        if all(done for a, done in terminations.items() if a not in wolves):
            terminations = {a: True for a in self.agents}
        truncations = {a: self.timestep >= 50 for a in self.agents}
        observations, infos = self._observe(), {a: {} for a in self.agents}
        self.agents = [a for a in self.agents if not (terminations[a] or truncations[a])]
        return observations, rewards, terminations, truncations, infos
