"""The speed of DQN, SAC, Q-learning and replay. The long comparisons run once."""

from harness import OURS, compare, print_table, rejax, run_once, stable_baselines3, work

SAC_STEPS = 5000  # a quarter of the Zoo's run, which leaves our compilation a larger share


def whole_process(title: str, contenders: dict[str, list[str]]) -> None:
    figures = compare(contenders, rounds=1)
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
    peer = work(stable_baselines3(), "dqn_zoo.py", "stable_baselines3")
    whole_process(
        "DQN, CartPole, Zoo settings", {"worldwright": work(OURS, "dqn_zoo.py", "ours"), "Stable-Baselines3": peer}
    )


def sac() -> None:
    contenders = {
        "worldwright": work(OURS, "sac_zoo.py", "ours", SAC_STEPS),
        "Stable-Baselines3": work(stable_baselines3(), "sac_zoo.py", "stable_baselines3", SAC_STEPS),
        "Rejax": work(rejax(), "sac_zoo.py", "rejax", SAC_STEPS),
    }
    whole_process(f"SAC, Pendulum, Zoo settings, {SAC_STEPS:,} steps", contenders)


def sac_reach() -> None:
    peer = work(stable_baselines3(), "sac_reach.py", "stable_baselines3")
    whole_process(
        "SAC, Pendulum, until -200", {"worldwright": work(OURS, "sac_reach.py", "ours"), "Stable-Baselines3": peer}
    )


def q_learning() -> None:
    contenders = {
        "Python loop over Gymnasium": work(OURS, "q_learning.py", "python", 200_000),
        "worldwright, 64 rows": work(OURS, "q_learning.py", "ours", 64, 20_000_000),
        "worldwright, 1,024 rows": work(OURS, "q_learning.py", "ours", 1024, 200_000_000),
    }
    figures = compare(contenders, rounds=1)
    rates = {
        name: [own["updates"] / own[clock] for clock in ("seconds", "wall_seconds")] for name, own in figures.items()
    }
    plain = rates["Python loop over Gymnasium"][0]  # its loop alone, without its start
    rows = [(name, *(f"{rate:,.0f} ({rate / plain:.1f}x)" for rate in pair)) for name, pair in rates.items()]
    print_table(("Q-learning, Taxi", "updates/s in the loop", "updates/s, whole process"), rows)


def replay() -> None:
    figures = {kind: run_once(work(OURS, "replay_cost.py", kind)) for kind in ("uniform", "prioritised")}
    rows = [
        (kind, f"{own['10000']:.0f}", f"{own['1000000']:.0f}", f"{own['1000000'] / own['10000']:.2f}")
        for kind, own in figures.items()
    ]
    print_table(("DQN's replay", "µs an update, 10,000 steps", "1,000,000 steps", "ratio"), rows)


def main() -> None:
    for part in (dqn, sac, sac_reach, q_learning, replay):
        part()
