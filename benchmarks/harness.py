"""Peers in environments of their own, alternating runs, and tables.

A contender is a command, usually a script beside its benchmark, whose last line of output is a JSON object of numbers.
"""

import importlib.metadata
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).parent
OURS = sys.executable
ROUNDS = int(os.environ.get("ROUNDS", 3))
Figures = dict[str, float]


def peer(name: str, *installs: str, python: str = sys.executable) -> str:
    """The interpreter of a peer's environment, set up on first use by one `pip install` for each of `installs`."""
    folder = HERE.parent / ".peers" / name
    interpreter, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists() or ready.read_text() != repr(installs):
        print(f"Installing {name} ...", file=sys.stderr)
        subprocess.run([python, "-m", "venv", folder], check=True)
        for arguments in installs:
            subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *arguments.split()], check=True)
        ready.write_text(repr(installs))
    return str(interpreter)


def stable_baselines3() -> str:
    return peer("sb3", "torch==2.13.0 stable-baselines3==2.9.2", "sb3-contrib pandas scipy pettingzoo")


def rejax() -> str:
    return peer("rejax", "rejax==0.1.3 gymnax==0.0.9")


def envpool() -> str:
    return peer("envpool", "envpool==1.2.5")


def work(interpreter: str, script: str, *arguments: object) -> list[str]:
    """The command that runs a script, such as "batching/stepping.py"."""
    return [interpreter, str(HERE / script), *map(str, arguments)]


def run_once(command: Sequence[str]) -> Figures:
    """A contender's figures, with `wall_seconds`, `cpu_seconds` and `peak_mb` for its whole process.

    It starts in an empty folder, with an empty compilation cache.
    """
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))  # for timing.py
        environment = os.environ | {"WORLDWRIGHT_CACHE": scratch, "PYTHONPATH": search_path}
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, cwd=scratch, env=environment) as process:
            output = process.stdout.read() if process.stdout else b""
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read().decode()[-3000:]}")
    last = output.splitlines()[-1] if output else b""
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    whole = {"wall_seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": megabytes}
    return whole | (json.loads(last) if last.startswith(b"{") else {})


def compare(contenders: dict[str, Sequence[str]], rounds: int = ROUNDS) -> dict[str, Figures]:
    """Each contender's median figures. They take turns, so that a noisy minute falls on all."""
    runs = [{name: run_once(command) for name, command in contenders.items()} for _ in range(rounds)]
    return {
        name: {key: statistics.median(run[name][key] for run in runs) for key in runs[0][name]} for name in contenders
    }


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, row by row as the rows arrive."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def describe_machine() -> str:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "numba", "gymnasium"))
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}"
