"""Staff a call centre hour by hour. Its queue is simulated call by call, in plain Python, by a kernel.

Try: worldwright train examples/call_centre.py
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import worldwright as ww

MOST_STAFF = 12
LINES = 30


@ww.kernel
def simulate_hour(waiting, staff, calls_per_hour, calls_per_clerk, rng):
    """Gives the callers still waiting, those served, those turned away, and the hours spent on hold."""
    served = turned_away = 0
    clock = on_hold = 0.0
    while True:
        busy = min(waiting, staff)
        rate = calls_per_hour + busy * calls_per_clerk
        gap = rng.exponential(1 / rate)
        on_hold += (waiting - busy) * min(gap, 1 - clock)
        clock += gap
        if clock >= 1:
            return waiting, served, turned_away, on_hold
        if rng.random() * rate >= calls_per_hour:
            waiting -= 1
            served += 1
        elif waiting < LINES:
            waiting += 1
        else:
            turned_away += 1


class Day(NamedTuple):
    demand: jax.Array  # calls expected in the coming hour
    waiting: jax.Array
    served: jax.Array  # this and the next two are the last hour's, kept for the reward
    turned_away: jax.Array
    on_hold: jax.Array


class CallCentre(ww.Env):
    observation_space = spaces.Box(0.0, np.inf, (2,))
    action_space = spaces.Discrete(MOST_STAFF, start=1)
    max_steps = 24

    def __init__(self, wage: float = 12.0, calls_per_clerk: float = 20.0):
        self.wage = wage
        self.calls_per_clerk = calls_per_clerk

    def initial(self, key):
        return Day(jax.random.uniform(key, minval=20.0, maxval=200.0), 0, 0, 0, 0.0)

    def transition(self, world, action, key):
        calls_key, demand_key = jax.random.split(key)
        hour = simulate_hour(world.waiting, action, world.demand, self.calls_per_clerk, calls_key)
        demand = world.demand + 30 * jax.random.normal(demand_key)
        return Day(jnp.clip(demand, 20.0, 200.0), *hour)

    def observe(self, world):
        return jnp.array([world.demand, world.waiting])

    def reward(self, world, action, next_world):
        return next_world.served - next_world.turned_away - 3 * next_world.on_hold - self.wage * action

    def info(self, world, action, next_world):
        return {"staff": action, "turned_away": next_world.turned_away}
