"""What the agents that learn from replay share: store each rollout, then make a burst of updates."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.agent import Agent, Moment, Transition
from worldwright.agents.networks.distributions import legal_actions, output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes, features_of
from worldwright.agents.noise import uniform
from worldwright.agents.normalizer import Moments
from worldwright.agents.policy import Policy
from worldwright.agents.replay.buffer import Experience, Hindsight, Replay, Sample
from worldwright.agents.replay.priorities import importance_weights
from worldwright.agents.settings import code, setting
from worldwright.core.keys import split
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.xla_options import ONE_THREAD_EACH
from worldwright.sources.requirements import Task

_LEAST_ERROR = 1e-6  # so that every step can be drawn again


class View(NamedTuple):
    """An observation as a network takes it."""

    features: Features
    mask: jax.Array | None


class ViewingPolicy(Policy):
    """A policy that standardises what it sees."""

    observations: Moments | None  # of the measurements

    def _view(self, obs: Any) -> View:
        features = features_of(self.observation_space, obs).normalised(self._moments())
        return View(features, legal_actions(self.action_space, obs))

    def _moments(self) -> Moments | None:
        return self.observations

    def _observing(self, obs: Any, counted: jax.Array) -> Self:
        """This policy with a rollout's observations, [T, B, ...], in its normaliser."""
        if self.observations is None:
            return self
        seen = jax.vmap(jax.vmap(lambda one: features_of(self.observation_space, one).measurements))(obs)
        moments = self.observations.including(seen.reshape(counted.size, seen.shape[2]), counted.ravel())
        return dataclasses.replace(self, observations=moments)


def new_moments(task: Task, wanted: bool) -> Moments | None:
    """A `ViewingPolicy`'s normaliser, before it has seen anything."""
    return Moments.empty(feature_shapes(task.observation_space).measurements.shape) if wanted else None


class Fit(NamedTuple):
    """What gradient steps change."""

    policy: Any
    training: Any  # the algorithm's own: target networks and optimisers


class OffPolicyLearner(NamedTuple):
    policy: Any
    training: Any
    replay: Replay


