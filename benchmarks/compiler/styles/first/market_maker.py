import bisect
from dataclasses import dataclass
from typing import Dict, List, Optional

import gymnasium as gym
import numpy as np


@dataclass(slots=True)
class Order:
    price: int
    size: int
    owner: Optional[str] = None


class Side:
    def __init__(self, sign):
        self.sign = sign
        self.orders: List[Order] = []

    def __len__(self):
        return len(self.orders)

    def __iter__(self):
        return iter(self.orders)

    def __getitem__(self, i):
        return self.orders[i]

    def add(self, order):
        bisect.insort(self.orders, order, key=lambda o: -self.sign * o.price)

    def cancel(self, predicate):
        self.orders = [o for o in self.orders if not predicate(o)]

    def take(self, size):
        while size > 0 and self:
            best = self[0]
            traded = min(size, best.size)
            best.size -= traded
            size -= traded
            if not best.size:
                self.orders.pop(0)
            yield best, traded


class RunningStat:
    def __init__(self, shape):
        self.n, self.mean, self.m2 = 0, np.zeros(shape), np.zeros(shape)

    def push(self, x):
        self.n += 1
        delta = x - self.mean
        self.mean[...] += delta / self.n
        np.add(self.m2, delta * (x - self.mean), out=self.m2)
        return np.divide(x - self.mean, np.sqrt(self.m2 / self.n), out=np.zeros_like(self.mean), where=self.m2 > 0)


class Task(gym.Env):
    def __init__(self, verbose=False):
        self.verbose = verbose
        self.action_space = gym.spaces.Dict({"bid": gym.spaces.Discrete(4), "ask": gym.spaces.Discrete(4)})
        self.observation_space = gym.spaces.Box(-10, 10, (5,))
        self.episode = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.book: Dict[str, Side] = {"bid": Side(+1), "ask": Side(-1)}
        self.mid, self.cash, self.inventory, self.t, self.stat = 1000.0, 0.0, 0, 0, RunningStat(5)
        if hasattr(self, "wealth"):
            del self.wealth
        return self._obs(), {}

    def _obs(self):
        depth = [sum(o.size for o in side) for side in self.book.values()]
        best = [side[0].price - self.mid if len(side) else 0 for side in self.book.values()]
        return self.stat.push(np.array(depth + best + [self.inventory])).clip(-10, 10).astype(np.float32)

    def step(self, action):
        rng = self.np_random
        for name, side in self.book.items():
            side.cancel(lambda o: o.owner == "me" or rng.random() < 0.15)
            side.add(Order(round(self.mid) - side.sign * (1 + int(action[name])), 2, owner="me"))
            for _ in range(rng.poisson(2)):
                side.add(Order(int(self.mid - side.sign * rng.geometric(0.4)), int(rng.integers(1, 4))))
            for order, traded in side.take(rng.poisson(2.5)):
                if order.owner is not None:
                    self.inventory += side.sign * traded
                    self.cash -= side.sign * traded * order.price
                    if self.verbose:
                        print(f"filled {traded} at {order.price}")
        self.mid += rng.standard_t(4) * 0.5
        wealth = self.cash + self.inventory * self.mid
        reward, self.wealth = wealth - getattr(self, "wealth", 0.0) - 0.01 * self.inventory**2, wealth
        self.t += 1
        return self._obs(), reward, abs(self.inventory) > 30, self.t >= 150, {"inventory": self.inventory}
