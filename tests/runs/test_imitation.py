"""Starting from a function or from recorded pairs."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.networks.distributions import from_environment, to_environment
from worldwright.runs.store.folder import RunFolder

QUIET = {"progress": False, "check": False}
SMALL = PPO(num_envs=16, rollout_steps=32, epochs=4, minibatches=2, hidden=(32,), learning_rate=3e-3)


class Lock(ww.Env):
    """Press the digit shown, ten times in a row. Random play opens it once in a million tries."""

    observation_space, action_space = spaces.MultiDiscrete([4, 11]), spaces.Discrete(4)
    max_steps = 10

    def initial(self, key):
        return jnp.array([jax.random.randint(key, (), 0, 4), 0, 0])

    def transition(self, world, action, key):
        return jnp.array([jax.random.randint(key, (), 0, 4), world[1] + 1, action != world[0]])

    def observe(self, world):
        return world[:2]

    def reward(self, world, action, after):
        return 1.0 * ((after[1] == 10) & (after[2] == 0))

    def terminal(self, world):
        return (world[2] == 1) | (world[1] == 10)


def mediocre(obs):
    """It misreads one digit in the second half, and so opens the lock a quarter of the time."""
    return 0 if obs[0] == 3 and obs[1] >= 5 else int(obs[0])


def test_a_mediocre_heuristic_gets_a_sparse_task_solved_that_ppo_alone_does_not(tmp_path):
    alone = ww.train(Lock(), SMALL, 40_000, out=tmp_path / "alone", **QUIET)
    helped = ww.train(Lock(), SMALL, 40_000, out=tmp_path / "helped", init=mediocre, **QUIET)
    assert (alone.evaluation.mean_return, helped.evaluation.mean_return) == (0, 1)
    assert "better than the baseline" in helped.report.read_text("utf-8")
    assert "nothing to learn from" in alone.report.read_text("utf-8")


def test_the_actor_is_held_until_the_critic_has_learned_also_across_a_resume(tmp_path):
    policies = []

    def keep(record):
        policies.append(record.policy)
        if len(policies) == 1:
            raise ZeroDivisionError

    options = {"out": tmp_path, "callback": keep, "eval_episodes": 0} | QUIET
    with pytest.raises(ZeroDivisionError):
        ww.train(Lock(), SMALL, 10 * 512, init=mediocre, **options)
    ww.train(Lock(), resume=True, **options)
    actors, critics = ([jax.tree.leaves(getattr(p.weights, name))[0] for p in policies] for name in ("actor", "critic"))
    assert [np.array_equal(actor, actors[0]) for actor in actors[:3]] == [True, True, False]
    assert not np.array_equal(*critics[:2])
    assert RunFolder(tmp_path).description().baseline.endswith(":mediocre")


class Steer(gymnasium.Env):
    observation_space = spaces.Dict(place=spaces.Box(-50, 50, (1,)), lane=spaces.Discrete(2))
    action_space = spaces.Dict(push=spaces.Box(0, 10, (1,)), gear=spaces.Discrete(3, start=-1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"place": self.np_random.uniform(-50, 50, 1).astype(np.float32), "lane": self.np_random.integers(2)}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


def driver(obs):
    return {"push": 5 + obs["place"] / 10, "gear": 2 * obs["lane"] - 1}


def test_recorded_pairs_are_imitated_and_wrong_ones_are_refused_by_name(tmp_path):
    seen = [Steer().reset(seed=seed)[0] for seed in range(200)]
    taken, agent = [driver(obs) for obs in seen], PPO(num_envs=2, rollout_steps=4, minibatches=1, hidden=(16,))
    options = {"steps": 8, "eval_episodes": 0, "workers": 0} | QUIET
    policy = ww.train(Steer, agent, out=tmp_path / "good", init=(seen, taken), **options).policy
    for obs in (Steer().reset(seed=seed)[0] for seed in range(200, 220)):
        assert (policy(obs)["gear"], policy(obs)["push"]) == (
            driver(obs)["gear"],
            pytest.approx(driver(obs)["push"], abs=0.3),
        )
    for pairs, words in [
        ((seen, taken[1:]), "200 observations and 199 actions"),
        ((seen, [action | {"gear": 2} for action in taken]), r"actions in init\['gear'\] holds 2"),
        (
            ([obs | {"place": np.zeros(3)} for obs in seen], taken),
            r"observations in init\['place'\] has shape \(200, 3\)",
        ),
        ((np.zeros((200, 2)), taken), "observations in init"),
    ]:
        with pytest.raises(ValueError, match=words):
            ww.train(Steer, agent, out=tmp_path / "bad", init=pairs, **options)
    with pytest.raises(ValueError, match="Only ppo"):
        ww.train(Lock(), "dqn", out=tmp_path / "bad", init=mediocre, **options)
    assert not (tmp_path / "bad").exists()


def test_pairs_from_a_table_may_hold_choices_as_a_column_of_floats(tmp_path, monkeypatch):
    def stop(policy, examples, *_):
        raise InterruptedError(examples.actions.tolist())

    monkeypatch.setattr("worldwright.runs.imitation.imitated", stop)
    seen, options = np.zeros((3, 4)), {"out": tmp_path} | QUIET
    with pytest.raises(InterruptedError, match=r"\[1, 0, 1\]"):
        ww.train("CartPole-v1", "ppo", 8, init=(seen, np.array([[1.0], [0.0], [1.0]])), **options)
    with pytest.raises(ValueError, match="needs integers"):
        ww.train("CartPole-v1", "ppo", 8, init=(seen, np.array([1.0, 0.5, 1.0])), **options)


def test_actions_come_back_from_the_agents_units():
    parts = [Steer.action_space, spaces.MultiBinary(2), spaces.Box(1, 4, (2,), int), spaces.Box(3, np.inf, (2,))]
    space = spaces.Tuple([*parts, spaces.MultiDiscrete([2, 5], start=[4, -2])], seed=0)
    for action in (space.sample() for _ in range(5)):
        again = to_environment(space, from_environment(space, action))
        assert np.hstack(jax.tree.leaves(again)) == pytest.approx(np.hstack(jax.tree.leaves(action)), abs=1e-5)


class Signs(ww.Env):
    """Two agents each see a sign at the start, and then only whether it is time to repeat it."""

    groups, max_steps = {"pair": 2}, 3
    observation_space, action_space = {"pair": spaces.Discrete(3)}, {"pair": spaces.Discrete(2)}

    def initial(self, key):
        return jax.random.randint(key, (2,), 0, 2), jnp.int32(0)

    def transition(self, world, action, key):
        return world[0], world[1] + 1

    def observe(self, world):
        return {"pair": jnp.where(world[1] == 0, world[0], 2)}

    def reward(self, world, action, after):
        return {"pair": 1.0 * (action["pair"] == world[0])}


def test_a_function_with_a_memory_is_imitated_by_a_group_of_recurrent_agents(tmp_path):
    remembered = {}

    def recall(obs):
        return remembered.update(obs) or obs if obs["pair"][0] < 2 else remembered

    agent = PPO(num_envs=2, rollout_steps=4, minibatches=1, hidden=(8,), recurrent=True, memory_size=4)
    run = ww.train(Signs(), agent, 8, out=tmp_path, init=recall, **QUIET)
    assert run.evaluation.mean_return == 3
    assert run.policy({"pair": np.array([[0, 1], [1, 1], [1, 0]])})["pair"].tolist() == [[0, 1], [1, 1], [1, 0]]
    run.policy["pair"].save(tmp_path / "one.safetensors")
    assert ww.load(tmp_path / "one.safetensors")([0, 1]).tolist() == [0, 1]


class Shelves(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.worth = self.np_random.random(3, np.float32)
        return self.worth, {}

    def action_masks(self):
        return self.worth < self.worth.max()

    def step(self, action):
        assert self.action_masks()[action]
        return self.worth, float(self.worth[action] == np.median(self.worth)), True, False, {}


def test_a_rule_is_imitated_under_a_mask_and_on_observations_that_it_never_met(tmp_path, monkeypatch):
    monkeypatch.setattr("worldwright.agents.imitation._MORE_UPDATES", 3000)
    asked = set()

    def second_best(obs):
        asked.add(obs.tobytes())
        return np.argsort(obs)[1]

    agent = PPO(num_envs=2, rollout_steps=4, minibatches=1, hidden=(16,))
    run = ww.train(Shelves, agent, 8, out=tmp_path, init=second_best, workers=0, **QUIET)
    assert (run.evaluation.mean_return >= 0.9, len(asked) > 10_000) == (True, True)
    masks = np.eye(3, dtype=bool)
    assert run.policy(np.full((3, 3), 0.5), action_mask=masks).tolist() == [0, 1, 2]
