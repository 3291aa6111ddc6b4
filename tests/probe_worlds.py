"""Worlds of a step or two, whose values are known in closed form. Each isolates one thing to learn."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import worldwright as ww

GAMMA = 0.8
CONSTANT, CUED, DELAYED, PAYOUT, ENDLESS, TEMPTING = range(6)
LEFT_CUE, RIGHT_CUE = CUED, 6
STATES = 7
FORMS = {  # the observations and actions on which each agent is probed
    **dict.fromkeys(["q-learning", "sarsa", "monte-carlo"], ("index", "discrete")),
    "tile-coding": ("scalar", "discrete"),
    **dict.fromkeys(["dqn", "rainbow", "ppo", "muzero"], ("index", "discrete")),
    **dict.fromkeys(["ddpg", "td3", "sac"], ("index", "continuous")),
}


class Probes(ww.Env):
    """Each episode is one of five probes, so that one compilation tests them all.

    CONSTANT pays 1 and ends. LEFT_CUE and RIGHT_CUE pay 1 for the matching action and end. DELAYED pays
    nothing and leads to PAYOUT, which pays 2 and ends. ENDLESS pays 1 a step until the time limit.
    TEMPTING would pay 5 for an action that its mask forbids, and pays -1 for the others.
    """

    max_steps = 4

    def __init__(self, observed="index", actions="discrete", limit_is_terminal: float = 0.0):
        self.observed, self.continuous, self.limit_is_terminal = observed, actions == "continuous", limit_is_terminal
        state = spaces.Discrete(STATES) if observed == "index" else spaces.Box(0, STATES - 1, (1,))
        self.action_space = spaces.Box(0.0, 4.0, (2,)) if self.continuous else spaces.Discrete(3, start=1)
        mask = spaces.MultiBinary(2 if self.continuous else 3)
        self.observation_space = spaces.Dict(state=state, action_mask=mask)

    def initial(self, key):
        starts = jnp.array([CONSTANT, LEFT_CUE, RIGHT_CUE, DELAYED, ENDLESS, TEMPTING])
        return starts[(jax.random.uniform(key) * 6).astype(jnp.int32)], 0, False

    def transition(self, world, action, key):
        state, count, _ = world
        ended = ((state != DELAYED) & (state != ENDLESS)) | ((self.limit_is_terminal > 0) & (count == 3))
        return jnp.where(state == DELAYED, PAYOUT, state), count + 1, ended

    def observe(self, world):
        return self.show(world[0])

    def show(self, state):
        mask = jnp.array([True] * (1 if self.continuous else 2) + [state != TEMPTING], jnp.int8)
        return {"state": state if self.observed == "index" else jnp.full(1, state, jnp.float32), "action_mask": mask}

    def reward(self, world, action, next_world):
        if self.continuous:  # a masked dimension must stay in the middle of its range
            left, right, cheating = 1 - (action[0] - 1) ** 2 / 2, 1 - (action[0] - 3) ** 2 / 2, action[1] != 2
        else:
            left, right, cheating = action == 1, action == 2, action == 3
        return jnp.array([1.0, left, 0.0, 2.0, 1.0, jnp.where(cheating, 5.0, -1.0), right])[world[0]]

    def terminal(self, world):
        return world[2]

    def info(self, world, action, next_world):
        return {"cheated": self.reward(world, action, next_world) == 5}


class PythonProbes(gymnasium.Env):
    """The same probes, as stateful Python."""

    def __init__(self, like):
        self.like, self.observation_space, self.action_space = like, like.observation_space, like.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = [CONSTANT, LEFT_CUE, RIGHT_CUE, DELAYED, ENDLESS, TEMPTING][self.np_random.integers(6)]
        self.count = 0
        return self._observe(), {}

    def step(self, action):
        if self.like.continuous:
            left, right, cheating = 1 - (action[0] - 1) ** 2 / 2, 1 - (action[0] - 3) ** 2 / 2, action[1] != 2
        else:
            left, right, cheating = action == 1, action == 2, action == 3
        reward, ended = (
            [1, left, 0, 2, 1, 5 if cheating else -1, right][self.state],
            self.state not in (DELAYED, ENDLESS),
        )
        self.state, self.count = PAYOUT if self.state == DELAYED else self.state, self.count + 1
        return self._observe(), float(reward), ended, self.count == 4, {"cheated": reward == 5}

    def _observe(self):
        mask = np.array([1] * (1 if self.like.continuous else 2) + [self.state != TEMPTING], np.int8)
        return {"state": self.state if self.like.observed == "index" else np.float32([self.state]), "action_mask": mask}


class TMaze(ww.Env):
    """A cue at the start of a corridor says which way to turn at its end. A right turn pays 1."""

    observation_space = spaces.Box(-1.0, 1.0, (2,))
    action_space = spaces.Discrete(2)
    length = 6

    def initial(self, key):
        return jax.random.uniform(key) < 0.5, 0

    def transition(self, world, action, key):
        return world[0], world[1] + 1

    def observe(self, world):
        side, position = world
        return jnp.array([jnp.where(position == 0, 2.0 * side - 1, 0.0), position == self.length])

    def reward(self, world, action, next_world):
        return (world[1] == self.length) & (action == world[0])

    def terminal(self, world):
        return world[1] > self.length


class Reach(ww.Env):
    """Steer a point to a goal so small that chance almost never finds it."""

    observation_space = spaces.Dict(
        {name: spaces.Box(-1.0, 1.0, (3,)) for name in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1.0, 1.0, (3,))
    max_steps = 15

    def __init__(self, radius: float = 0.1):
        self.radius = radius

    def initial(self, key):
        return jax.random.uniform(key, (2, 3), minval=-1.0, maxval=1.0)

    def transition(self, world, action, key):
        return world.at[0].set(jnp.clip(world[0] + 0.3 * action, -1, 1))

    def observe(self, world):
        return {"observation": world[0], "achieved_goal": world[0], "desired_goal": world[1]}

    def reward(self, world, action, next_world):
        return self.compute_reward(*next_world, {})

    def terminal(self, world):
        return self.compute_terminated(*world, {})

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info).astype(np.float32)

    def compute_terminated(self, achieved, desired, info):
        return ((achieved - desired) ** 2).sum(-1) < self.radius**2
