"""Three tasks written for Evolution Gym. With `from evogym import ...` and `evogym.envs.EvoGymBase` they run there.

worldwright train examples/evogym_tasks.py:Stairs
"""

import numpy as np
from gymnasium import spaces

from worldwright.envs.soft import EvoGymBase, EvoWorld, WorldObject

WALKER = np.array([[3, 3, 3, 3, 3], [3, 1, 2, 1, 3], [4, 4, 0, 4, 4], [4, 0, 0, 0, 4]])


class Task(EvoGymBase):
    """What the three share: one action for all robots, a step limit, and a penalty for folding up."""

    robots = ("robot",)
    max_steps = 200

    def __init__(self, render_mode=None):
        world = EvoWorld()
        world.add_from_array("ground", np.full((1, 60), 5), 0, 0)
        self.build(world)
        super().__init__(world, render_mode)
        self.sizes = [self.get_dim_action_space(name) for name in self.robots]
        self.action_space = spaces.Box(0.6, 1.6, (sum(self.sizes),), float)
        self.observation_space = spaces.Box(-np.inf, np.inf, self.observe().shape, float)
        self.default_viewer.track_objects(*self.robots)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed, options=options)
        return self.observe(), {}

    def step(self, action):
        before = self.progress(self.get_time())
        unstable = super().step(dict(zip(self.robots, np.split(action, np.cumsum(self.sizes)[:-1]), strict=True)))
        reward = -3.0 if unstable else self.progress(self.get_time()) - before
        return self.observe(), reward, unstable, self.get_time() >= self.max_steps, {}


class Stairs(Task):
    """Climb low steps under a roof."""

    def build(self, world):
        world.add_from_array("stairs", 5 * np.fliplr(np.tri(3, dtype=int)).repeat(6, axis=1), 9, 1)
        world.add_from_array("roof", np.full((1, 9), 5), 0, 7)
        world.add_from_array("robot", WALKER, 2, 1)

    def observe(self):
        senses = self.get_floor_obs("robot", ["ground", "stairs"], 5), self.get_ceil_obs("robot", ["roof"], 3, 6)
        return np.concatenate([self.get_vel_com_obs("robot"), self.get_relative_pos_obs("robot"), *senses])

    def progress(self, time):
        return self.object_pos_at_time(time, "robot").mean(axis=1).sum()


class Topple(Task):
    """Push over a soft, lopsided tower."""

    def build(self, world):
        tower = WorldObject.from_array("tower", np.array([[1, 1], [2, 0], [2, 0], [1, 0], [1, 0]]))
        tower.set_pos(12, 1)
        world.add_object(tower)
        world.translate_object("tower", -5, 0)
        world.add_from_array("robot", WALKER, 2, 1)

    def observe(self):
        tower = self.get_pos_com_obs("tower") - self.get_pos_com_obs("robot"), self.get_vel_com_obs("tower")
        return np.concatenate([self.get_relative_pos_obs("robot"), *tower, np.cos(self.get_ort_obs("tower"))])

    def progress(self, time):
        return -self.object_pos_at_time(time, "tower")[1].mean()


class Porters(Task):
    """Two robots carry a plank."""

    robots = ("left", "right")

    def build(self, world):
        world.add_from_array("left", WALKER, 1, 1)
        world.add_from_array("right", np.array([[3, 3, 3], [4, 2, 4], [4, 1, 4], [4, 0, 4]]), 8, 1)
        world.add_from_array("plank", np.full((1, 8), 1), 2, 5)

    def observe(self):
        plank = self.get_pos_com_obs("plank")
        parts = [(self.get_relative_pos_obs(name), self.get_pos_com_obs(name) - plank) for name in self.robots]
        return np.concatenate([*parts[0], *parts[1], self.get_vel_com_obs("plank")])

    def progress(self, time):
        x, y = self.object_pos_at_time(time, "plank").mean(axis=1)
        return x + 0.5 * y
