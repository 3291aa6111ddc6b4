"""One environment's reset and step, checked and in the form that batches and exports share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.env import Env, State, as_flag, as_reward, start, take_step, with_done
from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook, signature
from worldwright.core.pytree import space_of
from worldwright.core.spaces.masks import checked_mask, mask_size
from worldwright.core.spaces.plain import MASK, blank, stacked
from worldwright.core.spaces.traced import conform
from worldwright.core.trees import as_arrays, like
from worldwright.core.types import PyTree


class Outcome(NamedTuple):
    """What one step gave, before any restart."""

    obs: PyTree
    reward: PyTree
    terminated: jax.Array | bool
    truncated: jax.Array | bool
    info: dict[str, Any]
    alive: PyTree  # by group, bool[agents], after the step; None for a single agent
    acted: PyTree  # the same before the step
    passed: jax.Array | bool | None = None  # bool[], in a game: the other player moves next
    mask: PyTree = None  # int8[choices], by group if there are any: where it is given outside the observation
    terminal: jax.Array | None = None  # bool[]: what `was_terminated` says, even where `done` does not agree


def begin(env: Env, key: jax.Array, previous: PyTree = None) -> tuple[PyTree, PyTree]:
    """Start an episode, giving `(obs, state)`."""
    obs, state = _unpacked(start(env, key, previous), env, "reset", ("obs", "state"))
    return _observation(env, obs), as_arrays(state, f"The state from {type(env).__name__}.reset")


def advance(env: Env, state: PyTree, action: PyTree) -> tuple[Any, Outcome]:
    """Take one step from a state whose episode is not over."""
    name, action = type(env).__name__, jax.tree.map(jnp.asarray, action)
    if isinstance(state, State):  # saying so lets the compiler drop the handling of finished states
        state = state._replace(done=jnp.zeros((), bool), terminated=jnp.zeros((), bool))
    obs, after, reward, done = _unpacked(take_step(env, state, action), env, "step", ("obs", "state", "reward", "done"))
    after = like(state, after, f"The state from {name}.step")
    done = as_flag(done, f"{name}.step's done")
    terminal = as_flag(env.was_terminated(with_done(after, done)), f"{name}.was_terminated")
    terminated = done & terminal
    world, next_world = env.world_of(state), env.world_of(after)
    info = _info(env, world, action, next_world)
    return after, Outcome(
        obs=_observation(env, obs),
        reward=as_reward(env, reward),
        terminated=terminated,
        truncated=done & ~terminated,
        info=info,
        mask=_mask(env, next_world, lambda: info),
        alive=alive_agents(env, next_world),
        acted=alive_agents(env, world),
        passed=player_of(env, world) != player_of(env, next_world) if hook(env, "current_player") else None,
        terminal=terminal,
    )


def first_mask(env: Env, state: PyTree) -> PyTree:
    """`Outcome.mask` at the start of an episode. For `info`, the start stands as a step that went nowhere."""
    world, space = env.world_of(state), space_of(env, "action_space")

    def info() -> dict[str, Any]:
        idle = conform(blank(stacked(space, env.groups)), space, "action", groups=env.groups)
        return _info(env, world, jax.tree.map(jnp.asarray, idle), world)

    return _mask(env, world, info)


def _mask(env: Env, world: PyTree, info: Callable[[], dict[str, Any]]) -> PyTree:
    seen, actions = space_of(env, "observation_space"), space_of(env, "action_space")
    sizes = {g: mask_size(seen[g], actions[g]) for g in env.groups} if env.groups else {"": mask_size(seen, actions)}
    if not any(sizes.values()):
        return None
    given = legal(world) if (legal := hook(env, "action_masks")) else hook(env, "info") and info().get(MASK)
    if given is None or not env.groups:
        return None if given is None else checked_mask(given, actions, jnp)
    if not isinstance(given, Mapping):
        raise ContractError(f"{type(env).__name__}'s action mask must be a dict by group: {list(env.groups)}.")
    shapes = {group: (env.groups[group], size) for group, size in sizes.items() if size}
    return {g: checked_mask(given.get(g, np.ones((n, size))), actions[g], jnp, n) for g, (n, size) in shapes.items()}


def _unpacked(result: Any, env: Env, method: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(names):
        got = f"{len(result)} values" if isinstance(result, tuple) else f"a {type(result).__name__}"
        usual = signature("initial" if method == "reset" else "transition")
        raise ContractError(
            f"{type(env).__name__}.{method} must return ({', '.join(names)}), but gave {got}. Most environments "
            f"leave {method} to ww.Env, and write the hook {usual}."
        )
    return result


def _observation(env: Env, obs: PyTree) -> PyTree:
    space = space_of(env, "observation_space")
    return jax.tree.map(jnp.asarray, conform(obs, space, f"observation of {type(env).__name__}", groups=env.groups))


def _info(env: Env, world: PyTree, action: PyTree, next_world: PyTree) -> dict[str, Any]:
    if not (describe := hook(env, "info")):
        return {}
    if not isinstance(info := describe(world, action, next_world), Mapping):
        raise ContractError(f"{type(env).__name__}.info must return a dict, but gave a {type(info).__name__}.")
    return as_arrays(dict(info), f"The dict from {type(env).__name__}.info")


def global_states(env: Env, *states: PyTree) -> jax.Array:
    """float32[states, size]: what the `global_state` hook gives for each, flattened."""

    def vector(state: PyTree) -> jax.Array:
        where = f"{type(env).__name__}.global_state"
        if not (leaves := jax.tree.leaves(as_arrays(hook(env, "global_state")(env.world_of(state)), where))):
            raise ContractError(f"{where} must return an array, or a tree of arrays, but gave nothing.")
        return jnp.concatenate([leaf.ravel().astype(jnp.float32) for leaf in leaves])

    return jnp.stack([vector(state) for state in states])


def player_of(env: Env, world: PyTree) -> jax.Array:
    """int32[]: who is to move in a game."""
    if (player := hook(env, "current_player")(world)) is None or jnp.shape(player) != ():
        raise ContractError(f"{type(env).__name__}.current_player must give one number, 0 or 1.")
    return jnp.asarray(player).astype(jnp.int32)


def alive_agents(env: Env, world: PyTree) -> PyTree:
    """By group, bool[agents]; None for a single agent."""
    if not env.groups:
        return None
    given = alive(world) if (alive := hook(env, "alive")) else {}
    if not isinstance(given, Mapping) or any(np.shape(given[g]) != (env.groups.get(g),) for g in given):
        raise ContractError(
            f"{type(env).__name__}.alive must return a dict by group of one flag per agent; "
            f"the groups are {dict(env.groups)}."
        )
    return {group: jnp.asarray(given.get(group, np.ones(n))).astype(bool) for group, n in env.groups.items()}
