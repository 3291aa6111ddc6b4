"""This source beside the last release: the speed of stepping and of PPO, and whether equal seeds train alike."""

import io
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness import HERE, OURS, compare, print_table, run_once, work

RELEASE = "6231eeb"
WORKLOADS = {  # the figure that counts, then the script and its arguments
    "CartPole-v1, 4,096 rows": ("steps_per_second", "batching/stepping.py", "worldwright", "CartPole-v1", 4096, 200),
    "Acrobot-v1, 4,096 rows": ("steps_per_second", "batching/stepping.py", "worldwright", "Acrobot-v1", 4096, 200),
    "Walker-v0, 256 rows, one core": ("Walker-v0", "soft/soft_ours.py", 1, "Walker-v0"),
    "BipedalWalker2D-v0, 1,024 rows, per CPU-second": (
        "steps_per_cpu_second",
        *("rigid/rigid_stepping.py", "worldwright", "BipedalWalker2D-v0", 1024, 100),
    ),
    "Hosted, 16 rows of 10 µs, in scan": ("steps_per_second", "batching/hosted.py", "scan", 10, 16),
    "PPO: 64 rows, 64 steps, 2 epochs, 16 minibatches": ("steps_per_second", "release/ppo_speed.py", "steady"),
}


def released_source() -> Path:
    """The release's `src` folder, taken from git on first use."""
    folder = HERE.parent / ".release" / RELEASE
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(partial := folder.with_suffix(".partial"), filter="data")
        partial.rename(folder)
    return folder / "src"


def main() -> None:
    sources = {"now": HERE.parent / "src", "release": released_source()}
    with tempfile.TemporaryDirectory() as caches:

        def command(side: str, *script: object) -> list[str]:
            """Each source keeps one compilation cache for all its runs, since compiling is not compared."""
            variables = f"PYTHONPATH={sources[side]}{os.pathsep}{HERE}", f"WORLDWRIGHT_CACHE={Path(caches, side)}"
            return ["env", *variables, *work(OURS, *script)]

        def speeds(title: str, figure: str, *script: object) -> list[str]:
            figures = compare({side: command(side, *script) for side in sources})
            now, release = figures["now"][figure], figures["release"][figure]
            return [title, f"{now:,.0f}", f"{release:,.0f}", f"{now / release:.2f}x"]

        # These runs also fail if a side has imported the wrong source.
        now, release = (run_once(command(side, "release/weights.py", sources[side]))["digests"] for side in sources)
        print_table(
            ["Training", f"Weights, against {RELEASE}"],
            ([case, "identical" if now[case] == release[case] else "DIFFERENT"] for case in now),
        )
        print_table(["Steps/s", "Now", RELEASE, "Ratio"], (speeds(title, *case) for title, case in WORKLOADS.items()))
        starts = {side: command(side, "release/ppo_speed.py", "start") for side in sources}
        compare(starts, rounds=1)  # this fills the caches
        now, release = (figures["wall_seconds"] for figures in compare(starts).values())
        row = ["A run of one rollout, whole process", f"{now:.1f}", f"{release:.1f}", f"{now / release:.2f}x"]
        print_table(["Seconds", "Now", RELEASE, "Ratio"], [row])
