"""Cooperation with a shared critic and with independent ones, and a zero-sum game."""

from harness import HERE, OURS, peer, print_table, run_once, work

SEEDS, STEPS = (0, 1, 2), 2_000_000


def cooperation(interpreter: str, task: str) -> None:
    def row(shared: str, seed: int) -> list[object]:
        figures = run_once(work(interpreter, "teams/cooperation.py", task, seed, STEPS, f"shared_critic={shared}"))
        return [
            shared,
            seed,
            f"{figures['steps']:,}",
            f"{figures['training_cpu_seconds']:.0f}",
            f"{figures['score']:.2f}",
        ]

    rows = (row(shared, seed) for shared in ("true", "false") for seed in SEEDS)
    print_table([f"{task}: shared critic", "Seed", "Steps", "CPU seconds", "Score"], rows)


def main() -> None:
    bouts = [run_once([OURS, str(HERE.parent / "examples/sumo.py"), "run", str(seed)]) for seed in SEEDS]
    print_table(
        ["Sumo: bouts won against", *(f"Seed {seed}" for seed in SEEDS)],
        ([k, *(f"{x[k]:.2f}" for x in bouts)] for k in bouts[0]),
    )
    cooperation(OURS, "cover")
    foraging = peer("lbforaging", f"--editable {HERE.parent} lbforaging==2.0.0")
    cooperation(foraging, "foraging")
