"""What AlphaZero and MuZero share: search for each move, store the games, and learn to predict the search."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from worldwright.agents.agent import Agent, Learner, StepContext, Transition
from worldwright.agents.algorithms._inputs import NormalizingPolicy, new_observation_stats
from worldwright.agents.greedy import best_action, epsilon_greedy
from worldwright.agents.networks.boards import BoardTorso, board_shape
from worldwright.agents.networks.distributions import LOWEST_LOG_PROB, output_size
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Encoder, new_torso
from worldwright.agents.noise import gumbel, uniform
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.optimizer import AdamState, adam_step, new_optimizer
from worldwright.agents.policy import Policy
from worldwright.agents.replay.buffer import Experience, Replay, Rollout
from worldwright.agents.search.gumbel import MOST_SIMULATIONS, SearchConfig, Searcher, SearchResult, signed_discount
from worldwright.agents.settings import code, setting
from worldwright.agents.types import Array, Metrics, OwnNetwork
from worldwright.batching.lookahead import Lookahead
from worldwright.core.keys import as_key, split
from worldwright.core.naming import stored
from worldwright.core.spaces.traced import jax_dtype
from worldwright.core.types import PyTree
from worldwright.core.xla_options import ONE_THREAD_EACH
from worldwright.sources.spec import EnvSpec

PLAYING_SIMULATIONS = 64
_VALUE_SCALE = 0.1
_MAX_GRAD_NORM = 5.0


@stored("network")
class SearchPolicy(Searcher, NormalizingPolicy):
    """A network of move probabilities and values, which guides a search."""

    network: Any  # AlphaZero's Network, or MuZero's Model
    gamma: float = eqx.field(static=True)
    simulations: int = eqx.field(static=True)
    _play_value_scale: ClassVar[float] = _VALUE_SCALE

    def value(self, obs: PyTree) -> jax.Array:
        """The return that the network expects for the player to move, from one observation."""
        _, value = self._predict(self._inputs(self._checked(obs)).features)
        return value

    def export(self, path: str | Path) -> None:
        """Write the network's own choice, without search, as an ONNX model."""
        Policy.export(self.searching(0), path)

    def _act_without_state(self, obs: PyTree, key: jax.Array | None, mask: PyTree) -> PyTree:
        return Policy.act(self, obs, None, key, action_mask=mask)[0]

    def _choose(self, obs: PyTree, memory: None, key: jax.Array | None) -> tuple[PyTree, None]:
        if self._would_search(None):
            rows = jax.tree.map(lambda leaf: leaf[None], obs)
            return self.search_moves(rows, None, as_key(key), float(key is not None))[0], None
        return self._prior_action(obs, key, 1.0), None

    def search_moves(self, obs: PyTree, look: Lookahead | None, key: jax.Array, noise: ArrayLike) -> jax.Array:
        if self._would_search(look):
            config = SearchConfig(self.simulations, noise, self._play_value_scale, temperature=1)
            return self._in_space(self._search(obs, look, config, key).action)
        return jax.vmap(self._prior_action, (0, 0, None))(obs, split(key, len(jax.tree.leaves(obs)[0])), noise)

    def _prior_action(self, obs: PyTree, key: jax.Array | None, gumbel_scale: ArrayLike) -> jax.Array:
        """The network's own choice, without search."""
        inputs = self._inputs(obs)
        logits, _ = self._predict(inputs.features)
        if key is not None:
            logits += gumbel_scale * gumbel(key, len(logits))
        return self._in_space(best_action(logits, inputs.mask))

    def _in_space(self, action: jax.Array) -> jax.Array:
        return (action + self.action_space.start).astype(jax_dtype(self.action_space))

    def _would_search(self, look: Lookahead | None) -> bool:
        """Whether it makes any simulations, given these rules or none."""
        raise NotImplementedError

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        """One position's logits and value."""
        raise NotImplementedError

    def _search(self, obs: PyTree, look: Any, config: SearchConfig, key: jax.Array) -> SearchResult:
        raise NotImplementedError


