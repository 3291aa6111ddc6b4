import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

EDGES = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 4), (3, 5), (4, 5), (1, 4)]


@dataclass(order=True)
class Flow:
    ends: int
    links: list = field(compare=False)
    size: float = field(compare=False)


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(3, start=1)
        self.observation_space = gym.spaces.Box(0, 10, (len(EDGES) + 13,))
        self.neighbours = defaultdict(list)
        for a, b in EDGES:
            self.neighbours[a].append(b)
            self.neighbours[b].append(a)

    def shortest(self, source, target, weight):
        distance, previous, queue = {source: 0}, {}, [(0, source)]
        while queue:
            d, node = heapq.heappop(queue)
            if node == target:
                break
            for other in self.neighbours[node]:
                link = tuple(sorted((node, other)))
                if (through := d + weight(link)) < distance.get(other, math.inf):
                    distance[other], previous[other] = through, (node, link)
                    heapq.heappush(queue, (through, other))
        path = []
        while target in previous:
            target, link = previous[target]
            path.insert(0, link)
        return path

    def request(self):
        self.source, self.target = self.np_random.choice(6, 2, replace=False).tolist()
        self.size = float(self.np_random.choice((0.1, 0.2, 0.4)))
        ends = np.zeros((2, 6))
        np.put_along_axis(ends, np.array([[self.source], [self.target]]), 1, axis=1)
        return np.concatenate([[*self.load.values()], ends.flat, [self.size]]).clip(0).astype(np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.load, self.flows, self.t = {edge: 0.0 for edge in EDGES}, [], 0
        return self.request(), {}

    def step(self, action):
        weights = {1: lambda link: 1, 2: lambda link: 0.1 + self.load[link], 3: lambda link: 1 / max(1e-3, 1 - self.load[link])}
        links = self.shortest(self.source, self.target, weights[action])
        accepted = max(self.load[link] for link in links) + self.size <= 1
        if accepted:
            heapq.heappush(self.flows, Flow(self.t + math.ceil(self.np_random.exponential(12)), links, self.size))
            for link in links:
                self.load[link] += self.size
        self.t += 1
        while self.flows and self.flows[0].ends <= self.t:
            flow = heapq.heappop(self.flows)
            for link in flow.links:
                self.load[link] -= flow.size
        reward = self.size if accepted else -1
        return self.request(), reward, False, self.t > 99, {"blocked": not accepted}
