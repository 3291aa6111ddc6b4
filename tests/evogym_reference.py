"""Evolution Gym's recorded episodes and terrain files, and replaying the episodes."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import worldwright as ww

FOLDER = Path(__file__).parents[1].parent / "shared" / "reference" / "evogym"
TASKS = [id for id, summary in ww.registered().items() if summary.startswith("Soft robot")]
EXTRAS = [
    "simple_1x2_fall",
    "simple_1x2_rest",
    "simple_1x3_sine",
    "simple_2x1_sine",
    "extra_ground_plane",
    "extra_unstable",
]
needs_reference = pytest.mark.skipif(not FOLDER.is_dir(), reason="Evolution Gym's reference data is absent")


def load_trace(name):
    with np.load(FOLDER / "traces" / f"{name}.npz") as trace:
        return dict(trace)


def replay(trace, **options):
    """The environment, and what it gives for the trace's actions, under the trace's names."""
    env = ww.make(str(trace["task"]), body=trace["body"], connections=trace["connections"], **options)
    obs, state = env.reset()
    if "offset" in trace:  # find a key that draws the recorded one
        wanted, package = trace["object_positions"][0], env.object_points("package")
        starts = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 600))
        row = np.abs(np.asarray(starts[1].sim_state.positions)[:, package] - wanted).max(axis=(1, 2)).argmin()
        obs, state = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)[row]), starts)
    if "goals" in trace:
        goals = np.resize(trace["goals"], state.goals.shape).astype(np.int32)
        state = state._replace(goals=jnp.asarray(goals), goal_count=jnp.int32(len(trace["goals"])))
        x = trace["positions"][0, :, 0].mean()
        obs = np.append(np.asarray(obs)[:-2], [goals[0] / 10, goals[0] / 10 - x])
    steps = [(obs, state, 0.0, False)]
    for action in trace["actions"]:
        steps.append(env.step(steps[-1][1], action))
    obs, states, rewards, done = jax.tree.map(lambda *leaves: np.array(leaves), *steps)
    robot, sim = np.asarray(env.robot_point_indices), states.sim_state
    found = {
        "obs": obs,
        "rewards": rewards[1:],
        "positions": sim.positions[:, robot],
        "velocities": sim.velocities[:, robot],
    }
    if "object_positions" in trace:
        found["object_positions"] = sim.positions[:, env.object_points(env._load)]
    return env, found | {"terminated": states.terminated[1:], "truncated": done[1:] & ~states.terminated[1:]}


def angle_columns(env):
    parts, sizes = env._sees.split(), {"angle": 1, "load_angle": 1}
    return [sum(sizes.get(part, 2) for part in parts[:k]) for k, name in enumerate(parts) if name in sizes]
