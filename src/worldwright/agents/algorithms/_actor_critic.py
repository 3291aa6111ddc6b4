"""What DDPG, TD3 and SAC share: a tanh actor, critics of its actions, target networks, and hindsight."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import StepContext
from worldwright.agents.algorithms._inputs import Inputs, NormalizingPolicy
from worldwright.agents.algorithms._off_policy import OffPolicy, T
from worldwright.agents.defaults import TaskProfile, actor_critic_settings
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Dense, Network, OwnTorso, Torso, new_torso
from worldwright.agents.noise import normal
from worldwright.agents.optimizer import AdamState, adam_step
from worldwright.agents.replay.buffer import Experience, Hindsight, Sample
from worldwright.agents.settings import by_task, setting
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec


@stored("torso", "layers", "head")
class Critic(eqx.Module):
    """Q(s, a). The action is concatenated after the torso, so that a user's network can be the torso."""

    torso: Torso | OwnTorso
    layers: tuple[Dense, ...]
    head: Dense
    residual: bool = eqx.field(static=True)

    def __init__(
        self, torso: Torso | OwnTorso, actions: int, hidden: Sequence[int], residual: bool, rng: np.random.Generator
    ) -> None:
        sizes, self.residual = [torso.size + actions, *hidden], residual
        self.torso, self.layers = torso, tuple(Dense(*pair, rng) for pair in itertools.pairwise(sizes))
        self.head = Dense(sizes[-1], 1, rng, 0.1)

    def __call__(self, features: Features, action: jax.Array) -> jax.Array:
        x = jnp.concatenate([self.torso(features), action])
        for layer in self.layers:
            if not self.residual:
                x = jax.nn.relu(layer(x))
            else:  # normalising keeps the values of unseen actions bounded
                change = jax.nn.relu(jax.nn.standardize(layer(x)))
                x = x + change if layer is not self.layers[0] and x.shape == change.shape else change
        return self.head(x)[0]


Critics = tuple[Critic, ...]


def min_q(critics: Sequence[Critic], features: Features, action: jax.Array) -> jax.Array:
    """The lowest of the critics' values of one action."""
    return functools.reduce(jnp.minimum, [critic(features, action) for critic in critics])


