"""Run the named benchmarks, or all of them. Each is a file bench_NAME.py with a main()."""

import importlib
import sys
from pathlib import Path

from harness import describe_machine


def main(chosen: list[str]) -> None:
    names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    if unknown := set(chosen) - set(names):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. The benchmarks: {', '.join(names)}.")
    print(describe_machine())
    for name in chosen or names:
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"bench_{name}").main()


if __name__ == "__main__":
    main(sys.argv[1:])
