"""1,024 landers and walkers beside Gymnasium's on Box2D, and EnvPool's; then the other tasks, and the JAX engine."""

from harness import OURS, compare, envpool, peer, print_table, work

ROWS, STEPS = 1024, 100
GYMNASIUM_ROWS = 16  # it steps them one by one, and fewer suit the cache
TASKS = {"LunarLander2D-v0": "LunarLander-v3", "BipedalWalker2D-v0": "BipedalWalker-v3"}
WITHOUT_PEERS = {
    "LunarLander2D-v0, engine='jax'": ("on_jax", "LunarLander2D-v0", ROWS, 10),
    "BipedalWalkerHardcore2D-v0": ("worldwright", "BipedalWalkerHardcore2D-v0", ROWS, 100),
    "CarRacing2D-v0": ("worldwright", "CarRacing2D-v0", ROWS, 1000),  # an episode, so that new tracks count
}


def box2d() -> str:
    return peer("box2d", "gymnasium==1.4.0 Box2D==2.3.10 pygame-ce")


def row(ours: str, theirs: str) -> list[str]:
    figures = compare(
        {
            "ours": work(OURS, "rigid/rigid_stepping.py", "worldwright", ours, ROWS, STEPS),
            "gymnasium": work(box2d(), "rigid/rigid_stepping.py", "gymnasium", theirs, GYMNASIUM_ROWS, STEPS),
            "envpool": work(envpool(), "rigid/rigid_stepping.py", "envpool", theirs, ROWS, STEPS),
        }
    )
    own, *peers = (one["steps_per_cpu_second"] for one in figures.values())
    return [
        ours,
        f"{own:,.0f}",
        *(f"{speed:,.0f} ({own / speed:.0f}x)" for speed in peers),
        " / ".join(f"{figures[name]['steps_per_second']:,.0f}" for name in ("ours", "envpool")),
        f"{figures['ours']['compile_seconds']:.1f}",
        " / ".join(f"{figures[name]['peak_mb']:.0f}" for name in ("ours", "envpool")),
    ]


def main() -> None:
    speeds = ["Steps per CPU-second", "Ours", "Gymnasium", "EnvPool", "Steps a second (ours / EnvPool)"]
    print_table([*speeds, "Compiling, s", "Peak MB (ours / EnvPool)"], (row(*ids) for ids in TASKS.items()))
    figures = compare({name: work(OURS, "rigid/rigid_stepping.py", *case) for name, case in WITHOUT_PEERS.items()})
    print_table(
        ["1,024 rows", "Steps per CPU-second", "Compiling, s"],
        ([name, f"{f['steps_per_cpu_second']:,.0f}", f"{f['compile_seconds']:.1f}"] for name, f in figures.items()),
    )
