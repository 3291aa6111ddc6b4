"""A body's fitness: its return under the best of several gaits, or under a policy trained for it."""

import functools
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.algorithms.ppo import PPO
from worldwright.batching.compiled.stacking import Attributes, Blueprint, stack
from worldwright.core.env import start, take_step
from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.core.xla_options import QUICKLY
from worldwright.envs.soft.sinking import SUNK, depths, substep_positions
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.envs.soft.types import SimState
from worldwright.envs.soft.worlds.voxels import H_ACT, RIGID, V_ACT
from worldwright.native.host import host_errors
from worldwright.playing.evaluate import evaluate
from worldwright.runs.evolution._genomes import Gait, action_at
from worldwright.runs.process import persistent_compilations
from worldwright.runs.train import Run, train
from worldwright.sources.source import Source, resolve

UNFIT = -1e9  # the score of a body that cannot be placed in the world


class EvolutionConfig(NamedTuple):
    """What decides an evolution. It cannot change on resuming."""

    source: Source
    shape: tuple[int, int]
    seed: int
    algorithm: str
    controller: str
    population: int
    ppo_steps: int  # 0 unless the controller is "ppo"

    def with_body(self, body: np.ndarray) -> Source:
        return resolve(self.source, {"body": body, "pad_to": self.shape})


@persistent_compilations()
def score_gaits(config: EvolutionConfig, bodies: Sequence[np.ndarray], gaits: Sequence[list[Gait]]) -> np.ndarray:
    """float[bodies, GAITS]: the return of one episode with each gait."""
    extremes, envs = _extremes(config), [_build_if_fits(config, body) for body in bodies]
    # Two unlike bodies are stacked too, so that the same attributes differ between rows in every generation.
    blueprint, attributes = stack([env or extremes[0] for env in envs] + extremes)
    rows: PyTree = {name: np.asarray(values)[: len(bodies)] for name, values in attributes.per_row.items()}
    stacked = Gait(*(np.array([[getattr(gait, name) for gait in own] for own in gaits]) for name in Gait._fields))
    with host_errors():
        returns = np.asarray(_returns(blueprint, Attributes(attributes.shared, rows), stacked, np.uint32(config.seed)))
    return np.where(np.isfinite(returns) & np.array([env is not None for env in envs])[:, None], returns, UNFIT)


def _extremes(config: EvolutionConfig) -> list[EvoGymBaseEnv]:
    """The task with the smallest body, and with the largest if that fits."""
    small, large = np.zeros(config.shape, int), np.full(config.shape, RIGID)
    small[-1, 0], large[0, -1] = H_ACT, V_ACT
    return [config.with_body(small).construct(), *filter(None, [_build_if_fits(config, large)])]


def _build_if_fits(config: EvolutionConfig, body: np.ndarray) -> EvoGymBaseEnv | None:
    try:
        return config.with_body(body).construct()
    except UsageError:  # it overlaps the terrain
        return None


class _Carry(NamedTuple):
    time: jax.Array
    states: PyTree
    returns: jax.Array  # float[bodies, GAITS]
    done: jax.Array  # bool[]: whether every episode has ended


@functools.partial(jax.jit, static_argnums=0, compiler_options=QUICKLY)
def _returns(blueprint: Blueprint, attributes: Attributes, gaits: Gait, seed: jax.Array) -> jax.Array:
    def over_rows(fn: Callable[..., PyTree], *rows: PyTree) -> PyTree:
        def one_body(own: dict[str, jax.Array], *rows: PyTree) -> PyTree:
            return jax.vmap(functools.partial(fn, blueprint.build(attributes.shared | own)))(*rows)

        return jax.vmap(one_body)(attributes.per_row, *rows)

    def advance(carry: _Carry) -> _Carry:
        _, states, rewards, done = over_rows(
            lambda env, state, gait: take_step(env, state, action_at(gait, carry.time)), carry.states, gaits
        )
        return _Carry(carry.time + 1, states, carry.returns + rewards, done.all())

    _, states = over_rows(lambda env, _: start(env, jax.random.key(seed)), gaits)
    first = _Carry(jnp.array(0), states, jnp.zeros_like(gaits.period), jnp.array(False))
    return jax.lax.while_loop(lambda carry: ~carry.done, advance, first).returns


class Sinking(NamedTuple):
    """How far a body entered the ground in its episode."""

    depth: float  # in voxels
    earned_after: float  # the part of its return from the step in which it passed `SUNK` on; 0 if it never did

    def explains(self, score: float) -> bool:
        """Whether a tenth or more of the score came after sinking."""
        return self.earned_after > 0.1 * abs(score)


def sinking_of(env: EvoGymBaseEnv, actions: np.ndarray, seed: int) -> Sinking | None:
    """Replay an episode. None if the task's state does not show its `sim_state`."""
    padded = np.pad(actions, [(0, (env.max_steps or len(actions)) - len(actions)), (0, 0)], "edge")  # to compile once
    with host_errors():
        positions, rewards, done = jax.device_get(_replay(env, padded, np.uint32(seed)))
    if positions is None:
        return None
    steps = int(done.argmax()) + 1 if done.any() else len(actions)
    by_substep = depths(env.render_info, positions[:steps].reshape(-1, *positions.shape[2:]))
    deepest = np.maximum.accumulate(by_substep.reshape(steps, -1).max(axis=1))
    return Sinking(float(deepest[-1]), float(rewards[:steps][deepest > SUNK].sum(dtype=float)))


@functools.partial(jax.jit, compiler_options=QUICKLY)
def _replay(env: EvoGymBaseEnv, actions: jax.Array, seed: jax.Array) -> tuple[jax.Array | None, jax.Array, jax.Array]:
    """Positions at every substep, float[steps, substeps, n, 2], with the rewards and endings."""

    def sim_in(state: PyTree) -> SimState | None:
        sim = getattr(world := env.world_of(state), "sim_state", world)
        return sim if isinstance(sim, SimState) else None

    def step(before: PyTree, action: jax.Array) -> tuple[PyTree, PyTree]:
        _, state, reward, done = take_step(env, before, action)
        old, new = sim_in(before), sim_in(state)
        return state, (old and new and old._replace(spring_rest_length_goal=new.spring_rest_length_goal), reward, done)

    sims, rewards, done = jax.lax.scan(step, start(env, jax.random.key(seed))[1], actions)[1]
    return sims and jax.vmap(functools.partial(substep_positions, env))(sims), rewards, done


def train_policy(config: EvolutionConfig, body: np.ndarray, out: str | Path) -> Run:
    agent = PPO(num_envs=16, rollout_steps=min(128, math.ceil(config.ppo_steps / 16)))
    source, steps = config.with_body(body), config.ppo_steps
    return train(source, agent, steps, config.seed, out, resume=True, eval_episodes=0, progress=False, check=False)


@persistent_compilations()
def score_by_training(config: EvolutionConfig, body: np.ndarray) -> float:
    if (env := _build_if_fits(config, body)) is None:
        return UNFIT
    with tempfile.TemporaryDirectory(prefix="worldwright-") as scratch:
        return evaluate(env, train_policy(config, body, scratch).policy, 1, seed=config.seed).mean_return
