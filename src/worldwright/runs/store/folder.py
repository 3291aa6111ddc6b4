"""A run's folder: its description, metrics and checkpoints."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from worldwright.core.errors import UsageError
from worldwright.native.cores import usable_cores
from worldwright.runs.store._migrations import with_all_settings
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.runs.task import Task
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.make import absolute, file_of, public_target

_PACKAGES = ("worldwright", "jax", "jaxlib", "equinox", "optax", "numba", "numpy", "gymnasium")
_NEARBY = "env_from_here"  # in format 1: its file from the run's folder
_PLACE = "written_in"  # the run's folder at the time, from which to find its files after a whole project has moved


@dataclasses.dataclass(frozen=True)
class Edit:
    """A change to the task that a resumed run found."""

    steps: int  # taken before it
    changes: list[str]  # the names of files, or else of code or attributes
    attributes: list[str]  # those whose values as built have changed
    in_training: bool  # false if only the evaluation's environment has changed

    def __str__(self) -> str:
        changed = f"{', '.join(self.changes[:8])} changed after step {self.steps:,}"
        if self.in_training:
            return f"{changed}. The run goes on with the new task, from fresh episodes; earlier metrics are of the old."
        return f"{changed}. Earlier evaluations are of the old task."


@dataclasses.dataclass(frozen=True)
class Description:
    """What `run.json` holds."""

    name: str  # of the environment, for people
    env: str | None  # what `ww.make` rebuilds it from, if anything does
    env_args: dict[str, Any]
    spaces: dict[str, Any]  # "observation" and "action" as JSON, and "groups"
    agent: str
    settings: dict[str, Any]
    own_network: bool
    steps: int | None  # None until a run that goes by the clock has decided on its length
    seed: int
    machine: dict[str, Any]
    eval_env: Recipe | None = None  # None where the run is evaluated on its own environment
    eval_episodes: int = 20
    task: Task | None = None  # None in format 1
    eval_task: Task | None = None
    edits: list[Edit] = dataclasses.field(default_factory=list)
    init: str | None = None  # what it started from, for people
    baseline: str | None = None
    critic_warm_up: int = 0  # iterations in which only the critic learns, after an imitation
    minutes: float | None = None
    while_improving: bool = False  # whether it may end before its minutes do
    workers: int | None = None
    compile: bool | None = None
    tensorboard: bool = False

    @property
    def contest(self) -> list[int]:
        """Evaluations can be compared only while this stays the same."""
        return [len(self.edits), self.eval_episodes]


def describe_machine() -> dict[str, Any]:
    """Versions and hardware. Runs repeat bit for bit only where these are the same."""
    return {name: importlib.metadata.version(name) for name in _PACKAGES} | {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cores": usable_cores(),
        "devices": [device.device_kind for device in jax.local_devices()],
    }


class RunFolder:
    """The files of one run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = self.path / "checkpoints"
        self.best = self.path / "best"  # the policy that evaluated best, laid out as a checkpoint
        self.rivals = self.path / "rivals"  # earlier policies, for a game's later ones to play against
        self.curve = self.path / "curve.png"
        self.gif = self.path / "episode.gif"
        self.report = self.path / "report.html"
        self.evaluation = self.path / "evaluation.json"
        self._description = self.path / "run.json"
        self._metrics = self.path / "metrics.jsonl"

    @classmethod
    def unused(cls, name: str) -> "RunFolder":
        """A new folder under ./runs, named after an environment."""
        stem = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:80] or "run"
        paths = (Path("runs", stem if n == 1 else f"{stem}-{n}") for n in itertools.count(1))
        return cls(next(path for path in paths if not path.exists()))

    def holds_run(self) -> bool:
        """Whether training here would overwrite anything."""
        own = (self._description, self._metrics, self.checkpoints, self.curve, self.gif, self.report)
        return any(path.exists() for path in own)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other training processes out of it."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UsageError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def write_description(self, description: Description) -> None:
        data = dataclasses.asdict(description) | {"eval_env": description.eval_env and description.eval_env._asdict()}
        with writing_to(self.path):
            for name, task in (("task", description.task), ("eval-task", description.eval_task)):
                if task:
                    task.copy_to(self.task_copy(description, name))
            write_versioned(self._description, data | {_PLACE: str(self.path.resolve())})

    def task_copy(self, description: Description, name: str = "task") -> Path:
        """The folder with the copy of the task's files, as they were in the run's latest part."""
        return self.path / (f"{name}-{len(description.edits) + 1}" if description.edits else name)

    def description(self) -> Description:
        if not self._description.is_file():
            raise UsageError(f"{self.path} holds no run: it has no run.json. Give the folder that training wrote.")
        cure = "Restore it from a copy."
        data = read_versioned(self._description, cure).data
        try:
            if nearby := data.pop(_NEARBY, None):
                file = file_of(beside := self.path.resolve() / nearby)
                data["env"] = absolute(beside) if file and file.is_file() else data["env"]
            data["env"] = data["env"] and public_target(data["env"])  # format 1 named our classes by their modules
            data["eval_env"] = data.get("eval_env") and Recipe(**data["eval_env"])
            data |= {name: Task(**data[name]) for name in ("task", "eval_task") if data.get(name)}
            data["edits"] = [Edit(**edit) for edit in data.get("edits", [])]
            data = with_all_settings(data)
            then = data.pop(_PLACE, None)
            return _moved(Description(**data), then, self.path.resolve()) if then else Description(**data)
        except (TypeError, KeyError, AttributeError) as error:
            raise UsageError(f"{self._description} is damaged ({error}). {cure}") from None

    def latest_checkpoint(self) -> Checkpoint | None:
        paths = checkpoint_paths(self.checkpoints)
        return Checkpoint(paths[-1]) if paths else None

    def best_checkpoint(self) -> Checkpoint | None:
        """The policy that evaluated best, in whichever contest. A crash may have left the one before it, too."""
        found = map(Checkpoint, checkpoint_paths(self.best))
        return max(found, key=lambda one: (one.progress["contest"], one.progress["return"]), default=None)

    def append_metrics(self, row: dict[str, float]) -> None:
        with writing_to(self.path), self._metrics.open("ab") as file:
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")

    def rewind_metrics(self, steps: int) -> None:
        """Drop the rows after `steps`, which a resumed run is about to write again, and any half-written one."""
        if self._metrics.exists():
            with writing_to(self.path):
                os.truncate(self._metrics, sum(len(line) for line, row in self._rows() if row["steps"] <= steps))

    def metrics(self) -> list[dict[str, float]]:
        return [row for _, row in self._rows()]

    def _rows(self) -> Iterator[tuple[bytes, dict[str, float]]]:
        lines = self._metrics.read_bytes().splitlines(keepends=True) if self._metrics.exists() else []
        for number, line in enumerate(lines, 1):
            if line.endswith(b"\n"):
                try:
                    row = json.loads(line)
                    int(row["steps"])
                except (ValueError, KeyError, TypeError):
                    raise UsageError(f"Line {number} of {self._metrics} is damaged. Delete that line.") from None
                yield line, row


