"""Tiny runs of every agent and kind of batch, as a release stored them.

To record a release's runs, put its source first on PYTHONPATH and run `python tests/stored_runs.py FOLDER [CASE...]`.
Then replace the paths in each run.json with /recorded.
Only public names are used here, so that any release can run it. Never change a case that has been recorded.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pettingzoo
from gymnasium import spaces

import worldwright as ww
from worldwright import agents, wrappers

STEPS, LONGER = 24, 40  # three rollouts, and five
ZIPPED = ("ppo-image",)  # its layers have a fixed, large size
QUIETLY = {"progress": False, "check": False}
# One id for each kind of state that the built-in environments have.
BUILT_IN = [
    "CartPole-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "Pendulum-v1",
    "Taxi-v4",
    "ConnectFour-v0",
    "LunarLander2D-v0",
    "BipedalWalker2D-v0",
    "Walker-v0",
    "Jumper-v0",
    "Climber-v0",
    "Flipper-v0",
    "AreaMaximizer-v0",
    "BidirectionalWalker-v0",
    "CarRacing2D-v0",
    "Maze2D-Simple-v0",
    "Hopper-v5",
    "ArmLift-v0",
    "GatherTradeBuild-v0",
]


class Point(NamedTuple):
    position: jax.Array
    optimizer: jax.Array  # a user's name that format 1 also has, with another spelling, among ours


class Goals(ww.Env):
    observation_space = spaces.Dict(
        {n: spaces.Box(-2, 2, (1,)) for n in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (1,))
    max_steps = 5

    def __init__(self, speed=0.3):
        self.speed = speed

    def initial(self, key):
        return Point(*jax.random.uniform(key, (2, 1), minval=-0.5, maxval=0.5))

    def transition(self, world, action, key):
        return world._replace(position=world.position + self.speed * action)

    def observe(self, world):
        return {"observation": world.position, "achieved_goal": world.position, "desired_goal": world.optimizer}

    def reward(self, world, action, next_world):
        return self.compute_reward(*next_world, {})

    def compute_reward(self, achieved, desired, info):
        return -jnp.abs(achieved - desired)[0]

    def info(self, world, action, next_world):
        return {"optimizer": action[0]}


class Picture(ww.Env):
    observation_space, action_space, max_steps = spaces.Box(0, 255, (8, 9, 8), np.uint8), spaces.Discrete(2), 5

    def initial(self, key):
        return jax.random.randint(key, (), 0, 9)

    def transition(self, world, action, key):
        return (world + action) % 9

    def observe(self, world):
        return jnp.broadcast_to(255 * (jnp.arange(9) == world)[:, None], (8, 9, 8))

    def reward(self, world, action, next_world):
        return next_world / 9


class Teams(ww.Env):
    groups, max_steps = {"red": 2, "optimizer": 1}, 5
    observation_space = dict.fromkeys(groups, spaces.Box(-9, 9, (1,)))
    action_space = {"red": spaces.Discrete(2), "optimizer": spaces.Box(-1, 1, (1,))}  # noqa: RUF012

    def initial(self, key):
        return jax.random.uniform(key, (1,))

    def transition(self, world, action, key):
        return world + action["red"].mean() * action["optimizer"][0]

    def observe(self, world):
        return {group: jnp.tile(world, (count, 1)) for group, count in self.groups.items()}

    def reward(self, world, action, next_world):
        return {"red": jnp.tile(next_world, 2), "optimizer": -next_world}


class Tiles(ww.Env):
    """Players take turns to claim one or two of the cells of a board; whoever claims the sixth wins."""

    observation_space, action_space = spaces.Box(0, 1, (5, 5)), spaces.Discrete(2)

    def initial(self, key):
        return {"claimed": 0, "player": 0}

    def transition(self, world, action, key):
        return {"claimed": world["claimed"] + action + 1, "player": 1 - world["player"]}

    def observe(self, world):
        return (jnp.arange(25) < world["claimed"]).reshape(5, 5)

    def reward(self, world, action, next_world):
        return self.terminal(next_world)

    def terminal(self, world):
        return world["claimed"] >= 6

    def current_player(self, world):
        return world["player"]


class Pile(Tiles):
    observation_space = spaces.Box(0, 9, (1,))

    def observe(self, world):
        return jnp.array([world["claimed"]])


class Handwritten:
    STATE_SIZE, OBS_DIM, NUM_ACTIONS = 1, 1, 2

    def __init__(self):
        self.speed = 0.4

    def reset(self, key, n_envs):
        return jax.random.uniform(key, (n_envs, 1))

    def step(self, states, actions, key):
        states = states + self.speed * actions[:, None]
        return states, states, states[:, 0], states[:, 0] > 2, states[:, 0] > 2


class HostedGoals(gymnasium.Env):
    """Hindsight stores its `info`, which has a nested entry, a word, and an entry of the last step alone."""

    observation_space, action_space = Goals.observation_space, Goals.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.count = Point(*self.np_random.uniform(-0.5, 0.5, (2, 1)).astype(np.float32)), 0
        return Goals.observe(self, self.point), {}

    def step(self, action):
        self.point, self.count = self.point._replace(position=self.point.position + 0.3 * action), self.count + 1
        info = {"effort": float(abs(action[0])), "parts": {"count": self.count}, "word": "no", "pair": np.zeros(2)}
        info |= {"last": True} if self.count == 5 else {}
        reward = self.compute_reward(*self.point, info)
        return Goals.observe(self, self.point), reward, False, self.count == 5, info

    def compute_reward(self, achieved, desired, info):
        return -float(abs(achieved - desired)[0]) - info["effort"]


class HostedTeam(pettingzoo.ParallelEnv):
    metadata, possible_agents = {}, ("a_0", "a_1", "b_0")

    def observation_space(self, agent):
        return Teams.observation_space["red"]

    def action_space(self, agent):
        return Teams.action_space["red"]

    def reset(self, seed=None, options=None):
        self.agents, self.count = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.zeros(1, np.float32)), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.count += 1
        self.agents = self.agents if self.count < 5 else []
        shared = (np.float32([self.count]), float(sum(actions.values())), False, self.count == 5, {})
        return tuple(dict.fromkeys(actions, value) for value in shared)


def wrapped():
    inner = wrappers.Flatten(wrappers.Randomize(Goals(), speed=(0.1, 0.4)))
    return wrappers.TimeLimit(wrappers.AffineRewWrapper(wrappers.FrameStack(inner, 2), 2.0, 1.0), 4)


def hosted():
    return gymnasium.make("CartPole-v1")


def taxi():
    return gymnasium.make("Taxi-v4")


class Codes(Picture):
    """Format 1 scaled a small grid of bytes as pixels, and held int64 as int32."""

    observation_space = spaces.Dict(grid=spaces.Box(0, 255, (2, 9), np.uint8), count=spaces.Box(0, 2**40, (1,), int))

    def observe(self, world):
        return {"grid": jnp.tile(200 * (jnp.arange(9) == world), (2, 1)), "count": world[None]}


def own_network(key):
    return eqx.nn.MLP(4, 2, 2, 1, jnp.tanh, key=key)


ROWS = {"num_envs": 2, "rollout_steps": 4}
NETWORK = ROWS | {"hidden": (3,), "learning_rate": 0.02}
PPO = NETWORK | {"epochs": 2, "minibatches": 1}
REPLAY = NETWORK | {"buffer_size": 32, "batch_size": 4, "warm_up": 8}
SEARCH = NETWORK | {"buffer_size": 32, "batch_size": 4, "simulations": 2}
CASES = {
    "q-learning": ("GridWorld-v0", agents.QLearning(**ROWS)),
    "sarsa": ("GridWorld-v0", agents.Sarsa(**ROWS)),
    "monte-carlo": ("GridWorld-v0", agents.MonteCarlo(**ROWS, horizon=6)),
    "tile-coding": ("MountainCar-v0", agents.TileCoding(**ROWS, tilings=2, tiles=2)),
    "dqn-prioritized": ("CartPole-v1", agents.DQN(**REPLAY, prioritized=True, target_period=16)),
    "dqn-own-network": ("CartPole-v1", agents.DQN(**REPLAY, network=own_network)),
    "dqn-hosted": (hosted, agents.DQN(**REPLAY)),
    "dqn-handwritten": (Handwritten, agents.DQN(**REPLAY)),
    "rainbow": ("CartPole-v1", agents.Rainbow(**REPLAY, atoms=3)),
    "ppo-recurrent": ("CartPole-v1", agents.PPO(**PPO, recurrent=True, memory_size=2)),
    "ppo-image": (Picture, agents.PPO(**PPO)),
    "ppo-groups": (Teams, agents.PPO(**PPO)),
    "ppo-hosted-groups": (HostedTeam, agents.PPO(**PPO)),
    "ppo-rivals": (Teams, agents.PPO(**PPO, recurrent=True, rivals="groups", shared_critic=True, agent_index=True)),
    "ppo-wrapped": (wrapped, agents.PPO(**PPO)),
    "ddpg": ("Pendulum-v1", agents.DDPG(**REPLAY)),
    "td3": ("Pendulum-v1", agents.TD3(**REPLAY)),
    "sac-hindsight": (Goals, agents.SAC(**REPLAY)),
    "td3-hosted-hindsight": (HostedGoals, agents.TD3(**REPLAY)),
    "alphazero-board": (Tiles, agents.AlphaZero(**SEARCH | {"hidden": (1,)})),
    "muzero": (Pile, agents.MuZero(**SEARCH, unroll=2, latent_size=2, model_width=3, largest_value=1)),
    # Format 1 trained these without the mask in their info.
    "sarsa-taxi": ("Taxi-v4", agents.Sarsa(**ROWS)),
    "q-learning-hosted-taxi": (taxi, agents.QLearning(**ROWS)),
    "ppo-hosted-taxi": (taxi, agents.PPO(**PPO | {"hidden": (1,)})),
    "dqn-hosted-taxi": (taxi, agents.DQN(**REPLAY | {"hidden": (1,)})),
    "dqn-codes": (Codes, agents.DQN(**REPLAY)),
    # From format 2 on: rows in machine code, a best policy, and a saved one.
    "ppo-hosted-compiled": ("gym:CartPole-v1", agents.PPO(**PPO)),
}


def train(name, out, steps=STEPS, **options):
    """Train or resume one case. Few are evaluated, since that compiles more."""
    env, agent = CASES[name]
    # A class would be recorded by the path of its file.
    env = env if isinstance(env, str) else lambda build=env: build()
    options = {"eval_episodes": 2 * (name == "muzero"), "workers": 0 if "hosted" in name else None} | options
    if "compiled" not in name:
        return ww.train(env, agent, steps, out=out, **QUIETLY, **options)
    run = ww.train(env, agent, steps, out=out, compile=True, eval_env=env, **QUIETLY, **options | {"eval_episodes": 2})
    run.policy.save(run.path / "saved.safetensors")
    return run


def behaviour(policy):
    """A policy's greedy actions and values for a few fixed observations, as one list of numbers."""
    if type(policy.observation_space) is dict:
        return [x for group in sorted(policy.observation_space) for x in behaviour(policy[group])]

    def spread(space):
        if isinstance(space, spaces.Dict):
            return {name: spread(part) for name, part in space.items()}
        if isinstance(space, spaces.Discrete):
            return np.array([0, 1, 5])
        wave = np.sin(np.arange(3 * np.prod(space.shape))).reshape(3, *space.shape)
        return np.clip(wave * (255 if space.dtype == np.uint8 else 1), space.low, space.high).astype(space.dtype)

    policy = policy.searching(0) if hasattr(policy, "searching") else policy
    answer = jax.jit(jax.vmap(lambda obs: jnp.append(policy(obs), policy.value(obs))))
    return np.ravel(answer(spread(policy.observation_space))).tolist()