def zero_masked(action: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`action` with its masked dimensions at 0."""
    return action if mask is None else jnp.where(mask, action, 0)


@stored("actor", "critics")
class ActorCriticPolicy(NormalizingPolicy):
    """An actor, with the critics that were trained beside it."""

    actor: Network
    critics: Critics

    def value(self, obs: PyTree) -> jax.Array:
        """The discounted return that the critics expect after the greedy action, from one observation."""
        inputs = self._inputs(self._checked(obs))
        return min_q(self.critics, inputs.features, self._greedy(self.actor, inputs))

    def _greedy(self, actor: Network, inputs: Inputs) -> jax.Array:
        return zero_masked(jnp.tanh(actor(inputs.features)[: output_size(self.action_space)]), inputs.mask)

    def _choose(self, obs: PyTree, memory: None, key: jax.Array | None) -> tuple[PyTree, None]:
        return to_environment(self.action_space, self._greedy(self.actor, self._inputs(obs))), None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorCritic(OffPolicy[ActorCriticPolicy, T]):
    """An off-policy agent for bounded Box actions, which it scales to [-1, 1]. None means: chosen for the task."""

    _default_steps = 20_000
    _surveys = False
    _critic_count: ClassVar[int] = 2

    num_envs: int = by_task(1, 2**20)
    """The number of environments stepped in parallel."""
    updates_per_step: float = by_task(1e-6, 1000)
    """Gradient steps for each environment step collected, whatever the number of environments."""
    buffer_size: int = by_task(1, 2**30)
    """The replay buffer's capacity in transitions, rounded up to whole rollouts."""
    warm_up: int = by_task()
    """Steps of random play before learning starts."""
    learning_rate: float = by_task()
    """Adam's initial learning rate."""
    anneal_share: float = by_task(0.01, 1)
    """The last part of the run, over which the learning rate decays."""
    residual_critic: bool = by_task()
    """Build each critic of residual blocks with layer normalisation."""
    n_step: int = setting(1, 1, 1000)
    """The number of rewards in each n-step return."""
    tau: float = by_task(0, 1)
    """The Polyak coefficient: the fraction by which each update moves the target networks to the trained ones."""
    hindsight: bool = True
    """On a goal environment, use hindsight experience replay: relabel goals with ones that were reached later."""
    hindsight_share: float = setting(0.8, 0, 1)
    """The fraction of each minibatch that is relabelled."""

    def _defaults(self, task: TaskProfile) -> dict[str, Any]:
        return actor_critic_settings(task)

    @property
    def held_share(self) -> float:
        return 0.0 if self.prioritized else 1 - self.anneal_share  # priorities have a schedule of their own

    @property
    def patience(self) -> int:
        return max(super().patience, 10 * self.warm_up)

    def _annealing(self, context: StepContext) -> jax.Array:
        return context.annealing(self.anneal_learning_rate, self.anneal_share)

    def _specialized(self, spec: EnvSpec) -> Self:
        return dataclasses.replace(self, hindsight=self.hindsight and spec.goals)

    def _new_networks(self, spec: EnvSpec, outputs: int, rng: np.random.Generator) -> tuple[Network, Critics]:
        shapes, actions = feature_shapes(spec.observation_space), output_size(spec.action_space)
        actor = Network(new_torso(shapes, self.hidden, "relu", self.network, rng), outputs, 0.01, rng)
        torsos = [new_torso(shapes, (), "relu", self.network, rng) for _ in range(self._critic_count)]
        return actor, tuple(Critic(torso, actions, self.hidden, self.residual_critic, rng) for torso in torsos)

    def _explore(self, policy: ActorCriticPolicy, inputs: Inputs, rows: int, context: StepContext) -> jax.Array:
        noise = normal(context.key, rows, output_size(policy.action_space))
        uniform = jax.lax.erf(noise * np.float32(0.5**0.5))  # in (-1, 1)
        actions = jnp.where(context.steps < self.warm_up, uniform, self._noisy_actions(policy, inputs, noise))
        return zero_masked(actions, inputs.mask)

    def _noisy_actions(self, policy: ActorCriticPolicy, inputs: Inputs, noise: jax.Array) -> jax.Array:
        """Exploring actions, from standard normal `noise` of their shape."""
        raise NotImplementedError

    def _update_critics(
        self, critics: Critics, optimizer: AdamState, sample: Sample, next_values: jax.Array, rate: jax.Array
    ) -> tuple[Critics, AdamState, jax.Array, Metrics]:
        """One gradient step on the squared TD error: `(critics, optimizer, TD errors, metrics)`."""
        target = sample.reward + sample.discount * next_values

        def loss(critics: Critics) -> tuple[jax.Array, jax.Array]:
            errors = jnp.stack([jax.vmap(critic)(sample.obs.features, sample.action) - target for critic in critics])
            return (sample.weight * errors**2).mean(), jnp.abs(errors).mean(axis=0)

        (value_loss, errors), gradient = jax.value_and_grad(loss, has_aux=True)(critics)
        critics, optimizer = adam_step(critics, gradient, optimizer, rate)
        return critics, optimizer, errors, {"value_loss": value_loss, "value": target.mean()}

    @property
    def _stores_info(self) -> bool:
        return self.hindsight

    def _hindsight(self, draws: jax.Array, context: StepContext) -> Hindsight | None:
        if not self.hindsight:
            return None
        relabel, position = draws
        goal_reward = functools.partial(context.envs.relabel, context.env_state)
        return Hindsight(goal_reward, relabel < self.hindsight_share, position)

    def _update_normalizer(self, policy: ActorCriticPolicy, steps: Experience) -> ActorCriticPolicy:
        if self.hindsight:  # or a goal that never changes would have no variance, and relabelled ones would be clipped
            reached = steps.obs | {"desired_goal": steps.next_obs["achieved_goal"]}
            policy = policy._with_observations(reached, steps.active)
        return super()._update_normalizer(policy, steps)
