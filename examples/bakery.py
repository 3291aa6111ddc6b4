"""An ordinary Gymnasium class, and a rule to beat.

Try: worldwright train examples/bakery.py --baseline examples/bakery.py:order_up_to
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Bakery(gymnasium.Env):
    """Each evening, order loaves for the morning. A loaf costs 1, sells for 3, and keeps for two days."""

    observation_space = spaces.Box(0, np.inf, (3,))
    action_space = spaces.Box(0, 80, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.left, self.trend = 0, 0, 1.0
        return self.observe(), {}

    def step(self, action):
        fresh = round(float(action[0]))
        demand = self.np_random.poisson(self.trend * (45 if self.day % 7 >= 5 else 20))
        sold = min(demand, self.left + fresh)
        self.left = min(fresh, self.left + fresh - sold)  # yesterday's sell first, or go stale
        self.trend = float(np.clip(self.trend + self.np_random.normal(0, 0.1), 0.5, 1.5))
        self.day += 1
        return self.observe(), 3.0 * sold - fresh, False, self.day == 56, {"missed": demand - sold}

    def observe(self):
        return np.array([self.left, self.trend, self.day % 7], np.float32)


def order_up_to(obs):
    """The usual rule: fill the shelf to a level, which is higher at weekends. A search found these two."""
    left, _, weekday = obs
    return np.array([max(0, (63 if weekday >= 5 else 32) - left)], np.float32)
