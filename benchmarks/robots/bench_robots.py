"""64 rows of three MuJoCo tasks, beside EnvPool with the same threads and beside a bare `mj_step` loop."""

import os

from harness import OURS, compare, envpool, print_table, run_once, work

TASKS = ["Hopper-v5", "HalfCheetah-v5", "Ant-v5"]


def main() -> None:
    threads = len(os.sched_getaffinity(0))
    interpreters = {"ours": OURS, "envpool": envpool()}
    ours, theirs = compare(
        {name: work(python, "robots/robots_speed.py", name, threads, *TASKS) for name, python in interpreters.items()}
    ).values()
    speeds = {id: [figures[f"{id} steps_per_second"] for figures in (ours, theirs)] for id in TASKS}
    print_table(
        [f"Steps/s on {threads} threads", "worldwright", "EnvPool", "Ratio", "Compiling, s"],
        (
            [id, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}x", f"{ours[f'{id} compile_seconds']:.1f}"]
            for id, (a, b) in speeds.items()
        ),
    )
    print(f"\nPeak memory: {ours['peak_mb']:,.0f} MB, and {theirs['peak_mb']:,.0f} MB for EnvPool.")
    one = run_once(work(OURS, "robots/robots_speed.py", "beside_bare", 1, *TASKS))
    print_table(
        ["Steps/s on one core", "worldwright", "Bare mj_step", "Share"],
        ([id, f"{one[f'{id} ours']:,.0f}", f"{one[f'{id} bare']:,.0f}", f"{one[f'{id} share']:.0%}"] for id in TASKS),
    )
