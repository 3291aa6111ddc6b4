"""Plain Monte Carlo tree search (UCT; Kocsis and Szepesvári, 2006): a fixed opponent that needs no training."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx

from worldwright.agents.greedy import epsilon_greedy
from worldwright.agents.networks.distributions import legal_actions, masked
from worldwright.agents.noise import uniform
from worldwright.agents.search.gumbel import MOST_SIMULATIONS, Searcher, node, signed_discount
from worldwright.batching.lookahead import Lookahead
from worldwright.core.errors import UsageError
from worldwright.core.keys import fold_in, split
from worldwright.core.values import whole_number
from worldwright.sources.requirements import SAVEABLE

_EXPLORATION = math.sqrt(2)  # suits results between -1 and 1
_LONGEST_ROLLOUT = 1000


class TreeSearch(Searcher):
    """Judges each position by one game of random moves, and plays the move that it tried most."""

    simulations: int = eqx.field(static=True, default=200)
    _always_draws: ClassVar[bool] = True

    def __check_init__(self) -> None:
        whole_number(self.simulations, "simulations", 1, MOST_SIMULATIONS)

    def initial_state(self) -> None:
        return None

    def _act_unaided(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        raise UsageError("TreeSearch needs the game's state: call it as search(obs, state, env=env).")

    def _moves(self, obs: Any, look: Lookahead | None, key: jax.Array, noise: Any) -> jax.Array:
        if look is None:
            raise UsageError(f"TreeSearch needs {SAVEABLE.description}.")
        space = look.action_space

        def expand(_: Any, key: jax.Array, actions: jax.Array, positions: Any) -> tuple[Any, Any]:
            keys = split(key, 2)
            positions, move = look.step(positions, actions + space.start, keys[0])
            over, legal = move.terminated | move.truncated, _legal(space, move.obs)
            value = _random_game(look, positions, legal, over, keys[1])
            return node(move.reward, signed_discount(1, over, move.passed), 0.0 * legal, value, legal), positions

        legal = _legal(space, obs)
        nothing = jnp.zeros(legal.shape, jnp.float32)
        tree = mctx.search(
            (),
            key,
            root=mctx.RootFnOutput(prior_logits=masked(nothing, legal), value=nothing[:, 0], embedding=look.root),
            recurrent_fn=expand,
            root_action_selection_fn=_upper_bound,
            interior_action_selection_fn=_upper_bound,
            num_simulations=self.simulations,
        )
        summary = tree.summary()
        return masked(summary.visit_counts + 0.4 * jnp.tanh(summary.qvalues), legal).argmax(axis=1) + space.start


def _legal(space: Any, obs: Any) -> jax.Array:
    """bool[B, A]."""

    def one(obs: Any) -> jax.Array:
        return jnp.ones(space.n, bool) if (mask := legal_actions(space, obs)) is None else mask

    return jax.vmap(one)(obs)


def _upper_bound(key: jax.Array, tree: mctx.Tree, index: jax.Array, depth: Any = 0) -> jax.Array:
    """Each legal move once, in random order, and then the one that may be best."""
    visits = tree.children_visits[index]
    bound = tree.qvalues(index) + _EXPLORATION * jnp.sqrt(jnp.log(tree.node_visits[index]) / jnp.maximum(visits, 1))
    scores = jnp.where(visits == 0, jnp.inf, bound)
    return epsilon_greedy(scores, tree.children_prior_logits[index] == 0, 0.0, uniform(key))


def _random_game(look: Lookahead, positions: Any, legal: jax.Array, over: jax.Array, key: jax.Array) -> jax.Array:
    """float[B]: the result of playing on at random, for the player to move."""

    def play(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        count, positions, legal, sign, total = carry
        keys = split(fold_in(key, count), 2)
        actions = epsilon_greedy(0.0 * legal, legal, 1.0, uniform(keys[0], len(legal)))
        positions, move = look.step(positions, actions + look.action_space.start, keys[1])
        total = total + sign * move.reward.astype(jnp.float32)
        sign = sign * signed_discount(1, move.terminated | move.truncated, move.passed)
        return count + 1, positions, _legal(look.action_space, move.obs), sign, total

    def going_on(carry: tuple[Any, ...]) -> jax.Array:
        return (carry[0] < _LONGEST_ROLLOUT) & carry[3].any()

    sign = (~over).astype(jnp.float32)
    return jax.lax.while_loop(going_on, play, (0, positions, legal, sign, 0 * sign))[4]
