"""`worldwright sweep`: many trainings from one file, here or on a cluster, ending in one report."""

import contextlib
import dataclasses
import functools
import math
import os
import shutil
import sys
import tempfile
import time
import traceback
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from worldwright.core.errors import RunError, UsageError
from worldwright.core.values import whole_number
from worldwright.native.cores import usable_cores
from worldwright.runs.budget import Budget
from worldwright.runs.bundle import Files, packed, unpack
from worldwright.runs.config import resolve_run
from worldwright.runs.jobs import ProcessExecutor, RayExecutor, cause_of, run_jobs
from worldwright.runs.monitor import Display
from worldwright.runs.process import persistent_compilations
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.runs.sweeps._file import Sweep, Trial, agent_label, read_sweep
from worldwright.runs.sweeps._report import Result, write_sweep_report
from worldwright.runs.task import checksum
from worldwright.runs.train import run_training
from worldwright.sources.make import absolute

_RESULT = "result.json"


class _Outcome(NamedTuple):
    result: Result
    files: Files | None = None  # the trial's folder, if it ran on another machine
    compilation: str = ""


def sweep(
    file: Path,
    out: Path | None = None,
    *,
    ray: str | None = None,
    parallel: int | None = None,
    compile: bool | None = None,
    progress: bool = True,
) -> list[Result]:
    """Run the trials of `file` that `out` does not hold yet, write the report, and give every trial's result."""
    count = usable_cores() if parallel is None else whole_number(parallel, "--parallel", 1, 1024)
    plan, display = read_sweep(file), Display(progress)
    folder = RunFolder((Path("runs", file.stem) if out is None else out).expanduser().absolute())
    if folder.report.exists() and not (folder.path / "trials").is_dir():
        raise UsageError(f"{folder.path} holds something other than a sweep. Choose another folder with --out.")
    executor = RayExecutor(ray, packed(plan.files, plan.home)) if ray else ProcessExecutor(count)
    with executor, folder.locked():
        (folder.path / "trials").mkdir(exist_ok=True)
        paths = [folder.path / "trials" / trial.name for trial in plan.trials]
        results = [_stored_result(path) for path in paths]
        due = [index for index, result in enumerate(results) if not result]
        display.say(f"Trials in {folder.path}: {len(paths) - len(due)} finished, {len(due)} to run.")
        if ray:
            jobs = [functools.partial(_run_remotely, plan.trials[index], paths[index], compile) for index in due]
        else:
            jobs = [
                functools.partial(_run_trial, plan.trials[index], paths[index], plan.home, compile) for index in due
            ]
        told = set[str]()  # the environments whose compiling has been reported
        try:
            for done, (job, future) in enumerate(run_jobs(executor, jobs), 1):
                trial = plan.trials[index := due[job]]
                results[index] = result = _store_result(future, trial, paths[index], plan)
                if "return" in result and (line := future.result().compilation) and trial.env not in told:
                    told.add(trial.env)
                    display.say(line)
                outcome = f"FAILED. {result['error']}" if "error" in result else f"return {result['return']:,.4g}"
                display.say(
                    f"[{done}/{len(due)}] {trial.label}, {agent_label(trial.agent)}, seed {trial.seed}: {outcome}"
                )
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted. The finished trials are kept; run it again to go on.") from None
        with writing_to(folder.path):
            display.say(write_sweep_report(folder, file.stem, plan.trials, results))
    display.say(f"Report: {folder.report}")
    return results


def _stored_result(path: Path) -> Result:
    file = path / _RESULT
    return read_versioned(file, "Delete it to run the trial again.").data if file.is_file() else {}


def _store_result(future: Future[_Outcome], trial: Trial, path: Path, plan: Sweep) -> Result:
    """A finished job's result. Unless it failed, it is written to the trial's folder."""
    try:
        outcome = future.result()
    except Exception as error:
        return {"error": f"{type(cause_of(error)).__name__}: {cause_of(error)}"}
    with writing_to(path), contextlib.chdir(plan.home):
        if outcome.files:
            shutil.rmtree(path, ignore_errors=True)  # an unfinished attempt
            unpack(outcome.files, path)
            run = RunFolder(path)
            run.write_description(_brought_home(run.description(), trial, plan))
        elif edited := [file.name for file, then in plan.checksums.items() if checksum(file) != then]:
            shutil.rmtree(path, ignore_errors=True)  # it may have run on either version
            return {"error": f"{', '.join(edited)} changed while the sweep ran. Run it again."}
        if "error" not in outcome.result:
            write_versioned(path / _RESULT, outcome.result)
    return outcome.result


def _brought_home(run: Description, trial: Trial, plan: Sweep) -> Description:
    """The description of a run that a worker made, with the paths that its files have here."""
    there = run.task.home if run.task else ""

    def relocate(name: str) -> str:
        here = Path(os.path.normpath(plan.home / os.path.relpath(name, there)))
        return str(here) if here == plan.home or any(map(here.is_relative_to, plan.files)) else name

    tasks = (task and task.moved(relocate) for task in (run.task, run.eval_task))
    evaluated = run.eval_env and run.eval_env._replace(target=absolute(trial.eval_env or trial.env))
    return dataclasses.replace(
        run, env=absolute(trial.env), eval_env=evaluated, task=next(tasks), eval_task=next(tasks)
    )


def _run_trial(
    trial: Trial, path: Path, home: Path, compile: bool | None = None, destination: Path | None = None
) -> _Outcome:
    began = time.perf_counter()
    sys.path.append(str(home))  # for package.module:Class
    try:
        with contextlib.chdir(home), persistent_compilations():
            own = {name: getattr(trial, name) for name in ("env", "env_args", "agent", "settings", "steps", "seed")}
            own |= {name: getattr(trial, name) for name in ("eval_episodes", "eval_env", "eval_env_args")}
            config = resolve_run(**own, out=path, resume=True, workers=0, compile=compile, progress=False, check=False)
            budget = Budget(config.rough_steps, None)  # trials that are compared need equal steps
            run = run_training(dataclasses.replace(config, budget=budget, trial_folder=destination or path))
            score = run.score
        if not math.isfinite(score):
            raise RunError(f"The evaluation's mean return is {score}.")
    except Exception as error:
        return _Outcome({"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()})
    finally:
        sys.path.remove(str(home))
    result = {"return": score, "seconds": time.perf_counter() - began}
    return _Outcome(result | ({"groups": run.group_scores} if run.group_scores else {}), compilation=run.compilation)


def _run_remotely(trial: Trial, destination: Path, compile: bool | None) -> _Outcome:
    """Run a trial in a temporary folder on a Ray worker, and send that folder back with the result."""
    with tempfile.TemporaryDirectory(prefix="worldwright-") as scratch:
        outcome = _run_trial(trial, path := Path(scratch), Path.cwd(), compile, destination)
        return outcome._replace(files=packed([path], path).files if "return" in outcome.result else None)
