"""The parts of a run's page."""

import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.drawing import pages
from worldwright.drawing.pages import Html, joined, number, tag
from worldwright.playing.compare import REWARD_TERM, difference_of
from worldwright.playing.evaluate import Evaluation, interval_text
from worldwright.runs.reports import diagnosis
from worldwright.runs.reports.charts import Rows, histogram, sparkline
from worldwright.runs.reports.outcome import Outcome
from worldwright.runs.store.folder import Description

_MOST_METRICS, _MOST_COMPONENTS, _MOST_INFOS, _WORST_SHOWN = 60, 12, 40, 3


class Commands:
    """What to type next: commands, or Python where the run's environment cannot be built from its folder."""

    def __init__(self, path: Path, run: Description, outcome: Outcome, steps: int) -> None:
        self._path, self._steps, self._sampled = path, steps, outcome.sampled is not None
        functions = {g: x["function"] for g, x in run.settings.get("groups", {}).items() if "function" in x}
        lost = [group for group, name in functions.items() if name != "random" and ":" not in name]
        whole = not run.own_network and not lost
        self._trains = run.env is not None and whole and (not run.eval_env or bool(run.eval_env.target))
        self._plays = bool(run.eval_env.target if run.eval_env else run.env) and whole
        self._flags = ["--eval-env"] * bool(run.eval_env)
        self._policy = f"ww.load({str(path)!r}{', like=network' * run.own_network})"
        if lost:
            self._policy = f"{{**{self._policy}, {', '.join(f'{group!r}: {functions[group]}' for group in lost)}}}"

    def evaluate(self) -> str:
        return self._command("eval", *self._flags) if self._plays else f"ww.evaluate(env, {self._policy})"

    def watch(self) -> str:
        if self._plays:
            return self._command("play", *self._flags, *["--sample"] * self._sampled)
        return f"ww.rollout(env, {self._policy}{', sample=True' * self._sampled}).show()"

    def replay(self, seed: int, row: int | None) -> str:
        if self._plays:
            return self._command("play", *self._flags, "--seed", str(seed))
        return f"ww.rollout({'env' if row is None else f'envs[{row}]'}, {self._policy}, seed={seed}).show()"

    def go_on(self) -> str:
        if self._trains:
            return shlex.join(
                ["worldwright", "train", "--out", str(self._path), "--resume", "--steps", str(2 * self._steps)]
            )
        return f"ww.train(env, ..., out={str(self._path)!r}, resume=True, steps={2 * self._steps})"

    def _command(self, name: str, *flags: str) -> str:
        return shlex.join(["worldwright", name, str(self._path), *flags])


def standings(outcome: Outcome) -> Html | None:
    """The policy beside its rivals."""
    if (result := outcome.greedy) is None:
        return None
    results = {"This policy": result, **({"Sampling": outcome.sampled} if outcome.sampled else {})}
    results |= {name.removeprefix("the ").capitalize(): rival for name, rival in outcome.rivals.items()}
    bars = pages.spans([(one.interval[0], one.mean_return, one.interval[1]) for one in results.values()])
    rows = [
        [
            name,
            number(one.mean_return),
            interval_text(*one.interval),
            "" if one is result else str(difference_of(result, one)),
            bar,
        ]
        for (name, one), bar in zip(results.items(), bars, strict=True)
    ]
    return joined(
        pages.table(["", "Mean return", "95% interval", "This policy's lead", ""], rows),
        tag(
            "p.small",
            "An interval says where the mean of endless episodes is likely to lie; it does not cover other training "
            f"seeds. Single episodes vary by ± {number(result.std_return)}, their standard deviation. All played from "
            "the same seeds, and a lead is taken episode by episode.",
        ),
    )


def next_steps(commands: Commands) -> Html:
    shown = {"Evaluate": commands.evaluate(), "Watch": commands.watch(), "Continue": commands.go_on()}
    return pages.facts({name: tag("code", command) for name, command in shown.items()})


