import contextlib
import dataclasses
import typing
from pathlib import Path
from typing import Annotated, Any

import tyro

from worldwright.agents._agent import agent_class, make_agent
from worldwright.agents._settings import code, plain_fields
from worldwright.cli._parsing import EnvArgs, env_arguments, parse
from worldwright.core._errors import UsageError, suggest
from worldwright.runs._folder import RunFolder
from worldwright.runs._options import read_toml
from worldwright.runs._train import DEFAULT_AGENT, train


@dataclasses.dataclass
class Options:
    """Train a policy, and write a learning curve, a GIF and a report."""

    env: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="ENV")] = None
    """An id, FILE.py, FILE.py:Class, package.module:Class or gym:ID."""
    agent: str | None = None
    """The algorithm. Each of its settings is a flag too."""
    steps: Annotated[float | None, tyro.conf.arg(metavar="N")] = None
    """Environment steps in all, such as 500000 or 5e5."""
    seed: int | None = None
    """The same seed repeats a run exactly."""
    out: str | None = None
    """The run's folder; by default a new one under ./runs."""
    resume: bool = False
    """Go on from the latest checkpoint in --out."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    config: Path | None = None
    """A TOML file of any of these flags and settings. Flags win over it."""
    init: str | None = None
    """A run whose policy to start from."""
    eval_env: str | None = None
    """An environment to evaluate on during the run."""
    eval_episodes: int | None = None
    """Episodes in each evaluation."""
    workers: int | None = None
    """Worker processes for a Python environment; by default they start if they pay."""
    tensorboard: bool = False
    """Also log to TensorBoard."""
    quiet: bool = False
    """Show no progress."""


def run(args: list[str]) -> int:
    wants_help = bool({"-h", "--help"} & set(args))
    options, flags = parse(Options, "train", [a for a in args if a not in ("-h", "--help")], return_unknown_args=True)
    given = {name: value for name, value in vars(options).items() if value is not None and value is not False}
    filed, settings = _read_config(given.pop("config")) if options.config else ({}, {})
    chosen = filed | given | {"env_args": filed.get("env_args", {}) | env_arguments(options.env_args)}

    if chosen.get("resume") and "out" in chosen and (folder := RunFolder(chosen["out"])).holds_run():
        before = folder.description()
        chosen = {"env": before.env, "agent": before.agent} | chosen
        chosen["env_args"] = before.env_args | chosen["env_args"]
        settings = (before.settings if chosen["agent"] == before.agent else {}) | settings
    name = chosen.pop("agent", None)
    if wants_help:
        with contextlib.suppress(SystemExit):
            parse(Options, "train", ["--help"])
        flags = ["--help"]
    agent = _with_flags(name or DEFAULT_AGENT, settings, flags, options.config) if settings or flags else name
    if not (env := chosen.pop("env", None)):
        raise UsageError(
            "Say what to train on, as in `worldwright train CartPole-v1` or `worldwright train my_env.py`."
        )
    train(env, agent, progress=not chosen.pop("quiet", False), **chosen)
    return 0


def _read_config(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's options for the run, and its settings for the agent."""
    settings, options = read_toml(path), {}
    kinds: dict[str, Any] = typing.get_type_hints(Options) | {"env_args": dict, "steps": int | float}
    for name in [name for name in settings if name in kinds and name != "config"]:
        options[name] = settings.pop(name)
        if not isinstance(options[name], kinds[name]):
            wanted = {dict: "a table", bool: "true or false", str | None: "text in quotes"}.get(kinds[name], "a number")
            raise UsageError(f"In {path}, {name} must be {wanted}, but is {options[name]!r}.")
    return options, settings


def _with_flags(name: str, settings: dict[str, Any], flags: list[str], config: Path | None) -> Any:
    cls = agent_class(name)
    plain = [field.name for field in plain_fields(cls)]
    for key in settings:
        if key not in plain:
            near = suggest(key, [*plain, *vars(Options())])
            raise UsageError(f"{config} has the key {key!r}, which is no flag and no setting of {name}.{near}")
    agent = make_agent(name, settings)
    # The user's own objects cannot be flags.
    hidden = [
        (f.name, Annotated[Any, tyro.conf.Suppress], code()) for f in dataclasses.fields(cls) if f.name not in plain
    ]
    flagged = dataclasses.make_dataclass(cls.__name__, hidden, bases=(cls,), frozen=True, kw_only=True)
    summary = f"The settings of {name}."
    parsed = parse(flagged, "train ENV", flags, default=flagged(**agent.settings()), description=summary, config=())
    return make_agent(name, parsed.settings())
