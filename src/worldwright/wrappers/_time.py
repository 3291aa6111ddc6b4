"""Wrappers that change how steps are counted."""

import math
from collections.abc import Collection

import jax
import jax.numpy as jnp

from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.hooks import GOAL_HOOKS, hook
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.wrappers._base import StatefulWrapper, WrapperState, stepped


class TimeLimit(StatefulWrapper):
    """Cuts an episode off after `max_steps`. A shorter limit of the inner environment still holds."""

    def __init__(self, env: Env, max_steps: int) -> None:
        super().__init__(env)
        limit = whole_number(max_steps, "max_steps", 1, 2**31 - 1)
        self.max_steps = min(limit, env.max_steps or limit)

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        after, reward = stepped(self.env, state, action)
        return after._replace(done=after.done | jnp.greater_equal(after.step_count, self.max_steps or 0)), reward


class ActionRepeat(StatefulWrapper):
    """Takes each action `n` times, or until the episode ends, and adds up the rewards.

    The inner `info` hook is given the worlds before and after all `n`.
    """

    def __init__(self, env: Env, n: int) -> None:
        super().__init__(env)
        if hook(env, "current_player"):
            raise UsageError("ActionRepeat cannot wrap a game with turns: the repeat would be the other player's move.")
        self.n = whole_number(n, "The number of repeats", 1, 10_000)
        self.max_steps = env.max_steps and math.ceil(env.max_steps / self.n)
        self.render_fps = max(1, env.render_fps // self.n)

    @property
    def _cannot_follow(self) -> Collection[str]:
        return ("transition", "reward", *GOAL_HOOKS) if self.n > 1 else ()  # they describe one inner step

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        def once(state: WrapperState, _: None) -> tuple[WrapperState, PyTree]:
            after, reward = stepped(self.env, state, action)
            return select(state.done, (state, jax.tree.map(jnp.zeros_like, reward)), (after, reward))

        state, rewards = jax.lax.scan(once, state, length=self.n)
        return state, jax.tree.map(lambda each: each.sum(axis=0), rewards)
