"""Two actors playing a game against each other."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.batch import as_argument
from worldwright.batching.protocol import Batch, row_scalars
from worldwright.core.keys import key_from_bits, split
from worldwright.core.stateful import can_look_ahead
from worldwright.core.trees import select
from worldwright.core.xla_options import QUICKLY
from worldwright.playing.actors import needs_key, searches


class Games(NamedTuple):
    """One game in each of B rows."""

    unfinished: np.ndarray  # bool[B]
    returns: np.ndarray  # float[B]: the first actor's rewards, less the second's
    lengths: np.ndarray  # int[B]: moves by both
    info: dict[str, np.ndarray]  # float[B]: of the last move


def play_games(envs: Batch, actors: tuple[Any, Any], opener: int, seeds: list[int], sample: bool, limit: int) -> Games:
    """A game in every row, which `actors[opener]` begins. It is stepped from Python, so an actor compiles once."""
    argument, rows, rng = as_argument(envs), envs.num_envs, np.random.default_rng(seeds)
    obs, state = envs.reset(key_from_bits(rng.integers(2**32, size=2, dtype=np.uint32)))
    memories = [jax.vmap(actor.initial_state, axis_size=rows)() for actor in actors]
    games = Games(np.ones(rows, bool), np.zeros(rows), np.zeros(rows, np.int32), {})
    mover, with_rules = np.full(rows, opener), can_look_ahead(envs.env)
    for _ in range(limit):
        playing, actions = games.unfinished, None
        for side in np.unique(mover[playing]):
            actor, bits = actors[side], rng.integers(2**32, size=2, dtype=np.uint32)
            drawn = sample or needs_key(actor)
            if searches(actor):
                own = _search(argument, actor, obs, state, bits, np.float32(drawn), with_rules)
            else:
                own, memories[side] = _act(actor, obs, memories[side], bits, mover == side, drawn)
            # Rows that have finished play on, unheeded, and need legal moves too.
            actions = jax.device_get(own) if actions is None else _where(mover == side, own, actions)
        state, step = envs.step(state, actions)
        obs, step = step.obs, jax.device_get(step)
        info = row_scalars(step)
        games = Games(
            playing & ~step.done,
            games.returns + np.where(playing, (1 - 2 * mover) * step.reward, 0),
            games.lengths + playing,
            _where(playing, info, games.info or info),
        )
        mover = mover ^ step.passed
        if not games.unfinished.any():
            break
    return games


def _where(rows: np.ndarray, chosen: Any, others: Any) -> Any:
    return jax.tree.map(lambda a, b: np.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, others)


@functools.partial(jax.jit, static_argnums=6)
def _search(envs: Any, actor: Any, obs: Any, state: Any, bits: Any, noise: Any, with_rules: bool) -> jax.Array:
    return actor._moves(obs, envs._lookahead(state) if with_rules else None, key_from_bits(bits), noise)


@functools.partial(jax.jit, static_argnums=5, compiler_options=QUICKLY)
def _act(actor: Any, obs: Any, memory: Any, bits: Any, moving: Any, drawn: bool) -> tuple[Any, Any]:
    keys = split(key_from_bits(bits), len(moving)) if drawn else None
    actions, after = jax.vmap(actor.act)(obs, memory, keys)
    return actions, select(jnp.asarray(moving), after, memory)
