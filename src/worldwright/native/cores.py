"""This process's share of the machine. It imports no JAX."""

import contextlib
import functools
import math
import os
from pathlib import Path


def usable_cores() -> int:
    """The cores in this process's affinity mask, where the system has one, and no more than its CPU quota buys."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


def share_accelerator() -> None:
    """Have JAX take a GPU's memory as it needs it, here and in child processes, unless the user has said otherwise.

    By default each process claims three quarters of it when it first computes.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@functools.cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The smallest quota of this process's control group and those above it, in cores, rounded up."""
    quotas = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1, or 2
            for level in (own := Path(group.lstrip("/")), *own.parents):  # a container sees its own as the root
                folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                    quotas += [math.ceil(quota / period)] * (quota > 0)
    return min(quotas, default=None)