def batch_state(id):
    """The shapes of a built-in environment's batch state."""
    return jax.eval_shape(ww.batch(id, 2).reset, jax.random.key(0))[1]


def mostly_zero(name):
    """A policy in which two units of each wide layer are in use. The others stay at zero, and so compress."""
    with tempfile.TemporaryDirectory() as scratch:
        policy = train(name, scratch).policy
    return jax.tree.map(lambda x: x.at[..., 2:].set(0) if x.ndim and x.shape[-1] >= 16 else x, policy)


def record(folder, names):
    """Record the cases that `folder` lacks."""
    expected = json.loads(file.read_bytes()) if (file := folder / "expected.json").exists() else {}
    for name in [name for name in names if name not in expected]:
        run = train(name, folder / name, init=mostly_zero(name) if name in ZIPPED else None)
        for older in sorted(run.path.glob("checkpoints/*"))[:-1]:
            shutil.rmtree(older)
        for unread in (".lock", "curve.png", "episode.gif", "report.html"):
            (run.path / unread).unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            resumed = train(name, shutil.copytree(run.path, Path(scratch, name)), LONGER, resume=True)
        expected[name] = {"stored": behaviour(run.policy), "resumed": behaviour(resumed.policy)}
        if name in ZIPPED:
            shutil.make_archive(run.path, "zip", run.path)
            shutil.rmtree(run.path)
    write_lines(file, expected)


def record_states(file):
    def described(path, x):
        return f"{jax.tree_util.keystr(path, simple=True, separator='/')}:{x.dtype}{list(x.shape)}".replace(" ", "")

    write_lines(
        file, {id: [described(*leaf) for leaf in jax.tree.leaves_with_path(batch_state(id))] for id in BUILT_IN}
    )


def write_lines(file, data):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in data.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1], "runs"), sys.argv[2:] or CASES)
    if not sys.argv[2:]:
        record_states(Path(sys.argv[1], "states.json"))
