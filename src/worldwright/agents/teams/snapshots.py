"""Fictitious self-play (Heinrich et al., 2015): in some rows, one side learns against its rivals' earlier policies.

Against only the latest, each side chases the other round a cycle, and forgets how to beat what came before.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import StepContext
from worldwright.agents.policy import Policy
from worldwright.agents.teams.frozen import first_memory
from worldwright.agents.teams.policies import choose_for_group
from worldwright.core.keys import split, uniform
from worldwright.core.naming import stored
from worldwright.core.trees import select
from worldwright.core.types import PyTree

POOL_SIZE = 16


class Side(NamedTuple):
    """Those who win or lose together: a group, or one agent of it."""

    group: str
    agent: int | None = None


def sides_of(rivals: str | None, groups: Mapping[str, int]) -> list[Side]:
    """The sides among these groups under the setting `rivals`; none unless there are several."""
    if rivals == "agents":
        sides = [Side(group, agent) for group, count in groups.items() for agent in range(count)]
    else:
        sides = [Side(group) for group in groups if rivals == "groups"]
    return sides if len(sides) > 1 else []


def snapshot_seats(sides: Sequence[Side], groups: Mapping[str, int], rows: int, share: float) -> dict[str, np.ndarray]:
    """By group, bool[rows, agents]: whom a snapshot plays. In the first `share` of the rows, all sides but one."""
    used = int(rows * share)
    if len(sides) < 2 or used < len({side.group for side in sides}):
        return {}
    seats = {side.group: np.zeros((rows, groups[side.group]), bool) for side in sides}
    for row in range(used):
        live = sides[row * len(sides) // used]
        for own in seats.values():
            own[row] = True
        seats[live.group][row, slice(None) if live.agent is None else live.agent] = False
    return seats


@stored("policies", "taken", "slots", "memory")
class Snapshots(NamedTuple):
    """A group's earlier policies, and which of them plays in each of the R rows where one does."""

    policies: PyTree  # [POOL_SIZE, ...]
    taken: jax.Array  # float[]: how many policies have been offered
    slots: jax.Array  # int32[R]
    memory: PyTree  # [R, agents, ...]

    @classmethod
    def of(cls, policy: Policy, seats: np.ndarray) -> "Snapshots":
        policies = jax.tree.map(lambda x: jnp.broadcast_to(x, (POOL_SIZE, *jnp.shape(x))), policy)
        rows = len(_rows(seats))
        return cls(policies, jnp.zeros(()), jnp.arange(rows) % POOL_SIZE, first_memory(policy, rows, seats.shape[1]))

    def act(self, obs: PyTree, actions: PyTree, seats: np.ndarray, context: StepContext) -> tuple["Snapshots", PyTree]:
        """`actions`, [B, agents, ...], with those in the snapshots' `seats` replaced."""
        rows, agents = _rows(seats), seats.shape[1]
        keys = split(context.key, len(rows) * agents).reshape(len(rows), agents)
        memory = select(context.just_reset, self._first_memory(agents), self.memory)
        policies, seen = jax.tree.map(lambda x: x[self.slots], self.policies), jax.tree.map(lambda x: x[rows], obs)
        chosen, memory = jax.vmap(choose_for_group)(policies, seen, memory, keys)
        chosen = select(seats[rows], chosen, jax.tree.map(lambda x: x[rows], actions))
        return self._replace(memory=memory), jax.tree.map(lambda x, own: x.at[rows].set(own), actions, chosen)

    def after_step(self, done: jax.Array, seats: np.ndarray, key: jax.Array) -> "Snapshots":
        """Where an episode has ended, bool[B], another snapshot is drawn for the next."""
        done = done[_rows(seats)]
        slots = jnp.where(done, (uniform(key, len(done)) * POOL_SIZE).astype(self.slots.dtype), self.slots)
        return self._replace(slots=slots, memory=select(done, self._first_memory(seats.shape[1]), self.memory))

    def offered(self, policy: Policy, key: jax.Array) -> "Snapshots":
        """Reservoir sampling, in which the n-th policy has the weight n, so that the first poor ones fade."""
        taken, (chance, place) = self.taken + 1, uniform(key, 2)
        kept, slot = chance * taken < 2 * POOL_SIZE, (place * POOL_SIZE).astype(jnp.int32)
        policies = jax.tree.map(lambda x, new: x.at[slot].set(jnp.where(kept, new, x[slot])), self.policies, policy)
        return self._replace(policies=policies, taken=taken)

    def _first_memory(self, agents: int) -> PyTree:
        return first_memory(jax.tree.map(lambda x: x[0], self.policies), len(self.slots), agents)


def _rows(seats: np.ndarray) -> np.ndarray:
    return np.flatnonzero(seats.any(axis=1))
