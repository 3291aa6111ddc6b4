"""Checks that compile a `ww.Env`, and the stateful interfaces through which the other checks play it."""

import contextlib
import functools
import operator
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from worldwright.batching.batch import open_batch
from worldwright.batching.compiled.stepper import Stepper, drawn_bits, seed_bits
from worldwright.batching.hosted.choice import ENDLESS
from worldwright.batching.protocol import Batch
from worldwright.checker.checks.tracing import guarded
from worldwright.checker.context import CheckContext, when
from worldwright.checker.episode import Episode, trajectories_of
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_COMPILE, SLOW_START
from worldwright.core.env import Env, take_step
from worldwright.core.hooks import hook
from worldwright.core.spaces.plain import map_space, to_numpy
from worldwright.core.spaces.traced import conform, jax_dtype, sample_legal
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.export.pettingzoo import PettingZooEnv
from worldwright.native.host import host_errors
from worldwright.playing.players import draw
from worldwright.sources.source import resolve

_ROWS, _COMPARED_ROWS, _STEPS = 128, 8, 8
_TOLERANCE, _ULPS = 1e-3, 8


class _SingleAgent(gymnasium.Env[Any, Any]):
    """Unlike the Gymnasium export, it starts from `jax.random.key(seed)`, so that `ww.rollout` replays a finding."""

    def __init__(self, env: Env) -> None:
        self.env, self.stepper = env, Stepper(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.compute_reward, self.find_faults = hook(env, "compute_reward"), hook(env, "find_faults")
        self._action_dtypes = map_space(jax_dtype, env.action_space)
        for name in ("current_player", "game_result"):
            if method := hook(env, name):
                setattr(self, name, functools.partial(self._call_on_world, jax.jit(method)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[PyTree, dict[str, Any]]:
        super().reset(seed=seed)
        obs = self.stepper.reset(_key_bits(seed, self.np_random), seed is None).obs
        return to_numpy(obs, self.observation_space), {}

    def step(self, action: PyTree) -> tuple[PyTree, float, bool, bool, dict[str, Any]]:
        self._outcome = outcome = self.stepper.step(jax.tree.map(np.asarray, action, self._action_dtypes))
        obs, info = to_numpy(outcome.obs, self.observation_space), outcome.info if self.compute_reward else {}
        return obs, float(outcome.reward), bool(outcome.terminated), bool(outcome.truncated), info

    def terminal_but_not_done(self) -> bool:
        return bool(self._outcome.terminal)

    def _call_on_world(self, method: Callable[[PyTree], jax.Array]) -> object:
        return np.asarray(method(self.env.world_of(self.stepper.state))).tolist()


class _MultiAgent(PettingZooEnv):
    """The PettingZoo export, seeded as `_SingleAgent` is."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.stepper = self._stepper = Stepper(env)
        self.find_faults = hook(env, "find_faults")

    def _key_bits(self, seed: int | None) -> np.ndarray:
        return _key_bits(seed, self._rng)


def _key_bits(seed: int | None, rng: np.random.Generator) -> np.ndarray:
    return drawn_bits(rng) if seed is None else seed_bits(seed)


def stateful_factory(context: CheckContext, env: Env) -> Callable[[], object]:
    """A factory of stateful instances. It compiles first, so that a slow compilation is not taken for a hang."""
    with guarded(context, "Compiling reset and step"):
        Stepper(env).compile()
    return functools.partial(_MultiAgent if env.groups else _SingleAgent, env)


class _Transition(NamedTuple):
    state: PyTree  # None where the environment makes its own batch
    action: PyTree
    obs: PyTree
    reward: PyTree


def check_batch(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Time a batch, and compare the steps of its first rows with those of a lone instance."""
    env, own_batch = runner.env.env, "make_batch" in context.spec.hooks
    sample = jax.vmap(functools.partial(sample_legal, env.action_space, env.groups))

    def play(envs: Batch, key: jax.Array) -> tuple[PyTree, _Transition]:
        def one_step(carry: PyTree, key: jax.Array) -> tuple[PyTree, _Transition]:
            obs, state = carry
            after, step = envs.step(state, actions := sample(obs, jax.random.split(key, _ROWS)))
            final_obs = envs.spec.as_declared(step.final_obs)
            transition = _Transition(None if own_batch else state.states, actions, final_obs, step.reward)
            return (step.obs, after), jax.tree.map(lambda x: x[:_COMPARED_ROWS], transition)

        keys = jax.random.split(key, _STEPS + 1)
        return jax.lax.scan(one_step, envs.reset(keys[0]), keys[1:])

    with guarded(context, "Batching it", "not-vmappable"), open_batch(resolve(env), _ROWS) as envs:
        if envs.spec.stateful:  # its own batch is not compiled, and has no states to compare
            return
        began, key = context.watchdog.clock, jax.random.key(context.new_seed())
        compiled = jax.jit(play).lower(envs, key).compile()
        context.summarize(compile_seconds=context.watchdog.clock - began)
        with guarded(context, "Stepping a batch"), host_errors():
            seconds: list[float] = []
            while len(seconds) < 2 or (sum(seconds) < 0.2 and len(seconds) < 50):
                began = time.perf_counter()
                _, transitions = jax.block_until_ready(compiled(envs, key))
                seconds.append(time.perf_counter() - began)
            context.summarize(steps_per_second=_ROWS * _STEPS / min(seconds))
            if not own_batch:
                _compare_rows(context, Stepper(env), transitions)


def try_compiling(context: CheckContext) -> None:
    """Say of a stateful environment what training would. What stops a batch is for the other checks to report."""
    with (
        contextlib.suppress(Exception),
        context.watchdog.timing("compiling", SLOW_COMPILE),
        open_batch(context.source, 1, 0, ENDLESS) as envs,
    ):
        context.summarize(compilation=envs.compilation)


def _compare_rows(context: CheckContext, stepper: Stepper, transitions: _Transition) -> None:
    def flat(*trees: PyTree) -> np.ndarray:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(trees)]).astype(float)

    def gap(batched: _Transition, nudge: int) -> np.ndarray:
        stepper.state = jax.tree.map(functools.partial(_nudged, nudge), batched.state)
        alone = stepper.step(batched.action)
        a, b = flat(alone.obs, alone.reward), flat(batched.obs, batched.reward)
        return np.nan_to_num(np.abs(a - b) / (1 + np.abs(a)))

    gaps, transitions = [], jax.tree.map(lambda x: x if is_key(x) else np.asarray(x), transitions)
    stepper.reset(seed_bits(0))
    for index in np.ndindex(_STEPS, _COMPARED_ROWS):
        batched = jax.tree.map(operator.itemgetter(index), transitions)
        # The two programs round differently, which flips a comparison where the state lies on a threshold.
        # So a number agrees if the lone instance gives it from this state, or from one within rounding of it.
        if (least := gap(batched, 0)).max(initial=0) > _TOLERANCE:
            least = np.min([least, gap(batched, _ULPS), gap(batched, -_ULPS)], axis=0)
        gaps.append(least.max(initial=0))
    if (wrong := int((np.array(gaps) > _TOLERANCE).sum())) > len(gaps) // 10:
        seen = f"From the same state and action, a row of a batch and a lone instance differ in {wrong} of {len(gaps)}"
        context.report("batch-mismatch", f"{seen} steps, by up to {max(gaps):.3g}.")


def _nudged(ulps: int, leaf: Any) -> Any:
    is_float = not is_key(leaf) and np.issubdtype(leaf.dtype, np.floating)
    return leaf * leaf.dtype.type(1 + ulps * np.finfo(leaf.dtype).eps) if is_float else leaf


def check_after_the_end(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    """Detect an overridden `step` that goes on after the episode has ended. `Env.step` itself never does."""
    if type(env := runner.env.env).step is Env.step:
        return
    by_ending = {(t.terminated, t.truncated): t.episode for t in trajectories_of(episodes) if t.episode.ended}
    step = jax.jit(take_step)
    context.start_budget(1, 0.05)
    for episode in by_ending.values():
        ended, state = runner.replay(episode, len(episode)).ended, runner.env.stepper.state
        action = conform(episode.unflatten(episode.actions[-1]), env.action_space, "action", groups=env.groups)
        # With several agents an episode also ends when all have died, though the environment itself may go on.
        for extra in (1, 2, 3) if ended and (runner.single or np.all(getattr(state, "done", False))) else ():
            with guarded(context, "Stepping a finished state"):
                _, state, reward, done = step(env, state, action)
                earned = max((float(np.abs(x).max()) for x in jax.tree.leaves(reward)), default=0.0)
            if earned or not done:
                what = f"earns {earned:.4g}" if earned else "gives done = False"
                seen = f"The episode ended {when(len(episode))}, but step {len(episode) + extra:,} {what}."
                context.report("reward-after-end", seen, episode)
                return


def check_picture(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    if "render" in context.spec.hooks:
        context.start_budget(1, 0.02)
        runner.replay(episodes[0], 5)
        with guarded(context, "render", "bad-render", SLOW_START):
            draw(runner.env.env, runner.env.stepper.state)
