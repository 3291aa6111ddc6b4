"""What the agents that learn from replay share: store each rollout, then make many gradient steps."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax.typing import ArrayLike

from worldwright.agents.agent import Agent, Learner, StepContext, Transition
from worldwright.agents.algorithms._inputs import Inputs, NormalizingPolicy
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.noise import uniform
from worldwright.agents.replay.buffer import Experience, Hindsight, Replay, Rollout, Sample
from worldwright.agents.replay.priorities import Priorities, importance_weights
from worldwright.agents.settings import code, setting
from worldwright.agents.types import Metrics, OwnNetwork
from worldwright.core.keys import split
from worldwright.core.naming import stored
from worldwright.core.types import PyTree
from worldwright.core.xla_options import ONE_THREAD_EACH

_PRIORITY_EPSILON = 1e-6  # added to each error, so that every transition can be sampled again
P = TypeVar("P", bound=NormalizingPolicy)
T = TypeVar("T")  # an algorithm's target networks and optimisers


class TrainState(NamedTuple, Generic[P, T]):
    """What gradient steps change."""

    policy: P
    training: T


@stored("policy", "training", "replay")
class OffPolicyLearner(NamedTuple, Generic[P, T]):
    policy: P
    training: T
    replay: Replay


class UpdateContext(NamedTuple):
    """What one gradient step is given besides its minibatch."""

    key: jax.Array
    rate: jax.Array  # float[]: the learning rate
    noise: PyTree = None  # its slice of `_noise`


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicy(Agent, Generic[P, T]):
    """An agent that learns from replay. A subclass says how to explore, and how to make one update."""

    _update_options = ONE_THREAD_EACH
    _metrics: ClassVar[tuple[str, ...]]  # the names of what `_update` reports

    num_envs: int = setting(8, 1, 2**20)
    """The number of environments stepped in parallel."""
    rollout_steps: int = setting(16, 1, 2**16)
    """Steps of each environment in a rollout. Gradient steps follow each rollout."""
    updates_per_step: float = setting(0.25, 1e-6, 1000)
    """Gradient steps for each environment step collected, whatever the number of environments."""
    batch_size: int = setting(128, 1, 2**20)
    """Transitions sampled from the replay buffer for each gradient step."""
    buffer_size: int = setting(100_000, 1, 2**30)
    """The replay buffer's capacity in transitions, rounded up to whole rollouts."""
    warm_up: int = setting(1000)
    """Steps of random play before learning starts."""
    learning_rate: float = setting(1e-3)
    """Adam's initial learning rate."""
    anneal_learning_rate: bool = True
    """Decay the learning rate linearly to zero over the run."""
    gamma: float = setting(0.99, 0, 1)
    """The discount factor."""
    n_step: int = setting(3, 1, 1000)
    """The number of rewards in each n-step return."""
    prioritized: bool = False
    """Use prioritised replay: sample transitions with large TD errors more often."""
    priority_exponent: float = setting(0.5, 0, 1)
    """A transition's priority is its TD error to this power (alpha)."""
    importance_exponent: float = setting(0.4, 0, 1)
    """The initial exponent of the importance weights (beta). It rises to 1 over the run."""
    normalize_observations: bool = True
    """Normalise Box observations by their running mean and variance."""
    hidden: tuple[int, ...] = setting((128, 128), 1, 2**14)
    """The widths of each network's hidden layers."""
    network: OwnNetwork | None = code()
    """Your own Equinox module, or a function from a key to one, to encode observations."""

    def _new_learner(self, policy: P, rows: int, info_shapes: Callable[[], PyTree]) -> OffPolicyLearner[P, T]:
        obs, continuous = policy._batched_shapes(), isinstance(policy.action_space, spaces.Box)
        action = np.zeros(output_size(policy.action_space), np.float32) if continuous else np.int32(0)
        step = Experience.shapes(obs, action, next_obs=obs, info=info_shapes() if self._stores_info else None)
        replay = Replay.empty(step, rows, self.buffer_size, self.rollout_steps, self.prioritized)
        return OffPolicyLearner(policy, self._new_training(policy), replay)

    def _act(self, learner: OffPolicyLearner, obs: PyTree, context: StepContext) -> tuple[Learner, PyTree, jax.Array]:
        policy = learner.policy
        actions = self._explore(policy, jax.vmap(policy._inputs)(obs), learner.replay.rows, context)
        return learner, jax.vmap(to_environment, (None, 0))(policy.action_space, actions), actions

    def _after_step(self, learner: OffPolicyLearner, step: Transition, context: StepContext) -> tuple[Learner, Rollout]:
        info = step.info if self._stores_info else None
        return learner, Rollout.of(step, context, step.policy_extras, step.next_obs, info)

    def _after_rollout(self, learner: OffPolicyLearner, kept: Rollout, context: StepContext) -> tuple[Learner, Metrics]:
        replay = learner.replay.add(kept)
        state = TrainState(self._update_normalizer(learner.policy, kept.steps), learner.training)
        state = self._before_updates(state, replay.written)
        collected = self.num_envs * self.rollout_steps
        count = max(1, round(self.updates_per_step * collected))
        keys = split(context.key, 2 * count + 2).reshape(count + 1, 2)
        noise = self._noise(state.policy, keys[count, 0], count)
        rate = self.learning_rate * self._annealing(context)

        def update(i: jax.Array, carry: tuple[TrainState[P, T], Priorities | None, jax.Array]) -> PyTree:
            (state, priorities, totals), (sample_key, update_key) = carry, keys[i]
            slots, sample = self._sample(replay._replace(priorities=priorities), sample_key, context)
            inputs = jax.vmap(state.policy._inputs)
            sample = sample._replace(obs=inputs(sample.obs), next_obs=inputs(sample.next_obs))
            given = UpdateContext(update_key, rate, None if noise is None else noise[i])
            state, errors, metrics = self._update(state, sample, given)
            if priorities is not None:
                new = (errors + _PRIORITY_EPSILON) ** self.priority_exponent
                priorities = priorities.set(slots, (sample.weight > 0) * new)
            return state, priorities, totals + jnp.stack([metrics[name] for name in self._metrics])

        # The stored steps are only read in this loop, so they are never copied.
        updates = jnp.where(context.steps + collected > self.warm_up, count, 0)
        start = (state, replay.priorities, jnp.zeros(len(self._metrics)))
        state, priorities, totals = jax.lax.fori_loop(0, updates, update, start)
        learner = OffPolicyLearner(state.policy, state.training, replay._replace(priorities=priorities))
        return learner, dict(zip(self._metrics, totals / updates, strict=True))

    def _sample(self, replay: Replay, key: jax.Array, context: StepContext) -> tuple[jax.Array, Sample]:
        """A minibatch, and the slots that it came from."""
        slot_draws, goal_draws = uniform(key, 2, 2, self.batch_size)
        weights: ArrayLike = 1.0
        if replay.priorities is None:
            slots = replay.uniform_slots(slot_draws)
        else:
            slots, priorities = replay.priorities.sample(slot_draws[0])
            exponent = self.importance_exponent + (1 - self.importance_exponent) * context.progress
            weights = importance_weights(priorities, exponent)
        sample = replay.sample(slots, self.n_step, self.gamma, self._hindsight(goal_draws, context))
        return slots, sample._replace(weight=sample.weight * weights)

    def _annealing(self, context: StepContext) -> jax.Array:
        return context.annealing(self.anneal_learning_rate)

    def _update_normalizer(self, policy: P, steps: Experience) -> P:
        return policy._with_observations(steps.obs, steps.active)

    @property
    def _stores_info(self) -> bool:
        """Whether replay keeps each step's `info`."""
        return False

    def _hindsight(self, draws: jax.Array, context: StepContext) -> Hindsight | None:
        """How to relabel a minibatch's goals, from uniform draws, [2, n]."""
        return None

    def _new_training(self, policy: P) -> T:
        """The initial target networks and optimisers."""
        raise NotImplementedError

    def _explore(self, policy: P, inputs: Inputs, rows: int, context: StepContext) -> jax.Array:
        """An action for each row, in the agent's units."""
        raise NotImplementedError

    def _noise(self, policy: P, key: jax.Array, updates: int) -> jax.Array | None:
        """Noise for each update. Drawn inside one, XLA would draw it again for every element that it touches."""
        return None

    def _before_updates(self, state: TrainState[P, T], written: jax.Array) -> TrainState[P, T]:
        """Called once a rollout, before its gradient steps. Each row has taken `written` steps."""
        return state

    def _update(
        self, state: TrainState[P, T], sample: Sample, update: UpdateContext
    ) -> tuple[TrainState[P, T], jax.Array, Metrics]:
        """One gradient step on a minibatch whose observations are `Inputs`: `(state, TD errors, metrics)`."""
        raise NotImplementedError
