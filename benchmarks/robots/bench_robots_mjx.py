"""How far MJX strays from MuJoCo's C engine, and its speed on JAX's default device. MJX_ROWS sets the rows."""

import os

from harness import OURS, print_table, run_once, work

HORIZONS = (1, 5, 10, 20)


def main() -> None:
    rows = os.environ.get("MJX_ROWS", 64)
    runs = (
        (id, run_once(work(OURS, "robots/robots_mjx.py", id, rows, HORIZONS[-1])))
        for id in ("Hopper-v5", "HalfCheetah-v5")
    )
    print_table(
        ["Largest difference: median row / worst", *(f"{h} steps" for h in HORIZONS), "Steps/s", "Compiling, s"],
        (
            [
                id,
                *(f"{f[f'median {h}']:.0e} / {f[f'worst {h}']:.0e}" for h in HORIZONS),
                f"{f['steps_per_second']:,.0f}",
                f"{f['compile_seconds']:.0f}",
            ]
            for id, f in runs
        ),
    )
