"""Starting from a heuristic: a table of prices that is split in time, and a sparse task that PPO alone fails."""

import runpy
import tempfile

import jax
import jax.numpy as jnp
from gymnasium import spaces
from harness import HERE, print_table

import worldwright as ww

PRICES = HERE / "compiler" / "corpus" / "price_table.py"
SEEDS = range(2)
DIGITS = 16


class Lock(ww.Env):
    """Press the digit shown, sixteen times in a row. Only that pays, and nothing shows a slip before the end."""

    observation_space, action_space = spaces.MultiDiscrete([4, DIGITS + 1]), spaces.Discrete(4)
    max_steps = DIGITS

    def initial(self, key):
        return jnp.array([jax.random.randint(key, (), 0, 4), 0, 0])

    def transition(self, world, action, key):
        return jnp.array([jax.random.randint(key, (), 0, 4), world[1] + 1, world[2] | (action != world[0])])

    def observe(self, world):
        return world[:2]

    def reward(self, world, action, after):
        return 1.0 * ((after[1] == DIGITS) & (after[2] == 0))

    def terminal(self, world):
        return world[1] == DIGITS


def mediocre(obs):
    """It misreads one digit in the second half."""
    return 0 if obs[0] == 3 and obs[1] >= DIGITS // 2 else int(obs[0])


def trained(env, seed, init=None):
    with tempfile.TemporaryDirectory() as out:
        return ww.train(env, "ppo", 300_000, seed, out, init=init, progress=False, check=False).policy


def lock(seed):
    policies = {"rule": mediocre, "alone": trained(Lock(), seed), "helped": trained(Lock(), seed, mediocre)}
    return [seed, *(f"{result.mean_return:.2f}" for result in ww.compare(Lock(), policies, 200, 1).results.values())]


def prices(seed):
    module = runpy.run_path(str(PRICES))
    task, rule = module["Task"], module["heuristic"]
    policies = {"ppo": trained(task, seed, rule), "rule": rule}
    splits = [ww.compare(task(split), policies, 100, 1) for split in ("train", "test")]
    return [seed, *(f"{both['rule'].mean_return:.0f}; {both.difference('ppo', 'rule')}" for both in splits)]


def main() -> None:
    print_table(["Seed", "The heuristic", "PPO alone", "PPO from the heuristic"], map(lock, SEEDS))
    if PRICES.exists():
        print_table(["Seed", "Training split", "Test split"], map(prices, SEEDS))
