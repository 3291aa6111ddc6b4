import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest

import worldwright as ww
from worldwright.native import generators
from worldwright.native import rows as native_rows

KEYS = jax.random.split(jax.random.key(0), 64)


def halved(n):
    return n // 2


@ww.kernel
def collatz(n, table):
    steps = 0
    while n > 1:
        n = halved(n) if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, table * steps


@ww.kernel
def pick(table, index):
    if index == 13:
        raise ValueError("unlucky")
    return table[index]


@ww.kernel
def draw(rng):
    return rng.random(), rng.integers(0, 2**30), rng.normal(size=2)


def test_nested_vmap_and_scan_with_unbatched_arguments():
    numbers, tables = np.array([[1, 6, 27], [2, 3, 7]]), np.array([[1.0, 2], [3, 4], [5, 6]])
    nested = jax.vmap(jax.vmap(collatz), (0, None))
    _, (steps, scaled) = jax.lax.scan(lambda n, _: (2 * n, nested(n, tables)), numbers, length=2)
    expected = np.array([[0, 8, 111], [1, 7, 16]])
    np.testing.assert_array_equal(steps, [expected, expected + 1])
    np.testing.assert_array_equal(scaled[0], expected[..., None] * tables)
    assert collatz(n=6, table=tables[0])[0] == 8


def test_an_unbatched_argument_is_not_copied_for_each_row():
    seen = []

    def body(start, stop, index, inputs, outputs):
        seen.append(inputs[0].shape)
        outputs[0][start:stop] = inputs[0][index[0, start:stop], inputs[1][index[1, start:stop]]]

    lookup = lambda table, i: native_rows.map_rows(body, [jax.ShapeDtypeStruct((), "float32")], [table, i], tile=4)[0]  # noqa: E731
    assert jax.vmap(lookup, (None, 0))(jnp.arange(100.0), jnp.arange(9)).tolist() == list(range(9))
    assert set(seen) == {(1, 100)}


def test_threads_share_the_rows(monkeypatch):
    monkeypatch.setattr(native_rows, "usable_cores", lambda: 2)
    meeting, threads = threading.Barrier(2, timeout=600), set()

    def body(start, stop, index, inputs, outputs):
        if threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            meeting.wait()  # passes only if two threads are inside at once
        outputs[0][start:stop] = inputs[0][start:stop]

    copy = jax.vmap(lambda x: native_rows.map_rows(body, [jax.ShapeDtypeStruct((), "int32")], [x])[0])
    assert copy(jnp.arange(50)).tolist() == list(range(50))
    assert len(threads) == 2


@pytest.mark.parametrize(("index", "kind", "words"), [(13, ValueError, "unlucky"), (99, IndexError, "out of bounds")])
def test_an_exception_in_one_row_reaches_the_caller(index, kind, words):
    indices, table = np.zeros(64, int), np.arange(20.0)
    indices[60] = index
    with pytest.raises(kind, match=words):
        pick(table, index)
    with pytest.raises(Exception, match=words):
        jax.jit(jax.vmap(pick, (None, 0)))(table, indices).block_until_ready()
    assert jax.vmap(pick, (None, 0))(table, np.arange(3)).tolist() == [0, 1, 2]


def test_draws_repeat_and_depend_on_the_rows_key_alone():
    uniform, integer, normal = jax.vmap(draw)(KEYS)
    assert len(set(uniform.tolist())) == len(set(integer.tolist())) == 64
    assert 0.35 < uniform.mean() < 0.65
    again = jax.vmap(draw)(KEYS[::-1][:5])
    for whole, part in zip((uniform, integer, normal), again, strict=True):
        np.testing.assert_array_equal(whole[::-1][:5], part)


def test_the_view_of_a_generators_state_is_the_whole_state():
    generator, view = generators.thread_generator(0)
    generator.integers(10, dtype=np.uint32)
    numba.njit(lambda state, key: generators.reseed(state, key))(view, np.uint32([1, 2]))
    state = generator.bit_generator.state
    assert (state["state"]["state"].tolist(), state["has_uint32"]) == (view[:4].tolist(), 0)


def test_numpys_global_generator_is_seeded_from_the_key_or_refused():
    legacy = jax.vmap(ww.kernel(lambda rng: np.random.random()))
    assert legacy(KEYS).tolist() == legacy(KEYS).tolist()
    assert len(set(legacy(KEYS).tolist())) == 64
    with pytest.raises(ww.WorldwrightError, match="takes no key"):
        ww.kernel(lambda x: x + np.random.random())(1.0)


class Stock(NamedTuple):
    shelves: np.ndarray
    cash: float


def test_records_pass_through_and_writing_to_an_input_is_harmless():
    @ww.kernel
    def sell(stock):
        stock.shelves[0] -= 1
        return Stock(stock.shelves, stock.cash + 2)

    shelves = jnp.array([5, 5])
    after = jax.vmap(lambda cash: sell(Stock(shelves, cash)))(jnp.arange(3.0))
    assert (after.shelves.tolist(), after.cash.tolist(), shelves.tolist()) == ([[4, 5]] * 3, [2, 3, 4], [5, 5])


def test_gradients_come_from_the_twin_and_values_from_the_kernel():
    cube = ww.kernel(lambda x, n: (x**3).sum() + n + 1000, twin=lambda x, n: (x**3).sum() + n)
    x = jnp.array([[1.0, 2.0], [3.0, 4.0]])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(cube), (0, None)))(x, 1)
    assert values.tolist() == [1010, 1092]
    np.testing.assert_allclose(gradients, 3 * x**2)
    on_a_gpu = jax.jit(cube).trace(x[0], 1).lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in on_a_gpu
    with pytest.raises(ww.WorldwrightError, match=r"no derivative.*twin="):
        jax.grad(pick)(x[0], 1)


def test_the_route_for_accelerators_gives_the_same(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    double = ww.kernel(lambda x, y: 2 * x + y)
    assert jax.vmap(double, (0, None))(jnp.arange(3), 1).tolist() == [1, 3, 5]


def test_shapes_that_cannot_be_inferred_are_asked_for_and_then_checked():
    def first(values, n):
        if n < 2:
            raise ValueError("too few")
        return values[:n]

    with pytest.raises(ww.WorldwrightError, match=r"ww.kernel\(out="):
        ww.kernel(first)(np.arange(5.0), 2)
    stated = ww.kernel(first, out=jax.ShapeDtypeStruct((2,), "float32"))
    assert stated(np.arange(5.0), 2).tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"must return shape \(2,\)"):
        stated(np.arange(5.0), 3)


def test_what_numba_cannot_take_is_explained():
    with pytest.raises(ww.WorldwrightError, match="Numba cannot compile"):
        ww.kernel(lambda x: jnp.sin(x))(1.0)
    with pytest.raises(ww.WorldwrightError, match="got a dict as `table`"):
        pick({"a": 1}, 0)