class Update(NamedTuple):
    """One gradient step's circumstances."""

    key: jax.Array
    rate: jax.Array  # float[]: the step size
    noise: Any = None  # its share of `_noise`


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicy(Agent):
    """An agent that learns from replay. A subclass says how to explore, and how to make one update."""

    _update_options: ClassVar[dict[str, Any]] = ONE_THREAD_EACH
    _metrics: ClassVar[tuple[str, ...]]  # the names of what `_update` reports

    num_envs: int = setting(8, 1, 2**20)
    """Environments stepped together."""
    rollout_steps: int = setting(16, 1, 2**16)
    """Steps of each environment between bursts of updates."""
    updates_per_step: float = setting(0.25, 1e-6, 1000)
    """Gradient steps for each environment step collected, whatever the number of environments."""
    batch_size: int = setting(128, 1, 2**20)
    """Steps drawn from replay for each update."""
    buffer_size: int = setting(100_000, 1, 2**30)
    """Steps that replay holds, rounded up to whole rollouts."""
    warm_up: int = setting(1000)
    """Steps of random play before learning starts."""
    learning_rate: float = setting(1e-3)
    """Adam's step size at the start."""
    anneal_learning_rate: bool = True
    """Lower the step size linearly to zero over the run."""
    gamma: float = setting(0.99, 0, 1)
    """The discount."""
    n_step: int = setting(3, 1, 1000)
    """Rewards summed before the target bootstraps."""
    prioritized: bool = False
    """Draw steps with large errors more often."""
    priority_exponent: float = setting(0.5, 0, 1)
    """A step's priority is its error to this power."""
    importance_exponent: float = setting(0.4, 0, 1)
    """How much of the bias from priorities is undone at the start. It rises to 1 over the run."""
    normalize_observations: bool = True
    """Standardise measurements by their running mean and variance."""
    hidden: tuple[int, ...] = setting((128, 128), 1, 2**14)
    """The widths of each network's hidden layers."""
    network: Any = code()
    """Your own Equinox module, or a function from a key to one, to read observations."""

    def _new_learner(self, task: Task, policy: Any, rows: int, key: jax.Array) -> OffPolicyLearner:
        obs, flag = shapes_of(task.observation_space), jax.ShapeDtypeStruct((), bool)
        continuous = isinstance(task.action_space, spaces.Box)
        action = np.zeros(output_size(task.action_space), np.float32) if continuous else np.int32(0)
        step = Experience(obs, action, np.float32(0), flag, obs, flag, self._stored_info(task))
        length = -(-self.buffer_size // (rows * self.rollout_steps)) * self.rollout_steps
        return OffPolicyLearner(policy, self._new_training(policy), Replay.empty(step, rows, length, self.prioritized))

    def _act(self, learner: OffPolicyLearner, obs: Any, now: Moment) -> tuple[OffPolicyLearner, Any, jax.Array]:
        policy = learner.policy
        actions = self._explore(policy, jax.vmap(policy._view)(obs), learner.replay.rows, now)
        return learner, jax.vmap(to_environment, (None, 0))(policy.action_space, actions), actions

    def _after_step(self, learner: OffPolicyLearner, step: Transition, now: Moment) -> tuple[OffPolicyLearner, Any]:
        info = None if learner.replay.steps.info is None else step.info
        stored = Experience(step.obs, step.note, step.reward, step.terminated, step.next_obs, step.active, info)
        return learner, (stored, step.terminated | step.truncated, now.fresh)

    def _after_rollout(
        self, learner: OffPolicyLearner, kept: Any, now: Moment
    ) -> tuple[OffPolicyLearner, dict[str, jax.Array]]:
        rollout, ended, fresh = kept
        replay = learner.replay.add(rollout, ended, fresh[0])
        fit = self._before_updates(Fit(self._observing(learner.policy, rollout), learner.training), replay.written)
        collected = self.num_envs * self.rollout_steps
        count = max(1, round(self.updates_per_step * collected))
        keys = split(now.key, 2 * count + 2).reshape(count + 1, 2)
        noise = self._noise(fit.policy, keys[count, 0], count)
        rate = self.learning_rate * (1 - now.progress * self.anneal_learning_rate)

        def update(i: jax.Array, carry: tuple[Fit, Any, jax.Array]) -> tuple[Fit, Any, jax.Array]:
            fit, priorities, totals = carry
            slots, sample = self._draw(replay._replace(priorities=priorities), keys[i, 0], now)
            view = jax.vmap(fit.policy._view)
            viewed = sample._replace(obs=view(sample.obs), next_obs=view(sample.next_obs))
            fit, errors, readings = self._update(
                fit, viewed, Update(keys[i, 1], rate, None if noise is None else noise[i])
            )
            if priorities is not None:
                priorities = priorities.set(
                    slots, (sample.weight > 0) * (errors + _LEAST_ERROR) ** self.priority_exponent
                )
            return fit, priorities, totals + jnp.stack([readings[name] for name in self._metrics])

        # The stored steps are only read in this loop, so they are never copied.
        made = jnp.where(now.steps + collected > self.warm_up, count, 0)
        fit, priorities, totals = jax.lax.fori_loop(
            0, made, update, (fit, replay.priorities, jnp.zeros(len(self._metrics)))
        )
        learner = OffPolicyLearner(fit.policy, fit.training, replay._replace(priorities=priorities))
        return learner, dict(zip(self._metrics, totals / made, strict=True))

    def _draw(self, replay: Replay, key: jax.Array, now: Moment) -> tuple[jax.Array, Sample]:
        chance = uniform(key, 4, self.batch_size)
        weights: Any = 1.0
        if replay.priorities is None:
            slots = replay.any_slots(chance[:2])
        else:
            slots, priorities = replay.priorities.draw(chance[0])
            exponent = self.importance_exponent + (1 - self.importance_exponent) * now.progress
            weights = importance_weights(priorities, exponent)
        sample = replay.sample(slots, self.n_step, self.gamma, self._hindsight(chance[2:], now))
        return slots, sample._replace(weight=sample.weight * weights)

    def _observing(self, policy: Any, rollout: Experience) -> Any:
        return policy._observing(rollout.obs, rollout.active)

    def _stored_info(self, task: Task) -> Any:
        """The shapes of what replay keeps of a step's info."""
        return None

    def _hindsight(self, chance: jax.Array, now: Moment) -> Hindsight | None:
        return None

    def _new_training(self, policy: Any) -> Any:
        """Whatever updates need besides the policy."""
        raise NotImplementedError

    def _explore(self, policy: Any, views: View, rows: int, now: Moment) -> jax.Array:
        """An action for each row, in the agent's units."""
        raise NotImplementedError

    def _noise(self, policy: Any, key: jax.Array, updates: int) -> jax.Array | None:
        """Noise for each update. Drawn inside one, XLA would draw it again for every element that it touches."""
        return None

    def _before_updates(self, fit: Fit, written: jax.Array) -> Fit:
        """A chance to change something between bursts. Each row has taken `written` steps."""
        return fit

    def _update(self, fit: Fit, sample: Sample, update: Update) -> tuple[Fit, jax.Array, dict[str, jax.Array]]:
        """One gradient step on a sample of `View`s: `(fit, each step's error, metrics)`."""
        raise NotImplementedError