@stored("action_weights", "value", "random_move", "passed", "next_value")
class SearchExtras(NamedTuple):
    """What replay stores of each move, as its `info`."""

    action_weights: Array  # float[A]: the search's policy
    value: Array  # float[]: the search's value
    random_move: Array  # bool[]: a random move was made instead of the search's
    passed: Array  # bool[]: the other player moves next
    next_value: Array  # float[]: the network's value of the next position, for whoever moves there


@stored("policy", "optimizer", "replay")
class SelfPlayLearner(NamedTuple):
    policy: SearchPolicy
    optimizer: AdamState
    replay: Replay


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfPlay(Agent):
    """An agent that plays both sides. A subclass gives the policy, the value targets and the loss."""

    # Not QUICKLY: on a search through some rules, that code generator never finishes.
    _collect_options = ONE_THREAD_EACH
    _update_options = ONE_THREAD_EACH
    _metrics: ClassVar[tuple[str, ...]]  # the names of what `_loss` reports

    num_envs: int = setting(128, 1, 2**20)
    """The number of games played in parallel."""
    rollout_steps: int = setting(8, 1, 2**16)
    """Moves in each game in a rollout. Gradient steps follow each rollout."""
    simulations: int = setting(32, 1, MOST_SIMULATIONS)
    """Search simulations for each move in training."""
    prior_temperature: float = setting(2.0, 1, 100)
    """Divide the root's logits by this in training. At 1, the prior grows too sharp for the search to correct."""
    random_moves: float = setting(0.1, 0, 1)
    """The fraction of moves made at random, so that training covers positions that the policy avoids."""
    updates_per_step: float = setting(1 / 32, 1e-6, 1000)
    """Gradient steps for each move collected, whatever the number of games."""
    batch_size: int = setting(256, 1, 2**20)
    """Positions sampled from the replay buffer for each gradient step."""
    buffer_size: int = setting(65_536, 1, 2**30)
    """The replay buffer's capacity in moves, rounded up to whole rollouts."""
    learning_rate: float = setting(2e-3)
    """Adam's initial learning rate. It falls linearly to zero."""
    gamma: float = setting(1.0, 0, 1)
    """The discount factor."""
    normalize_observations: bool = True
    """Normalise Box observations, unless they are a board's cells, by their running mean and variance."""
    hidden: tuple[int, ...] = setting((128, 128), 1, 2**14)
    """The widths of the hidden layers that encode an observation."""
    network: OwnNetwork | None = code()
    """Your own Equinox module, or a function from a key to one, to encode observations."""

    def default_steps(self, spec: EnvSpec) -> int:
        return self._default_steps * (3 if board_shape(spec.observation_space) else 1)

    def _new_learner(self, policy: SearchPolicy, rows: int, info_shapes: Callable[[], PyTree]) -> SelfPlayLearner:
        number, flag = np.zeros((), np.float32), np.zeros((), bool)
        extras = SearchExtras(np.zeros(output_size(policy.action_space), np.float32), number, flag, flag, number)
        step = Experience.shapes(policy._batched_shapes(), np.int32(0), next_obs=None, info=extras)
        replay = Replay.empty(step, rows, self.buffer_size, self.rollout_steps)
        return SelfPlayLearner(policy, new_optimizer(policy.network), replay)

    def _act(self, learner: SelfPlayLearner, obs: PyTree, context: StepContext) -> tuple[Learner, PyTree, PyTree]:
        policy, (search_key, explore_key) = learner.policy, split(context.key, 2)
        look = context.envs.lookahead(context.env_state) if self.searches_rules else None
        config = SearchConfig(self.simulations, 1.0, _VALUE_SCALE, self.prior_temperature)
        found = policy._search(obs, look, config, search_key)
        which, whether = uniform(explore_key, 2, len(found.action))
        any_legal = epsilon_greedy(found.action_weights, jax.vmap(policy._inputs)(obs).mask, 1.0, which)
        random_move = whether < self.random_moves
        actions = jnp.where(random_move, any_legal, found.action)
        return learner, policy._in_space(actions), (actions, found, random_move)

    def _after_step(self, learner: SelfPlayLearner, step: Transition, context: StepContext) -> tuple[Learner, Rollout]:
        actions, found, random_move = step.policy_extras
        passed = jnp.zeros_like(step.terminated) if step.passed is None else step.passed
        next_value = jax.vmap(learner.policy.value)(step.next_obs)
        extras = SearchExtras(found.action_weights, found.value, random_move, passed, next_value)
        return learner, Rollout.of(step, context, actions, next_obs=None, info=extras)

    def _after_rollout(self, learner: SelfPlayLearner, kept: Rollout, context: StepContext) -> tuple[Learner, Metrics]:
        replay = learner.replay.add(kept)
        policy = learner.policy._with_observations(kept.steps.obs, kept.steps.active)
        targets, rate = self._value_targets(replay), self.learning_rate * context.annealing()
        count = max(1, round(self.updates_per_step * self.num_envs * self.rollout_steps))

        def update(carry: tuple[PyTree, AdamState], draws: jax.Array) -> tuple[tuple[PyTree, AdamState], jax.Array]:
            (network, optimizer), (slot_draws, loss_draws) = carry, jnp.split(draws, [2])
            slots = replay.uniform_slots(slot_draws)

            def loss(network: PyTree) -> tuple[jax.Array, Metrics]:
                return self._loss(dataclasses.replace(policy, network=network), replay, slots, targets, loss_draws)

            gradient, metrics = jax.grad(loss, has_aux=True)(network)
            carry = adam_step(network, gradient, optimizer, rate, _MAX_GRAD_NORM)
            return carry, jnp.stack([metrics[name] for name in self._metrics])

        draws = uniform(context.key, count, 2 + self._draws_in_loss(), self.batch_size)
        (network, optimizer), metrics = jax.lax.scan(update, (policy.network, learner.optimizer), draws)
        learner = SelfPlayLearner(dataclasses.replace(policy, network=network), optimizer, replay)
        return learner, dict(zip(self._metrics, metrics.mean(axis=0), strict=True))

    def _new_encoder(self, spec: EnvSpec, rng: np.random.Generator) -> tuple[RunningMeanStd | None, Encoder]:
        """The normaliser and the torso. A board is not normalised, since its cells share the convolution's weights."""
        space = spec.observation_space
        if self.network is None and (shape := board_shape(space)):
            return None, BoardTorso(space, shape, self.hidden, rng)
        torso = new_torso(feature_shapes(space), self.hidden, "relu", self.network, rng)
        return new_observation_stats(spec, self.normalize_observations), torso

    def _bellman_backup(self, replay: Replay, returns: jax.Array) -> jax.Array:
        """Each slot's reward plus the discounted entry of `returns` for the next move.

        A random move is off-policy, so its slot gets the search's value instead.
        """
        steps, extras = replay.steps, replay.steps.info
        later = jnp.where(replay.continues(), jnp.roll(returns, -replay.rows), extras.next_value)
        earned = steps.reward + signed_discount(self.gamma, steps.terminated, extras.passed) * later
        return jnp.where(extras.random_move, extras.value, earned)

    def _draws_in_loss(self) -> int:
        """How many uniform numbers `_loss` needs for each position."""
        return 0

    def _value_targets(self, replay: Replay) -> PyTree:
        """The value targets of every slot, in the form that `_loss` takes."""
        raise NotImplementedError

    def _loss(
        self, policy: SearchPolicy, replay: Replay, slots: jax.Array, targets: PyTree, draws: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        raise NotImplementedError


def cross_entropy(targets: jax.Array, logits: jax.Array) -> jax.Array:
    """The cross-entropy over the last axis."""
    return -(targets * jnp.maximum(jax.nn.log_softmax(logits), LOWEST_LOG_PROB)).sum(axis=-1)
