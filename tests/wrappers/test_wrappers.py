import copy

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Counter, Endless, Slider, Walk, play, variant

import worldwright as ww
from worldwright.wrappers import (
    ActionRepeat,
    AffineRewWrapper,
    AntFlippedWrapper,
    AntNoWallFlippedWrapper,
    Flatten,
    FrameStack,
    LogRewWrapper,
    Randomize,
    RescaleAction,
    TimeLimit,
    Wrapper,
)

KEY = jax.random.key(0)
EVERY = {
    "base": Wrapper,
    "affine": AffineRewWrapper,
    "limit": lambda env: TimeLimit(env, 50),
    "repeat": lambda env: ActionRepeat(env, 1),
    "stack": lambda env: FrameStack(env, 2),
    "flatten": Flatten,
    "randomize": Randomize,
}


@pytest.mark.parametrize("wrap", EVERY.values(), ids=EVERY)
def test_wrappers_honour_overrides_and_keep_endings_apart(wrap):
    actions = np.tile([1, 0], (12, 1))
    _, wrapped = play(ww.batch(wrap(Walk()), 2), actions)
    assert wrapped.terminated[:, 0].tolist() == [False, False, True] * 4
    assert wrapped.truncated[:, 1].tolist() == ([False] * 5 + [True]) * 2
    assert (wrapped.terminated.sum(), wrapped.truncated.sum()) == (4, 2)
    assert wrapped.reward[:3, 0] == pytest.approx([-0.1, -0.1, 1])


def test_hooks_and_attributes_pass_through_a_whole_stack():
    inner = variant(
        Slider,
        restart=lambda self, world, key: world / 2,
        render=lambda self, world: np.full((1, 1, 3), 10 * self.speed, np.uint8),
        make_batch=lambda self, n: pytest.fail("the wrappers were left out"),
    )
    inner.max_steps, inner.spread = 1, 0.0
    env = Randomize(inner, speed=(1, 1))
    for name in ("affine", "limit", "repeat", "flatten", "base"):
        env = EVERY[name](env)
    _, steps = play(ww.batch(env, 1), np.ones((3, 1, 1)))
    assert (steps.obs.ravel().tolist(), steps.info["speed"].ravel().tolist()) == ([0.5, 0.75, 0.875], [1] * 3)
    assert next(ww.rollout(env, jit=True).frames()).tolist() == [[[10] * 3]]
    assert (env.spread, env.unwrapped, hasattr(Wrapper(Slider()), "render")) == (0, inner, False)


def test_users_wrappers_may_map_or_override_step():
    class Mirrored(Wrapper):
        def map_action(self, action):
            return -action

        def map_observation(self, obs):
            return 10 * obs

    class Bonus(Wrapper):
        def step(self, state, action):
            obs, state, reward, done = self.env.step(state, action)
            return obs, state, reward + 1, done

    _, steps = play(ww.batch(Bonus(Mirrored(Slider(0.5, 0.0))), 1), np.ones((1, 1, 1)))
    assert (steps.obs.item(), steps.reward.item()) == (-5, 0.5)
    with pytest.raises(ValueError, match=r"wraps an instance of ww\.Env"):
        TimeLimit(Counter(), 3)


@pytest.mark.parametrize(
    ("wrap", "earned"),
    [
        (LogRewWrapper, 0.6),
        (lambda env: AffineRewWrapper(env, 2, 3), 9),
        (lambda env: LogRewWrapper(env, floor=np.e), 0.62),
    ],
)
def test_one_name_serves_both_kinds(wrap, earned):
    hosted, compiled = wrap(Counter()), wrap(Endless())
    assert (isinstance(hosted, gymnasium.Wrapper), isinstance(compiled, ww.Env)) == (True, True)
    assert type(hosted).__mro__[1] is type(compiled).__mro__[1]
    assert not hasattr(hosted, "reward_range")
    for env in (hosted, compiled, copy.deepcopy(compiled)):
        assert env.reward(1.0) == pytest.approx(earned)
        assert play(ww.batch(env, 1), np.zeros((1, 1), int))[1].reward.item() == pytest.approx(earned)
    state, rewards = compiled.reset()[1], []
    for _ in range(6):
        _, state, reward, _ = compiled.step(state, 0)
        rewards.append(float(reward))
    assert rewards == pytest.approx([earned] * 4 + [0, 0])


