"""`ww.evaluate`: whole episodes, as many from each row, so that short ones are not favoured."""

import dataclasses
import math
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.batch import as_argument, borrowed_batch
from worldwright.batching.protocol import Batch, row_rewards, row_scalars
from worldwright.core.errors import UsageError
from worldwright.core.keys import fold_in, key_from_bits, split
from worldwright.core.stateful import has_turns
from worldwright.core.trees import select, zeros_like
from worldwright.core.values import whole_number
from worldwright.core.xla_options import QUICKLY, UNOPTIMISED
from worldwright.native.host import host_errors
from worldwright.playing._matches import play_games
from worldwright.playing.actors import as_actor, needs_key, searches
from worldwright.sources.views import as_seen_by

UNLIMITED_EPISODE_STEPS = 10_000
_MOST_ROWS = 256
_FEW_ROWS = 32
_STEPS_PER_CALL = 250  # Ctrl-C is heard between calls


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The results of some episodes. With several agents, a return is the mean over them.

    In a game it is the policy's rewards less its opponent's, and `info` has the shares of wins, draws and losses.
    """

    returns: np.ndarray  # float[episodes]
    lengths: np.ndarray  # int[episodes]
    info: dict[str, float]  # each number in the last step's info, averaged over episodes
    unfinished: int  # episodes that were still going at the limit

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def std_return(self) -> float:
        return float(self.returns.std())

    @property
    def mean_length(self) -> float:
        return float(self.lengths.mean())

    def to_dict(self) -> dict[str, Any]:
        """A summary that can be written as JSON."""
        names = ("mean_return", "std_return", "mean_length", "info", "unfinished")
        return {name: getattr(self, name) for name in names} | {"episodes": len(self.returns)}


class _Wave(NamedTuple):
    """One episode in each of B rows, under way."""

    obs: Any
    state: Any
    memory: Any
    steps: jax.Array  # int32[]
    playing: jax.Array  # bool[B]
    returns: jax.Array  # float[B]
    lengths: jax.Array  # int32[B]
    info: dict[str, jax.Array]  # float[B]


def evaluate(
    env: Any,
    policy: Any = None,
    episodes: int = 100,
    *,
    seed: int = 0,
    sample: bool = False,
    max_steps: int | None = None,
    opponent: Any = None,
) -> Evaluation:
    """Play whole episodes and report their returns.

    Args:
        env: anything that `ww.batch` takes, or a batch.
        policy: a trained policy, any function from an observation to an action, or None for random play.
        episodes: how many to play.
        seed: the same seed gives the same episodes.
        sample: draw the policy's actions instead of taking the greedy ones.
        max_steps: where to cut off an episode. By default, the environment's own limit, or 10,000.
        opponent: in a two-player game, who plays the other side; by default, random play. `policy` begins the
            even-numbered games, and `opponent` the others.
    """
    episodes = whole_number(episodes, "episodes", 1, 10**7)
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    rows = min(math.ceil(episodes / 2) if searches(policy) or opponent else episodes, _MOST_ROWS)
    with borrowed_batch(as_seen_by(policy, env), rows) as envs, host_errors():
        actor, rival = (as_actor(p, envs.observation_space, envs.action_space, envs.groups) for p in (policy, opponent))
        limit, game = episode_limit(envs.env, max_steps), has_turns(envs.env)
        if opponent is not None and not game:
            raise UsageError("Only a two-player game, which has a current_player hook, can be played with an opponent.")
        if game:
            waves = _matches(envs, (actor, rival), episodes, seed, sample, limit)
        else:
            waves = _waves(envs, actor, episodes, seed, sample or needs_key(actor), limit)
    playing, returns, lengths, info = jax.tree.map(lambda *parts: np.concatenate(parts)[:episodes], *waves)
    if game:
        info |= {"wins": returns > 0, "draws": returns == 0, "losses": returns < 0}
    if playing.any() and max_steps is None:
        warnings.warn(
            f"{playing.sum()} of {episodes} episodes had not ended after {limit:,} steps, and were cut off there. "
            "Give the environment a step limit, or pass max_steps.",
            stacklevel=2,
        )
    means = {name: float(np.nanmean(values)) for name, values in info.items() if not np.isnan(values).all()}
    return Evaluation(returns.astype(float), lengths, means, int(playing.sum()))


def episode_limit(env: Any, max_steps: int | None) -> int:
    """How many steps to wait for an episode of `env` to end."""
    if max_steps is not None:
        return whole_number(max_steps, "max_steps", 1, 2**31 - 1)
    own = getattr(getattr(env, "spec", None), "max_episode_steps", None) or getattr(env, "max_steps", None)
    return max(int(own or 0), UNLIMITED_EPISODE_STEPS)  # a wrapper or an override may outlast its own limit


def _waves(envs: Batch, actor: Any, episodes: int, seed: int, sample: bool, limit: int) -> list[Any]:
    argument, play = as_argument(envs), _play_few if envs.num_envs <= _FEW_ROWS else _play_many
    blank, waves = _blank(argument, actor), []
    for number in range(math.ceil(episodes / envs.num_envs)):
        wave, seeds = blank, np.array([seed, number], np.uint32)
        for played in range(0, limit, _STEPS_PER_CALL):
            wave = play(argument, actor, seeds, wave, np.int32(min(limit, played + _STEPS_PER_CALL)), sample)
            if not np.asarray(wave.playing).any():
                break
        waves.append(jax.device_get((wave.playing, wave.returns, wave.lengths, wave.info)))
    return waves


def _matches(envs: Batch, actors: tuple[Any, Any], episodes: int, seed: int, sample: bool, limit: int) -> list[Any]:
    """All rows have the same seats at a time, so that where turns alternate only one side thinks."""
    waves = []
    for number in range(math.ceil(episodes / 2 / envs.num_envs)):
        pair = [play_games(envs, actors, opener, [seed, number, opener], sample, limit) for opener in range(2)]
        waves.append(jax.tree.map(lambda *seats: np.stack(seats, axis=1).ravel(), *pair))
    return waves


def _blank(envs: Batch, actor: Any) -> _Wave:
    """A wave that has not begun. `_play` starts it, so that one compilation does everything."""

    def shapes(envs: Batch, actor: Any) -> _Wave:
        obs, state = envs.reset(jax.random.key(0))
        memory = jax.vmap(actor.initial_state, axis_size=envs.num_envs)()
        actions, _ = jax.vmap(actor.act, (0, 0, None))(obs, memory, jax.random.key(0))
        info, zeros = row_scalars(envs.step(state, actions)[1]), jnp.zeros(envs.num_envs)
        return _Wave(obs, state, memory, jnp.int32(0), zeros == 0, zeros, zeros.astype(jnp.int32), info)

    return zeros_like(jax.eval_shape(shapes, envs, actor))


def _play(envs: Batch, actor: Any, seeds: jax.Array, wave: _Wave, stop: jax.Array, sample: bool) -> _Wave:
    reset_key, action_key = split(key_from_bits(seeds), 2)

    def begin() -> _Wave:
        obs, state = envs.reset(reset_key)
        memory = jax.vmap(actor.initial_state, axis_size=envs.num_envs)()
        return wave._replace(obs=obs, state=state, memory=memory, playing=jnp.ones(envs.num_envs, bool))

    def advance(wave: _Wave) -> _Wave:
        keys = split(fold_in(action_key, wave.steps), envs.num_envs) if sample else None
        actions, memory = jax.vmap(actor.act)(wave.obs, wave.memory, keys)
        state, step = envs.step(wave.state, actions)
        returns = wave.returns + jnp.where(wave.playing, row_rewards(step), 0)
        info = select(wave.playing, row_scalars(step), wave.info)
        playing, lengths = wave.playing & ~step.done, wave.lengths + wave.playing
        return _Wave(step.obs, state, memory, wave.steps + 1, playing, returns, lengths, info)

    wave = jax.lax.cond(wave.steps == 0, begin, lambda: wave)
    return jax.lax.while_loop(lambda wave: wave.playing.any() & (wave.steps < stop), advance, wave)


_play_few = jax.jit(_play, static_argnums=5, compiler_options=UNOPTIMISED)
_play_many = jax.jit(_play, static_argnums=5, compiler_options=QUICKLY)
