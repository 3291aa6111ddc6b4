"""MuZero (Schrittwieser et al., 2020), with Gumbel search: self-play in a model that it learns."""

import dataclasses
import math
from typing import NamedTuple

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
from worldwright.agents.search.gumbel import (
    MOST_SIMULATIONS,
    SearchConfig,
    SearchResult,
    gumbel_search,
    node,
    signed_discount,
)
from worldwright.agents.settings import setting
from worldwright.agents.types import Metrics
from worldwright.batching.lookahead import Lookahead
from worldwright.core.naming import stored
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec

_LINEAR_SHARE = 0.001  # keeps the squash invertible with a bounded slope (Pohlen et al., 2018)
_SPACING = 0.4  # of the classes, after the squash; a win, a draw and a loss then fall in different ones
_ACTION_GAIN = 4.0  # scale the one-hot action so that the latent state does not swamp it


def squash(x: jax.Array) -> jax.Array:
    """The signed square root that compresses rewards and values."""
    return jnp.sign(x) * (jnp.sqrt(jnp.abs(x) + 1) - 1) + _LINEAR_SHARE * x


def unsquash(y: jax.Array) -> jax.Array:
    # The root of a quadratic, in the form that avoids cancellation.
    constant = jnp.abs(y) + 1 + _LINEAR_SHARE
    return jnp.sign(y) * (jnp.square(2 * constant / (1 + jnp.sqrt(1 + 4 * _LINEAR_SHARE * constant))) - 1)


def two_hot(x: jax.Array, classes: int) -> jax.Array:
    """float[..., classes]: the squashed number, shared between the two classes beside it."""
    reach = classes // 2
    distance = jnp.clip(squash(x) / _SPACING, -reach, reach)[..., None] - np.arange(-reach, reach + 1, dtype=np.float32)
    return jnp.maximum(1 - jnp.abs(distance), 0)


def expected_value(logits: jax.Array) -> jax.Array:
    """The scalar that logits over those classes stand for."""
    reach = logits.shape[-1] // 2
    return unsquash(_SPACING * (jax.nn.softmax(logits) * np.arange(-reach, reach + 1, dtype=np.float32)).sum(axis=-1))


