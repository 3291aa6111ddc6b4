"""Faults planted in a small ww.Env and in the built-ins."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from team_worlds import Candles

import worldwright as ww
from worldwright.checker.brief import check_briefly
from worldwright.envs.classic import CartPole, MountainCar, Pendulum
from worldwright.sources.source import resolve

COUNTER = itertools.count()


class Slider(ww.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1.0, 1.0, (1,))
    max_steps = 20

    def initial(self, key):
        return jax.random.uniform(key, (1,), minval=-1.0)

    def transition(self, world, action, key):
        return world + 0.1 * action + 0.01 * self.noise(world, key)

    def noise(self, world, key):
        return 0.0

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return -jnp.abs(next_world[0])


def slider(**members):
    return type("Planted", (Slider,), members)


def kinds(env, **options):
    report = ww.check(env, effort=0.1, **options)
    assert not [finding.seen for finding in report.findings if "stopped by" in finding.seen]
    return {finding.kind for finding in report.faults}


def counting(self, world, key):
    self.calls = getattr(self, "calls", 0) + 1
    return 0.0


def in_a_loop(self, world, key):
    return jax.lax.fori_loop(0, 3, lambda _, total: total + jax.random.normal(key), 0.0)


def split_in_a_loop(self, world, key):
    return jax.lax.scan(lambda total, own: (total + jax.random.normal(own), None), 0.0, jax.random.split(key, 3))[0]


class Own(NamedTuple):
    x: jax.Array
    key: jax.Array
    done: jax.Array


class KeepsItsKey(Slider):
    def reset(self, key=None):
        return jnp.zeros(1), Own(jnp.zeros(1), key, jnp.array(False))

    def step(self, state, action):
        x = state.x + action + jax.random.normal(state.key)
        return x, state._replace(x=x), x[0], state.done

    def was_terminated(self, state):
        return state.done


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        (slider(noise=lambda self, world, key: jax.random.normal(jax.random.key(0))), "key-ignored"),
        (slider(initial=lambda self, key: jax.random.normal(jax.random.PRNGKey(1), (1,))), "key-ignored"),
        (slider(noise=lambda self, world, key: jax.random.normal(key) * jax.random.uniform(key)), "key-reused"),
        (slider(noise=in_a_loop), "key-reused"),
        (KeepsItsKey, "key-reused"),
        (slider(noise=counting), "hidden-state"),
        (slider(noise=lambda self, world, key: np.random.normal()), "global-rng"),
    ],
)
def test_the_cheap_checks_see_keys_and_hidden_state_without_compiling(env, kind, compilations):
    with pytest.warns(UserWarning, match=kind):
        check_briefly(resolve(env))
    assert not compilations


@pytest.mark.parametrize(
    "noise",
    [
        split_in_a_loop,
        lambda self, world, key: jax.lax.cond(world[0] > 0, jax.random.normal, jax.random.uniform, key),
        lambda self, world, key: sum(jax.random.gamma(own, 2.0) for own in jax.random.split(key)),
        lambda self, world, key: (
            jax.random.poisson(key, 3.0) + jax.random.randint(jax.random.fold_in(key, 9), (), 0, 3)
        ),
    ],
)
def test_sound_uses_of_keys_pass(noise):
    check_briefly(resolve(slider(noise=noise)))


def mixing_rows(self, world, key):
    shape = jax.ShapeDtypeStruct((1,), jnp.float32)
    return 100 * jax.pure_callback(
        lambda x: np.asarray(x) - np.mean(np.asarray(x)), shape, world, vmap_method="broadcast_all"
    )


def unbatchable(self, world, key):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct((1,), jnp.float32), world)


class Bonus(Slider):
    """Also keeps an object that no other instance equals."""

    def __init__(self):
        self.token = object()

    def step(self, state, action):
        obs, state, reward, done = super().step(state, action)
        return obs, state, reward + 1, done


class WeaklyTyped(KeepsItsKey):
    def reset(self, key=None):
        return jnp.zeros(1), Own(0.0, key, jnp.array(False))

    def step(self, state, action):
        x = state.x + action[0]
        return x[None], state._replace(x=x), x, jnp.abs(x) > 2


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (slider(noise=lambda self, world, key: 1.0 if world[0] > 0 else 0.0), {"not-jittable"}),
        (slider(noise=lambda self, world, key: jnp.zeros(2)), {"state-drift"}),
        (slider(observe=lambda self, world: world[0]), {"obs-shape"}),
        (slider(action_space=None), {"bad-space"}),
        (slider(noise=lambda self, world, key: 1 / 0), {"raises"}),
        (slider(noise=lambda self, world, key: float(next(COUNTER))), {"hidden-state"}),
        (slider(noise=unbatchable), {"not-vmappable"}),
        (slider(noise=mixing_rows), {"batch-mismatch"}),
        (Bonus, {"reward-after-end", "retracing"}),
        (WeaklyTyped, {"state-drift"}),
    ],
)
def test_faults_of_compiled_environments(env, expected):
    assert expected <= kinds(env)


def test_rounding_at_a_threshold_is_no_mismatch():
    def rounded_up_in_a_batch(x):
        return np.nextafter(x, np.float32(1)) if x.ndim > 1 else x

    def observe(self, world):
        shape = jax.ShapeDtypeStruct((1,), jnp.float32)
        return 1.0 * (jax.pure_callback(rounded_up_in_a_batch, shape, world, vmap_method="broadcast_all") > 0.5)

    on_the_edge = slider(initial=lambda self, key: jnp.full(1, 0.5), transition=lambda self, w, *_: w, observe=observe)
    assert "batch-mismatch" not in kinds(on_the_edge)


class TimedPole(CartPole):
    """Only a policy that balances it meets the limit."""

    def was_terminated(self, state):
        return state.done


class NarrowPendulum(Pendulum):
    observation_space = spaces.Box(-4.0, 4.0, (3,))

    def reward(self, world, action, next_world):
        return jnp.log(jnp.abs(action[0]))


class StuckCar(MountainCar):
    def transition(self, world, action, key):
        return super().transition(world, jnp.ones_like(action), key)


def test_faults_planted_in_built_ins():
    assert {finding.kind for finding in ww.check(TimedPole(max_steps=150)).faults} == {"timeout-as-termination"}
    assert kinds(NarrowPendulum) == {"obs-out-of-space", "reward-nonfinite"}
    assert kinds(StuckCar) == {"dead-action"}


def test_a_finding_replays_with_rollout():
    env = slider(observation_space=spaces.Box(-2.0, 2.0, (1,)))
    (finding,) = ww.check(env, effort=0.1).faults
    seen = np.abs(ww.rollout(env, seed=finding.seed, actions=finding.actions, jit=True).observations)
    assert seen[-1] > 2 >= seen[:-1].max()


def test_state_that_restart_carries_over_is_no_leak_and_the_report_has_its_figures():
    report = ww.check(slider(restart=lambda self, world, key: world / 2), effort=0.1)
    report.assert_ok()
    assert (report.traits, "ppo" in report.agents) == (["BoxContinuousActionEnv"], True)
    assert min(report.compile_seconds, report.steps_per_second) > 0
    assert report.return_range[0] < report.reward_range[0] < report.reward_range[1] <= 0


def test_several_agents_are_checked_one_by_one():
    (finding,) = [finding for finding in ww.check(Candles, effort=0.1).faults if finding.kind == "dead-action"]
    assert "candle_0" in finding.seen
    assert "keeper" not in finding.seen
    assert len(ww.rollout(Candles, seed=finding.seed, actions=finding.actions)) == len(finding.actions)
