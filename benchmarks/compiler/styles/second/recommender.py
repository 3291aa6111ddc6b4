import gymnasium as gym
import numpy as np


class User:
    count = 0

    def __init__(self, rng, topics):
        self.interest = rng.dirichlet(np.ones(topics))
        self.budget = 20.0
        self.seen = np.zeros(0, dtype=int)

    def choose(self, slate, rng):
        logits = np.append(4 * slate @ self.interest, 1.0)
        p = np.exp(logits - np.logaddexp.reduce(logits))
        return rng.multinomial(1, p).argmax()


class Task(gym.Env):
    def __init__(self, items=30, topics=5, slate=3):
        self.items = np.random.default_rng(1).dirichlet([0.3] * topics, items)
        self.slate, self.topics = slate, topics
        self.action_space = gym.spaces.Box(-1, 1, (topics,))
        self.observation_space = gym.spaces.Box(0, 1, (topics + 1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.user = User(self.np_random, self.topics)
        return self._obs(), {}

    def _obs(self):
        recent = self.items[self.user.seen[-5:]]
        profile = recent.mean(axis=0) if len(recent) else np.zeros(self.topics)
        return np.hstack([profile, max(self.user.budget, 0) / 20]).astype(np.float32)

    def step(self, action):
        scores = np.where(np.isin(np.arange(len(self.items)), self.user.seen), -np.inf, self.items.dot(action))
        top = np.argpartition(-scores, self.slate)[: self.slate]
        choice = self.user.choose(self.items[top], self.np_random)
        clicked = choice < self.slate
        if clicked:
            self.user.seen = np.append(self.user.seen, top[choice])
            self.user.interest = 0.9 * self.user.interest + 0.1 * self.items[top[choice]]
        self.user.budget -= 1 if clicked else 2
        similarity = np.corrcoef(self.items[top])[np.triu_indices(self.slate, k=1)].mean()
        return self._obs(), clicked * 1.0, self.user.budget <= 0, False, {"diversity": 1 - similarity}
