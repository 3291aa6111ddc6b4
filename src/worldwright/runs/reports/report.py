"""What a finished run shows: a GIF of an episode, and one self-contained page."""

import base64
import contextlib
import html
import importlib.resources
import json
import string
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from worldwright.core.files import PARTIAL, write_file
from worldwright.playing.film import film
from worldwright.runs.reports.charts import Rows, learning_curve, matches, sparkline
from worldwright.runs.reports.outcome import Outcome
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import write_versioned, writing_to
from worldwright.sources.source import Source

LONGEST_SHOWN_EPISODE = 2000
_MOST_METRICS = 60


def write_episode(folder: RunFolder, source: Source, outcome: Outcome, seed: int) -> str:
    """Write the run's GIF. A fault in drawing must not cost the report, so it comes back as a remark."""
    partial = folder.gif.with_name(folder.gif.name + PARTIAL)
    try:
        shown = film(source, outcome.policy, seed, bool(outcome.sampled), min(outcome.limit, LONGEST_SHOWN_EPISODE))
        shown.save_gif(partial)
        remark = shown.remark
        partial.replace(folder.gif)
    except Exception as error:
        partial.unlink(missing_ok=True)
        remark = f"No GIF could be made: {type(error).__name__}: {error}"
        warnings.warn(remark, stacklevel=3)
    return remark


@contextlib.contextmanager
def reporting_failure(folder: RunFolder, run: Description) -> Iterator[None]:
    """Keep the report true while a run trains: an earlier result is withdrawn, and a failure is told."""

    def unfinished(state: str) -> None:
        for old in (folder.evaluation, folder.gif, folder.curve):
            old.unlink(missing_ok=True)
        write_file(folder.report, _page(folder, run, folder.metrics(), None, [f"This run is unfinished. {state}"], b""))

    if folder.report.exists():
        with writing_to(folder.path):
            unfinished("It was resumed, and is still training or was killed.")
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(Exception):  # the failure itself matters more
            unfinished(
                str(error) if isinstance(error, KeyboardInterrupt) else f"It failed: {type(error).__name__}: {error}"
            )
        raise


def write_report(folder: RunFolder, run: Description, rows: Rows, outcome: Outcome, remarks: list[str]) -> None:
    """Write the result, the learning curve and the page."""
    curve = learning_curve(rows, f"{run.name}, {run.agent}")
    with writing_to(folder.path):
        write_versioned(folder.evaluation, outcome.to_dict())
        write_file(folder.curve, curve)
        write_file(folder.report, _page(folder, run, rows, outcome, remarks, curve))


def _page(
    folder: RunFolder, run: Description, rows: Rows, outcome: Outcome | None, remarks: list[str], curve: bytes
) -> bytes:
    title, evaluation = f"{run.name}, {run.agent}", outcome and outcome.greedy
    last = rows[-1] if rows else {"steps": 0, "seconds": 0}
    figures = {"steps": f"{last['steps']:,}", "seconds of training": f"{last['seconds']:,.1f}"}
    if evaluation:
        spread = f"{evaluation.mean_return:,.2f} ± {evaluation.std_return:,.2f}"
        episodes = "games against random play" if matches(rows) else "greedy episodes"
        figures = {f"return over {len(evaluation.returns)} {episodes}": spread} | figures
        figures |= {"mean episode length": f"{evaluation.mean_length:,.1f}"}
        figures |= {f"final {name}": f"{value:.4g}" for name, value in evaluation.info.items()}
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in ("steps", "seconds")]
    environment = {"name": run.name, "source": run.env and Path(run.env).name, **run.env_args}
    template = importlib.resources.files("worldwright.runs.reports").joinpath("report.html").read_text("utf-8")
    page = string.Template(template).substitute(
        title=_text(title),
        figures="".join(f"<div><b>{_text(value)}</b>{_text(name)}</div>" for name, value in figures.items()),
        curve=_image(curve, "png", "The learning curve") if curve else "",
        episode=_image(folder.gif.read_bytes(), "gif", "An episode") if evaluation and folder.gif.exists() else "",
        remark=_text(" ".join([*remarks, *map(str, run.edits)])),
        metrics="".join(
            f"<figure><figcaption>{_text(name)}</figcaption>{sparkline(rows, name)}</figure>"
            for name in names[:_MOST_METRICS]
        ),
        environment=_table(environment),
        settings=_table({"agent": run.agent, "seed": run.seed, **run.settings}),
        machine=_table(run.machine),
    )
    return page.encode()


def _text(value: Any) -> str:
    return html.escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)[:500])


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img class="{kind}" alt="{description}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _table(values: dict[str, Any]) -> str:
    rows = (f"<tr><th>{_text(name)}</th><td>{_text(value)}</td></tr>" for name, value in values.items())
    return f"<table>{''.join(rows)}</table>"
