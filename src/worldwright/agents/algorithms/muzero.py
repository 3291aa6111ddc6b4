"""MuZero (Schrittwieser et al., 2020), with Gumbel search: self-play in a model that it learns."""

import dataclasses
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx
import numpy as np
import optax

from worldwright.agents.algorithms._self_play import PLAYING_SIMULATIONS, SearchPolicy, SelfPlay, cross_entropy
from worldwright.agents.networks.distributions import output_size
from worldwright.agents.networks.features import Features
from worldwright.agents.networks.layers import Dense, Network
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Replay
from worldwright.agents.search.gumbel import MOST_SIMULATIONS, Manner, Plan, gumbel_search, node, signed_discount
from worldwright.agents.settings import setting
from worldwright.sources.requirements import Task

_LINEAR_SHARE = 0.001  # keeps the squash invertible with a bounded slope (Pohlen et al., 2018)
_SPACING = 0.4  # of the classes, after the squash; a win, a draw and a loss then fall in different ones
_ACTION_GAIN = 4.0  # one input must be heard among the latent state's many


def squash(x: Any) -> jax.Array:
    return jnp.sign(x) * (jnp.sqrt(jnp.abs(x) + 1) - 1) + _LINEAR_SHARE * x


def unsquash(y: Any) -> jax.Array:
    # The root of a quadratic, in the form that cancels nothing.
    constant = jnp.abs(y) + 1 + _LINEAR_SHARE
    return jnp.sign(y) * (jnp.square(2 * constant / (1 + jnp.sqrt(1 + 4 * _LINEAR_SHARE * constant))) - 1)


def two_hot(x: jax.Array, classes: int) -> jax.Array:
    """float[..., classes]: the squashed number, shared between the two classes beside it."""
    reach = classes // 2
    distance = jnp.clip(squash(x) / _SPACING, -reach, reach)[..., None] - np.arange(-reach, reach + 1, dtype=np.float32)
    return jnp.maximum(1 - jnp.abs(distance), 0)


def expected(logits: jax.Array) -> jax.Array:
    """The number that logits over those classes stand for."""
    reach = logits.shape[-1] // 2
    return unsquash(_SPACING * (jax.nn.softmax(logits) * np.arange(-reach, reach + 1, dtype=np.float32)).sum(axis=-1))


