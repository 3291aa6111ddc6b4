from contextlib import contextmanager, suppress
from operator import attrgetter

import numpy as np
from gymnasium import spaces
from pettingzoo.utils.env import ParallelEnv


class Bidder:
    def __init__(self, name, budget):
        self.name, self.budget, self.bid, self.value, self.won = name, budget, 0.0, 0.0, []


class Task(ParallelEnv):
    metadata = {}

    def __init__(self, n=3):
        self.possible_agents = list(range(n))
        self.observation_spaces = {i: spaces.Box(0, 10, (4,)) for i in self.possible_agents}
        self.action_spaces = {i: spaces.Box(0, 2, (1,)) for i in self.possible_agents}
        self.rng = np.random.RandomState()

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    @contextmanager
    def round_(self):
        yield
        self.round += 1
        for bidder in self.bidders:
            bidder.value = self.rng.beta(2, 2)

    def observe(self):
        average = 0
        with suppress(ZeroDivisionError):
            average = sum(self.prices) / len(self.prices)
        return {b.name: np.float32([b.value, b.budget, average, self.round / 20]) for b in self.bidders}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng.seed(seed)
        self.agents = self.possible_agents[:]
        self.bidders, self.prices, self.round = [Bidder(i, 3.0) for i in self.agents], [], -1
        with self.round_():
            pass
        return self.observe(), {i: {} for i in self.agents}

    def step(self, actions):
        with self.round_():
            for bidder in self.bidders:
                bidder.bid = min(float(actions[bidder.name][0]) * bidder.value, bidder.budget)
            winner, second, *_ = sorted(self.bidders, key=attrgetter("bid", "budget"), reverse=True)
            winner.budget -= second.bid
            winner.won.append(self.round)
            self.prices.append(second.bid)
            rewards = {b.name: (b.value - second.bid if b is winner else 0) for b in self.bidders}
        over = self.round == 20
        dones, infos = dict.fromkeys(self.agents, over), {b.name: {"wins": len(b.won)} for b in self.bidders}
        if over:
            self.agents.clear()
        return self.observe(), rewards, dones, {a: False for a in dones}, infos
