"""Any nesting of spaces trains, loads and exports, or is refused by one of our own errors."""

import string

import gymnasium
import jax
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import DQN, PPO
from worldwright.core.spaces.mapping import array_space, decoded, encoded
from worldwright.core.spaces.plain import leaf_spaces, leaves_of, rebuilt
from worldwright.core.spaces.stored import space_from_json, space_to_json

QUIETLY = {"progress": False, "check": False, "eval_episodes": 0, "workers": 0}
ONE_UPDATE = PPO(num_envs=2, rollout_steps=8, epochs=1, minibatches=1, hidden=(4,), initial_log_std=1)


def random_box(rng):
    shape = [(), (1,), (3,), (2, 2)][rng.integers(4)]
    dtype = [np.float32, np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, bool][rng.integers(8)]
    if dtype is bool:
        return spaces.Box(0, 1, shape, bool)
    low, high = [(0, 5), (3, 120), (0, np.inf), (-np.inf, 7), (-np.inf, np.inf), (0.1, 0.7), (2, 2)][rng.integers(7)]
    if np.dtype(dtype).kind != "f" and (low == 0.1 or (dtype is np.uint8 and np.inf in (-low, high))):
        low, high = 1, 100
    return spaces.Box(np.full(shape, low, dtype) if low == 0.1 else low, high, shape, dtype)


def random_space(rng, observed, depth=0):
    kinds = [
        lambda: random_box(rng),
        lambda: random_box(rng),
        lambda: spaces.Discrete(rng.integers(1, 5), start=rng.integers(-2, 3)),
        lambda: spaces.MultiDiscrete(rng.integers(1, 4, (2, 2)), start=rng.integers(-2, 3, (2, 2))),
        lambda: spaces.MultiBinary([3, (2, 2)][rng.integers(2)]),
    ]
    if observed:
        kinds += [lambda: spaces.Text(5, min_length=0, charset="ab é")]
    if depth < 2:
        inner = lambda: random_space(rng, observed, depth + 1)  # noqa: E731
        kinds += [lambda: spaces.Dict([(key, inner()) for key in "zam"[: rng.integers(1, 4)]])] * (4 - 3 * depth)
        kinds += [lambda: spaces.Tuple([inner() for _ in range(rng.integers(1, 4))])] * (4 - 3 * depth)
        kinds += [lambda: spaces.Sequence(inner()), lambda: spaces.Sequence(random_box(rng), stack=True)] * observed
    if depth and rng.random() < 0.03:
        return spaces.OneOf([spaces.Discrete(2), spaces.Discrete(3)]) if observed else spaces.Text(3)
    return kinds[rng.integers(len(kinds))]()