def test_a_gymnasium_wrapper_survives_its_spec_and_a_worker():
    env = AffineRewWrapper(gymnasium.make("CartPole-v1"), r_scale=5)
    assert isinstance(env, gymnasium.RewardWrapper)
    assert gymnasium.make(env.spec).reward(1) == 5
    assert play(ww.batch(env, 1, workers=1), np.zeros((1, 1), int))[1].reward.item() == 5


def test_a_reward_with_no_logarithm_raises_where_it_can():
    for env in (Slider(), ww.to_gymnasium(Slider())):
        with pytest.raises(ValueError, match=r"no logarithm\. Give it a floor"):
            ww.rollout(LogRewWrapper(env))


def test_goal_rewards_follow_the_reward_wrapper_and_leave_with_flattening():
    env = ww.make("Maze2D-Medium-v0", dense_reward=False)
    assert AffineRewWrapper(env, -1).compute_reward(np.zeros(2), np.ones(2), {}) == -1
    hosted = AffineRewWrapper(ww.to_gymnasium(env), -1)
    assert hosted.get_wrapper_attr("compute_reward")(np.zeros(2), np.ones(2), {}) == -1
    assert not hasattr(Flatten(env), "compute_reward")


def test_a_time_limit_cuts_off_and_a_terminal_last_step_terminates():
    _, steps = play(ww.batch(TimeLimit(Walk(), 3), 2), np.tile([1, 0], (3, 1)))
    assert (steps.terminated[2].tolist(), steps.truncated[2].tolist()) == ([True, False], [False, True])


def test_repeats_add_up_rewards_and_stop_at_the_end():
    episode = ww.rollout(ActionRepeat(Walk(), 2), actions=[1] * 5)
    assert (episode.observations.ravel().tolist(), episode.terminated) == ([0, 2, 3], True)
    assert episode.rewards == pytest.approx([-0.2, 1])


def test_rescaled_actions_reach_the_inner_bounds():
    env = RescaleAction(variant(Slider, action_space=spaces.Box(2.0, 6.0, (1,))), 0, 1)
    assert env.action_space == spaces.Box(0.0, 1.0, (1,))
    assert [env.map_action(np.float32([share])).item() for share in (-1, 0, 0.25, 1)] == [2, 2, 3, 6]
    with pytest.raises(ValueError, match="needs a Box"):
        RescaleAction(Walk())


class Mixed(Endless):
    observation_space = spaces.Dict(
        z=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 9, (2, 2))]),
        a=spaces.MultiDiscrete([2, 5]),
        action_mask=spaces.MultiBinary(2),
    )

    def transition(self, world, action, key):
        return world + 1

    def observe(self, world):
        n = world[0].astype(int)
        return {"z": (1 + n % 3, n + jnp.arange(4.0).reshape(2, 2)), "a": jnp.array([1, n]), "action_mask": jnp.ones(2)}


def test_flatten_and_frame_stack_agree_with_gymnasiums():
    def seen(env):
        return [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(4)), env.reset()[0]]

    def plain():
        space = spaces.Dict([(name, Mixed.observation_space[name]) for name in "za"])
        return gymnasium.wrappers.TransformObservation(
            ww.to_gymnasium(Mixed()), lambda o: {k: o[k] for k in "za"}, space
        )

    flat = ww.to_gymnasium(Flatten(Mixed()))
    for ours, theirs in zip(seen(flat), seen(gymnasium.wrappers.FlattenObservation(plain())), strict=True):
        assert ours in flat.observation_space
        np.testing.assert_array_equal(ours["observation"], theirs)
    stacked = ww.to_gymnasium(FrameStack(Mixed(), 3))
    for ours, theirs in zip(seen(stacked), seen(gymnasium.wrappers.FrameStackObservation(plain(), 3)), strict=True):
        assert ours in stacked.observation_space
        assert ours.pop("action_mask").shape == (2,)
        jax.tree.map(np.testing.assert_array_equal, ours, theirs)


