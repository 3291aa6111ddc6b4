import dataclasses
import itertools
import typing
from pathlib import Path
from typing import Annotated, Any

import tyro

from worldwright.agents.agent import agent_class
from worldwright.agents.settings import BY_TASK, plain_fields
from worldwright.cli._parsing import Compile, EnvArgs, env_arguments, parse
from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import read_toml
from worldwright.runs.config import resolve_run
from worldwright.runs.sweeps.seeds import planned_seeds, train_seeds
from worldwright.runs.train import run_training
from worldwright.sources.requirements import AGENTS


@dataclasses.dataclass
class Options:
    """Train a policy, and write a learning curve, a GIF and a report."""

    env: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="ENV")] = ""
    """An id, FILE.py, FILE.py:Class, package.module:Class or gym:ID."""
    agent: str | None = None
    """The algorithm; by default, one that suits the environment. Each of its settings is a flag too.
    For groups: hunter=ppo,hare=FILE.py:function. A function, a run, a saved policy or random is frozen."""
    steps: Annotated[float | None, tyro.conf.arg(metavar="N")] = None
    """Environment steps in all, such as 5e5. By default it trains while it improves, for five minutes at most."""
    minutes: Annotated[float | None, tyro.conf.arg(metavar="N")] = None
    """A budget in time, compiling included."""
    seed: int | None = None
    """The same seed, steps and settings repeat a run exactly."""
    seeds: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Train so many seeds together, from --seed upwards, and plot their spread."""
    out: str | None = None
    """The run's folder; by default a new one under ./runs."""
    resume: bool = False
    """Go on from the latest checkpoint in --out."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    config: Path | None = None
    """A TOML file of any of these flags and settings. Flags win over it."""
    init: str | None = None
    """A run or a saved policy to start from; or FILE.py:function or PAIRS.npz, to imitate first."""
    baseline: str | None = None
    """FILE.py:function, a run or a saved policy, to report the result beside."""
    eval_env: str | None = None
    """An environment to evaluate on during the run."""
    eval_env_args: EnvArgs = None
    """Keyword arguments for that, added to --env-args if it is the same environment, as it is by default."""
    eval_episodes: int | None = None
    """Episodes in each evaluation."""
    workers: int | None = None
    """Worker processes for a Python environment; by default they start if they pay."""
    compile: Compile = None
    """Whether to run a Python environment as machine code; by default, where that works and pays."""
    tensorboard: bool = False
    """Also log to TensorBoard."""
    no_check: bool = False
    """Skip the checker's cheap checks."""
    quiet: bool = False
    """Show no progress."""


def run(args: list[str]) -> int:
    options, flagged = _parsed(args)
    filed, settings = _read_config(options.config) if options.config else ({}, {})
    given = {name: value for name, value in vars(options).items() if value not in (None, "") and value is not False}
    if {"steps", "minutes"} & set(given):  # a budget on the command line replaces the file's whole
        filed = {name: value for name, value in filed.items() if name not in ("steps", "minutes")}
    chosen: dict[str, Any] = filed | given | ({} if options.compile is None else {"compile": options.compile})
    for name in ("env_args", "eval_env_args"):
        chosen[name] = filed.get(name, {}) | env_arguments(getattr(options, name), f"--{name.replace('_', '-')}")
    chosen |= {"progress": not chosen.pop("quiet", False), "check": not chosen.pop("no_check", False)}
    chosen.pop("config", None)
    seeds = chosen.pop("seeds", None)
    if seeds is not None or (chosen.get("resume") and "out" in chosen and planned_seeds(chosen["out"])):
        train_seeds(seeds=seeds, settings=settings | flagged, **chosen)
    else:
        run_training(resolve_run(settings=settings | flagged, **chosen))
    return 0


def _parsed(args: list[str]) -> tuple[Options, dict[str, Any]]:
    """The run's options, and the settings that `args` has a flag for. Whether they are the agent's is checked later."""
    flags = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    named = {flag.removeprefix("--").removeprefix("no-").replace("-", "_") for flag in flags}
    if {"-h", "--help"} & set(flags):
        words = [word for arg in args for word in arg.split("=")]
        name = next((word for flag, word in itertools.pairwise(words) if flag == "--agent"), "ppo")
        kind = _documented(name)
    else:  # any agent's settings are flags. Most commands use none, and need not import every agent
        name, fields = "settings", _all_settings() if named - {*vars(Options()), "check"} else {}
        kind = dataclasses.make_dataclass(name, list(fields.values()))
    both = dataclasses.make_dataclass(
        "Train", [("run", tyro.conf.FlagCreatePairsOff[Options]), (name.replace("-", "_"), kind)]
    )
    parsed = parse(both, "train", args, description=Options.__doc__, config=(tyro.conf.OmitArgPrefixes,))
    options, settings = vars(parsed).values()
    return options, {key: value for key, value in vars(settings).items() if key in named}


def _all_settings() -> dict[str, tuple[str, Any, Any]]:
    """Each setting of any agent, as its name, its type and a default."""
    hints = {cls: typing.get_type_hints(cls) for cls in map(agent_class, AGENTS)}
    return {f.name: _as_flag(f, types[f.name]) for cls, types in hints.items() for f in plain_fields(cls)}


def _as_flag(field: dataclasses.Field, kind: Any) -> tuple[str, Any, Any]:
    """Only flags that are given are read, so a switch that follows the task can have any default, and stay a switch."""
    if BY_TASK not in field.metadata:
        return field.name, kind, field.default
    return (field.name, bool, False) if kind is bool else (field.name, kind | None, None)


def _documented(name: str) -> type:
    """The named agent's class, for its help, without the fields that no flag can give."""
    cls = agent_class(name)
    code = [field.name for field in dataclasses.fields(cls) if field not in plain_fields(cls)]
    hidden: list[Any] = [(field, Annotated[Any, tyro.conf.Suppress], None) for field in code]
    kinds = typing.get_type_hints(cls)
    hidden += [_as_flag(field, kinds[field.name]) for field in plain_fields(cls) if BY_TASK in field.metadata]
    namespace = {
        "__doc__": f"The settings of {name}."
        + " Those without a value, and some switches, follow from the task." * cls().is_open  # type: ignore[call-arg]
    }
    return dataclasses.make_dataclass(name, hidden, bases=(cls,), namespace=namespace, frozen=True, kw_only=True)


def _read_config(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's options for the run, and its settings for the agent."""
    settings, options = read_toml(path), {}
    kinds: dict[str, Any] = typing.get_type_hints(Options) | {
        "env": str | None,
        "steps": int | float,
        "minutes": int | float,
    }
    kinds |= {"env_args": dict, "eval_env_args": dict, "agent": str | dict}
    for name in [name for name in settings if name in kinds and name != "config"]:
        options[name] = settings.pop(name)
        if not isinstance(options[name], kinds[name]):
            wanted = {dict: "a table", bool: "true or false", str | None: "text in quotes"}.get(
                str | None if name == "agent" else kinds[name], "a number"
            )
            raise UsageError(f"In {path}, {name} must be {wanted}, but is {options[name]!r}.")
    for key in settings:
        if key not in (known := _all_settings()):
            raise UsageError(
                f"{path} has the key {key!r}, which is no flag and no setting.{suggest(key, [*known, *kinds])}"
            )
    return options, settings
