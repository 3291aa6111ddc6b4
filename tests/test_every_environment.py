"""Every registered environment goes through the whole library."""

import math

import gymnasium
import numpy as np
import pytest
from worlds import same_tree

import worldwright as ww
from worldwright import agents

LIMIT = 6  # steps in an episode, so that every path meets an ending
FITTING = [
    agents.QLearning(rollout_steps=4, initial_value=1.0),  # so that it learns even where nothing pays
    agents.PPO(rollout_steps=4, epochs=1, minibatches=1, hidden=(4,)),
    agents.AlphaZero(rollout_steps=4, simulations=2, batch_size=4, buffer_size=32, hidden=(4,), probe_endings=0),
]
TRAINED = set()  # Training compiles for as long as all the rest, and differs little among a module's tasks


def legal(space, obs):
    if isinstance(space, gymnasium.spaces.Discrete):
        return np.flatnonzero(obs["action_mask"])[-1] if isinstance(obs, dict) else space.n - 1
    return space.high if isinstance(space, gymnasium.spaces.Box) else np.zeros(space.shape, space.dtype)


def play_gymnasium(env):
    face = ww.to_gymnasium(env, "rgb_array")
    (obs, _), steps, over = face.reset(seed=0), 0, False
    while not over:
        obs, reward, *endings, _ = face.step(legal(face.action_space, obs))
        assert (face.observation_space.contains(obs), math.isfinite(reward)) == (True, True)
        steps, over = steps + 1, any(endings)
    return steps, face.render()


def play_parallel(env):
    face = ww.to_pettingzoo(env, "rgb_array")
    (obs, _), steps = face.reset(seed=0), 0
    while face.agents:
        obs = face.step({agent: legal(face.action_space(agent), obs[agent]) for agent in face.agents})[0]
        assert all(face.observation_space(agent).contains(obs[agent]) for agent in obs)
        steps += 1
    return steps, face.render()


def play_turns(env):
    face, steps = ww.to_pettingzoo(env, "rgb_array"), 0
    face.reset(seed=0)
    while not any((last := face.last())[2:4]):
        assert face.observation_space(face.agent_selection).contains(last[0])
        face.step(legal(face.action_space(face.agent_selection), last[0]))
        steps += 1
    return steps, face.render()


@pytest.mark.parametrize("id", ww.registered())
def test_it_is_checked_batched_trained_exported_and_drawn(id, tmp_path, request):
    env = ww.make(id)
    if "physics3d" in type(env).__module__:
        request.getfixturevalue("_opengl")
    if spec := gymnasium.registry.get(f"worldwright/{id}"):
        assert spec.max_episode_steps == env.max_steps
    env.max_steps = LIMIT

    report = ww.check(env, effort=0.001)
    assert [finding.message for finding in report.findings if finding.severity == "error"] == []
    assert report.compile_seconds > 0  # it got as far as its last check

    play = play_turns if hasattr(env, "current_player") else play_parallel if env.groups else play_gymnasium
    steps, frame = play(env)
    assert 1 <= steps <= LIMIT
    assert (frame.dtype, frame.shape[2], frame.std() > 3) == (np.uint8, 3, True)

    if (family := (type(env).__module__, type(env.action_space))) in TRAINED:
        return
    TRAINED.add(family)
    agent, policies = next(agent for agent in FITTING if agent.name in report.agents), []
    quietly = {"eval_episodes": 0, "progress": False, "check": False}
    run = ww.train(ww.batch(env, 2), agent, 32, out=tmp_path, callback=lambda r: policies.append(r.policy), **quietly)
    assert [row["steps"] for row in run.metrics] == [8, 16, 24, 32]
    assert sum(row["episodes"] for row in run.metrics) >= 4
    assert all(row["length"] <= LIMIT for row in run.metrics if row["episodes"])
    assert not same_tree(policies[0], policies[-1])
