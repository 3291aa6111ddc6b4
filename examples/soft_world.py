"""A soft-robot task in a world of your own: push a crate off a ledge.

python examples/soft_world.py             # a fixed gait, drawn to crate.gif
worldwright train examples/soft_world.py  # or learn one
"""

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from worldwright.envs import soft

BODY = [[3, 3, 3, 3], [4, 0, 0, 4], [4, 0, 0, 4]]


def ledge() -> soft.EvoWorld:
    world = soft.EvoWorld()
    world.add_from_array("ledge", np.full((4, 12), soft.FIXED), 0, 0)
    world.add_from_array("crate", np.full((2, 2), soft.RIGID), 8, 4)
    return world  # world.to_json("ledge.json") would save it


class CratePusher(soft.EvoGymBaseEnv):
    """Written with the usual hooks. The world is the simulator's state."""

    def __init__(self, body=BODY) -> None:
        super().__init__(ledge(), body, spawn_x=2, spawn_y=4, max_steps=300)

    def crate(self, world):
        return world.positions[self.object_points("crate")].mean(axis=0)

    def initial(self, key):
        return self._init_sim_state

    def transition(self, world, action, key):
        return self.simulate(world, action)[0]

    def observe(self, world):
        robot = self.robot_point_indices
        offset = self.crate(world) - world.positions[robot].mean(axis=0)
        motion = soft.get_vel_com_obs(world.velocities, robot), soft.get_relative_pos_obs(world.positions, robot)
        return jnp.concatenate([offset, *motion])

    def reward(self, world, action, next_world):
        return self.crate(next_world)[0] - self.crate(world)[0]

    def terminal(self, world):
        return self.crate(world)[1] < 0.2


def main() -> float:
    env = CratePusher()
    step, state, frames, total = jax.jit(env.step), env.reset()[1], [], 0.0
    phases = np.pi * np.array([0, 0, 0, 0, 4 / 3, 2 / 3, 4 / 3, 2 / 3])  # the back, then the legs
    while not state.done:
        _, state, reward, _ = step(state, 1.1 + 0.5 * np.sin(0.2 * int(state.step_count) + phases))
        total += float(reward)
        if state.step_count % 3 == 0:
            frames.append(Image.fromarray(env.render(state.world)))
    frames[0].save("crate.gif", save_all=True, append_images=frames[1:], duration=40, loop=0)
    print(f"The crate moved by {total:.2f} in {state.step_count} steps: see crate.gif")
    return total


if __name__ == "__main__":
    main()
