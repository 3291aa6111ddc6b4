"""What AlphaZero and MuZero share: search for each move, store the games, and learn to predict the search."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.agent import Agent, Moment, Transition
from worldwright.agents.algorithms._off_policy import ViewingPolicy, new_moments
from worldwright.agents.greedy import epsilon_greedy
from worldwright.agents.networks.boards import BoardTorso, board_shape
from worldwright.agents.networks.distributions import masked, output_size
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import new_torso
from worldwright.agents.noise import uniform
from worldwright.agents.normalizer import Moments
from worldwright.agents.optimizer import descend, new_optimiser
from worldwright.agents.policy import Policy
from worldwright.agents.replay.buffer import Experience, Replay
from worldwright.agents.search.gumbel import MOST_SIMULATIONS, Manner, Plan, Searcher, signed_discount
from worldwright.agents.settings import code, setting
from worldwright.batching.lookahead import Lookahead
from worldwright.core.keys import split
from worldwright.core.spaces.traced import jax_dtype, shapes_of
from worldwright.core.xla_options import ONE_THREAD_EACH
from worldwright.sources.requirements import Task

PLAYING_SIMULATIONS = 64
_TRUST = 0.1
_MOST_GRADIENT_NORM = 5.0


class SearchPolicy(Searcher, ViewingPolicy):
    """A network of move probabilities and values, which guides a search."""

    network: Any
    gamma: float = eqx.field(static=True)
    simulations: int = eqx.field(static=True)
    _trust_in_play: ClassVar[float] = _TRUST

    def value(self, obs: Any) -> jax.Array:
        """The return that the network expects for the player to move, from one observation."""
        return self._predict(self._view(self._checked(obs)).features)[1]

    def export(self, path: str | Path) -> None:
        """Write the network's own choice, without search, as an ONNX model."""
        Policy.export(self.searching(0), path)

    def _act_unaided(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        return Policy.act(self, obs, memory, key)

    def _choose(self, obs: Any, memory: None, key: jax.Array | None) -> tuple[Any, None]:
        if self._can_plan(None):
            rows = jax.tree.map(lambda leaf: leaf[None], obs)
            return self._moves(rows, None, jax.random.key(0) if key is None else key, float(key is not None))[0], None
        return self._instinct(obs, key, 1.0), None

    def _moves(self, obs: Any, look: Lookahead | None, key: jax.Array, noise: Any) -> jax.Array:
        if self._can_plan(look):
            return self._in_space(
                self._plan(obs, look, Manner(self.simulations, noise, self._trust_in_play, 1), key).action
            )
        return jax.vmap(self._instinct, (0, 0, None))(obs, split(key, len(jax.tree.leaves(obs)[0])), noise)

    def _instinct(self, obs: Any, key: jax.Array | None, noise: Any) -> jax.Array:
        features, mask = self._view(obs)
        logits = self._predict(features)[0]
        if key is not None:
            logits -= noise * jnp.log(-jnp.log(uniform(key, len(logits)) + 1e-20))
        return self._in_space(masked(logits, mask).argmax())

    def _in_space(self, action: jax.Array) -> jax.Array:
        return (action + self.action_space.start).astype(jax_dtype(self.action_space))

    def _can_plan(self, look: Lookahead | None) -> bool:
        raise NotImplementedError

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        """One position's logits and value."""
        raise NotImplementedError

    def _plan(self, obs: Any, look: Any, manner: Manner, key: jax.Array) -> Plan:
        raise NotImplementedError


class Searched(NamedTuple):
    """What replay keeps of a move besides the usual."""

    weights: Any  # float[A]: the search's policy
    value: Any  # float[]: the search's value
    wandered: Any  # bool[]: a random move was made instead of the search's
    passed: Any  # bool[]
    value_after: Any  # float[]: the network's, for whoever moves next


class SelfPlayLearner(NamedTuple):
    policy: Any
    optimiser: Any
    replay: Replay


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfPlay(Agent):
    """An agent that plays both sides. A subclass gives the policy, the value targets and the loss."""

    # Not QUICKLY: on a search through some rules, that code generator never finishes.
    _collect_options: ClassVar[dict[str, Any]] = ONE_THREAD_EACH
    _update_options: ClassVar[dict[str, Any]] = ONE_THREAD_EACH
    _metrics: ClassVar[tuple[str, ...]]  # the names of what `_loss` reports

    num_envs: int = setting(128, 1, 2**20)
    """Games played together."""
    rollout_steps: int = setting(8, 1, 2**16)
    """Moves in each game between bursts of updates."""
    simulations: int = setting(32, 1, MOST_SIMULATIONS)
    """Positions that the search expands for each move in training."""
    prior_temperature: float = setting(2.0, 1, 100)
    """Softens the prior in training. At 1, a wrong belief soon grows too firm for any search to correct."""
    random_moves: float = setting(0.1, 0, 1)
    """The share of moves made at random, so that the agent meets positions that it would avoid."""
    updates_per_step: float = setting(1 / 32, 1e-6, 1000)
    """Gradient steps for each move collected, whatever the number of games."""
    batch_size: int = setting(256, 1, 2**20)
    """Positions drawn from replay for each update."""
    buffer_size: int = setting(65_536, 1, 2**30)
    """Moves that replay holds, rounded up to whole rollouts."""
    learning_rate: float = setting(2e-3)
    """Adam's step size at the start. It falls linearly to zero."""
    gamma: float = setting(1.0, 0, 1)
    """The discount."""
    normalize_observations: bool = True
    """Standardise measurements, unless they are a board's cells, by their running mean and variance."""
    hidden: tuple[int, ...] = setting((128, 128), 1, 2**14)
    """The widths of the hidden layers that read an observation."""
    network: Any = code()
    """Your own Equinox module, or a function from a key to one, to read observations."""

    def _steps_for(self, task: Task) -> int:
        return self._default_steps * (3 if board_shape(task.observation_space) else 1)

    def _new_learner(self, task: Task, policy: Any, rows: int, key: jax.Array) -> SelfPlayLearner:
        number, flag = np.float32(0), np.False_
        searched = Searched(np.zeros(output_size(task.action_space), np.float32), number, flag, flag, number)
        step = Experience(shapes_of(task.observation_space), np.int32(0), number, flag, None, flag, searched)
        length = -(-self.buffer_size // (rows * self.rollout_steps)) * self.rollout_steps
        return SelfPlayLearner(policy, new_optimiser(policy.network), Replay.empty(step, rows, length, False))

    def _act(self, learner: SelfPlayLearner, obs: Any, now: Moment) -> tuple[SelfPlayLearner, Any, Any]:
        policy, keys, (envs, state) = learner.policy, split(now.key, 2), now.envs
        look = envs._lookahead(state) if self._searches_rules else None
        plan = policy._plan(obs, look, Manner(self.simulations, 1.0, _TRUST, self.prior_temperature), keys[0])
        chance = uniform(keys[1], 2, len(plan.action))
        any_legal = epsilon_greedy(plan.weights, jax.vmap(policy._view)(obs).mask, 1.0, chance[0])
        actions = jnp.where(chance[1] < self.random_moves, any_legal, plan.action)
        return learner, policy._in_space(actions), (actions, plan, chance[1] < self.random_moves)

    def _after_step(self, learner: SelfPlayLearner, step: Transition, now: Moment) -> tuple[SelfPlayLearner, Any]:
        actions, plan, wandered = step.note
        passed = jnp.zeros_like(step.terminated) if step.passed is None else step.passed
        searched = Searched(plan.weights, plan.value, wandered, passed, jax.vmap(learner.policy.value)(step.next_obs))
        stored = Experience(step.obs, actions, step.reward, step.terminated, None, step.active, searched)
        return learner, (stored, step.terminated | step.truncated, now.fresh)

    def _after_rollout(
        self, learner: SelfPlayLearner, kept: Any, now: Moment
    ) -> tuple[SelfPlayLearner, dict[str, jax.Array]]:
        rollout, ended, fresh = kept
        replay = learner.replay.add(rollout, ended, fresh[0])
        policy, targets = learner.policy._observing(rollout.obs, rollout.active), self._value_targets(replay)
        count = max(1, round(self.updates_per_step * self.num_envs * self.rollout_steps))
        rate = self.learning_rate * (1 - now.progress)

        def update(carry: tuple[Any, Any], chance: jax.Array) -> tuple[tuple[Any, Any], jax.Array]:
            network, optimiser = carry
            slots = replay.any_slots(chance[:2])

            def loss(network: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
                return self._loss(dataclasses.replace(policy, network=network), replay, slots, targets, chance[2:])

            gradient, readings = jax.grad(loss, has_aux=True)(network)
            descended = descend(network, gradient, optimiser, rate, _MOST_GRADIENT_NORM)
            return descended, jnp.stack([readings[name] for name in self._metrics])

        chances = uniform(now.key, count, 2 + self._draws_in_loss(), self.batch_size)
        (network, optimiser), readings = jax.lax.scan(update, (policy.network, learner.optimiser), chances)
        learner = SelfPlayLearner(dataclasses.replace(policy, network=network), optimiser, replay)
        return learner, dict(zip(self._metrics, readings.mean(axis=0), strict=True))

    def _reader(self, task: Task, rng: np.random.Generator) -> tuple[Moments | None, Any]:
        """The normaliser and the torso. A board's cells keep one scale, since they share weights."""
        space = task.observation_space
        if self.network is None and (shape := board_shape(space)):
            return None, BoardTorso(space, shape, self.hidden, rng)
        torso = new_torso(feature_shapes(space), self.hidden, "relu", self.network, rng)
        return new_moments(task, self.normalize_observations), torso

    def _backed_up(self, replay: Replay, returns: jax.Array) -> jax.Array:
        """Each slot's reward plus what `returns` gives the move after it.

        A random move says nothing of how well the agent plays, so there the search's own value stands.
        """
        steps, searched = replay.steps, replay.steps.info
        later = jnp.where(replay.goes_on(), jnp.roll(returns, -replay.rows), searched.value_after)
        earned = steps.reward + signed_discount(self.gamma, steps.terminated, searched.passed) * later
        return jnp.where(searched.wandered, searched.value, earned)

    def _draws_in_loss(self) -> int:
        """How many uniform numbers `_loss` needs for each position."""
        return 0

    def _value_targets(self, replay: Replay) -> Any:
        """Whatever `_loss` needs to know of every slot."""
        raise NotImplementedError

    def _loss(
        self, policy: Any, replay: Replay, slots: jax.Array, targets: Any, chance: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        raise NotImplementedError


def cross_entropy(targets: jax.Array, logits: jax.Array) -> jax.Array:
    """Over the last axis. A masked logit has no target, and would overflow."""
    return -(targets * jnp.maximum(jax.nn.log_softmax(logits), -100.0)).sum(axis=-1)
