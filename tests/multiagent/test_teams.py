"""The shared critic, agents' indices, and rivals."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from team_worlds import Candles, DeepSecret, Doors, Duel, Guess, HostedSecret, Secret

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.teams.critic import View
from worldwright.agents.teams.snapshots import POOL_SIZE, Snapshots, sides_of, snapshot_seats
from worldwright.batching.batch import open_batch
from worldwright.runs.config import resolve_run
from worldwright.sources.source import resolve

QUIET = {"progress": False, "check": False}
SMALL = PPO(num_envs=16, rollout_steps=8, epochs=2, minibatches=2, hidden=(16,), learning_rate=1e-2, gamma=0.5)


@pytest.mark.parametrize("env", [Secret, DeepSecret, HostedSecret])
def test_only_a_shared_critic_learns_a_value_that_the_agent_cannot_see(env, tmp_path):
    critics = []
    keep = lambda record: critics.append(jax.tree.map(np.array, record._loop.learner.critics["blind"]))  # noqa: E731
    agents = {"blind": SMALL, "seer": "random"}
    run = ww.train(env, agents, 10_000, out=tmp_path, eval_episodes=0, callback=keep, **QUIET)
    for step, coin in [(0, 1), (0, -1), (1, 1), (1, -1)]:
        context = [step, 0, step, coin, 1, 1] if env is Secret else [step, coin]
        value = critics[-1].values(View(np.array([[step, 0.0]]), np.array(context, float)))
        assert value.item() == pytest.approx(coin * (1.5 - step / 2), abs=0.03)
    assert run.metrics[-1]["shared_explained_variance/blind"] > 0.99
    assert abs(ww.load(tmp_path)["blind"].value(np.zeros(2, np.float32))) < 0.3  # its own critic knows only the mean


def test_the_shared_critic_takes_the_hidden_luck_out_of_the_advantages(tmp_path):
    class Noisy(DeepSecret):
        def reward(self, world, action, next_world):
            return {group: 30 * world[1:] + action[group] for group in self.groups}

    def chance_of_the_better_action(shared):
        agent = {"blind": dataclasses.replace(SMALL, shared_critic=shared, learning_rate=2e-3), "seer": "random"}
        policy = ww.train(Noisy, agent, 10_000, out=tmp_path / str(shared), eval_episodes=0, **QUIET).policy
        return policy["blind"].act(np.zeros((500, 2), np.float32), key=jax.random.key(0))[0].mean()

    assert chance_of_the_better_action(True) > 0.95 > 0.85 > chance_of_the_better_action(False)


@pytest.mark.parametrize("how", [{"workers": 1}, {"compile": True}])
def test_a_hosted_state_is_read_before_a_restart_and_only_when_wanted(how):
    actions = dict.fromkeys(("blind", "seer"), np.zeros((2, 1), int))
    with open_batch(resolve(HostedSecret), 2, states=True, **how) as envs:
        obs, state = envs.reset(jax.random.key(0))
        steps = jax.lax.scan(lambda state, _: envs.step(state, actions), state, length=9)[1]
    assert set(obs) == set(steps.obs) == set(steps.final_obs) == set(actions)
    assert steps.info["global_states"][:3, 0, :, 0].tolist() == [[0, 1], [1, 1], [0, 1]]  # none if terminal
    np.testing.assert_array_equal(steps.info["global_states"][:, :, 1, 1], steps.reward["seer"][..., 0])
    assert ww.batch(HostedSecret, 1).spec.state_size == 0


def test_an_export_gives_the_global_state():
    env = ww.to_pettingzoo(DeepSecret)
    env.reset(seed=0)
    coin = env.step(dict.fromkeys(env.agents, 0))[1]["seer_0"]
    assert env.state().tolist() == [1, coin]


def test_twins_who_see_the_same_are_told_apart(tmp_path):
    run = ww.train(Doors, SMALL, 4000, out=tmp_path, **QUIET)
    assert run.evaluation.mean_return == 1
    twin, obs = ww.load(tmp_path)["twin"], np.full(1, 0.5, np.float32)
    twin[1].save(tmp_path / "second")
    assert twin[0](obs) != twin[1](obs) == ww.load(tmp_path / "second")(obs)
    assert twin.value(obs) == pytest.approx(1, abs=0.15)
    assert [ww.evaluate(Doors, {"twin": x}, 20).mean_return for x in (twin, twin[0], [twin[1], twin[0]])] == [1, 0, 1]
    with pytest.warns(UserWarning, match=r"policy\[group\]\[i\]"):
        assert twin(obs) == twin[0](obs)
    with pytest.raises(ww.WorldwrightError, match="none for 2"):
        twin[2]
    again = ww.train(Doors, None, 128, out=tmp_path / "again", init=run.policy, **QUIET)
    assert again.evaluation.mean_return == 1


@pytest.mark.parametrize(
    ("env", "rivals", "indexed"),
    [(Guess, "groups", False), (Duel, "agents", True), (Secret, "none", False), (Candles, "none", False)],
)
def test_a_trial_finds_who_competes_and_who_looks_alike(env, rivals, indexed):
    agent = resolve_run(env, agent="ppo").agent
    assert (agent.rivals, agent.agent_index, agent.shared_critic) == (rivals, indexed, True)


def test_rivals_are_measured_against_fixed_opponents(tmp_path):
    run = ww.train(Duel, SMALL, 2560, out=tmp_path, **QUIET)
    versus = [row for row in run.metrics if "versus/random" in row]
    assert {row["return"] for row in run.metrics} == {0}
    assert versus[-1]["versus/random"] == run.score == pytest.approx(0.5, abs=0.2)
    assert versus[1]["versus/earlier"] > 0.05
    assert json.loads((tmp_path / "evaluation.json").read_text())["faults"] == []


def test_snapshots_play_some_rows_and_their_steps_teach_nothing(tmp_path):
    def pin_snapshots(record):
        """Every earlier hare always takes field 2."""
        learner = record._loop.learner
        pool = learner.snapshots["hare"]
        pinned = jax.tree.map_with_path(
            lambda path, x: (
                x.at[:].set(np.array([-9, -9, 9])) if "actor.head.bias" in jax.tree_util.keystr(path) else x
            ),
            pool.policies,
        )
        learner.snapshots["hare"] = pool._replace(policies=pinned, taken=pool.taken + 1e9)
        record.freeze("hare")

    agent = dataclasses.replace(SMALL, snapshot_share=0.9, shared_critic=False, rivals="groups")
    run = ww.train(Guess, agent, 4000, out=tmp_path, eval_episodes=0, callback=pin_snapshots, **QUIET)
    assert run.policy["hunter"](np.arange(3)).tolist() == [2, 2, 2]
    assert run.metrics[-1]["return/hunter"] > 0.5
    assert run.policy["hunter"].value(0) > 0.5  # its own snapshots mostly lose, in as many rows again


def test_seats_leave_one_side_learning_in_each_row():
    groups = {"a": 2, "b": 1}
    seats = snapshot_seats(sides_of("groups", groups), groups, 8, 0.5)
    assert np.hstack([seats["a"], seats["b"]]).tolist() == [[0, 0, 1]] * 2 + [[1, 1, 0]] * 2 + [[0, 0, 0]] * 4
    seats = snapshot_seats(sides_of("agents", groups), groups, 6, 0.5)
    assert np.hstack([seats["a"], seats["b"]])[:3].tolist() == (1 - np.eye(3)).tolist()
    assert snapshot_seats(sides_of("groups", groups), groups, 2, 0.5) == {}


def test_the_pool_spans_the_run_and_favours_its_later_part():
    def pool(key):
        first = Snapshots(np.zeros(POOL_SIZE, np.float32), np.float32(0), None, None)
        offer = lambda pool, n: (pool.offered(n, jax.random.fold_in(key, n)), None)  # noqa: E731
        return jax.lax.scan(offer, first, np.arange(1, 1001))[0].policies

    ages = np.ravel(jax.vmap(pool)(jax.random.split(jax.random.key(0), 100))) / 1000
    np.testing.assert_allclose(np.quantile(ages, [0.04, 0.25, 0.81]), [0.2, 0.5, 0.9], atol=0.03)
