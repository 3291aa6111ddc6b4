"""From `worldwright new` to a quadruped that walks, with no edit, as MJCF and as URDF."""

from harness import HERE, OURS, print_table, run_once, work

COMMANDS = (0.45, 0.65, 0.85)  # m/s


def row(file: str, seed: int) -> list[object]:
    run = run_once(work(OURS, "robots/robots_starter.py", HERE.parent / "examples" / "robots" / file, seed, *COMMANDS))
    speeds = ", ".join(f"{run[str(command)]:.2f}" for command in COMMANDS)
    return [file, seed, f"{run['steps']:,.0f}", f"{run['cpu_seconds']:.0f}", speeds, f"{run['fell']:.0%}"]


def main() -> None:
    header = ["Model", "Seed", "Steps", "CPU seconds", f"Speeds for the commands {COMMANDS}, m/s", "Episodes that fell"]
    print_table(header, (row(file, seed) for file in ("quadruped.xml", "quadruped.urdf") for seed in range(2)))
