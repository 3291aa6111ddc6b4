"""A batch as a Gymnasium vector environment."""

import copy
import functools
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from worldwright.batching.batch import MOST_HOSTED_ROWS, batch
from worldwright.batching.compiled.batch import CompiledBatch, CompiledState
from worldwright.batching.compiled.stepper import seed_bits
from worldwright.batching.hosted.choice import checked_option
from worldwright.core.errors import UsageError
from worldwright.core.spaces.mapping import array_space, needs_encoding
from worldwright.core.spaces.plain import MASK, leaves_of, rebuilt, to_numpy
from worldwright.core.spaces.traced import conform_action
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.export.gymnasium import describe_rendering, to_gymnasium
from worldwright.native.host import host_errors
from worldwright.playing.players import draw
from worldwright.sources.make import make
from worldwright.sources.source import resolve


class GymnasiumVectorEnv(VectorEnv):
    """A compiled batch behind Gymnasium's vector interface."""

    def __init__(self, envs: Any, mode: AutoresetMode, render_mode: str | None) -> None:
        self.metadata = describe_rendering(envs.spec, render_mode, ["rgb_array"]) | {"autoreset_mode": mode}
        self.num_envs, self.render_mode = envs.num_envs, render_mode
        self.single_observation_space = copy.deepcopy(envs.spec.declared_space or envs.observation_space)
        self.single_action_space = copy.deepcopy(envs.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._envs, self._same_step = envs, mode is AutoresetMode.SAME_STEP
        self._state: Any = None
        self._obs: PyTree = None  # what each row acts on next
        self._shown: PyTree = None
        self._waiting = np.zeros(self.num_envs, bool)  # rows that ended in the last step, and restart in the next

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Row i starts as a lone environment does from `seed + i`, or from `seed[i]`.

        `options["reset_mask"]` chooses the rows. Other options go to this start alone, not to those that follow.
        """
        options = dict(options or {})
        rows = self._rows_to_reset(options.pop("reset_mask", None))
        with host_errors():
            self._start(rows, self._key_bits(seed), options)
            shown = self._declared(self._obs)
        # A row that is left alone goes on showing what it showed, which may be the end of its episode.
        self._shown = shown if rows.all() else select(rows, shown, self._shown, np)
        self._waiting &= ~rows
        return self._shown, _flagged(self._masks(self._obs), rows)

    def _start(self, rows: np.ndarray, bits: np.ndarray, options: dict[str, Any]) -> None:
        starting = self._envs.with_options(options)
        obs, state = starting.reset_rows(jax.numpy.asarray(bits))
        varying, _ = starting.split_state(state)
        if not rows.all():
            obs, varying = select(rows, (obs, varying), (self._obs, self._envs.split_state(self._state)[0]))
        self._obs, self._state = obs, self._envs.join_state(varying, self._envs.attributes)

    def _advance(self, actions: PyTree) -> tuple[Any, ...]:
        """Where the step led, reward, terminated, truncated and `info`. A waiting row shows its start, and zeros."""
        actions = conform_action(actions, self.single_action_space, "batch of actions", (self.num_envs,))
        varying, self._obs, results = _step(self._envs, self._state, self._obs, self._waiting, actions)
        self._state = self._envs.join_state(varying, self._state.attributes)
        return jax.tree.map(np.array, results)

    def _rows_to_reset(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, bool)
        if not (isinstance(mask, np.ndarray) and mask.shape == (self.num_envs,) and mask.dtype == bool):
            raise UsageError(f"reset_mask must be a bool array of shape ({self.num_envs},), but is {mask!r:.80}.")
        if self._obs is None and not mask.all():
            raise gymnasium.error.ResetNeeded("Reset every row before you use reset_mask.")
        return mask

    def _key_bits(self, seed: Any) -> np.ndarray:
        """uint32[rows, 2]."""
        if seed is None or isinstance(seed, int | np.integer):
            seeds = [] if seed is None else range(int(seed), int(seed) + self.num_envs)
        elif len(seeds := list(seed)) != self.num_envs:
            raise UsageError(f"reset was given {len(seeds)} seeds for {self.num_envs} rows. Give one for each.")
        given = {row: whole_number(x, "A seed", 0, 2**128) for row, x in enumerate(seeds) if x is not None}
        super().reset(seed=next(iter(given.values()), None))
        bits = self.np_random.integers(2**32, size=(self.num_envs, 2), dtype=np.uint32)
        for row, own in given.items():
            bits[row] = seed_bits(own)
        return bits

    def step(self, actions: PyTree) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._obs is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        stepped = ~self._waiting
        with host_errors():
            final_obs, reward, terminated, truncated, info = self._advance(actions)
        done, obs = terminated | truncated, self._declared(final_obs)
        masks = _flagged(self._masks(self._obs if self._same_step else final_obs), np.ones(self.num_envs, bool))
        if not self._same_step:
            self._waiting, self._shown = done.copy(), obs
            return obs, reward.astype(float), terminated, truncated, _flagged(info, stepped) | masks
        infos = _flagged(info, ~done) | masks
        if done.any():
            last = np.full(self.num_envs, None, object)
            for row in np.flatnonzero(done):
                last[row] = jax.tree.map(lambda leaf, row=row: leaf[row], obs)
            infos |= {"final_obs": last, "_final_obs": done, "final_info": _flagged(info, done), "_final_info": done}
        self._shown = self._declared(self._obs)
        return self._shown, reward.astype(float), terminated, truncated, infos

    def _declared(self, obs: PyTree) -> PyTree:
        return to_numpy(self._envs.spec.as_declared(obs), self.single_observation_space)

    def _masks(self, obs: PyTree) -> dict[str, np.ndarray]:
        """The entry of `info` for a mask that is not part of the environment's own observation."""
        return {MASK: np.array(obs[MASK])} if self._envs.spec.masked else {}

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        states = (jax.tree.map(lambda leaf, i=i: leaf[i], self._state.states) for i in range(self.num_envs))
        return tuple(draw(self._envs.env_at(self._state, row), state) for row, state in enumerate(states))


class CompiledPythonVectorEnv(GymnasiumVectorEnv):
    """A stateful environment's compiled rows, in their own precision. `info` has the latest reading of each number."""

    def _start(self, rows: np.ndarray, bits: np.ndarray, options: dict[str, Any]) -> None:
        if options:
            raise UsageError(f"A compiled environment takes no options at reset, but got {list(options)}.")
        seeds = [(high << 32 | low) % 2**63 for high, low in bits.tolist()]
        self._obs = self._rebuilt(self._envs.native.reset(seeds, ~rows))

    def _advance(self, actions: PyTree) -> tuple[Any, ...]:
        space, waiting = self.single_action_space, self._waiting
        conform_action(actions, space, "batch of actions", (self.num_envs,))
        *leaves, numbers = self._envs.native.step(leaves_of(space, actions), {}, waiting)
        self._obs, final_obs = self._rebuilt(leaves[: len(leaves) // 2]), self._rebuilt(leaves[len(leaves) // 2 :])
        reward, terminated, truncated = np.where(waiting, 0, numbers[:, :3].T)
        final_obs = select(waiting, self._obs, final_obs, np) if waiting.any() else final_obs
        return final_obs, reward, terminated != 0, truncated != 0, self._envs.native.latest_readings()

    def _rebuilt(self, leaves: list[np.ndarray]) -> PyTree:
        return rebuilt(self._envs.observation_space, [leaf.copy() for leaf in leaves])

    def close_extras(self, **options: Any) -> None:
        self._envs.close()


def to_gymnasium_vector(
    env: Any,
    n: int | None = None,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    compile: bool | None = False,
) -> VectorEnv:
    """`n` copies of `env`, or a list of environments, as a Gymnasium vector environment.

    By default a finished row restarts on the next step, which Gymnasium's wrappers expect;
    `AutoresetMode.SAME_STEP` spends no step on it. `compile` is as for `ww.batch`.
    """
    modes = {key: mode for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP) for key in (mode, mode.value)}
    if autoreset_mode not in modes:
        raise UsageError(f"autoreset_mode must be AutoresetMode.NEXT_STEP or SAME_STEP, but is {autoreset_mode!r}.")
    source = resolve(env)
    if not (source.spec.stateful or "make_batch" in source.spec.hooks):
        return GymnasiumVectorEnv(batch(source, n), modes[autoreset_mode], render_mode)
    if source.spec.stateful and checked_option(compile) is not False and not source.spec.groups:
        if not (render_mode or needs_encoding(array_space(source.spec.observation_space))):
            if (envs := batch(source, n, compile=compile)).compiled:
                return CompiledPythonVectorEnv(envs, modes[autoreset_mode], None)
            envs.close()
        elif compile:
            raise UsageError("A compiled vector environment does not render, and gives no text or sequences.")
    rows = source.rows or [source] * whole_number(n, "The number of environments", 1, MOST_HOSTED_ROWS)
    factories = [functools.partial(to_gymnasium, row.copied(), render_mode) for row in rows]
    return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=modes[autoreset_mode])


def make_gymnasium_vector(
    env_id: str,
    num_envs: int,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    limited_outside: bool = False,
    max_episode_steps: int | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """What `gymnasium.make_vec("worldwright/<id>")` calls."""
    env = make(env_id, **kwargs)
    if max_episode_steps and "max_steps" not in kwargs:  # Gymnasium puts no wrapper around a vector form
        env.max_steps = None if max_episode_steps == -1 else int(max_episode_steps)
    return to_gymnasium_vector(env, num_envs, autoreset_mode=autoreset_mode, render_mode=render_mode)


@jax.jit
def _step(
    envs: CompiledBatch, state: CompiledState, obs: PyTree, waiting: jax.Array, actions: PyTree
) -> tuple[Any, ...]:
    """Step the batch, except for `waiting` rows, which have restarted already and now show their start."""
    after, step = envs.step(state, actions)
    varying = select(waiting, envs.split_state(state)[0], envs.split_state(after)[0])
    results = (step.reward, step.terminated, step.truncated, step.info)
    results = select(waiting, jax.tree.map(jax.numpy.zeros_like, results), results)
    return varying, select(waiting, obs, step.obs), (select(waiting, obs, step.final_obs), *results)


def _flagged(info: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    """`info` with Gymnasium's companion `_name` for each name, saying which rows have it."""
    values = {name: _flagged(value, rows) if isinstance(value, dict) else value for name, value in info.items()}
    return values | {f"_{name}": rows.copy() for name in info}
