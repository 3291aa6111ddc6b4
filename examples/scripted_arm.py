"""Scripted controllers for the five tabletop tasks. They see the observation alone, and run in one batch."""

import jax
import numpy as np

import worldwright as ww
from worldwright.envs.physics3d import load_tasks

UPPER_ARM, FOREARM = 0.25, 0.22
TOP_SPEEDS = np.array([1.5, 2.0, 0.3, 3.0])  # shoulder, elbow, lift and wrist, at an action of 1
OPEN, NARROW, SHUT = 1.0, -0.5, -1.0
CUBE, CRUISE = 0.02, 0.1  # heights: a cube's centre on the table, and clear above everything


def move(obs, to, heading, grip, speed=0.35):
    """The action that takes the tip towards a point, with the hand square to `heading`."""
    (shoulder, elbow, _, wrist), tip = obs[:4], obs[-9:-6]
    velocity = 8 * (to - tip)
    velocity[:2] *= speed / max(speed, np.linalg.norm(velocity[:2]))
    forearm = FOREARM * np.array([-np.sin(shoulder + elbow), np.cos(shoulder + elbow)])
    jacobian = np.column_stack([UPPER_ARM * np.array([-np.sin(shoulder), np.cos(shoulder)]) + forearm, forearm])
    rates = np.linalg.solve(jacobian, velocity[:2])
    rates /= max(1, np.abs(rates / TOP_SPEEDS[:2]).max())
    twist = (heading - shoulder - elbow - wrist + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return np.clip([*np.array([*rates, velocity[2], 8 * twist - rates.sum()]) / TOP_SPEEDS, grip], -1, 1)


def carry(obs, to, release):
    """Pick up the red cube and bring it to a point."""
    tip, cube, yaw, opening = obs[-9:-6], obs[6:9], 2 * np.arctan2(obs[12], obs[9]), obs[4]
    beside, to_go = np.linalg.norm((cube - tip)[:2]), np.linalg.norm((to - cube)[:2])
    if release and to_go < 0.012 and cube[2] < to[2] + 0.003:
        return move(obs, [*tip[:2], tip[2] if opening < 0.035 else 0.18], yaw, OPEN)
    if beside > 0.012 or tip[2] > cube[2] + (0.008 if opening > 0.023 else 0.025):  # a held cube creeps down
        return move(obs, [*cube[:2], CRUISE if beside > 0.008 else cube[2]], yaw, OPEN)
    if opening > 0.023:
        return move(obs, cube, yaw, SHUT)
    target = [*to[:2], to[2] if to_go < 0.008 else max(to[2], CRUISE)]
    if to_go > 0.03 and cube[2] < 0.075:
        target[:2] = cube[:2]  # rise first
    return move(obs, target + tip - cube, yaw, SHUT)


def reach(obs):
    tip, cube = obs[-9:-6], obs[6:9]
    return move(obs, [*cube[:2], CRUISE if np.linalg.norm((cube - tip)[:2]) > 0.01 else CUBE], 0, OPEN)


def push(obs):
    tip, cube, way = obs[-9:-6], obs[6:9], obs[-3:-1]
    ahead = way / np.linalg.norm(way)
    heading, behind = np.arctan2(ahead[1], ahead[0]), cube[:2] - 0.06 * ahead
    along, across = (tip - cube)[:2] @ ahead, (tip - cube)[:2] @ [-ahead[1], ahead[0]]
    if np.abs(way).max() < 0.025:
        return move(obs, [*tip[:2], CRUISE], heading, NARROW)
    if abs(across) > 0.02 or along > -0.02 or tip[2] > 0.03:
        return move(obs, [*behind, CRUISE if np.linalg.norm(behind - tip[:2]) > 0.01 else 0.015], heading, NARROW)
    return move(obs, [*cube[:2] - 0.015 * ahead, 0.015], heading, NARROW, speed=0.15)


CONTROLLERS = {
    "reach": reach,
    "push": push,
    "lift": lambda obs: carry(obs, np.array([*obs[6:8], 0.16]), release=False),
    "place": lambda obs: carry(obs, obs[6:9] + obs[-3:] + [0, 0, CUBE], release=True),
    "stack": lambda obs: carry(obs, obs[6:9] + obs[-3:] + [0, 0, 2 * CUBE], release=True),
}


def play(tasks, episodes, seed=0):
    """By task, the share of episodes at whose end the goal holds."""
    rows = tasks * episodes
    envs = ww.batch(rows)
    obs, state = envs.reset(jax.random.key(seed))
    for _ in range(tasks[0].max_steps):
        actions = [CONTROLLERS[task.name](seen) for task, seen in zip(rows, np.array(obs, float), strict=True)]
        state, step = envs.step(state, np.array(actions, np.float32))
        obs = step.obs
    rates = np.reshape(step.info["success"], (episodes, -1)).mean(axis=0)
    return {task.name: float(rate) for task, rate in zip(tasks, rates, strict=True)}


if __name__ == "__main__":
    print(play(load_tasks(), episodes=20))
