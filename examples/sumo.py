"""Two wrestlers try to push each other out of a shrinking ring. It is zero-sum, so self-play earns 0 on average.

Training finds that out, plays earlier policies too, and measures each side against fixed opponents. The winner then
meets a scripted wrestler for the first time, and its own earlier selves. Usage: sumo.py [FOLDER [SEED]]
"""

import json
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import worldwright as ww
from worldwright.drawing import Canvas

STEPS, RADIUS, THRUST, DRAG = 500_000, 0.16, 0.02, 0.1
SHRINKING = 0.011  # a step. By the end the ring holds only one, so that nobody can play for a draw.
SNAPSHOTS, BOUTS = (25_000, 50_000, 100_000, 250_000), 2000
ANGLES = np.arange(8) * np.pi / 4
PUSHES = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32)  # 0 is away from the middle


class Ring(NamedTuple):
    places: jax.Array  # float[2, 2]: red's and blue's
    velocities: jax.Array  # float[2, 2]
    radius: jax.Array  # float[]


def frames(world):
    """float[2, 2, 2]: each wrestler's own axes, outwards and to its left."""
    outwards = world.places / (jnp.linalg.norm(world.places, axis=1, keepdims=True) + 1e-6)
    return jnp.stack([outwards, outwards[:, ::-1] * jnp.array([-1, 1])], axis=1)


class Sumo(ww.Env):
    """Whoever leaves the ring first loses 1, and the other wins 1. Both see and push in their own axes."""

    groups = {"red": 1, "blue": 1}  # noqa: RUF012
    observation_space = dict.fromkeys(groups, spaces.Box(-3.0, 3.0, (8,)))
    action_space = dict.fromkeys(groups, spaces.Discrete(len(PUSHES)))
    max_steps = 80
    render_fps = 15

    def initial(self, key):
        turn, spread = jax.random.split(key)
        angles = jax.random.uniform(turn, (2,), minval=-1, maxval=1) + jnp.array([0, jnp.pi])
        distances = jax.random.uniform(spread, (2, 1), minval=0.3, maxval=0.8)
        return Ring(distances * jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=1), jnp.zeros((2, 2)), jnp.ones(()))

    def transition(self, world, action, key):
        pushes = jnp.asarray(PUSHES)[jnp.concatenate([action["red"], action["blue"]])]
        velocities = (1 - DRAG) * world.velocities + THRUST * jnp.einsum("wa,wax->wx", pushes, frames(world))
        gap = world.places[0] - world.places[1]
        distance = jnp.linalg.norm(gap) + 1e-6
        closing = jnp.dot(velocities[1] - velocities[0], gap / distance)
        bounce = jnp.where(distance < 2 * RADIUS, jnp.maximum(closing, 0) + 0.5 * (2 * RADIUS - distance), 0)
        velocities += jnp.array([[1], [-1]]) * bounce * gap / distance
        return Ring(world.places + velocities, velocities, world.radius - SHRINKING)

    def observe(self, world):
        def view(me):
            seen = [world.places[1 - me] - world.places[me], 5 * world.velocities[me], 5 * world.velocities[1 - me]]
            own = (jnp.stack(seen) @ frames(world)[me].T).ravel()
            ring = jnp.stack([jnp.linalg.norm(world.places[me]), world.radius])
            return jnp.clip(jnp.append(own, ring), -3, 3)[None]

        return {"red": view(0), "blue": view(1)}

    def reward(self, world, action, next_world):
        red, blue = jnp.linalg.norm(next_world.places, axis=1)
        result = jnp.sign(blue - red)[None] * self.terminal(next_world)
        return {"red": result, "blue": -result}

    def terminal(self, world):
        return (jnp.linalg.norm(world.places, axis=1) > world.radius).any()

    def render(self, world):
        canvas = Canvas(x=(-1.25, 1.25), y=(-1.25, 1.25), width=320)
        canvas.circle((0, 0), world.radius, "wheat")
        for place, color in zip(world.places, ("indianred", "steelblue"), strict=True):
            canvas.circle(place, RADIUS, color)
        return canvas.array()


def charger(obs):
    """Run at the other, and brake before the edge."""
    other, velocity, (distance, radius) = obs[:2], obs[2:4] / 5, obs[6:]
    return 4 if distance + 4 * velocity[0] > 0.8 * radius else int(np.argmax(PUSHES @ other))


def share_won(policy, rival):
    """The share of bouts that red wins."""
    returns = ww.evaluate(Sumo, {"red": policy, "blue": rival}, BOUTS, seed=1000, sample=True).groups["red"].returns
    return float(np.mean(returns > 0))


def main(folder=None, seed=0):
    earlier = {}

    def keep_snapshots(record):
        for steps in SNAPSHOTS:
            if record.steps >= steps:
                earlier.setdefault(f"itself at {steps:,} steps", record.policy["red"])

    run = ww.train(Sumo, "ppo", STEPS, int(seed), folder, callback=keep_snapshots)
    rivals = {"random play": None, "the script": charger} | earlier
    print(json.dumps({name: share_won(run.policy["red"], rival) for name, rival in rivals.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
