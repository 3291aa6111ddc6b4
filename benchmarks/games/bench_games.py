"""Connect Four, 4,096 rows, beside Pgx and PettingZoo."""

from harness import OURS, compare, peer, print_table, work


def main() -> None:
    interpreters = {"worldwright": OURS, "pgx": peer("pgx", "pgx==2.6.0"), "pettingzoo": OURS}
    figures = compare({name: work(python, "games/games_speed.py", name, 4096) for name, python in interpreters.items()})
    speeds = {name: own["steps_per_second"] for name, own in figures.items()}
    rows = [(name, f"{speed:,.0f}", f"{speeds['worldwright'] / speed:,.1f}x") for name, speed in speeds.items()]
    print_table(("Connect Four", "steps/s", "ours is"), rows)
