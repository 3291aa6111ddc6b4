"""Proximal policy optimisation (Schulman et al., 2017)."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from worldwright.agents.agent import Agent, StepContext, Transition
from worldwright.agents.algorithms._inputs import NormalizingPolicy, new_observation_stats
from worldwright.agents.networks.distributions import amounts_of, distribution_of, output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Network, new_torso
from worldwright.agents.networks.recurrent import RecurrentNetwork
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer
from worldwright.agents.policy import spaces_of
from worldwright.agents.settings import code, setting
from worldwright.agents.targets import gae
from worldwright.agents.types import Array, Metrics, OwnNetwork
from worldwright.core.errors import UsageError
from worldwright.core.keys import split
from worldwright.core.naming import stored
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec

_ADAM_EPSILON = 1e-5
_METRICS = ("policy_loss", "value_loss", "entropy", "kl")


@stored("actor", "critic", "log_std")
class Weights(NamedTuple):
    """The trained parameters."""

    actor: Any  # a Network, or a RecurrentNetwork
    critic: Any
    log_std: Array | None  # float[dimensions] for Box actions, else None


def _step(network: Any, features: Features, memory: Array | None) -> tuple[jax.Array, jax.Array | None]:
    """`(output, memory)` from either kind of network."""
    return (network(features), None) if memory is None else network.step(features, memory)


@stored("weights", "return_stats")
class PPOPolicy(NormalizingPolicy):
    """An actor, with the critic that was trained beside it."""

    weights: Weights
    return_stats: RunningMeanStd | None  # of the discounted return; rewards and values are divided by its scale

    def value(self, obs: PyTree) -> jax.Array:
        """The discounted return that the critic expects from one observation, in the environment's units."""
        value, _ = _step(self.weights.critic, self._inputs(self._checked(obs)).features, self.initial_state())
        return value[0] * self._reward_scale()

    def initial_state(self) -> np.ndarray | None:
        actor = self.weights.actor
        return np.zeros(actor.size, np.float32) if isinstance(actor, RecurrentNetwork) else None

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        memory = self.initial_state() if memory is None else memory
        inputs = self._inputs(obs)
        outputs, memory = _step(self.weights.actor, inputs.features, memory)
        distribution = distribution_of(self.action_space, outputs, self.weights.log_std, inputs.mask)
        action = distribution.mode() if key is None else distribution.sample(key)
        return to_environment(self.action_space, action), memory

    def _reward_scale(self) -> jax.Array | float:
        if (stats := self.return_stats) is None:
            return 1.0
        return jnp.sqrt(stats.variance + 0.01 * stats.mean**2) + 1e-12  # a constant return has no variance


@stored("actor", "critic")
class HiddenStates(NamedTuple):
    """float[memory_size] each, or None where the networks are not recurrent."""

    actor: PyTree = None
    critic: PyTree = None


@stored("policy", "discounted_return", "memories", optimizer="actor_critic_optimizer")
class PPOLearner(NamedTuple):
    policy: PPOPolicy
    optimizer: AdamState
    discounted_return: jax.Array  # float[B]: of each row's episode so far
    memories: HiddenStates  # [B, ...]


class PolicyExtras(NamedTuple):
    """The actor's inputs and action at one step. The update reuses them, so that its first probability ratio is 1."""

    features: Features
    mask: jax.Array | None
    action: PyTree  # in the agent's units, and not clipped
    log_prob: jax.Array
    memories: HiddenStates  # from before this observation


class Rollout(NamedTuple):
    """What the update needs of one step of B rows; [T, B] once the loop has stacked them."""

    step: Transition  # without its observations and info
    next_features: Features
    next_memory: jax.Array | None  # the critic's
    discounted_return: jax.Array


