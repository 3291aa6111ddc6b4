"""How closely the lander, walker and car follow Box2D's, and how a policy trained on ours does there."""

from pathlib import Path

from harness import OURS, Figures, print_table, run_once, work
from rigid.bench_rigid import box2d

RUNS = [("LunarLander2D-v0", 1_500_000, 0), ("BipedalWalker2D-v0", 300_000, 0)]  # task, steps, seed


def measured(*arguments: object) -> Figures:
    return run_once(work(OURS, "rigid/rigid_transfer.py", Path(box2d()).parents[1], *arguments))


def outcome(figures: Figures, name: str) -> str:
    if f"{name} error" not in figures:
        return ""
    mean, error, length, failed = (figures[f"{name} {key}"] for key in ("return", "error", "length", "failed"))
    return f"{mean:.0f} ± {error:.0f}, {length:.0f} steps, {failed:.0%} fail"


def main() -> None:
    f = measured("scripted")
    cases = [key.removesuffix(" ours return") for key in f if key.endswith(" ours return")]
    print_table(["", "Ours", "Box2D"], ([c, outcome(f, f"{c} ours"), outcome(f, f"{c} theirs")] for c in cases))

    f = measured("car")
    cases = [key.removesuffix(" apart") for key in f if key.endswith(" apart")]
    rows = ([c, f"{f[f'{c} distance']:.1f}", f"{f[f'{c} apart']:.2f}"] for c in cases)
    print_table(["The car on grass", "Metres from the start", "Metres from Box2D's car"], rows)
    for side in ("ours", "theirs"):
        print(f"Tiles in a track, {side}: {f[f'{side} tiles mean']:.0f} ± {f[f'{side} tiles std']:.0f}")

    def learned(id: str, steps: int, seed: int) -> list[object]:
        f = measured("learn", id, steps, seed)
        own = f"{f['ours return']:.0f}"
        return [id, seed, f"{f['steps']:,}", f"{f['training_cpu_seconds']:.0f}", own, outcome(f, "theirs")]

    print_table(["PPO on", "Seed", "Steps", "CPU seconds", "Ours", "Box2D"], (learned(*run) for run in RUNS))
