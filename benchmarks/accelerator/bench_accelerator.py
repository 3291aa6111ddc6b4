"""Every path that an accelerator takes, on JAX's default device. On a CPU it runs small, to show that it works.

It takes under eight minutes, and needs no network. To time gymnax too, install it first: pip install gymnax==1.1.0
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import HERE, OURS, print_table, work

SECONDS = 460
TWINS = ["kernel", "soft", "rigid", "mjx"]
PATHS = ["ppo", "sac", "hosted", "compiled_python", "resume"]


def part(deadline: float, folder: str, *arguments: str, on_cpu: bool = False) -> dict[str, float | str]:
    """What accelerator_parts.py prints, or a `failure`. Each part is a process, so that a crash ends only that one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(HERE)]), "WORLDWRIGHT_CACHE": folder}
    environment |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | ({"JAX_PLATFORMS": "cpu"} if on_cpu else {})
    command, began = work(OURS, "accelerator/accelerator_parts.py", *arguments), time.monotonic()
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=folder, env=environment, timeout=max(deadline - began, 1)
        )
    except subprocess.TimeoutExpired:
        return {"failure": "ran out of time"}
    if done.returncode:
        print(f"{' '.join(arguments)}:\n{done.stderr[-2000:]}", file=sys.stderr)
        return {"failure": (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1][:200]}
    return json.loads(done.stdout.splitlines()[-1]) | {"seconds": time.monotonic() - began}


def main() -> None:
    deadline, results = time.monotonic() + SECONDS, {}
    with tempfile.TemporaryDirectory() as folder:

        def checked(name: str) -> dict[str, float | str]:
            reference = part(deadline, folder, "reference", name, on_cpu=True) if name in TWINS else {}
            return reference if "failure" in reference else part(deadline, folder, *(["twin"] * (name in TWINS)), name)

        # Timings come first and alone. The rest is mostly compiling, so several parts run at once.
        for library in ["worldwright", *["gymnax"] * bool(importlib.util.find_spec("gymnax"))]:
            results[f"speed of {library}"] = part(deadline, folder, "speed", library)
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            results |= zip(TWINS + PATHS, pool.map(checked, TWINS + PATHS), strict=True)

    def row(name: str, figures: dict[str, float | str]) -> list[str]:
        shown = (
            f"{key} {x if isinstance(x, str) else format(x, ',.0f' if x >= 1000 else '.3g')}"
            for key, x in figures.items()
        )
        return [name, "FAILED" if "failure" in figures else "ok", "; ".join(shown)]

    print_table(["Part", "Result", "Figures"], [row(*item) for item in results.items()])
    if "speed of gymnax" not in results:
        print("\ngymnax is not installed, so it was not timed.")
    if any("failure" in figures for figures in results.values()):
        sys.exit("Some parts failed.")
