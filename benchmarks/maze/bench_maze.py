"""Mazes beside Gymnasium's CartPole, in a batch and one at a time."""

from harness import OURS, compare, print_table, work


def main() -> None:
    figures = compare(
        {
            "10x10 maze, 4,096 rows": work(OURS, "maze/maze_speed.py", "batch", 10),
            "100x100 maze, 4,096 rows": work(OURS, "maze/maze_speed.py", "batch", 100),
            "Gymnasium's NumPy CartPole, 4,096 rows": work(
                OURS, "batching/stepping.py", "gymnasium", "CartPole-v1", 4096, 200
            ),
            "One Maze2DEnv": work(OURS, "maze/maze_speed.py", "single", "worldwright/Maze2D-Medium-v0"),
            "One Gymnasium CartPole": work(OURS, "maze/maze_speed.py", "single", "CartPole-v1"),
        }
    )
    speeds = [one["steps_per_second"] for one in figures.values()]
    peers = [speeds[2]] * 3 + [speeds[4]] * 2
    rows = zip(figures, speeds, peers, strict=True)
    print_table(["", "Steps/s", "Ratio to CartPole"], ([n, f"{s:,.0f}", f"{s / peer:.2f}x"] for n, s, peer in rows))
