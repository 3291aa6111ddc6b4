"""Deep Q-learning (Mnih et al., 2015)."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from worldwright.agents.agent import StepContext
from worldwright.agents.algorithms._inputs import Inputs, NormalizingPolicy, new_observation_stats
from worldwright.agents.algorithms._off_policy import OffPolicy, TrainState, UpdateContext
from worldwright.agents.greedy import best_action, best_value, epsilon_greedy, linear_schedule
from worldwright.agents.networks.distributions import at_action, output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Network, new_torso
from worldwright.agents.noise import uniform
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.agents.types import Metrics
from worldwright.core.naming import stored
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec


@stored("network")
class QPolicy(NormalizingPolicy):
    """Takes the legal action that a network values most."""

    network: Any  # a Network, or a RainbowNetwork

    def action_values(self, obs: PyTree) -> jax.Array:
        """float[actions]: the discounted return expected after each action, from one observation."""
        return self._values(self._inputs(self._checked(obs)).features)

    def value(self, obs: PyTree, *, action_mask: PyTree = None) -> jax.Array:
        """The discounted return expected from one observation: that of the best legal action."""
        inputs = self._inputs(self._checked(obs, action_mask))
        return best_value(self._values(inputs.features), inputs.mask)

    def _normalizer(self) -> RunningMeanStd | None:
        # Full normalisation makes early exploration find a distant goal less often.
        return self.observation_stats and self.observation_stats.tempered()

    def _values(self, features: Features) -> jax.Array:
        return self.network(features)

    def _choose(self, obs: PyTree, memory: None, key: jax.Array | None) -> tuple[PyTree, None]:
        inputs = self._inputs(obs)
        return to_environment(self.action_space, best_action(self._values(inputs.features), inputs.mask)), None


@stored("target", "optimizer")
class QTraining(NamedTuple):
    target: Any  # the target network
    optimizer: AdamState


Q = TypeVar("Q", bound=QPolicy)
QState: TypeAlias = TrainState[Q, QTraining]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeepQ(OffPolicy[Q, QTraining]):
    """An agent with one network of action values, and a target network that is copied from it periodically."""

    _default_steps = 100_000

    batch_size: int = setting(64, 1, 2**20)
    """Transitions sampled from the replay buffer for each gradient step."""
    hidden: tuple[int, ...] = setting((64, 64), 1, 2**14)
    """The widths of the hidden layers."""
    target_period: int = setting(256, 1)
    """Environment steps between copies to the target network. It is copied only between rollouts."""
    max_grad_norm: float = setting(10.0, 1e-9)
    """Clip the gradient's global norm to this."""

    def _new_training(self, policy: QPolicy) -> QTraining:
        return QTraining(policy.network, new_optimizer(policy.network))

    def _before_updates(self, state: QState[Q], written: jax.Array) -> QState[Q]:
        period = min(-(-self.target_period // self.num_envs), 2**30)
        due = written // period > (written - self.rollout_steps) // period
        target = select(due, state.policy.network, state.training.target)
        return TrainState(state.policy, QTraining(target, state.training.optimizer))

    def _apply_gradient(self, state: QState[Q], gradient: PyTree, rate: jax.Array, epsilon: float = 1e-8) -> QState[Q]:
        policy, training = state.policy, state.training
        network, optimizer = adam_step(policy.network, gradient, training.optimizer, rate, self.max_grad_norm, epsilon)
        return TrainState(dataclasses.replace(policy, network=network), QTraining(training.target, optimizer))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(DeepQ[QPolicy]):
    """Deep Q-learning, for Discrete actions."""

    name = "dqn"
    _metrics = ("value_loss", "value")

    epsilon: float = setting(1.0, 0, 1)
    """The initial probability of a random action."""
    final_epsilon: float = setting(0.05, 0, 1)
    """The probability of a random action once it has decayed."""
    exploration_share: float = setting(0.2, 0, 1)
    """The fraction of the run over which epsilon decays linearly."""
    huber: bool = False
    """Use the Huber loss. It is robust to outlying rewards, but underweights rare endings."""
    double: bool = True
    """Double DQN (van Hasselt et al., 2016): the online network picks the action that the target network values."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> QPolicy:
        torso = new_torso(feature_shapes(spec.observation_space), self.hidden, "relu", self.network, rng)
        network = Network(torso, output_size(spec.action_space), 0.1, rng)
        return QPolicy(spaces_of(spec), new_observation_stats(spec, self.normalize_observations), network)

    def _explore(self, policy: QPolicy, inputs: Inputs, rows: int, context: StepContext) -> jax.Array:
        epsilon = linear_schedule(self.epsilon, self.final_epsilon, self.exploration_share, context.progress)
        epsilon = jnp.where(context.steps < self.warm_up, 1, epsilon)
        values = jax.vmap(policy.network)(inputs.features)
        return epsilon_greedy(values, inputs.mask, epsilon, uniform(context.key, rows))

    def _update(self, state: QState, sample: Sample, update: UpdateContext) -> tuple[QState, jax.Array, Metrics]:
        features, mask = sample.next_obs.features, sample.next_obs.mask
        next_values = jax.vmap(state.training.target)(features)
        ranked = jax.vmap(state.policy.network)(features) if self.double else next_values
        target = sample.reward + sample.discount * at_action(next_values, best_action(ranked, mask))

        def loss(network: Network) -> tuple[jax.Array, jax.Array]:
            values = at_action(jax.vmap(network)(sample.obs.features), sample.action)
            losses = (optax.huber_loss if self.huber else optax.l2_loss)(values, target)
            return (sample.weight * losses).mean(), values

        (value_loss, values), gradient = jax.value_and_grad(loss, has_aux=True)(state.policy.network)
        metrics = {"value_loss": value_loss, "value": values.mean()}
        return self._apply_gradient(state, gradient, update.rate), jnp.abs(values - target), metrics
