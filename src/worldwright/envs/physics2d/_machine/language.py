"""What the physics is written in: one world's numbers, tables of records, and a few kinds of loop.

A program is a Python function that takes a `Machine`. It runs once, to build code, so it cannot branch
on a number: it uses `where`. A record is a NamedTuple of numbers and `Vec`s.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import jax

Number = Any  # a float32 of one world, with arithmetic and comparisons
Flag = Any  # what a comparison gives, with & | ~
Index = Any  # an integer that is the same in every world, with +
Table = Any  # records, read by `table[index]`; the program's arguments can also be read at a Number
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

    def left(self) -> "Vec":
        """A quarter turn anticlockwise."""
        return Vec(-self.y, self.x)

    def turned(self, heading: "Vec") -> "Vec":
        """Turned by the angle whose cosine and sine are `heading`."""
        return Vec(self.x * heading.x - self.y * heading.y, self.x * heading.y + self.y * heading.x)


ZERO = Vec(0.0, 0.0)


@dataclasses.dataclass(frozen=True)
class Links:
    """The two bodies that each constraint acts on."""

    a: tuple[int, ...]
    b: tuple[int, ...]
    still: frozenset[int]  # bodies that nothing moves
    sink: int  # a spare row, which takes what would be written to those

    @functools.cached_property
    def rounds(self) -> list[list[int]]:
        """The constraints in the order of solving, in groups within which none share a moving body."""
        rounds: list[tuple[list[int], set[int]]] = []
        for link, ends in enumerate(zip(self.a, self.b, strict=True)):
            moved = set(ends) - self.still
            if (free := next((one for one in rounds if not one[1] & moved), None)) is None:
                rounds.append(free := ([], set()))
            free[0].append(link)
            free[1].update(moved)
        return [links for links, _ in rounds]

    def row(self, link: int) -> tuple[int, ...]:
        """The constraint, the two bodies to read, and the two to write."""
        ends = self.a[link], self.b[link]
        return link, *ends, *(self.sink if body in self.still else body for body in ends)


class Machine(Protocol):
    """Builds code from a program."""

    def choose(self, flag: Flag, a: Number, b: Number) -> Number: ...
    def sqrt(self, x: Number) -> Number: ...
    def floor(self, x: Number) -> Number: ...
    def number(self, index: Index) -> Number: ...

    def pick(self, values: Sequence[int], index: Index) -> Index:
        """`values[index]`."""

    def each(self, count: int, make: Callable[[Index], Any]) -> Table:
        """The table of `make(i)`. Where that is a list of records, each is a row."""

    def join(self, tables: Sequence[Table]) -> Table:
        """One table after another."""

    def fold(self, count: int | Index, step: Callable[[Index, T], T], carried: T) -> T:
        """`carried = step(i, carried)`, `count` times."""

    def loop(self, going: Callable[[T], Flag], step: Callable[[T], T], carried: T) -> T:
        """`step` while `going`. A world that has finished keeps its numbers, but not its tables."""

    def when(self, flag: Flag, make: Callable[[], T], otherwise: T) -> T:
        """`where(flag, make(), otherwise)`, for work that is worth skipping."""

    def sweep(
        self,
        links: Links,
        solve: Callable[[Index, Any, Any, Any], tuple[Any, Any, Any]],
        bodies: Table,
        memory: Table | None = None,
        live: Callable[[Index], Flag] | None = None,
    ) -> tuple[Table, Table]:
        """`a, b, memory[i] = solve(i, a, b, memory[i])` for each link in turn. It uses up both tables.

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
