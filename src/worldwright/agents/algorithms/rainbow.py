"""Rainbow (Hessel et al., 2018): double, dueling, prioritised, multi-step, distributional and noisy DQN."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import StepContext
from worldwright.agents.algorithms._inputs import Inputs, new_observation_stats
from worldwright.agents.algorithms._off_policy import UpdateContext
from worldwright.agents.algorithms.dqn import DeepQ, QPolicy, QState
from worldwright.agents.greedy import best_action, epsilon_greedy
from worldwright.agents.networks.distributions import at_action, output_size
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import OwnTorso, Torso, new_torso
from worldwright.agents.noise import normal, uniform
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.settings import setting
from worldwright.agents.types import Array, Metrics
from worldwright.core.errors import UsageError
from worldwright.core.keys import split
from worldwright.core.naming import stored
from worldwright.sources.spec import EnvSpec

_ADAM_EPSILON = 1.5e-4
_TOLERATED_SHARE_OUTSIDE = 0.001


@stored("weight", "bias", "weight_std", "bias_std")
class NoisyDense(eqx.Module):
    """An affine layer with learned, factorised Gaussian noise on its weights (Fortunato et al., 2018)."""

    weight: Array  # float[inputs, outputs]
    bias: Array  # float[outputs]
    weight_std: Array
    bias_std: Array

    def __init__(self, inputs: int, outputs: int, noise: float, rng: np.random.Generator) -> None:
        bound = 1 / math.sqrt(inputs)
        self.weight = rng.uniform(-bound, bound, (inputs, outputs)).astype(np.float32)
        self.bias = rng.uniform(-bound, bound, outputs).astype(np.float32)
        self.weight_std, self.bias_std = (np.full_like(mean, noise * bound) for mean in (self.weight, self.bias))

    @property
    def noise_size(self) -> int:
        return sum(self.weight.shape)

    def __call__(self, x: jax.Array, noise: jax.Array | None) -> jax.Array:
        """`noise` is `noise_size` numbers from `draw_noise`, or None for the mean weights."""
        if noise is None:
            return x @ self.weight + self.bias
        into, out = jnp.split(noise, [len(x)])
        return x @ self.weight + self.bias + ((x * into) @ self.weight_std + self.bias_std) * out


def draw_noise(key: jax.Array, copies: int, size: int) -> jax.Array:
    """float[copies, size]: signed roots of normals, whose products perturb the weights."""
    noise = normal(key, copies, size)
    return jnp.sign(noise) * jnp.sqrt(jnp.abs(noise))


@stored("torso", "hidden", "head")
class RainbowNetwork(eqx.Module):
    """From an observation's features to each action's distribution of returns."""

    torso: Torso | OwnTorso
    hidden: NoisyDense
    head: NoisyDense  # the value's logits, then each action's advantages
    atoms: int = eqx.field(static=True)

    @property
    def noise_size(self) -> int:
        return self.hidden.noise_size + self.head.noise_size

    def __call__(self, features: Features, noise: jax.Array | None = None) -> jax.Array:
        """float[actions, atoms]: logits."""
        first, second = (None, None) if noise is None else jnp.split(noise, [self.hidden.noise_size])
        streams = self.head(jax.nn.relu(self.hidden(self.torso(features), first)), second).reshape(-1, self.atoms)
        return dueling(streams[0], streams[1:])


def dueling(value: jax.Array, advantages: jax.Array) -> jax.Array:
    """Logits, [actions, atoms], from a value's, [atoms], and advantages that are centred over actions."""
    return value + advantages - advantages.mean(axis=0)


def project_distribution(probabilities: jax.Array, returns: jax.Array, support: np.ndarray) -> jax.Array:
    """Project onto the evenly spaced `support`, by sharing each return's probability between its two neighbours."""
    places = (jnp.clip(returns, support[0], support[-1]) - support[0]) / (support[1] - support[0])
    below = jnp.minimum(places.astype(jnp.int32), len(support) - 2)  # so an exact hit keeps all its mass
    upper = probabilities * jnp.minimum(places - below, 1)
    return jnp.zeros_like(probabilities).at[below].add(probabilities - upper).at[below + 1].add(upper)


