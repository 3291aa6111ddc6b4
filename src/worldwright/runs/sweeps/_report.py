"""A sweep's ranking, by interquartile means with bootstrap intervals (Agarwal et al., 2021), and its page."""

import collections
import json
import urllib.parse
from typing import Any

import numpy as np
from scipy import stats

from worldwright.core.files import write_file
from worldwright.drawing import pages
from worldwright.drawing.pages import Html, number, tag
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import write_versioned
from worldwright.runs.sweeps._file import Trial, agent_label

OVERALL = "All environments, with each one's returns scaled from 0 (its worst trial) to 1 (its best)"
_METHOD = "A trial's score is the mean greedy return of its best policy, and links to its page."
_BY_GROUP = " It is the mean over the groups that learn; where those compete, each is measured against random rivals."
_RESAMPLES = 2000
_RANKS_PRINTED = 5
Result = dict[str, Any]  # as in result.json and sweep.json: "return", "seconds" and any "groups"; or "error"
Ranked = dict[str, Any]  # as in sweep.json: "agent", "settings", "iqm", "interval", "separated" and perhaps "returns"


def interquartile_mean(strata: list[list[float]]) -> tuple[float, list[float] | None]:
    """The mean of the middle half of all scores, and its 95% interval from resampling within each stratum."""
    middle = float(stats.trim_mean(np.concatenate(strata), 0.25))
    if max(map(len, strata)) < 2:
        return middle, None
    rng = np.random.default_rng(0)
    resampled = np.concatenate([rng.choice(sorted(scores), (_RESAMPLES, len(scores))) for scores in strata], axis=1)
    return middle, np.percentile(stats.trim_mean(resampled, 0.25, axis=1), [2.5, 97.5]).tolist()


def separated(best: list[list[float]], other: list[list[float]]) -> bool:
    """Whether the seeds show at the 95% level that `best` scores more on average, by Welch's test over strata.

    Bootstrap intervals from a few seeds are too narrow to decide that.
    """
    if min(map(len, best + other)) < 2:
        return False
    gap = sum(np.mean(one) - np.mean(another) for one, another in zip(best, other, strict=True))
    variances = np.array([np.var(scores, ddof=1) / len(scores) for scores in best + other])
    if not variances.any():
        return bool(gap > 0)
    freedom = variances.sum() ** 2 / (variances**2 / [len(scores) - 1 for scores in best + other]).sum()
    return bool(gap > stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))


def rankings(trials: list[Trial], results: list[Result]) -> dict[str, list[Ranked]]:
    """Rank the agents and settings on each environment. With several environments, an overall ranking comes first."""
    returns: dict[str, dict[str, dict[str, float]]] = {}  # by environment, by agent and settings, and by trial
    by_group: dict[str, dict[str, dict[str, float]]] = {}  # the same for each of several groups that learn
    for trial, result in zip(trials, results, strict=True):
        if "return" in result:
            config = json.dumps([agent_label(trial.agent), trial.settings])
            returns.setdefault(trial.label, {}).setdefault(config, {})[trial.name] = result["return"]
            for group, score in result.get("groups", {}).items() if len(result.get("groups", {})) > 1 else ():
                by_group.setdefault(f"{trial.label}, the group {group}", {}).setdefault(config, {})[trial.name] = score

    def row(config: str, strata: list[list[float]], **more: Any) -> Ranked:
        (agent, settings), (middle, interval) = json.loads(config), interquartile_mean(strata)
        return {"agent": agent, "settings": settings, "iqm": middle, "interval": interval, "strata": strata} | more

    def ranked(rows: list[Ranked]) -> list[Ranked]:
        rows = sorted(rows, key=lambda row: -row["iqm"])
        strata = [row.pop("strata") for row in rows]
        return [row | {"separated": separated(strata[0], own)} for row, own in zip(rows, strata, strict=True)]

    tables, scaled = {}, collections.defaultdict(list)
    for label, configs in returns.items():
        scores = {config: list(by_trial.values()) for config, by_trial in configs.items()}
        low, high = min(map(min, scores.values())), max(map(max, scores.values()))
        tables[label] = [row(config, [scores[config]], returns=configs[config]) for config in configs]
        for config, own in scores.items():
            scaled[config].append([(score - low) / (high - low) if high > low else 1.0 for score in own])
    for label, configs in by_group.items():
        tables[label] = [row(config, [list(own.values())], returns=own) for config, own in configs.items()]
    if len(returns) > 1:
        tables = {OVERALL: [row(c, strata) for c, strata in scaled.items() if len(strata) == len(returns)]} | tables
    return {title: ranked(rows) for title, rows in tables.items() if rows}


