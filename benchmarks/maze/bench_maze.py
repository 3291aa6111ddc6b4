"""A batch of mazes beside Gymnasium's NumPy CartPole."""

from harness import OURS, compare, print_table, work


def main() -> None:
    contenders = {f"{side}x{side} maze": work(OURS, "maze/maze_speed.py", side) for side in (10, 100)}
    contenders["Gymnasium's NumPy CartPole"] = work(OURS, "batching/stepping.py", "gymnasium", "CartPole-v1", 4096, 200)
    speeds = {name: figures["steps_per_second"] for name, figures in compare(contenders).items()}
    *_, peer = speeds.values()
    rows = ([name, f"{speed:,.0f}", f"{speed / peer:.2f}x"] for name, speed in speeds.items())
    print_table(["4,096 rows", "Steps/s", "Ratio to CartPole"], rows)
