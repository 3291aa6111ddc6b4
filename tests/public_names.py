"""The public interface, as data and as the API reference. Run this file after adding a name, to record it in both."""

import collections
import dataclasses
import enum
import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import worldwright as ww
from worldwright.agents.agent import Agent
from worldwright.checker.report import KINDS
from worldwright.cli._main import _COMMANDS
from worldwright.envs import physics2d, soft
from worldwright.playing.actors import Actor
from worldwright.sources.requirements import AGENTS

RECORD = Path(__file__).parent / "released" / "interface.json"
REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"
RESULTS = (ww.Comparison, ww.Episode, ww.Evaluation, ww.Evolution, ww.Finding, ww.Policy, ww.Record, ww.Report, ww.Run)
RESULTS += (ww.agents.TrainingHistory, physics2d.Physics)
OPAQUE = (soft.CollisionData, soft.RenderInfo, soft.StaticColliderData)  # users only pass them along
HOOKS = ("info", "render", "restart", "render_fps", "has_constant_features")  # the manual explains them once
FROM_LIBRARIES = {"tree_flatten", "tree_unflatten"}
# Members that other packages of the library use, and users do not, by the class that declares them.
INTERNAL = {
    Actor: {"always_draws", "can_search", "search_moves", "sees_index", "traceable", "is_users_function", "takes_env"},
    soft.EvoSim: {"moving_points"},
    Agent: {"advice", "default_steps", "own_network", "searches_rules", "sees_index"}
    | {"following", "for_task", "held_share", "is_open", "lags", "patience"},
    ww.Batch: {
        "attributes",
        "env_at",
        "join_state",
        "split_state",
        "with_options",
        "episode_infos",
        "info_totals",
        "lookahead",
        "mesh",
        "reentrant",
        "relabel",
        "restore_objects",
        "saved_objects",
        "reset_rows",
        "rows_differ",
        "spec",
        "step_seconds",
    },
}
INTRODUCTION = """# API reference

Every public name, with its arguments; `help(name)` gives its whole docstring, and `worldwright COMMAND --help` explains
each flag. Results, such as a `Run`, are for reading, and show no arguments.

A program that follows this page and the manual keeps working in later releases, unless users gain by a break; the
[changelog](../CHANGELOG.md) then gives the upgrade step. Any other name or module may change. What a release stored
(runs, checkpoints, saved policies, sweeps, evolutions, logs and worlds) opens in every later one.

Errors that you can mend are `ww.WorldwrightError`s. Each is also a `ValueError` if an argument, a file or an
environment is at fault, or a `RuntimeError` if work that had started could not go on.
"""


def packages():
    """Those that offer names."""

    def below(package):
        yield package
        for found in pkgutil.iter_modules(package.__path__):
            if found.ispkg and not found.name.startswith("_"):
                yield from below(importlib.import_module(f"{package.__name__}.{found.name}"))

    return [package for package in below(ww) if hasattr(package, "__all__")]


