"""Plain Monte Carlo tree search (UCT; Kocsis and Szepesvári, 2006): a fixed opponent that needs no training."""

import math
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx
from jax.typing import ArrayLike

from worldwright.agents.greedy import epsilon_greedy
from worldwright.agents.networks.distributions import legal_actions, masked
from worldwright.agents.noise import uniform
from worldwright.agents.search.gumbel import MOST_SIMULATIONS, Searcher, node, signed_discount
from worldwright.batching.lookahead import Lookahead
from worldwright.core.errors import UsageError
from worldwright.core.keys import fold_in, split
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.sources.requirements import SAVEABLE

_EXPLORATION = math.sqrt(2)  # suits results between -1 and 1
_LONGEST_PLAYOUT = 1000


class TreeSearch(Searcher):
    """Values each new position by one random playout, and plays the most visited move."""

    simulations: int = eqx.field(static=True, default=200)
    always_draws: ClassVar[bool] = True

    def __check_init__(self) -> None:
        whole_number(self.simulations, "simulations", 1, MOST_SIMULATIONS)

    def _act_without_state(self, obs: PyTree, key: jax.Array | None, mask: PyTree) -> PyTree:
        raise UsageError("TreeSearch needs the game's state: call it as search(obs, state, env=env).")

    def search_moves(self, obs: PyTree, look: Lookahead | None, key: jax.Array, noise: ArrayLike) -> jax.Array:
        if look is None:
            raise UsageError(f"TreeSearch needs {SAVEABLE.description}.")
        space = look.action_space

        def expand(
            _: tuple[()], key: jax.Array, actions: jax.Array, positions: PyTree
        ) -> tuple[mctx.RecurrentFnOutput, PyTree]:
            keys = split(key, 2)
            positions, move = look.step(positions, actions + space.start, keys[0])
            over, legal = move.terminated | move.truncated, _legal(space, move.obs)
            value = _playout(look, positions, legal, over, keys[1])
            return node(move.reward, signed_discount(1, over, move.passed), 0.0 * legal, value, legal), positions

        legal = _legal(space, obs)
        nothing = jnp.zeros(legal.shape, jnp.float32)
        tree = mctx.search(
            (),
            key,
            root=mctx.RootFnOutput(prior_logits=masked(nothing, legal), value=nothing[:, 0], embedding=look.root),
            recurrent_fn=expand,
            root_action_selection_fn=_ucb_action,
            interior_action_selection_fn=_ucb_action,
            num_simulations=self.simulations,
        )
        summary = tree.summary()
        return masked(summary.visit_counts + 0.4 * jnp.tanh(summary.qvalues), legal).argmax(axis=1) + space.start


def _legal(space: Any, obs: PyTree) -> jax.Array:
    """bool[B, A]."""

    def one(obs: PyTree) -> jax.Array:
        return jnp.ones(space.n, bool) if (mask := legal_actions(space, obs)) is None else mask

    return jax.vmap(one)(obs)


def _ucb_action(key: jax.Array, tree: mctx.Tree, index: jax.Array, depth: ArrayLike = 0) -> jax.Array:
    """Each legal move once, in random order, and then the one with the highest upper confidence bound."""
    visits = tree.children_visits[index]
    bound = tree.qvalues(index) + _EXPLORATION * jnp.sqrt(jnp.log(tree.node_visits[index]) / jnp.maximum(visits, 1))
    scores = jnp.where(visits == 0, jnp.inf, bound)
    return epsilon_greedy(scores, tree.children_prior_logits[index] == 0, 0.0, uniform(key))


class _Playout(NamedTuple):
    moves: jax.Array  # int32[]
    positions: PyTree
    legal: jax.Array  # bool[B, A]
    sign: jax.Array  # float[B]: 1 while the first mover is to move, -1 while the other is, and 0 after the end
    total: jax.Array  # float[B]


def _playout(look: Lookahead, positions: PyTree, legal: jax.Array, over: jax.Array, key: jax.Array) -> jax.Array:
    """float[B]: the result of playing on at random, for the player to move."""

    def play(game: _Playout) -> _Playout:
        action_key, step_key = split(fold_in(key, game.moves), 2)
        actions = epsilon_greedy(0.0 * game.legal, game.legal, 1.0, uniform(action_key, len(legal)))
        positions, move = look.step(game.positions, actions + look.action_space.start, step_key)
        total = game.total + game.sign * move.reward.astype(jnp.float32)
        sign = game.sign * signed_discount(1, move.terminated | move.truncated, move.passed)
        return _Playout(game.moves + 1, positions, _legal(look.action_space, move.obs), sign, total)

    sign = (~over).astype(jnp.float32)
    start = _Playout(jnp.int32(0), positions, legal, sign, 0 * sign)
    return jax.lax.while_loop(lambda game: (game.moves < _LONGEST_PLAYOUT) & game.sign.any(), play, start).total
