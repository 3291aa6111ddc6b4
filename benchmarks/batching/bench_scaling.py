"""How cost grows with rows and run length, and how soon the command line answers."""

from harness import OURS, compare, print_table, work


def main() -> None:
    sizes = (4096, 40_960, 409_600)
    figures = compare({str(n): work(OURS, "batching/stepping.py", "worldwright", "CartPole-v1", n, 50) for n in sizes})
    seconds = {n: n / figures[str(n)]["steps_per_second"] for n in sizes}
    print_table(
        ["CartPole rows", "Microseconds a step", "Times the row above", "Peak MB"],
        (
            [
                f"{n:,}",
                f"{seconds[n] * 1e6:.0f}",
                f"{seconds[n] / seconds[n // 10]:.1f}x" if n // 10 in seconds else "",
                f"{figures[str(n)]['peak_mb']:.0f}",
            ]
            for n in sizes
        ),
    )

    memory = compare(
        {id: work(OURS, "batching/long_run.py", id) for id in ("CartPole-v1", "gym:CartPole-v1")}, rounds=1
    )
    print_table(
        ["Resident MB in a run of 3,000 updates", "After a fifth", "At the end"],
        ([id, f"{f['early_mb']:.0f}", f"{f['late_mb']:.0f}"] for id, f in memory.items()),
    )

    helped = compare({"help": [OURS, "-m", "worldwright", "--help"]})["help"]
    print(f"\n`worldwright --help` takes {helped['wall_seconds']:.2f} s.")
