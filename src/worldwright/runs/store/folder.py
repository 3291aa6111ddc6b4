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
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths
from worldwright.runs.store.format import read_versioned, write_versioned, writing_to
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.make import absolute, file_of, public_target

_PACKAGES = ("worldwright", "jax", "jaxlib", "equinox", "optax", "numba", "numpy", "gymnasium")
_NEARBY = "env_from_here"  # its file from the run's folder, which still holds when a whole project is moved or copied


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
    steps: int
    seed: int
    machine: dict[str, Any]
    eval_env: Recipe | None = None  # None where the run is evaluated on its own environment
    eval_episodes: int = 20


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
        self.rivals = self.path / "rivals"  # earlier policies, for a game's later ones to play against
        self.curve = self.path / "curve.png"
        self.gif = self.path / "episode.gif"
        self.report = self.path / "report.html"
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
        if description.env and file_of(description.env):
            with contextlib.suppress(ValueError):  # on Windows, it may be on another drive
                data[_NEARBY] = Path(os.path.relpath(description.env, self.path.resolve())).as_posix()
        with writing_to(self.path):
            write_versioned(self._description, data)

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
            return Description(**data)
        except (TypeError, KeyError) as error:
            raise UsageError(f"{self._description} is damaged ({error}). {cure}") from None

    def latest_checkpoint(self) -> Checkpoint | None:
        paths = checkpoint_paths(self.checkpoints)
        return Checkpoint(paths[-1]) if paths else None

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
