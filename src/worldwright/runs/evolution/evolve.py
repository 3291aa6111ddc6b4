"""`ww.evolve`: from a soft-robot task to the bodies that do it best."""

import dataclasses
import functools
import io
import json
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from worldwright.core.errors import RunError, UsageError
from worldwright.core.files import write_file
from worldwright.core.values import choice, whole_number
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.playing.rollout import rollout
from worldwright.runs.bundle import files_of, packed, relative_to_cwd, with_modules
from worldwright.runs.evolution import _gallery, _scoring
from worldwright.runs.evolution._genomes import GAITS, Gait, Individual, action_at, actuators, offspring
from worldwright.runs.evolution._scoring import UNFIT, EvolutionConfig, Sinking
from worldwright.runs.evolution._selection import ALGORITHMS, select_parent, survivors
from worldwright.runs.jobs import InlineExecutor, RayExecutor, T, cause_of, run_jobs
from worldwright.runs.monitor import Display
from worldwright.runs.process import persistent_compilations
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.runs.task import Task, task_of
from worldwright.sources.source import Source, resolve

CONTROLLERS = ("open-loop", "ppo")
_BODIES_PER_BATCH = 32  # also on a cluster, so that results are the same there
_BODIES_SHOWN = 12
_STATE = "evolution.json"


@dataclasses.dataclass(frozen=True)
class Evolution:
    """The result of `ww.evolve`."""

    path: Path
    best_body: np.ndarray  # int[rows, columns]
    best_return: float
    best_actions: np.ndarray = dataclasses.field(repr=False)  # float[steps, actuators]: for the unpadded task
    history: list[dict[str, float]] = dataclasses.field(repr=False)  # by generation: best, median and seconds
    ground_depth: float | None = None  # how far the best body entered the ground, in voxels
    rests_on_sinking: bool = False  # whether a tenth or more of its return came after it had sunk in by half a voxel


