"""What must always agree: evaluation with rollouts, a batch with the bare environment, and hooks with steps."""

import itertools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from worlds import Slider, variant

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.groups import new_policy
from worldwright.core.hooks import HOOKS, hook
from worldwright.sources.source import resolve
from worldwright.wrappers import (
    ActionRepeat,
    AffineRewWrapper,
    Flatten,
    FrameStack,
    Randomize,
    RescaleAction,
    TimeLimit,
    Wrapper,
)

SOURCES = [
    "CartPole-v1",
    "gym:CartPole-v1",
    "TicTacToe-v0",
    resolve("worldwright.multiagent:GridWorld", {"n_agents": 2}),
]


@pytest.mark.parametrize("source", SOURCES, ids=["compiled", "hosted", "game", "team"])
def test_each_evaluated_episode_is_the_rollout_from_its_seed(source):
    spec = resolve(source).spec
    trained = [] if spec.turns else [(new_policy(PPO(hidden=(4,), recurrent=not spec.groups), spec, 0), True)]
    for policy, sample in [(None, False), *trained]:
        result = ww.evaluate(source, policy, 4, seed=7, sample=sample, max_steps=30)
        episodes = [
            ww.rollout(source, policy, int(seed), sample=sample, max_steps=30, jit=True) for seed in result.seeds
        ]
        signs = [1, -1, 1, -1] if spec.turns else 1
        assert (result.seeds[0], result.lengths.tolist()) == (7, list(map(len, episodes)))
        np.testing.assert_allclose(signs * result.returns, [episode.total_reward for episode in episodes], rtol=1e-12)


@pytest.mark.parametrize("source", ["Pendulum-v1", "gym:Pendulum-v1"])
def test_a_batch_steps_as_the_bare_environment_does(source):
    rng = np.random.default_rng(0)
    seeds, actions = rng.integers(2**31, size=3), rng.uniform(-2, 2, (20, 3, 1)).astype(np.float32)
    envs = ww.batch(source, 3, workers=0)
    _, state = envs.reset_rows(np.stack([0 * seeds, seeds], axis=1).astype(np.uint32))
    _, steps = jax.lax.scan(envs.step, state, actions)
    for row, seed in enumerate(seeds):
        alone = ww.rollout(source, seed=seed, actions=actions[:, row], jit=True)
        np.testing.assert_allclose(steps.final_obs[:, row], alone.observations[1:], atol=1e-4)
        np.testing.assert_allclose(steps.reward[:, row], alone.rewards, atol=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "source",
    ["CartPole-v1", "gym:CartPole-v1", "FrozenLake-v1", "gym:FrozenLake-v1", "gym:Blackjack-v1", "gym:Taxi-v4"],
)
def test_each_row_of_a_batch_plays_and_ends_as_a_lone_environment_does(source, seed):
    rng = np.random.default_rng(seed)
    envs, seeds = ww.batch(source, 4, workers=0), rng.integers(2**31, size=4)
    actions = rng.integers(envs.action_space.n, size=(40, 4))
    first, state = envs.reset_rows(np.stack([0 * seeds, seeds], axis=1).astype(np.uint32))
    steps = []
    for action in actions:
        state, step = envs.step(state, action)
        steps.append(jax.device_get(step))

    def assert_row(row, batched, own):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a[row], b, atol=1e-5), envs.spec.as_declared(batched), own)

    for row, own_seed in enumerate(seeds.tolist()):
        lone = ww.to_gymnasium(source)
        assert_row(row, first, lone.reset(seed=own_seed)[0])
        for action, step in zip(actions[:, row], steps, strict=True):
            obs, reward, terminated, truncated, _ = lone.step(action)
            assert_row(row, step.final_obs, obs)
            assert (step.reward[row], step.terminated[row], step.truncated[row]) == (reward, terminated, truncated)
            if terminated or truncated:
                if not envs.spec.stateful:  # its later episodes have keys of their own
                    break
                obs, _ = lone.reset()
            assert_row(row, step.obs, obs)


