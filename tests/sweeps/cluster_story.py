"""A sweep on two Ray nodes, one of which dies. Run it only in a network namespace with nothing but loopback.

Arguments: the sweep's file, and its folder. It prints what happened, as JSON.
"""

import contextlib
import http.server
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path


def isolate():
    """Left to itself, Ray looks for resolvers and metadata services, and posts a usage report."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must not be started outside the namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    stub = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=stub.serve_forever, daemon=True).start()
    (home := Path("home").absolute()).mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL=f"http://127.0.0.1:{stub.server_port}",
    )


@contextlib.contextmanager
def two_nodes():
    isolate()
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAY_TMPDIR"] = scratch  # short, since it holds sockets
        size = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
        cluster = Cluster(initialize_head=True, head_node_args=size | {"include_dashboard": False})
        try:
            yield cluster, cluster.add_node(**size)
        finally:
            cluster.shutdown()


def command(*args):
    from worldwright.cli import main

    with contextlib.redirect_stderr(said := io.StringIO()):
        return main(list(args)), said.getvalue()


def tell(file, out):
    os.environ["NODE_LOG"] = str(log := Path("nodes").absolute())
    log.mkdir()
    with two_nodes() as (cluster, second):
        os.environ.pop("NODE_LOG")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            story = {"unreachable": command("sweep", file, "--ray", f"127.0.0.1:{closed.getsockname()[1]}")}

        def kill_the_second_node_in_its_trial():
            while not (log / second.node_id).exists():
                time.sleep(0.02)
            os.rename(Path(file).with_name("corridor.py"), "taken away")  # nothing is read from this disk
            cluster.remove_node(second, allow_graceful=False)
            story["killed"] = True

        threading.Thread(target=kill_the_second_node_in_its_trial, daemon=True).start()
        story["first"] = command("sweep", file, "--out", out, "--ray", cluster.address)
        os.rename("taken away", Path(file).with_name("corridor.py"))
        story["second"] = command("sweep", file, "--out", out, "--ray", cluster.address)
    print(json.dumps(story | {"nodes": len(list(log.iterdir()))}))


if __name__ == "__main__":
    tell(*sys.argv[1:])
