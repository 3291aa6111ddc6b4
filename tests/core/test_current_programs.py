"""A compiled program is reused only while all that it read is unchanged, and `update` changes what hooks read."""

import functools
import types
import zlib

import gymnasium
import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
from worlds import Counter, Slider, variant

import worldwright as ww
from worldwright.native.cache import _read_pickles, discard_damaged
from worldwright.runs.process import _decompress
from worldwright.wrappers import AffineRewWrapper, Randomize

PAY, TABLE, LOG = 1.0, np.ones(50_000, np.float32), []
settings = types.ModuleType("settings_of_a_user")
settings.pay = 1.0


class Config:
    pay = 1.0


class Tariff:
    __slots__ = ("pay",)

    def __call__(self):
        return self.pay


tariff = Tariff()
tariff.pay = 1.0


def helper():
    return PAY


jitted = jax.jit(helper)
in_numba = numba.njit(helper)


@ww.kernel
def in_a_kernel(x):
    return in_numba() + 0 * x


def closed():
    pay = 1.0

    def change(value):
        nonlocal pay
        pay = value

    return (lambda: pay), change


def set_global(value):
    globals()["PAY"] = value


READS = {
    "global": (lambda: PAY, set_global),
    "helper": (lambda: helper(), set_global),
    "jitted helper": (lambda: jitted(), set_global),
    "kernel": (lambda: in_a_kernel(0.0), set_global),
    "closure": closed(),
    "array in place": (lambda: TABLE[-1], lambda value: TABLE.put(-1, value)),
    "module": (lambda: settings.pay, functools.partial(setattr, settings, "pay")),
    "class": (lambda: Config.pay, functools.partial(setattr, Config, "pay")),
    "callable object": (lambda: tariff(), functools.partial(setattr, tariff, "pay")),
}


def paid(envs, **changes):
    _, state = envs.reset(jax.random.key(0))
    state = envs.update(state, **changes) if changes else state
    return float(envs.step(state, np.zeros((envs.num_envs, 1), np.float32))[1].reward[0])


@pytest.mark.parametrize("name", READS)
def test_a_changed_value_that_a_hook_reads_is_compiled_again(name, compilations):
    read, change = READS[name]
    env = variant(Slider, reward=lambda self, *_: read())
    try:
        for pay in (1.0, 5.0):
            change(pay)
            assert paid(ww.batch(AffineRewWrapper(env) if name == "global" else env, 2)) == pay
            if name == "helper":
                assert ww.rollout(env, max_steps=1, jit=True).total_reward == pay
        compilations.clear()
        paid(ww.batch(AffineRewWrapper(env) if name == "global" else env, 2))
        assert compilations == []
    finally:
        change(1.0)


def test_a_program_traced_after_a_change_is_not_kept_for_the_earlier_value():
    env = variant(Slider, reward=lambda self, *_: 2 * PAY)
    early = ww.batch(env, 2)
    set_global(5.0)
    paid(early)
    set_global(1.0)
    assert paid(ww.batch(env, 2)) == 2


def test_logging_from_a_hook_and_changing_a_traced_class_attribute_compile_nothing(compilations):
    env = variant(Slider, bonus=1.0, reward=lambda self, *_: LOG.append(1) or self.bonus)
    paid(ww.batch(env, 2))
    type(env).bonus = 3.0
    compilations.clear()
    assert (paid(ww.batch(env, 2)), compilations) == (3, [])


@pytest.mark.parametrize(
    "make",
    [lambda self: lambda: self.speed, lambda self: jax.jit(self.pay), lambda self: functools.partial(self.pay, 1)],
    ids=["lambda", "jit", "partial"],
)
def test_update_reaches_a_function_that_was_made_in_the_constructor(make):
    class Stored(Slider):
        def __init__(self):
            super().__init__(speed=1.0)
            self.stored = make(self)

        def pay(self, times=1):
            return times * self.speed

        def reward(self, *_):
            return self.stored()

    assert paid(ww.batch(Stored(), 2), speed=5.0) == 5


class Derived(Slider):
    def __init__(self):
        super().__init__()
        self.mass, self.weight, self.shade = 1.0, 10.0, 0.5

    def reward(self, *_):
        return self.weight

    def render(self, world):
        return jnp.full((2, 2, 3), 255 * self.shade, "uint8")


def test_changing_an_attribute_that_nothing_reads_is_refused():
    envs = ww.batch(Derived(), 2)
    assert paid(envs, weight=3.0, shade=0.1) == 3
    hosted = ww.batch(lambda: gymnasium.make("CartPole-v1"), 1, workers=0)
    _, state = hosted.reset(jax.random.key(0))
    state = hosted.update(state, gravity=1.0)
    for change in (
        lambda: paid(envs, mass=5.0),
        lambda: Randomize(Derived(), mass=(5.0, 6.0)),
        lambda: hosted.update(state, masscart=5.0),  # only its `total_mass` is used
    ):
        with pytest.raises(ww.WorldwrightError, match=r"Changing `mass\w*` would have no effect"):
            change()
    counters = ww.batch(Counter, 1, workers=0)
    state = counters.update(counters.reset(jax.random.key(0))[1], pay=2.0)
    assert counters.step(state, np.zeros(1, int))[1].reward == [2]


@pytest.mark.parametrize(
    ("read", "whole"), [(_decompress, zlib.compress(bytes(range(256)))), (_read_pickles, b"\x80\x05K\x01." * 2)]
)
def test_cache_entries_that_were_cut_short_are_discarded(tmp_path, read, whole):
    for name, data in {"whole": whole, "cut": whole[:-2], "empty": b""}.items():
        (tmp_path / f"{name}-cache").write_bytes(data)
    discard_damaged(tmp_path, "*-cache", read)
    assert [file.name for file in tmp_path.glob("*e-cache")] == [file.name for file in tmp_path.glob("[!.]*")]
    assert (tmp_path / "whole-cache").read_bytes() == whole
    (tmp_path / "whole-cache").write_bytes(whole[:3])
    discard_damaged(tmp_path, "*-cache", read)
    assert not list(tmp_path.glob("[!.]*"))
