"""Several seeds of one training, in parallel, with a plot of their spread."""

import dataclasses
import functools
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.files import write_file
from worldwright.core.values import whole_number
from worldwright.native.cores import usable_cores
from worldwright.runs.config import RunConfig, resolve_run
from worldwright.runs.jobs import run_jobs
from worldwright.runs.monitor import Display
from worldwright.runs.process import deferred_interrupt, persistent_compilations
from worldwright.runs.record import Record
from worldwright.runs.reports.charts import seed_spread
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.runs.task import working_in
from worldwright.runs.train import Run, run_training

MOST_SEEDS = 1000
_SUMMARY = "seeds.json"


class _Halted(Exception):
    """Raised in a run's callback, which makes it save and stop."""


def planned_seeds(out: str | Path) -> range:
    """The seeds that `train_seeds` set out to train in `out`."""
    file = RunFolder(out).path / _SUMMARY
    seeds = [*_seed_folders(out), *(read_versioned(file, "Delete it.").data["seeds"] if file.is_file() else [])]
    return range(min(seeds), max(seeds) + 1) if seeds else range(0)


def _seed_folders(out: str | Path) -> dict[int, RunFolder]:
    """The runs that `train_seeds` has begun in `out`, by seed."""
    found = {int(p.name[5:]): RunFolder(p) for p in RunFolder(out).path.glob("seed-*") if p.name[5:].isdecimal()}
    return {seed: found[seed] for seed in sorted(found) if found[seed].holds_run()}


def train_seeds(
    seeds: int | None, *, seed: int | None = None, out: str | Path | None = None, **options: Any
) -> list[Run]:
    """Train `seeds` runs, from `seed` upwards, in the folders `out/seed-N`. `options` are those of `resolve_run`.

    They share one compilation, and as many run at once as there are cores. `out` also gets `seeds.png`, their
    learning curves with the median and range, and `seeds.json`. On resuming, the first stored run gives the defaults.
    """
    begun, planned = ({}, range(0)) if out is None else (_seed_folders(out), planned_seeds(out))
    if out is not None and (RunFolder(out).holds_run() or (begun and not options.get("resume"))):
        raise UsageError(
            f"{out} already holds a run. Resume it as it was started, or choose another folder with --out."
        )
    count = whole_number(len(planned) if seeds is None else seeds, "seeds", 1, MOST_SEEDS)
    seed = planned[0] if seed is None and planned and options.get("resume") else seed
    config = resolve_run(seed=seed, out=begun[min(begun)].path if begun else out, **options)
    numbers = range(config.seed, whole_number(config.seed + count - 1, "seed", 0, 2**32 - 1) + 1)
    display = Display(config.progress)
    with working_in(config.home), persistent_compilations():
        config = config.with_chosen_settings()  # once, so that the seeds share them
    if config.agent_reason:
        display.say(config.agent_reason)
    folder = (RunFolder.unused(config.source.name) if out is None else RunFolder(out)).path
    display.say(f"Training seeds {numbers[0]} to {numbers[-1]} in {folder}")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "seeds.png").unlink(missing_ok=True)
        write_versioned(folder / _SUMMARY, {"seeds": list(numbers)})
    place = folder.absolute() if config.home else folder
    with working_in(config.home):  # here, since the threads share one working directory
        runs = _train_in_threads(dataclasses.replace(config, progress=False, home=None), numbers, place, display)
    _write_summary(folder, dict(zip(numbers, runs, strict=True)), display)
    return runs


def _train_in_threads(config: RunConfig, seeds: range, folder: Path, display: Display) -> list[Run]:
    """The first seed compiles, and the rest reuse its programs. Compiled code releases the GIL, so threads suffice."""
    compiled = threading.Event()

    def on_record(record: Record) -> None:
        compiled.set()
        if halt.is_set():
            raise _Halted

    def train_seed(seed: int) -> Run:
        if seed != seeds[0]:
            compiled.wait()
        try:
            if halt.is_set():
                raise _Halted
            own = RunFolder(folder / f"seed-{seed}")
            before = own.description() if own.holds_run() else None
            run = run_training(
                dataclasses.replace(config, seed=seed, folder=own, before=before, budget=config.budget.for_run(before)),
                on_record,
            )
        except BaseException:
            halt.set()
            raise
        finally:
            compiled.set()
        display.say(f"Seed {seed}: " + (f"mean return {run.score:,.2f}" if run.evaluation else "done"))
        return run

    with (
        persistent_compilations(),  # these three belong to the whole process, so no single run may restore them
        warnings.catch_warnings(),
        deferred_interrupt() as halt,
        ThreadPoolExecutor(max(2, usable_cores())) as executor,
    ):
        finished = dict(run_jobs(executor, [functools.partial(train_seed, seed) for seed in seeds]))
    futures = [finished[index] for index in range(len(seeds))]
    if errors := [error for future in futures if (error := future.exception())]:
        advice = f"Interrupted. The runs are saved in {folder}; resume them to go on."
        raise next((error for error in errors if not isinstance(error, _Halted)), KeyboardInterrupt(advice))
    return [future.result() for future in futures]


def _write_summary(folder: Path, runs: dict[int, Run], display: Display) -> None:
    first = RunFolder(next(iter(runs.values())).path).description()
    returns = {seed: run.score for seed, run in runs.items() if run.evaluation}
    median = float(np.median(list(returns.values()))) if returns else None
    picture = seed_spread([run.metrics for run in runs.values()], f"{first.name}, {first.agent}, {len(runs)} seeds")
    with writing_to(folder):
        write_file(folder / "seeds.png", picture)
        summary = {"seeds": list(runs), "mean_returns": list(returns.values()), "median": median}
        write_versioned(folder / _SUMMARY, summary)
    if returns:
        display.say(f"Median return {median:,.2f}, from {min(returns.values()):,.2f} to {max(returns.values()):,.2f}.")
    display.say(f"Spread: {folder / 'seeds.png'}")
