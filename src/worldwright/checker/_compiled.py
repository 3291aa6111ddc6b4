"""A `ww.Env` compiled: one row to play, and a batch to compare it with and to time."""

import functools
import time
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching._batch import as_argument, batch
from worldwright.batching._rollout import draw
from worldwright.batching._stacking import stack
from worldwright.checker._player import Player
from worldwright.checker._policies import replaying
from worldwright.checker._session import Session, when
from worldwright.checker._tracing import guarded
from worldwright.checker._trials import Trial
from worldwright.core._advance import advance, begin
from worldwright.core._env import Env, hook
from worldwright.core._host import host_errors
from worldwright.core._keys import key_from_bits
from worldwright.core._spaces import conform, map_space, mask_of, sample, shapes_of, to_numpy
from worldwright.export._pettingzoo import PettingZooEnv

_ROWS, _COMPARED_ROWS, _STEPS = 128, 8, 8


class Programs:
    """One row's reset and step, compiled ahead so that a slow compilation is not taken for a hang."""

    def __init__(self, session: Session, env: Env) -> None:
        self.env, restarts = env, hook(env, "restart")
        blueprint, attributes = stack([env])
        self.attributes = attributes.shared

        def reset(attributes: Any, bits: jax.Array, previous: Any) -> tuple[Any, Any]:
            return begin(blueprint.build(attributes), key_from_bits(bits), previous)

        def step(attributes: Any, state: Any, action: Any) -> tuple[Any, ...]:
            state, outcome = advance(built := blueprint.build(attributes), state, action)
            if env.groups:
                return state, outcome
            numbers = jnp.stack([jnp.asarray(x, float) for x in (*outcome[1:4], built.was_terminated(state))])
            return state, (outcome.obs, numbers, outcome.info)

        with guarded(session, "Compiling reset and step"):
            self.reset, self.step, bits = jax.jit(reset), jax.jit(step), np.zeros(2, np.uint32)
            self.reset.lower(self.attributes, bits, None).compile()
            state = self.reset.eval_shape(self.attributes, bits, None)[1]
            self.step.lower(self.attributes, state, shapes_of(env.action_space, groups=env.groups)).compile()
            if restarts:
                self.reset.lower(self.attributes, bits, state).compile()