def test_groups_are_wrapped_agent_by_agent():
    class Pair(Slider):
        groups = {"crew": 2}  # noqa: RUF012
        observation_space, action_space = {"crew": Slider.observation_space}, {"crew": Slider.action_space}

        def initial(self, key):
            return jnp.zeros((2, 1))

        def transition(self, world, action, key):
            return world + action["crew"]

        def observe(self, world):
            return {"crew": world}

        def reward(self, world, action, next_world):
            return {"crew": next_world[:, 0]}

        terminal, info = ww.Env.terminal, None

    env = AffineRewWrapper(Flatten(FrameStack(ActionRepeat(RescaleAction(Pair(), 0, 1), 2), 2)), 1)
    _, steps = play(ww.batch(env, 1), {"crew": np.float32([0, 1]).reshape(1, 1, 2, 1)})
    assert (steps.obs["crew"].tolist(), steps.reward["crew"].tolist()) == ([[[[0, -2], [0, 2]]]], [[[-2, 4]]])


def test_randomize_redraws_each_episode_and_holds_within_it():
    envs = ww.batch(Randomize(Slider(max_steps=2), speed=(0.1, 0.3), spread=lambda key: 0.0), 200)
    _, steps = play(envs, np.ones((4, 200, 1)))
    speeds = steps.info["speed"]
    np.testing.assert_allclose(steps.final_obs[..., 0], speeds * np.array([[1], [2], [1], [2]]), rtol=1e-6)
    assert (speeds[0] == speeds[1]).all()
    assert (speeds[1] != speeds[2]).all()
    assert 0.1 <= speeds.min() < 0.11 < 0.29 < speeds.max() <= 0.3
    state = envs.update(envs.reset(KEY)[1], ranges={"speed": (0.5, 0.5)})
    assert (jax.lax.scan(envs.step, state, np.ones((3, 200, 1)))[1].info["speed"][2] == 0.5).all()
    for ranges, message in (
        ({"sped": (0, 1)}, "Did you mean"),
        ({"max_steps": (1, 2)}, "static"),
        ({"speed": 3}, "low"),
    ):
        with pytest.raises(ValueError, match=message):
            Randomize(Slider(), **ranges)


def in_a_maze(ant):
    space = spaces.Dict(observation=ant.observation_space)
    return AntFlippedWrapper(gymnasium.wrappers.TransformObservation(ant, lambda obs: {"observation": obs}, space))


@pytest.mark.parametrize(
    ("wrap", "omit_x_and_y"), [(AntNoWallFlippedWrapper, True), (AntNoWallFlippedWrapper, False), (in_a_maze, True)]
)
def test_gymnasiums_ant_goes_on_upright_and_ends_flipped(wrap, omit_x_and_y):
    options = {"terminate_when_unhealthy": False, "exclude_current_positions_from_observation": omit_x_and_y}
    env = wrap(gymnasium.make("Ant-v5", **options))
    ant = env.unwrapped
    env.reset(seed=0)
    assert not any(env.step(0.3 * action)[2] for action in np.random.default_rng(0).uniform(-1, 1, (150, 8)))
    for degrees, axis, ends in ((85, 1, False), (95, 1, True), (180, 2, True), (170, 3, False)):
        position = ant.init_qpos.copy()
        position[2:7] = 3, np.cos(np.radians(degrees / 2)), 0, 0, 0
        position[3 + axis] = np.sin(np.radians(degrees / 2))
        position[7:] = 0, 1, 0, -1, 0, -1, 0, 1  # within the joints' limits, so that nothing jerks
        ant.set_state(position, ant.init_qvel)
        assert env.step(np.zeros(8))[2:4] == (ends, False)


def test_a_compiled_ant_ends_too_and_unknown_layouts_are_refused():
    class Rolling(Endless):
        observation_space, max_steps = spaces.Box(-1.0, 1.0, (7,)), 9

        def transition(self, world, action, key):
            return world + 0.3

        def observe(self, world):
            return jnp.array([0, 0, 0, jnp.cos(world[0]), jnp.sin(world[0]), 0, 0])

    assert play(ww.batch(AntNoWallFlippedWrapper(Rolling()), 1), np.zeros((3, 1), int))[1].terminated.sum() == 1
    with pytest.raises(ValueError, match="is for Dict observations"):
        AntFlippedWrapper(Rolling())
    with pytest.raises(ValueError, match="Give quaternion_offset"):
        AntNoWallFlippedWrapper(gymnasium.wrappers.TimeAwareObservation(gymnasium.make("Ant-v5")))
