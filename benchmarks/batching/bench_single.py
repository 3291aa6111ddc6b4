"""One environment through `gymnasium.make`, which is how other trainers meet ours, beside Gymnasium's own."""

from harness import OURS, compare, print_table, work

PEERS = {id: id for id in ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "Taxi-v4")} | {"Maze2D-Medium-v0": "CartPole-v1"}


def main() -> None:
    ids = {"ours": [f"worldwright/{id}" for id in PEERS], "theirs": dict.fromkeys(PEERS.values())}
    ours, theirs = compare({side: work(OURS, "batching/single.py", *own) for side, own in ids.items()}).values()
    pairs = {id: (ours[f"worldwright/{id}"], theirs[peer]) for id, peer in PEERS.items()}
    rows = ([id, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}x"] for id, (a, b) in pairs.items())
    print_table(["Steps/s", "Ours", "Gymnasium", "Ratio"], rows)
