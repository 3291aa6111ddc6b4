import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Noise, Slider, Walk, variant

import worldwright as ww

RIGHT = jnp.ones(1)


def test_the_step_limit_ends_an_episode_without_terminating_it():
    env = Slider(max_steps=2)
    _, state = env.reset()
    flags = []
    for _ in range(4):
        _, state, reward, done = env.step(state, RIGHT)
        flags.append((bool(reward != 0), bool(done), bool(env.was_terminated(state))))
    assert flags == [(True, False, False), (True, True, False), (False, True, False), (False, True, False)]
    assert state.step_count == 2


def test_a_terminal_state_on_the_last_step_is_terminal_and_stays_so():
    env = Slider(speed=5.0, max_steps=1)
    _, state, reward, done = env.step(env.reset()[1], RIGHT)
    assert done & env.was_terminated(state) & (reward < -2)
    _, state, reward, done = env.step(state, -RIGHT)
    assert done & env.was_terminated(state) & (reward == 0)


def test_no_key_means_key_zero_and_old_style_keys_work():
    env = Slider()
    assert env.reset()[0] == env.reset(jax.random.key(0))[0] == env.reset(jax.random.PRNGKey(0))[0]
    assert env.reset()[0] != env.reset(jax.random.key(1))[0]
    assert env.reset(jax.random.key(1, impl="rbg"))[0].shape == (1,)


def test_each_hook_call_gets_its_own_key():
    episode = ww.rollout(variant(Noise, terminal=lambda self, world: False))
    assert len(np.unique(episode.observations)) == 12


def test_own_state_types_tell_termination_by_their_fields():
    walk = Walk()
    assert ww.rollout(walk, actions=[1, 1, 1]).terminated
    cut = ww.rollout(walk, actions=[0] * 9)
    assert (len(cut), cut.terminated, cut.truncated) == (6, False, True)
    assert walk.was_terminated({"terminated": True, "done": True})
    with pytest.raises(ww.WorldwrightError, match="does not tell a terminal state from the step limit"):
        walk.was_terminated((1, 2))


class Links(NamedTuple):
    mass: float
    count: int


class Nested(Slider):
    static = "dt"
    gravity = 9.8

    def __init__(self, inner=None, dt: float = 0.1):
        super().__init__()
        self.inner, self.dt, self.name, self.flag = inner, dt, "text", True
        self.parts = {"z": [np.ones(2), 3], "a": Links(np.float64(2.0), 4)}


def test_floats_and_arrays_are_traced_through_containers_and_wrapped_environments():
    names = [path[0].name for path, _ in jax.tree.leaves_with_path(Nested(Slider(speed=1)))]
    assert names == ["gravity", "inner.speed", "inner.spread", "parts.z.0", "parts.a.mass", "speed", "spread"]
    copy = jax.tree.map(lambda leaf: 2 * leaf, Nested(Slider()))
    assert (copy.gravity, copy.dt, copy.inner.speed, copy.parts["a"]) == (19.6, 0.1, 0.2, Links(4.0, 4))
    assert list(copy.parts) == ["z", "a"]


def test_an_int_for_a_float_parameter_is_traced_also_in_a_dataclass():
    @dataclasses.dataclass
    class Data(Noise):
        rate: float = 0.5
        size: int = 3

    assert jax.tree.leaves(Data(2, 2)) == [2.0]
    assert jax.tree.structure(Slider(speed=1)) == jax.tree.structure(Slider(speed=np.float64(0.5)))


def test_static_values_are_compared_by_type_and_content():
    def structure(value):
        env = Slider()
        env.value = value
        return jax.tree.structure(env)

    @dataclasses.dataclass
    class Config:
        size: int

    def scaled(by):
        return lambda x: by * x

    for make in (Config, scaled, lambda n: spaces.Box(0, 1 + n * 1e-6, (1,)), lambda n: {n}):
        assert structure(make(1)) == structure(make(1)) != structure(make(2))
    assert structure(True) != structure(1)
    config = Config(1)
    before = structure(config)
    config.size = 2
    assert structure(config) != before


def test_sampling_a_space_does_not_change_the_environment():
    env = Slider()
    before = jax.tree.structure(env)
    env.action_space.sample(), repr(env.action_space)
    assert jax.tree.structure(env) == before