@pytest.mark.parametrize("source", ["CartPole-v1", "gym:CartPole-v1"])
def test_a_python_policy_is_called_once_for_each_decision_and_compiles_nothing_again(source, compilations):
    def alternating():
        calls = itertools.count()
        return lambda obs: next(calls) % 2

    policy = alternating()
    result = ww.evaluate(source, policy, 3)
    assert policy(None) == result.lengths.sum() % 2
    one_after_another = alternating()
    compilations.clear()
    assert [len(ww.rollout(source, one_after_another, s, jit=True)) for s in result.seeds] == result.lengths.tolist()
    assert ww.evaluate(source, alternating(), 3).lengths.tolist() == result.lengths.tolist()
    assert compilations == []


def test_on_a_batch_a_python_policy_is_not_asked_for_finished_rows():
    seen = []
    result = ww.evaluate(ww.batch("CartPole-v1", 4), lambda obs: seen.append(obs) or len(seen) % 2, 4)
    assert len(seen) == result.lengths.sum()


@pytest.mark.parametrize("policy", [None, lambda obs: [0.0]], ids=["compiled", "python"])
def test_each_environment_of_a_list_counts_equally_and_returns_are_exact(policy):
    paying = variant(Slider, reward=lambda self, world, action, after: self.speed, terminal=lambda *_: True)
    result = ww.evaluate([type(paying)(speed=float(i)) for i in range(7)], policy, 10)
    assert (len(result.returns), result.mean_return) == (14, 3)
    invest = variant(
        Slider,
        initial=lambda self, key: jnp.zeros(1),
        transition=lambda self, world, action, key: world + 1,
        reward=lambda self, world, action, after: jnp.where(world[0] == 0, -1e7, 0.125),
        terminal=lambda self, world: world[0] == 801,
    )
    invest.max_steps = None
    assert ww.evaluate(invest, policy, 1).mean_return == -1e7 + 100


