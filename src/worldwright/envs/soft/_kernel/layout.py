"""The kernel's arguments, and the working memory of one tile: eight rows, each in a SIMD lane.

A tile's springs and voxels are the union of its rows', each marked with the lanes that have it. So
rows with different bodies share a tile, and a row's result does not depend on the rows beside it.
"""

from typing import Any, NamedTuple, TypeAlias

from worldwright.native.simd.vectors import LANES, Pointer

Array: TypeAlias = Any  # JAX's outside the kernel, and NumPy's inside


class Arguments(NamedTuple):
    """Each has a leading axis of rows. n points, s springs, m moving and q static surface voxels."""

    points: Array  # float[7, n, 2]: position, v, u, 1 / mass, free (0 or 1), steady force, primed contact force
    springs: Array  # float[5, s]: goal, natural length, stiffness, real (0 or 1), rigid (0 or 1)
    ends: Array  # int32[2, s]
    voxels: Array  # int32[m, 8]: four corners, then the columns below
    point_voxels: Array  # int32[n, 4]: the owners, the voxels of which a point is a corner
    settings: Array  # float[12]: the physics constants, then whether the first contacts are primed
    static_corners: Array  # float[q, 4, 2]
    static_exposed: Array  # int32[q]
    static_cells: Array  # int32[rows, columns]


# Each argument's place in `Arguments`.
ARG_POINTS, ARG_SPRINGS, ARG_ENDS, ARG_VOXELS, ARG_OWNERS, ARG_SETTINGS, ARG_CORNERS, ARG_EXPOSED, ARG_CELLS = range(9)
# Where each part of `points` starts, in units of n; of `springs`, in units of s; and the columns of `voxels`.
IN_V, IN_U, IN_INV_MASS, IN_FREE, IN_STEADY, IN_PRIMED = range(2, 14, 2)
IN_NATURAL, IN_K, IN_REAL, IN_RIGID = range(1, 5)
EXPOSED, OBJECT, ROW, COLUMN = range(4, 8)
# Where each part of `Geometry.rows` starts.
OF_VOXELS, OF_OWNERS, OF_CORNERS, OF_EXPOSED, OF_CELLS, OFFSETS = range(0, 6 * LANES, LANES)

# Vectors of the tile as a whole. Positions are held relative to ORIGIN, which keeps float32 precise far along a course.
(DT, GRAVITY, DRAG, GROUND_STIFFNESS, STIFFNESS, DAMPING, OFFSET, FRICTION, FRICTION_SCALE, GROUND_FRICTION) = range(10)
RATE, PRIMED, ORIGIN, SETTINGS = 10, 11, 12, 14

# Vectors of a point, x then y. RK4's stages go in pairs, since 2 does not depend on 1, nor 4 on 3:
# X and FORCE serve stages 1 and 3, and X2 and FORCE2 stages 2 and 4. GAIN is the substep over the mass.
X, X2, FORCE, FORCE2, START, V, U, PUSH, STEADY, GAIN, FREE, DV1, DV2, POINT = range(0, 28, 2)

# Vectors of a spring, of a limit on a spring's length, and of a voxel's bounding box.
K, GOAL, REST, SPRING = range(4)
SHORTEST, LONGEST, LIMIT = range(3)
LOW, HIGH, BOX = 0, 2, 4

# Ints of a spring or limit: where its ends are among the vectors, its lanes, and its index in the arguments.
END_A, END_B, LINK_LANES, LINK_SOURCE, LINK = range(5)
# Ints of a voxel: where its four corners are, and so on.
VOXEL_LANES, ROBOT_LANES, VOXEL_SOURCE, VOXEL_ROW, VOXEL_COLUMN, VOXEL_LIVE, VOXEL = range(4, 11)
# Ints of a candidate, a point that may enter a voxel: where the voxel's four corners are, and so on.
# STATIC_SOURCE has an entry for each lane, and static geometry is copied to the candidate's GHOST vectors.
PROBE, CANDIDATE_LANES, KIND, MOVING_SOURCE, STATIC_SOURCE = range(4, 9)
CANDIDATE, GHOST = 16, 8
BOTH_MOVING, STATIC_VOXEL, STATIC_POINT = range(3)

CHUNK = 8  # consecutive voxels that share a bounding box in the search


class Tile(NamedTuple):
    """Pointers into the working memory."""

    settings: Pointer
    points: Pointer
    springs: Pointer
    spring_limits: Pointer
    rigid_limits: Pointer
    boxes: Pointer
    chunk_boxes: Pointer
    ghosts: int  # where they begin, counted from `points`
    spring_links: Pointer
    rigid_links: Pointer
    voxels: Pointer
    live: Pointer  # where the points are that take part in the integration
    is_live: Pointer  # by point
    surface_lanes: Pointer  # by point
    rigid_lanes: Pointer  # by point: where a rigid limit may move it, even if it is pinned
    robot_surface: Pointer  # by lane: how many surface voxels the robot has
    overlaps: Pointer  # by lane
    candidates: Pointer
    pairs: Pointer  # of the robot's voxels that are far apart in the body but may overlap
    capacity: int  # of candidates, and of pairs


class Counts(NamedTuple):
    points: int
    live: int
    springs: int
    rigid: int
    voxels: int


class Geometry(NamedTuple):
    """Pointers to the arguments that contacts read, and where each lane's row of them is."""

    voxels: Pointer
    point_voxels: Pointer
    static_corners: Pointer
    static_exposed: Pointer
    static_cells: Pointer
    rows: Pointer  # int[5, LANES]: in items, for each of the five above
    grid_rows: int
    grid_columns: int
    static_count: int
