"""Choosing moves by tree search, with mctx. This file holds what depends on no particular network."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import mctx
import numpy as np

from worldwright.agents.networks.distributions import masked
from worldwright.batching.hosted.batch import HostedBatch, hosting
from worldwright.batching.lookahead import Lookahead, from_one_state
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.keys import as_key
from worldwright.core.spaces.plain import to_numpy
from worldwright.core.spaces.traced import conform
from worldwright.core.values import whole_number
from worldwright.native.host import host_errors
from worldwright.sources.requirements import SAVEABLE, Task

MOST_SIMULATIONS = 10_000
# Values are rescaled to their range among a node's moves. Below this range the differences are taken for noise.
_LEAST_RANGE = 0.2


class Manner(NamedTuple):
    """How to search."""

    simulations: int
    noise: Any  # 1 to draw an action, or 0 for the best
    trust: float  # the weight of the values found, against the prior
    temperature: float  # divides the root's logits


class Plan(NamedTuple):
    """What a search of B rows found."""

    action: jax.Array  # int32[B], counted from 0
    weights: jax.Array  # float[B, A]: the improved policy
    value: jax.Array  # float[B]: of playing by it, for the player to move


def gumbel_search(
    root: mctx.RootFnOutput,
    expand: Callable[..., tuple[mctx.RecurrentFnOutput, Any]],
    legal: jax.Array | None,
    manner: Manner,
    key: jax.Array,
) -> Plan:
    """Gumbel search (Danihelka et al., 2022). `expand(key, actions, embeddings)` gives the next nodes."""
    values = functools.partial(mctx.qtransform_completed_by_mix_value, value_scale=manner.trust, epsilon=_LEAST_RANGE)
    found = mctx.gumbel_muzero_policy(
        (),
        key,
        dataclasses.replace(root, prior_logits=root.prior_logits / manner.temperature),
        lambda _, key, actions, embeddings: expand(key, actions, embeddings),
        manner.simulations,
        None if legal is None else ~legal,
        qtransform=values,
        gumbel_scale=manner.noise,
    )
    # The root's own mean counts the bad moves that were tried, and so is too low.
    summary = found.search_tree.summary()
    weights = jnp.where(summary.visit_counts > 0, found.action_weights + 1e-12, 0)
    return Plan(found.action, found.action_weights, (weights * summary.qvalues).sum(axis=1) / weights.sum(axis=1))


def node(reward: Any, discount: Any, logits: Any, value: Any, legal: Any = None) -> mctx.RecurrentFnOutput:
    """A new node. mctx needs one dtype throughout, and masks only the root."""
    reward, discount, logits, value = (jnp.asarray(x, jnp.float32) for x in (reward, discount, logits, value))
    return mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=masked(logits, legal), value=value)


def signed_discount(gamma: float, terminated: Any, passed: Any) -> jax.Array:
    """What the next position's value is worth to whoever just moved."""
    return jnp.where(terminated, 0, jnp.where(passed, -gamma, gamma)).astype(jnp.float32)


class Searcher(eqx.Module):
    """Something that chooses better moves when it may try them first."""

    simulations: eqx.AbstractVar[int]

    def searching(self, simulations: int) -> Self:
        """A copy that makes this many simulations for each move."""
        return dataclasses.replace(self, simulations=whole_number(simulations, "simulations", 0, MOST_SIMULATIONS))

    def __call__(self, obs: Any, state: Any = None, *, env: Env | None = None) -> Any:
        """The best move for one observation; see `act`."""
        return self.act(obs, state=state, env=env)[0]

    def act(
        self, obs: Any, memory: Any = None, key: jax.Array | None = None, *, state: Any = None, env: Env | None = None
    ) -> tuple[Any, Any]:
        """`(action, memory)` for one observation. With a key the action is drawn.

        With `state` it searches by the game's rules. That is a state of `env`, which by default is the game that was
        trained on, or else a stateful game itself, which is left as it was.
        """
        if state is None or not self._uses_rules():
            return self._act_unaided(obs, memory, key)
        game: Any = hosting(state) if hasattr(state, "step") else env or self._own_game()
        if isinstance(game, HostedBatch):
            if not SAVEABLE.holds(Task(None, None, None, game.env)):
                raise UsageError(f"Searching {type(state).__name__} needs {SAVEABLE.description}.")
            state = None
        elif not isinstance(game, Env):
            raise UsageError("Searching needs the rules that `state` belongs to. Give the ww.Env as `env=`.")
        obs = conform(obs, game.observation_space, "observation given to the policy")
        with host_errors():
            action = _search_one(self, game, state, obs, as_key(key), np.float32(key is not None))
            return action if isinstance(action, jax.core.Tracer) else to_numpy(action, game.action_space), memory

    def _uses_rules(self) -> bool:
        return self.simulations > 0

    def _own_game(self) -> Env | None:
        return None

    def _act_unaided(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        raise NotImplementedError

    def _moves(self, obs: Any, look: Lookahead | None, key: jax.Array, noise: Any) -> jax.Array:
        """An action for each of B rows, as the environment takes it."""
        raise NotImplementedError


@jax.jit
def _search_one(searcher: Searcher, game: Any, state: Any, obs: Any, key: jax.Array, noise: Any) -> jax.Array:
    look = from_one_state(game, state) if isinstance(game, Env) else game._lookahead(None)
    return searcher._moves(jax.tree.map(lambda leaf: leaf[None], obs), look, key, noise)[0]