@stored("representation", "dynamics_hidden", "dynamics_output", "prediction_hidden", "prediction_output", "reward_head")
class Model(eqx.Module):
    """Representation, dynamics and prediction. The last two take any leading axes."""

    representation: Network
    dynamics_hidden: Dense
    dynamics_output: Dense
    prediction_hidden: Dense
    prediction_output: Dense
    reward_head: Dense  # its last output is the logit of the turn passing
    actions: int = eqx.field(static=True)

    def represent(self, features: Features) -> jax.Array:
        return _min_max_scaled(self.representation(features))

    def advance(self, latent: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The next latent state, the reward's logits, and the logit of the turn passing."""
        chosen = jax.nn.one_hot(action, self.actions, dtype=latent.dtype)
        hidden = jax.nn.relu(
            self.dynamics_hidden(jnp.concatenate([_standardized(latent), _ACTION_GAIN * chosen], axis=-1))
        )
        outputs = self.reward_head(hidden)
        return (
            _min_max_scaled(_standardized(latent) + self.dynamics_output(hidden)),
            outputs[..., :-1],
            outputs[..., -1],
        )

    def predict(self, latent: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The logits of the policy and of the value."""
        outputs = self.prediction_output(jax.nn.relu(self.prediction_hidden(_standardized(latent))))
        return outputs[..., : self.actions], outputs[..., self.actions :]


def _min_max_scaled(latent: jax.Array) -> jax.Array:
    low, high = latent.min(axis=-1, keepdims=True), latent.max(axis=-1, keepdims=True)
    return (latent - low) / jnp.maximum(high - low, 1e-5)


def _standardized(latent: jax.Array) -> jax.Array:
    """Layers learn far more slowly from inputs that are all positive and vary little."""
    return jax.nn.standardize(latent)


class MuZeroPolicy(SearchPolicy):
    """It searches its own model, so an observation is all that it needs."""

    def _uses_rules(self) -> bool:
        return False

    def _would_search(self, look: Lookahead | None) -> bool:
        return self.simulations > 0

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        logits, value = self.network.predict(self.network.represent(features))
        return logits, expected_value(value)

    def _search(self, obs: PyTree, look: Lookahead | None, config: SearchConfig, key: jax.Array) -> SearchResult:
        def expand(key: jax.Array, actions: jax.Array, latents: jax.Array) -> tuple[mctx.RecurrentFnOutput, jax.Array]:
            latents, reward, passing = self.network.advance(latents, actions)
            logits, value = self.network.predict(latents)
            discount = signed_discount(self.gamma, False, passing > 0)
            return node(expected_value(reward), discount, logits, expected_value(value)), latents

        inputs = jax.vmap(self._inputs)(obs)  # legal moves are known at the root alone
        latents = jax.vmap(self.network.represent)(inputs.features)
        logits, value = self.network.predict(latents)
        root = mctx.RootFnOutput(prior_logits=logits, value=expected_value(value), embedding=latents)
        return gumbel_search(root, expand, inputs.mask, config, key)


class UnrollTargets(NamedTuple):
    """Targets for K + 1 positions from each of n slots, [K + 1, n, ...]."""

    obs: PyTree
    action: jax.Array
    reward: jax.Array
    passed: jax.Array
    value: jax.Array
    action_weights: jax.Array
    real: jax.Array  # bool: the position was played
    known: jax.Array  # bool: it was played, or lies past a terminal state


@dataclasses.dataclass(frozen=True, kw_only=True)
class MuZero(SelfPlay):
    """Learns a two-player game, or a task with Discrete actions, without being told its rules."""

    name = "muzero"
    _default_steps = 250_000
    _metrics = ("policy_loss", "value_loss", "reward_loss", "state_loss", "beyond_support")

    num_envs: int = setting(64, 1, 2**20)
    """The number of games played in parallel."""
    simulations: int = setting(16, 1, MOST_SIMULATIONS)
    """Search simulations for each move in training."""
    batch_size: int = setting(128, 1, 2**20)
    """Positions sampled from the replay buffer for each gradient step."""
    updates_per_step: float = setting(1 / 16, 1e-6, 1000)
    """Gradient steps for each move collected, whatever the number of games."""
    buffer_size: int = setting(32_768, 1, 2**30)
    """The replay buffer's capacity in moves, rounded up to whole rollouts."""
    gamma: float = setting(0.99, 0, 1)
    """The discount factor."""
    unroll: int = setting(4, 1, 100)
    """Moves for which the model is unrolled in training."""
    n_step: int = setting(10, 1, 1000)
    """Rewards summed before a value target bootstraps from the search."""
    latent_size: int = setting(64, 2, 2**14)
    """The size of the model's latent state."""
    model_width: int = setting(128, 1, 2**14)
    """The width of the hidden layer in the dynamics, and in the prediction."""
    largest_value: float = setting(100.0, 1e-3, 1e6)
    """Rewards and discounted returns are predicted up to this size."""
    consistency: float = setting(2.0)
    """The weight of the loss between each unrolled latent state and the real observation's (Ye et al., 2021)."""

    @property
    def _classes(self) -> int:
        squashed = math.sqrt(self.largest_value + 1) - 1 + _LINEAR_SHARE * self.largest_value
        return 2 * math.ceil(squashed / _SPACING) + 1

    def advice(self, metrics: dict[str, float]) -> str | None:
        if metrics.get("beyond_support", 0) < 0.01:
            return None
        return (
            f"{metrics['beyond_support']:.0%} of MuZero's value targets lie beyond ±{self.largest_value:,g}, and "
            "are cut off there. Raise the setting largest_value, or scale the rewards down."
        )

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> MuZeroPolicy:
        actions, classes = output_size(spec.action_space), self._classes
        latent, width = self.latent_size, self.model_width
        stats, torso = self._new_encoder(spec, rng)
        model = Model(
            Network(torso, latent, 1.0, rng),
            Dense(latent + actions, width, rng),
            Dense(width, latent, rng, 0.3),
            Dense(latent, width, rng),
            Dense(width, actions + classes, rng, 0.01),
            Dense(width, classes + 1, rng, 0.01),
            actions,
        )
        return MuZeroPolicy(spaces_of(spec), stats, network=model, gamma=self.gamma, simulations=PLAYING_SIMULATIONS)

    def _draws_in_loss(self) -> int:
        return self.unroll + 1

    def _value_targets(self, replay: Replay) -> jax.Array:
        return jax.lax.fori_loop(0, self.n_step, lambda _, z: self._bellman_backup(replay, z), replay.steps.info.value)

    def _unroll_targets(self, replay: Replay, slots: jax.Array, values: jax.Array, draws: jax.Array) -> UnrollTargets:
        """A terminal state is absorbing, with reward and value 0. Past any other end there are no targets."""
        steps, offsets = replay.steps, np.arange(self.unroll + 1, dtype=np.int32)[:, None]
        window, real = replay.later(slots, offsets), replay.same_episode(slots, offsets)
        absorbed = (real & steps.terminated[window]).any(axis=0)
        any_action = (draws * steps.info.action_weights.shape[1]).astype(jnp.int32)
        reward, value = (jnp.where(real, x[window], 0) for x in (steps.reward, values))
        action, weights = jnp.where(real, steps.action[window], any_action), steps.info.action_weights[window]
        obs = jax.tree.map(lambda x: x[window], steps.obs)
        return UnrollTargets(obs, action, reward, steps.info.passed[window], value, weights, real, real | absorbed)

    def _loss(
        self, policy: SearchPolicy, replay: Replay, slots: jax.Array, targets: PyTree, draws: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        model, classes = policy.network, self._classes
        target = self._unroll_targets(replay, slots, targets, draws)
        represent = jax.vmap(lambda obs: model.represent(policy._inputs(obs).features))
        root = represent(jax.tree.map(lambda x: x[0], target.obs))

        def advance(latent: jax.Array, action: jax.Array) -> tuple[jax.Array, PyTree]:
            latent, reward, passing = model.advance(latent, action)
            return optax.scale_gradient(latent, 0.5), (latent, reward, passing)

        _, (latents, rewards, passings) = jax.lax.scan(advance, root, target.action[:-1], unroll=True)
        logits, values = model.predict(jnp.concatenate([root[None], latents]))

        def total(losses: jax.Array, counted: jax.Array, shares: np.ndarray) -> jax.Array:
            return (jnp.where(counted, losses, 0).mean(axis=1) * shares).sum()

        shares = np.array([1.0] + [1 / self.unroll] * self.unroll, np.float32)
        # The policy is left unmasked, so that the model learns which moves are legal.
        policy_loss = total(cross_entropy(target.action_weights, logits), target.real, shares)
        value_loss = total(cross_entropy(two_hot(target.value, classes), values), target.known, shares)
        reward_errors = cross_entropy(two_hot(target.reward[:-1], classes), rewards)
        reward_loss = total(reward_errors, target.known[:-1], shares[1:])
        turn_errors = optax.sigmoid_binary_cross_entropy(passings, target.passed[:-1])
        turn_loss = total(turn_errors, target.real[:-1], shares[1:])
        seen = jax.lax.stop_gradient(jax.vmap(represent)(jax.tree.map(lambda x: x[1:], target.obs)))
        drift = jnp.square(_standardized(latents) - _standardized(seen)).mean(axis=-1)
        state_loss = total(drift, target.real[1:], shares[1:])
        metrics = {
            "state_loss": state_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "reward_loss": reward_loss,
            "beyond_support": (jnp.abs(target.value[0]) > 1.05 * self.largest_value).mean(),
        }
        return policy_loss + value_loss + reward_loss + turn_loss + self.consistency * state_loss, metrics
