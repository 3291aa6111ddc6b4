"""How every contender is timed."""

import os
import statistics
import time

SECONDS = 1.5


def timed(go, steps, since=None, seconds=SECONDS):
    """The median speed of `go`, which takes `steps` steps, after a first call that may compile.

    `since` is the `perf_counter` at which setting up began, where that counts as compiling too.
    """
    since = since or time.perf_counter()
    go()
    first, walls, cpus = time.perf_counter() - since, [], []
    while len(walls) < 2 or sum(walls) < seconds:
        wall, cpu = time.perf_counter(), time.process_time()
        go()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return {
        "steps_per_second": steps / statistics.median(walls),
        "steps_per_cpu_second": steps / statistics.median(cpus),
        "compile_seconds": max(0, first - statistics.median(walls)),
    }


def use_cores(count):
    """Keep this process to so many cores. Call it before JAX starts its threads. Linux only."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(count)])
