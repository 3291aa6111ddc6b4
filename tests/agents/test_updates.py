"""Single steps of the algorithms, and what every agent must cope with: dead agents, own networks, large buffers."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import worldwright as ww
from worldwright.agents import DDPG, DQN, SAC, TD3, MonteCarlo, QLearning, Rainbow, Sarsa, TileCoding
from worldwright.agents.agent import StepContext, Transition
from worldwright.agents.algorithms._inputs import Inputs
from worldwright.agents.algorithms._off_policy import TrainState, UpdateContext
from worldwright.agents.algorithms.sac import squashed_sample
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.greedy import epsilon_greedy
from worldwright.agents.groups import new_policy
from worldwright.agents.loop import Loop
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.replay.buffer import Sample
from worldwright.agents.tabular._base import apply_td_updates
from worldwright.sources.spec import EnvSpec

KEY, CONTEXT = jax.random.key(0), StepContext(jax.random.key(1), np.float32(0), np.float32(0), False, None, None)
INDEXED = EnvSpec(spaces.Discrete(3), spaces.Discrete(4))
STEERED = EnvSpec(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,)))


def _new_policy(agent, spec):
    return new_policy(agent, spec, 0)


def test_exploration_is_uniform_over_legal_actions_and_over_ties():
    values, mask = np.tile(np.float32([1, 9, 1, 0, 0]), (1000, 1)), np.tile([True, False, True, True, True], (1000, 1))
    actions = jax.jit(epsilon_greedy)(values, mask, 0.4, (np.arange(1000) + 0.5) / 1000)
    assert np.bincount(actions).tolist() == [400, 0, 400, 100, 100]


@pytest.mark.parametrize("states", [2, 50])  # hits are counted in two ways
def test_updates_to_one_cell_are_averaged(states):
    given = (
        np.array([[1], [1], [1], [0]]),
        np.array([0, 0, 0, 1]),
        np.float32([2, 4, 99, 5]),
        np.array([1, 1, 0, 1]) > 0,
    )
    assert jax.jit(apply_td_updates)(np.zeros((states, 2), np.float32), *given)[:2].tolist() == [[0, 5], [3, 0]]


def test_sarsa_takes_the_action_in_its_target_unless_the_episode_ended():
    agent, rows = Sarsa(learning_rate=1, gamma=1), 64
    policy = _new_policy(agent, EnvSpec(spaces.Discrete(rows + 1), spaces.Discrete(4)))
    policy.table[rows] = [10, 11, 12, 13]
    there, cut = np.full(rows, rows), np.arange(rows) >= rows // 2

    @jax.jit
    def two_steps(policy):
        learner, first, extras = agent._act(agent._new_learner(policy, rows, dict), np.arange(rows), CONTEXT)
        step = Transition(None, extras, np.zeros(rows), cut & False, cut, there, {}, cut | True)
        learner, _ = agent._after_step(learner, step, CONTEXT._replace(key=KEY))
        return learner.policy.table[np.arange(rows), first] - 10, agent._act(learner, there, CONTEXT)[1]

    targeted, taken = jax.device_get(two_steps(policy))
    assert set(targeted[cut]) == {0, 1, 2, 3}
    assert (targeted == taken)[~cut].all()
    assert (targeted == taken)[cut].mean() < 0.6


def test_tilings_are_offset_by_odd_multiples():
    policy = _new_policy(TileCoding(tilings=4, tiles=2), EnvSpec(spaces.Box(0, 2, (2,)), spaces.Discrete(2)))
    entries = jax.jit(jax.vmap(lambda obs: policy._look_up(obs).entries))(np.float32([[0.3, 0.3], [2, 2], [7, 7]]))
    # Nine tiles a tiling. The second dimension's offsets are 0, 3/4, 2/4 and 1/4.
    assert entries.tolist() == [[0, 9 + 3, 18, 27 + 1], *[[8, 17, 26, 35]] * 2]


def test_the_squashed_density_has_the_tanh_term():
    actor = lambda _: jnp.array([0.3, 9.0, math.log(0.5), 0.0])  # noqa: E731
    action, log_density = jax.jit(
        lambda: squashed_sample(actor, Inputs(None, np.array([True, False])), np.float32([1.2, 0.1]))
    )()
    assert action.tolist() == pytest.approx([math.tanh(0.9), 0])
    assert log_density == pytest.approx(stats.norm.logpdf(0.9, 0.3, 0.5) - math.log(1 - math.tanh(0.9) ** 2), abs=1e-5)


def constant_critics(agent, *values):
    """The agent's train state with critics that give these values everywhere, and a sample to update it on."""
    policy = _new_policy(agent, STEERED)
    for critic, value in zip(policy.critics, values, strict=True):
        critic.head.weight[:], critic.head.bias[:] = 0, value
    inputs = jax.vmap(policy._inputs)(np.zeros((500, 2), np.float32))
    sample = Sample(inputs, np.zeros((500, 1), np.float32), np.ones(500), np.full(500, 0.5), inputs, np.ones(500))
    return TrainState(policy, agent._new_training(policy)), sample, UpdateContext(KEY, np.float32(0.1))


