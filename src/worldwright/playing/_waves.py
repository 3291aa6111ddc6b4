"""Playing one episode in every row of a batch: in one compiled loop where that is possible, and else from Python."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.protocol import Batch, row_rewards, row_scalars
from worldwright.core.keys import key_from_bits
from worldwright.core.spaces.traced import conform
from worldwright.core.trees import select, zeros_like
from worldwright.core.types import PyTree
from worldwright.core.xla_options import QUICKLY, UNOPTIMISED
from worldwright.playing.actors import Actor, action_bits, as_actor
from worldwright.playing.episode import Score
from worldwright.sources.infos import Numbers, numbers_in
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import team_reward

_FEW_ROWS = 32
_STEPS_PER_CALL = 250  # Ctrl-C is heard between calls


def play_wave(envs: Batch, seats: Sequence[Actor], seeds: np.ndarray, sample: bool, limit: int) -> list[Score]:
    """An episode in each row, from its own seed: the same that `episode.play` gives for that seed."""
    seeds = np.asarray(seeds, np.uint32)
    if envs.spec.stateful or envs.spec.turns or not seats[0].traceable:
        return _from_python(envs, seats, seeds, sample, limit)
    return _compiled(envs, seats[0], seeds, sample or seats[0].always_draws, limit)


class _Wave(NamedTuple):
    """One episode in each of B rows, under way."""

    obs: PyTree
    state: Any  # between calls, without the environment's attributes, which a program would copy to return them
    memory: PyTree
    steps: jax.Array  # int32[]
    playing: jax.Array  # bool[B]
    rewards: jax.Array  # float[steps of this call, B]: summed on the host, since float32 would lose small ones
    lengths: jax.Array  # int32[B]
    info: dict[str, jax.Array]  # [B] each: the latest reading, or NaN


def _compiled(envs: Batch, actor: Actor, seeds: np.ndarray, sample: bool, limit: int) -> list[Score]:
    advance = _advance_few if envs.num_envs <= _FEW_ROWS else _advance_many
    wave, returns = zeros_like(_blank.eval_shape(envs, actor)), np.zeros(envs.num_envs)
    for played in range(0, limit, _STEPS_PER_CALL):
        wave = advance(envs, actor, seeds, wave, np.int32(min(limit, played + _STEPS_PER_CALL)), sample)
        returns += np.asarray(wave.rewards).sum(axis=0, dtype=float)
        if not np.asarray(wave.playing).any():
            break
    return _scores(returns, *jax.device_get((wave.lengths, wave.playing, wave.info)))


@jax.jit
def _blank(envs: Batch, actor: Actor) -> _Wave:
    """The shapes of a wave that has not begun. `_advance` starts it, so that one compilation does everything."""
    obs, state = envs.reset(jax.random.key(0))
    memory = jax.vmap(actor.initial_state, axis_size=envs.num_envs)()
    actions, _ = jax.vmap(actor.act, (0, 0, None))(_seen(envs.spec, actor, obs), memory, jax.random.key(0))
    info, zeros = row_scalars(envs.step(state, actions)[1]), jnp.zeros(envs.num_envs, jnp.int32)
    state, _ = envs.split_state(state)
    return _Wave(obs, state, memory, jnp.int32(0), zeros == 0, jnp.zeros((_STEPS_PER_CALL, len(zeros))), zeros, info)


def _advance(envs: Batch, actor: Actor, seeds: jax.Array, wave: _Wave, stop: jax.Array, sample: bool) -> _Wave:
    def begin() -> _Wave:
        obs, state = envs.reset_rows(action_bits(seeds, -1, jnp))
        state, _ = envs.split_state(state)
        memory = jax.vmap(actor.initial_state, axis_size=envs.num_envs)()
        info = {name: jnp.full_like(values, jnp.nan) for name, values in wave.info.items()}
        return wave._replace(obs=obs, state=state, memory=memory, playing=jnp.ones(envs.num_envs, bool), info=info)

    def one_step(wave: _Wave) -> _Wave:
        keys = key_from_bits(action_bits(seeds, wave.steps, jnp)) if sample else None
        actions, memory = jax.vmap(actor.act)(_seen(envs.spec, actor, wave.obs), wave.memory, keys)
        state, step = envs.step(envs.join_state(wave.state, envs.attributes), actions)
        state, _ = envs.split_state(state)
        rewards = wave.rewards.at[wave.steps % _STEPS_PER_CALL].set(jnp.where(wave.playing, row_rewards(step), 0))
        info = _latest(wave.info, row_scalars(step), wave.playing, jnp)
        playing, lengths = wave.playing & ~step.done, wave.lengths + wave.playing
        return _Wave(step.obs, state, memory, wave.steps + 1, playing, rewards, lengths, info)

    wave = jax.lax.cond(wave.steps == 0, begin, lambda: wave)._replace(rewards=jnp.zeros_like(wave.rewards))
    return jax.lax.while_loop(lambda wave: wave.playing.any() & (wave.steps < stop), one_step, wave)


_advance_few = jax.jit(_advance, static_argnums=5, compiler_options=UNOPTIMISED)
_advance_many = jax.jit(_advance, static_argnums=5, compiler_options=QUICKLY)


def _from_python(envs: Batch, seats: Sequence[Actor], seeds: np.ndarray, sample: bool, limit: int) -> list[Score]:
    """All rows have the same seats, so where turns alternate only one side thinks. Each actor compiles once."""
    rows = envs.num_envs
    obs, state = envs.reset_rows(action_bits(seeds, -1))
    memories = [jax.vmap(actor.initial_state, axis_size=rows)() for actor in seats]
    playing, seat, returns, lengths = np.ones(rows, bool), np.zeros(rows, int), np.zeros(rows), np.zeros(rows, np.int32)
    info: dict[str, np.ndarray] = {}
    told: dict[int, Numbers] = {}  # by row: the batch's own account of its episode's info
    for count in range(limit):
        actions, bits = None, action_bits(seeds, count)
        for side in np.unique(seat[playing]):
            moving = playing & (seat == side)
            own, memories[side] = _choose(envs, seats[side], obs, state, memories[side], bits, moving, sample)
            # Rows that have finished play on, unheeded, and need legal moves too.
            actions = own if actions is None else select(moving, own, actions, np)
        state, step = envs.step(state, actions)
        obs, step = step.obs, jax.device_get(step)
        returns += np.where(playing, (1 - 2 * seat) * team_reward(step.reward, step.acted, step.alive), 0)
        lengths += playing
        info = _latest(info, row_scalars(step), playing, np)
        leaving = playing & (step.done | (count == limit - 1))
        if leaving.any() and (infos := envs.episode_infos(step.done)) is not None:
            told |= {row: infos[row] for row in np.flatnonzero(leaving).tolist()}
        playing, seat = playing & ~step.done, seat if step.passed is None else seat ^ step.passed
        if not playing.any():
            break
    scores = _scores(returns, lengths, playing, info)
    for row, readings in told.items():
        scores[row].info = readings
    return scores


def _choose(
    envs: Batch,
    actor: Actor,
    obs: PyTree,
    state: Any,
    memory: PyTree,
    bits: np.ndarray,
    moving: np.ndarray,
    sample: bool,
) -> tuple[PyTree, PyTree]:
    """An action for every row, of which those that are `moving` matter, and the actor's memory."""
    spec, drawn = envs.spec, sample or actor.always_draws
    if actor.can_search and spec.turns:
        return np.asarray(_search(envs, actor, obs, state, bits[0], np.float32(drawn))), memory
    if actor.traceable:
        actions, memory = _act(actor, _seen(spec, actor, obs), memory, bits, moving, drawn)
        return jax.device_get(actions), memory
    actions, obs = (
        jax.tree.map(np.array, _act(as_actor(None, spec), obs, None, bits, moving, True)[0]),
        jax.device_get(obs),
    )
    for row in np.flatnonzero(moving):
        action, _ = actor.act(spec.as_given(jax.tree.map(lambda x, row=row: x[row], obs)))
        action = conform(jax.device_get(action), spec.action_space, "policy's action", groups=spec.groups)
        for column, part in zip(jax.tree.leaves(actions), jax.tree.leaves(action), strict=True):
            column[row] = part
    return actions, None


