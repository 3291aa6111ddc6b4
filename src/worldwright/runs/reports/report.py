"""What a finished run shows: a GIF of an episode, and one self-contained page."""

import base64
import contextlib
import html
import importlib.resources
import json
import string
import warnings
from pathlib import Path
from typing import Any

import gymnasium

from worldwright.batching.batch import factory_of, one_of
from worldwright.core.env import Env
from worldwright.core.files import PARTIAL, write_file
from worldwright.playing.evaluate import Evaluation
from worldwright.playing.rollout import Episode, rollout
from worldwright.runs.reports.charts import Rows, learning_curve, matches, sparkline
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import writing_to

LONGEST_SHOWN_EPISODE = 2000
_MOST_METRICS = 60


def film(env: Any, policy: Any, seed: int, sample: bool = False) -> tuple[Episode, str]:
    """One episode that can be drawn, and a remark if the environment's own pictures were not to be had."""
    source = env[0] if isinstance(env, list | tuple) else env
    built = one_of(source) if isinstance(source, Env) else factory_of(source)()
    options: dict[str, Any] = {"sample": sample, "max_steps": LONGEST_SHOWN_EPISODE, "jit": True}
    if not isinstance(built, gymnasium.Env):
        return rollout(built, policy, seed, **options), ""
    with contextlib.closing(built):
        if "rgb_array" not in built.metadata.get("render_modes", ()):
            return rollout(built, policy, seed, **options), ""
        try:
            # An environment made by gymnasium.make may read its render mode only when it is built.
            with warnings.catch_warnings(action="ignore"), contextlib.closing(_with_pictures(built)) as shown:
                return rollout(shown, policy, seed, **options), ""
        except Exception as error:  # most often a missing drawing library
            built.unwrapped.render_mode = None
            return rollout(built, policy, seed, **options), f"The GIF plots numbers, since rendering failed: {error}"


def _with_pictures(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    if env.spec is not None and env.spec.entry_point and not env.spec.additional_wrappers:
        return gymnasium.make(env.spec, render_mode="rgb_array")
    env.unwrapped.render_mode = "rgb_array"
    return env


def write_episode(folder: RunFolder, env: Any, policy: Any, seed: int) -> str:
    """Write the run's GIF. A fault in drawing must not cost the report, so it comes back as a remark."""
    partial = folder.gif.with_name(folder.gif.name + PARTIAL)
    try:
        episode, remark = film(env, policy, seed)
        episode.save_gif(partial)
        partial.replace(folder.gif)
    except Exception as error:
        partial.unlink(missing_ok=True)
        remark = f"No GIF could be made: {type(error).__name__}: {error}"
        warnings.warn(remark, stacklevel=3)
    return remark


def write_report(folder: RunFolder, run: Description, rows: Rows, evaluation: Evaluation | None, remark: str) -> None:
    """Write the learning curve and the page."""
    title = f"{run.name}, {run.agent}"
    curve = learning_curve(rows, title)
    last = rows[-1] if rows else {"steps": 0, "seconds": 0}
    figures = {"steps": f"{last['steps']:,}", "seconds of training": f"{last['seconds']:,.1f}"}
    if evaluation:
        spread = f"{evaluation.mean_return:,.2f} ± {evaluation.std_return:,.2f}"
        episodes = "games against random play" if matches(rows) else "greedy episodes"
        figures = {f"return over {len(evaluation.returns)} {episodes}": spread} | figures
        figures |= {"mean episode length": f"{evaluation.mean_length:,.1f}"}
        figures |= {f"final {name}": f"{value:.4g}" for name, value in evaluation.info.items()}
        if evaluation.unfinished:
            remark += f" {evaluation.unfinished} of the episodes never ended, and were cut off."
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in ("steps", "seconds")]
    environment = {"name": run.name, "source": run.env and Path(run.env).name, **run.env_args}
    template = importlib.resources.files("worldwright.runs.reports").joinpath("report.html").read_text("utf-8")
    page = string.Template(template).substitute(
        title=_text(title),
        figures="".join(f"<div><b>{_text(value)}</b>{_text(name)}</div>" for name, value in figures.items()),
        curve=_image(curve, "png", "The learning curve"),
        episode=_image(folder.gif.read_bytes(), "gif", "An episode") if evaluation and folder.gif.exists() else "",
        remark=_text(remark),
        metrics="".join(
            f"<figure><figcaption>{_text(name)}</figcaption>{sparkline(rows, name)}</figure>"
            for name in names[:_MOST_METRICS]
        ),
        environment=_table(environment),
        settings=_table({"agent": run.agent, "seed": run.seed, **run.settings}),
        machine=_table(run.machine),
    )
    with writing_to(folder.path):
        write_file(folder.curve, curve)
        write_file(folder.report, page.encode())


def _text(value: Any) -> str:
    return html.escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)[:500])


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img class="{kind}" alt="{description}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _table(values: dict[str, Any]) -> str:
    rows = (f"<tr><th>{_text(name)}</th><td>{_text(value)}</td></tr>" for name, value in values.items())
    return f"<table>{''.join(rows)}</table>"
