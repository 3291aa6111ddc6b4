"""What a program is written in: the numbers of one row of a batch, tables of records, and a few kinds of loop.

A program is a Python function that takes a `Machine`. It runs once, to build code, so it cannot branch
on a number: it uses `where`. A record is a NamedTuple of numbers and `Vec`s.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
from jax.tree_util import PyTreeDef

from worldwright.core.types import PyTree

Number: TypeAlias = Any  # a float32 of one row, with arithmetic and comparisons
Flag: TypeAlias = Any  # what a comparison gives, with & and |
Index: TypeAlias = Any  # an integer that is the same in every row, with +
Table: TypeAlias = Any  # records, read by `table[index]`; the program's arguments can also be read at a Number
Solve = Callable[[Index, PyTree, PyTree, PyTree], tuple[PyTree, ...]]
Live = Callable[[Index], Flag] | None
T = TypeVar("T")


class Vec(NamedTuple):
    """A point or a direction. Scale it from the right: `vec * number`."""

    x: Number
    y: Number

    def __add__(self, other: "Vec") -> "Vec":  # type: ignore[override]
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vec") -> "Vec":
        return Vec(self.x - other.x, self.y - other.y)

    def __mul__(self, scale: Number) -> "Vec":
        return Vec(self.x * scale, self.y * scale)

    def __neg__(self) -> "Vec":
        return Vec(-self.x, -self.y)

    def dot(self, other: "Vec") -> Number:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vec") -> Number:
        return self.x * other.y - self.y * other.x

    def perp(self) -> "Vec":
        """A quarter turn anticlockwise."""
        return Vec(-self.y, self.x)

    def rotated(self, heading: "Vec") -> "Vec":
        """Turned by the angle whose cosine and sine are `heading`."""
        return Vec(self.x * heading.x - self.y * heading.y, self.x * heading.y + self.y * heading.x)


ZERO = Vec(0.0, 0.0)


def is_vec(part: object) -> bool:
    return isinstance(part, Vec)


def record_structure(columns: PyTree) -> PyTreeDef:
    """The structure of one record of a table that is given as [n] and [n, 2] arrays."""
    return jax.tree.structure(jax.tree.map(lambda x: ZERO if x.ndim == 2 else 0, columns))


@dataclasses.dataclass(frozen=True)
class Links:
    """The edges of a graph whose nodes are the records of a table, such as the joints between bodies."""

    a: tuple[int, ...]
    b: tuple[int, ...]
    constant: frozenset[int]  # nodes that are never changed
    sink: int  # a spare node, which takes what would be written to those

    @functools.cached_property
    def rounds(self) -> list[list[int]]:
        """The links in the order of solving: a greedy colouring, in which no two of a round change the same node."""
        rounds: list[list[int]] = []
        rounds_of: dict[int, set[int]] = collections.defaultdict(set)  # by node
        for link, ends in enumerate(zip(self.a, self.b, strict=True)):
            taken = [rounds_of[node] for node in set(ends) - self.constant]
            first_free = min(set(range(len(rounds) + 1)).difference(*taken))
            if first_free == len(rounds):
                rounds.append([])
            rounds[first_free].append(link)
            for own in taken:
                own.add(first_free)
        return rounds

    def indices(self, link: int) -> tuple[int, ...]:
        """The link, the two nodes to read, and the two to write."""
        ends = self.a[link], self.b[link]
        return link, *ends, *(self.sink if node in self.constant else node for node in ends)


class Machine(Protocol):
    """Builds code from a program."""

    def choose(self, flag: Flag, a: Number, b: Number) -> Number: ...
    def sqrt(self, x: Number) -> Number: ...
    def floor(self, x: Number) -> Number: ...
    def number(self, index: Index) -> Number: ...

    def pick(self, values: Sequence[int], index: Index) -> Index:
        """`values[index]`."""

    def each(self, count: int, make: Callable[[Index], PyTree]) -> Table:
        """The table of `make(i)`. Where that is a list of records, each is an entry."""

    def join(self, tables: Sequence[Table]) -> Table:
        """The tables concatenated."""

    def fold(self, count: int | Index, step: Callable[[Index, T], T], carried: T) -> T:
        """`carried = step(i, carried)`, `count` times."""

    def loop(self, going: Callable[[T], Flag], step: Callable[[T], T], carried: T) -> T:
        """`step` while `going`. A row that has finished keeps its numbers, but not its tables."""

    def when(self, flag: Flag, make: Callable[[], T], otherwise: T) -> T:
        """`where(flag, make(), otherwise)`, for work that is worth skipping."""

    def sweep(
        self, links: Links, solve: Solve, nodes: Table, memory: Table = None, live: Live = None
    ) -> tuple[Table, Table]:
        """Gauss-Seidel: `a, b, memory[i] = solve(i, a, b, memory[i])` for each link. It may overwrite both tables.

        A link may be skipped where it is not `live`, so solving it must then change nothing.
        """

    def where(self, flag: Flag, a: T, b: T) -> T:
        return jax.tree.map(lambda x, y: self.choose(flag, x, y), a, b)

    def minimum(self, x: Number, most: Number) -> Number:
        return self.choose(most < x, most, x)

    def maximum(self, x: Number, least: Number) -> Number:
        return self.choose(least > x, least, x)

    def clip(self, x: Number, least: Number, most: Number) -> Number:
        return self.minimum(self.maximum(x, least), most)

    def length(self, vec: Vec) -> Number:
        return self.sqrt(vec.dot(vec))

    def heading(self, angle: Number) -> Vec:
        """The cosine and sine, from Taylor series for half the angle."""
        turns = self.floor(angle * (1 / math.tau) + 0.5)
        half = (angle - turns * 6.28125 - turns * (math.tau - 6.28125)) * 0.5  # the first product is exact
        square, sin, cos = half * half, 1.0, 1.0
        for n in range(12, 0, -2):
            sin, cos = 1 - square * (1 / (n * (n + 1))) * sin, 1 - square * (1 / (n * (n - 1))) * cos
        sin *= half
        return Vec(1 - 2 * sin * sin, 2 * sin * cos)
