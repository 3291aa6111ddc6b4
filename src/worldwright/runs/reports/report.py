"""What a finished run shows: a GIF of an episode, and one self-contained page."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from worldwright.core.files import PARTIAL, write_file
from worldwright.drawing import pages
from worldwright.drawing.pages import Html, joined, tag
from worldwright.playing.film import film
from worldwright.runs.reports import diagnosis, sections
from worldwright.runs.reports.charts import Rows, learning_curve, matches, of_group
from worldwright.runs.reports.outcome import Outcome
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import write_versioned, writing_to
from worldwright.sources.source import Source

LONGEST_SHOWN_EPISODE = 2000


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
        rows, notes = folder.metrics(), (tag("p.alert", str(edit)) for edit in run.edits)
        top = (tag("p.lead", "This run is unfinished."), tag("p.alert", state), notes)
        write_file(
            folder.report, pages.page(_title(run), top, sections.metrics(rows), sections.configuration(run, rows))
        )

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


def write_report(
    folder: RunFolder, run: Description, rows: Rows, outcome: Outcome, remarks: list[str], trial_folder: Path | None
) -> tuple[Html, list[str]]:
    """Write the result, the learning curve and the page. Give the page's verdict, and the run's last lines."""
    levels = {name: rival.mean_return for name, rival in outcome.rivals.items()}
    if levels and outcome.greedy:  # the curves are of other episodes, whose luck may be better or worse
        levels = {"the result": outcome.greedy.mean_return} | levels
    parts = {f"{group}: ": (of_group(rows, group), own) for group, own in outcome.groups.items()} or {
        "": (rows, outcome)
    }
    faults = [name + fault for name, part in parts.items() for fault in diagnosis.faults(*part)]
    curve = learning_curve(rows, _title(run), levels)
    commands = sections.Commands(
        trial_folder or folder.path.absolute(), run, outcome, int(rows[-1]["steps"]) if rows else 0
    )
    gif = pages.image(folder.gif.read_bytes(), "gif", "An episode") if outcome.greedy and folder.gif.exists() else None
    ends = {
        name: diagnosis.conclusion(seen, own, (matches(seen) or ["return"])[0]) for name, (seen, own) in parts.items()
    }
    verdict = joined(
        (tag("p.lead", name, own.headline(), " ", ends[name]) for name, (_, own) in parts.items()),
        (tag("p.alert", text) for text in (*remarks, *map(str, run.edits), *faults) if text),
        (joined(name and tag("h2", name[:-2]), sections.standings(own)) for name, (_, own) in parts.items()),
        tag("div.row", pages.image(curve, "png", "The learning curve"), gif),
        sections.next_steps(commands),
    )
    why: list[Any] = []
    if result := outcome.greedy:
        why += [
            tag("div.grid.wide", sections.reward_terms(result), sections.endings(result)),
            sections.actions(outcome),
        ]
        why += [] if outcome.game else [sections.worst_episodes(result, commands)]
    back = trial_folder and tag(
        "p", "A trial of ", tag("a", "this sweep", href="../../report.html"), ". Its score is its mean return."
    )
    page = pages.page(_title(run), back, verdict, why, sections.metrics(rows), sections.configuration(run, rows))
    with writing_to(folder.path):
        write_versioned(folder.evaluation, outcome.to_dict() | {"faults": faults})
        write_file(folder.curve, curve)
        write_file(folder.report, page)
    return verdict, [*faults, *(name + text for name, text in ends.items()), f"To go on: {commands.go_on()}"]


def _title(run: Description) -> str:
    return f"{run.name}, {run.agent}"
