"""The replay buffer: a ring of steps for each row, with n-step returns, priorities and hindsight."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.memory_limit import require_room
from worldwright.agents.replay.priorities import Priorities
from worldwright.core.trees import select

# (rows, achieved, desired, the goal at the time, terminated at the time, info) -> (reward, terminated)
Judge = Callable[..., tuple[jax.Array, jax.Array]]


class Experience(NamedTuple):
    """One step, as it is stored: observations are raw, and normalised only when drawn."""

    obs: Any
    action: Any  # in the agent's units
    reward: Any  # float[]
    terminated: Any  # bool[]
    next_obs: Any  # from before any restart
    active: Any  # bool[]
    info: Any  # kept only for hindsight


class Sample(NamedTuple):
    """n steps to learn from. The target of each is `reward + discount * value(next_obs)`."""

    obs: Any
    action: jax.Array
    reward: jax.Array  # float[n]: discounted over the k steps used
    discount: jax.Array  # float[n]: gamma ** k, or 0 after a terminal state
    next_obs: Any  # where the k-th step led
    weight: jax.Array  # float[n]: in the loss


class Hindsight(NamedTuple):
    """How to give some of n samples a goal that their episode reached later (Andrychowicz et al., 2017)."""

    judge: Judge
    relabelled: jax.Array  # bool[n]
    position: jax.Array  # float[n] in [0, 1): how far through the rest of the episode the goal lies


class Replay(NamedTuple):
    """The last T steps of B rows. Slot `t * B + row` holds the step at place t of that row's ring."""

    steps: Experience  # [T * B, ...]
    episodes: jax.Array  # int32[T * B]: the number of each step's episode, within its row
    current: jax.Array  # int32[B]: the number of each row's episode under way
    written: jax.Array  # int32[]: steps added to each row so far
    priorities: Priorities | None

    @classmethod
    def empty(cls, step: Experience, rows: int, length: int, prioritized: bool) -> "Replay":
        """A buffer of `length` steps a row, each shaped like `step`."""
        slots = rows * length
        step_bytes = sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(step)) + 4 + 5 * prioritized
        what = f"A replay buffer of {slots:,} steps, at {step_bytes:,} bytes each,"
        require_room(slots * step_bytes, what, "Lower buffer_size, or make the observations smaller.")
        steps = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), step)
        episodes, current, written = (jnp.zeros(shape, jnp.int32) for shape in (slots, rows, ()))
        return cls(steps, episodes, current, written, Priorities.empty(slots) if prioritized else None)

    @property
    def rows(self) -> int:
        return len(self.current)

    @property
    def length(self) -> int:
        return len(self.episodes) // self.rows

    @property
    def filled(self) -> jax.Array:
        """int32[]: how many slots hold a step. They are the first ones."""
        return jnp.minimum(self.written, self.length) * self.rows

    def add(self, steps: Experience, ended: jax.Array, fresh: jax.Array) -> "Replay":
        """With a rollout of [t, B] steps written over the oldest; t must divide T.

        `ended` is bool[t, B]. `fresh`, bool[], says that the rollout does not go on from the last one.
        """
        first = self.written % self.length * self.rows

        def write(ring: jax.Array, block: jax.Array) -> jax.Array:
            block = block.reshape(ended.size, *ring.shape[1:]).astype(ring.dtype)
            return jax.lax.dynamic_update_slice_in_dim(ring, block, first, axis=0)

        after = self.current + fresh + jnp.cumsum(ended, axis=0, dtype=jnp.int32)
        if (priorities := self.priorities) is not None:
            priorities = priorities.set(first + np.arange(ended.size), priorities.highest * steps.active.ravel())
        stored = jax.tree.map(write, (self.steps, self.episodes), (steps, after - ended))
        return Replay(*stored, after[-1], self.written + len(ended), priorities)  # type: ignore[call-arg]

    def any_slots(self, chance: jax.Array) -> jax.Array:
        """int32[n] filled slots from uniform draws, [2, n]: one float has too few bits for a large buffer."""
        high, low = (chance * 2**16).astype(jnp.uint32)
        return ((high << 16 | low) % self.filled.astype(jnp.uint32)).astype(jnp.int32)

    def goes_on(self) -> jax.Array:
        """bool[T * B]: whether each slot's episode continues one place on in the ring."""
        return self.same_episode(jnp.arange(len(self.episodes), dtype=jnp.int32), 1)

    def sample(self, slots: jax.Array, n_step: int, gamma: float, hindsight: Hindsight | None = None) -> Sample:
        """The steps at `slots`, each summed with up to `n_step - 1` that follow it in its episode."""
        steps, offsets = self.steps, np.arange(n_step, dtype=np.int32)
        window = self.later(slots[:, None], offsets)  # [n, n_step]
        rewards, terminated = steps.reward[window], steps.terminated[window]
        obs = _at(steps.obs, slots)
        if hindsight is not None:
            ahead = (hindsight.position * (self._steps_left(slots) + 1)).astype(jnp.int32)
            goal = _at(steps.next_obs["achieved_goal"], self.later(slots, ahead))
            rewards, terminated = select(
                hindsight.relabelled, self._judged(window, goal, hindsight.judge), (rewards, terminated)
            )

        used = self.same_episode(slots[:, None], offsets) if n_step > 1 else jnp.ones(window.shape, bool)
        last = jnp.where(used & terminated, offsets, used.sum(axis=1, keepdims=True) - 1).min(axis=1)
        used = last[:, None] >= offsets
        reward = jnp.where(used, rewards * gamma ** offsets.astype(np.float32), 0).sum(axis=1)
        discount = jnp.where(
            (used & terminated).any(axis=1), 0, jnp.asarray(gamma ** (offsets + 1.0), jnp.float32)[last]
        )
        next_obs = _at(steps.next_obs, self.later(slots, last))
        if hindsight is not None:
            obs, next_obs = (
                seen | {"desired_goal": select(hindsight.relabelled, goal, seen["desired_goal"])}
                for seen in (obs, next_obs)
            )
        return Sample(obs, steps.action[slots], reward, discount, next_obs, steps.active[slots].astype(jnp.float32))

    def later(self, slots: jax.Array, offsets: Any) -> jax.Array:
        """The slots that lie so many steps later in their rows."""
        return (slots + offsets * self.rows) % len(self.episodes)

    def same_episode(self, slots: jax.Array, offsets: Any) -> jax.Array:
        """Whether the step so much later belongs to the same episode, and has been written."""
        newer = (self.written - 1 - slots // self.rows) % self.length
        return (offsets <= newer) & (self.episodes[self.later(slots, offsets)] == self.episodes[slots])

    def _steps_left(self, slots: jax.Array) -> jax.Array:
        """How many stored steps follow each slot in its episode, by bisection."""
        bits = self.length.bit_length()

        def refine(i: jax.Array, left: jax.Array) -> jax.Array:
            further = left + (1 << (bits - 1 - i)).astype(left.dtype)
            return jnp.where(self.same_episode(slots, further), further, left)

        return jax.lax.fori_loop(0, bits, refine, jnp.zeros_like(slots))

    def _judged(self, window: jax.Array, goal: Any, judge: Judge) -> tuple[jax.Array, jax.Array]:
        """The rewards and terminal flags, [n, n_step], that the steps in `window` would have had under `goal`."""
        slots, steps = window.ravel(), self.steps
        achieved, actual = (_at(steps.next_obs[name], slots) for name in ("achieved_goal", "desired_goal"))
        desired = jax.tree.map(lambda x, own: jnp.repeat(x, window.shape[1], axis=0).astype(own.dtype), goal, actual)
        reward, terminated = judge(
            slots % self.rows, achieved, desired, actual, steps.terminated[slots], _at(steps.info, slots)
        )
        return reward.reshape(window.shape).astype(jnp.float32), terminated.reshape(window.shape)


def _at(tree: Any, slots: jax.Array) -> Any:
    return jax.tree.map(lambda x: x[slots], tree)
