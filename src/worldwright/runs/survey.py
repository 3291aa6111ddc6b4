"""A short trial of random play, from which the settings that were not given are chosen."""

import dataclasses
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
from worldwright.sources.source import Source

_ROWS = 20  # as in a run's evaluations, which then need no compiling of their own for random play
_FIRST_STEPS, _GROWTH, _MOST_STEPS = 8, 8, 512
_SHARE_OF_TIME = 0.02
_FEWEST_SECONDS = 0.5
_SLOWEST_STEP_CHECKED = 1e-3  # seconds
_SWITCHES = {"sequence_steps": "recurrent", "max_kl": "max_kl"}  # a setting, and what turns it on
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
        task = dataclasses.replace(task, step_seconds=step_seconds, in_python=not envs.compiled)
    if not played.unfinished:
        fixed = not played.terminated.any() and not np.ptp(played.lengths)
        task = dataclasses.replace(task, fixed_length=int(played.lengths[0]) if fixed else None)
    if not played.unfinished or played.lengths.max() >= _MOST_STEPS:
        by_agent = [own.agent_returns for own in played.groups.values() if own.agent_returns is not None]
        earned = np.column_stack(by_agent or [played.returns])  # rivals' returns cancel in the mean
        returns, counts = np.unique(earned.round(6), return_counts=True, axis=0)
        task = dataclasses.replace(
            task, unrewarded=bool(len(returns) <= 2 and (counts.max() if by_agent else counts[0]) >= counts.sum() - 1)
        )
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
    idle = {"separate_updates", "require_memory"}
    idle |= {name for name, switch in _SWITCHES.items() if not getattr(chosen, switch, False)}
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
    play(1)  # it compiles
    allowed = max(_SHARE_OF_TIME * task.seconds, _FEWEST_SECONDS)
    starting, steps = min(play(1)[0], play(1)[0]), _FIRST_STEPS
    seconds, result = play(steps)
    while result.unfinished and steps < _MOST_STEPS and _GROWTH * (seconds - starting) < allowed:
        seconds, result = play(steps := _GROWTH * steps)
    return max(seconds - starting, 0) / max(result.lengths.max() - 1, 1) / envs.num_envs, result