class Sampled(gymnasium.Env):
    """It shows samples of its space, and insists on actions that lie in theirs, in its dtypes."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.time, _ = 0, seed is None or self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        for space, part in zip(leaf_spaces(self.action_space), leaves_of(self.action_space, action), strict=True):
            assert isinstance(space, spaces.Discrete) or part.dtype == space.dtype
        self.time += 1
        return self.observation_space.sample(), 1.0, self.time == 3, False, {}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def equal(first, second):
    (a, form), (b, other) = jax.tree.flatten(first), jax.tree.flatten(second)
    return form == other and all(map(np.array_equal, a, b))


def exported_action(policy, obs):
    policy.export("policy.onnx")
    session, space = onnxruntime.InferenceSession("policy.onnx"), policy.observation_space
    parts = zip(session.get_inputs(), leaf_spaces(space), leaves_of(space, encoded(space, obs)), strict=True)
    outputs = session.run(None, {port.name: np.asarray(x, leaf.dtype)[None] for port, leaf, x in parts})
    return rebuilt(policy.action_space, [output[0, ...] for output in outputs])


def trains_or_is_refused(seed):
    rng = np.random.default_rng(seed)
    env = Sampled(random_space(rng, observed=True), random_space(rng, observed=False))
    if "OneOf" in repr(env.observation_space) or "Text" in repr(env.action_space):
        with pytest.raises(ww.WorldwrightError, match=r"(OneOf.*TransformObservation|Text.*TransformAction)"):
            ww.train(env, ONE_UPDATE, 1, **QUIETLY)
        return
    policy = ww.load(ww.train(env, ONE_UPDATE, 1, **QUIETLY).path)
    assert len(ww.rollout(env, policy, sample=True)) == len(ww.rollout(env)) == 3
    obs, _ = env.reset(seed=1)
    env.step(action := policy(obs))
    for ours, theirs in zip(*map(jax.tree.leaves, (action, exported_action(policy, obs))), strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=2e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize("seed", range(6))
def test_random_spaces_train_with_every_action_inside_its_space(seed):
    trains_or_is_refused(seed)


def test_random_observations_come_back_from_their_arrays_and_their_spaces_from_json():
    for seed in range(200):
        if "OneOf" not in repr(declared := random_space(np.random.default_rng(seed), observed=True)):
            space, _ = array_space(declared), declared.seed(seed)
            arrays = encoded(space, obs := declared.sample())
            assert [np.shape(x) for x in leaves_of(space, arrays)] == [leaf.shape for leaf in leaf_spaces(space)]
            assert equal(encoded(space, arrays), arrays)
            assert equal(decoded(space, arrays, declared), obs), declared
            assert space_from_json(space_to_json(space)) == space


class Errand(gymnasium.Env):
    """A text names a side, and a sequence's last item an amount. Each pays up to 1 at each of five steps."""

    observation_space = spaces.Dict(
        mission=spaces.Text(20, charset=string.ascii_lowercase + " "), history=spaces.Sequence(spaces.Box(-1, 1, ()))
    )
    action_space = spaces.Dict(side=spaces.Discrete(2), amount=spaces.Box(-np.inf, np.inf, ()))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next(), {}

    def step(self, action):
        reward = float(action["side"] == self.side) + float(action["amount"] * self.history[-1] > 0)
        self.time += 1
        return self._next(), reward, self.time == 5, False, {}

    def _next(self):
        self.side = self.np_random.integers(2)
        self.history = tuple(self.np_random.choice(np.float32([-1, 1]), self.np_random.integers(1, 30)))
        return {"mission": ["red then blue", "blue then red"][self.side], "history": self.history}


def test_a_policy_uses_text_and_sequences_to_choose_and_to_measure_out():
    run = ww.train(Errand, PPO(num_envs=8, rollout_steps=32, gamma=0.5, hidden=(16,)), 4000, **QUIETLY)
    assert ww.evaluate(Errand, run.policy, 10).mean_return > 9.5
    episode = ww.rollout(Errand, run.policy)
    assert episode.observations["mission"][0].endswith(("red", "blue"))
    episode.save_gif("episode.gif")


def test_a_function_gets_text_and_sequences_as_they_were_given():
    def expert(obs):
        return {"side": int(obs["mission"].startswith("blue")), "amount": obs["history"][-1]}

    assert ww.evaluate(Errand, expert, 2).mean_return == ww.evaluate(ww.batch(Errand, 2), expert, 2).mean_return == 10


def test_replay_holds_text_and_a_longer_one_is_refused_with_its_remedy():
    class Words(spaces.Space):
        def __init__(self, text):
            super().__init__(dtype=str)
            self.sample = lambda: text

    agent = DQN(hidden=(4,), warm_up=8, buffer_size=128, batch_size=4)
    with pytest.raises(ww.WorldwrightError, match=r"600 bytes.*`max_length`"):
        ww.train(env := Sampled(Words("a" * 600), spaces.Discrete(2)), agent, 1, **QUIETLY)
    env.observation_space.max_length = 600
    assert ww.train(env, agent, 1, **QUIETLY).policy("go left") in (0, 1)


def test_a_mask_for_mixed_actions_binds_its_choices():
    class Masked(Sampled):
        def action_masks(self):
            return {"z": np.array([0, 0, 1]), "m": None, "a": (np.array([0, 1]), np.array([1, 0]))}

        def step(self, action):
            assert (action["z"], action["a"].tolist()) == (2, [1, 0])
            return super().step(action)

    actions = spaces.Dict(
        [("z", spaces.Discrete(3)), ("m", spaces.Box(0, 3, (1,), int)), ("a", spaces.MultiDiscrete([2, 2]))]
    )
    policy = ww.train(env := Masked(spaces.Discrete(2), actions), ONE_UPDATE, 1, **QUIETLY).policy
    assert len(ww.rollout(env)) == len(ww.rollout(env, policy)) == 3
