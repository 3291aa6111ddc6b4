"""Several tasks at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import read_toml
from worldwright.envs.physics3d._tasks._family import SHIPPED
from worldwright.envs.physics3d._tasks.env import TaskEnv
from worldwright.playing.evaluate import evaluate


def load_tasks(folder: str | Path | None = None, suite: str | None = None, **options: Any) -> list[TaskEnv]:
    """The tasks in a folder, in the order of their files' names; by default, those that come with the library.

    With `suite`, only those that carry that label. Other keywords go to `TaskEnv`.
    """
    folder = SHIPPED / "tasks" if folder is None else Path(folder).expanduser()
    tables = {file: read_toml(file) for file in sorted(folder.glob("[!.]*.toml"))}
    suites = {file: str(table.get("suite", "")) for file, table in tables.items() if "robot" not in table}
    if not (files := [file for file in suites if suite in (None, suites[file])]):
        which = f" of the suite {suite!r}.{suggest(suite, suites.values())}" if suite and suites else "."
        raise UsageError(f"{folder} holds no task file{which}")
    return [TaskEnv(file, **options) for file in files]


def success_rates(
    tasks: Iterable[TaskEnv], policy: Any = None, episodes: int = 100, *, seed: int = 0
) -> dict[str, dict[str, float]]:
    """By task: the share of episodes in which the goal held at `"any"` step, and at the `"end"`."""
    rates = {}
    for task in dict.fromkeys(tasks):
        if task.name in rates:
            raise UsageError(f"Two of the tasks are named {task.name!r}. Rename one, or evaluate them apart.")
        info = evaluate(task, policy, episodes, seed=seed).info
        rates[task.name] = {"any": info["success_any"], "end": info["success"]}
    return rates
