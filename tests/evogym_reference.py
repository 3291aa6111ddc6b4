"""The episodes that recorded/record_evogym.py took from Evolution Gym, and replaying them."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import worldwright as ww

RECORDED = Path(__file__).parent / "recorded" / "evogym.npz"
TASKS = [id for id, summary in ww.registered().items() if summary.startswith("Soft robot")]
MECHANISMS = ["fall", "rest", "friction", "stack", "ground_plane", "unstable"]


def load_trace(name):
    with np.load(RECORDED) as file:
        trace = {key.removeprefix(f"{name}/"): file[key] for key in file if key.startswith(f"{name}/")}
    return trace | {"actions": trace["actions"].astype(float)}


def replay(trace, **options):
    """The environment; what it gives for the trace's actions, under the trace's names; and the points of `angle`."""
    env = ww.make(str(trace["task"]), body=trace["body"], **options)
    robot, load = np.asarray(env.robot_point_indices), env._load and env.object_points(env._load)
    obs, state = env.reset()
    if trace["task"] == "Catcher-v0":  # find a key that draws the recorded start
        starts = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 600))
        misses = np.asarray(starts[1].sim_state.positions)[:, load] - trace["load_positions"][0]
        row = np.abs(misses).max(axis=(1, 2)).argmin()
        obs, state = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)[row]), starts)
    if "goals" in trace:
        goals = np.resize(trace["goals"], state.goals.shape).astype(np.int32)
        state = state._replace(goals=jnp.asarray(goals), goal_count=jnp.int32(len(trace["goals"])))
        x = np.asarray(state.sim_state.positions)[robot, 0].mean()
        obs = np.append(np.asarray(obs)[:-2], [goals[0] / 10, goals[0] / 10 - x])
    steps = [(obs, state, 0.0, False)]
    for action in trace["actions"]:
        steps.append(env.step(steps[-1][1], action))
    obs, states, rewards, done = jax.tree.map(lambda *leaves: np.array(leaves), *steps)
    sim, every = states.sim_state, int(trace["every"])
    found = {
        "obs": obs[::every],
        "rewards": rewards[1:],
        "terminated": states.terminated[1:],
        "truncated": done[1:] & ~states.terminated[1:],
        "positions": sim.positions[-1, robot],
        "velocities": sim.velocities[-1, robot],
    }
    if env._load:
        found["load_positions"] = sim.positions[[0, -1]][:, load]
    return env, found, sim.positions[::every, load if env._load else robot]


def angle_columns(env):
    parts, sizes = env._sees.split(), {"angle": 1, "load_angle": 1}
    return [sum(sizes.get(part, 2) for part in parts[:k]) for k, name in enumerate(parts) if name in sizes]
