"""The speed of DQN, SAC, Q-learning and replay. The long comparisons run once."""

from harness import OURS, Figures, compare, print_table, rejax, run_once, stable_baselines3, work


def whole_process(title: str, figures: dict[str, Figures]) -> None:
    seconds = {name: own["wall_seconds"] - own.get("uncounted_seconds", 0) for name, own in figures.items()}
    rows = [
        (
            name,
            f"{seconds[name]:.1f}",
            f"{seconds[name] / seconds['worldwright']:.2f}",
            f"{own['return']:.0f}",
            f"{own['peak_mb']:.0f}",
        )
        for name, own in figures.items()
    ]
    print_table((title, "seconds", "times ours", "return", "peak MB"), rows)


def dqn() -> None:
    ours, peer = (
        work(OURS, "agents/dqn_zoo.py", "ours"),
        work(stable_baselines3(), "agents/dqn_zoo.py", "stable_baselines3"),
    )
    whole_process("DQN, CartPole, Zoo settings", compare({"worldwright": ours, "Stable-Baselines3": peer}, rounds=1))


def sac() -> None:
    """Stable-Baselines3 runs until it reaches -200. At its settings, the others then take as many steps."""
    ours, peer = (
        work(OURS, "agents/sac_reach.py", "ours"),
        work(stable_baselines3(), "agents/sac_reach.py", "stable_baselines3"),
    )
    reached = compare({"worldwright": ours, "Stable-Baselines3": peer}, rounds=1)
    whole_process("SAC, Pendulum, until -200", reached)
    steps = int(reached["Stable-Baselines3"]["steps"])
    ours, peer = work(OURS, "agents/sac_zoo.py", "ours", steps), work(rejax(), "agents/sac_zoo.py", "rejax", steps)
    whole_process(
        f"SAC, Pendulum, Zoo settings, {steps:,} steps",
        reached | compare({"worldwright": ours, "Rejax": peer}, rounds=1),
    )


def q_learning() -> None:
    contenders = {
        "Python loop over Gymnasium": work(OURS, "agents/q_learning.py", "python", 200_000),
        "worldwright, 64 rows": work(OURS, "agents/q_learning.py", "ours", 64, 10_000_000),
        "worldwright, 1,024 rows": work(OURS, "agents/q_learning.py", "ours", 1024, 100_000_000),
    }
    figures = compare(contenders, rounds=1)
    rates = {
        name: [own["updates"] / own[clock] for clock in ("seconds", "wall_seconds")] for name, own in figures.items()
    }
    plain = rates["Python loop over Gymnasium"][0]  # its loop alone, without its start
    rows = [(name, *(f"{rate:,.0f} ({rate / plain:.1f}x)" for rate in pair)) for name, pair in rates.items()]
    print_table(("Q-learning, Taxi", "updates/s in the loop", "updates/s, whole process"), rows)


def replay() -> None:
    figures = {kind: run_once(work(OURS, "agents/replay_cost.py", kind)) for kind in ("uniform", "prioritized")}
    rows = [
        (kind, f"{own['10000']:.0f}", f"{own['1000000']:.0f}", f"{own['1000000'] / own['10000']:.2f}")
        for kind, own in figures.items()
    ]
    print_table(("DQN's replay", "µs an update, 10,000 steps", "1,000,000 steps", "ratio"), rows)


def main() -> None:
    for part in (dqn, sac, q_learning, replay):
        part()
