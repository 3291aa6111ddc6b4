"""A sweep's file, validated and expanded into trials."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import re
import types
from pathlib import Path
from typing import Any, NamedTuple, get_origin

import numpy as np

from worldwright.agents.agent import agent_class, make_agent
from worldwright.agents.settings import plain_fields
from worldwright.batching.batch import open_batch
from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.files import read_toml
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.toml_table import Table
from worldwright.runs.bundle import files_in, files_of, with_modules
from worldwright.runs.config import evaluation_source
from worldwright.runs.task import checksum, task_of
from worldwright.runs.teams.given import group_agents, require_agents_fit
from worldwright.sources.make import absolute, file_of
from worldwright.sources.requirements import AGENTS
from worldwright.sources.source import resolve

MOST_TRIALS = 10_000
_KEYS = ("envs", "agents", "seeds", "steps", "eval_episodes", "search", "samples", "search_seed", "settings", "files")
_EVALUATION_KEYS = ("eval_env", "eval_env_args")  # for all environments, or in the table of one


class Trial(NamedTuple):
    label: str  # of the environment
    env: str  # an id, or a path relative to the sweep's file
    env_args: dict[str, Any]
    sources: str  # a digest of the environment's files
    agent: str | dict[str, str]  # by group, a frozen one is "random" or a path relative to the sweep's file
    settings: dict[str, Any]
    steps: int | None
    eval_episodes: int
    seed: int
    eval_env: str | None = None
    eval_env_args: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        """The name of its folder, which changes with whatever changes the result. Stored sweeps rely on it."""
        identity = [self.env, self.env_args, self.sources, self.agent, self.settings, self.steps, self.eval_episodes]
        identity += [self.eval_env, self.eval_env_args] if self.eval_env or self.eval_env_args else []
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
        stem = re.sub(r"[^\w.-]+", "-", Path(self.env).name)[:40]
        return f"{stem}-{self.agent if isinstance(self.agent, str) else 'by-group'}-{digest}-seed-{self.seed}"


class Sweep(NamedTuple):
    home: Path  # the folder of the sweep's file
    trials: list[Trial]
    files: list[Path]  # what a worker needs
    checksums: dict[Path, str | None]  # of the files that decide the scores


class _Environment(NamedTuple):
    label: str
    env: str  # an id, or a relative path
    arguments: dict[str, Any]
    named: list[Path]  # its own file, and those in its arguments
    needed: list[Path]  # these, and all that it imports and reads
    evaluation: tuple[str | None, dict[str, Any] | None]  # its `eval_env` and `eval_env_args`


def read_sweep(file: Path) -> Sweep:
    """Every trial of a file. Each environment is built once, so that all that can be refused is refused now."""
    table, home = Table(read_toml(file), file), file.expanduser().resolve().parent
    table.allow(*_KEYS, *_EVALUATION_KEYS)
    agents = _agents(table)
    seeds, episodes = _seeds(table), table.whole("eval_episodes", 20, 1, 10**6)
    steps = table.whole("steps", None, 1, 10**12 - 1)
    extra = [Path(os.path.normpath(home / name)) for name in table.texts("files", [])]
    if missing := [path for path in extra if not path.exists()]:
        raise table.error("files", f"names {missing[0]}, which is missing.")
    extra += _players_files(agents, home)
    entries = [{"env": x} if isinstance(x, str) else x for x in _listed(table, "envs", None, str | dict)]
    most = MOST_TRIALS // (len(entries) * len(seeds))
    configs = [(agent, settings) for agent in agents for settings in _settings(table, agent, agents, most)]
    if len(configs) > most:
        raise _too_many(table)

    trials, files, labels, checksums = [], list(extra), set(), {}
    shared = {key: table.values[key] for key in _EVALUATION_KEYS if key in table}
    for entry in Table({"envs": [shared | entry for entry in entries]}, file).tables("envs"):
        label, env, arguments, own, needed, evaluation = _environment(entry, home, agents)
        if label in labels:
            raise entry.error("", f"is a second {label!r}. Remove it, or give it a `name`.")
        labels.add(label)
        sources, named = hashlib.sha256(), list(files_in([*own, *extra]))
        for path in [*named, *sorted(set(needed) - set(named))]:
            checksums[path] = checksum(path)
            with path.open("rb") as opened:
                hashlib.file_digest(opened, lambda: sources)  # noqa: B023
        files += [*with_modules(own), *(path for path in needed if path.is_relative_to(home) or path.suffix == ".py")]
        for (agent, settings), seed in itertools.product(configs, seeds):
            trials.append(
                Trial(label, env, arguments, sources.hexdigest(), agent, settings, steps, episodes, seed, *evaluation)
            )
    return Sweep(home, trials, list(dict.fromkeys(files)), checksums)


def agent_label(agent: str | dict[str, str]) -> str:
    """An agent's name, or those by group as --agent takes them."""
    return agent if isinstance(agent, str) else ",".join(f"{group}={name}" for group, name in agent.items())


