"""Tables of data in a `ww.Env`."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from jax import lax

import worldwright as ww

PRICES = np.random.default_rng(0).random(100)


class Market(ww.Env):
    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), 10
    last_start = 89

    def __init__(self, price=PRICES):
        self.price, self.fee = price, 0.5

    def initial(self, key):
        return jax.random.randint(key, (), 0, self.last_start + 1)

    def transition(self, world, action, key):
        return world + 1

    def look(self, now):
        return self.price[now]

    def observe(self, world):
        return jnp.reshape(self.look(world), 1)

    def reward(self, world, action, after):
        return action * (self.look(world) - self.fee)


def market(look, *args, **members):
    return type("Market", (Market,), {"look": look} | members)(*args)


SPLIT = pd.Series(PRICES, index=range(800, 900))  # as the later part of a longer table
FRAME = pd.DataFrame({"price": SPLIT, "day": "Monday", "load": 2 * SPLIT})


@pytest.mark.parametrize(
    "env",
    [
        Market(SPLIT),
        market(lambda self, now: lax.dynamic_slice(self.price, (now,), (1,))[0], SPLIT),
        market(
            lambda self, now: (self.price * 2).sum() * 0 + jnp.asarray(self.price)[0] * 0 + self.price.iloc[now], SPLIT
        ),
        market(lambda self, now: self.price["load"][now] - self.price.price[now + 100 - len(self.price)], FRAME),
        market(
            lambda self, now: self.price.iloc[now]["load"] - self.price[["load", "price"]].to_numpy()[now, 1], FRAME
        ),
    ],
)
def test_series_and_frames_give_what_the_array_gives(env):
    wanted = ww.rollout(Market(), seed=3)
    assert ww.rollout(env, seed=3).total_reward == pytest.approx(wanted.total_reward, abs=1e-5)
    assert ww.evaluate(env, episodes=1, seed=3).mean_return == pytest.approx(wanted.total_reward, abs=1e-5)


def test_splits_of_a_series_share_a_batch():
    obs, _ = ww.batch([Market(SPLIT * 0 + 1), Market(SPLIT * 0 + 2)]).reset(jax.random.key(0))
    assert obs.ravel().tolist() == [1, 2]


def test_a_table_passes_the_checker_where_its_reads_out_of_range_are_discarded_or_meant():
    def look(self, now):
        guarded = jnp.where(now + 50 < 100, self.price[now + 50], 0.0)
        return (
            self.price[now]
            + guarded
            + self.price.at[now + 60].get(mode="clip")
            + jnp.take(self.price, now + 70, mode="wrap")
        )

    report = ww.check(market(look, SPLIT), effort=0.05)
    assert [
        finding.seen for finding in report.findings if finding.severity != "note" or "stopped" in finding.seen
    ] == []


@pytest.mark.parametrize(
    ("look", "text"),
    [
        (lambda self, now: self.price[now - 1 + (now == 0)] + self.price[now + 1], "self.price[now + 1]"),
        (lambda self, now: self.price[now + jnp.arange(2)].sum(), "jnp.arange(2)"),
        (lambda self, now: lax.dynamic_slice(self.price, (now,), (2,))[0], "dynamic_slice"),
        (lambda self, now: jnp.nan_to_num(jnp.take(self.price, now + 1)), "jnp.take"),
        (lambda self, now: self.price.at[now + 1].add(1.0).sum() + self.price[now], ".add(1.0)"),
        (lambda self, now: lax.fori_loop(0, 2, lambda i, total: total + self.price[now + i], 0.0), "fori_loop"),
    ],
)
def test_one_start_too_many_is_found_in_any_form_of_indexing(look, text):
    (fault,) = ww.check(env := market(look), effort=0.05).faults
    assert (fault.kind, text in fault.seen, "(100,) at step 10" in fault.seen) == ("index-out-of-range", True, True)
    assert ww.rollout(env, seed=fault.seed, actions=fault.actions, jit=True).states[-1].world == 99


def test_a_slice_at_a_traced_index_is_told_how_to_write_a_window():
    def look(self, now):
        first = self.price[now]
        return (self.price[now : now + 3] - first).sum()

    with pytest.raises(ww.WorldwrightError, match=r"(?s)now : now \+ 3.*data\[i \+ jnp.arange\(n\)\]"):
        ww.batch(market(look), 2)


def test_a_table_is_not_blamed_for_a_later_line():
    def look(self, now):
        price = self.price[now]
        return price if now > 3 else 0.0

    def charged(self, now):
        price = self.price[now]
        return price if self.fee > 0 else 0.0

    with pytest.raises(ww.WorldwrightError, match="Python's `if`"):
        ww.batch(market(look), 2)
    with pytest.raises(ww.WorldwrightError, match=r"static = \('fee',\)"):
        ww.batch(market(charged), 2)


def test_a_data_frame_with_dates_gets_no_fault():
    frame = pd.DataFrame({"date": pd.date_range("2024", periods=len(PRICES)), "close": PRICES})
    assert not ww.check(market(lambda self, now: self.price["close"][now], frame), effort=0.05).faults
