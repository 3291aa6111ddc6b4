"""Trying moves from where a batch's rows stand, under the true rules, without changing the batch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp

from worldwright.core.advance import advance
from worldwright.core.env import Env, State
from worldwright.core.keys import split
from worldwright.core.spaces.masks import with_mask
from worldwright.core.trees import select, zeros_like
from worldwright.core.types import PyTree


class Move(NamedTuple):
    """What a move led to in B rows. Every move after the end earns 0 and is terminal."""

    obs: PyTree  # [B, ...]
    reward: jax.Array  # float[B]: for whoever moved
    terminated: jax.Array  # bool[B]
    truncated: jax.Array  # bool[B]
    passed: jax.Array  # bool[B]: the other player moves next


class Lookahead(NamedTuple):
    """For use within one traced function. Positions are pytrees of [B, ...], and any may be stepped again."""

    root: PyTree
    step: Callable[[PyTree, jax.Array, jax.Array], tuple[PyTree, Move]]  # (positions, actions, one key)
    action_space: Any
    compiled: bool = True  # if so `step` may be mapped, and costs little


class _Position(NamedTuple):
    # A finished game keeps its last state and move, so that the rules never meet a state after the end.
    state: PyTree
    over: jax.Array
    last_action: jax.Array


def over_states(map_envs: Callable[..., Any], states: PyTree, rows: int, action_space: Any) -> Lookahead:
    """A lookahead from the states of `ww.Env`s. `map_envs(fn, *rows)` gives `fn(env, *row)` for each row."""

    def step(positions: _Position, actions: jax.Array, key: jax.Array) -> tuple[_Position, Move]:
        return map_envs(_try, positions, actions, split(key, rows))

    flags, actions = zeros_like([jax.ShapeDtypeStruct((rows,), kind) for kind in (bool, jnp.int32)])
    return Lookahead(_Position(states, flags, actions), step, action_space)


def from_one_state(env: Env, state: PyTree) -> Lookahead:
    """A lookahead of one row."""

    def map_envs(fn: Callable[..., Any], *rows: Any) -> Any:
        return jax.vmap(functools.partial(fn, env))(*rows)

    return over_states(map_envs, jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], state), 1, env.action_space)


def _is_state(node: object) -> bool:
    return isinstance(node, State)


def _try(env: Env, position: _Position, action: jax.Array, key: jax.Array) -> tuple[_Position, Move]:
    state, over = position.state, position.over
    action = jnp.where(over, position.last_action, action).astype(jnp.int32)
    # The episode's own key would show the search the dice that are yet to be thrown.
    blind = jax.tree.map(lambda x: x._replace(key=key) if _is_state(x) else x, state, is_leaf=_is_state)
    after, outcome = advance(env, blind, action)
    ended = over | outcome.terminated | outcome.truncated
    reward, terminated = jnp.where(over, 0, outcome.reward), over | outcome.terminated
    move = Move(
        with_mask(outcome.obs, outcome.mask), reward, terminated, ended & ~terminated, cast(jax.Array, outcome.passed)
    )
    return _Position(select(ended, state, after), ended, action), move