class Model(eqx.Module):
    """Representation, dynamics and prediction. The last two take any leading axes."""

    reader: Network
    dynamics: tuple[Dense, Dense]
    prediction: tuple[Dense, Dense]
    consequences: Dense
    actions: int = eqx.field(static=True)

    def represent(self, features: Features) -> jax.Array:
        return _unit_range(self.reader(features))

    def advance(self, latent: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The next latent state, the reward's logits, and the logit of the turn passing."""
        chosen = jax.nn.one_hot(action, self.actions, dtype=latent.dtype)
        hidden = jax.nn.relu(self.dynamics[0](jnp.concatenate([_centred(latent), _ACTION_GAIN * chosen], axis=-1)))
        outputs = self.consequences(hidden)
        return _unit_range(_centred(latent) + self.dynamics[1](hidden)), outputs[..., :-1], outputs[..., -1]

    def predict(self, latent: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The logits of the policy and of the value."""
        outputs = self.prediction[1](jax.nn.relu(self.prediction[0](_centred(latent))))
        return outputs[..., : self.actions], outputs[..., self.actions :]


def _unit_range(latent: jax.Array) -> jax.Array:
    low, high = latent.min(axis=-1, keepdims=True), latent.max(axis=-1, keepdims=True)
    return (latent - low) / jnp.maximum(high - low, 1e-5)


def _centred(latent: jax.Array) -> jax.Array:
    """Layers learn far more slowly from inputs that are all positive and vary little."""
    return jax.nn.standardize(latent)


class MuZeroPolicy(SearchPolicy):
    """It searches its own model, so an observation is all that it needs."""

    def _uses_rules(self) -> bool:
        return False

    def _can_plan(self, look: Any) -> bool:
        return self.simulations > 0

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        logits, value = self.network.predict(self.network.represent(features))
        return logits, expected(value)

    def _plan(self, obs: Any, look: Any, manner: Manner, key: jax.Array) -> Plan:
        def expand(key: jax.Array, actions: jax.Array, latents: jax.Array) -> tuple[Any, jax.Array]:
            latents, reward, passing = self.network.advance(latents, actions)
            logits, value = self.network.predict(latents)
            discount = signed_discount(self.gamma, False, passing > 0)
            return node(expected(reward), discount, logits, expected(value)), latents

        features, legal = jax.vmap(self._view)(obs)  # legal moves are known at the root alone
        latents = jax.vmap(self.network.represent)(features)
        logits, value = self.network.predict(latents)
        root = mctx.RootFnOutput(prior_logits=logits, value=expected(value), embedding=latents)
        return gumbel_search(root, expand, legal, manner, key)


class Unrolled(NamedTuple):
    """Targets for K + 1 positions from each of n slots, [K + 1, n, ...]."""

    obs: Any
    action: jax.Array
    reward: jax.Array
    passed: jax.Array
    value: jax.Array
    weights: jax.Array
    real: jax.Array  # bool: the position was played
    known: jax.Array  # bool: it was played, or lies past a terminal state


@dataclasses.dataclass(frozen=True, kw_only=True)
class MuZero(SelfPlay):
    """Learns a two-player game, or a task with Discrete actions, without being told its rules."""

    name = "muzero"
    _default_steps = 250_000
    _metrics = ("policy_loss", "value_loss", "reward_loss", "state_loss", "beyond_support")

    num_envs: int = setting(64, 1, 2**20)
    """Games played together."""
    simulations: int = setting(16, 1, MOST_SIMULATIONS)
    """Positions that the search expands for each move in training."""
    batch_size: int = setting(128, 1, 2**20)
    """Positions drawn from replay for each update."""
    updates_per_step: float = setting(1 / 16, 1e-6, 1000)
    """Gradient steps for each move collected, whatever the number of games."""
    buffer_size: int = setting(32_768, 1, 2**30)
    """Moves that replay holds, rounded up to whole rollouts."""
    gamma: float = setting(0.99, 0, 1)
    """The discount."""
    unroll: int = setting(4, 1, 100)
    """Moves for which the model is unrolled in training."""
    n_step: int = setting(10, 1, 1000)
    """Rewards summed before a value target bootstraps from the search."""
    latent_size: int = setting(64, 2, 2**14)
    """The numbers in the model's state."""
    model_width: int = setting(128, 1, 2**14)
    """The width of the hidden layer in the dynamics, and in the prediction."""
    largest_value: float = setting(100.0, 1e-3, 1e6)
    """Rewards and discounted returns are predicted up to this size."""
    consistency: float = setting(2.0)
    """The weight of matching each unrolled state to that of the real observation (Ye et al., 2021)."""

    @property
    def _classes(self) -> int:
        return (
            2 * math.ceil((math.sqrt(self.largest_value + 1) - 1 + _LINEAR_SHARE * self.largest_value) / _SPACING) + 1
        )

    def _advice(self, metrics: dict[str, float]) -> str | None:
        if metrics.get("beyond_support", 0) < 0.01:
            return None
        return (
            f"{metrics['beyond_support']:.0%} of MuZero's value targets lie beyond ±{self.largest_value:,g}, and "
            "are cut off there. Raise the setting largest_value, or scale the rewards down."
        )

    def _new_policy(self, task: Task, rng: np.random.Generator) -> MuZeroPolicy:
        actions, classes = output_size(task.action_space), self._classes
        latent, width = self.latent_size, self.model_width
        moments, torso = self._reader(task, rng)
        model = Model(
            Network(torso, latent, 1.0, rng),
            (Dense(latent + actions, width, rng), Dense(width, latent, rng, 0.3)),
            (Dense(latent, width, rng), Dense(width, actions + classes, rng, 0.01)),
            Dense(width, classes + 1, rng, 0.01),
            actions,
        )
        return MuZeroPolicy(spaces_of(task), moments, network=model, gamma=self.gamma, simulations=PLAYING_SIMULATIONS)

    def _draws_in_loss(self) -> int:
        return self.unroll + 1

    def _value_targets(self, replay: Replay) -> jax.Array:
        return jax.lax.fori_loop(0, self.n_step, lambda _, z: self._backed_up(replay, z), replay.steps.info.value)

    def _unrolled(self, replay: Replay, slots: jax.Array, values: jax.Array, chance: jax.Array) -> Unrolled:
        """Past a terminal state any action leads nowhere and earns nothing. Past any other end nothing is known."""
        steps, offsets = replay.steps, np.arange(self.unroll + 1, dtype=np.int32)[:, None]
        window, real = replay.later(slots, offsets), replay.same_episode(slots, offsets)
        absorbed = (real & steps.terminated[window]).any(axis=0)
        any_action = (chance * steps.info.weights.shape[1]).astype(jnp.int32)
        reward, value = (jnp.where(real, x[window], 0) for x in (steps.reward, values))
        action, weights = jnp.where(real, steps.action[window], any_action), steps.info.weights[window]
        obs = jax.tree.map(lambda x: x[window], steps.obs)
        return Unrolled(obs, action, reward, steps.info.passed[window], value, weights, real, real | absorbed)

    def _loss(
        self, policy: Any, replay: Replay, slots: jax.Array, targets: Any, chance: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        model, classes = policy.network, self._classes
        wanted = self._unrolled(replay, slots, targets, chance)
        represent = jax.vmap(lambda obs: model.represent(policy._view(obs).features))
        root = represent(jax.tree.map(lambda x: x[0], wanted.obs))

        def imagine(latent: jax.Array, action: jax.Array) -> tuple[jax.Array, Any]:
            outputs = model.advance(latent, action)
            return optax.scale_gradient(outputs[0], 0.5), outputs

        latents, rewards, passings = jax.lax.scan(imagine, root, wanted.action[:-1], unroll=True)[1]
        logits, values = model.predict(jnp.concatenate([root[None], latents]))

        def total(losses: jax.Array, counted: jax.Array, shares: Any) -> jax.Array:
            return (jnp.where(counted, losses, 0).mean(axis=1) * shares).sum()

        shares = np.array([1.0] + [1 / self.unroll] * self.unroll, np.float32)
        # The policy is left unmasked, so that the model learns which moves are legal.
        policy_loss = total(cross_entropy(wanted.weights, logits), wanted.real, shares)
        value_loss = total(cross_entropy(two_hot(wanted.value, classes), values), wanted.known, shares)
        reward_errors = cross_entropy(two_hot(wanted.reward[:-1], classes), rewards)
        reward_loss = total(reward_errors, wanted.known[:-1], shares[1:])
        turn_errors = optax.sigmoid_binary_cross_entropy(passings, wanted.passed[:-1])
        turn_loss = total(turn_errors, wanted.real[:-1], shares[1:])
        seen = jax.lax.stop_gradient(jax.vmap(represent)(jax.tree.map(lambda x: x[1:], wanted.obs)))
        drift = jnp.square(_centred(latents) - _centred(seen)).mean(axis=-1)
        state_loss = total(drift, wanted.real[1:], shares[1:])
        readings = {
            "state_loss": state_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "reward_loss": reward_loss,
        }
        readings["beyond_support"] = (jnp.abs(wanted.value[0]) > 1.05 * self.largest_value).mean()
        return policy_loss + value_loss + reward_loss + turn_loss + self.consistency * state_loss, readings
