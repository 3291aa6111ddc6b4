"""What the built-in tasks share. A task names its terrain and observation, and writes its reward and endings."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.keys import as_key
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.envs.soft.building import on_device
from worldwright.envs.soft.observations import heights_by_column
from worldwright.envs.soft.pictures import picture
from worldwright.envs.soft.tasks._default_bodies import DEFAULT_BODIES
from worldwright.envs.soft.tasks._measures import MeasuredEnv, Measures
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.envs.soft.tasks.states import EnvState
from worldwright.envs.soft.terrains import Terrain, load_terrain
from worldwright.envs.soft.types import SimState, StepOutput
from worldwright.envs.soft.worlds.bodies import ROBOT, Body
from worldwright.envs.soft.worlds.world import EvoWorld
from worldwright.native.backend import Engine

PENALTY = -3.0  # for falling, tipping over, folding up or going non-finite
FINISHED = "the robot crossed the finish line"


class Ending(NamedTuple):
    """One way in which a task terminates."""

    reached: jax.Array  # bool[]
    bonus: float  # added to the reward
    why: str


Endings = list[Ending]


class Lines(NamedTuple):
    """Where the robot's centre ends an episode, in simulation units. None where there is no such line."""

    finish_x: float | None = None
    finish_y: float | None = None
    fall_y: float | None = None


class Task(MeasuredEnv):
    """One of Evolution Gym's tasks.

    Args:
        body, connections, pad_to, engine, render_mode, render_options: as for `EvoGymBaseEnv`. Each task has a
            default body. With `pad_to`, the observation is a dict: "observation", "observation_mask" and
            "action_mask".
        max_steps: by default, the task's own limit.
        include_deformation: append each voxel's relative width and height to the observation.
        terrain: a world file or an `EvoWorld` in place of the task's own. An object named "robot" in it gives the
            default body and spawn.
        spawn: (x, y), the cell of the body's bottom-left corner.
        goal: the finish line of a task that has one, in simulation units (one voxel is 0.1).
    """

    goal: float | None = None
    _goal_is_height = False
    _lowest: float | None = None  # the height below which the robot has fallen
    _terrain: str
    _spawn = (1, 1)
    _body = "walker"
    _sees: str  # the observation: names of `Measures`' properties, in order
    _span = ""  # the measure that a ShapeEnvState keeps
    _state_type: Any = EnvState

    def __init__(
        self,
        body: Body | None = None,
        connections: ArrayLike | None = None,
        max_steps: int | None = None,
        include_deformation: bool = False,
        *,
        terrain: Terrain | None = None,
        spawn: tuple[int, int] | None = None,
        goal: float | None = None,
        pad_to: tuple[int, int] | None = None,
        engine: Engine = "auto",
        render_mode: str | None = None,
        render_options: Mapping[str, Any] | None = None,
    ) -> None:
        world = self._own_terrain() if terrain is None else load_terrain(terrain)
        self._add_objects(world)
        drawn = world.objects.pop(ROBOT, None)
        body = (drawn or DEFAULT_BODIES[self._body]) if body is None else body
        spawn = ((drawn.x, drawn.y) if drawn else self._spawn) if spawn is None else spawn
        if np.shape(spawn) != (2,):
            raise UsageError(f"spawn must be (x, y) in whole voxels, but is {spawn!r}.")
        if goal is not None:
            if self.goal is None or not isinstance(goal, float | np.floating):
                problem = "has no finish line" if self.goal is None else "needs a number"
                raise UsageError(f"goal is {goal!r}, but {type(self).__name__} {problem}.")
            self.goal = goal
        limit: Any = self.max_steps if max_steps is None else max_steps
        super().__init__(
            world,
            body,
            spawn[0],
            spawn[1],
            connections,
            limit,
            pad_to=pad_to,
            engine=engine,
            render_mode=render_mode,
            render_options=render_options,
        )
        if not self.n_actuators or not np.any(np.asarray(self.action_mask)):
            raise UsageError(
                "Tasks leave CONTRACTILE voxels passive, so the body needs an H_ACT (3) or V_ACT (4) actuator."
            )
        if self._load:
            self.object_points(self._load)
        self._terrain_heights = on_device(heights_by_column(np.asarray(self.terrain_positions)))
        self.include_deformation = bool(include_deformation)

        seen = self._observation_mask()
        self.observation_space = spaces.Box(-np.inf, np.inf, seen.shape, self._dtype)
        self.observation_mask = None if pad_to is None else on_device(seen)
        if pad_to is not None:
            masks = {
                "observation_mask": spaces.MultiBinary(len(seen)),
                "action_mask": spaces.MultiBinary(self.n_actuators),
            }
            self.observation_space = spaces.Dict({"observation": self.observation_space, **masks})

    def _own_terrain(self) -> EvoWorld:
        return load_terrain(self._terrain)

    def _add_objects(self, world: EvoWorld) -> None:
        """Add what the task needs on any terrain."""

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return now.x - before.x

    def _endings(self, now: Measures) -> Endings:
        return [] if self.goal is None else [Ending(now.x > self.goal, 1.0, FINISHED)]

    def _start(self, key: jax.Array) -> dict[str, Any]:
        """The fields of the first state that `_updated_fields` does not give."""
        return {"sim_state": self._init_sim_state}

    def _updated_fields(self, now: Measures) -> dict[str, jax.Array]:
        """The fields of the state that each step renews."""
        measures = {"prev_com_x": "x", "prev_com_y": "y", "prev_span": self._span}
        return {field: getattr(now, name) for field, name in measures.items() if field in self._state_type._fields}

    def reset(self, key: jax.Array | None = None, previous: PyTree = None) -> tuple[PyTree, PyTree]:
        """Start an episode, giving `(obs, state)`."""
        return _reset(self, as_key(key))

    def step(self, state: PyTree, action: jax.typing.ArrayLike) -> tuple[PyTree, PyTree, jax.Array, jax.Array]:
        """Give `(obs, state, reward, done)`. After the end the physics carries on, and earns 0."""
        return _step(self, state, jnp.asarray(action))

    def info(self, world: PyTree, action: jax.typing.ArrayLike, next_world: PyTree) -> dict[str, jax.Array]:
        """Whether this step was abandoned because the robot folded up, or went non-finite."""
        abandoned = (next_world.sim_state.velocities == world.sim_state.velocities).all()
        return {
            "unstable": abandoned & self.was_terminated(next_world),
            "non_finite": ~_is_finite(next_world.sim_state),
        }

    def render(self, world: PyTree) -> np.ndarray:
        """A picture that follows the robot."""
        x, y, fall = self._lines_in(world)
        return picture(self.render_info, np.asarray(world.sim_state.positions), x, y, fall_y=fall, style=self._style)

    def _lines_in(self, state: PyTree) -> Lines:
        return lines_of(self)

    def _parts(self) -> list[str]:
        return self._sees.split() + ["deformation"] * self.include_deformation

    def _observation_mask(self) -> np.ndarray:
        scan = 2 * self._sight + 1
        sizes = {"angle": 1, "load_angle": 1, "goal": 3, "floor": scan, "ceiling": scan}
        padded = {
            "shape": np.tile(np.asarray(self.robot_point_mask), 2),
            "deformation": np.repeat(np.asarray(self.deformation_info.voxel_horiz_springs)[:, 0] >= 0, 2),
        }
        return np.concatenate([padded.get(part, np.ones(sizes.get(part, 2), bool)) for part in self._parts()])

    def _observe(self, now: Measures) -> jax.Array | dict[str, jax.Array]:
        obs = jnp.concatenate([jnp.ravel(getattr(now, part)) for part in self._parts()])
        if self.observation_mask is None:
            return obs
        masks = {"observation_mask": self.observation_mask, "action_mask": self.action_mask}
        return {"observation": obs * self.observation_mask} | {name: m.astype(jnp.int8) for name, m in masks.items()}