def write_sweep_report(folder: RunFolder, name: str, trials: list[Trial], results: list[Result]) -> str:
    """Write sweep.json and the page, and give the top of each ranking as text."""
    tables = rankings(trials, results)
    records = [{"name": trial.name} | trial._asdict() | result for trial, result in zip(trials, results, strict=True)]
    failed = [record for record in records if "error" in record]
    write_versioned(folder.path / "sweep.json", {"rankings": tables, "trials": records})

    method = _METHOD + _BY_GROUP * any("groups" in result for result in results)
    parts = [tag("p", f"{len(trials) - len(failed)} of {len(trials)} trials finished. ", method)]
    for title, rows in tables.items():
        own = [trial for trial in trials if trial.label == title]
        parts += [tag("h2", title), tag("p.lead", _verdict(rows)), _table(rows), *map(_arguments, own[:1])]
    parts += [tag("h2", "Failed trials")] * bool(failed)
    for record in failed:
        who = f"{record['label']}, {agent_label(record['agent'])}, {_settings(record)}"
        summary = f"{who}, seed {record['seed']}: {record['error']}"
        parts.append(tag("details", tag("summary", summary), tag("pre", record.get("traceback", ""))))
    write_file(folder.report, pages.page(f"Sweep: {name}", parts))

    lines = []
    for title, rows in tables.items():
        shown = enumerate(rows[:_RANKS_PRINTED], 1)
        lines += [title, *(f"  {n}. {r['iqm']:,.4g} ({_interval(r)})  {r['agent']}, {_settings(r)}" for n, r in shown)]
        lines += [f"  {_verdict(rows)}"] * (len(rows) > 1)
    return "\n".join(lines + [f"{len(failed)} of {len(trials)} trials failed."] * bool(failed))


def _verdict(rows: list[Ranked]) -> str:
    close = [str(rank) for rank, row in enumerate(rows, 1) if rank > 1 and not row["separated"]]
    if close:
        others = f"number {', '.join(close)}" if len(close) <= _RANKS_PRINTED else f"{len(close)} of the others"
        return f"These seeds cannot separate the first from {others}. Add seeds to tell them apart."
    return "The first is clearly better than the others." if len(rows) > 1 else ""


def _arguments(trial: Trial) -> Html:
    shown: dict[str, Any] = {"Environment": trial.env, "Arguments": trial.env_args, "Evaluated on": trial.eval_env}
    shown |= {"With the arguments": trial.eval_env_args, "Episodes for a score": trial.eval_episodes}
    shown |= {"Steps of a trial": f"{trial.steps:,}" if trial.steps else "each agent's default"}
    return pages.facts(
        {k: json.dumps(x, ensure_ascii=False) if isinstance(x, dict) else x for k, x in shown.items() if x}
    )


def _table(rows: list[Ranked]) -> Html:
    ends = [row["interval"] or [row["iqm"]] * 2 for row in rows]
    bars = pages.spans([(low, row["iqm"], high) for row, (low, high) in zip(rows, ends, strict=True)])
    by_seed = "returns" in rows[0]
    lines = []
    for rank, (row, bar) in enumerate(zip(rows, bars, strict=True), 1):
        links = (
            [tag("a", number(score), href=f"trials/{urllib.parse.quote(name)}/report.html"), " "]
            for name, score in row.get("returns", {}).items()
        )
        beside = "" if rank == 1 else "worse" if row["separated"] else "not separated"
        name = f"{rank}. {row['agent']}, {_settings(row)}"
        lines.append([name, tag("b", number(row["iqm"])), _interval(row), bar, beside, *[links] * by_seed])
    return pages.table(
        ["", "Interquartile mean", "95% interval", "", "Beside the first", *["By seed"] * by_seed], lines
    )


def _settings(row: Ranked) -> str:
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in row["settings"].items()) or "defaults"


def _interval(row: Ranked) -> str:
    return "{:,.4g} to {:,.4g}".format(*row["interval"]) if row["interval"] else "one seed"
