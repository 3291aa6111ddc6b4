from collections import Counter, OrderedDict, deque

import gymnasium as gym
import numpy as np


class Task(gym.Env):
    def __init__(self, slots=8, pages=60, alpha=0.9):
        self.slots, self.pages = slots, pages
        weights = 1 / np.arange(1, pages + 1) ** alpha
        self.popularity = weights / weights.sum()
        self.action_space = gym.spaces.Discrete(slots)
        self.observation_space = gym.spaces.Box(0, 1, (slots, 3))

    def _until_miss(self):
        hits = 0
        while self.cursor < len(self.trace):
            page = f"page-{self.trace[self.cursor]:03d}"
            self.cursor += 1
            if len(self.window) == self.window.maxlen:
                self.recent.subtract([self.window[0]])
            self.window.append(page)
            self.recent[page] += 1
            if page in self.cache:
                self.cache.move_to_end(page)
                self.cache[page]["hits"] += 1
                self.cache[page]["last"] = self.cursor
                hits += 1
            elif len(self.cache) < self.slots:
                self.cache[page] = {"hits": 0, "last": self.cursor}
            else:
                self.pending = page
                return hits, False
        return hits, True

    def _obs(self):
        features = [(self.recent[p] / 50, np.tanh(e["hits"] / 5), min(1.0, (self.cursor - e["last"]) / 50)) for p, e in self.cache.items()]
        return np.asarray(features, dtype=np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.trace = self.np_random.permutation(self.pages)[self.np_random.choice(self.pages, 300, p=self.popularity)]
        self.cache, self.window, self.recent, self.cursor = OrderedDict(), deque(maxlen=50), Counter(), 0
        self._until_miss()
        return self._obs(), {}

    def step(self, action):
        del self.cache[list(self.cache)[action]]
        self.cache[self.pending] = dict(hits=0, last=self.cursor)
        hits, done = self._until_miss()
        return self._obs(), hits, done, False, {}
