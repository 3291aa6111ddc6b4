"""What Ray adds to a job, on two nodes. Run it only in a network namespace with nothing but loopback."""

import json
import sys
import time
from pathlib import Path

import worldwright as ww
from worldwright.runs.bundle import Bundle
from worldwright.runs.jobs import RayExecutor

sys.path.append(str(Path(__file__).parents[2] / "tests" / "sweeps"))
from cluster_story import two_nodes

JOBS = 200
BRIEFLY = {"population": 64, "generations": 2, "env_args": {"max_steps": 20}, "progress": False}

with two_nodes() as (nodes, _):
    figures, began = {}, time.perf_counter()
    with RayExecutor(nodes.address, Bundle({}, ".")) as executor:
        figures["joining"] = time.perf_counter() - began
        for name, size in (("warming", 1), ("small", 1000), ("large", 10**6)):
            began = time.perf_counter()
            assert [len(result) for result in executor.map(bytes, [size] * JOBS)] == [size] * JOBS
            figures[name] = (time.perf_counter() - began) / JOBS
        there = ww.evolve("Walker-v0", out="there", ray=nodes.address, **BRIEFLY)
here = ww.evolve("Walker-v0", out="here", **BRIEFLY)
ranked = [json.loads((result.path / "evolution.json").read_text())["ranked"] for result in (there, here)]
print(json.dumps(figures | {"first": there.history[0]["seconds"], "same": ranked[0] == ranked[1]}))