@jax.jit
def _search(envs: Batch, actor: Actor, obs: PyTree, state: Any, bits: jax.Array, noise: jax.Array) -> jax.Array:
    look = envs.lookahead(state) if envs.spec.can_look_ahead else None
    return actor.search_moves(obs, look, key_from_bits(bits), noise)


@functools.partial(jax.jit, static_argnums=5, compiler_options=QUICKLY)
def _act(actor: Actor, obs: PyTree, memory: PyTree, bits: jax.Array, moving: jax.Array, drawn: bool) -> PyTree:
    actions, after = jax.vmap(actor.act)(obs, memory, key_from_bits(bits) if drawn else None)
    return actions, select(moving, after, memory)


def _seen(spec: EnvSpec, actor: Actor, obs: PyTree) -> PyTree:
    return spec.as_declared(obs) if actor.is_users_function else obs


def _latest(before: dict[str, Any], now: dict[str, Any], playing: Any, xp: Any) -> dict[str, Any]:
    return {name: xp.where(playing & ~xp.isnan(x), x, before.get(name, np.nan)) for name, x in now.items()}


def _scores(returns: np.ndarray, lengths: np.ndarray, playing: np.ndarray, info: dict[str, np.ndarray]) -> list[Score]:
    infos = [numbers_in({name: values[row] for name, values in info.items()}) for row in range(len(returns))]
    return list(map(Score, returns.tolist(), lengths.tolist(), (~playing).tolist(), infos))