def _agents(table: Table) -> list[Any]:
    agents = _listed(table, "agents", ["ppo"], str | dict)
    for agent in agents:
        if isinstance(agent, str):
            table.among("agents", agent, AGENTS, "an agent")
        elif not all(isinstance(name, str) for name in agent.values()) or not _learning(agent):
            wanted = 'name an agent for at least one group, as in {hunter = "ppo", hare = "rules.py:flee"}'
            raise table.error("agents", f"holds {agent!r:.80}, but a table must {wanted}.")
    if any(agent in agents[:i] for i, agent in enumerate(agents)):
        raise table.error("agents", "lists one name twice. Remove one.")
    return agents


def _learning(agent: str | dict[str, str]) -> list[str]:
    """The names of the algorithms in an entry of `agents`."""
    return [name for name in dict.fromkeys([agent] if isinstance(agent, str) else agent.values()) if name in AGENTS]


def _players_files(agents: list[Any], home: Path) -> list[Path]:
    """The files of the frozen players, which decide the scores too."""
    names = {name for agent in agents if isinstance(agent, dict) for name in agent.values()} - {*AGENTS, "random"}
    paths = (Path(os.path.normpath(file_of(str(home / name)) or home / name)) for name in sorted(names))
    return [path for path in paths if path.exists()]


def _listed(table: Table, key: str, default: list[str] | None, kind: type | types.UnionType) -> list[Any]:
    if (values := table.values.get(key, default)) is None:
        raise table.error(key, 'is missing. Add it, as in envs = ["CartPole-v1", "my_env.py"].')
    values = values if isinstance(values, list) else [values]
    if not values or not all(isinstance(value, kind) for value in values):
        raise table.error(key, f"is {values!r:.80}, but must list at least one name, in quotes.")
    return values


def _seeds(table: Table) -> list[int]:
    if not isinstance(listed := table.values.get("seeds"), list):
        return list(range(table.whole("seeds", 3, 1, MOST_TRIALS)))
    valid = all(type(seed) is int and 0 <= seed < 2**32 for seed in listed)
    if not listed or not valid or len(set(listed)) < len(listed):
        wanted = "a count, or a list of different whole numbers from 0"
        raise table.error("seeds", f"is {listed!r:.80}, but must be {wanted}.")
    return listed


def _environment(entry: Table, home: Path, agents: list[Any]) -> _Environment:
    entry.allow("env", "args", "name", *_EVALUATION_KEYS)
    other, other_arguments = entry.text("eval_env", "").replace("\\", "/"), dict(entry.table("eval_env_args").values)
    env, arguments = entry.text("env").replace("\\", "/"), dict(entry.table("args").values)
    with contextlib.chdir(home):
        try:
            shown = json.dumps(arguments, ensure_ascii=False)
            with open_batch(source := resolve(env, arguments), 1, workers=0):
                for agent in agents:
                    made = group_agents(agent, {}, source.spec, None, {}) if isinstance(agent, dict) else None
                    require_agents_fit(made or make_agent(agent, {}), source.spec)
            sources = [source, *filter(None, [evaluation_source(other or None, other_arguments, source)])]
            if len({repr(shapes_of(one.spec.for_policy().observation_space)) for one in sources}) > 1:
                raise UsageError("Its eval_env has other observations.")
            needed = [Path(file) for one in sources for file in task_of(one).files]
        except Exception as error:  # the environment is the user's own code
            cause = error if isinstance(error, WorldwrightError) else f"{type(error).__name__}: {error}"
            raise entry.error("", f"cannot be used: {cause}") from None
        env = os.path.relpath(source.given, home) if file_of(env) else env
        label = entry.text("name", f"{env} {shown}" if arguments else env)
        other = os.path.relpath(absolute(other), home) if file_of(other) else other
        return _Environment(label, env, arguments, files_of(source), needed, (other or None, other_arguments or None))