class Sample(NamedTuple):
    extras: PolicyExtras
    advantage: jax.Array
    value_target: jax.Array
    active: jax.Array
    done: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPO(Agent):
    """Proximal policy optimisation, for discrete, continuous and mixed actions."""

    name = "ppo"
    _default_steps = 300_000

    num_envs: int = setting(16, 1, 2**20)
    """The number of environments stepped in parallel."""
    rollout_steps: int = setting(128, 1, 2**16)
    """Steps of each environment between updates."""
    epochs: int = setting(10, 1, 1000)
    """Passes over each rollout."""
    minibatches: int = setting(8, 1, 2**16)
    """Minibatches, and so gradient steps, in each epoch."""
    learning_rate: float = setting(1e-3)
    """Adam's initial learning rate."""
    anneal_learning_rate: bool = True
    """Decay the learning rate linearly to zero over the run."""
    gamma: float = setting(0.99, 0, 1)
    """The discount factor."""
    gae_lambda: float = setting(0.95, 0, 1)
    """The lambda of generalised advantage estimation: 0 uses one-step TD errors, and 1 whole returns."""
    clip: float = setting(0.2)
    """The surrogate objective clips the probability ratio to within this of 1."""
    anneal_clip: bool = False
    """Decay the clip range linearly to zero over the run."""
    entropy_weight: float = setting(0.0)
    """The weight of the entropy bonus."""
    value_weight: float = setting(0.5)
    """The weight of the critic's squared error."""
    max_grad_norm: float = setting(0.5, 1e-9)
    """Clip the gradient's global norm to this."""
    initial_log_std: float = setting(0.0, -20, 5)
    """The initial log standard deviation of Box actions, where a standard deviation of 1 is half their range."""
    normalize_observations: bool = True
    """Normalise Box observations by their running mean and variance."""
    normalize_rewards: bool = True
    """Divide rewards by the running standard deviation of the discounted return."""
    hidden: tuple[int, ...] = setting((64, 64), 1, 2**14)
    """The widths of the hidden layers of the actor, and of the critic."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The hidden layers' nonlinearity."""
    recurrent: bool = False
    """Give the actor and the critic a GRU each, for tasks where one observation is not enough."""
    memory_size: int = setting(32, 1, 2**14)
    """The size of each GRU's hidden state."""
    sequence_steps: int = setting(32, 1, 2**16)
    """The length of backpropagation through time. It must divide rollout_steps, or exceed it."""
    shared_critic: bool | None = None
    """With several agents: learn from a critic that sees the whole world (MAPPO). By default, where that is small."""
    network: OwnNetwork | None = code()
    """Your own Equinox module, or a function from a key to one, in place of the hidden layers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recurrent and self.rollout_steps % min(self.sequence_steps, self.rollout_steps):
            raise UsageError(
                f"Rollouts of {self.rollout_steps} steps cannot be cut into sequences of {self.sequence_steps}. "
                "Make rollout_steps a multiple of sequence_steps."
            )

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> PPOPolicy:
        shapes, outputs = feature_shapes(spec.observation_space), output_size(spec.action_space)

        def network(size: int, gain: float) -> Network | RecurrentNetwork:
            torso = new_torso(shapes, self.hidden, self.activation, self.network, rng)
            return (
                RecurrentNetwork(torso, self.memory_size, size, gain, rng)
                if self.recurrent
                else Network(torso, size, gain, rng)
            )

        actor, critic = network(outputs, 0.01), network(1, 1.0)
        amounts = amounts_of(spec.action_space)
        return PPOPolicy(
            spaces_of(spec),
            new_observation_stats(spec, self.normalize_observations),
            Weights(actor, critic, np.full(amounts, self.initial_log_std, np.float32) if amounts else None),
            RunningMeanStd.empty() if self.normalize_rewards else None,
        )

    def _new_learner(self, policy: PPOPolicy, rows: int, info_shapes: Callable[[], PyTree]) -> PPOLearner:
        memories = (
            HiddenStates(*jnp.zeros((2, rows, self.memory_size), jnp.float32)) if self.recurrent else HiddenStates()
        )
        return PPOLearner(policy, new_optimizer(policy.weights), jnp.zeros(rows), memories)

    def _act(self, learner: PPOLearner, obs: PyTree, context: StepContext) -> tuple[PPOLearner, PyTree, PolicyExtras]:
        policy = learner.policy

        def act(obs: PyTree, before: HiddenStates, key: jax.Array) -> tuple[PyTree, PolicyExtras, HiddenStates]:
            inputs = policy._inputs(obs)
            outputs, actor_memory = _step(policy.weights.actor, inputs.features, before.actor)
            _, critic_memory = _step(policy.weights.critic, inputs.features, before.critic)
            distribution = distribution_of(policy.action_space, outputs, policy.weights.log_std, inputs.mask)
            action: PyTree = distribution.sample(key)
            extras = PolicyExtras(inputs.features, inputs.mask, action, distribution.log_prob(action), before)
            return to_environment(policy.action_space, action), extras, HiddenStates(actor_memory, critic_memory)

        before = jax.tree.map(lambda memory: jnp.where(context.just_reset, 0, memory), learner.memories)
        actions, extras, after = jax.vmap(act)(obs, before, split(context.key, len(learner.discounted_return)))
        return learner._replace(memories=after), actions, extras

    def _after_step(self, learner: PPOLearner, step: Transition, context: StepContext) -> tuple[PPOLearner, Rollout]:
        next_features = jax.vmap(learner.policy._inputs)(step.next_obs).features
        policy = learner.policy._with_observations(step.obs, step.active)
        so_far = self.gamma * learner.discounted_return + step.reward
        kept = Rollout(step._replace(obs=None, next_obs=None, info={}), next_features, learner.memories.critic, so_far)
        carried = (so_far, learner.memories)
        carried = select(step.done, jax.tree.map(jnp.zeros_like, carried), carried)
        return PPOLearner(policy, learner.optimizer, *carried), kept

    def _after_rollout(self, learner: PPOLearner, rollout: Rollout, context: StepContext) -> tuple[PPOLearner, Metrics]:
        policy = learner.policy
        if policy.return_stats is not None:
            stats = policy.return_stats.updated(rollout.discounted_return.ravel(), rollout.step.active.ravel())
            policy = dataclasses.replace(policy, return_stats=stats)
        samples = self._samples(policy, rollout, context.values)
        flat, unflatten = ravel_pytree(policy.weights)  # one vector is also quicker to carry through the scan
        rate = self.learning_rate * context.annealing(self.anneal_learning_rate)
        clip = self.clip * context.annealing(self.anneal_clip)

        def update(carry: tuple[jax.Array, AdamState], rows: jax.Array | None) -> tuple[PyTree, jax.Array]:
            flat, optimizer = carry
            minibatch = samples if rows is None else jax.tree.map(lambda x: x[rows], samples)
            gradient, metrics = jax.grad(self._loss, has_aux=True)(unflatten(flat), policy, minibatch, clip)
            flat_gradient, _ = ravel_pytree(gradient)
            return adam_step(flat, flat_gradient, optimizer, rate, self.max_grad_norm, _ADAM_EPSILON), metrics

        count = len(samples.advantage)
        minibatches = min(self.minibatches, count)
        orders = None  # with one minibatch there is nothing to shuffle
        if minibatches > 1:
            orders = jax.vmap(jax.random.permutation, (0, None))(split(context.key, self.epochs), count)
            orders = orders[:, : count - count % minibatches].reshape(self.epochs * minibatches, -1)
        (flat, optimizer), metrics = jax.lax.scan(update, (flat, learner.optimizer), orders, self.epochs * minibatches)
        policy = dataclasses.replace(policy, weights=unflatten(flat))
        missed, total = (jnp.var(x, where=samples.active) for x in (samples.advantage, samples.value_target))
        means = dict(zip(_METRICS, metrics.mean(0), strict=True)) | {"explained_variance": 1 - missed / total}
        return learner._replace(policy=policy, optimizer=optimizer), means

    def _samples(self, policy: PPOPolicy, rollout: Rollout, shared: PyTree = None) -> Sample:
        """The rollout's [T, B] steps with their targets, as T * B samples, or as sequences of them where recurrent."""

        def value(features: Features, memory: jax.Array | None) -> jax.Array:
            output, _ = _step(policy.weights.critic, features, memory)
            return output[0]

        step, extras = rollout.step, rollout.step.policy_extras
        before, after = (extras.features, extras.memories.critic), (rollout.next_features, rollout.next_memory)
        both = jax.tree.map(lambda *pair: jnp.concatenate(pair), before, after)
        values, next_values = jnp.split(jax.vmap(jax.vmap(value))(*both), 2)
        if shared is not None:
            values, next_values = (x / policy._reward_scale() for x in shared)
        rewards = step.reward / policy._reward_scale()
        advantages = gae(rewards, values, next_values, step.terminated, step.truncated, self.gamma, self.gae_lambda)
        samples = Sample(extras, advantages, advantages + values, step.active, step.done)
        if self.recurrent:
            steps = min(self.sequence_steps, self.rollout_steps)
            return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(values.size // steps, steps, *x.shape[2:]), samples)
        return jax.tree.map(lambda x: x.reshape(values.size, *x.shape[2:]), samples)

    def _loss(self, weights: Weights, policy: PPOPolicy, batch: Sample, clip: jax.Array) -> tuple[jax.Array, jax.Array]:
        def log_ratio_and_entropy(extras: PolicyExtras, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
            distribution = distribution_of(policy.action_space, outputs, weights.log_std, extras.mask)
            return distribution.log_prob(extras.action) - extras.log_prob, distribution.entropy()

        def mean(x: jax.Array) -> jax.Array:
            return jnp.where(batch.active, x, 0).sum(-1) / jnp.maximum(batch.active.sum(), 1)

        batch, outputs, value = self._outputs(weights, batch)
        log_ratio, entropy = jax.vmap(log_ratio_and_entropy)(batch.extras, outputs)
        ratio = jnp.exp(jnp.minimum(log_ratio, 20.0))
        centred = batch.advantage - mean(batch.advantage)
        advantage = centred / (jnp.sqrt(mean(centred**2)) + 1e-8)
        surrogate = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
        error = (value - batch.value_target) ** 2
        loss = self.value_weight * error - surrogate - (self.entropy_weight * entropy if self.entropy_weight else 0)
        return mean(loss), mean(jnp.stack([-surrogate, error, entropy, ratio - 1 - log_ratio]))  # in _METRICS' order

    def _outputs(self, weights: Weights, batch: Sample) -> tuple[Sample, jax.Array, jax.Array]:
        """A minibatch as single steps, with the actor's outputs and the critic's values for them."""
        features, memories = batch.extras.features, batch.extras.memories
        if not self.recurrent:
            return batch, jax.vmap(weights.actor)(features), jax.vmap(weights.critic)(features)[:, 0]
        outputs = jax.vmap(weights.actor.unroll)(features, memories.actor[:, 0], batch.done)
        values = jax.vmap(weights.critic.unroll)(features, memories.critic[:, 0], batch.done)[..., 0]
        return jax.tree.map(lambda x: x.reshape(values.size, *x.shape[2:]), (batch, outputs, values))
