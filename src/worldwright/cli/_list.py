import dataclasses

from worldwright.cli._parsing import parse
from worldwright.sources.registry import registered


@dataclasses.dataclass
class Options:
    """Show the environments that have an id."""


def run(args: list[str]) -> int:
    parse(Options, "list", args)
    summaries = registered()
    width = max(map(len, summaries))
    for id, summary in summaries.items():
        print(f"{id:<{width}}  {summary}")
    return 0
