"""An environment that is its transition table."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.values import real_number

Cell = tuple[int, int]  # row from the top, column from the left
UP, RIGHT, DOWN, LEFT = (-1, 0), (0, 1), (1, 0), (0, -1)
MAX_CELLS = 2**16


class Outcome(NamedTuple):
    """One thing that an action may lead to."""

    probability: float
    state: int
    reward: float
    terminal: bool


class TableWorld(NamedTuple):
    state: jax.Array  # int32[]
    reward: jax.Array  # of the step that led here
    terminal: jax.Array


class TableEnv(Env):
    """`probabilities`, `next_states`, `rewards` and `terminals` are [states, actions, outcomes]."""

    render_fps = 4

    def _tabulate(
        self, states: int, actions: int, starts: list[int], rule: Callable[[int, int], list[Outcome]]
    ) -> None:
        self.observation_space, self.action_space = spaces.Discrete(states), spaces.Discrete(actions)
        listed = [rule(state, action) for state in range(states) for action in range(actions)]
        most = max(map(len, listed))
        padded = [outcomes + [outcomes[-1]._replace(probability=0)] * (most - len(outcomes)) for outcomes in listed]
        table = np.array(padded, np.float32).reshape(states, actions, most, len(Outcome._fields))
        probability, state, reward, terminal = np.moveaxis(table, -1, 0)
        self.probabilities, self.next_states = probability.copy(), state.astype(np.int32)
        self.rewards, self.terminals = reward.copy(), terminal.astype(bool)
        self.starts = np.array(starts, np.int32)

    def initial(self, key: jax.Array) -> TableWorld:
        which = (uniform(key, 1)[0] * len(self.starts)).astype(jnp.int32) if len(self.starts) > 1 else 0
        return TableWorld(jnp.asarray(self.starts)[which], jnp.zeros((), jnp.float32), jnp.zeros((), bool))

    def transition(self, world: TableWorld, action: jax.Array, key: jax.Array) -> TableWorld:
        which: jax.Array | int = 0
        if self.probabilities.shape[2] > 1:
            edges = jnp.cumsum(jnp.asarray(self.probabilities)[world.state, action])[:-1]
            which = (edges <= uniform(key, 1)[0]).sum()
        tables = (self.next_states, self.rewards, self.terminals)
        return TableWorld(*(jnp.asarray(table)[world.state, action, which] for table in tables))

    def observe(self, world: TableWorld) -> jax.Array:
        return world.state

    def reward(self, world: TableWorld, action: jax.Array, next_world: TableWorld) -> jax.Array:
        return next_world.reward

    def terminal(self, world: TableWorld) -> jax.Array:
        return world.terminal


def moved(state: int, move: Cell, shape: tuple[int, ...]) -> int:
    """The cell one move away on a grid numbered row by row. The edge holds a walker back."""
    row, column = divmod(state, shape[1])
    return min(max(row + move[0], 0), shape[0] - 1) * shape[1] + min(max(column + move[1], 0), shape[1] - 1)


def slips(move: Cell, success: float) -> list[tuple[float, Cell]]:
    """The moves that may come of trying `move`, with their chances: it, or either one at right angles."""
    real_number(success, "The chance that a move succeeds", 0, 1)
    sideways = [((1 - success) / 2, (move[1], -move[0])), ((1 - success) / 2, (-move[1], move[0]))]
    return [(success, move), *(sideways if success < 1 else [])]
