"""Six tasks of the corpus, given a tenth of the time that Stable-Baselines3 takes for a million steps."""

import statistics

from harness import OURS, print_table, run_once, stable_baselines3, work

TASKS = ("battery_arbitrage", "inventory", "job_shop", "load_balancer", "snake", "window_trading")


def main() -> None:
    pairs = {}
    for task in TASKS:
        theirs = run_once(work(stable_baselines3(), "agents/corpus_sb3.py", task, 0))
        pairs[task] = theirs, run_once(work(OURS, "agents/default_run.py", task, 0, theirs["seconds"] / 600))
    rows = [
        [task, *(f"{run[name]:{form}}" for run in pair for name, form in (("seconds", ".0f"), ("score", ".2f")))]
        for task, pair in pairs.items()
    ]
    theirs_median, ours = (statistics.median(pair[i]["score"] for pair in pairs.values()) for i in (0, 1))
    header = ["Task", "Stable-Baselines3, seconds", "Its score", "Ours, seconds", "Our score"]
    print_table(header, [*rows, ["Median", "", f"{theirs_median:.2f}", "", f"{ours:.2f}"]])
