"""Choosing moves by tree search, with mctx. Nothing here depends on a particular network."""

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx
import numpy as np
from jax.typing import ArrayLike

from worldwright.agents.networks.distributions import masked
from worldwright.agents.policy import checked_observation
from worldwright.batching.hosted.batch import hosting
from worldwright.batching.lookahead import from_one_state
from worldwright.batching.protocol import Batch
from worldwright.core.advance import first_mask
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.hooks import hook
from worldwright.core.keys import as_key
from worldwright.core.spaces.masks import with_mask
from worldwright.core.spaces.plain import mask_of, to_numpy
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.native.host import host_errors
from worldwright.playing.actors import Actor
from worldwright.sources.requirements import SAVEABLE

MOST_SIMULATIONS = 10_000
# Values are rescaled to their range among a node's moves. Below this range the differences are taken for noise.
_LEAST_RANGE = 0.2


class SearchConfig(NamedTuple):
    """The settings of one search."""

    simulations: int
    gumbel_scale: ArrayLike  # 1 to sample an action, or 0 for the best
    value_scale: float  # the weight of the values found, against the prior's logits
    temperature: float  # divides the root's logits


class SearchResult(NamedTuple):
    """What a search of B rows found."""

    action: jax.Array  # int32[B], counted from 0
    action_weights: jax.Array  # float[B, A]: the improved policy
    value: jax.Array  # float[B]: of playing by it, for the player to move


def gumbel_search(
    root: mctx.RootFnOutput,
    expand: Callable[..., tuple[mctx.RecurrentFnOutput, PyTree]],
    legal: jax.Array | None,
    config: SearchConfig,
    key: jax.Array,
) -> SearchResult:
    """Gumbel search (Danihelka et al., 2022). `expand(key, actions, embeddings)` gives the next nodes."""
    values = functools.partial(
        mctx.qtransform_completed_by_mix_value, value_scale=config.value_scale, epsilon=_LEAST_RANGE
    )
    found = mctx.gumbel_muzero_policy(
        (),
        key,
        dataclasses.replace(root, prior_logits=root.prior_logits / config.temperature),
        lambda _, key, actions, embeddings: expand(key, actions, embeddings),
        config.simulations,
        None if legal is None else ~legal,
        qtransform=values,
        gumbel_scale=config.gumbel_scale,
    )
    # The root's own mean counts the bad moves that were tried, and so is too low.
    summary = found.search_tree.summary()
    weights = jnp.where(summary.visit_counts > 0, found.action_weights + 1e-12, 0)
    value = (weights * summary.qvalues).sum(axis=1) / weights.sum(axis=1)
    return SearchResult(found.action, found.action_weights, value)


def node(
    reward: ArrayLike, discount: ArrayLike, logits: jax.Array, value: ArrayLike, legal: jax.Array | None = None
) -> mctx.RecurrentFnOutput:
    """A new node. mctx needs one dtype throughout, and masks only the root."""
    reward, discount, logits, value = (jnp.asarray(x, jnp.float32) for x in (reward, discount, logits, value))
    return mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=masked(logits, legal), value=value)


def signed_discount(gamma: float, terminated: ArrayLike, passed: ArrayLike) -> jax.Array:
    """The discount of the next position's value: 0 at the end, and negative where the turn has passed."""
    return jnp.where(terminated, 0, jnp.where(passed, -gamma, gamma)).astype(jnp.float32)


class Searcher(eqx.Module, Actor):
    """A player that chooses its moves by tree search."""

    simulations: eqx.AbstractVar[int]
    can_search: ClassVar[bool] = True

    def searching(self, simulations: int) -> Self:
        """A copy that makes this many simulations for each move."""
        return dataclasses.replace(self, simulations=whole_number(simulations, "simulations", 0, MOST_SIMULATIONS))

    def __call__(
        self, obs: PyTree, state: PyTree = None, *, env: Env | None = None, action_mask: PyTree = None
    ) -> PyTree:
        """The best move for one observation; see `act`."""
        return self.act(obs, state=state, env=env, action_mask=action_mask)[0]

    def act(
        self,
        obs: PyTree,
        memory: PyTree = None,
        key: jax.Array | None = None,
        *,
        state: PyTree = None,
        env: Env | None = None,
        action_mask: PyTree = None,
    ) -> tuple[PyTree, PyTree]:
        """`(action, memory)` for one observation. With a key the action is drawn.

        With `state` it searches by the game's rules. That is a state of `env`, which by default is the game that was
        trained on, or else a stateful game itself, which is left as it was. Give `action_mask` where the game has its
        mask in `info`, unless it is a `ww.Env` and you give its state.
        """
        if state is None or not self._uses_rules():
            return self._act_without_state(obs, key, action_mask), memory
        game: Env | Batch | None = env or self._own_game()
        if hasattr(state, "step"):  # a stateful game is its own state
            if action_mask is None and mask_of(obs) is None and (legal := hook(state, "action_masks")):
                action_mask = legal()
            game = hosting(state, masked=action_mask is not None or mask_of(obs) is not None)
            if not SAVEABLE.holds(game.spec):
                raise UsageError(f"Searching {game.spec.name} needs {SAVEABLE.description}.")
            state = None
        elif not isinstance(game, Env):
            raise UsageError("Searching needs the rules that `state` belongs to. Give the ww.Env as `env=`.")
        space = game.observation_space if isinstance(game, Env) else game.spec.for_policy().observation_space
        obs = checked_observation(obs, action_mask, space, game.action_space)
        with host_errors():
            action = _search_one(self, game, state, obs, as_key(key), np.float32(key is not None))
            return action if isinstance(action, jax.core.Tracer) else to_numpy(action, game.action_space), memory

    def _uses_rules(self) -> bool:
        return self.simulations > 0

    def _own_game(self) -> Env | None:
        return None

    def _act_without_state(self, obs: PyTree, key: jax.Array | None, mask: PyTree) -> PyTree:
        raise NotImplementedError


@jax.jit
def _search_one(
    searcher: Searcher, game: Env | Batch, state: PyTree, obs: PyTree, key: jax.Array, noise: jax.Array
) -> jax.Array:
    if isinstance(game, Env) and mask_of(obs) is None:
        obs = with_mask(obs, first_mask(game, state))
    look = from_one_state(game, state) if isinstance(game, Env) else game.lookahead(None)
    return searcher.search_moves(jax.tree.map(lambda leaf: leaf[None], obs), look, key, noise)[0]
