"""What one command learns on the corpus, with no option but the seed."""

from agents.corpus_scores import RETURNS
from harness import OURS, print_table, run_once, work


def row(task: str) -> list[str]:
    run = run_once(work(OURS, "agents/default_run.py", task, 1))
    return [task, f"{run['score']:.2f}", f"{run['steps']:,}", f"{run['seconds']:.0f}"]


def main() -> None:
    print_table(["Task", "Score", "Steps", "Seconds"], map(row, RETURNS))
