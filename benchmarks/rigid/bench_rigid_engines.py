"""The rigid-body engine's two machines on a CPU, and the tasks that bench_rigid leaves out."""

from harness import OURS, compare, print_table, work

CASES = {
    "LunarLander2D-v0, engine='jax'": ("on_jax", "LunarLander2D-v0", 1024, 10),
    "BipedalWalkerHardcore2D-v0": ("worldwright", "BipedalWalkerHardcore2D-v0", 1024, 100),
    "CarRacing2D-v0": ("worldwright", "CarRacing2D-v0", 1024, 1000),  # an episode, so that new tracks count
}


def main() -> None:
    figures = compare({name: work(OURS, "rigid/rigid_stepping.py", *case) for name, case in CASES.items()})
    print_table(
        ["1,024 rows", "Steps per CPU-second", "Compiling, s"],
        ([name, f"{f['steps_per_cpu_second']:,.0f}", f"{f['compile_seconds']:.1f}"] for name, f in figures.items()),
    )
