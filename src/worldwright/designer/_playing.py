"""The Run button: one episode of the drawn robot, as frames for the page to draw."""

import contextlib
import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.pytree import note
from worldwright.core.types import PyTree
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.designer._drafts import Draft, draft_of
from worldwright.envs.soft.tasks.task import Task, endings_at, lines_of
from worldwright.envs.soft.types import LEAST_ACTION, MOST_ACTION, VOXEL_SIZE
from worldwright.envs.soft.worlds.bodies import ROBOT
from worldwright.envs.soft.worlds.voxels import EMPTY, H_ACT, V_ACT
from worldwright.envs.soft.worlds.world import EvoWorld
from worldwright.native.host import host_errors
from worldwright.playing.actors import Actor, as_actor
from worldwright.runs.load import kept_arguments, load, run_folder
from worldwright.runs.task import home_of, working_in
from worldwright.sources.adapters import spec_of
from worldwright.sources.make import builder, make
from worldwright.sources.registry import entries

_PADDING = 6  # bodies are padded to multiples of this, so that most edits compile nothing
_STEPS_PER_CALL = 50
_MAX_POINTS_SENT = 1_500_000
_SEEN_BY_A_POLICY = ("pad_to", "include_deformation")


def soft_tasks() -> list[str]:
    return [id for id, entry in entries().items() if str(entry.build).startswith("worldwright.envs.soft")]


def task_lines() -> dict[str, dict[str, float]]:
    """By task: its finish line and fall height, where it has them, in voxels."""
    lines = {id: lines_of(builder(id))._asdict() for id in soft_tasks()}  # type: ignore[arg-type]
    return {id: {k: round(x / VOXEL_SIZE, 6) for k, x in own.items() if x is not None} for id, own in lines.items()}


class Trained(NamedTuple):
    name: str
    policy: Actor
    task: str
    arguments: dict[str, Any]
    draft: Draft | None  # the world and the robot that it was trained with, if they can still be had


def trained_in(path: Path) -> Trained:
    run = (folder := run_folder(path)).description()
    if run.env not in soft_tasks():
        raise UsageError(f"{path} was trained on {run.name}. The designer plays policies for the soft-robot tasks.")
    arguments = {name: value for name, value in run.env_args.items() if name in _SEEN_BY_A_POLICY}
    policy, draft = load(path), None
    with contextlib.suppress(WorldwrightError), working_in(home_of(run.task)):
        env = make(run.env, **run.env_args | kept_arguments(folder, run))
        as_actor(policy, spec_of(env))  # a run that kept no copy may find its file edited
        draft = draft_of(note(env, "world"))
    return Trained(path.resolve().name, policy, run.env, arguments, draft)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Wave(Actor):
    """An open-loop gait, with the step count as its memory."""

    period: np.float32
    phases: np.ndarray  # float[cells]

    def initial_state(self) -> jax.Array:
        return jnp.zeros(())

    def act(self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        level = (1 + jnp.sin(2 * jnp.pi * memory / self.period - self.phases)) / 2
        return LEAST_ACTION + (MOST_ACTION - LEAST_ACTION) * level, memory + 1


def play(world: EvoWorld, task: str, gait: dict[str, float] | Trained) -> dict[str, Any]:
    """An episode under a task's reward. Points are in hundredths of a voxel."""
    if ROBOT not in world.objects:
        raise UsageError(f"No object is named {ROBOT!r}. Give that name to the one that should move.")
    if task not in soft_tasks():
        raise UsageError(f"{task!r:.80} is not a soft-robot task.")
    if isinstance(gait, Trained):
        env = make(task, terrain=world, **gait.arguments)
        try:
            actor = as_actor(gait.policy, spec_of(env))
        except UsageError:
            offer = "Press “Use the run's robot”, or" if gait.draft else "That body's file has changed or gone, so"
            raise UsageError(
                f"The policy was trained on {gait.task} with another body, and does not fit this robot and task. "
                f"{offer} train on this world, or use the wave."
            ) from None
    else:
        body = world.objects[ROBOT].structure
        rows, columns = (-(-side // _PADDING) * _PADDING for side in body.shape)
        env, padded = make(task, terrain=world, pad_to=(rows, columns)), np.zeros((rows, columns))
        phases = np.radians(gait["lag"]) * np.arange(columns) + padded
        driven = np.asarray(env.action_mask).reshape(rows, columns)
        phases[driven] += np.pi / 2 * (body[np.isin(body, (H_ACT, V_ACT))] == V_ACT)  # legs lift between strides
        actor = _Wave(np.float32(gait["period"]), phases.ravel().astype(np.float32))

    with host_errors():
        (obs, state), memory, parts = env.reset(), actor.initial_state(), []
        first = np.asarray(state.sim_state.positions)
        while not state.done:
            (obs, state, memory), part = _some_steps(env, actor, (obs, state, memory))
            parts.append(part)
    positions, rewards, done, reached = jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)
    steps = int(done.argmax()) + 1
    every = steps * len(first) // _MAX_POINTS_SENT + 1
    frames = np.concatenate([first[None], positions[:steps]])[::every]
    hundredths = np.nan_to_num(frames * 100 / VOXEL_SIZE).clip(-1e7, 1e7).round().astype(int)
    corners, codes = np.asarray(env.render_info.corners), np.asarray(env.render_info.types)
    return {
        "frames": hundredths.reshape(len(frames), -1).tolist(),
        "fps": env.render_fps / every,
        "corners": corners[codes != EMPTY].tolist(),
        "codes": codes[codes != EMPTY].tolist(),
        "steps": steps,
        "reward": float(rewards[:steps].sum()),
        "ending": _ending(env, state, reached[steps - 1]),
    }


def _ending(env: Task, state: PyTree, reached: np.ndarray) -> str:
    """Why an episode ended, from the flags of its last step."""
    words: list[str] = []
    jax.eval_shape(lambda s: words.extend(f"{why} ({bonus:+g})" for _, bonus, why in endings_at(env, s, s)), state)
    return " and ".join(itertools.compress(words, reached)) or "it reached the task's step limit"


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
def _some_steps(env: Task, actor: Actor, carry: PyTree) -> tuple[PyTree, PyTree]:
    def one(carry: PyTree, _: None) -> tuple[PyTree, PyTree]:
        obs, before, memory = carry
        action, memory = actor.act(obs, memory, None)
        obs, state, reward, done = env.step(before, action)
        reached = jnp.stack([ending.reached for ending in endings_at(env, before, state)])
        return (obs, state, memory), (state.sim_state.positions, reward, done, reached)

    return jax.lax.scan(one, carry, length=_STEPS_PER_CALL)
