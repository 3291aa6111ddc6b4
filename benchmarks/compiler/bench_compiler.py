"""Ordinary Python tasks as machine code: speed, build time, memory, and search."""

import statistics

from harness import HERE, OURS, print_table, run_once, work

CORPUS = sorted((HERE / "compiler" / "corpus").glob("*.py"))


def measured(what: str, *arguments: object) -> dict[str, float]:
    return run_once(work(OURS, "compiler/compiled_speed.py", what, *arguments))


def main() -> None:
    figures = {}

    def row(name: str, own: dict[str, float]) -> list[object]:
        figures[name] = own
        speeds = f"{own['python_us']:.1f}", f"{own['compiled_us']:.2f}", f"{own['ratio']:.0f}x", f"{own['cores']:.2f}x"
        return [name, *speeds, f"{own['cold']:.1f}", f"{own['cached']:.2f}"]

    def rows():
        for task in CORPUS:
            yield row(task.stem, measured("speeds", task))
        yield row("Median", {key: statistics.median(own[key] for own in figures.values()) for key in figures["snake"]})

    header = ["Python, µs a step", "Compiled", "Ratio", "All cores against one", "First build, s", "From the cache, s"]
    print_table(["Task", *header], rows())
    used = {name: measured("memory", HERE / "compiler" / "corpus" / f"{name}.py") for name in ("inventory", "snake")}
    print_table(
        ["Resident MB", "After a million steps", "After ten million"],
        ([name, f"{own['first']:.0f}", f"{own['last']:.0f}"] for name, own in used.items()),
    )
    search = measured("search", HERE / "compiler" / "styles" / "first" / "connect_four.py")
    print_table(
        ["AlphaZero's search", "Python", "Compiled", "Ratio"],
        [["Simulations a second", *(f"{search[x]:,.0f}" for x in ("python", "compiled")), f"{search['ratio']:.1f}x"]],
    )
