"""What all machine code shares, apart from any one engine."""

import dataclasses
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numba
import numpy as np
import psutil
import pytest

from worldwright.native import generators
from worldwright.native.backend import with_twin
from worldwright.native.cache import compiled_once
from worldwright.native.cores import usable_cores
from worldwright.native.simd.language import Links
from worldwright.native.simd.program import Program, run
from worldwright.native.threads import team


@pytest.mark.parametrize("trace_both", [True, False])
def test_machine_code_gives_values_on_a_cpu_and_its_twin_the_rest(trace_both, monkeypatch):
    def either(engine):
        return with_twin(lambda x: 2 * x, lambda x: 3 * x, "double", engine, trace_both=trace_both)

    assert jax.value_and_grad(either("auto"))(1.0) == (2, 3)
    assert either("jax")(1.0) == 3
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert either("auto")(1.0) == (2 if trace_both else 3)  # the first still lowers for the CPU that really runs it


@dataclasses.dataclass(frozen=True)
class Halvings(Program):
    """How often each number must be halved to reach 1 or less."""

    def __call__(self, m, numbers, _):
        def count(i):
            return m.loop(lambda at: at[0] > 1.0, lambda at: (at[0] * 0.5, at[1] + 1.0), (numbers[i], 0.0))[1]

        return [m.each(len(numbers), count)]


@pytest.mark.parametrize("engine", ["auto", "jax"])
def test_a_program_whose_rows_loop_for_different_times(engine):
    numbers = np.random.default_rng(0).uniform(1, 1000, (11, 3)).astype(np.float32)
    (counts,) = jax.vmap(lambda row: run(Halvings(), engine, [row], [row]))(numbers)
    np.testing.assert_array_equal(counts, np.ceil(np.log2(numbers)))


def test_links_of_one_round_share_only_constant_nodes():
    assert Links(a=(0, 0, 1, 3, 2), b=(1, 2, 2, 4, 4), constant=frozenset([0]), sink=5).rounds == [[0, 1, 3], [2], [4]]


def test_splitmix64_gives_its_published_first_output():
    first = numba.njit(lambda state: generators.uniform(state))(np.zeros(1, np.uint64))
    assert first == (0xE220A8397B1DCDAF >> 11) * 2.0**-53


def test_a_cached_function_is_renamed_by_a_change_anywhere_in_its_package(tmp_path):
    (tmp_path / "inner").mkdir()
    names = []
    for text in ("A = 1", "A = 2", "A = 1"):
        (tmp_path / "inner" / "helper.py").write_text(text)
        names.append(compiled_once(lambda: 0, tmp_path).py_func.__qualname__)
    assert names[0] == names[2] != names[1]


def test_workers_can_count_cores_and_find_the_cache_without_jax():
    program = "import sys, worldwright.native.cache, worldwright.native.cores; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_team_finishes_every_job_under_several_callers_and_passes_on_errors():
    def sum_up(count):
        items, taken = iter(range(count)), []
        team().share(lambda: taken.extend(item for item in items if not time.sleep(0)), 8)
        return sorted(taken) == list(range(count))

    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(sum_up, [0, 1, 7, 40] * 30))
    with pytest.raises(ZeroDivisionError):
        team().share(lambda: 1 / 0, 2)


def test_idle_helpers_stop_spinning():
    team().share(lambda: None, 2)
    time.sleep(0.1)
    helpers = {thread.native_id for thread in threading.enumerate() if thread.name == "worldwright-rows"}
    assert len(helpers) >= usable_cores() - 1
    assert all(psutil.Process(helper).status() == psutil.STATUS_SLEEPING for helper in helpers)
