"""Every agent on worlds whose values are known, on both kinds of batch."""

import jax
import numpy as np
import probe_worlds as worlds
import pytest
from probe_worlds import FORMS, GAMMA, Probes

import worldwright as ww
from worldwright.agents.agent import make_agent
from worldwright.sources.requirements import AGENTS

TABLE = {"num_envs": 16, "rollout_steps": 32, "final_epsilon": 0.0}
REPLAY = {"hidden": (32,), "batch_size": 64, "warm_up": 200, "buffer_size": 4000, "learning_rate": 0.01}
CRITIC = REPLAY | {"hidden": (32, 32), "tau": 0.1, "warm_up": 2000, "learning_rate": 0.003}
SEARCH = {"num_envs": 8, "simulations": 4, "hidden": (32,), "batch_size": 64, "buffer_size": 1000}
SEARCH |= {"learning_rate": 0.01, "updates_per_step": 0.125}
SETTINGS = {
    "q-learning": (TABLE, 20_000),
    "sarsa": (TABLE, 20_000),
    "monte-carlo": (TABLE | {"rollout_steps": 3}, 20_000),  # episodes outlast rollouts
    "tile-coding": (TABLE | {"epsilon": 0.5}, 20_000),
    "dqn": (REPLAY | {"target_period": 64}, 6000),
    "rainbow": (REPLAY | {"target_period": 64, "v_min": -2, "v_max": 8, "atoms": 11}, 6000),
    "ppo": ({"rollout_steps": 32, "hidden": (32,), "minibatches": 1, "learning_rate": 0.01}, 30_000),
    "ddpg": (CRITIC | {"exploration_noise": 0.3}, 5000),
    "td3": (CRITIC | {"exploration_noise": 0.3, "target_noise": 0.05}, 5000),
    "sac": (CRITIC | {"temperature": 0.005, "learn_temperature": False}, 5000),
    "muzero": (SEARCH | {"unroll": 2, "n_step": 2, "latent_size": 16, "model_width": 32, "largest_value": 6}, 6000),
}


def train(name, env, out, **options):
    settings, steps = SETTINGS[name]
    agent = make_agent(name, settings | {"gamma": GAMMA})
    return ww.train(env, agent, steps, out=out, eval_episodes=0, progress=False, **options)


def shown(env):
    return jax.vmap(env.show)(np.arange(worlds.STATES, dtype=np.int32))


def values(policy, env):
    return np.asarray(jax.jit(lambda policy: jax.vmap(policy.value)(shown(env)))(policy))


@pytest.fixture(scope="module", params=SETTINGS)
def trained(request, tmp_path_factory):
    env = Probes(*FORMS[request.param])
    run = train(request.param, env, tmp_path_factory.mktemp("run"))
    return request.param, env, run, values(run.policy, env)


def test_every_agent_is_probed():
    assert set(SETTINGS) >= {name for name in AGENTS if name != "alphazero"}


def test_a_reward_is_learned_and_discounted(trained):
    found = trained[3][[worlds.CONSTANT, worlds.PAYOUT, worlds.DELAYED]]
    assert found == pytest.approx([1, 2, 2 * GAMMA], abs=0.1)


def test_the_action_follows_the_cue(trained):
    _, env, run, found = trained
    for cue, choice, position in ((worlds.LEFT_CUE, 1, 1.0), (worlds.RIGHT_CUE, 2, 3.0)):
        action = run.policy(env.show(cue))
        assert action[0] == pytest.approx(position, abs=0.4) if env.continuous else action == choice
        assert found[cue] == pytest.approx(1, abs=0.15)


def test_a_masked_action_is_never_taken_or_valued(trained):
    _, env, run, found = trained
    assert all(row["info/cheated"] == 0 for row in run.metrics)
    assert found[worlds.TEMPTING] == pytest.approx(-1, abs=0.1)
    action = run.policy(env.show(worlds.TEMPTING))
    assert action[1] == 2 if env.continuous else action != 3


def test_a_time_limit_is_not_terminal(trained, tmp_path):
    name, env, _, found = trained
    assert found[worlds.ENDLESS] == pytest.approx(1 / (1 - GAMMA), abs=0.2)
    mistaken = train(name, Probes(*FORMS[name], limit_is_terminal=1.0), tmp_path)
    assert values(mistaken.policy, env)[worlds.ENDLESS] < 3


def test_a_run_resumes_exactly_and_loads(trained, tmp_path):
    name, env, whole, _ = trained

    def crash(record):
        if record.steps > whole.steps / 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        train(name, env, tmp_path, callback=crash)
    resumed = ww.train(env, out=tmp_path, resume=True, eval_episodes=0, progress=False)
    for policy in (resumed.policy, ww.load(tmp_path)):
        jax.tree.map(np.testing.assert_array_equal, policy, whole.policy)


def test_it_learns_the_same_on_a_hosted_batch(trained, tmp_path):
    name, env, _, found = trained
    run = train(name, lambda: worlds.PythonProbes(env), tmp_path, workers=0)
    assert values(run.policy, env) == pytest.approx(found, abs=0.3)
    assert all(row["info/cheated"] == 0 for row in run.metrics)