def evolve(
    task: str | Path,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    algorithm: str = "ga",
    controller: str = "open-loop",
    generations: int = 150,
    minutes: float | None = 14.0,
    target: float | None = None,
    population: int = 32,
    shape: tuple[int, int] = (5, 5),
    ppo_steps: int = 50_000,
    env_args: dict[str, Any] | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Evolution:
    """Evolve bodies for a soft-robot task, and write the best of them, a fitness curve, a gallery and a GIF.

    Args:
        task: an id such as "Walker-v0", or a file whose class takes `body` and `pad_to`.
        seed: the same seed repeats an evolution.
        out: its folder; by default a new one under ./runs. If that holds this evolution already, it goes on.
        algorithm: "ga" or "map-elites".
        controller: "open-loop" evolves a gait with each body, and "ppo" trains a policy for it.
        generations: stop after so many in all.
        minutes: or after the generation that passes this much time in this call; None for no limit.
        target: or once a body earns this return.
        population: the bodies tried in each generation.
        shape: the rows and columns of a body's grid.
        ppo_steps: the length of each training.
        env_args: other arguments for the task, such as `terrain`.
        ray: the address of a Ray cluster on which to score the bodies.
        progress: print a line for each generation.
    """
    choice(algorithm, "algorithm", ALGORITHMS)
    choice(controller, "controller", CONTROLLERS)
    if np.shape(shape) != (2,) or not isinstance(task, str | Path):
        raise UsageError("evolve takes a task's id or file, such as 'Walker-v0', and a shape such as (5, 5).")
    if minutes is not None and not minutes > 0:
        raise UsageError(f"minutes must be above 0, but is {minutes!r}.")
    rows, columns = (whole_number(side, "Each side of shape", 1, 16) for side in shape)
    generations, arguments = whole_number(generations, "generations", 1, 10**6), _plain(env_args or {})
    source, seed = resolve(task, arguments), whole_number(seed, "seed", 0, 2**32 - 1)
    population = whole_number(population, "population", 2, 10**5)
    ppo_steps = whole_number(ppo_steps, "ppo_steps", 1, 10**9) if controller == "ppo" else 0
    config = EvolutionConfig(source, (rows, columns), seed, algorithm, controller, population, ppo_steps)
    settings = {"task": source.given, "arguments": arguments, "shape": [rows, columns], "seed": seed}
    settings |= {"algorithm": algorithm, "controller": controller, "population": population}
    settings |= {"ppo_steps": ppo_steps} if ppo_steps else {}
    _require_soft_task(source, str(task))
    folder = RunFolder.unused(f"{Path(task).stem}-evolution") if out is None else RunFolder(out)
    display, began = Display(progress), time.monotonic()

    now = task_of(source)
    files = list(dict.fromkeys([*with_modules(files_of(source)), *map(Path, now.files)]))
    executor = RayExecutor(ray, packed(files, Path.cwd()), use_gpus=False) if ray else InlineExecutor()
    for_jobs = config._replace(source=relative_to_cwd(source)) if ray else config
    with executor, folder.locked(), persistent_compilations():
        ranked, history, earlier, before = _load_state(folder, settings)
        display.say(f"{'Resuming' if history else 'Evolving'} in {folder.path}")
        try:
            if changes := before and before.changes(now):
                warnings.warn(
                    f"{', '.join(changes)} changed after generation {len(history)}. The bodies so far are scored again "
                    "on the new task, and the generations are counted from there.",
                    stacklevel=2,
                )
                bodies, gaits = [one.body for one in ranked], [[one.gait] * GAITS for one in ranked]
                ranked = survivors(algorithm, _scored(for_jobs, bodies, gaits, executor), population)
                history, earlier = [], [*earlier, {"changes": changes, "history": history}]
            with writing_to(folder.path):
                now.copy_to(folder.path / (f"task-{len(earlier) + 1}" if earlier else "task"))
            while len(history) < generations and not (history and target is not None and ranked[0].score >= target):
                started = time.monotonic()
                children = _generation(for_jobs, ranked, np.random.default_rng([seed, len(history)]), executor)
                if not ray and (edited := now.edited_files()):
                    raise RunError(
                        f"{edited[0]} changed while the evolution ran. Run it again, to go on with the new task."
                    )
                if not (ranked := survivors(algorithm, ranked + children, population)):
                    raise UsageError(f"No body of shape {config.shape} fits at the task's spawn. Try a smaller shape.")
                median = float(np.median([child.score for child in children or ranked]))
                history.append({"best": ranked[0].score, "median": median, "seconds": time.monotonic() - started})
                state = {"settings": settings, "history": history, "ranked": ranked, "earlier": earlier}
                state["task"] = dataclasses.asdict(now.joined(before) if before else now)
                with writing_to(folder.path):
                    write_versioned(folder.path / _STATE, _plain(state))
                display.say(f"Generation {len(history)}: best {ranked[0].score:.3f}, median {median:.3f}")
                if minutes is not None and time.monotonic() - began > 60 * minutes:
                    break
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. Run it again with --out {folder.path} to go on.") from None
        with writing_to(folder.path):
            actions, sinking = _write_results(folder, config, ranked, history, len(earlier))
    display.say(f"Best return {ranked[0].score:.3f}: {folder.path / 'best.json'}, shown in {folder.gif}")
    if sinking:
        display.say(_in_words(sinking, ranked[0].score))
    depth, rests = (sinking.depth, sinking.explains(ranked[0].score)) if sinking else (None, False)
    return Evolution(folder.path, ranked[0].body, ranked[0].score, actions, history, depth, rests)


def _plain(value: Any) -> Any:
    def converted(part: Any) -> Any:
        if not isinstance(part, np.ndarray | np.generic | Path):
            raise UsageError(f"env_args must be plain data, so that it can be saved, but holds {part!r:.80}.")
        return str(part) if isinstance(part, Path) else part.tolist()

    return json.loads(json.dumps(value, default=converted))


def _require_soft_task(source: Source, name: str) -> None:
    if taken := {"body", "connections", "pad_to"} & set(source.arguments):
        raise UsageError(f"Evolution chooses {taken.pop()!r} itself. Remove it from env_args.")
    if not isinstance(source.construct(), EvoGymBaseEnv):
        raise UsageError(f"{name} has no body to evolve. Give a soft-robot task, such as Walker-v0.")


class _State(NamedTuple):
    ranked: list[Individual]
    history: list[dict[str, float]]
    earlier: list[dict[str, Any]]  # the history before each edit of the task
    task: Task | None  # None in format 1


def _load_state(folder: RunFolder, settings: dict[str, Any]) -> _State:
    if not (file := folder.path / _STATE).exists():
        if folder.holds_run():
            raise UsageError(f"{folder.path} holds a run of another kind. Choose another folder with --out.")
        return _State([], [], [], None)
    state = read_versioned(file, cure := "Restore it from a copy, or choose another folder.").data
    try:
        before = dict(state["settings"])
        ranked = [
            Individual(np.array(body), gait and Gait(*(np.array(x, np.float32) for x in gait)), float(score))
            for body, gait, score in state["ranked"]
        ]
        history, task = list(state["history"]), Task(**state["task"]) if "task" in state else None
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{file} is damaged ({error!r}). {cure}") from None
    for name, value in settings.items():
        if before.get(name) != value:
            raise UsageError(
                f"{folder.path} was started with {name} = {before.get(name)!r}, and cannot go on with {value!r}. "
                "Give the same again, or choose another folder with --out."
            )
    return _State(ranked, history, state.get("earlier", []), task)


def _results(executor: Executor, jobs: Sequence[Callable[[], T]]) -> list[T]:
    futures = dict(run_jobs(executor, jobs))
    if error := next(filter(None, (future.exception() for future in futures.values())), None):
        raise RunError(f"A worker failed: {cause_of(error)!r}. The generations so far are saved.")
    return [futures[index].result() for index in range(len(jobs))]


def _generation(
    config: EvolutionConfig, ranked: list[Individual], rng: np.random.Generator, executor: Executor
) -> list[Individual]:
    """Breed and score a generation. With no parents, its bodies are random."""
    parents = (select_parent(config.algorithm, ranked, rng) if ranked else None for _ in range(config.population))
    bodies, gaits = zip(*(offspring(parent, config.shape, rng) for parent in parents), strict=True)
    return _scored(config, bodies, gaits, executor)


def _scored(
    config: EvolutionConfig, bodies: Sequence[np.ndarray], gaits: Sequence[Any], executor: Executor
) -> list[Individual]:
    """Those of `bodies` that fit the world, each with the best of its gaits."""
    if config.ppo_steps:
        scores = _results(executor, [functools.partial(_scoring.score_by_training, config, body) for body in bodies])
        return [Individual(body, None, score) for body, score in zip(bodies, scores, strict=True) if score > UNFIT]
    batches = [slice(start, start + _BODIES_PER_BATCH) for start in range(0, len(bodies), _BODIES_PER_BATCH)]
    jobs = [functools.partial(_scoring.score_gaits, config, bodies[batch], gaits[batch]) for batch in batches]
    returns = np.concatenate(_results(executor, jobs))
    children = zip(bodies, gaits, returns, strict=True)
    return [Individual(body, own[r.argmax()], float(r.max())) for body, own, r in children if r.max() > UNFIT]


def _write_results(
    folder: RunFolder, config: EvolutionConfig, ranked: list[Individual], history: list[dict[str, float]], edits: int
) -> tuple[np.ndarray, Sinking | None]:
    """Write the pictures and the bodies, and give the winner's actions and how it sank."""
    best, title = ranked[0], f"{Path(config.source.given).name}, {config.algorithm}"
    write_file(folder.curve, _gallery.fitness_curve(history, title))
    if config.algorithm == "map-elites":
        write_file(folder.path / "map.png", _gallery.elite_map(ranked, title))

    env = config.with_body(best.body).construct()
    if config.ppo_steps:  # the same seed trains the same policy again
        name = f"policy-{len(history)}" + f"-task-{edits + 1}" * bool(edits)
        run = _scoring.train_policy(config, best.body, folder.path / name)
        episode = rollout(env, run.policy, config.seed, jit=True)
    else:
        episode = rollout(env, seed=config.seed, actions=_script(best, env.max_steps), jit=True)
    episode.save_gif(folder.gif)
    np.save(saved := io.BytesIO(), actions := episode.actions[:, actuators(best.body)])
    write_file(folder.path / "actions.npy", saved.getvalue())

    winners = ranked[:_BODIES_SHOWN]
    sinkings = [_scoring.sinking_of(env, episode.actions, config.seed), *(_sinking(config, one) for one in winners[1:])]
    write_file(folder.path / "gallery.png", _gallery.gallery(winners, sinkings))
    (folder.path / "bodies").mkdir(exist_ok=True)
    for rank, (one, sinking) in enumerate(zip(winners, sinkings, strict=True), 1):
        data: dict[str, Any] = {"body": one.body.tolist(), "return": one.score}
        if sinking:
            data |= {"ground_depth": round(sinking.depth, 3), "rests_on_sinking": sinking.explains(one.score)}
        for name in [f"bodies/{rank:02}.json"] + ["best.json"] * (rank == 1):
            write_file(folder.path / name, json.dumps(data).encode() + b"\n")
    return actions, sinkings[0]


def _sinking(config: EvolutionConfig, one: Individual) -> Sinking | None:
    """None for a body whose policy was not kept."""
    if config.ppo_steps:
        return None
    env = config.with_body(one.body).construct()
    return _scoring.sinking_of(env, _script(one, env.max_steps), config.seed)


def _script(one: Individual, steps: int) -> np.ndarray:
    return np.asarray(jax.jit(action_at)(one.gait, np.arange(steps)[:, None]))


def _in_words(sinking: Sinking, score: float) -> str:
    entered = f"It entered the ground by {sinking.depth:.2f} voxels"
    if not sinking.explains(score):
        return f"{entered}, and its score does not rest on that."
    return (
        f"{entered}, and its score rests on that: {sinking.earned_after:.3f} of it came afterwards. Evolution Gym's "
        "contact rule throws out a robot that has sunk in."
    )
