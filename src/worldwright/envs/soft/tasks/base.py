"""The base of every soft-robot environment: a terrain with a body in it, ready to step."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from worldwright.core.env import Env, start
from worldwright.core.errors import UsageError
from worldwright.core.pytree import note, set_note
from worldwright.core.types import PyTree
from worldwright.core.values import choice, whole_number
from worldwright.envs.soft.building import build, on_device
from worldwright.envs.soft.engine import advance, set_actuator_goals
from worldwright.envs.soft.pictures import RENDER_MODES, picture, style_of
from worldwright.envs.soft.terrains import Terrain, load_terrain
from worldwright.envs.soft.types import LEAST_ACTION, MOST_ACTION, SUBSTEPS, SimState
from worldwright.envs.soft.worlds.bodies import ROBOT, Body, read_body
from worldwright.envs.soft.worlds.templates import compile_world_template
from worldwright.envs.soft.worlds.voxels import has_actuator
from worldwright.export.gymnasium import GymnasiumEnv
from worldwright.native.backend import Engine, check_engine


class _SoftGymnasiumEnv(GymnasiumEnv):
    metadata: dict[str, Any] = {"render_modes": list(RENDER_MODES)}  # noqa: RUF012


class EvoGymBaseEnv(Env):
    """A terrain with `body` added as "robot". Subclass it, and write `reset` and `step` or the usual hooks.

    Args:
        json_name: a bundled terrain such as "Walker-v0.json", the path of a world file, or an `EvoWorld`.
        body: voxel codes with row 0 on top: an array, nested lists, or a .npy, .npz or .json file.
        spawn_x, spawn_y: the cell of the array's bottom-left corner.
        connections: int[2, k], the pairs of cells that are joined. By default, all that share a side.
        pad_to: (rows, columns). All bodies up to this size then batch together and share one compilation.
            The counts below include the padding, and the action has an entry for every cell.
        engine: "auto" is the kernel on a CPU, and pure JAX on accelerators and for derivatives; "jax" is always that.
        render_mode: the mode of `ww.to_gymnasium(env)` where that is given none.
        render_options: Evolution Gym's switches for pictures, such as `{"hide_edges": True}`.

    The attributes are what the physics reads: assign others to change it. `_init_sim_state` is the state at
    rest. Unless a subclass sets `observation_space`, it is an unbounded Box shaped like `reset`'s observation.
    """

    render_fps = 50
    _placed_later: Collection[str] = ()

    def __init__(
        self,
        json_name: Terrain,
        body: Body,
        spawn_x: int,
        spawn_y: int,
        connections: ArrayLike | None = None,
        max_steps: int = 500,
        *,
        pad_to: tuple[int, int] | None = None,
        engine: Engine = "auto",
        render_mode: str | None = None,
        render_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._style = style_of(render_options)
        set_note(self, "render_mode", render_mode and choice(render_mode, "render_mode", RENDER_MODES))
        self.max_steps, self.engine = whole_number(max_steps, "max_steps", 1, 2**31 - 1), check_engine(engine)
        world = load_terrain(json_name)
        structure, connections = read_body(body, connections)
        world.add_from_array(ROBOT, structure, spawn_x, spawn_y, connections)
        if not has_actuator(structure):
            raise UsageError("The body has no actuator. Make at least one voxel H_ACT (3) or V_ACT (4).")
        set_note(self, "world", world)
        built, points = build(compile_world_template(world, ROBOT), pad_to, self._placed_later)

        self._init_sim_state, self.topology, self.constants = built.sim_state, built.topology, built.constants
        self.collision_data, self.static_collider_data = built.collision_data, built.static_collider_data
        self.actuator_info, self.per_axis_info = built.actuator_info, built.per_axis_info
        self.deformation_info, self.render_info = built.deformation_info, built.render_info
        self.robot_point_indices = built.robot_point_indices
        self.terrain_positions = built.fixed_terrain_sample_positions
        self.n_points, self.n_robot_points = len(built.sim_state.positions), len(built.robot_point_indices)
        self.n_robot_voxels = built.deformation_info.n_robot_voxels
        self.n_actuators = len(built.actuator_info.cell_spring_indices)
        self.terrain_mask = on_device(np.ones(len(self.terrain_positions), bool))
        self.robot_point_mask = on_device(np.arange(self.n_robot_points) < len(points[ROBOT]))
        self.action_mask = on_device(np.asarray(built.actuator_info.cell_spring_indices)[:, 0] >= 0)
        self.action_space = spaces.Box(LEAST_ACTION, MOST_ACTION, (self.n_actuators,), self._dtype)
        self._spans = {name: (int(own[0]), int(own[-1]) + 1) for name, own in points.items() if name != ROBOT}

    def simulate(self, sim_state: SimState, action: jax.typing.ArrayLike) -> tuple[SimState, jax.Array]:
        """`env_step` in this world: the next state, and whether the robot folded into itself."""
        driven, colliders = set_actuator_goals(sim_state, self.actuator_info, action), self.static_collider_data
        engine = check_engine(self.engine)
        return advance(SUBSTEPS, engine, driven, self.topology, self.constants, self.collision_data, colliders)

    def object_points(self, name: str) -> slice:
        """Where the points of a moving object of the terrain are, in a `SimState`'s arrays."""
        if name not in self._spans:
            raise UsageError(f"The terrain has no moving object named {name!r}. It has {list(self._spans) or 'none'}.")
        return slice(*self._spans[name])

    def render(self, world: PyTree) -> np.ndarray:
        """A picture that follows the robot. `world` is a `SimState`, or has one as `sim_state`."""
        sim_state = world.sim_state if hasattr(world, "sim_state") else world
        return picture(self.render_info, np.asarray(sim_state.positions), style=self._style)

    def to_gymnasium(self, render_mode: str | None = None) -> GymnasiumEnv:
        """Its Gymnasium form, which also knows Evolution Gym's modes "img" and "screen"."""
        return _SoftGymnasiumEnv(self, render_mode or note(self, "render_mode"))

    @property
    def obs_dim(self) -> int:
        """The length of the observation; with `pad_to`, of its "observation"."""
        space: Any = self.observation_space
        vector: Any = space["observation"] if isinstance(space, spaces.Dict) else space
        return math.prod(vector.shape)

    @property
    def _dtype(self) -> np.dtype:
        return self._init_sim_state.positions.dtype

    def __getattr__(self, name: str) -> Any:
        if name != "observation_space":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)
        if note(self, "inferred") is None:
            obs = jax.eval_shape(lambda: start(self, jax.random.key(0))[0])
            set_note(self, "inferred", spaces.Box(-np.inf, np.inf, obs.shape, obs.dtype))
        return note(self, "inferred")
