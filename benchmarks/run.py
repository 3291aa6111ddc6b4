"""Run the named benchmarks, or all of them. Each is a file SUBJECT/bench_NAME.py with a main()."""

import importlib
import sys

from harness import HERE, describe_machine


def main(chosen: list[str]) -> None:
    subjects = {path.stem.removeprefix("bench_"): path.parent.name for path in HERE.glob("*/bench_*.py")}
    names = sorted(subjects)
    if unknown := set(chosen) - set(names):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. The benchmarks: {', '.join(names)}.")
    print(describe_machine())
    for name in chosen or names:
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"{subjects[name]}.bench_{name}").main()


if __name__ == "__main__":
    main(sys.argv[1:])
