"""What a body earns: with the best of several gaits, all in one batch, or with a policy trained for it."""

import functools
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.algorithms.ppo import PPO
from worldwright.batching.compiled.stacking import Attributes, Blueprint, stack
from worldwright.core.env import start
from worldwright.core.errors import UsageError
from worldwright.core.xla_options import QUICKLY
from worldwright.envs.soft.worlds.voxels import H_ACT, RIGID, V_ACT
from worldwright.native.host import host_errors
from worldwright.playing.evaluate import evaluate
from worldwright.runs.evolution._genomes import Gait, action_at
from worldwright.runs.process import persistent_compilations
from worldwright.runs.sweeps.bundle import Bundle, unpacked
from worldwright.runs.train import Run, train
from worldwright.sources.make import make

GAITS = 8  # for each body: they fill one of the kernel's tiles, which then holds that body's springs alone
UNFIT = -1e9  # the score of a body that cannot be placed in the world


class Arena(NamedTuple):
    """A task, as a worker rebuilds it."""

    task: str
    arguments: dict[str, Any]
    shape: tuple[int, int]
    seed: int

    def holding(self, body: np.ndarray) -> Any:
        return make(self.task, body=body, pad_to=self.shape, **self.arguments)


def with_files(job: tuple[Any, ...], bundle: Bundle) -> Any:
    """`work(*arguments)` on a worker, among the user's files."""
    with unpacked(bundle), persistent_compilations():
        return job[0](*job[1:])


def score_gaits(arena: Arena, bodies: list[np.ndarray], gaits: Gait) -> np.ndarray:
    """float[bodies, GAITS]: the return of one episode with each gait."""
    extremes, envs = _extremes(arena), [_placed(arena, body) for body in bodies]
    # Two unlike bodies are stacked too, so that the same attributes differ between rows in every generation.
    blueprint, attributes = stack([env or extremes[0] for env in envs] + extremes)
    rows: dict[str, Any] = {name: np.asarray(values)[: len(bodies)] for name, values in attributes.per_row.items()}
    with host_errors():
        returns = np.asarray(_returns(blueprint, Attributes(attributes.shared, rows), gaits, np.uint32(arena.seed)))
    return np.where(np.isfinite(returns) & np.array([env is not None for env in envs])[:, None], returns, UNFIT)


def _extremes(arena: Arena) -> list[Any]:
    small, large = np.zeros(arena.shape, int), np.full(arena.shape, RIGID)
    small[-1, 0], large[0, -1] = H_ACT, V_ACT
    return [arena.holding(small), *filter(None, [_placed(arena, large)])]


def _placed(arena: Arena, body: np.ndarray) -> Any:
    try:
        return arena.holding(body)
    except UsageError:  # it overlaps the terrain
        return None


@functools.partial(jax.jit, static_argnums=0, compiler_options=QUICKLY)
def _returns(blueprint: Blueprint, attributes: Attributes, gaits: Gait, seed: jax.Array) -> jax.Array:
    def over_rows(fn: Any, *rows: Any) -> Any:
        def one_body(own: dict[str, jax.Array], *rows: Any) -> Any:
            return jax.vmap(functools.partial(fn, blueprint.build(attributes.shared | own)))(*rows)

        return jax.vmap(one_body)(attributes.per_row, *rows)

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        time, states, returns, _ = carry
        states, rewards, done = over_rows(
            lambda env, state, gait: env.step(state, action_at(gait, time))[1:], states, gaits
        )
        return time + 1, states, returns + rewards, done.all()

    states = over_rows(lambda env, _: start(env, jax.random.key(seed))[1], gaits)
    return jax.lax.while_loop(lambda carry: ~carry[3], advance, (0, states, jnp.zeros_like(gaits.period), False))[2]


def trained(arena: Arena, body: np.ndarray, steps: int, out: str | Path) -> Run:
    arguments = {"body": body.tolist(), "pad_to": list(arena.shape), **arena.arguments}
    agent = PPO(rollout_steps=min(PPO.rollout_steps, math.ceil(steps / PPO.num_envs)))
    options: dict[str, Any] = {"resume": True, "eval_episodes": 0, "progress": False, "check": False}
    return train(arena.task, agent, steps, arena.seed, out, env_args=arguments, **options)


def score_by_training(arena: Arena, body: np.ndarray, steps: int) -> float:
    if (env := _placed(arena, body)) is None:
        return UNFIT
    with tempfile.TemporaryDirectory(prefix="worldwright-") as scratch:
        return evaluate(env, trained(arena, body, steps, scratch).policy, 1, seed=arena.seed).mean_return
