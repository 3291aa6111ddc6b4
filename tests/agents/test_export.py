"""Exported policies against onnxruntime. Weights are random, so that every part of a policy matters."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import DDPG, DQN, PPO, SAC, TD3, MonteCarlo, QLearning, Rainbow, Sarsa, TileCoding
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.teams.members import new_group_policy
from worldwright.core.spaces.plain import map_space
from worldwright.sources.spec import EnvSpec

VECTOR, CHOICE = spaces.Box(-30, 30, (3,)), spaces.Discrete(4, start=-1)
TORQUE = spaces.Box(np.float32([-2, 0]), np.float32([2, 10]))
IMAGE = spaces.Box(0, 255, (17, 18, 3), np.uint8)
MIXED = spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(2)])
SMALL = {"hidden": (8, 8)}


def masked(space, count):
    return spaces.Dict(seen=space, action_mask=spaces.MultiBinary(count))


def mlp(key):
    layers = [eqx.nn.MLP(3, 8, 8, 1, jax.nn.gelu, key=key), eqx.nn.LayerNorm(8), eqx.nn.Lambda(jax.nn.silu)]
    return eqx.nn.Sequential([*layers, eqx.nn.Lambda(jax.nn.elu)])


def convolutions(key):
    pools = [eqx.nn.MaxPool2d(2, 2), eqx.nn.AvgPool2d(3, 2, padding=1)]
    first = eqx.nn.Lambda(lambda image: jnp.moveaxis(image, -1, 0) - 0.5)
    return eqx.nn.Sequential([first, eqx.nn.Conv2d(3, 4, 3, 2, padding=1, key=key), *pools])


CASES = {
    "q-learning": (QLearning(), masked(spaces.Discrete(9, start=3), 4), CHOICE),
    "sarsa": (Sarsa(), MIXED, CHOICE),
    "monte-carlo": (MonteCarlo(), spaces.Box(-1, 2, (2,), np.int8), CHOICE),
    "tile-coding": (TileCoding(), masked(VECTOR, 4), CHOICE),
    "dqn": (DQN(**SMALL), masked(VECTOR, 4), CHOICE),
    "dqn on images": (DQN(**SMALL), IMAGE, CHOICE),
    "dqn with convolutions": (DQN(network=convolutions), IMAGE, CHOICE),
    "rainbow": (Rainbow(**SMALL), masked(MIXED, 4), CHOICE),
    "ppo": (PPO(**SMALL), masked(VECTOR, 5), spaces.MultiDiscrete([2, 3], start=[1, 0])),
    "ppo with switches": (PPO(**SMALL), spaces.Box(-1, 1, (2, 2), np.float64), spaces.MultiBinary(3)),
    "ppo with torques": (PPO(**SMALL), VECTOR, TORQUE),
    "ddpg": (DDPG(**SMALL), masked(VECTOR, 2), TORQUE),
    "td3 with a network": (TD3(network=mlp), VECTOR, TORQUE),
    "sac": (SAC(**SMALL), VECTOR, TORQUE),
}


def random_policy(agent, spec):
    agent, rng = agent.for_task(TaskProfile(spec)), np.random.default_rng(0)

    def scramble(path, leaf):
        name = jax.tree_util.keystr(path)
        if name.endswith(("low", "high")):
            return leaf
        noise = rng.normal(size=leaf.shape).astype(np.float32)
        return 4 + 50 * noise**2 if name.endswith("variance") else leaf + noise * (0.03 if "bias" in name else 0.3)

    return jax.tree.map_with_path(
        scramble, new_group_policy(agent, spec, rng) if spec.groups else agent._new_policy(spec, rng)
    )


def observations(space, *lead):
    def draw(leaf):
        leaf.seed(0)
        return np.array([leaf.sample() for _ in range(np.prod(lead))]).reshape(*lead, *leaf.shape)

    return map_space(draw, space)


def exported(policy, path):
    policy.export(path)
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_inputs()]
    return session, lambda *inputs: session.run(None, dict(zip(names, jax.tree.leaves(inputs), strict=True)))


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_gives_the_same_actions(case, tmp_path):
    agent, observation_space, action_space = CASES[case]
    policy, obs = random_policy(agent, EnvSpec(observation_space, action_space)), observations(observation_space, 200)
    (actions,) = exported(policy, tmp_path / "new" / "policy.onnx")[1](obs)
    assert actions.dtype == action_space.dtype
    assert len(np.unique(actions, axis=0)) > 1
    np.testing.assert_allclose(actions, jax.jit(jax.vmap(policy))(obs), atol=1e-4)


def test_groups_and_names(tmp_path):
    spec = EnvSpec({"a": masked(VECTOR, 4), "b": VECTOR}, {"a": CHOICE, "b": TORQUE}, {"a": 3, "b": 1})
    policy = random_policy(PPO(**SMALL), spec)
    obs = {group: observations(spec.observation_space[group], 20, n) for group, n in spec.groups.items()}
    session, run = exported(policy, tmp_path / "policy.onnx")
    assert [port.name for port in session.get_inputs()] == ["obs.a.action_mask", "obs.a.seen", "obs.b"]
    assert [(port.name, port.shape) for port in session.get_outputs()] == [
        ("action.a", ["batch", 3]),
        ("action.b", ["batch", 1, 2]),
    ]
    for ours, theirs in zip(jax.jit(jax.vmap(policy))(obs).values(), run(obs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_what_cannot_be_exported_is_named(tmp_path):
    policy = random_policy(DQN(network=eqx.nn.Lambda(jnp.sort)), EnvSpec(VECTOR, CHOICE))
    with pytest.raises(ww.WorldwrightError, match="`sort`"):
        policy.export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ww.WorldwrightError, match="cannot be written"):
        random_policy(DQN(), EnvSpec(VECTOR, CHOICE)).export(tmp_path)
