"""What one command learns on built-in tasks, with no option but the seed, and for robots five minutes."""

from harness import OURS, print_table, run_once, work

# The task, the figure that counts, its target, and any minutes and agent.
CASES = [
    ("CartPole-v1", "return", 475),
    ("Acrobot-v1", "return", -100),
    ("Pendulum-v1", "return", -200),
    ("MountainCar-v0", "return", -110),
    ("LunarLander2D-v0", "return", 270),
    ("BipedalWalker2D-v0", "return", 280),
    ("CarRacing2D-v0", "visited", 0.8),
    ("Hopper-v5", "return", 2410, 5),
    ("Walker2d-v5", "return", 3479, 5),
    ("HalfCheetah-v5", "return", 5819, 5),
    ("Ant-v5", "return", 4000, 5),
    ("ArmLift-v0", "success", 0.8, 5),
    ("HalfCheetah-v5", "return", "", 5, "sac"),
]


def row(task: str, figure: str, target: object, *options: object) -> list[object]:
    runs = [run_once(work(OURS, "agents/default_run.py", task, seed, *options)) for seed in (1, 2, 3)]
    columns = ((figure, ".4g"), ("steps", ","), ("seconds", ".0f"))
    by_seed = ("; ".join(f"{run[name]:{form}}" for run in runs) for name, form in columns)
    return [", ".join([task, *map(str, options[1:])]), figure, target, *by_seed]


def main() -> None:
    print_table(["Task", "Figure", "Target", "By seed", "Steps", "Seconds"], (row(*case) for case in CASES))
