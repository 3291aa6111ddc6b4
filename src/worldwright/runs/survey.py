"""A short trial of random play, from which the settings that were not given are chosen."""

import dataclasses
import math
import time

import numpy as np

from worldwright.agents.agent import Agent
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.settings import open_settings
from worldwright.agents.teams.members import GroupAgents
from worldwright.batching.batch import open_batch
from worldwright.batching.hosted.choice import Compile
from worldwright.batching.protocol import Batch
from worldwright.checker.brief import needs_memory
from worldwright.playing.evaluate import Evaluation, evaluate
from worldwright.sources.infos import SUCCESS_FLAGS
from worldwright.sources.source import Source

_ROWS = 20  # as in a run's evaluations, which then need no compiling of their own for random play
_FIRST_STEPS, _GROWTH, _MOST_STEPS = 8, 8, 512
_SEARCH_ROUNDS, _SEARCH_STEPS = 20, 50_000  # the most that a search for a rare reward plays
_SHARE_OF_TIME = 0.02
_FEWEST_SECONDS = 0.5
_SLOWEST_STEP_CHECKED = 1e-3  # seconds
_OFF_AT_ZERO = ("max_kl", "noise_correlation")
_NOTES = {
    "recurrent": "One observation is not enough, so the policy has a memory: play it with policy.act(obs, memory).",
    "seek_novelty": "Random play found no reward, so unusual observations are rewarded until some is found.",
}


def surveyed(task: TaskProfile, source: Source, workers: int | None, compile: Compile, memory: bool) -> TaskProfile:
    """`task` with what random play shows of it. `memory` asks whether it needs one, which takes longest."""
    if task.is_short:
        return task
    with open_batch(source, _ROWS, workers or 0, compile) as envs:
        step_seconds, played = _played(envs, task)
        unrewarded = _is_unrewarded(envs, task, played)
        task = dataclasses.replace(task, step_seconds=step_seconds, in_python=not envs.compiled, unrewarded=unrewarded)
    if _is_thorough(played):
        task = dataclasses.replace(task, harmless=not played.terminated.any() and played.interval[1] >= 0)
    if not played.unfinished:
        fixed = not played.terminated.any() and not np.ptp(played.lengths)
        unsolved = any(played.info.get(name) == 0 for name in SUCCESS_FLAGS)
        task = dataclasses.replace(task, fixed_length=int(played.lengths[0]) if fixed else None, unsolved=unsolved)
    cheap = task.steps is not None or step_seconds < _SLOWEST_STEP_CHECKED
    if memory and cheap and not (source.batch is not None or workers or task.spec.groups or task.is_robot):
        task = dataclasses.replace(task, needs_memory=needs_memory(source))
    return task


def choices_text(given: Agent, chosen: Agent) -> str:
    """The settings that `chosen` has and `given` left open, with what a user must know of them."""
    if isinstance(given, GroupAgents) and isinstance(chosen, GroupAgents):
        texts = {group: choices_text(own, chosen.learners[group]) for group, own in given.learners.items()}
        return "\n".join(f"{group}: {text}" for group, text in texts.items() if text)
    values = {name: getattr(chosen, name) for name in open_settings(given)}
    idle = {"separate_updates", "require_memory"} | {name for name in _OFF_AT_ZERO if not values.get(name)}
    idle |= set() if getattr(chosen, "recurrent", False) else {"sequence_steps"}
    shown = ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not False and name not in idle)
    notes = [note for name, note in _NOTES.items() if values.get(name)]
    return " ".join([f"Chosen for this task: {shown}."] * bool(shown) + notes)


def _played(envs: Batch, task: TaskProfile) -> tuple[float, Evaluation]:
    """The seconds that one row's step takes, and an episode of each row, or as much of one as there is time for."""

    def play(steps: int) -> tuple[float, Evaluation]:
        began = time.perf_counter()
        result = evaluate(envs, None, envs.num_envs, max_steps=steps)
        return time.perf_counter() - began, result

    if task.steps is not None:
        return 0.0, play(max(1, min(_MOST_STEPS, task.steps // 8 // envs.num_envs)))[1]
    play(_FIRST_STEPS if envs.compiled else 1)  # it compiles, and a compiled class takes its first steps in Python
    starting, steps = min(play(1)[0], play(1)[0]), _FIRST_STEPS
    seconds, result = play(steps)
    while result.unfinished and steps < _MOST_STEPS and _GROWTH * (seconds - starting) < _allowed_seconds(task):
        seconds, result = play(steps := _GROWTH * steps)
    # Around a compiled class, this trial's own loop in Python takes many times as long as the steps do.
    return envs.step_seconds or max(seconds - starting, 0) / max(result.lengths.max() - 1, 1) / envs.num_envs, result


def _is_thorough(played: Evaluation) -> bool:
    """Whether the episodes went on long enough for what did not happen in them to count."""
    return not played.unfinished or played.lengths.max() >= _MOST_STEPS


def _is_unrewarded(envs: Batch, task: TaskProfile, first: Evaluation) -> bool:
    """Whether all episodes but one earn the same. A bonus would drown a rare reward, so more are played to find one."""
    if not _is_thorough(first):
        return False
    steps = int(first.lengths.max())
    most_steps = _SEARCH_STEPS if task.steps is None else min(_SEARCH_STEPS, task.steps // 8)
    deadline = time.perf_counter() + (_allowed_seconds(task) if task.steps is None else math.inf)
    earned = _earned(first)
    for seed in range(1, min(_SEARCH_ROUNDS, most_steps // (steps * envs.num_envs))):
        if not _all_alike(earned, bool(first.groups)) or time.perf_counter() > deadline:
            break
        earned = np.concatenate([earned, _earned(evaluate(envs, None, envs.num_envs, seed=seed, max_steps=steps))])
    return _all_alike(earned, bool(first.groups))


def _earned(played: Evaluation) -> np.ndarray:
    """float[episodes, agents], since rivals' returns cancel in their mean."""
    by_agent = [own.agent_returns for own in played.groups.values() if own.agent_returns is not None]
    return np.column_stack(by_agent or [played.returns]).round(6)


def _all_alike(earned: np.ndarray, in_groups: bool) -> bool:
    """Whether at most one episode stands out. For a lone agent, it must be by earning more."""
    _, counts = np.unique(earned, return_counts=True, axis=0)
    return bool((counts.max() if in_groups else counts[0]) >= len(earned) - 1)


def _allowed_seconds(task: TaskProfile) -> float:
    return max(_SHARE_OF_TIME * task.seconds, _FEWEST_SECONDS)
