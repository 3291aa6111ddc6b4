"""Fused functions give what XLA gives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from jax import lax

import worldwright as ww
from worldwright.batching.compiled.batch import _step
from worldwright.core.spaces.traced import sample_legal
from worldwright.core.trees import is_key
from worldwright.native.fused import calls
from worldwright.native.fused.calls import over_tiles

ROWS = 64
RNG = np.random.default_rng(0)
ODD = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, -2.5, np.inf, -np.inf, np.nan, 3e9, -3e9, 88.5, -87.0, 1e-20, 1e30]
FLOATS = np.concatenate([ODD, RNG.normal(size=ROWS * 12 - len(ODD)) * 2]).reshape(ROWS, 3, 4).astype(np.float32)
TAME = RNG.normal(size=(ROWS, 3, 4)).astype(np.float32)
WHOLE = RNG.choice([*range(-6, 7), 31, 32, 40, 2**31 - 1, -(2**31)], (2, ROWS, 3, 4)).astype(np.int32)
PLACES = RNG.integers(-6, 7, (ROWS, 5)).astype(np.int32)


def is_fused(fn, *arguments):
    return "worldwright_" in jax.jit(fn).lower(*arguments).as_text()


def agree(ours, theirs, **tolerances):
    for i, (a, b) in enumerate(zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)):
        a, b = (np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in (a, b))
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, **{"rtol": 2e-6, "atol": 1e-6} | tolerances, err_msg=f"result {i}")
        else:
            np.testing.assert_array_equal(a, b, err_msg=f"result {i}")


def check(row, *arguments, **tolerances):
    fused = jax.jit(lambda *x: over_tiles(lambda _, __, given: ((), jax.vmap(row)(*given)), (), (), x)[1])
    assert is_fused(fused, *arguments)
    agree(fused(*arguments), jax.jit(jax.vmap(row))(*arguments), **tolerances)


@pytest.mark.usefixtures("_optimised")
class TestOperations:
    def test_on_floats(self):
        names = (
            "abs sign floor ceil round sqrt sin cos tan exp log log1p expm1 tanh arctan arcsinh cbrt isfinite square"
        )
        functions = [*(getattr(jnp, name) for name in names.split()), lax.round, lax.rsqrt, jax.nn.sigmoid, lax.erf]
        pairs = [jnp.maximum, jnp.minimum, jnp.fmod, jnp.arctan2, jnp.power, jnp.less, jnp.not_equal, jnp.divide]

        def row(x, y):
            converted = [x.astype(dtype) for dtype in ("int8", "uint8", "int32", "uint32", "bool")]
            return [f(x) for f in functions], [f(x, y) for f in pairs], converted, x**3, x**-2, lax.clamp(-1.0, x, y)

        check(row, FLOATS, TAME, atol=1e-30)

    def test_on_integers(self):
        pairs = [lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.max]
        pairs += [lax.mul, lax.bitwise_xor, lax.ge, jnp.floor_divide, jnp.mod]

        def row(a, b):
            both = [(a.astype(dtype), b.astype(dtype)) for dtype in ("int32", "uint32", "int8")]
            alone = [abs(a), lax.sign(a), ~a, lax.population_count(a), a.astype(float), a.view("uint8"), a.view("f")]
            return [f(*pair) for f in pairs for pair in both], alone, lax.select_n(abs(b % 3), a, b, a + b)

        check(row, *WHOLE)

    def test_that_move_and_reduce(self):
        def row(x, y):
            moved = [x.T, x[::-1, 1::2], x.T.ravel(), jnp.tile(x, (2, 1)), jnp.roll(x, 1, 1), jnp.stack([x, y], 1)]
            moved += [lax.pad(x, 7.0, [(1, -1, 1), (-2, 2, 2)]), *jnp.split(x, [1, 1], 1), *jnp.unstack(x), jnp.eye(3)]
            reduced = [f(x, axis=1) for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all)]
            reduced += [
                y.sum(),
                y.prod(0),
                jnp.tile(y, 40).mean(),
                y[:0].sum(),
                y[0, 0].sum(),
                y @ y.T,
                y[0] @ TAME[0].T,
            ]
            return moved, reduced, y.cumsum(1), lax.cummax(y, 0, reverse=True), (y > 0).argmax()

        check(row, FLOATS, TAME)

    def test_that_index_out_of_range(self):
        def row(x, at):
            read = [x[at], x[at[0], at], x[:, at[1]], jnp.take(x, at, 1), jnp.asarray(TAME[0])[at]]
            read += [lax.dynamic_slice(x, at[:2], (2, 2)), lax.dynamic_slice(x, (1, 9), (2, 2))]
            written = [x.at[at[0]].set(1.0), x.at[at, at].add(x[0, 0]), x.at[:, at].max(0.5, mode="clip")]
            written += [lax.dynamic_update_slice(x, -x[:2, :2], where) for where in (at[:2], (9, 1))]
            return read, written, (x > 0).at[at].set(True)

        check(row, TAME, PLACES)

    @pytest.mark.parametrize(("m", "k", "n"), [(1, 5, 1), (29, 64, 83), (7, 420, 2), (13, 384, 16)])
    def test_matrix_products_and_their_gradients(self, m, k, n):
        def gradients(a, b):
            return jax.grad(lambda a, b: jnp.tanh(jnp.einsum("xmk,xkn->xnm", a, b) + b[:, 0, :, None]).sum(), (0, 1))(
                a, b
            )

        a, b = (np.random.default_rng(k).normal(size=shape).astype("f") / k**0.25 for shape in ((2, m, k), (2, k, n)))
        ours = jax.jit(lambda a, b: calls.fused(lambda: (gradients(a, b), a.sum(1), b)))
        assert is_fused(ours, a, b)
        agree(ours(a, b), (gradients(a, b), a.sum(1), b), rtol=1e-4, atol=1e-5)

    def test_of_chance(self):
        def row(key, n):
            a, b, c = jax.random.split(jax.random.fold_in(key, n[0]), 3)
            drawn = [jax.random.uniform(a, (2, 3)), jax.random.normal(b, (40,)), jax.random.randint(c, (3,), -5, 9)]
            return drawn, jax.random.categorical(a, drawn[0]), jax.random.bits(b, (3,), "uint8"), jnp.stack([a, c])

        check(row, jax.random.split(jax.random.key(3), ROWS), PLACES, rtol=1e-5)

    def test_of_control(self):
        def row(x, n):
            swapped = lax.fori_loop(0, n[0], lambda i, pair: (pair[1] + i, pair[0]), (x, -x))
            scanned = lax.scan(lambda pair, x: ((pair[1], pair[0] + x), pair[0]), (x[0], x[1]), x, reverse=True)
            return swapped, scanned, lax.switch(n[1], [jnp.sin, abs, lambda x: x], x)

        check(row, TAME, PLACES)


def tangle(seed):
    """A random step, whose results may take the places of any arrays. There memory could be shared wrongly."""

    def step(shared, carried, given):
        rng, arrays = np.random.default_rng(seed), [*carried, given]
        for kind in rng.integers(7, size=12):
            a, b, c = (arrays[i] for i in rng.integers(len(arrays), size=3))
            ways = [lambda: a + b, lambda: a[:, ::-1], lambda: lax.cond(shared > 0, lambda: a, lambda: b * c)]  # noqa: B023
            arrays.append(ways[kind]() if kind < 3 else jnp.where(c[:, :1] > 0, a, b))
        chosen = [arrays[i] for i in rng.integers(len(arrays), size=6)]
        return tuple(chosen[:4]), (chosen[4], chosen[5].max(1))

    return step


@pytest.mark.parametrize("seed", range(12))
def test_results_can_overwrite_what_is_carried(seed):
    def scanned(step):
        return jax.jit(lambda first: lax.scan(lambda carry, x: step(x, carry, given), first, jnp.array([0, 1, 1, 0])))

    given, *first = np.random.default_rng(seed).normal(size=(5, ROWS, 40)).astype(np.float32)
    fused = scanned(functools.partial(over_tiles, tangle(seed)))
    assert is_fused(fused, tuple(first))
    agree(fused(tuple(first)), scanned(tangle(seed))(tuple(first)), rtol=1e-4, atol=1e-4)


def test_derivatives_and_vmap_go_through_xla():
    def total(step, scale):
        return step(lambda scale, x, _: (jnp.sin(scale * x), ()), scale, jnp.asarray(TAME), ())[0].sum()

    def both(step):
        return jax.jit(jax.vmap(jax.value_and_grad(lambda scale: total(step, scale))))(jnp.array([0.5, 2.0]))

    agree(both(over_tiles), both(lambda fn, *x: fn(*x)), rtol=1e-4)


def test_what_cannot_be_fused_is_left_to_xla():
    ordered = jax.jit(lambda x: over_tiles(lambda _, x, __: (jnp.sort(x), ()), (), x, ())[0])
    assert not is_fused(ordered, TAME)
    agree(ordered(TAME), np.sort(TAME))


def played(env, steps):
    envs = ww.batch(env, ROWS)
    draw = jax.vmap(lambda obs, key: sample_legal(envs.action_space, envs.groups, obs, key))

    def advance(carry, key):
        state, step = envs.step(carry[1], draw(carry[0], jax.random.split(key, ROWS)))
        return (step.obs, state), step

    keys, first = jax.random.split(jax.random.key(1), steps), envs.reset(jax.random.key(0))
    play = jax.jit(lambda first: lax.scan(advance, first, keys)[1])
    return is_fused(play, first), play(first)


@pytest.mark.parametrize("id", ["Acrobot-v1", "Taxi-v4", "ConnectFour-v0", "LunarLander2D-v0", "Carrier-v0"])
def test_a_batch_agrees_with_xla_and_is_the_same_on_any_number_of_cores(id, monkeypatch):
    env, results = ww.make(id), []
    env.max_steps = 4
    for name, value in (("usable_cores", lambda: 1), ("usable_cores", lambda: 4), ("FEWEST_ROWS", ROWS + 1)):
        monkeypatch.setattr(calls, name, value)
        _step.clear_cache()
        results.append(played(env, 9))
    assert [fused for fused, _ in results] == [True, True, False]
    agree(results[0][1], results[1][1], rtol=0, atol=0)
    agree(results[0][1], results[2][1], rtol=1e-3, atol=1e-3)
    _step.clear_cache()


@ww.kernel
def look_up(table, place):
    return table[place]


class Reader(ww.Env):
    observation_space, action_space, max_steps = spaces.Box(0, 9, ()), spaces.Discrete(9), 5

    def initial(self, key):
        return 0.0

    def transition(self, world, action, key):
        return look_up(jnp.arange(4.0), action)

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return next_world


def test_a_kernels_error_on_any_thread_reaches_the_caller():
    envs, face = ww.batch(Reader(), ROWS), ww.to_gymnasium(Reader())
    state, actions = envs.reset(jax.random.key(0))[1], np.arange(ROWS) % 4
    with pytest.raises(Exception, match="IndexError"):
        jax.block_until_ready(envs.step(state, np.append(actions[1:], 8)))
    agree(envs.step(state, actions)[1].reward, np.float32(actions))
    face.reset()
    with pytest.raises(IndexError):
        face.step(8)
    assert face.step(3)[1] == 3