def lines_of(task: Task | type[Task]) -> Lines:
    goal = None if task.goal is None else float(task.goal)
    return Lines(None, goal, task._lowest) if task._goal_is_height else Lines(goal, None, task._lowest)


def endings_at(task: Task, before: PyTree, state: PyTree) -> Endings:
    """Every way in which the step from `before` to `state` may have terminated."""
    failed = task.info(before, None, state)  # type: ignore[arg-type]
    return [
        Ending(failed["non_finite"], PENALTY, "a position or a speed became infinite or NaN"),
        Ending(failed["unstable"], PENALTY, "the robot folded into itself"),
        *task._endings(Measures(task, state.sim_state, state)),
    ]


def _is_finite(sim: SimState) -> jax.Array:
    return jnp.isfinite((sim.positions + sim.velocities).sum())


@jax.jit
def _reset(task: Task, key: jax.Array) -> tuple[PyTree, PyTree]:
    no, fields = jnp.zeros((), bool), task._start(key)
    fields |= {"step_count": jnp.zeros((), jnp.int32), "done": no, "terminated": no}
    if "initial_robot_positions" in task._state_type._fields:
        fields["initial_robot_positions"] = fields["sim_state"].positions[task.robot_point_indices]
    state = task._state_type(**dict.fromkeys(task._state_type._fields) | fields)
    now = Measures(task, state.sim_state, state)
    return task._observe(now), state._replace(**task._updated_fields(now) | fields)


@jax.jit
def _step(task: Task, state: PyTree, action: jax.Array) -> tuple[PyTree, PyTree, jax.Array, jax.Array]:
    previous = state.sim_state
    sim, unstable = task.simulate(previous, action)
    finite = _is_finite(sim)
    sim = select(unstable & finite, previous, sim)
    # A state that went non-finite stays so, but the observation and the reward use the last finite one.
    shown = {
        name: jnp.where(finite, getattr(sim, name), jnp.where(jnp.isfinite(last := getattr(previous, name)), last, 0))
        for name in ("positions", "velocities")
    }
    before, now = Measures(task, previous, state), Measures(task, sim._replace(**shown), state)

    reward, terminated = task._reward(before, now), unstable | ~finite
    failed = terminated
    for reached, bonus, _ in task._endings(now):
        reward, terminated = reward + bonus * reached, terminated | reached
    reward = jnp.where(state.done, 0, jnp.where(failed, PENALTY, reward))
    count = state.step_count + 1
    done = state.done | terminated | (False if task.max_steps is None else count >= task.max_steps)
    if state.terminated is not None:
        state = state._replace(terminated=jnp.where(state.done, state.terminated, terminated))
    state = state._replace(sim_state=sim, step_count=count, done=done, **task._updated_fields(now))
    return task._observe(now), state, reward, done


def make_episode_step(env: EvoGymBaseEnv) -> Callable[[PyTree, PyTree], tuple[PyTree, StepOutput]]:
    """`env.step` as the body of a `lax.scan` over actions."""

    def episode_step(state: PyTree, action: jax.typing.ArrayLike) -> tuple[PyTree, StepOutput]:
        obs, state, reward, done = env.step(state, action)
        return state, StepOutput(obs, reward, done, state.sim_state.positions)

    return episode_step
