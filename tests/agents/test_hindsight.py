import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probe_worlds import Reach

import worldwright as ww
from worldwright.agents import DDPG, SAC, TD3
from worldwright.batching.goals import GoalSteps

SMALL = {"hidden": (32, 32), "batch_size": 64, "gamma": 0.9, "learning_rate": 4e-3, "buffer_size": 20_000, "tau": 0.05}


class PythonReach(gymnasium.Env):
    """Its reward takes batches and its terminal test does not, as in Gymnasium-Robotics."""

    observation_space, action_space, radius = Reach.observation_space, Reach.action_space, 0.1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-1, 1, (2, 3)).astype(np.float32)
        return Reach.observe(self, (self.point, self.goal)), {}

    def step(self, action):
        self.point = np.clip(self.point + 0.3 * action, -1, 1)
        obs = {"observation": self.point, "achieved_goal": self.point, "desired_goal": self.goal}
        done = self.compute_terminated(self.point, self.goal, {})
        return obs, float(done), done, False, {"bonus": 0.0}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < self.radius) + np.array([row["bonus"] for row in info])

    def compute_terminated(self, achieved, desired, info):
        return bool(((achieved - desired) ** 2).sum() < self.radius**2)


def python_reach():
    return gymnasium.wrappers.TimeLimit(PythonReach(), Reach.max_steps)


def successes(env, agent, out):
    run = ww.train(env, agent, 8000, out=out, eval_episodes=0, progress=False, workers=0)
    return np.mean([row["return"] for row in run.metrics[-10:]])


def test_sac_finds_a_small_goal_only_with_hindsight(tmp_path):
    assert successes(Reach(), SAC(**SMALL), tmp_path / "with") > 0.7
    assert successes(Reach(), SAC(**SMALL, hindsight=False), tmp_path / "without") < 0.3


def test_hindsight_works_on_a_wrapped_python_environment(tmp_path):
    assert successes(python_reach, TD3(**SMALL), tmp_path) > 0.7


@pytest.mark.parametrize("agent", [DDPG, TD3, SAC])
def test_it_is_on_wherever_there_are_goals(agent):
    spec = ww.batch(Reach(), 2).spec
    assert agent()._specialized(spec).hindsight
    assert not agent()._specialized(dataclasses.replace(spec, hooks=frozenset())).hindsight
    assert not agent()._specialized(dataclasses.replace(spec, observation_space=Reach.action_space)).hindsight


def judged(envs, state, rows):
    """Steps that end 0.3 from a new goal: one that went on, one that reached its goal, and one that fell."""
    achieved, far = jnp.zeros((3, 3)), jnp.ones((3, 3))
    steps = (achieved, achieved.at[:, 0].set(0.3), far.at[1].set(0), np.array([False, True, True]))
    found = jax.jit(type(envs).relabel)(envs, state, np.array(rows), GoalSteps(*steps, {"bonus": np.zeros(3)}))
    return [part.tolist() for part in found]


def test_each_step_is_judged_by_its_own_rows_environment():
    envs = ww.batch([Reach(0.1), Reach(0.5)])
    state = envs.reset(jax.random.key(0))[1]
    assert judged(envs, state, [0, 0, 0]) == [[0, 0, 0], [False, False, True]]
    assert judged(envs, state, [1, 1, 0]) == [[1, 1, 0], [True, True, True]]


@pytest.mark.parametrize(("env", "workers"), [(Reach(), None), (python_reach, 0)])
def test_goals_are_judged_under_the_current_attributes(env, workers):
    envs = ww.batch(env, 2, workers=workers)
    state = envs.reset(jax.random.key(0))[1]
    assert judged(envs, state, [0, 1, 0]) == [[0, 0, 0], [False, False, True]]
    assert judged(envs, envs.update(state, radius=0.5), [0, 1, 0]) == [[1, 1, 1], [True, True, True]]
