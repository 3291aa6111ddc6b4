"""Which environments compile, and whether they then give the interpreter's steps, at random and when trained."""

import subprocess

from harness import HERE, print_table, work
from published.bench_published import interpreter

STEPS = 100_000
OWN = [f"{HERE / 'compiler' / 'own_worlds.py'}:{name}" for name in ("grid", "continuous", "resources")]
OWN += [f"{HERE.parent / 'tests' / 'trait_worlds.py'}:{name}" for name in ("Grid", "Slider")]
GYMNASIUM = "CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0"
GYMNASIUM += " FrozenLake-v1 CliffWalking-v1 Taxi-v4 Blackjack-v1"
PUBLISHED = [f"gym:MinAtar/{name}-v1" for name in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")]
PUBLISHED += [f"gym:popgym-{name}Easy-v0" for name in ("RepeatPrevious", "MineSweeper", "Autoencode")]
PUBLISHED += ["gym:stocks-v0", "gym:MiniGrid-DoorKey-5x5-v0", "mpe2.simple_spread_v4:parallel_env"]


def main() -> None:
    corpus, styles = (sorted((HERE / "compiler").glob(pattern)) for pattern in ("corpus/*.py", "styles/*/*.py"))
    libraries = [*OWN, *(f"gym:{name}" for name in GYMNASIUM.split()), *PUBLISHED]
    for steps, tasks in ((STEPS, [*corpus, *libraries]), (STEPS // 20, [f"{path}:Task" for path in styles])):
        print_table(["Task", "Gain, by the build's estimate", "Largest difference at random", "Trained"], [])
        subprocess.run(work(interpreter(), "compiler/agreement.py", steps, *tasks), check=True)
