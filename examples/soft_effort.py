"""A built-in soft-robot task with another reward: walking, less a cost for effort.

worldwright train examples/soft_effort.py --env-args '{"effort_cost": 0.02}'
"""

import jax.numpy as jnp

from worldwright.envs import soft


class ThriftyWalker(soft.WalkerV0):
    def __init__(self, effort_cost: float = 0.01, **options) -> None:
        super().__init__(**options)
        self.effort_cost = effort_cost

    def step(self, state, action):
        obs, next_state, reward, done = super().step(state, action)
        effort = jnp.mean((jnp.clip(action, 0.6, 1.6) - 1) ** 2)
        # Steps after the end must still earn nothing.
        return obs, next_state, reward - jnp.where(state.done, 0, self.effort_cost * effort), done