def test_a_mutated_container_or_class_attribute_takes_effect():
    class Own(Nested):
        pass

    read, env = jax.jit(lambda env: env.gravity * env.parts["z"][1]), Own()
    assert read(env) == pytest.approx(29.4)
    Own.gravity, env.parts["z"][1] = 1.0, 5
    assert read(env) == 5


def test_a_stored_method_reads_the_rebuilt_instance():
    env = Slider()
    env.move = env.transition
    faster = jax.tree.map(lambda leaf: 10 * leaf, env)
    assert faster.move(0.0, 1.0, None) == 1.0


def test_placeholders_keep_their_slots():
    env = Nested(Slider())
    for placeholder in (None, 0, object()):
        stand_in = jax.tree.map(lambda _, value=placeholder: value, env)
        assert jax.tree.structure(stand_in, is_leaf=lambda x: x is None) == jax.tree.structure(env)
    assert jax.grad(lambda env: env.speed**2)(Slider(3.0)).speed == 6


def test_spaces_may_be_computed_from_traced_attributes():
    env = variant(Slider, action_space=property(lambda self: spaces.Box(-self.speed, self.speed, (1,))))
    assert ww.evaluate(env, episodes=2).mean_length == 100


def test_integers_that_would_wrap_are_refused():
    env = Slider()
    env.table = np.array([2**40])
    with pytest.raises(ww.WorldwrightError, match=r"Slider.table holds integers that do not fit int32"):
        ww.batch(env, 2)


def branching(self, world, action, key):
    if action[0] > 0:
        return world
    return -world


def counting(self, world, action, key):
    inverse = 1 / self.speed
    return world + len(range(int(inverse))) * self.spread


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"observe": ww.Env.observe}, r"no `observe` hook. Add the method observe\(self, world\)"),
        ({"action_space": None}, "has no action_space"),
        ({"action_space": spaces.Text(3)}, "not made of fixed-size arrays"),
        ({"transition": branching}, r"(?s)Python's `if`.*in branching:\s+if action\[0\] > 0.*jnp.where.*ww.kernel"),
        ({"transition": counting}, r"(?s)needs to know self.speed, but.*static = \('speed',\)"),
        ({"transition": lambda s, w, a, k: w * np.sqrt(s.spread)}, r"static = \('spread',\)"),
        ({"transition": lambda s, w, a, k: np.sin(w)}, "(?s)NumPy was given.*jax.numpy"),
        ({"transition": lambda s, w, a, k: jnp.tile(w, 2)}, r"changed shape, from \(1,\) to \(2,\)"),
        ({"transition": lambda s, w, a, k: w.astype(int)}, "changed dtype, from float32 to int32"),
        ({"transition": lambda s, w, a, k: None}, "Is a `return` missing"),
        ({"initial": lambda s, k: {"name": "x"}}, r"holds a str at \['name'\]"),
        ({"observe": lambda s, w: w[0]}, r"observation of Variant has shape \(\), but must have shape \(1,\)"),
        ({"reward": lambda s, w, a, n: n}, r"reward has shape \(1,\), but must be one number"),
        ({"terminal": lambda s, w: w > 1}, r"terminal gave shape \(1,\)"),
        ({"step": lambda s, state, a: (1, 2, 3, 4, 5)}, r"must return \(obs, state, reward, done\), but gave 5"),
    ],
)
def test_a_faulty_environment_gets_a_message_with_the_cure(members, message):
    with pytest.raises(ww.WorldwrightError, match=message):
        ww.batch(variant(Slider, **members), 2)


def test_the_suggested_static_name_mends_the_fault():
    envs = ww.batch(variant(Slider, transition=counting, static=("speed",)), 1)
    obs, state = envs.reset(jax.random.key(0))
    assert envs.step(state, np.ones((1, 1)))[1].final_obs == obs + 10


def test_a_users_own_exception_is_left_alone():
    with pytest.raises(AttributeError, match="sped"):
        ww.batch(variant(Slider, observe=lambda self, world: self.sped), 2)


def test_an_action_of_the_wrong_shape_or_kind_is_refused():
    with pytest.raises(ValueError, match=r"has shape \(3,\), but must have shape \(1,\)"):
        Slider().step(Slider().reset()[1], jnp.zeros(3))
    with pytest.raises(ValueError, match="needs integers"):
        Noise().step(Noise().reset()[1], 0.5)