def test_td3_takes_the_lower_critic_smooths_its_action_and_delays_the_actor():
    agent = TD3(hidden=(), tau=0.5).for_task(TaskProfile(STEERED))
    state, sample, update = constant_critics(agent, 6, 2)
    noise = jax.jit(agent._target_actions)(state, sample.next_obs, KEY)
    assert (np.std(noise), np.abs(noise).max()) == pytest.approx((0.2, 0.5), abs=0.02)
    step = jax.jit(agent._update)
    once, _, metrics = step(state, sample, update)
    twice = step(once, sample, update)[0]
    assert metrics["value"] == 1 + 0.5 * 2
    assert once.training.target_critics[0].head.bias == 6
    assert twice.training.target_critics[0].head.bias[0] == pytest.approx(
        (6 + twice.policy.critics[0].head.bias[0]) / 2
    )
    assert (once.training.actor_optimizer.count, twice.training.actor_optimizer.count) == (0, 1)


def test_sac_adds_entropy_to_the_lower_critic_and_cools_when_too_random():
    agent = SAC(hidden=(), temperature=2).for_task(TaskProfile(STEERED))
    after, _, metrics = jax.jit(agent._update)(*constant_critics(agent, 6, 2))
    assert metrics["entropy"] == pytest.approx(0.67, abs=0.03)  # of tanh of a standard normal
    assert metrics["value"] == pytest.approx(1 + 0.5 * (2 + 2 * 0.67), abs=0.03)
    assert after.training.log_temperature == pytest.approx(math.log(2) - 0.1, abs=1e-4)


def test_the_target_network_is_copied_once_a_period():
    agent = DQN(num_envs=2, rollout_steps=4, target_period=20, hidden=())
    state = TrainState(
        _new_policy(agent, INDEXED), agent._new_training(agent._new_policy(INDEXED, np.random.default_rng(1)))
    )
    targets = jax.jit(jax.vmap(lambda written: agent._before_updates(state, written).training.target.head.weight))(
        np.arange(4, 25, 4)
    )
    assert [np.array_equal(t, state.policy.network.head.weight) for t in targets] == [
        False,
        False,
        True,
        False,
        True,
        False,
    ]


class Ghosts(ww.Env):
    """Both agents see the same. One earns 1 and the other is dead, so what it is paid must never count."""

    groups = {"pair": 2}  # noqa: RUF012

    def __init__(self, action_space):
        self.observation_space, self.action_space = {"pair": spaces.Discrete(2)}, {"pair": action_space}

    def initial(self, key):
        return 0

    def transition(self, world, action, key):
        return world + 1

    def observe(self, world):
        return {"pair": jnp.zeros(2, jnp.int32)}

    def reward(self, world, action, next_world):
        return {"pair": jnp.array([1.0, 50.0])}

    def terminal(self, world):
        return world > 0

    def alive(self, world):
        return {"pair": jnp.array([True, False])}


def own_network(key):
    return eqx.nn.MLP(2, 4, 4, 1, jnp.tanh, key=key)


OWN = {
    "network": own_network,
    "hidden": (4,),
    "batch_size": 16,
    "warm_up": 0,
    "learning_rate": 0.02,
    "buffer_size": 999,
}


@pytest.mark.parametrize(
    "agent",
    [QLearning(), Sarsa(), MonteCarlo(), DQN(**OWN), Rainbow(**OWN, atoms=3, v_min=0, v_max=2), SAC(**OWN)],
    ids=lambda agent: agent.name,
)
def test_dead_agents_leave_the_loss_and_own_networks_are_trained(agent, tmp_path):
    env = Ghosts(STEERED.action_space if agent.name == "sac" else spaces.Discrete(2))
    agent = dataclasses.replace(agent, num_envs=4, rollout_steps=16, agent_index=False)  # one value for both
    ww.train(env, agent, 3000, out=tmp_path, eval_episodes=0, progress=False)
    policy = ww.load(tmp_path, like=own_network)["pair"]
    assert jax.jit(lambda: policy.value(0))() == pytest.approx(1, abs=0.1)
    if hasattr(agent, "network"):
        first = _new_policy(agent, EnvSpec(spaces.Discrete(2), env.action_space["pair"]))
        torsos = [
            (p.actor if agent.name == "sac" else p.network).torso.weights["layers.0.weight"] for p in (first, policy)
        ]
        assert not np.allclose(*torsos)


@pytest.mark.parametrize("agent", [DQN(prioritized=True, hidden=(4,)), DDPG(hidden=(4,))], ids=lambda agent: agent.name)
def test_replay_is_updated_in_place(agent):
    agent = dataclasses.replace(agent, buffer_size=1_000_000)
    envs = ww.batch("CartPole-v1" if agent.name == "dqn" else "Pendulum-v1", agent.num_envs or 4)
    loop = Loop(envs, agent, _new_policy(agent, envs.spec), 0, 1000)
    for program in (loop._collect, loop._update):
        memory = program.memory_analysis()
        assert memory.alias_size_in_bytes > 30_000_000
        assert memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes < 500_000


def test_tempered_moments_rescale_only_awkward_measurements():
    moments = RunningMeanStd(np.float32([0.5, 1000, 0, 0]), np.float32([1, 1, 1e-3, 100]) ** 2, np.float32(1))
    one_spread_up = moments.mean + np.sqrt(moments.variance)
    np.testing.assert_allclose(moments.tempered().normalize(one_spread_up), [1.5, 6, 0.3, 5], rtol=1e-3)
