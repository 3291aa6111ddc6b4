"""The corpus's tasks, and the score of a return on one: 0 is random play, and 1 the task's heuristic."""

from pathlib import Path

CORPUS = Path(__file__).parents[1] / "compiler" / "corpus"
RETURNS = {  # of random legal play and of the heuristic, over the episodes seeded 0 to 199
    "battery_arbitrage": (-35624.9, 82869.5),
    "blackjack_shoe": (-161.525, 1.075),
    "corridor_memory": (0.265, 1),
    "cover_landmarks": (-104.494, -13.3742),
    "cstr": (24.2106, 180.256),
    "delivery_routing": (-354.659, -179.971),
    "inventory": (-28155.2, 11593.3),
    "job_shop": (-9575.57, -7626.71),
    "key_door": (0.164708, 0.960292),
    "load_balancer": (-225443, -45208.5),
    "minesweeper": (-0.665, 5.13),
    "price_table": (-648.02, 669.032),
    "snake": (-8, 177.25),
    "warehouse_robots": (3.51325, 45.055),
    "window_trading": (-0.0755072, 0.158491),
}


def score(task: str, mean_return: float) -> float:
    random, heuristic = RETURNS[task]
    return (mean_return - random) / (heuristic - random)
