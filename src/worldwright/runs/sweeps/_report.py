"""A sweep's ranking, by interquartile means with bootstrap intervals (Agarwal et al., 2021), and its page."""

import collections
import html
import importlib.resources
import json
import urllib.parse
from typing import Any

import numpy as np
from scipy import stats

from worldwright.core.files import write_file
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import write_versioned
from worldwright.runs.sweeps._file import Trial

OVERALL = "All environments, with each one's returns scaled from 0 (its worst trial) to 1 (its best)"
_RESAMPLES = 2000
_RANKS_PRINTED = 5
_STYLE = """
  table { border-collapse: collapse; width: 100%; }
  td, th { padding: .3rem 1rem .3rem 0; border-bottom: 1px solid #e9e7e0; }
  .number { white-space: nowrap; font-variant-numeric: tabular-nums; }
  svg { width: 160px; height: 12px; fill: #3572b0; }
  pre { white-space: pre-wrap; font-size: 12px; }
"""
Result = dict[str, Any]  # as in result.json and sweep.json: "return" and "seconds", or "error" and perhaps "traceback"
Ranked = dict[str, Any]  # as in sweep.json: "agent", "settings", "iqm", "interval" and perhaps "returns"


def interquartile_mean(strata: list[list[float]]) -> tuple[float, list[float] | None]:
    """The mean of the middle half of all scores, and its 95% interval from resampling within each stratum."""
    middle = float(stats.trim_mean(np.concatenate(strata), 0.25))
    if max(map(len, strata)) < 2:
        return middle, None
    rng = np.random.default_rng(0)
    resampled = np.concatenate([rng.choice(sorted(scores), (_RESAMPLES, len(scores))) for scores in strata], axis=1)
    return middle, np.percentile(stats.trim_mean(resampled, 0.25, axis=1), [2.5, 97.5]).tolist()


def rankings(trials: list[Trial], results: list[Result]) -> dict[str, list[Ranked]]:
    """Rank the agents and settings on each environment. With several environments, an overall ranking comes first."""
    returns: dict[str, dict[str, dict[str, float]]] = {}  # by environment, by agent and settings, and by trial
    for trial, result in zip(trials, results, strict=True):
        if "return" in result:
            config = json.dumps([trial.agent, trial.settings])
            returns.setdefault(trial.label, {}).setdefault(config, {})[trial.name] = result["return"]

    def row(config: str, strata: list[list[float]], **more: Any) -> Ranked:
        (agent, settings), (middle, interval) = json.loads(config), interquartile_mean(strata)
        return {"agent": agent, "settings": settings, "iqm": middle, "interval": interval} | more

    tables, scaled = {}, collections.defaultdict(list)
    for label, configs in returns.items():
        scores = {config: list(by_trial.values()) for config, by_trial in configs.items()}
        low, high = min(map(min, scores.values())), max(map(max, scores.values()))
        tables[label] = [row(config, [scores[config]], returns=configs[config]) for config in configs]
        for config, own in scores.items():
            scaled[config].append([(score - low) / (high - low) if high > low else 1.0 for score in own])
    if len(returns) > 1:
        tables = {OVERALL: [row(c, strata) for c, strata in scaled.items() if len(strata) == len(returns)]} | tables
    return {title: sorted(rows, key=lambda row: -row["iqm"]) for title, rows in tables.items() if rows}


def write_sweep_report(folder: RunFolder, name: str, trials: list[Trial], results: list[Result]) -> str:
    """Write sweep.json and the page, and give the top of each ranking as text."""
    tables = rankings(trials, results)
    records = [{"name": trial.name} | trial._asdict() | result for trial, result in zip(trials, results, strict=True)]
    failed = [record for record in records if "error" in record]
    write_versioned(folder.path / "sweep.json", {"rankings": tables, "trials": records})

    finished = len(trials) - len(failed)
    parts = [f"<p>{finished} of {len(trials)} trials finished. A trial's score is its mean greedy return."]
    parts += [f"<h2>{html.escape(title)}</h2>{_table(rows)}" for title, rows in tables.items()]
    parts += ["<h2>Failed trials</h2>"] * bool(failed)
    for record in failed:
        summary = f"{record['label']}, {record['agent']}, {_settings(record)}, seed {record['seed']}: {record['error']}"
        trace = html.escape(record.get("traceback", ""))
        parts.append(f"<details><summary>{html.escape(summary)}</summary><pre>{trace}</pre></details>")
    template = importlib.resources.files("worldwright.runs.reports").joinpath("report.html").read_text("utf-8")
    head = template.partition("</style>")[0].replace("$title", title := html.escape(f"Sweep: {name}"))
    page = f"{head}{_STYLE}</style></head><body><h1>{title}</h1>{''.join(parts)}</body></html>"
    write_file(folder.report, page.encode())

    lines = []
    for title, rows in tables.items():
        shown = enumerate(rows[:_RANKS_PRINTED], 1)
        lines += [title, *(f"  {n}. {r['iqm']:,.4g} ({_interval(r)})  {r['agent']}, {_settings(r)}" for n, r in shown)]
    return "\n".join(lines + [f"{len(failed)} of {len(trials)} trials failed."] * bool(failed))


def _table(rows: list[Ranked]) -> str:
    spans = np.array([[*(row["interval"] or [row["iqm"]] * 2), row["iqm"]] for row in rows])
    positions = 5 + 150 * (spans - spans.min()) / (np.ptp(spans) or 1)
    titles = ["", "Agent", "Settings", "Interquartile mean", "95% interval", "", "By seed" * ("returns" in rows[0])]
    lines = ["".join(f"<th>{title}</th>" for title in titles)]
    for rank, (row, (left, right, middle)) in enumerate(zip(rows, positions, strict=True), 1):
        links = (
            f'<a href="trials/{urllib.parse.quote(name)}/report.html">{score:,.4g}</a>'
            for name, score in row.get("returns", {}).items()
        )
        lines.append(
            f"<td>{rank}</td><td>{row['agent']}</td><td>{html.escape(_settings(row))}</td>"
            f'<td class="number"><b>{row["iqm"]:,.4g}</b></td><td class="number">{_interval(row)}</td>'
            f'<td><svg><rect x="{left:.1f}" y="4" width="{right - left:.1f}" height="4" opacity="0.4"/>'
            f'<circle cx="{middle:.1f}" cy="6" r="4"/></svg></td><td>{", ".join(links)}</td>'
        )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _settings(row: Ranked) -> str:
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in row["settings"].items()) or "defaults"


def _interval(row: Ranked) -> str:
    return "{:,.4g} to {:,.4g}".format(*row["interval"]) if row["interval"] else "one seed"
