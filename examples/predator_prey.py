"""Predators chase prey round a field. A prey that is caught stops acting, which `alive` tells the library.

Run it to train one policy for each group: python examples/predator_prey.py
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from gymnasium import spaces

import worldwright as ww
from worldwright.drawing import Canvas

MOVES = jnp.array([[0.0, 0.0], [0.0, 1.0], [0.0, -1.0], [-1.0, 0.0], [1.0, 0.0]])


class Field(NamedTuple):
    predators: jax.Array  # float[predators, 2]
    prey: jax.Array  # float[prey, 2]
    free: jax.Array  # bool[prey]: not caught yet


class PredatorPrey(ww.Env):
    """Each agent sees where it is, and the way to the nearest of the other side.

    The predators share 1 for each catch, and the prey loses 1. The episode ends when all are caught.
    """

    max_steps = 100
    render_fps = 15

    def __init__(self, predators: int = 2, prey: int = 3, prey_speed: float = 0.05, reach: float = 0.12):
        self.groups = {"predator": predators, "prey": prey}
        # A space is one agent's. Observations, actions and rewards have the agent axis first.
        self.observation_space = {group: spaces.Box(-2.0, 2.0, (4,)) for group in self.groups}
        self.action_space = {group: spaces.Discrete(len(MOVES)) for group in self.groups}
        self.predator_speed, self.prey_speed, self.reach = 0.06, prey_speed, reach

    def initial(self, key):
        left, right = jax.random.split(key)
        predators = jax.random.uniform(left, (self.groups["predator"], 2), minval=-1.0, maxval=-0.2)
        prey = jax.random.uniform(right, (self.groups["prey"], 2), minval=0.0, maxval=1.0)
        return Field(predators, prey, jnp.ones(len(prey), bool))

    def transition(self, world, action, key):
        predators = jnp.clip(world.predators + self.predator_speed * MOVES[action["predator"]], -1, 1)
        prey = jnp.clip(world.prey + self.prey_speed * MOVES[action["prey"]] * world.free[:, None], -1, 1)
        caught = (jnp.linalg.norm(prey[:, None] - predators, axis=-1) < self.reach).any(axis=1)
        return Field(predators, prey, world.free & ~caught)

    def observe(self, world):
        def view(me, others, present):
            nearest = jnp.where(present, jnp.linalg.norm(others - me, axis=-1), jnp.inf).argmin()
            return jnp.concatenate([me, others[nearest] - me])

        views = jax.vmap(view, (0, None, None))
        return {
            "predator": views(world.predators, world.prey, world.free),
            "prey": views(world.prey, world.predators, True),
        }

    def reward(self, world, action, next_world):
        caught = world.free & ~next_world.free
        return {"predator": jnp.full(self.groups["predator"], caught.sum()), "prey": -1.0 * caught}

    def alive(self, world):
        return {"prey": world.free}  # a group that is left out is always alive

    def terminal(self, world):
        return ~world.free.any()

    def info(self, world, action, next_world):
        return {"caught": (~next_world.free).sum()}

    def render(self, world):
        canvas = Canvas(x=(-1.1, 1.1), y=(-1.1, 1.1), width=320)
        for position, free in zip(world.prey, world.free, strict=True):
            canvas.circle(position, 0.045, "mediumseagreen" if free else "lightgray")
        for position in world.predators:
            canvas.circle(position, 0.075, "indianred")
        return canvas.array()


if __name__ == "__main__":
    env = PredatorPrey()
    run = ww.train(env, steps=300_000)
    print(f"Caught by random play: {ww.evaluate(env).info['caught']:.2f} of 3")
    print(f"Caught after training: {ww.evaluate(env, run.policy, sample=True).info['caught']:.2f} of 3")
