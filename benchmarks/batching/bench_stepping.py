"""4,096 rows of classic control, resets included, beside gymnax, EnvPool and Gymnasium's vector form."""

from collections.abc import Iterator

from harness import OURS, compare, envpool, peer, print_table, work

ROWS = 4096


def rows() -> Iterator[list[str]]:
    gymnax = peer("gymnax", "gymnax==1.1.0")
    for id in ("CartPole-v1", "Pendulum-v1", "Acrobot-v1"):
        interpreters = {"worldwright": OURS, "gymnax": gymnax, "envpool": envpool(), "gymnasium": OURS}
        steps = dict.fromkeys(interpreters, 200) | ({} if id == "CartPole-v1" else {"gymnasium": 1})
        figures = compare(
            {n: work(python, "batching/stepping.py", n, id, ROWS, steps[n]) for n, python in interpreters.items()}
        )
        ours, *peers = (one["steps_per_second"] for one in figures.values())
        compiled = [figures[name] for name in ("worldwright", "gymnax")]
        yield [
            id,
            *(f"{speed / 1e6:.3g}M" for speed in (ours, *peers)),
            f"{ours / max(peers):.1f}x",
            " / ".join(f"{one['compile_seconds']:.1f}" for one in compiled),
            " / ".join(f"{one['peak_mb']:.0f}" for one in compiled),
        ]


def main() -> None:
    speeds = ["worldwright", "gymnax", "EnvPool", "Gymnasium", "Ratio to the fastest"]
    print_table(["Steps/s", *speeds, "Compiling, s (ours / gymnax)", "Peak MB (ours / gymnax)"], rows())
