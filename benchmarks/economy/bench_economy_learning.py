"""The two economy examples: optimal tax in one step, and workers that gather and build."""

from harness import HERE, OURS, print_table, run_once


def main() -> None:
    for example in ("optimal_tax.py", "gather_trade_build.py"):
        figures = run_once([OURS, str(HERE.parent / "examples" / example)])
        rounded = ((name, round(value, 2) if isinstance(value, float) else value) for name, value in figures.items())
        print_table([example, "Measured"], rounded)
