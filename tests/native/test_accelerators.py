"""What differs where there is an accelerator, as far as that can be seen without one."""

import os
import subprocess
import sys
import types
from concurrent.futures import Future

import jax
import pytest

from worldwright.core import keys
from worldwright.runs.jobs import ProcessExecutor, RayExecutor, gpu_share

_OPTIONS = """
import jax, numpy as np
jax.config.update("jax_platforms", "cuda,cpu")
from worldwright.core import keys, trig, xla_options as o
jax.config.update("jax_platforms", "cpu")
assert o.QUICKLY == o.ONE_THREAD_EACH == o.UNOPTIMISED == {}
assert " sin " in str(jax.make_jaxpr(trig.sincos)(1.0))
key = jax.random.key(3)
assert "random_fold_in" in str(jax.make_jaxpr(keys.fold_in)(key, 1))
print(jax.random.key_data(keys.split(key, 3)).tolist(), keys.uniform(key, 2).tolist())
"""


def test_workarounds_for_cpus_are_off_elsewhere_and_the_draws_stay_the_same():
    there = subprocess.run([sys.executable, "-c", _OPTIONS], capture_output=True, text=True, check=True).stdout
    key = jax.random.key(3)
    assert there == f"{jax.random.key_data(keys.split(key, 3)).tolist()} {keys.uniform(key, 2).tolist()}\n"


def test_a_sweeps_processes_do_not_each_claim_the_memory(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    with ProcessExecutor(1) as executor:
        assert executor.submit(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE").result() == "false"


@pytest.mark.parametrize(("use_gpus", "share", "visible"), [(True, 0.25, "0"), (False, 0, "")])
def test_a_ray_job_asks_for_the_gpu_that_it_uses(use_gpus, share, visible, monkeypatch):
    def remote(**options):
        asked.update(options)
        return lambda fn: types.SimpleNamespace(remote=run)

    def run(bundle, job):
        (future := Future()).set_result(job())
        return types.SimpleNamespace(future=lambda: future)

    asked, cluster = {}, {"CPU": 32, "GPU": 2}
    ray = types.SimpleNamespace(is_initialized=lambda: True, cluster_resources=lambda: cluster, remote=remote, put=id)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert RayExecutor("auto", None, use_gpus).submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == visible
    assert (asked["num_gpus"], gpu_share({"CPU": 8}), gpu_share({"CPU": 4, "GPU": 2})) == (share, 0, 0.5)
