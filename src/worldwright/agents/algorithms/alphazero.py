"""AlphaZero (Silver et al., 2018), with Gumbel search: self-play by the game's true rules."""

import dataclasses
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx
import numpy as np

from worldwright.agents.algorithms._self_play import PLAYING_SIMULATIONS, SearchPolicy, SelfPlay, cross_entropy
from worldwright.agents.networks.distributions import masked, output_size
from worldwright.agents.networks.features import Features
from worldwright.agents.networks.layers import Network
from worldwright.agents.policy import spaces_of
from worldwright.agents.replay.buffer import Replay
from worldwright.agents.search.gumbel import SearchConfig, SearchResult, gumbel_search, node, signed_discount
from worldwright.agents.settings import setting
from worldwright.agents.types import Array, Metrics
from worldwright.batching.lookahead import Lookahead
from worldwright.core.env import Env
from worldwright.core.fingerprint import Static
from worldwright.core.keys import split
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec

_ENDING_BONUS = 3.0  # how far above all other logits to put a move that ends the game better than predicted


class AlphaZeroPolicy(SearchPolicy):
    """From an observation alone it plays the network's favourite move. Given the state too, it searches."""

    _game: Static = eqx.field(static=True)  # the ww.Env that it was trained on, where that is known
    _most_moves_probed: int = eqx.field(static=True)
    _play_value_scale: ClassVar[float] = 0.3  # values from the true rules must outweigh even a confident prior

    def _with_rules(self, env: Env) -> Self:
        return dataclasses.replace(self, _game=Static(env))

    def _own_game(self) -> Env | None:
        return self._game.value

    def _would_search(self, look: Lookahead | None) -> bool:
        return look is not None and self.simulations > 0

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        outputs = self.network(features)
        return outputs[:-1], outputs[-1]

    def _search(self, obs: PyTree, look: Lookahead, config: SearchConfig, key: jax.Array) -> SearchResult:
        def evaluate(obs: PyTree, positions: PyTree, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array | None]:
            inputs = jax.vmap(self._inputs)(obs)
            logits, value = jax.vmap(self._predict)(inputs.features)
            if look.compiled and logits.shape[1] <= self._most_moves_probed:
                logits, value = self._with_endings(look, positions, logits, value, inputs.mask, key)
            return logits, value, inputs.mask

        def expand(key: jax.Array, actions: jax.Array, positions: PyTree) -> tuple[PyTree, PyTree]:
            keys = split(key, 2)
            positions, move = look.step(positions, self._in_space(actions), keys[0])
            logits, value, legal = evaluate(move.obs, positions, keys[1])
            discount = signed_discount(self.gamma, move.terminated, move.passed)
            return node(move.reward, discount, logits, jnp.where(move.terminated, 0, value), legal), positions

        keys = split(key, 2)
        logits, value, legal = evaluate(obs, look.root, keys[0])
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=look.root)
        return gumbel_search(root, expand, legal, config, keys[1])

    def _with_endings(
        self,
        look: Lookahead,
        positions: PyTree,
        logits: jax.Array,
        value: jax.Array,
        legal: jax.Array | None,
        key: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """The logits and value, raised where a move ends the game with a reward above the predicted value."""
        moves: Array = np.broadcast_to(np.arange(logits.shape[1], dtype=np.int32), logits.shape)
        if legal is not None:  # the rules may fail on an illegal move
            moves = jnp.where(legal, moves, legal.argmax(axis=1)[:, None])
        _, tried = jax.vmap(lambda actions: look.step(positions, self._in_space(actions), key), 1, 1)(moves)
        gains = jnp.where(tried.terminated, jnp.maximum(tried.reward - value[:, None], 0), 0).astype(value.dtype)
        best = (gains > 0) & (gains == gains.max(axis=1, keepdims=True))
        return jnp.where(best, logits.max(axis=1, keepdims=True) + _ENDING_BONUS, logits), value + gains.max(axis=1)


class _Outcomes(NamedTuple):
    value: jax.Array  # float[slots]: the game's outcome, for the player to move
    known: jax.Array  # bool[slots]: false where the game is unfinished


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlphaZero(SelfPlay):
    """Learns a two-player game whose rules it can search."""

    name = "alphazero"
    _default_steps = 250_000
    _metrics = ("policy_loss", "value_loss")
    searches_rules = True

    search_share: float = setting(0.15, 0, 1)
    """The weight of the search's value in each backup of a game's outcome: 1 - lambda of TD(lambda)."""
    probe_endings: int = setting(32)
    """In a compiled game of at most this many actions, try every move at each new node to find game-ending ones."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> AlphaZeroPolicy:
        stats, torso = self._new_encoder(spec, rng)
        network = Network(torso, output_size(spec.action_space) + 1, 0.01, rng)
        return AlphaZeroPolicy(
            spaces_of(spec),
            stats,
            network=network,
            gamma=self.gamma,
            simulations=PLAYING_SIMULATIONS,
            _game=Static(None),
            _most_moves_probed=self.probe_endings,
        )

    def _value_targets(self, replay: Replay) -> _Outcomes:
        """Back each outcome up through its game, one move an iteration, until none reaches further."""
        steps, continues = replay.steps, replay.continues()

        def backup(values: jax.Array) -> jax.Array:
            share = jnp.where(steps.terminated, 0, self.search_share)
            return share * steps.info.value + (1 - share) * self._bellman_backup(replay, values)

        def newly_known(outcomes: _Outcomes) -> jax.Array:
            return continues & jnp.roll(outcomes.known, -replay.rows) & ~outcomes.known

        def extend(outcomes: _Outcomes) -> _Outcomes:
            return _Outcomes(backup(outcomes.value), outcomes.known | newly_known(outcomes))

        start = _Outcomes(backup(steps.info.value), steps.terminated | steps.info.random_move)
        return extend(jax.lax.while_loop(lambda outcomes: newly_known(outcomes).any(), extend, start))

    def _loss(
        self, policy: SearchPolicy, replay: Replay, slots: jax.Array, targets: _Outcomes, draws: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        steps, outcomes = jax.tree.map(lambda x: x[slots], (replay.steps, targets))
        inputs = jax.vmap(policy._inputs)(steps.obs)
        logits, values = jax.vmap(policy._predict)(inputs.features)
        policy_loss = cross_entropy(steps.info.action_weights, masked(logits, inputs.mask)).mean()
        value_loss = jnp.where(outcomes.known, jnp.square(values - outcomes.value), 0).mean()
        return policy_loss + value_loss, {"policy_loss": policy_loss, "value_loss": value_loss}
