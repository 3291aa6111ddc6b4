"""The AI Economist's experiment. SHARE scales its steps."""

import os

from harness import HERE, OURS, print_table, run_once


def main() -> None:
    figures = run_once([OURS, str(HERE.parent / "examples/ai_economist.py"), "runs", os.environ.get("SHARE", "1")])

    def row(tax: str) -> list[str]:
        own = {key.partition(": ")[2]: value for key, value in figures.items() if key.startswith(f"{tax}: ")}
        product = f"{own['product']:,.0f} ± {own['interval']:,.0f}"
        return [tax, f"{own['equality']:.2f}", f"{own['productivity']:,.0f}", product, str(own["rates"])]

    rows = map(row, ("no tax", "US schedule", "Saez", "planner"))
    print_table(["Tax", "Equality", "Productivity", "Their product, with its 95% interval", "Mean rates"], rows)
    print(f"\n{figures['wall_seconds']:,.0f} s, and {figures['cpu_seconds']:,.0f} CPU seconds.")
