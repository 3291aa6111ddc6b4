"""Proximal policy optimisation (Schulman et al., 2017)."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from worldwright.agents.agent import Agent, Forked, Learner, StepContext, TracedAgent, Transition
from worldwright.agents.algorithms._inputs import NormalizingPolicy
from worldwright.agents.algorithms._ppo_update import (
    ActionSpace,
    Fit,
    Sample,
    Weights,
    active_mean,
    active_variance,
    fitted,
    merged,
    parted,
    reweighted,
)
from worldwright.agents.defaults import TaskProfile, ppo_settings
from worldwright.agents.networks.distributions import amounts_of, distribution_of, output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.items import ItemLayout, ItemNetwork, ItemTorso, item_layout
from worldwright.agents.networks.layers import Network, new_torso
from worldwright.agents.networks.recurrent import RecurrentNetwork
from worldwright.agents.noise import next_normal, permutations
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.novelty import novelty_rewards
from worldwright.agents.optimizer import AdamState, new_optimizer
from worldwright.agents.policy import spaces_of
from worldwright.agents.settings import by_task, code, setting
from worldwright.agents.targets import gae
from worldwright.agents.types import Array, Metrics, OwnNetwork
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import split
from worldwright.core.naming import stored
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.core.xla_options import ONE_THREAD_EACH, QUICKLY, WIDE_VECTORS
from worldwright.sources.spec import EnvSpec

_SETTLED_COUNT = 2000  # until a normaliser has seen so many observations, each step changes their features
_PATIENCE = 150  # rollouts. A memory takes longer to find its use
_MANY_ROWS = 64


def _step(network: Any, features: Features, memory: Array | None) -> tuple[jax.Array, jax.Array | None]:
    """`(output, memory)` from either kind of network."""
    return (network(features), None) if memory is None else network.step(features, memory)


@stored("weights", "return_stats")
class PPOPolicy(NormalizingPolicy):
    """An actor, with the critic that was trained beside it."""

    weights: Weights
    return_stats: RunningMeanStd | None  # of the discounted return; rewards and values are divided by its scale
    layout: ItemLayout | None = eqx.field(static=True, default=None)
    requires_memory: bool = eqx.field(static=True, default=False)

    def __call__(self, obs: PyTree, *, action_mask: PyTree = None) -> PyTree:
        if self.requires_memory:
            raise UsageError(
                "This policy has a memory, since its task needs one, and policy(obs) would play without it. Begin each "
                "episode with memory = policy.initial_state(), and call action, memory = policy.act(obs, memory). "
                "Or train with recurrent=False."
            )
        return super().__call__(obs, action_mask=action_mask)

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

    def _features(self, obs: PyTree) -> Features:
        return self.layout.features(self.observation_space, self._seen(obs)) if self.layout else super()._features(obs)

    def _normalizer(self) -> RunningMeanStd | None:
        stats = self.observation_stats
        return self.layout.pooled(stats) if self.layout and stats else stats

    def _reward_scale(self) -> jax.Array | float:
        if (stats := self.return_stats) is None:
            return 1.0
        return jnp.sqrt(stats.variance + 0.01 * stats.mean**2) + 1e-12  # a constant return has no variance


@stored("actor", "critic")
class HiddenStates(NamedTuple):
    """float[memory_size] each, or None where the networks are not recurrent."""

    actor: PyTree = None
    critic: PyTree = None


@stored(
    "policy",
    "discounted_return",
    "memories",
    "rewards_found",
    "rate_share",
    "noise",
    optimizer="actor_critic_optimizer",
)
class PPOLearner(NamedTuple):
    policy: PPOPolicy
    optimizer: AdamState  # of all its weights as one vector
    discounted_return: jax.Array  # float[B]: of each row's episode so far
    memories: HiddenStates  # [B, ...]
    rewards_found: jax.Array | None = None  # float[]: as `novelty_rewards` counts them, if it seeks novelty
    rate_share: jax.Array | None = None  # float[]: of the learning rate, that `max_kl` leaves the actor
    noise: jax.Array | None = None  # float[B, amounts]: of the last step, if it is correlated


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPO(Agent):
    """Proximal policy optimisation, for discrete, continuous and mixed actions. None means: chosen for the task."""

    name = "ppo"
    _default_steps = 300_000
    _traced = (
        *("learning_rate", "anneal_share", "gamma", "gae_lambda", "clip"),
        *("entropy_weight", "value_weight", "max_grad_norm", "initial_log_std"),
    )
    _update_options, _fuses = ONE_THREAD_EACH | WIDE_VECTORS, True

    num_envs: int = by_task(1, 2**20)
    """The number of environments stepped in parallel."""
    rollout_steps: int = by_task(1, 2**16)
    """Steps of each environment between updates."""
    epochs: int = by_task(1, 1000)
    """Passes over each rollout."""
    minibatches: int = by_task(1, 2**16)
    """Minibatches, and so gradient steps, in each epoch."""
    optimizer: Literal["adam", "muon"] = by_task()
    """Muon orthogonalises the steps of the hidden layers. Where learning_rate is given, the default is adam."""
    learning_rate: float = by_task()
    """The initial learning rate."""
    anneal_learning_rate: bool = True
    """Decay the learning rate linearly to zero."""
    anneal_share: float = by_task(0.01, 1)
    """The last part of the run, over which it decays."""
    max_kl: float = by_task()
    """Lower the actor's learning rate while the mean KL divergence of an update exceeds this. 0 sets no limit."""
    gamma: float = by_task(0, 1)
    """The discount factor."""
    gae_lambda: float = by_task(0, 1)
    """The lambda of generalised advantage estimation: 0 uses one-step TD errors, and 1 whole returns."""
    clip: float = setting(0.2)
    """The surrogate objective clips the probability ratio to within this of 1."""
    anneal_clip: bool = False
    """Decay the clip range likewise."""
    entropy_weight: float = by_task()
    """The weight of the entropy bonus."""
    seek_novelty: bool = by_task()
    """Reward unusual observations, until the environment's own rewards have been found."""
    value_weight: float = setting(0.5)
    """The weight of the critic's squared error."""
    max_grad_norm: float = setting(0.5, 1e-9)
    """Clip the gradient's norm to this."""
    separate_updates: bool = by_task()
    """Update the actor and the critic apart, on a core each. The gradient of each is then clipped by itself."""
    initial_log_std: float = by_task(-20, 5)
    """The initial log standard deviation of Box actions, where a standard deviation of 1 is half their range."""
    noise_correlation: float = by_task(0, 0.99)
    """The correlation of a Box action's noise from one step of training to the next. It makes longer movements."""
    normalize_observations: bool = True
    """Normalise Box observations by their running mean and variance."""
    normalize_rewards: bool = True
    """Divide rewards by the running standard deviation of the discounted return."""
    hidden: tuple[int, ...] = by_task(1, 2**14)
    """The widths of the hidden layers of the actor, and of the critic."""
    activation: Literal["tanh", "relu"] = by_task()
    """The hidden layers' nonlinearity."""
    score_items: bool = by_task()
    """Where the actions are the items of a set or the cells of a grid, score each with the same weights."""
    recurrent: bool = by_task()
    """Give the actor and the critic a GRU each, for tasks where one observation is not enough."""
    require_memory: bool = by_task()
    """Refuse policy(obs), which plays from a blank memory. By default, where `recurrent` was not given."""
    memory_size: int = setting(32, 1, 2**14)
    """The size of each GRU's hidden state."""
    sequence_steps: int = by_task(1, 2**16)
    """The length of backpropagation through time. It must divide rollout_steps, or exceed it."""
    overlap: bool = by_task()
    """Collect the next rollout during the update, with the policy from before it."""
    shared_critic: bool | None = None
    """With several agents: learn from a critic that sees the whole world (MAPPO). By default, where that is small."""
    network: OwnNetwork | None = code()
    """Your own Equinox module, or a function from a key to one, in place of the hidden layers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.recurrent and self.rollout_steps and self.sequence_steps
        if known and self.rollout_steps % min(self.sequence_steps, self.rollout_steps):
            raise UsageError(
                f"Rollouts of {self.rollout_steps} steps cannot be cut into sequences of {self.sequence_steps}. "
                "Make rollout_steps a multiple of sequence_steps."
            )

    def _defaults(self, task: TaskProfile) -> dict[str, Any]:
        return ppo_settings(task, self.settings(), self.network is not None)

    @property
    def _collect_options(self) -> dict[str, Any]:  # type: ignore[override]
        # From so many rows on, the newer code generator halves a step's time, and repays its slower compiling.
        return self._update_options if self.num_envs >= _MANY_ROWS else QUICKLY

    @property
    def held_share(self) -> float:
        return 1 - self.anneal_share

    @property
    def patience(self) -> int:
        return _PATIENCE * (2 if self.recurrent else 1) * self.num_envs * self.rollout_steps

    @property
    def lags(self) -> bool:
        return self.overlap

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> PPOPolicy:
        space, outputs, amounts = spec.observation_space, output_size(spec.action_space), amounts_of(spec.action_space)
        plain = not self.score_items or self.recurrent or self.network is not None
        if layout := None if plain else item_layout(space, spec.action_space):
            shapes = jax.eval_shape(lambda obs: layout.features(space, obs), shapes_of(space))
        else:
            shapes = feature_shapes(space)

        def network(size: int, gain: float, acts: bool) -> Any:
            if layout:
                return (ItemNetwork if acts else Network)(ItemTorso(layout, shapes, self.hidden, rng), size, gain, rng)
            torso = new_torso(shapes, self.hidden, self.activation, self.network, rng)
            if self.recurrent:
                return RecurrentNetwork(torso, self.memory_size, size, gain, rng)
            return Network(torso, size, gain, rng)

        log_std = np.full(amounts, self.initial_log_std, np.float32) if amounts else None
        return PPOPolicy(
            spaces_of(spec),
            RunningMeanStd.empty(shapes.measurements.shape) if self.normalize_observations else None,
            Weights(network(outputs, 0.01, True), network(1, 1.0, False), log_std),
            RunningMeanStd.empty() if self.normalize_rewards else None,
            layout,
            self.recurrent and self.require_memory,
        )

    def _new_learner(self, policy: PPOPolicy, rows: int, info_shapes: Callable[[], PyTree]) -> PPOLearner:
        memories = (
            HiddenStates(*jnp.zeros((2, rows, self.memory_size), jnp.float32)) if self.recurrent else HiddenStates()
        )
        found = jnp.zeros((), jnp.float32) if self.seek_novelty else None
        share = jnp.ones((), jnp.float32) if self.max_kl else None
        amounts = amounts_of(policy.action_space)
        noise = jnp.zeros((rows, amounts), jnp.float32) if self.noise_correlation and amounts else None
        return PPOLearner(policy, new_optimizer(policy.weights), jnp.zeros(rows), memories, found, share, noise)

    def _act(self, learner: PPOLearner, obs: PyTree, context: StepContext) -> tuple[PPOLearner, PyTree, PolicyExtras]:
        policy, noise, key = learner.policy, learner.noise, context.key
        if noise is not None:
            # Each step's noise is still a standard normal, and PPO scores it alone (Hollenstein et al., 2024).
            key, own = split(key, 2)
            noise = next_normal(own, noise, self.noise_correlation)

        def act(obs: PyTree, before: HiddenStates, key: jax.Array, noise: jax.Array | None) -> tuple[PyTree, ...]:
            inputs = policy._inputs(obs)
            outputs, actor_memory = _step(policy.weights.actor, inputs.features, before.actor)
            critic_memory = policy.weights.critic.step(inputs.features, before.critic)[1] if self.recurrent else None
            distribution = distribution_of(policy.action_space, outputs, policy.weights.log_std, inputs.mask)
            action: PyTree = distribution.sample(key, noise)
            extras = PolicyExtras(inputs.features, inputs.mask, action, distribution.log_prob(action), before)
            return to_environment(policy.action_space, action), extras, HiddenStates(actor_memory, critic_memory)

        before = jax.tree.map(lambda memory: jnp.where(context.just_reset, 0, memory), learner.memories)
        actions, extras, after = jax.vmap(act)(obs, before, split(key, len(learner.discounted_return)), noise)
        return learner._replace(memories=after, noise=noise), actions, extras

    def _after_step(self, learner: PPOLearner, step: Transition, context: StepContext) -> tuple[PPOLearner, Rollout]:
        next_features = jax.vmap(learner.policy._inputs)(step.next_obs).features
        policy = learner.policy._with_observations(step.obs, step.active)
        so_far = self.gamma * learner.discounted_return + step.reward
        kept = Rollout(step._replace(obs=None, next_obs=None, info={}), next_features, learner.memories.critic, so_far)
        carried = (so_far, learner.memories)
        so_far, memories = select(step.done, jax.tree.map(jnp.zeros_like, carried), carried)
        return learner._replace(policy=policy, discounted_return=so_far, memories=memories), kept

    def _after_rollout(self, learner: PPOLearner, rollout: Rollout, context: StepContext) -> tuple[Learner, Metrics]:
        forked, metrics = self._fork(learner, rollout, context)
        updated, more = forked.finished()
        return updated, metrics | more

    def _fork(self, learner: PPOLearner, rollout: Rollout, context: StepContext) -> tuple[Forked, Metrics]:
        """Work out the targets, and leave the gradient steps as jobs."""
        policy, step, found = learner.policy, rollout.step, learner.rewards_found
        if policy.return_stats is not None:
            stats = policy.return_stats.updated(rollout.discounted_return.ravel(), step.active.ravel())
            policy = dataclasses.replace(policy, return_stats=stats)
        rewards = step.reward / (scale := policy._reward_scale())
        if found is not None:
            bonus, found = novelty_rewards(rollout.next_features, step, found, self.gamma)
            rewards += bonus
        values, next_values = [x / scale for x in context.values] if context.values else _values(policy, rollout)
        advantages = gae(rewards, values, next_values, step.terminated, step.truncated, self.gamma, self.gae_lambda)
        missed, total = (active_variance(x, step.active) for x in (advantages, advantages + values))
        standardized = (advantages - active_mean(advantages, step.active)) / (jnp.sqrt(missed) + 1e-8)

        extras, done = step.policy_extras, step.done if self.recurrent else None
        taken = (extras.mask, extras.action, extras.log_prob)
        for_actor = self._as_samples(
            Sample(extras.features, extras.memories.actor, done, step.active, standardized, taken)
        )
        for_critic = self._as_samples(
            Sample(extras.features, extras.memories.critic, done, step.active, advantages + values)
        )
        if self.overlap:
            for_actor = reweighted(policy.weights, policy.action_space, for_actor)
        count = len(for_actor.active)
        minibatches = min(self.minibatches, count)
        orders = permutations(context.key, self.epochs, count)[:, : count - count % minibatches]
        shared = (
            TracedAgent.of(self, jnp),
            ActionSpace(Static(policy.action_space)),
            orders.reshape(self.epochs * minibatches, -1),
            context.annealing(self.anneal_learning_rate, self.anneal_share),
            self.clip * context.annealing(self.anneal_clip, self.anneal_share),
        )
        whole = Fit(policy.weights, learner.optimizer, {}, learner.rate_share)
        jobs = [Partial(fitted, whole, for_actor, for_critic, *shared)]
        if self.separate_updates:
            actor, critic = parted(whole)
            jobs = [
                Partial(fitted, actor, for_actor, None, *shared),
                Partial(fitted, critic, None, for_critic, *shared),
            ]
        forked = Forked(learner._replace(policy=policy, rewards_found=found), tuple(jobs), _joined)
        return forked, {"explained_variance": 1 - missed / total}

    def _as_samples(self, steps: Sample) -> Sample:
        """From [T, B] steps."""
        count, length = steps.active.size, min(self.sequence_steps, self.rollout_steps)
        if self.recurrent:
            return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(count // length, length, *x.shape[2:]), steps)
        return jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), steps)


def _values(policy: PPOPolicy, rollout: Rollout) -> tuple[jax.Array, jax.Array]:
    """float[T, B] each: the critic's values before each step, and after it."""

    @jax.vmap
    def value(features: Features, memory: jax.Array | None) -> jax.Array:
        output, _ = _step(policy.weights.critic, features, memory)
        return output[0]

    extras, truncated = rollout.step.policy_extras, rollout.step.truncated
    values = jax.vmap(value)(extras.features, extras.memories.critic)
    # A step leads to where the next begins, but for the last and those cut off. Each pass values one of them a row.
    times, rows = np.arange(len(values))[:, None], np.arange(values.shape[1])

    def value_one(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        next_values, due = carry
        first = due.argmax(axis=0)
        after = jax.tree.map(lambda x: x[first, rows], (rollout.next_features, rollout.next_memory))
        now = due & (times == first)
        return jnp.where(now, value(*after), next_values), due & ~now

    unsettled = False if (stats := policy.observation_stats) is None else stats.count < _SETTLED_COUNT
    start = (jnp.roll(values, -1, axis=0), truncated | (times == len(values) - 1) | unsettled)
    return values, jax.lax.while_loop(lambda carry: carry[1].any(), value_one, start)[0]


def _joined(learner: PPOLearner, *fits: Fit) -> tuple[PPOLearner, Metrics]:
    weights, optimizer, metrics, rate_share = merged(*fits)
    policy = dataclasses.replace(learner.policy, weights=weights)
    return learner._replace(policy=policy, optimizer=optimizer, rate_share=rate_share), metrics
