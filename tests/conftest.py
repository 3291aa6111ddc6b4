import gc
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import jax
import pytest

# Most programs here take far longer to optimise than to run. The variable reaches the processes that tests start.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
# These take two thirds off the time to compile. After JAX 0.10 there is only one code generator.
_FLAGS = ["--xla_cpu_parallel_codegen_split_count=1", "--xla_disable_hlo_passes=cpu-parallel-task-assigner"]
_FLAGS += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # each operation would carry its stack into XLA
jax.config.update("jax_traceback_in_locations_limit", 0)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin on the core that the other worker needs
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore Ctrl-C
gc.set_threshold(100_000)  # tracing makes objects by the million, and few cycles


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["WORLDWRIGHT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _room_for_programs(count=itertools.count()):  # noqa: B008
    """Each compiled program takes mappings of memory, and XLA crashes when Linux's 65,530 are used up."""
    maps = Path("/proc/self/maps")
    if next(count) % 10 == 0 and maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under NO_SKIPS, as in CI, a test that cannot run is a failure."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, which NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def screen():
    """The name of a virtual X display, on which windows now open."""
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    pytest.importorskip("tkinter")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "900x900x24", "-nolisten", "tcp", "-terminate", "1"]
    # Tk stays connected until the process ends, and would abort it if the server went first.
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    with server.stdout:
        os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
    server.returncode = 0  # it ends by itself, a second after its last client
    return os.environ["DISPLAY"]


@pytest.fixture(scope="module")
def _optimised():
    """For tests whose last bits, or whose running time, depend on XLA's optimisations."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def _opengl():
    from worldwright.envs.physics3d._pictures import _context

    try:
        _context()
    except Exception as error:
        pytest.skip(f"needs OpenGL: {error}")