def reward_terms(result: Evaluation) -> Html | None:
    """Each reward term of `info` summed over the episode, and the other numbers in it."""
    terms = {name: total for name, total in result.info_sums.items() if REWARD_TERM.search(name)}
    scale = max(map(abs, terms.values()), default=0.0)
    rows = [[name, number(total, scale)] for name, total in terms.items()]
    others = [
        [name, number(last), number(result.info_sums[name]) if name in result.info_sums else ""]
        for name, last in result.info.items()
        if name not in terms
    ]
    return joined(
        _section(
            "Reward terms",
            pages.table(["In info", "Sum over an episode"], [*rows, ["The return", number(result.mean_return, scale)]]),
        )
        if rows
        else None,
        _section("Other info", pages.table(["Name", "At the end", "Sum"], others[:_MOST_INFOS])) if others else None,
    )


def endings(result: Evaluation) -> Html:
    cut = result._ended
    kinds = {"Terminated": result.terminated, "Truncated": cut & ~result.terminated, "Cut off by us": ~cut}
    rows = [
        [
            f"{name}: {chosen.sum()} of {len(chosen)}",
            number(result.returns[chosen].mean()),
            f"{result.lengths[chosen].mean():,.1f}",
        ]
        for name, chosen in kinds.items()
        if chosen.any()
    ]
    return _section("How episodes end", pages.table(["Episodes", "Mean return", "Mean length"], rows))


def actions(outcome: Outcome) -> Html | None:
    if not (parts := diagnosis.components(outcome)):
        return None
    figures = (
        tag(
            "figure",
            tag(
                "figcaption",
                part.name,
                f": {part.at_bounds:.0%} at a bound" * (not part.discrete and part.at_bounds > 0),
            ),
            histogram(part.values, part.low, part.high, part.discrete, part.name),
        )
        for part in parts[:_MOST_COMPONENTS]
    )
    more = tag("p.small", f"The first {_MOST_COMPONENTS} of {len(parts)}.") if len(parts) > _MOST_COMPONENTS else None
    return joined(tag("h2", "Actions"), tag("div.grid", figures), more)


def worst_episodes(result: Evaluation, commands: Commands) -> Html:
    rows = []
    for i in np.argsort(result.returns, kind="stable")[:_WORST_SHOWN].tolist():
        replay = commands.replay(int(result.seeds[i]), i % result._tasks if result._tasks > 1 else None)
        rows.append([number(result.returns[i]), f"{result.lengths[i]:,}", tag("code", replay)])
    return joined(tag("h2", "The worst episodes"), pages.table(["Return", "Steps", "Replay"], rows, cards=True))


def metrics(rows: Rows) -> Html:
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in ("steps", "seconds")]
    figures = (tag("figure", tag("figcaption", name), sparkline(rows, name)) for name in names[:_MOST_METRICS])
    return joined(tag("h2", "Metrics, by environment steps"), tag("div.grid", figures))


def configuration(run: Description, rows: Rows) -> Html:
    last = rows[-1] if rows else {"steps": 0, "seconds": 0}
    environment = {"name": run.name, "source": run.env and Path(run.env).name, **run.env_args}
    if run.eval_env:
        environment["evaluated on"] = (
            f"{Path(run.eval_env.target or 'another').name} {_text(run.eval_env.arguments or '')}"
        )
    training = {
        "agent": run.agent,
        "seed": run.seed,
        "steps": f"{last['steps']:,}",
        "seconds": f"{last['seconds']:,.1f}",
    }
    training |= {name: Path(value).name for name, value in (("init", run.init), ("baseline", run.baseline)) if value}
    groups = {group: _member(stored) for group, stored in run.settings.get("groups", {}).items()}
    settings = {name: value for name, value in run.settings.items() if name != "groups" and value is not None}
    tables = {"Environment": environment, "Training": training | settings, **groups, "Machine": run.machine}
    shown = (_section(title, pages.facts({k: _text(x) for k, x in values.items()})) for title, values in tables.items())
    return tag("div.grid.wide", shown)


def _member(stored: dict[str, Any]) -> dict[str, Any]:
    if "agent" in stored:
        return {"agent": stored["agent"], **stored["settings"]}
    return {
        "frozen": Path(stored["function"]).name if "function" in stored else f"a {stored['policy']['agent']} policy"
    }


def _section(title: str, content: Html) -> Html:
    return tag("section", tag("h2", title), content)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)[:500]
