"""`worldwright sweep`: many trainings from one file, here or on a cluster, ending in one report."""

import contextlib
import dataclasses
import math
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from worldwright.agents.agent import make_agent
from worldwright.batching.batch import borrowed_batch, factory_of
from worldwright.core.errors import RunError, UsageError
from worldwright.core.values import whole_number
from worldwright.native.cores import usable_cores
from worldwright.playing.evaluate import evaluate
from worldwright.runs.jobs import Pool, Processes, cluster
from worldwright.runs.monitor import Display
from worldwright.runs.process import persistent_compilations
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.runs.sweeps._file import Sweep, Trial, read_sweep
from worldwright.runs.sweeps._report import write_sweep_report
from worldwright.runs.sweeps.bundle import Bundle, Files, packed, unpack, unpacked
from worldwright.runs.train import train
from worldwright.sources.make import absolute
from worldwright.sources.views import as_seen_by

Result = dict[str, Any]  # "return" and "seconds", or "error" and perhaps "traceback"
_RESULT = "result.json"


def sweep(
    file: Path, out: Path | None = None, *, ray: str | None = None, parallel: int | None = None, progress: bool = True
) -> list[Result]:
    """Run the trials of `file` that `out` does not hold yet, write the report, and give every trial's result."""
    count = usable_cores() if parallel is None else whole_number(parallel, "--parallel", 1, 1024)
    plan, display = read_sweep(file), Display(progress)
    folder = RunFolder((Path("runs", file.stem) if out is None else out).expanduser().absolute())
    if folder.report.exists() and not (folder.path / "trials").is_dir():
        raise UsageError(f"{folder.path} holds something other than a sweep. Choose another folder with --out.")
    places = [folder.path / "trials" / trial.name for trial in plan.trials]
    with cluster(ray) if ray else contextlib.nullcontext(Processes(count)) as pool, folder.locked():
        (folder.path / "trials").mkdir(exist_ok=True)
        results = [_finished(place) for place in places]
        due = [number for number, result in enumerate(results) if not result]
        display.say(f"Trials in {folder.path}: {len(places) - len(due)} finished, {len(due)} to run.")
        try:
            for done, (index, result) in enumerate(_run(pool, bool(ray), plan, due, places), 1):
                results[index], trial = result, plan.trials[index]
                outcome = f"FAILED. {result['error']}" if "error" in result else f"return {result['return']:,.4g}"
                display.say(f"[{done}/{len(due)}] {trial.label}, {trial.agent}, seed {trial.seed}: {outcome}")
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted. The finished trials are kept; run it again to go on.") from None
        with writing_to(folder.path):
            display.say(write_sweep_report(folder, file.stem, plan.trials, results))
    display.say(f"Report: {folder.report}")
    return results


def _finished(place: Path) -> Result:
    file = place / _RESULT
    return read_versioned(file, "Delete it to run the trial again.").data if file.is_file() else {}


def _run(pool: Pool, remote: bool, plan: Sweep, due: list[int], places: list[Path]) -> Any:
    """Each due trial's number and result. A result is on disk before it is given."""
    if remote:
        outcomes = pool.run(_travelling_trial, [plan.trials[number] for number in due], packed(plan.files, plan.home))
    else:
        outcomes = pool.run(_trial, [(plan.trials[number], places[number]) for number in due], plan.home)
    with contextlib.closing(outcomes):  # type: ignore[type-var]
        for index, outcome in outcomes:
            number = due[index]
            if isinstance(outcome, BaseException):
                outcome = {"error": f"{type(outcome).__name__}: {outcome}"}
            elif remote:
                outcome, files = outcome
                _bring_home(files, places[number], plan.trials[number], plan.home)
            if "error" not in outcome:
                with writing_to(places[number]):
                    write_versioned(places[number] / _RESULT, outcome)
            yield number, outcome


def _trial(job: tuple[Trial, Path], home: Path) -> Result:
    (trial, place), began = job, time.perf_counter()
    sys.path.append(str(home))  # for package.module:Class
    try:
        with contextlib.chdir(home), persistent_compilations():
            agent, env = make_agent(trial.agent, trial.settings), absolute(trial.env)
            options: dict[str, Any] = {"env_args": trial.env_args, "workers": 0, "progress": False, "check": False}
            run = train(env, agent, trial.steps, trial.seed, place, resume=True, eval_episodes=0, **options)
            with borrowed_batch(
                as_seen_by(agent, factory_of(env, **trial.env_args)), agent.num_envs, workers=0
            ) as envs:
                score = evaluate(envs, run.policy, trial.eval_episodes, seed=trial.seed).mean_return
        if not math.isfinite(score):
            raise RunError(f"The evaluation's mean return is {score}.")
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
    finally:
        sys.path.remove(str(home))
    return {"return": score, "seconds": time.perf_counter() - began}


def _travelling_trial(trial: Trial, bundle: Bundle) -> tuple[Result, Files]:
    """A trial on a worker that has none of the user's files. Its run's folder goes back with the result."""
    with unpacked(bundle) as home, tempfile.TemporaryDirectory(prefix="worldwright-") as scratch:
        result = _trial((trial, place := Path(scratch)), home)
        return result, packed([place], place).files if "return" in result else {}


def _bring_home(files: Files, place: Path, trial: Trial, home: Path) -> None:
    if files:
        with writing_to(place), contextlib.chdir(home):
            shutil.rmtree(place, ignore_errors=True)  # an unfinished attempt
            unpack(files, place)
            run = RunFolder(place)
            run.write_description(dataclasses.replace(run.description(), env=absolute(trial.env)))
