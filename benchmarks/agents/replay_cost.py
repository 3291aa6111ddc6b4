"""DQN's time for each update, collection included, with full buffers of two sizes taking turns."""

import json
import statistics
import sys
import time

import jax.numpy as jnp

import worldwright as ww
from worldwright.agents import DQN
from worldwright.agents.groups import new_policy
from worldwright.agents.loop import Loop


def full_loop(size: int, prioritized: bool) -> Loop:
    agent = DQN(buffer_size=size, prioritized=prioritized, warm_up=0)
    envs = ww.batch("CartPole-v1", agent.num_envs)
    loop = Loop(envs, agent, new_policy(agent, envs.spec, 0), 0, 10**9)
    # Marked as full, not played full: what matters is that draws fall all over it.
    replay = loop.learner.replay
    priorities = replay.priorities and replay.priorities.set(
        jnp.arange(len(replay.episode_ids)), 1.0 + replay.episode_ids
    )
    loop.learner = loop.learner._replace(
        replay=replay._replace(written=jnp.int32(replay.length), priorities=priorities)
    )
    return loop


def microseconds(loop: Loop) -> float:
    began = time.perf_counter()
    loop.iterate()
    return 1e6 * (time.perf_counter() - began) / (loop.steps_per_iteration * loop.agent.updates_per_step)


if __name__ == "__main__":
    loops = {str(size): full_loop(size, sys.argv[1] == "prioritized") for size in (10_000, 1_000_000)}
    turns = [{size: microseconds(loop) for size, loop in loops.items()} for _ in range(40)]
    print(json.dumps({size: statistics.median(turn[size] for turn in turns) for size in loops}))