class Telling(gymnasium.Env):
    """Gives names that random play never meets: only three 1s in a row succeed."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(50)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken, self.lucky = [], seed is not None and seed % 2 == 0
        return 0, {}

    def step(self, action):
        self.taken.append(action)
        info = {"terms": {"wear": -0.5}} | ({"bumped": True} if self.taken == [1] else {})
        info |= {"is_success": True, "time": 3} if self.taken == [1, 1, 1] and self.lucky else {}
        return 0, 0.0, len(self.taken) == 3, False, info


@pytest.mark.parametrize("policy", [lambda obs: 1, jax.jit(lambda obs: 1)], ids=["one by one", "in a batch"])
def test_nested_rare_and_late_info_is_reported(policy):
    result = ww.evaluate(Telling, policy, 10)
    lucky = int((result.seeds % 2 == 0).sum())
    assert 0 < lucky < 10
    assert result.info == {"terms/wear": -0.5, "bumped": 1, "is_success": lucky / 10, "time": 3}
    assert result.info_episodes == {"terms/wear": 10, "bumped": 10, "is_success": 10, "time": lucky}


def test_a_hosted_batch_totals_the_info_that_its_trial_missed():
    envs = ww.batch(Telling, 4, workers=0)
    _, state = envs.reset_rows(np.array([[0, 0], [0, 1], [0, 3], [0, 5]], np.uint32))
    for _ in range(3):
        state, step = envs.step(state, np.ones(4, int))
    assert list(step.info) == ["terms/wear"]
    totals = envs.info_totals()
    assert [totals[name] for name in ("final/is_success", "final/time", "info/bumped")] == [(1, 4), (3, 1), (4, 12)]


class Doubled(Wrapper):
    def map_observation(self, obs):
        return jax.tree.map(lambda x: 2 * x, obs)

    def map_action(self, action):
        return -action

    def map_reward(self, reward):
        return reward - 1


class Bonus(Wrapper):
    def step(self, state, action):
        obs, state, reward, done = super().step(state, action)
        return obs, state, reward + 1, done


WRAPPERS = {
    "affine": lambda env: AffineRewWrapper(env, 1.0, 3.0),
    "repeat": lambda env: ActionRepeat(env, 3),
    "stack": lambda env: FrameStack(env, 2),
    "flatten": Flatten,
    "rescale": lambda env: RescaleAction(env, 0.0, 1.0),
    "limit": lambda env: TimeLimit(env, 9),
    "randomize": Randomize,
    "mapping": Doubled,
    "overriding": Bonus,
}
KEEP_GOALS = {"affine", "stack", "rescale", "limit", "randomize"}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrappers_hooks_agree_with_its_steps_or_are_withdrawn(name):
    env = WRAPPERS[name](ww.make("Maze2D-Medium-v0"))

    @jax.jit
    def pairs(key, action):
        _, before = env.reset(key)
        obs, after, reward, _ = env.step(before, action)
        world, next_world = env.world_of(before), env.world_of(after)
        calls = {
            "observe": ((next_world,), obs),
            "transition": ((world, action, key), next_world),
            "terminal": ((next_world,), env.was_terminated(after)),
        }
        calls |= {"reward": ((world, action, next_world), reward)} if name != "affine" else {}
        if hook(env, "compute_reward"):
            calls["compute_reward"] = ((obs["achieved_goal"], obs["desired_goal"], {}), reward)
        found = {}
        for hook_name, (arguments, expected) in calls.items():
            try:
                found[hook_name] = getattr(env, hook_name)(*arguments), expected
            except ww.WorldwrightError as error:
                assert "would disagree with its steps" in str(error)  # noqa: PT017
        return found

    for seed in range(5):
        found = pairs(jax.random.key(seed), np.random.default_rng(seed).uniform(0, 1, 2).astype(np.float32))
        for given, expected in found.values():
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), given, expected)
    assert ("compute_reward" in found) == (name in KEEP_GOALS)
    assert not any(hook(env, hook_name) for hook_name in ("make_batch", "to_gymnasium") if hook_name in HOOKS)


@pytest.mark.parametrize("seed", range(3))
def test_a_hosted_wrappers_goal_rewards_agree_with_its_steps(seed):
    rng = np.random.default_rng(seed)
    maze = gymnasium.wrappers.TimeLimit(ww.to_gymnasium("Maze2D-Medium-v0"), 50)
    env = AffineRewWrapper(AffineRewWrapper(maze, *rng.uniform(1, 3, 2)), *rng.uniform(1, 3, 2))
    env.reset(seed=seed)
    for action in rng.uniform(-1, 1, (5, 2)).astype(np.float32):
        obs, reward, _, _, info = env.step(action)
        again = hook(env, "compute_reward")(obs["achieved_goal"], obs["desired_goal"], info)
        assert again == pytest.approx(reward, rel=1e-5)


def test_the_waiting_players_view_goes_through_the_wrappers():
    env = ww.to_pettingzoo(Flatten(ww.make("TicTacToe-v0")))
    env.reset(seed=0)
    env.step(4)
    assert env.observe("player_0")["observation"].nonzero()[0].tolist() == [8]


def test_hooks_are_found_through_gymnasiums_wrappers_unless_they_disagree():
    game = gymnasium.wrappers.OrderEnforcing(ww.to_gymnasium("TicTacToe-v0"))
    assert ww.evaluate(game, episodes=6).returns.tolist() == ww.evaluate(game.env, episodes=6).returns.tolist()
    maze = ww.to_gymnasium("Maze2D-Medium-v0")
    assert ww.batch(gymnasium.wrappers.TimeLimit(maze, 50), 1).spec.goals
    assert not ww.batch(gymnasium.wrappers.TransformReward(maze, lambda reward: reward - 1), 1).spec.goals