def _moved(run: Description, then: str, now: Path) -> Description:
    """`run` with each of its files in the same place relative to its folder as it was, where there is one there."""

    def relocate(name: str) -> str:
        with contextlib.suppress(ValueError):  # on Windows, it may be on another drive
            beside = os.path.normpath(now / os.path.relpath(name, then))
            if os.path.exists(file_of(beside) or beside):
                return beside
        return name

    def recipe(old: Recipe, task: Task | None) -> Recipe:
        files = task.files if task else {}
        arguments = {key: relocate(x) if isinstance(x, str) and x in files else x for key, x in old.arguments.items()}
        return Recipe(relocate(old.target) if old.target and file_of(old.target) else old.target, arguments)

    def moved(task: Task | None, own: Recipe | None) -> Task | None:
        if not (task and own):
            return task
        arguments = recipe(Recipe(None, task.arguments), task).arguments
        return dataclasses.replace(task.moved(relocate), arguments=arguments)

    if then == str(now):
        return run
    env = recipe(Recipe(run.env, run.env_args), run.task)
    return dataclasses.replace(
        run,
        env=env.target,
        env_args=env.arguments,
        task=moved(run.task, env),
        eval_env=run.eval_env and recipe(run.eval_env, run.eval_task),
        eval_task=moved(run.eval_task, run.eval_env),
    )
