"""A `ww.Env` compiled: one row to play, and a batch to compare it with and to time."""

import functools
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.batch import as_argument, batch
from worldwright.batching.compiled.stepper import Stepper, drawn_bits, seed_bits
from worldwright.checker.checks.tracing import guarded
from worldwright.checker.player import Player
from worldwright.checker.policies import replaying
from worldwright.checker.session import Session, when
from worldwright.checker.trials import Trial
from worldwright.core.env import Env
from worldwright.core.hooks import hook
from worldwright.core.spaces.plain import map_space, mask_of, to_numpy
from worldwright.core.spaces.traced import conform, sample
from worldwright.export.pettingzoo import PettingZooEnv
from worldwright.native.host import host_errors
from worldwright.playing.players import draw

_ROWS, _COMPARED_ROWS, _STEPS = 128, 8, 8


class _Row(gymnasium.Env[Any, Any]):
    """Unlike the export, it starts from `jax.random.key(seed)`, as `ww.rollout` does."""

    def __init__(self, env: Env) -> None:
        self.stepper = Stepper(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.step_limit = None if env.max_steps is None else int(env.max_steps)
        self._action_dtypes = map_space(lambda leaf: jax.dtypes.canonicalize_dtype(leaf.dtype), env.action_space)
        self.has_constant_features = getattr(env, "has_constant_features", False)
        for name in ("compute_reward", "find_faults"):
            if own := hook(env, name):
                setattr(self, name, own)
        for name in ("current_player", "game_result"):
            if asked := hook(env, name):
                setattr(self, name, functools.partial(self._about_the_world, jax.jit(asked)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        obs, _ = self.stepper.reset(_bits(seed, self.np_random), self.stepper if seed is None else None)
        return to_numpy(obs, self.observation_space), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self.stepper.step(jax.tree.map(np.asarray, action, self._action_dtypes))
        self._terminal, info = outcome.terminal, outcome.info if hasattr(self, "compute_reward") else {}
        obs = to_numpy(outcome.obs, self.observation_space)
        return obs, float(outcome.reward), bool(outcome.terminated), bool(outcome.truncated), info

    def _about_the_world(self, asked: Any) -> Any:
        return np.asarray(asked(self.stepper.env.world_of(self.stepper.state))).tolist()

    def terminal_but_not_done(self) -> bool:
        return bool(self._terminal)


class _Team(PettingZooEnv):
    """Likewise for several agents."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.stepper, self.find_faults = Stepper(env), hook(env, "find_faults")
        self.step_limit = None if env.max_steps is None else int(env.max_steps)

    def _key_bits(self, seed: int | None) -> np.ndarray:
        return _bits(seed, self._rng)

    def _new_stepper(self) -> Stepper:
        return self.stepper


def _bits(seed: int | None, rng: np.random.Generator) -> np.ndarray:
    return drawn_bits(rng) if seed is None else seed_bits(seed)


def playable(session: Session, env: Env) -> Callable[[], Any]:
    """A factory of rows to play. They compile ahead, so that a slow compilation is not taken for a hang."""
    with guarded(session, "Compiling reset and step"):
        Stepper(env).compile()
    return functools.partial(_Team if env.groups else _Row, env)


def check_batch(session: Session, player: Player, trials: list[Trial]) -> None:
    """Time a batch, and take its first rows' steps again one by one."""
    env = player.env.stepper.env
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
            _compare_rows(session, Stepper(env), _on_host(kept))


def _compare_rows(session: Session, stepper: Stepper, kept: Any) -> None:
    gaps = []
    stepper.reset(seed_bits(0))
    for index in np.ndindex(_STEPS, _COMPARED_ROWS):
        stepper.state, action, *batched = jax.tree.map(lambda x, index=index: x[index], kept)
        alone = stepper.step(action)[:2]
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
    if type(env := player.env.stepper.env).step is Env.step:
        return
    step = jax.jit(lambda env, state, action: env.step(state, action))
    session.allow(1, 0.05)
    for trial in ended.values():
        again = player.play(trial.seed, replaying(trial.script), len(trial))
        state, action = (
            player.env.stepper.state,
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
    env, trial = player.env.stepper.env, trials[0]
    if hook(env, "render"):
        session.allow(1, 0.02)
        player.play(trial.seed, replaying(trial.script), min(len(trial), 5))
        with guarded(session, "render", "bad-render", patience=3.0):
            draw(env, player.env.stepper.state)
