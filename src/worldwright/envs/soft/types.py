"""The simulator's data. One voxel is 0.1 units; n counts moving points and s springs."""

from typing import NamedTuple

import jax

VOXEL_SIZE = 0.1
SUBSTEPS = 30
LEAST_ACTION, MOST_ACTION = 0.6, 1.6
STRAIN, STRAIN_GAIN = 0.25, 0.4  # every spring's limit, and how much of the excess each end takes back
RIGID_STRAIN, RIGID_GAIN = 0.03, 0.25
PARALLEL = 1e-4  # sides with a smaller cross product never cross
COLLAPSED_LENGTH, COLLAPSED_DEPTH = 1e-6, 1000.0  # a shorter side counts as this far away


class SimState(NamedTuple):
    """Every moving point and spring."""

    positions: jax.Array  # float[n, 2]
    velocities: jax.Array  # float[n, 2]: integrated, and never corrected by the strain limits
    velocities_true: jax.Array  # float[n, 2]: the last substep's displacement over its duration
    positions_last: jax.Array  # float[n, 2]: before the last substep
    masses: jax.Array  # float[n, 2]
    fixed: jax.Array  # bool[n, 2]
    external_forces: jax.Array  # float[n, 2]: yours to set; they act until you change them
    point_mask: jax.Array  # bool[n]: false for padding
    spring_rest_length: jax.Array  # float[s]: in the last substep
    spring_rest_length_goal: jax.Array  # float[s]
    spring_init_rest_length: jax.Array  # float[s]
    spring_const: jax.Array  # float[s]
    spring_mask: jax.Array  # bool[s]: false for padding, and for the second entry of a side between rigid voxels
    rigid_spring_mask: jax.Array  # bool[s]: held within 3 %, one after another in this order


class SpringTopology(NamedTuple):
    """The points that each spring joins."""

    a_idx: jax.Array  # int32[s]
    b_idx: jax.Array  # int32[s]


class PhysicsConstants(NamedTuple):
    """Evolution Gym's by default. Change them with `_replace`."""

    dt: float = 1e-4
    gravity: float = 110.0
    viscous_drag: float = 0.1
    collision_const_ground: float = 1.4e7
    collision_const_obj: float = 2.1e6
    collision_vel_damping: float = 140.0
    collision_base_dist: float = 0.005
    dynamic_friction_const: float = 0.2
    friction_const: float = 1200.0
    ground_friction_const: float = 10.0
    actuator_convergence: float = 0.006


def default_physics_constants() -> PhysicsConstants:
    """Evolution Gym's constants."""
    return PhysicsConstants()


class ActuatorInfo(NamedTuple):
    """The sides that each entry of an action drives."""

    cell_spring_indices: jax.Array  # int32[actuators, 2]; -1 for padding
    spring_act_count: jax.Array  # int32[s]
    actuated_spring_mask: jax.Array  # bool[s]


class PerAxisActuatorInfo(NamedTuple):
    """The sides that each cell of the robot's array drives, along each axis; -1 for none."""

    h_spring_pairs: jax.Array  # int32[cells, 2]
    v_spring_pairs: jax.Array  # int32[cells, 2]
    spring_act_count: jax.Array  # int32[s]
    actuated_spring_mask: jax.Array  # bool[s]


class DeformationInfo(NamedTuple):
    """The sides of each of the robot's voxels; -1 for none."""

    voxel_horiz_springs: jax.Array  # int32[voxels, 2]: top and bottom
    voxel_vert_springs: jax.Array  # int32[voxels, 2]: left and right
    n_robot_voxels: int


class CollisionData(NamedTuple):
    """The m surface voxels that move. Corners and sides go clockwise from the top left and the top."""

    corners: jax.Array  # int32[m, 4]
    exposed: jax.Array  # int32[m]: a bit for each side; 0 takes the voxel out of all contacts
    objects: jax.Array  # int32[m]: 0 is the robot
    cells: jax.Array  # int32[m, 2]: row and column in its object
    point_voxels: jax.Array  # int32[n, 4]: the voxel of which the point is that corner, or -1
    # Objects start exactly touching, so rounding decides the first contacts. They are found in float64, and
    # used while the watched points are at rest where they started, on the terrain with this signature.
    first_positions: jax.Array  # float[n, 2]
    first_watched: jax.Array  # bool[n]
    first_normals: jax.Array  # float[n, 2]: the sum of the point's contacts' normals
    first_depths: jax.Array  # float[n, 2]: the same, each times its depth
    first_signature: jax.Array  # int32[]


class StaticColliderData(NamedTuple):
    """The q surface voxels of the objects that are wholly FIXED."""

    corners: jax.Array  # float[q, 4, 2]
    exposed: jax.Array  # int32[q]
    cells: jax.Array  # int32[rows, columns]: the voxel in each cell of the world, or -1; row 0 is the lowest
    signature: jax.Array  # int32[]: a checksum of the above


class RenderInfo(NamedTuple):
    """What a picture needs, beside the state."""

    corners: jax.Array  # int32[voxels, 4]: of every moving voxel
    types: jax.Array  # int32[voxels]: EMPTY for padding
    objects: jax.Array  # int32[voxels]: 0 is the robot
    static_cells: jax.Array  # bool[rows, columns]: row 0 is the lowest


class StepOutput(NamedTuple):
    """What an episode step gives to `lax.scan`."""

    obs: jax.Array | dict[str, jax.Array]
    reward: jax.Array
    done: jax.Array
    positions: jax.Array  # float[n, 2]