class _Row(gymnasium.Env[Any, Any]):
    """Unlike the export, it starts from `jax.random.key(seed)`, as `ww.rollout` does."""

    def __init__(self, programs: Programs) -> None:
        self.programs, env = programs, programs.env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.step_limit = None if env.max_steps is None else int(env.max_steps)
        self._action_dtypes = map_space(lambda leaf: jax.dtypes.canonicalize_dtype(leaf.dtype), env.action_space)
        self.state: Any = None
        self.has_constant_features = getattr(env, "has_constant_features", False)
        for name in ("compute_reward", "find_faults"):
            if own := hook(env, name):
                setattr(self, name, own)
        for name in ("current_player", "game_result"):
            if asked := hook(env, name):
                setattr(self, name, functools.partial(self._about_the_world, jax.jit(asked)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        previous = self.state if seed is None and hook(self.programs.env, "restart") else None
        with host_errors():
            obs, self.state = self.programs.reset(self.programs.attributes, _bits(seed, self.np_random), previous)
            return to_numpy(obs, self.observation_space), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = jax.tree.map(np.asarray, action, self._action_dtypes)
        with host_errors():
            self.state, (obs, numbers, info) = self.programs.step(self.programs.attributes, self.state, action)
            reward, terminated, truncated, self._terminal = np.asarray(numbers).tolist()
        info = jax.tree.map(lambda leaf: np.array(leaf)[()], info) if hasattr(self, "compute_reward") else {}
        return to_numpy(obs, self.observation_space), reward, bool(terminated), bool(truncated), info

    def _about_the_world(self, asked: Any) -> Any:
        return np.asarray(asked(self.programs.env.world_of(self.state))).tolist()

    def terminal_but_not_done(self) -> bool:
        return bool(self._terminal)


class _Team(PettingZooEnv):
    """Likewise for several agents."""

    def __init__(self, programs: Programs) -> None:
        super().__init__(programs.env)
        self.programs, self.find_faults = programs, hook(programs.env, "find_faults")
        self.step_limit = None if self.env.max_steps is None else int(self.env.max_steps)

    def _key_bits(self, seed: int | None) -> np.ndarray:
        return _bits(seed, self._rng)

    def _advance(self, actions: Any) -> Any:
        return self.programs.step(self.programs.attributes, self.env_state, actions)


def _bits(seed: int | None, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=2, dtype=np.uint32) if seed is None else np.array([0, seed], np.uint32)


def playable(programs: Programs) -> Any:
    return _Team(programs) if programs.env.groups else _Row(programs)


def _state_of(player: Player) -> Any:
    return player.env.state if player.single else player.env.env_state


def check_batch(session: Session, player: Player, trials: list[Trial]) -> None:
    """Time a batch, and take its first rows' steps again one by one."""
    programs, env = player.env.programs, player.env.programs.env
    with guarded(session, "Batching it", "not-vmappable"):
        envs = batch(env, _ROWS)
        if getattr(envs, "_stateful", False):  # its own batch is not compiled, and has no states to compare
            envs.close()
            return

        def choose(obs: Any, key: jax.Array) -> Any:
            if not env.groups:
                return sample(env.action_space, key, mask_of(obs))
            return {
                group: jax.vmap(sample, (None, 0, 0))(
                    env.action_space[group], jax.random.split(key, n), mask_of(obs[group])
                )
                for group, n in env.groups.items()
            }

        def play(envs: Any, key: jax.Array) -> Any:
            def one_step(carry: tuple[Any, Any], key: jax.Array) -> tuple[Any, Any]:
                obs, state = carry
                actions = jax.vmap(choose)(obs, jax.random.split(key, _ROWS))
                after, step = envs.step(state, actions)
                states = None if hook(env, "make_batch") else state.states
                kept = jax.tree.map(lambda x: x[:_COMPARED_ROWS], (states, actions, step.final_obs, step.reward))
                return (step.obs, after), kept

            keys = jax.random.split(key, _STEPS + 1)
            return jax.lax.scan(one_step, envs.reset(keys[0]), keys[1:])

        began, arguments = session.watch.clock, (as_argument(envs), jax.random.key(session.new_seed()))
        compiled = jax.jit(play).lower(*arguments).compile()
        session.facts["compile_seconds"] = session.watch.clock - began
    with guarded(session, "Stepping a batch"), host_errors():
        seconds: list[float] = []
        while len(seconds) < 2 or (sum(seconds) < 0.2 and len(seconds) < 50):
            began = time.perf_counter()
            kept = jax.block_until_ready(compiled(*arguments))[1]
            seconds.append(time.perf_counter() - began)
        session.facts["steps_per_second"] = _ROWS * _STEPS / min(seconds)
        if kept[0] is not None:
            _compare_rows(session, programs, _on_host(kept))


def _compare_rows(session: Session, programs: Programs, kept: Any) -> None:
    gaps = []
    for index in np.ndindex(_STEPS, _COMPARED_ROWS):
        state, action, *batched = jax.tree.map(lambda x, index=index: x[index], kept)
        outcome = jax.device_get(programs.step(programs.attributes, state, action)[1])
        alone = [outcome[0], outcome[1] if programs.env.groups else outcome[1][0]]
        a, b = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]).astype(float) for t in (alone, batched))
        gaps.append(np.nanmax(np.abs(a - b) / (1 + np.abs(a)), initial=0))
    # Rounding differs between the two programs, and can tip the odd comparison.
    if (wrong := int((np.array(gaps) > 1e-3).sum())) > len(gaps) // 10:
        seen = (
            f"From the same state and action, a row of a batch and a lone instance differ in {wrong} of "
            f"{len(gaps)} steps, by up to {max(gaps):.3g}."
        )
        session.report("batch-mismatch", seen)


def _on_host(tree: Any) -> Any:
    return jax.tree.map(lambda x: x if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else np.asarray(x), tree)


def check_after_the_end(session: Session, player: Player, trials: list[Trial]) -> None:
    """The base class holds a finished state still, so only an override can go wrong."""
    ended = {(t.terminated, t.truncated): trial for trial in trials if trial.ended for t in trial.tracks.values()}
    if type(env := player.env.programs.env).step is Env.step:
        return
    step = jax.jit(lambda env, state, action: env.step(state, action))
    session.allow(1, 0.05)
    for trial in ended.values():
        again = player.play(trial.seed, replaying(trial.script), len(trial))
        state, action = (
            _state_of(player),
            conform(player.as_actions(trial.script[-1:])[0], env.action_space, "action", groups=env.groups),
        )
        for extra in range(1, 4) if _is_done(state, again) else ():
            with guarded(session, "Stepping a finished state"):
                _, state, reward, done = step(env, state, action)
                earned = max((float(np.abs(x).max()) for x in jax.tree.leaves(reward)), default=0.0)
            if earned or not done:
                what = f"earns {earned:.4g}" if earned else "gives done = False"
                session.report(
                    "reward-after-end",
                    f"The episode ended {when(len(trial))}, but step {len(trial) + extra:,} {what}.",
                    trial,
                )
                return


def _is_done(state: Any, trial: Trial) -> bool:
    """A team's episode is also over when all have died, though the environment itself may go on."""
    return trial.ended and (None in trial.tracks or bool(np.all(getattr(state, "done", False))))


def check_picture(session: Session, player: Player, trials: list[Trial]) -> None:
    env, trial = player.env.programs.env, trials[0]
    if hook(env, "render"):
        session.allow(1, 0.02)
        player.play(trial.seed, replaying(trial.script), min(len(trial), 5))
        with guarded(session, "render", "bad-render", patience=3.0):
            draw(env, _state_of(player))
