"""Reproduce each finding on a published environment with its own package and NumPy, and nothing of ours.

Usage: verify_findings.py SOURCE KIND...
"""

import collections
import functools
import importlib
import itertools
import json
import pkgutil
import sys
import time
import warnings
from typing import NamedTuple

import gymnasium
import numpy as np

PACKAGES = {
    "MiniGrid": "minigrid",
    "popgym": "popgym",
    "highway": "highway_env",
    "Fetch": "gymnasium_robotics",
    "PointMaze": "gymnasium_robotics",
    "Foraging": "lbforaging",
    "rware": "rware",
    "stocks": "gym_anytrading",
    "forex": "gym_anytrading",
    "ALE": "ale_py",
}
SECONDS, LONGEST, PIECE = 8, 3000, 300


class Episode(NamedTuple):
    """With several agents, the first one's; in a game, each mover's."""

    observations: list
    actions: list
    rewards: list
    terminated: bool


def build(source, **arguments):
    kind, _, name = source.partition(":")
    if kind == "gymnax":
        from gymnax import make
        from gymnax.wrappers.gym import GymnaxToGymWrapper

        return GymnaxToGymWrapper(*make(name))
    if kind != "gym":
        env = pkgutil.resolve_name(source)(**arguments)
        parallel = hasattr(env, "last") and env.metadata.get("is_parallelizable")
        return importlib.import_module("pettingzoo.utils").aec_to_parallel(env) if parallel else env
    if name.startswith("MinAtar") and name not in gymnasium.registry:
        importlib.import_module("minatar.gym").register_envs()
    for package in (package for prefix, package in PACKAGES.items() if name.startswith(prefix)):
        importlib.import_module(package)
    return gymnasium.make(name, **arguments)


def flat(value):
    if isinstance(value, dict | tuple):
        return np.concatenate([[], *map(flat, value.values() if isinstance(value, dict) else value)])
    return np.array([hash(value) % 2**32] if isinstance(value, str) else value, float).ravel()


def play(env, seed, change=lambda action: action, limit=LONGEST):
    """A random episode, whose actions depend on the seed alone."""
    rng, seen, actions, rewards, ending = np.random.default_rng(seed), [], [], [], (False, False)

    def drawn(space, mask=None):
        space.seed(int(rng.integers(2**31)))
        return change(space.sample() if mask is None else rng.choice(np.flatnonzero(mask)))

    start = env.reset(seed=seed)
    if hasattr(env, "last"):
        seen.append(obs := env.last()[0])
        while not any(ending) and len(actions) < limit:
            mover = env.agent_selection
            env.step(action := drawn(env.action_space(mover), obs["action_mask"]))
            obs, _, *ending, _ = env.last()
            seen, actions, rewards = [*seen, obs], [*actions, action], [*rewards, env.rewards[mover]]
    else:
        first = env.possible_agents[0] if hasattr(env, "possible_agents") else None
        seen.append(flat(start[0][first] if first else start[0]))
        while not any(ending) and len(actions) < limit:
            action = {a: drawn(env.action_space(a)) for a in env.agents} if first else drawn(env.action_space)
            obs, reward, *ending = (part[first] if first else part for part in env.step(action)[:4])
            seen.append(flat(obs))
            actions.append(action)
            rewards.append(np.mean(reward))
    return Episode([flat(obs) for obs in seen], actions, rewards, bool(ending[0]))


@functools.cache
def episodes(source):
    env, began = build(source), time.process_time()
    seeds = itertools.takewhile(lambda seed: seed < 5 or time.process_time() < began + SECONDS, range(3000))
    return [play(env, seed) for seed in seeds]


def timeout_as_termination(source):
    """Most episodes end at one step, none lasts longer, and all of those are terminal."""
    played = episodes(source)
    longest = [episode for episode in played if len(episode.actions) == max(len(e.actions) for e in played)]
    return 2 * len(longest) > len(played) and all(episode.terminated for episode in longest)


def reset_leak(source):
    """A used instance and a new one differ under the same seed and actions, where two new ones do not."""

    def start(env, seed):
        return np.concatenate(play(env, seed, limit=3).observations)

    used = build(source)
    for seed in range(200):
        play(used, 1000 + seed, limit=5)
        if not np.array_equal(start(used, seed), new := start(build(source), seed)):
            return np.array_equal(start(build(source), seed), new)
    return False


def bad_render(source):
    env = build(source, render_mode="rgb_array")
    env.reset(seed=0)
    return np.asarray(env.render()).dtype != np.uint8


def obs_view(source):
    """Writing to an observation changes one that the environment gives later."""
    env = build(source)
    before = (first := env.reset(seed=0)[0]).copy()
    first += 1
    return not np.array_equal(env.reset(seed=0)[0], before)


def fixed_start(source):
    env = build(source)
    return len({play(env, seed, limit=0).observations[0].tobytes() for seed in range(20)}) == 1


def constant_obs(source):
    return (np.ptp([obs for episode in episodes(source) for obs in episode.observations], axis=0) == 0).any()


def dead_action(source):
    """Negating one dimension of every action changes no observation and no reward."""
    env = build(source)

    def outcome(signs):
        played = [play(env, seed, lambda action: action * signs) for seed in range(3)]
        return np.concatenate([np.append(episode.observations, episode.rewards) for episode in played])

    return any(np.array_equal(outcome(abs(signs)), outcome(signs)) for signs in 1 - 2 * np.eye(*env.action_space.shape))


def beyond_support(source):
    return any(abs(np.polyval(episode.rewards[::-1], 0.99)) > 100 for episode in episodes(source))


def constant_reward(source):
    """Nearly every step of random play earns the same."""
    rewards = np.concatenate([episode.rewards for episode in episodes(source)])
    return np.mean(rewards == np.median(rewards)) > 0.99


def needs_memory(source):
    """An earlier observation or action makes the outcomes of held-out steps likelier, by four standard errors."""
    played = [  # long episodes in pieces, since their observations may recur in no other
        Episode(one.observations[t : t + PIECE + 1], one.actions[t : t + PIECE], one.rewards[t : t + PIECE], False)
        for one in episodes(source)
        for t in range(0, len(one.actions), PIECE)
    ]

    def steps(part, lag, cause, effect):
        for episode in part:
            seen, done = ([flat(x).tobytes() for x in series] for series in (episode.observations, episode.actions))
            for t in range(lag, len(done)):
                yield (seen[t], done[t]), (seen, done)[cause][t - lag], (episode.rewards[t], seen[t + 1])[effect]

    def helps(*question):
        counts, gains = collections.defaultdict(collections.Counter), []
        for now, earlier, outcome in steps(played[::2], *question):
            counts[now][outcome] += 1
            counts[now, earlier][outcome] += 1
        for now, earlier, outcome in steps(played[1::2], *question):
            if counts[now][outcome]:
                plain, finer = counts[now][outcome] / counts[now].total(), counts[now, earlier]
                gains.append(np.log((finer[outcome] + 4 * plain) / (finer.total() + 4) / plain))
        return len(gains) > 30 and np.mean(gains) > 1e-9 + 4 * np.std(gains) / len(gains) ** 0.5

    return any(itertools.starmap(helps, itertools.product(range(1, 9), (0, 1), (0, 1))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    source, *kinds = sys.argv[1:]
    tests = {kind: globals().get(kind.replace("-", "_"), lambda source: False) for kind in kinds}
    print(json.dumps({"verified": [kind for kind, test in tests.items() if test(source)]}))