def shown(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    return "..." if " at 0x" in repr(value) or repr(value).startswith("<") else repr(value)


def parameters(function):
    """As they are written in a signature, without annotations. None for what cannot be called."""
    if not callable(function) or function in RESULTS + OPAQUE or getattr(function, "_is_protocol", False):
        return None
    if isinstance(function, type):
        if issubclass(function, Exception):
            return None
        if function.__init__ is object.__init__ and not issubclass(function, tuple):
            return []
        function = function.__new__ if issubclass(function, tuple) else function.__init__
    written, last = [], None
    for p in inspect.signature(function).parameters.values():
        if last is None and p.name in ("self", "cls", "_cls"):
            continue
        written += ["/"] * (last is p.POSITIONAL_ONLY and p.kind is not last)
        written += ["*"] * (p.kind is p.KEYWORD_ONLY and last not in (p.KEYWORD_ONLY, p.VAR_POSITIONAL))
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        written.append(stars + p.name + ("" if p.default is p.empty else f"={shown(p.default)}"))
        last = p.kind
    return written + ["/"] * (last is inspect.Parameter.POSITIONAL_ONLY)


def members(cls):
    """Those that our own classes give it, with the parameters of methods."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("worldwright") and cls not in OPAQUE]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))} - FROM_LIBRARIES
    names -= {name for base in ours for name in INTERNAL.get(base, ())}
    found = {name: getattr(cls, name, None) for name in sorted(names) if name[0] != "_" or name == "__call__"}
    return {name: parameters(value) if inspect.isroutine(value) else None for name, value in found.items()}


def flags(command):
    fields = dataclasses.fields(importlib.import_module(f"worldwright.cli._{command}").Options)
    return [
        field.name.upper() if "Positional" in repr(field.type) else "--" + field.name.replace("_", "-")
        for field in fields
    ]


def interface(whole=False):
    """Each name with its parameters, or with None. Unless `whole`, a member inherited unchanged is listed once."""
    listed, classes = (
        {},
        {getattr(p, name) for p in packages() for name in p.__all__ if isinstance(getattr(p, name), type)},
    )
    for package in packages():
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            listed[path] = parameters(value) if isinstance(value, type) or inspect.isroutine(value) else None
            if isinstance(value, type):
                bases = [base for base in value.__mro__[1:] if base in classes]
                listed |= {f"{path} is a {base.__name__}": None for base in bases}
                inherited = [] if whole else [item for base in bases for item in members(base).items()]
                arguments = {parameter.partition("=")[0] for parameter in listed[path] or ()}
                for member, takes in members(value).items():
                    if (member, takes) not in inherited and not (takes is None and member in arguments):
                        listed[f"{path}.{member}"] = takes
            else:
                listed |= {f"{path}.{member}": takes for member, takes in members(type(value)).items()}
    for command in _COMMANDS:
        listed |= dict.fromkeys([f"command {command}", *(f"command {command} {flag}" for flag in flags(command))])
    for kind, names in (("id", ww.registered()), ("agent", AGENTS), ("finding", KINDS)):
        listed |= dict.fromkeys(f"{kind} {name}" for name in names)
    return listed


def still_takes(now, before):
    """Whether every call that fitted the parameters `before` means the same `now`."""
    if before is None or now is None:
        return before is None

    def by_position(written):
        return next((written[:i] for i, p in enumerate(written) if p.startswith("*")), written)

    added = [p for p in now if p not in before and "=" not in p and not p.startswith("*")]
    kept = all(p in now for p in before if p != "*")
    return kept and not added and by_position(now)[: len(by_position(before))] == by_position(before)


def reference():
    listed, lines = interface(), [INTRODUCTION]

    def call(name, takes):
        return f"`{name}`" if takes is None else f"`{name}({', '.join(takes)})`"

    def summary(value):
        text = vars(value).get("__doc__") if isinstance(value, type) else inspect.getdoc(value)
        return " ".join((text or "").strip().split("\n\n")[0].split())

    for package in packages():
        lines += [f"## `{package.__name__}`\n", summary(package) + "\n"]
        first_with, values = {}, collections.defaultdict(list)
        for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            own = {key.removeprefix(f"{path}."): takes for key, takes in listed.items() if key.startswith(f"{path}.")}
            own = ", ".join(call(*item) for item in own.items() if package is ww or item[0] not in HOOKS)
            if not (isinstance(value, type) or inspect.isroutine(value)):
                values[own].append(f"`{name}`")
                continue
            head, likeness = call(name, listed[path]), f"{listed[path]}{own}"
            if len(likeness) > 120 and (first := first_with.setdefault(likeness, name)) != name:
                head, own = f"`{name}`, used like `{first}`", ""
            lines.append(f"- {head}: {summary(value)}" + f"\n  Members: {own}." * bool(own))
        lines += [f"- {', '.join(names)}" + f"\n  Members: {own}." * bool(own) for own, names in values.items()]
        lines.append("")
    lines += ["## Commands\n", "| Command | Takes | For |", "|---|---|---|"]
    lines += [f"| `{c}` | {' '.join(f'`{f}`' for f in flags(c))} | {told} |" for c, told in _COMMANDS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    recorded, now = json.loads(RECORD.read_text("utf-8")), interface()
    # What would break a program stays as it was recorded, so that its test goes on failing.
    recorded |= {name: takes for name, takes in now.items() if still_takes(takes, recorded.get(name))}
    rows = (f"{json.dumps(name)}: {json.dumps(takes)}" for name, takes in sorted(recorded.items()))
    RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n", "utf-8")
    REFERENCE.write_text(reference(), "utf-8")
