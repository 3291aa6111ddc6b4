"""What one command learns on the corpus and on built-in tasks, with no option but the seed, and robots' minutes."""

from agents.corpus_scores import RETURNS
from harness import OURS, print_table, run_once, work

# The task, the figure that counts, and any minutes and agent.
CASES = [
    ("CartPole-v1", "return"),
    ("Acrobot-v1", "return"),
    ("Pendulum-v1", "return"),
    ("MountainCar-v0", "return"),
    ("LunarLander2D-v0", "return"),
    ("BipedalWalker2D-v0", "return"),
    ("CarRacing2D-v0", "visited"),
    ("Hopper-v5", "return", 5),
    ("Walker2d-v5", "return", 5),
    ("HalfCheetah-v5", "return", 5),
    ("Ant-v5", "return", 5),
    ("ArmLift-v0", "success", 5),
    ("HalfCheetah-v5", "return", 5, "sac"),
]


def corpus_row(task: str) -> list[str]:
    run = run_once(work(OURS, "agents/default_run.py", task, 2))
    return [task, f"{run['score']:.2f}", f"{run['steps']:,}", f"{run['seconds']:.0f}"]


def row(task: str, figure: str, *options: object) -> list[object]:
    runs = [run_once(work(OURS, "agents/default_run.py", task, seed, *options)) for seed in (1, 2, 3)]
    columns = ((figure, ".4g"), ("steps", ","), ("seconds", ".0f"))
    by_seed = ("; ".join(f"{run[name]:{form}}" for run in runs) for name, form in columns)
    return [", ".join([task, *map(str, options[1:])]), figure, *by_seed]


def main() -> None:
    print_table(["Task", "Score", "Steps", "Seconds"], map(corpus_row, RETURNS))
    print_table(["Task", "Figure", "By seed", "Steps", "Seconds"], (row(*case) for case in CASES))
