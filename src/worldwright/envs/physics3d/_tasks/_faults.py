"""A task's own checks for `ww.check`: impossible starts and trivial goals."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.env import State
from worldwright.core.keys import key_from_bits
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d._tasks._placement import ATTEMPTS
from worldwright.envs.physics3d._tasks._scene import Scene
from worldwright.native.host import host_errors

_STARTS, _STARTS_PER_ACTION, _RANDOM_ACTIONS = 256, 4, 4
_LONGEST_PLAY = 1000


def no_room(scene: Scene, slot: int) -> str:
    name = scene.owners[scene.movables.owner[slot]]
    return f"No room was found for {name!r} in {ATTEMPTS} draws: its region is too small for the radii and separations."


def starts(env: Any, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each seed's start: qpos, the free slot that found no room or -1, and whether the goal holds."""
    with host_errors():
        return jax.tree.map(np.array, _starts(env, seeds.astype(np.uint32)))


def find_faults(env: Any, seed: int) -> Iterator[dict[str, Any]]:
    seeds = seed + np.arange(_STARTS)
    _, misplaced, met = starts(env, seeds)
    if (failed := misplaced >= 0).any():
        seen = f"{no_room(env.config.scene, misplaced[failed][0])} So it was in {failed.sum()} of {_STARTS} resets."
        yield {"kind": "start-impossible", "seen": seen, "seed": int(seeds[failed][0])}
    if (met := met & ~failed).any():
        seen = f"The goal holds at reset in {met.sum()} of {_STARTS} starts."
        yield {"kind": "goal-at-reset", "seen": seen, "seed": int(seeds[met][0])}
    if len(sound := seeds[~failed & ~met]):
        yield from _constant_actions(env, np.resize(sound, _STARTS_PER_ACTION), np.random.default_rng(seed))


def _constant_actions(env: Any, seeds: np.ndarray, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Doing nothing, each actuator alone at either end, all at either end, and a few others."""
    size = env.action_space.shape[0]
    ends = np.concatenate([np.eye(size), np.ones((1, size))])
    actions = np.concatenate([np.zeros((1, size)), ends, 0 - ends, rng.uniform(-1, 1, (_RANDOM_ACTIONS, size))])
    limit = min(env.max_steps or _LONGEST_PLAY, _LONGEST_PLAY)
    with host_errors():
        rows = np.tile(seeds, len(actions)).astype(np.uint32), np.repeat(actions, len(seeds), axis=0).astype(np.float32)
        steps = np.reshape(_steps_to_success(env, *rows, limit), (len(actions), len(seeds)))
    wins = (steps > 0).sum(axis=1)
    if wins[best := wins.argmax()]:
        start, action = (steps[best] > 0).argmax(), actions[best].astype(np.float32)
        yield {
            "kind": "goal-trivial",
            "severity": "warning" if wins[best] > len(seeds) / 2 else "note",
            "seen": f"Repeating the action {action.round(2)} meets the goal from {wins[best]} of {len(seeds)} starts.",
            "seed": int(seeds[start]),
            "actions": [action] * int(steps[best, start]),
        }


def _reset(env: Any, seed: jax.Array) -> State:
    return env.reset(key_from_bits(jnp.stack([jnp.uint32(0), seed])))[1]  # the key that ww.rollout makes of a seed


@jax.jit(compiler_options=UNOPTIMISED)
def _starts(env: Any, seeds: jax.Array) -> tuple[jax.Array, ...]:
    def one(seed: jax.Array) -> tuple[jax.Array, ...]:
        data = _reset(env, seed).world.data
        return data.qpos, data.extra.misplaced, env.config.goal_status(data)[0]

    return jax.vmap(one)(seeds)


@jax.jit(compiler_options=UNOPTIMISED)
def _steps_to_success(env: Any, seeds: jax.Array, actions: jax.Array, limit: jax.Array) -> jax.Array:
    """int[rows]: the first step after which the goal holds, or 0."""

    def advance(index: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        states, steps = carry
        _, states, *_ = jax.vmap(env.step)(states, actions)
        return states, jnp.where((steps == 0) & states.world.data.extra.success, index + 1, steps)

    first = jax.vmap(_reset, (None, 0))(env, seeds), jnp.zeros(len(seeds), int)
    _, steps = jax.lax.fori_loop(0, limit, advance, first)
    return steps
