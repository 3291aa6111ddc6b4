"""What AlphaZero and MuZero learn with their defaults, and how long the whole process takes."""

from harness import OURS, print_table, run_once, work

CASES = [
    ("alphazero", "TicTacToe-v0", "perfect play"),
    ("muzero", "TicTacToe-v0", "perfect play"),
    ("alphazero", "ConnectFour-v0", "tree search, 200 rollouts"),
    ("alphazero", "nim", "perfect play"),
    ("muzero", "CartPole-v1", ""),
]


def row(agent: str, game: str, opponent: str) -> tuple[str, ...]:
    own = run_once(work(OURS, "games/games_learning.py", agent, game))
    names = ("wins", "draws", "losses") if opponent else ("return",)
    results = (" / ".join(f"{own[f'{name} {depth}']:.0f}" for name in names) for depth in (64, 0))
    return agent, game, opponent, f"{own['seconds']:.0f}", f"{own['training_cpu_seconds']:.0f}", *results


def main() -> None:
    header = ("agent", "task", "opponent", "seconds", "CPU-seconds", "searching 64", "network alone")
    print_table(header, (row(*case) for case in CASES))
