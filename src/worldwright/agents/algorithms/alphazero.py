"""AlphaZero (Silver et al., 2018), with Gumbel search: self-play by the game's true rules."""

import dataclasses
from typing import Any, ClassVar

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
from worldwright.agents.search.gumbel import Manner, Plan, gumbel_search, node, signed_discount
from worldwright.agents.settings import setting
from worldwright.batching.lookahead import Lookahead
from worldwright.core.env import Env
from worldwright.core.fingerprint import Static
from worldwright.core.keys import split
from worldwright.sources.requirements import Task

_HEAD_START = 3.0  # in logits, of a move that is known to do better than the network expects


class AlphaZeroPolicy(SearchPolicy):
    """From an observation alone it plays the network's favourite move. Given the state too, it searches."""

    _game: Static = eqx.field(static=True)  # the ww.Env that it was trained on, where that is known
    _most_moves_probed: int = eqx.field(static=True)
    _trust_in_play: ClassVar[float] = 0.3  # what the true rules show must overrule even a confident prior

    def _own_game(self) -> Env | None:
        return self._game.value

    def _can_plan(self, look: Lookahead | None) -> bool:
        return look is not None and self.simulations > 0

    def _predict(self, features: Features) -> tuple[jax.Array, jax.Array]:
        outputs = self.network(features)
        return outputs[:-1], outputs[-1]

    def _plan(self, obs: Any, look: Lookahead, manner: Manner, key: jax.Array) -> Plan:
        def judged(obs: Any, positions: Any, key: jax.Array) -> tuple[jax.Array, jax.Array, Any]:
            features, legal = jax.vmap(self._view)(obs)
            logits, value = jax.vmap(self._predict)(features)
            if look.compiled and logits.shape[1] <= self._most_moves_probed:
                logits, value = self._with_endings(look, positions, logits, value, legal, key)
            return logits, value, legal

        def expand(key: jax.Array, actions: jax.Array, positions: Any) -> tuple[Any, Any]:
            keys = split(key, 2)
            positions, move = look.step(positions, self._in_space(actions), keys[0])
            logits, value, legal = judged(move.obs, positions, keys[1])
            discount = signed_discount(self.gamma, move.terminated, move.passed)
            return node(move.reward, discount, logits, jnp.where(move.terminated, 0, value), legal), positions

        keys = split(key, 2)
        logits, value, legal = judged(obs, look.root, keys[0])
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=look.root)
        return gumbel_search(root, expand, legal, manner, keys[1])

    def _with_endings(
        self, look: Lookahead, positions: Any, logits: jax.Array, value: jax.Array, legal: Any, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The network's opinion, corrected by the rules where a move ends the game for more than it expects."""
        moves: Any = np.broadcast_to(np.arange(logits.shape[1], dtype=np.int32), logits.shape)
        if legal is not None:  # the rules need not bear an illegal move
            moves = jnp.where(legal, moves, legal.argmax(axis=1)[:, None])
        tried = jax.vmap(lambda actions: look.step(positions, self._in_space(actions), key)[1], 1, 1)(moves)
        gains = jnp.where(tried.terminated, jnp.maximum(tried.reward - value[:, None], 0), 0).astype(value.dtype)
        best = (gains > 0) & (gains == gains.max(axis=1, keepdims=True))
        return jnp.where(best, logits.max(axis=1, keepdims=True) + _HEAD_START, logits), value + gains.max(axis=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlphaZero(SelfPlay):
    """Learns a two-player game whose rules it can search."""

    name = "alphazero"
    _default_steps = 250_000
    _metrics = ("policy_loss", "value_loss")
    _searches_rules = True

    search_share: float = setting(0.15, 0, 1)
    """At each move back from a game's end, the share of its outcome that gives way to the search's value."""
    probe_endings: int = setting(32)
    """In a compiled game of at most so many actions, ask the rules at each new node whether a move ends the game."""

    def _new_policy(self, task: Task, rng: np.random.Generator) -> AlphaZeroPolicy:
        moments, torso = self._reader(task, rng)
        network = Network(torso, output_size(task.action_space) + 1, 0.01, rng)
        game = Static(task.env if isinstance(task.env, Env) else None)
        return AlphaZeroPolicy(
            spaces_of(task),
            moments,
            network=network,
            gamma=self.gamma,
            simulations=PLAYING_SIMULATIONS,
            _game=game,
            _most_moves_probed=self.probe_endings,
        )

    def _value_targets(self, replay: Replay) -> tuple[jax.Array, jax.Array]:
        """Each game's outcome, for the player to move, and whether it is known: the game may be unfinished."""
        goes_on = replay.goes_on()

        def backed_up(outcomes: jax.Array) -> jax.Array:
            share = jnp.where(replay.steps.terminated, 0, self.search_share)
            return share * replay.steps.info.value + (1 - share) * self._backed_up(replay, outcomes)

        def spread(carry: Any) -> Any:
            outcomes, known, _ = carry
            wider = known | (goes_on & jnp.roll(known, -replay.rows))
            return backed_up(outcomes), wider, (wider != known).any()

        last = replay.steps.terminated | replay.steps.info.wandered
        start = (backed_up(replay.steps.info.value), last, jnp.bool_(True))
        outcomes, known, _ = jax.lax.while_loop(lambda carry: carry[2], spread, start)
        return outcomes, known

    def _loss(
        self, policy: Any, replay: Replay, slots: jax.Array, targets: Any, chance: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        obs, weights, (outcomes, known) = jax.tree.map(
            lambda x: x[slots], (replay.steps.obs, replay.steps.info.weights, targets)
        )
        features, legal = jax.vmap(policy._view)(obs)
        logits, values = jax.vmap(policy._predict)(features)
        policy_loss = cross_entropy(weights, masked(logits, legal)).mean()
        value_loss = jnp.where(known, jnp.square(values - outcomes), 0).mean()
        return policy_loss + value_loss, {"policy_loss": policy_loss, "value_loss": value_loss}
