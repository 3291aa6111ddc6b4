import argparse
import dataclasses
import sys
import typing
from pathlib import Path
from typing import Annotated, Any

import tyro

from worldwright.agents.agent import agent_class, make_agent
from worldwright.agents.settings import plain_fields
from worldwright.cli._parsing import EnvArgs, env_arguments, parse
from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import read_toml
from worldwright.runs.choice import described
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.sweeps.seeds import seed_folders, train_seeds
from worldwright.runs.train import DEFAULT_AGENT, train


@dataclasses.dataclass
class Options:
    """Train a policy, and write a learning curve, a GIF and a report."""

    env: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="ENV")] = ""
    """An id, FILE.py, FILE.py:Class, package.module:Class or gym:ID."""
    agent: str | None = None
    """The algorithm; by default, one that suits the environment. Each of its settings is a flag too."""
    steps: Annotated[float | None, tyro.conf.arg(metavar="N")] = None
    """Environment steps in all, such as 500000 or 5e5."""
    seed: int | None = None
    """The same seed repeats a run exactly."""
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
    """A run whose policy to start from."""
    eval_env: str | None = None
    """An environment to evaluate on during the run."""
    eval_episodes: int | None = None
    """Episodes in each evaluation."""
    workers: int | None = None
    """Worker processes for a Python environment; by default they start if they pay."""
    tensorboard: bool = False
    """Also log to TensorBoard."""
    no_check: bool = False
    """Skip the checker's cheap checks."""
    quiet: bool = False
    """Show no progress."""


def run(args: list[str]) -> int:
    # Which flags exist depends on the agent, and three flags can say which agent it is.
    early = argparse.ArgumentParser("worldwright train", add_help=False, allow_abbrev=False)
    for flag in ("--agent", "--config", "--out"):
        early.add_argument(flag)
    early.add_argument("--resume", action="store_true")
    first = _given(early.parse_known_args(args)[0])
    filed, settings = _read_config(Path(first["config"])) if "config" in first else ({}, {})
    chosen = filed | first
    folder = RunFolder(chosen["out"]) if chosen.get("resume") and "out" in chosen else None
    if folder and (begun := seed_folders(folder.path)):  # the first seed speaks for those that have not begun
        folder = begun[min(begun)]
        chosen = {
            "seed": min(begun),
            "seeds": max(begun) - min(begun) + 1,
            "steps": folder.description().steps,
        } | chosen
    if folder and folder.holds_run():
        before = folder.description()
        chosen = {"env": before.env, "agent": before.agent} | chosen
        chosen["env_args"] = before.env_args | chosen.get("env_args", {})
        settings = (before.settings if chosen["agent"] == before.agent else {}) | settings
    name, reason = (chosen["agent"], "") if "agent" in chosen else _agent_for_settings(args, chosen, settings)

    options, flagged, _ = _parse_with_settings(args, name, settings, first.get("config"))
    chosen |= _given(options) | {"env_args": chosen.get("env_args", {}) | env_arguments(options.env_args)}
    if settings := settings | flagged:
        chosen["agent"] = make_agent(name, settings)
    chosen.pop("config", None)
    if not (env := chosen.pop("env", None)):
        raise UsageError("Say what to train on, as in `worldwright train CartPole-v1` or `worldwright train env.py`.")
    progress, check = not chosen.pop("quiet", False), not chosen.pop("no_check", False)
    if reason and progress:
        print(reason, file=sys.stderr)
    (train_seeds if "seeds" in chosen else train)(env, progress=progress, check=check, **chosen)
    return 0


def _agent_for_settings(args: list[str], chosen: dict[str, Any], settings: dict[str, Any]) -> tuple[str, str]:
    """The agent that training would choose, and why. With no settings to check, that is left to training."""
    options, flagged, unknown = _parse_with_settings(args, DEFAULT_AGENT, {}, None, strict=False)
    if not ((settings or flagged or unknown) and (env := options.env or chosen.get("env"))):
        return DEFAULT_AGENT, ""
    if init := options.init or chosen.get("init"):
        return RunFolder(init).description().agent, ""
    return described(env, chosen.get("env_args", {}) | env_arguments(options.env_args))[1:]


def _given(options: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value not in (None, "") and value is not False}


def _read_config(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's options for the run, and its settings for the agent."""
    settings, options = read_toml(path), {}
    kinds: dict[str, Any] = typing.get_type_hints(Options) | {"env": str | None, "env_args": dict, "steps": int | float}
    for name in [name for name in settings if name in kinds and name != "config"]:
        options[name] = settings.pop(name)
        if not isinstance(options[name], kinds[name]):
            wanted = {dict: "a table", bool: "true or false", str | None: "text in quotes"}.get(kinds[name], "a number")
            raise UsageError(f"In {path}, {name} must be {wanted}, but is {options[name]!r}.")
    return options, settings


def _parse_with_settings(
    args: list[str], name: str, settings: dict[str, Any], config: str | None, strict: bool = True
) -> tuple[Options, dict[str, Any], list[str]]:
    """The run's options, the agent's settings that have a flag in `args`, and unless `strict`, unknown arguments."""
    cls = agent_class(name)
    plain = [field.name for field in plain_fields(cls)]
    for key in settings:
        if key not in plain:
            near = suggest(key, [*plain, *vars(Options())])
            raise UsageError(f"{config} has the key {key!r}, which is no flag and no setting of {name}.{near}")
    hidden = [
        (f.name, Annotated[Any, tyro.conf.Suppress], None) for f in dataclasses.fields(cls) if f.name not in plain
    ]
    unchecked = {"__post_init__": lambda self: None, "__doc__": f"The settings of {name}."}  # make_agent checks them
    flags = dataclasses.make_dataclass(name, hidden, bases=(cls,), namespace=unchecked, frozen=True, kw_only=True)
    both = dataclasses.make_dataclass(
        "Train", [("run", tyro.conf.FlagCreatePairsOff[Options]), (name.replace("-", "_"), flags)]
    )
    default = both(Options(), flags(**make_agent(name, settings).settings()))
    shown = {"default": default, "description": Options.__doc__, "config": (tyro.conf.OmitArgPrefixes,)}
    parsed = parse(both, "train", args, return_unknown_args=not strict, **shown)
    parsed, unknown = (parsed, []) if strict else parsed
    options, agent = vars(parsed).values()
    named = {arg.partition("=")[0].removeprefix("--").removeprefix("no-").replace("-", "_") for arg in args}
    return options, {key: value for key, value in agent.settings().items() if key in named}, unknown
