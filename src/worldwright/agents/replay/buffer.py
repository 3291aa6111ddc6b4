"""The replay buffer: a ring of steps for each row, with n-step returns, priorities and hindsight."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.agents.agent import StepContext, Transition
from worldwright.agents.memory_limit import require_memory
from worldwright.agents.replay.priorities import Priorities
from worldwright.batching.goals import GoalSteps
from worldwright.core.naming import stored
from worldwright.core.trees import select
from worldwright.core.types import PyTree

GoalReward = Callable[[jax.Array, GoalSteps], tuple[jax.Array, jax.Array]]  # `Batch.relabel`, without the state


@stored("obs", "action", "reward", "terminated", "next_obs", "active", "info")
class Experience(NamedTuple):
    """One stored transition. Observations are raw, and are normalised only when sampled."""

    obs: PyTree
    action: jax.Array  # in the agent's units
    reward: jax.Array  # float[]
    terminated: jax.Array  # bool[]
    next_obs: PyTree  # from before any restart; None if the agent has no use for it
    active: jax.Array  # bool[]
    info: PyTree  # whatever else the agent stores: the environment's info for hindsight, or a search's results

    @classmethod
    def shapes(cls, obs: PyTree, action: PyTree, next_obs: PyTree, info: PyTree) -> "Experience":
        """The shapes and dtypes of one transition, from those of the fields that vary."""
        reward, flag = cast(jax.Array, np.float32(0)), cast(jax.Array, np.False_)
        return cls(obs, action, reward, flag, next_obs, flag, info)


class Rollout(NamedTuple):
    """Steps on their way into the buffer: [B] for one step, and [t, B] once the loop has stacked them."""

    steps: Experience
    done: jax.Array
    just_reset: jax.Array  # bool[t]: the step does not continue the previous one, in any row

    @classmethod
    def of(cls, step: Transition, context: StepContext, action: jax.Array, next_obs: PyTree, info: PyTree) -> "Rollout":
        experience = Experience(step.obs, action, step.reward, step.terminated, next_obs, step.active, info)
        return cls(experience, step.done, context.just_reset)


class Sample(NamedTuple):
    """A minibatch of n transitions. The target of each is `reward + discount * value(next_obs)`."""

    obs: PyTree
    action: jax.Array
    reward: jax.Array  # float[n]: discounted over the k steps used
    discount: jax.Array  # float[n]: gamma ** k, or 0 after a terminal state
    next_obs: PyTree  # where the k-th step led
    weight: jax.Array  # float[n]: in the loss


class Hindsight(NamedTuple):
    """Which of n samples to relabel with a goal that their episode reached later (Andrychowicz et al., 2017)."""

    goal_reward: GoalReward
    relabelled: jax.Array  # bool[n]
    position: jax.Array  # float[n] in [0, 1): how far through the rest of the episode the goal lies


@stored("steps", "episode_ids", "current_episode_ids", "written", "priorities")
class Replay(NamedTuple):
    """The last T steps of B rows. Slot `t * B + row` holds the step at place t of that row's ring."""

    steps: Experience  # [T * B, ...]
    episode_ids: jax.Array  # int32[T * B]: the number of each step's episode, within its row
    current_episode_ids: jax.Array  # int32[B]: the number of each row's episode under way
    written: jax.Array  # int32[]: steps added to each row so far
    priorities: Priorities | None

    @classmethod
    def empty(
        cls, step: Experience, rows: int, capacity: int, rollout_steps: int, prioritized: bool = False
    ) -> "Replay":
        """A buffer of transitions shaped like `step`. Its capacity is rounded up to whole rollouts."""
        slots = -(-capacity // (rows * rollout_steps)) * rows * rollout_steps
        step_bytes = sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(step)) + 4 + 5 * prioritized
        what = f"A replay buffer of {slots:,} steps, at {step_bytes:,} bytes each,"
        require_memory(slots * step_bytes, what, "Lower buffer_size, or make the observations smaller.")
        steps = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), step)
        episodes, current, written = (jnp.zeros(shape, jnp.int32) for shape in (slots, rows, ()))
        return cls(steps, episodes, current, written, Priorities.empty(slots) if prioritized else None)

    @property
    def rows(self) -> int:
        return len(self.current_episode_ids)

    @property
    def length(self) -> int:
        return len(self.episode_ids) // self.rows

    @property
    def filled(self) -> jax.Array:
        """int32[]: how many slots hold a step. They are the first ones."""
        return jnp.minimum(self.written, self.length) * self.rows

    def add(self, rollout: Rollout) -> "Replay":
        """This buffer with `rollout` written over its oldest steps."""
        steps, done = rollout.steps, rollout.done
        first = self.written % self.length * self.rows

        def write(ring: jax.Array, block: jax.Array) -> jax.Array:
            block = block.reshape(done.size, *ring.shape[1:]).astype(ring.dtype)
            return jax.lax.dynamic_update_slice_in_dim(ring, block, first, axis=0)

        after = self.current_episode_ids + rollout.just_reset[0] + jnp.cumsum(done, axis=0, dtype=jnp.int32)
        if (priorities := self.priorities) is not None:
            priorities = priorities.set(first + np.arange(done.size), priorities.max_priority * steps.active.ravel())
        steps, episode_ids = jax.tree.map(write, (self.steps, self.episode_ids), (steps, after - done))
        return Replay(steps, episode_ids, after[-1], self.written + len(done), priorities)

    def uniform_slots(self, draws: jax.Array) -> jax.Array:
        """int32[n] filled slots from uniform draws, [2, n]: one float has too few bits for a large buffer."""
        high, low = (draws * 2**16).astype(jnp.uint32)
        return ((high << 16 | low) % self.filled.astype(jnp.uint32)).astype(jnp.int32)

    def continues(self) -> jax.Array:
        """bool[T * B]: whether the next stored step of each slot's row belongs to the same episode."""
        return self.same_episode(jnp.arange(len(self.episode_ids), dtype=jnp.int32), 1)

    def sample(self, slots: jax.Array, n_step: int, gamma: float, hindsight: Hindsight | None = None) -> Sample:
        """The steps at `slots`, each summed with up to `n_step - 1` that follow it in its episode."""
        steps, offsets = self.steps, np.arange(n_step, dtype=np.int32)
        window = self.later(slots[:, None], offsets)  # [n, n_step]
        rewards, terminated = steps.reward[window], steps.terminated[window]
        obs = _at(steps.obs, slots)
        if hindsight is not None:
            ahead = (hindsight.position * (self._steps_left(slots) + 1)).astype(jnp.int32)
            goal = _at(steps.next_obs["achieved_goal"], self.later(slots, ahead))
            outcomes = self._relabelled_outcomes(window, goal, hindsight.goal_reward)
            rewards, terminated = select(hindsight.relabelled, outcomes, (rewards, terminated))

        used = self.same_episode(slots[:, None], offsets) if n_step > 1 else jnp.ones(window.shape, bool)
        last = jnp.where(used & terminated, offsets, used.sum(axis=1, keepdims=True) - 1).min(axis=1)
        used = last[:, None] >= offsets
        reward = jnp.where(used, rewards * gamma ** offsets.astype(np.float32), 0).sum(axis=1)
        discounts = jnp.asarray(gamma ** (offsets + 1.0), jnp.float32)
        discount = jnp.where((used & terminated).any(axis=1), 0, discounts[last])
        next_obs = _at(steps.next_obs, self.later(slots, last))
        if hindsight is not None:
            obs, next_obs = (
                seen | {"desired_goal": select(hindsight.relabelled, goal, seen["desired_goal"])}
                for seen in (obs, next_obs)
            )
        return Sample(obs, steps.action[slots], reward, discount, next_obs, steps.active[slots].astype(jnp.float32))

    def later(self, slots: jax.Array, offsets: ArrayLike) -> jax.Array:
        """The slots that lie `offsets` steps later in their rows."""
        return (slots + offsets * self.rows) % len(self.episode_ids)

    def same_episode(self, slots: jax.Array, offsets: ArrayLike) -> jax.Array:
        """Whether the step `offsets` later belongs to the same episode, and has been written."""
        newer = (self.written - 1 - slots // self.rows) % self.length
        return (newer >= offsets) & (self.episode_ids[self.later(slots, offsets)] == self.episode_ids[slots])

    def _steps_left(self, slots: jax.Array) -> jax.Array:
        """How many stored steps follow each slot in its episode, by bisection."""
        bits = self.length.bit_length()

        def refine(i: jax.Array, left: jax.Array) -> jax.Array:
            further = left + (1 << (bits - 1 - i)).astype(left.dtype)
            return jnp.where(self.same_episode(slots, further), further, left)

        return jax.lax.fori_loop(0, bits, refine, jnp.zeros_like(slots))

    def _relabelled_outcomes(
        self, window: jax.Array, goal: PyTree, goal_reward: GoalReward
    ) -> tuple[jax.Array, jax.Array]:
        """The rewards and terminal flags, [n, n_step], that the steps in `window` would have had under `goal`."""
        slots, steps = window.ravel(), self.steps
        achieved, actual = (_at(steps.next_obs[name], slots) for name in ("achieved_goal", "desired_goal"))
        desired = jax.tree.map(lambda x, own: jnp.repeat(x, window.shape[1], axis=0).astype(own.dtype), goal, actual)
        relabelled = GoalSteps(achieved, desired, actual, steps.terminated[slots], _at(steps.info, slots))
        reward, terminated = goal_reward(slots % self.rows, relabelled)
        return reward.reshape(window.shape).astype(jnp.float32), terminated.reshape(window.shape)


def _at(tree: PyTree, slots: jax.Array) -> PyTree:
    return jax.tree.map(lambda x: x[slots], tree)
