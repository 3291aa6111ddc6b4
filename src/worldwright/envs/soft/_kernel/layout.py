"""The kernel's arguments, and the working memory of one tile: eight rows, each in a SIMD lane.

A tile's springs and voxels are the union of its rows', each marked with the lanes that have it. So
rows with different bodies share a tile, and a row's result does not depend on the rows beside it.
"""

from typing import Any, NamedTuple


class Arguments(NamedTuple):
    """Each has a leading axis of rows. n points, s springs, m moving and q static surface voxels."""

    points: Any  # float[7, n, 2]: position, v, u, 1 / mass, free (0 or 1), steady force, primed contact force
    springs: Any  # float[5, s]: goal, natural length, stiffness, real (0 or 1), rigid (0 or 1)
    ends: Any  # int32[2, s]
    voxels: Any  # int32[m, 8]: four corners, then the columns below
    point_voxels: Any  # int32[n, 4]
    settings: Any  # float[12]: the physics constants, then whether the first contacts are primed
    static_corners: Any  # float[q, 4, 2]
    static_exposed: Any  # int32[q]
    static_cells: Any  # int32[rows, columns]


EXPOSED, OBJECT, ROW, COLUMN = range(4, 8)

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

    settings: Any
    points: Any
    springs: Any
    spring_limits: Any
    rigid_limits: Any
    boxes: Any
    chunk_boxes: Any
    ghosts: int  # where they begin, counted from `points`
    spring_links: Any
    rigid_links: Any
    voxels: Any
    live: Any  # where the points are that take part in the integration
    is_live: Any  # by point
    surface_lanes: Any  # by point
    rigid_lanes: Any  # by point: where a rigid limit may move it, even if it is pinned
    robot_surface: Any  # by lane: how many surface voxels the robot has
    overlaps: Any  # by lane
    candidates: Any
    pairs: Any  # of the robot's voxels that are far apart in the body but may overlap
    capacity: int  # of candidates, and of pairs


class Counts(NamedTuple):
    points: int
    live: int
    springs: int
    rigid: int
    voxels: int


class Geometry(NamedTuple):
    """Pointers to the arguments that contacts read, and where each lane's row of them is."""

    voxels: Any
    point_voxels: Any
    static_corners: Any
    static_exposed: Any
    static_cells: Any
    rows: Any  # int[5, LANES]: in items, for each of the five above
    grid_rows: int
    grid_columns: int
    static_count: int