def _settings(table: Table, entry: Any, agents: list[Any], most: int) -> list[dict[str, Any]]:
    """The agent's combinations of settings. Those in its own table win over those for all agents."""
    shared, names, listed = table.table("settings"), _learning(entry), {x for one in agents for x in _learning(one)}
    if unlisted := [name for name in shared.values if name in AGENTS and name not in listed]:
        raise shared.error(unlisted[0], "is for an agent that `agents` does not list.")
    known = {name: {field.name: field for field in plain_fields(agent_class(name))} for name in names}
    agent, fields = " or ".join(names), {key: field for own in known.values() for key, field in own.items()}
    tables = {key: shared for key in shared.values if key not in AGENTS}
    for name in names:
        if len(names) > 1 and (
            both := [k for k in shared.table(name).values if sum(k in x for x in known.values()) > 1]
        ):
            raise shared.table(name).error(both[0], f"would reach every agent in {agent_label(entry)}. Move it up.")
        tables |= dict.fromkeys(shared.table(name).values, shared.table(name))
    at_random = table.choice("search", ("grid", "random"), "a kind of search", "grid") == "random"
    if not at_random and (unused := next((key for key in ("samples", "search_seed") if key in table), None)):
        raise table.error(unused, 'applies only where search = "random".')
    domains = {}
    for key, section in sorted(tables.items()):
        section.among(key, key, fields, f"a setting of {agent}")
        domains[key] = _domain(section, key, get_origin(fields[key].type) is tuple, at_random)

    if at_random:
        seed, count = table.whole("search_seed", 0, 0, 2**32 - 1), table.whole("samples", 10, 1, MOST_TRIALS)
        # A stream for each sample and setting, so that asking for more of either keeps the draws so far.
        streams = ({key: np.random.default_rng([seed, n, *key.encode()]) for key in domains} for n in range(count))
        combinations = [{key: _sample(domains[key], rng) for key, rng in stream.items()} for stream in streams]
    elif math.prod(map(len, domains.values())) > most:
        raise _too_many(table)
    else:
        combinations = [dict(zip(domains, values, strict=True)) for values in itertools.product(*domains.values())]
    distinct = {}
    for settings in combinations:
        try:
            made = [make_agent(name, {k: x for k, x in settings.items() if k in known[name]}) for name in names]
            checked = {key: value for one in made for key, value in one.settings().items()}
        except WorldwrightError as error:
            named = next((key for key in settings if re.search(rf"\b{key}\b", str(error))), None)
            raise (tables[named] if named else shared).error(named or "", f"does not suit {agent}. {error}") from None
        text = json.dumps({key: checked[key] for key in settings})
        distinct[text] = json.loads(text)
    return list(distinct.values())


class _Range(NamedTuple):
    low: float
    high: float
    log: bool
    whole: bool


def _domain(section: Table, key: str, takes_list: bool, at_random: bool) -> list[Any] | _Range:
    """The values that a setting may take: a list, or a range."""
    if isinstance(value := section.values[key], dict):
        if not at_random:
            raise section.error(key, 'is a range, which needs search = "random". For a grid, list the values.')
        (entry := section.table(key)).allow("low", "high", "log")
        log, low = entry.flag("log", False), entry.number("low", most=1e12)
        if log and low <= 0:
            raise entry.error("low", "must be above 0 where log = true.")
        high = entry.number("high", least=low, most=1e12)
        return _Range(low, high, log, all(type(value[end]) is int for end in ("low", "high")))
    if value == []:
        raise section.error(key, "is an empty list. Give it at least one value.")
    return value if isinstance(value, list) and (not takes_list or isinstance(value[0], list)) else [value]


def _sample(domain: list[Any] | _Range, rng: np.random.Generator) -> Any:
    if not isinstance(domain, _Range):
        return domain[rng.integers(len(domain))]
    low, high = domain.low, domain.high + domain.whole
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if domain.log else rng.uniform(low, high)
    return int(value) if domain.whole else min(max(float(f"{value:.4g}"), low), high)


def _too_many(table: Table) -> WorldwrightError:
    return table.error("settings", f"with `envs`, `agents` and `seeds` makes over {MOST_TRIALS:,} trials, the limit.")
