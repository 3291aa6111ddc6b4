"""Proximal policy optimisation (Schulman et al., 2017)."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium import spaces
from jax.flatten_util import ravel_pytree

from worldwright.agents.agent import Agent, Moment, Transition
from worldwright.agents.networks.distributions import (
    Choices,
    Gaussian,
    counts_of,
    legal_actions,
    output_size,
    to_environment,
)
from worldwright.agents.networks.features import Features, feature_shapes, features_of
from worldwright.agents.networks.layers import Network, new_torso
from worldwright.agents.networks.recurrent import RecurrentNetwork
from worldwright.agents.normalizer import Moments
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.settings import code, setting
from worldwright.agents.targets import advantages
from worldwright.core.errors import UsageError
from worldwright.core.keys import split
from worldwright.core.trees import select
from worldwright.sources.requirements import Task

_METRICS = ("policy_loss", "value_loss", "entropy", "kl")


class Weights(NamedTuple):
    """What gradient descent changes."""

    actor: Any  # a Network, or a RecurrentNetwork
    critic: Any
    log_std: Any  # float[dimensions] for Box actions, else None


def _step(network: Any, features: Features, memory: jax.Array | None) -> tuple[jax.Array, jax.Array | None]:
    """`(output, memory)` from either kind of network."""
    return (network(features), None) if memory is None else network.step(features, memory)


class PPOPolicy(Policy):
    """An actor, with the critic that was trained beside it."""

    weights: Weights
    observations: Moments | None  # of the measurements
    returns: Moments | None  # of the discounted return; the critic works in units of its spread

    def value(self, obs: Any) -> jax.Array:
        """The discounted return that the critic expects from one observation, in the environment's units."""
        value, _ = _step(self.weights.critic, self._features(self._checked(obs)), self.initial_state())
        return value[0] * self._reward_unit()

    def initial_state(self) -> Any:
        actor = self.weights.actor
        return np.zeros(actor.size, np.float32) if isinstance(actor, RecurrentNetwork) else None

    def _choose(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        memory = self.initial_state() if memory is None else memory
        outputs, memory = _step(self.weights.actor, self._features(obs), memory)
        options = self._distribution(self.weights, outputs, legal_actions(self.action_space, obs))
        return to_environment(self.action_space, options.mode() if key is None else options.sample(key)), memory

    def _features(self, obs: Any) -> Features:
        return features_of(self.observation_space, obs).normalised(self.observations)

    def _distribution(self, weights: Weights, outputs: jax.Array, mask: jax.Array | None) -> Choices | Gaussian:
        if weights.log_std is None:
            return Choices.from_logits(outputs, counts_of(self.action_space), mask)
        return Gaussian(outputs, weights.log_std, True if mask is None else mask)

    def _reward_unit(self) -> jax.Array | float:
        if self.returns is None:
            return 1.0
        return jnp.sqrt(self.returns.variance + 0.01 * self.returns.mean**2) + 1e-12  # a constant has no spread


class Memories(NamedTuple):
    """float[memory_size] each, or None where the networks are not recurrent."""

    actor: Any = None
    critic: Any = None


class PPOLearner(NamedTuple):
    policy: PPOPolicy
    optimiser: optax.OptState
    discounted_return: jax.Array  # float[B]: of each row's episode so far
    memories: Memories  # [B, ...]


class Decision(NamedTuple):
    """What the actor saw and did. The update reuses it, so that its first probability ratio is 1."""

    features: Features
    mask: jax.Array | None
    action: jax.Array  # in the agent's units, and not clipped
    log_probability: jax.Array
    memories: Memories  # from before this observation


class Sample(NamedTuple):
    decision: Decision
    advantage: jax.Array
    value_target: jax.Array
    active: jax.Array
    ended: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPO(Agent):
    """Proximal policy optimisation, for discrete or continuous actions."""

    name = "ppo"
    _default_steps = 300_000

    num_envs: int = setting(16, 1, 2**20)
    """Environments stepped together."""
    rollout_steps: int = setting(128, 1, 2**16)
    """Steps of each environment between updates."""
    epochs: int = setting(10, 1, 1000)
    """Passes over each rollout."""
    minibatches: int = setting(8, 1, 2**16)
    """Gradient steps in each pass."""
    learning_rate: float = setting(1e-3)
    """Adam's step size at the start."""
    anneal_learning_rate: bool = True
    """Lower the step size linearly to zero over the run."""
    gamma: float = setting(0.99, 0, 1)
    """The discount."""
    gae_lambda: float = setting(0.95, 0, 1)
    """How far advantages look ahead before they trust the critic."""
    clip: float = setting(0.2)
    """How far an update may move an action's probability ratio from 1."""
    anneal_clip: bool = False
    """Lower the clip linearly to zero over the run."""
    entropy_weight: float = setting(0.0)
    """The bonus for staying random."""
    value_weight: float = setting(0.5)
    """The weight of the critic's squared error."""
    max_grad_norm: float = setting(0.5, 1e-9)
    """Longer gradients are shortened to this."""
    initial_log_std: float = setting(0.0, -20, 5)
    """Exploration noise for Box actions at the start, where 0 is half the range."""
    normalize_observations: bool = True
    """Standardise measurements by their running mean and variance."""
    normalize_rewards: bool = True
    """Divide rewards by the running spread of the discounted return."""
    hidden: tuple[int, ...] = setting((64, 64), 1, 2**14)
    """The widths of the hidden layers of the actor, and of the critic."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The hidden layers' nonlinearity."""
    recurrent: bool = False
    """Give the actor and the critic a memory each, for tasks where one observation is not enough."""
    memory_size: int = setting(32, 1, 2**14)
    """The numbers in each memory."""
    sequence_steps: int = setting(32, 1, 2**16)
    """How many steps back gradients reach through the memory. It must divide rollout_steps, or exceed it."""
    network: Any = code()
    """Your own Equinox module, or a function from a key to one, in place of the hidden layers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recurrent and self.rollout_steps % min(self.sequence_steps, self.rollout_steps):
            raise UsageError(
                f"Rollouts of {self.rollout_steps} steps cannot be cut into sequences of {self.sequence_steps}. "
                "Make rollout_steps a multiple of sequence_steps."
            )

    def _new_policy(self, task: Task, rng: np.random.Generator) -> PPOPolicy:
        shapes, outputs = feature_shapes(task.observation_space), output_size(task.action_space)

        def network(size: int, gain: float) -> Network | RecurrentNetwork:
            torso = new_torso(shapes, self.hidden, self.activation, self.network, rng)
            return (
                RecurrentNetwork(torso, self.memory_size, size, gain, rng)
                if self.recurrent
                else Network(torso, size, gain, rng)
            )

        actor, critic = network(outputs, 0.01), network(1, 1.0)
        continuous = isinstance(task.action_space, spaces.Box)
        return PPOPolicy(
            spaces_of(task),
            Weights(actor, critic, np.full(outputs, self.initial_log_std, np.float32) if continuous else None),
            Moments.empty(shapes.measurements.shape) if self.normalize_observations else None,
            Moments.empty() if self.normalize_rewards else None,
        )

    def _new_learner(self, task: Task, policy: PPOPolicy, rows: int, key: jax.Array) -> PPOLearner:
        memories = Memories(*jnp.zeros((2, rows, self.memory_size), jnp.float32)) if self.recurrent else Memories()
        return PPOLearner(policy, self._optimiser().init(ravel_pytree(policy.weights)[0]), jnp.zeros(rows), memories)

    def _act(self, learner: PPOLearner, obs: Any, now: Moment) -> tuple[PPOLearner, Any, Decision]:
        policy = learner.policy

        def decide(obs: Any, before: Memories, key: jax.Array) -> tuple[Any, Decision, Memories]:
            features, mask = policy._features(obs), legal_actions(policy.action_space, obs)
            outputs, memory = _step(policy.weights.actor, features, before.actor)
            after = Memories(memory, _step(policy.weights.critic, features, before.critic)[1])
            options = policy._distribution(policy.weights, outputs, mask)
            action = options.sample(key)
            decision = Decision(features, mask, action, options.log_probability(action), before)
            return to_environment(policy.action_space, action), decision, after

        before = jax.tree.map(lambda memory: jnp.where(now.fresh, 0, memory), learner.memories)
        actions, decisions, after = jax.vmap(decide)(obs, before, split(now.key, len(learner.discounted_return)))
        return learner._replace(memories=after), actions, decisions

    def _after_step(self, learner: PPOLearner, transition: Transition, now: Moment) -> tuple[PPOLearner, Any]:
        policy = learner.policy
        successor = (jax.vmap(policy._features)(transition.next_obs), learner.memories.critic)
        if policy.observations is not None:
            seen = jax.vmap(features_of, (None, 0))(policy.observation_space, transition.obs).measurements
            policy = dataclasses.replace(policy, observations=policy.observations.including(seen, transition.active))
        so_far = self.gamma * learner.discounted_return + transition.reward
        carried = (so_far, learner.memories)
        carried = select(transition.terminated | transition.truncated, jax.tree.map(jnp.zeros_like, carried), carried)
        kept = transition._replace(obs=None, next_obs=successor, info={})
        return PPOLearner(policy, learner.optimiser, *carried), (kept, so_far)

    def _after_rollout(self, learner: PPOLearner, kept: Any, now: Moment) -> tuple[PPOLearner, dict[str, jax.Array]]:
        rollout, discounted_returns = kept
        policy = learner.policy
        if policy.returns is not None:
            returns = policy.returns.including(discounted_returns.ravel(), rollout.active.ravel())
            policy = dataclasses.replace(policy, returns=returns)
        samples = self._samples(policy, rollout)
        # One vector of weights gives the optimiser a few large operations, which compile and run sooner.
        flat, unflatten = ravel_pytree(policy.weights)
        rate = self.learning_rate * (1 - now.progress * self.anneal_learning_rate)
        clip = self.clip * (1 - now.progress * self.anneal_clip)

        def descend(carry: tuple[Any, Any], minibatch: Sample) -> tuple[tuple[Any, Any], jax.Array]:
            flat, optimiser = carry
            gradient, metrics = jax.grad(self._loss, has_aux=True)(unflatten(flat), policy, minibatch, clip)
            direction, optimiser = self._optimiser().update(ravel_pytree(gradient)[0], optimiser)
            return (flat - rate.astype(flat.dtype) * direction, optimiser), metrics

        count = len(samples.advantage)
        minibatches = min(self.minibatches, count)
        if minibatches == 1:
            (flat, optimiser), metrics = jax.lax.scan(
                lambda carry, _: descend(carry, samples), (flat, learner.optimiser), length=self.epochs
            )
        else:
            orders = jax.vmap(jax.random.permutation, (0, None))(split(now.key, self.epochs), count)
            orders = orders[:, : count - count % minibatches].reshape(self.epochs * minibatches, -1)
            (flat, optimiser), metrics = jax.lax.scan(
                lambda carry, rows: descend(carry, jax.tree.map(lambda x: x[rows], samples)),
                (flat, learner.optimiser),
                orders,
            )
        policy = dataclasses.replace(policy, weights=unflatten(flat))
        return learner._replace(policy=policy, optimiser=optimiser), dict(zip(_METRICS, metrics.mean(0), strict=True))

    def _samples(self, policy: PPOPolicy, rollout: Transition) -> Sample:
        """The rollout's [T, B] steps with their targets, as T * B samples, or as sequences of them where recurrent."""
        seen = (rollout.note.features, rollout.note.memories.critic)
        both = jax.tree.map(lambda *pair: jnp.concatenate(pair), seen, rollout.next_obs)
        critic = jax.vmap(jax.vmap(lambda *given: _step(policy.weights.critic, *given)[0][0]))
        values, next_values = jnp.split(critic(*both), 2)
        rewards = rollout.reward / policy._reward_unit()
        ends = (rollout.terminated, rollout.truncated)
        estimates = advantages(rewards, values, next_values, *ends, self.gamma, self.gae_lambda)
        samples = Sample(rollout.note, estimates, estimates + values, rollout.active, ends[0] | ends[1])
        if self.recurrent:
            steps = min(self.sequence_steps, self.rollout_steps)
            return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(values.size // steps, steps, *x.shape[2:]), samples)
        return jax.tree.map(lambda x: x.reshape(values.size, *x.shape[2:]), samples)

    def _loss(self, weights: Weights, policy: PPOPolicy, batch: Sample, clip: jax.Array) -> tuple[jax.Array, jax.Array]:
        def judge(decision: Decision, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
            options = policy._distribution(weights, outputs, decision.mask)
            return options.log_probability(decision.action) - decision.log_probability, options.entropy()

        def mean(x: jax.Array) -> jax.Array:
            return jnp.where(batch.active, x, 0).sum(-1) / jnp.maximum(batch.active.sum(), 1)

        batch, outputs, value = self._outputs(weights, batch)
        log_ratio, entropy = jax.vmap(judge)(batch.decision, outputs)
        ratio = jnp.exp(jnp.minimum(log_ratio, 20.0))
        centred = batch.advantage - mean(batch.advantage)
        advantage = centred / (jnp.sqrt(mean(centred**2)) + 1e-8)
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
        error = (value - batch.value_target) ** 2
        loss = self.value_weight * error - gain - (self.entropy_weight * entropy if self.entropy_weight else 0)
        return mean(loss), mean(jnp.stack([-gain, error, entropy, ratio - 1 - log_ratio]))  # in _METRICS' order

    def _outputs(self, weights: Weights, batch: Sample) -> tuple[Sample, jax.Array, jax.Array]:
        """A minibatch as single steps, with the actor's outputs and the critic's values for them."""
        features, memories = batch.decision.features, batch.decision.memories
        if not self.recurrent:
            return batch, jax.vmap(weights.actor)(features), jax.vmap(weights.critic)(features)[:, 0]
        outputs = jax.vmap(weights.actor.unroll)(features, memories.actor[:, 0], batch.ended)
        values = jax.vmap(weights.critic.unroll)(features, memories.critic[:, 0], batch.ended)[..., 0]
        return jax.tree.map(lambda x: x.reshape(values.size, *x.shape[2:]), (batch, outputs, values))

    def _optimiser(self) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), optax.scale_by_adam(eps=1e-5))
