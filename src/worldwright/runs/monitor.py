"""Showing a run while it trains: a progress bar, and TensorBoard."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from worldwright.core.errors import UsageError
from worldwright.drawing import pages

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_UPDATES = 10.0, 0.25


class Display:
    """A progress bar on a terminal or in a notebook; elsewhere, a line on standard error every ten seconds."""

    def __init__(self, shown: bool) -> None:
        self._notebook = pages.notebook() if shown else None
        self._cell: Any = None  # the notebook's output that holds the bar
        plain: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
        self._console = Console(stderr=not self._notebook, quiet=not shown, **plain)
        self._bar: Progress | None = None
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextlib.contextmanager
    def bar(self, share_done: Callable[[], float]) -> Iterator[None]:
        self._share_done, self._return = share_done, "no episode yet"
        if self._notebook:  # rich's own bar would need ipywidgets
            self._cell = self._notebook.display(self._as_html(""), raw=True, display_id=True)
        if self._console.quiet or self._notebook or not self._console.is_terminal:
            yield
            return
        columns = (BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn())
        with Progress(*columns, console=self._console, refresh_per_second=4) as self._bar:
            self._task = self._bar.add_task("", total=100, completed=int(100 * share_done()))
            yield

    def update(self, metrics: dict[str, float]) -> None:
        by_group = {name.partition("/")[2]: x for name, x in metrics.items() if name.startswith("return/")}
        if "return" in metrics:
            shown = list((by_group or {"return": metrics["return"]}).items())[:3]
            self._return = "  ".join(f"{name} {x:,.4g}" if abs(x) < 1e3 else f"{name} {x:,.0f}" for name, x in shown)
        text = f"{metrics['steps']:,} steps  {self._return}  {metrics['steps_per_second']:,.0f} steps/s"
        share = self._share_done()
        if self._cell:
            if share >= 1 or time.monotonic() - self._last_line > _SECONDS_BETWEEN_UPDATES:
                self._last_line = time.monotonic()
                self._cell.update(self._as_html(text), raw=True)
        elif self._bar:
            self._bar.update(self._task, completed=100 * share, description=text)
        elif share >= 1 or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"{share:4.0%}  {text}")

    def _as_html(self, text: str) -> dict[str, str]:
        bar = pages.joined(pages.tag("progress", value=(share := self._share_done()), max=1), " ", text)
        return {"text/html": str(bar), "text/plain": f"{share:.0%}  {text}"}


def require_tensorboard() -> None:
    """Raise a UsageError unless TensorBoard is installed."""
    try:
        import tensorboard  # noqa: F401
    except ImportError:
        raise UsageError("Logging to TensorBoard needs its package: pip install tensorboard.") from None


class Board:
    """Writes metrics as TensorBoard events. Earlier events from after `steps` are discarded."""

    def __init__(self, folder: Path, steps: int) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._events, self._summary, self._writer = event_pb2, summary_pb2.Summary, EventFileWriter(str(folder), 10, 5)
        self._add(steps + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def write(self, metrics: dict[str, float]) -> None:
        values = [self._summary.Value(tag=name, simple_value=x) for name, x in metrics.items() if name != "steps"]
        self._add(int(metrics["steps"]), summary=self._summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _add(self, step: int, **content: Any) -> None:
        self._writer.add_event(self._events.Event(wall_time=time.time(), step=step, **content))
