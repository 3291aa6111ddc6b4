"""Playing one episode in every row of a batch: in one compiled loop where that is possible, and else from Python."""

import functools
import itertools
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
from worldwright.sources.teams import agent_rewards, team_reward

_FEW_ROWS = 32
_ROWS_RECORDED, _STEPS_RECORDED = 32, 1000  # of actions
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
    by_agent: dict[str, jax.Array]  # by group, float[steps of this call, B, agents]
    lengths: jax.Array  # int32[B]
    info: dict[str, jax.Array]  # [B] each: the latest reading, or NaN
    sums: dict[str, jax.Array]  # [B] each: of the readings in this call
    terminated: jax.Array  # bool[B]
    actions: PyTree  # [steps of this call, the first rows, ...]


def _compiled(envs: Batch, actor: Actor, seeds: np.ndarray, sample: bool, limit: int) -> list[Score]:
    advance = _advance_few if envs.num_envs <= _FEW_ROWS else _advance_many
    wave, returns = zeros_like(_blank.eval_shape(envs, actor)), np.zeros(envs.num_envs)
    sums: dict[str, np.ndarray] = {}
    by_agent: dict[str, np.ndarray] = {}
    actions: list[PyTree] = []
    for played in range(0, limit, _STEPS_PER_CALL):
        wave = advance(envs, actor, seeds, wave, np.int32(min(limit, played + _STEPS_PER_CALL)), sample)
        returns += np.asarray(wave.rewards).sum(axis=0, dtype=float)
        by_agent = {g: by_agent.get(g, 0) + np.asarray(x).sum(axis=0, dtype=float) for g, x in wave.by_agent.items()}
        sums = {name: sums.get(name, 0) + np.asarray(x, float) for name, x in wave.sums.items()}
        actions += [jax.tree.map(np.array, wave.actions)] if played < _STEPS_RECORDED else []
        if not np.asarray(wave.playing).any():
            break
    taken = jax.tree.map(lambda *calls: np.concatenate(calls), *actions)
    lengths, playing, terminated, info = jax.device_get((wave.lengths, wave.playing, wave.terminated, wave.info))
    return _scores(returns, lengths, playing, terminated, info, sums, taken, by_agent)


@jax.jit
def _blank(envs: Batch, actor: Actor) -> _Wave:
    """The shapes of a wave that has not begun. `_advance` starts it, so that one compilation does everything."""
    obs, state = envs.reset(jax.random.key(0))
    memory = jax.vmap(actor.initial_state, axis_size=envs.num_envs)()
    actions, _ = jax.vmap(actor.act, (0, 0, None))(_seen(envs.spec, actor, obs), memory, jax.random.key(0))
    info, zeros = row_scalars(envs.step(state, actions)[1]), jnp.zeros(envs.num_envs, jnp.int32)
    state, _ = envs.split_state(state)
    rewards = jnp.zeros((_STEPS_PER_CALL, len(zeros)))
    taken = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(_STEPS_PER_CALL, *x[:_ROWS_RECORDED].shape)), actions)
    by_agent = {group: jnp.zeros((*rewards.shape, count)) for group, count in (envs.groups or {}).items()}
    return _Wave(obs, state, memory, jnp.int32(0), zeros == 0, rewards, by_agent, zeros, info, info, zeros == 0, taken)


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
        at, readings = wave.steps % _STEPS_PER_CALL, row_scalars(step)
        return _Wave(
            obs=step.obs,
            state=state,
            memory=memory,
            steps=wave.steps + 1,
            playing=wave.playing & ~step.done,
            rewards=wave.rewards.at[at].set(jnp.where(wave.playing, row_rewards(step), 0)),
            by_agent={
                group: wave.by_agent[group].at[at].set(jnp.where(wave.playing[:, None], earned, 0))
                for group, earned in agent_rewards(step.reward, step.acted, step.alive, jnp).items()
            },
            lengths=wave.lengths + wave.playing,
            info=_latest(wave.info, readings, wave.playing, jnp),
            sums=_summed(wave.sums, readings, wave.playing, jnp),
            terminated=wave.terminated | (wave.playing & step.terminated),
            actions=jax.tree.map(lambda kept, x: kept.at[at].set(x[:_ROWS_RECORDED]), wave.actions, actions),
        )

    wave = jax.lax.cond(wave.steps == 0, begin, lambda: wave)
    counted = {name: getattr(wave, name) for name in ("rewards", "by_agent", "sums")}
    wave = wave._replace(**jax.tree.map(jnp.zeros_like, counted))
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
    sums: dict[str, np.ndarray] = {}
    by_agent: dict[str, np.ndarray] = {}
    terminated, taken = np.zeros(rows, bool), []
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
        for group, earned in agent_rewards(step.reward, step.acted, step.alive).items():
            by_agent[group] = by_agent.get(group, 0) + np.where(playing[:, None], earned.astype(float), 0)
        lengths += playing
        info, sums = _latest(info, readings := row_scalars(step), playing, np), _summed(sums, readings, playing, np)
        terminated |= playing & step.terminated
        taken += [actions] if count < _STEPS_RECORDED else []
        leaving = playing & (step.done | (count == limit - 1))
        if leaving.any() and (infos := envs.episode_infos(step.done)) is not None:
            told |= {row: infos[row] for row in np.flatnonzero(leaving).tolist()}
        playing, seat = playing & ~step.done, seat if step.passed is None else seat ^ step.passed
        if not playing.any():
            break
    recorded = jax.tree.map(lambda *steps: np.stack([x[:_ROWS_RECORDED] for x in steps]), *taken)
    scores = _scores(returns, lengths, playing, terminated, info, sums, recorded, by_agent)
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


def _summed(before: dict[str, Any], now: dict[str, Any], playing: Any, xp: Any) -> dict[str, Any]:
    return {name: before.get(name, 0) + xp.where(playing & ~xp.isnan(x), x, 0) for name, x in now.items()}


def _scores(
    returns: np.ndarray,
    lengths: np.ndarray,
    playing: np.ndarray,
    terminated: np.ndarray,
    info: dict[str, np.ndarray],
    sums: dict[str, np.ndarray],
    actions: PyTree,
    by_agent: dict[str, np.ndarray],
) -> list[Score]:
    def score(row: int, length: int) -> Score:
        latest, summed = (numbers_in({name: x[row] for name, x in part.items()}) for part in (info, sums))
        taken = jax.tree.map(lambda x: x[:length, row], actions) if row < _ROWS_RECORDED else None
        own = {group: x[row] for group, x in by_agent.items()}
        return Score(float(returns[row]), length, not playing[row], latest, summed, bool(terminated[row]), taken, own)

    return list(itertools.starmap(score, enumerate(lengths.tolist())))
