"""Multi-agent environments in each style, with values known in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import worldwright as ww
from worldwright.multiagent import Environment


class Relay(ParallelEnv):
    """Runners are paid 1 for action 1, and the coach for action 2. Each leaves at its own time.

    runner_0 terminates at step 2, runner_1 is cut off at step 3, and the coach is cut off at step 5.
    """

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("runner_0", "runner_1", "coach")
    leaves_at = {"runner_0": 2, "runner_1": 3, "coach": 5}  # noqa: RUF012
    pay = 1.0

    def __init__(self):
        self.seen = spaces.Box(0, 5, (1,))
        self.choices = {"runner": spaces.Discrete(2), "coach": spaces.Discrete(3)}

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.choices[agent.partition("_")[0]]

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {a: np.zeros(1, np.float32) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.time += 1
        acting = self.agents
        self.agents = [a for a in acting if self.time < self.leaves_at[a]]
        return (
            {a: np.full(1, self.time, np.float32) for a in acting},
            {a: self.pay * (actions[a] == self.action_space(a).n - 1) for a in acting},
            {a: a not in self.agents and a == "runner_0" for a in acting},
            {a: a not in self.agents and a != "runner_0" for a in acting},
            {a: {"time": self.time} for a in acting},
        )


class Candles(ww.Env):
    """Candle i earns 1 a step and burns out after i + 1 steps. The keeper is paid for its action."""

    groups = {"candle": 3, "keeper": 1}  # noqa: RUF012
    observation_space = {"candle": spaces.Box(0, 9, (1,)), "keeper": spaces.Box(0, 9, (1,))}  # noqa: RUF012
    action_space = {"candle": spaces.Discrete(2), "keeper": spaces.Box(-1, 1, (1,))}  # noqa: RUF012
    max_steps = 4

    def initial(self, key):
        return jnp.arange(1.0, 4.0)

    def transition(self, world, action, key):
        return jnp.maximum(world - 1, 0)

    def observe(self, world):
        return {"candle": world[:, None], "keeper": world.sum()[None, None]}

    def reward(self, world, action, next_world):
        # What a dead candle is paid must never reach the loss.
        return {"candle": jnp.where(world > 0, 1.0, 50.0), "keeper": action["keeper"][:, 0]}

    def alive(self, world):
        return {"candle": world > 0}


class Counter(Environment):
    """Written to the bare contract: no spaces, no seed argument, one `done`."""

    def __init__(self, target=3):
        super().__init__()
        self.target = target

    def _get_initial_state(self):
        return {"counts": {}, "history": []}

    def step(self, actions):
        for id, action in actions.items():
            self._state["counts"][id] = self._state["counts"].get(id, 0) + action["add"]
        self._state["history"].append(len(actions))
        done = len(self._state["history"]) >= self.target
        return {"rewards": {id: float(action["add"]) for id, action in actions.items()}, "done": done, "info": {}}

    def observe(self, agent):
        return {"count": self._state["counts"].get(agent.id, 0), "history": self._state["history"]}


class Secret(ww.Env):
    """The seer sees a coin, and the blind agent sees only the step. Both earn the coin's value at each of two steps.

    With gamma 1/2 the start is worth 1.5 times the coin. The blind agent's own observation says nothing of that.
    """

    groups = {"blind": 1, "seer": 1}  # noqa: RUF012
    observation_space = dict.fromkeys(groups, spaces.Box(-1, 2, (2,)))
    action_space = dict.fromkeys(groups, spaces.Discrete(2))

    def initial(self, key):
        return jnp.array([0.0, 2.0 * jax.random.bernoulli(key) - 1])

    def transition(self, world, action, key):
        return world.at[0].add(1)

    def observe(self, world):
        return {"blind": world.at[1].set(0)[None], "seer": world[None]}

    def reward(self, world, action, next_world):
        return dict.fromkeys(self.groups, world[1:])

    def terminal(self, world):
        return world[0] >= 2


class DeepSecret(Secret):
    """Nobody sees the coin: only the global state holds it."""

    def observe(self, world):
        return dict.fromkeys(self.groups, world.at[1].set(0)[None])

    def global_state(self, world):
        return world


class HostedSecret(ParallelEnv):
    """`DeepSecret` in PettingZoo's form."""

    metadata = {"name": "secret"}  # noqa: RUF012
    possible_agents = ("blind", "seer")

    def observation_space(self, agent):
        return Secret.observation_space[agent]

    def action_space(self, agent):
        return Secret.action_space[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time, self.coin = list(self.possible_agents), 0, 2.0 * self.rng.integers(2) - 1
        return self._seen(), {a: {} for a in self.agents}

    def step(self, actions):
        self.time += 1
        everyone, over = self.agents, self.time >= 2
        self.agents = [] if over else everyone
        ends = dict.fromkeys(everyone, over), dict.fromkeys(everyone, False)
        return self._seen(), dict.fromkeys(everyone, self.coin), *ends, {a: {} for a in everyone}

    def state(self):
        if not self.agents:  # as in PettingZoo's multiwalker
            raise AttributeError("The agents are gone.")
        return np.array([self.time, self.coin])

    def _seen(self):
        return {a: np.array([self.time, 0], np.float32) for a in self.possible_agents}


class Guess(ww.Env):
    """Zero-sum: the hunter wins 1 by choosing the hare's field out of three, and else loses 1. Both see the wind."""

    groups = {"hunter": 1, "hare": 1}  # noqa: RUF012
    observation_space = dict.fromkeys(groups, spaces.Discrete(3))
    action_space = dict.fromkeys(groups, spaces.Discrete(3))

    def initial(self, key):
        return jax.random.randint(key, (1,), 0, 3)

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return dict.fromkeys(self.groups, world)

    def reward(self, world, action, next_world):
        won = jnp.where(action["hunter"] == action["hare"], 1.0, -1.0)
        return {"hunter": won, "hare": -won}

    def terminal(self, world):
        return True


def downwind(obs):
    return (obs + 1) % 3


class Doors(ww.Env):
    """Twins who see the same are paid only if they take different doors."""

    groups = {"twin": 2}  # noqa: RUF012
    observation_space = {"twin": spaces.Box(0, 1, (1,))}  # noqa: RUF012
    action_space = {"twin": spaces.Discrete(2)}  # noqa: RUF012

    def initial(self, key):
        return jax.random.uniform(key, (1,))

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return {"twin": jnp.stack([world, world])}

    def reward(self, world, action, next_world):
        return {"twin": jnp.full(2, action["twin"][0] != action["twin"][1])}

    def terminal(self, world):
        return True


class Duel(Doors):
    """One group of rivals: whoever takes the higher door wins."""

    def reward(self, world, action, next_world):
        return {"twin": action["twin"] - action["twin"][::-1]}