class RainbowPolicy(QPolicy):
    """Takes the legal action with the highest mean return, without noise."""

    bounds: tuple[float, float] = eqx.field(static=True)

    @property
    def support(self) -> np.ndarray:
        """float[atoms]: the return that each atom stands for."""
        return np.linspace(*self.bounds, self.network.atoms, dtype=np.float32)

    def _values(self, features: Features, noise: jax.Array | None = None) -> jax.Array:
        return jax.nn.softmax(self.network(features, noise)) @ self.support


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rainbow(DeepQ[RainbowPolicy]):
    """Rainbow, for Discrete actions."""

    name = "rainbow"
    _metrics = ("value_loss", "value", "outside_support")

    prioritized: bool = True
    """Use prioritised replay: sample transitions with large TD errors more often."""
    atoms: int = setting(51, 2, 1001)
    """The number of atoms in each distribution of returns."""
    v_min: float = setting(-100.0, -1e30, 1e30)
    """The lowest discounted return that can be represented."""
    v_max: float = setting(100.0, -1e30, 1e30)
    """The highest discounted return that can be represented."""
    noise: float = setting(0.5)
    """The noisy layers' initial standard deviation, times the square root of their number of inputs (sigma 0)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.v_min >= self.v_max:
            raise UsageError(f"v_min must be below v_max, but they are {self.v_min} and {self.v_max}.")
        if not self.hidden:
            raise UsageError("Rainbow's last hidden layer is its noisy one, so `hidden` needs at least one width.")

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> RainbowPolicy:
        torso = new_torso(feature_shapes(spec.observation_space), self.hidden[:-1], "relu", self.network, rng)
        hidden = NoisyDense(torso.size, self.hidden[-1], self.noise, rng)
        head = NoisyDense(self.hidden[-1], (1 + output_size(spec.action_space)) * self.atoms, self.noise, rng)
        network = RainbowNetwork(torso, hidden, head, self.atoms)
        return RainbowPolicy(
            spaces_of(spec), new_observation_stats(spec, self.normalize_observations), network, (self.v_min, self.v_max)
        )

    def advice(self, metrics: dict[str, float]) -> str | None:
        if not any(name.startswith("outside_support") and x > _TOLERATED_SHARE_OUTSIDE for name, x in metrics.items()):
            return None
        return (
            f"Returns fall outside Rainbow's support, {self.v_min:g} to {self.v_max:g}, and are cut off there. Set "
            "v_min and v_max to cover the discounted return, or scale the rewards down."
        )

    def _explore(self, policy: RainbowPolicy, inputs: Inputs, rows: int, context: StepContext) -> jax.Array:
        noise_key, warm_up_key = split(context.key, 2)
        values = jax.vmap(policy._values)(inputs.features, draw_noise(noise_key, rows, policy.network.noise_size))
        warming_up = (context.steps < self.warm_up).astype(jnp.float32)
        return epsilon_greedy(values, inputs.mask, warming_up, uniform(warm_up_key, rows))

    def _noise(self, policy: RainbowPolicy, key: jax.Array, updates: int) -> jax.Array:
        return draw_noise(key, 2 * updates, policy.network.noise_size).reshape(updates, 2, -1)

    def _update(self, state: QState, sample: Sample, update: UpdateContext) -> tuple[QState, jax.Array, Metrics]:
        policy = state.policy
        online_noise, target_noise = update.noise
        target, mean = self._target(state, sample, online_noise, target_noise)

        def loss(network: RainbowNetwork) -> tuple[jax.Array, jax.Array]:
            logits = jax.vmap(network, (0, None))(sample.obs.features, online_noise)
            errors = -(target * jax.nn.log_softmax(at_action(logits, sample.action))).sum(axis=1)
            return (sample.weight * errors).mean(), errors

        (value_loss, errors), gradient = jax.value_and_grad(loss, has_aux=True)(policy.network)
        slack = 1e-4 * (self.v_max - self.v_min)
        outside = ((mean < self.v_min - slack) | (mean > self.v_max + slack)) & (sample.weight > 0)
        metrics = {"value_loss": value_loss, "value": mean.mean(), "outside_support": outside.mean()}
        return self._apply_gradient(state, gradient, update.rate, _ADAM_EPSILON), errors, metrics

    def _target(
        self, state: QState, sample: Sample, online_noise: jax.Array, target_noise: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each step's target distribution, [n, atoms], and its mean before it was clipped to the support."""
        features, mask, support = sample.next_obs.features, sample.next_obs.mask, state.policy.support
        actions = best_action(jax.vmap(state.policy._values, (0, None))(features, online_noise), mask)
        next_probs = jax.nn.softmax(
            at_action(jax.vmap(state.training.target, (0, None))(features, target_noise), actions)
        )
        returns = sample.reward[:, None] + sample.discount[:, None] * support
        return jax.vmap(lambda p, r: project_distribution(p, r, support))(next_probs, returns), (
            next_probs * returns
        ).sum(axis=1)
