"""The overheads of a two-node Ray cluster, inside a network namespace. It needs Linux, unshare and ip."""

import os

from harness import OURS, print_table, run_once, work


def main() -> None:
    isolated = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    f = run_once([*isolated, *work(OURS, "cluster/cluster_overhead.py")])
    print_table(
        [
            "Joining, s",
            "A job that returns 1 kB, ms",
            "1 MB, ms",
            "A first generation, s",
            "Evolves as it does locally",
        ],
        [[f"{f['joining']:.1f}", f"{1e3 * f['small']:.1f}", f"{1e3 * f['large']:.1f}", f"{f['first']:.0f}", f["same"]]],
    )
