"""The language against CPython: written cases, and seeded programs."""

import collections
import dataclasses
import enum
import functools
import importlib.util
import math
import random
import types
from typing import NamedTuple

import numpy as np
import pytest
from compiler_harness import Left, compiled_runs, disagreements

CASES = [(n,) for n in (3, 0, 1, -4, 12)]
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"

    @property
    def other(self):
        return Colour.BLUE if self is Colour.RED else Colour.RED


class Move(enum.IntEnum):
    UP = 0
    DOWN = 1

    def flipped(self):
        return Move(1 - self)


class Point(NamedTuple):
    x: int
    y: float = 0.5

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


@dataclasses.dataclass(order=True)
class Job:
    due: int
    tags: list = dataclasses.field(default_factory=list, compare=False)
    late: bool = dataclasses.field(init=False)

    def __post_init__(self):
        self.late = self.due < 0


@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    name: str
    level: int = 1


class Shape:
    sides, made = 0, "shape"

    def __init__(self, size):
        self.__size = size

    @property
    def size(self):
        return self.__size

    @size.setter
    def size(self, value):
        self.__size = max(value, 0)

    def area(self):
        return 0

    @classmethod
    def unit(cls):
        return cls(1)

    @staticmethod
    def twice(x):
        return 2 * x

    @functools.cached_property
    def label(self):
        return [self.size]


class Square(Shape):
    sides = 4

    def area(self):
        return super().area() + self.size**2


class Ring:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, at):
        return self.items[at]

    def __call__(self, by):
        return [item * by for item in self]

    def __enter__(self):
        self.items.append(1)
        return self

    def __exit__(self, *exception):
        self.items.append(2)

    def __getattr__(self, name):
        if name == "first":
            return self.items[0]
        raise AttributeError(name)


class Refused(ValueError):
    pass


@program
def loops(n):
    total, seen = 0, []
    for i in range(n):
        if i == 7:
            break
        if i % 2:
            continue
        total += i / 2
    else:
        seen.append("whole")
    while n > 0:
        n -= 5
        for a, (b, *c) in [(1, (2, 3, 4)), (5, (6,))]:
            seen.append((a, b, c))
    else:
        seen.append(n)
    return total, seen


@program
def changing_types(n):
    x = None
    for i in range(n):
        x = i if x is None else x + 0.5 if i < 3 else (i, i) if i == 3 else "text"
    return x, x is None, isinstance(x, int | float), type(x) is str, 1 < n <= 3 != 4, (n and "yes") or None


@program
def comprehensions(n):
    i = "kept"
    table = [[i * j for j in range(i) if j != 1] for i in range(n)]
    flat = {x: [y for y in row if (z := y + 1) > x] for row in table for x in row}
    return i, table, flat, {x % 3 for x in flat}, sum(x for row in table for x in row), (*table, n), [*flat, *"ab"]


def countdown(n, step=1):
    while n > 0:
        yield n
        if n == 2:
            return
        n -= step
    yield from (-1, -2)


@program
def generators(n):
    pending = (x * 2 for x in countdown(n))
    n += 1
    numbers = iter([1, 2, 3])
    first = next(numbers), next(numbers), list(numbers), next(numbers, None)
    return list(pending), first, [(a, b) for a in countdown(n, 3) for b in countdown(2) if a], next(countdown(n))


@program
def closures(n):
    count = 0

    def bump(by=n, *more, scale=1, **named):
        nonlocal count
        count += (by + sum(more) + named.get("extra", 0)) * scale
        return count

    def depth(k):
        return 0 if k <= 0 else 1 + depth(k - 1)

    late = lambda: count  # noqa: E731
    options = {"scale": 2}
    return (
        bump(),
        bump(1, 2, 3, extra=4),
        bump(*[1, 2], **options),
        late(),
        depth(n),
        [f(n) for f in (abs, float, depth)],
    )


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def subsets(items):
    return [[]] if not items else [[items[0], *rest] for rest in subsets(items[1:])] + subsets(items[1:])


@program
def recursion(n):
    return fibonacci(n), subsets(list(range(min(n, 3))))


@program
def exceptions(n):
    log = []
    for attempt in range(5):
        try:
            try:
                if attempt == 1:
                    raise Refused(f"no {n}")
                log.append([10 // n, 0, [1, 2][n], {0: 1}[n], int("x")][attempt])
            except ZeroDivisionError:
                log.append("zero")
                continue
            except KeyError:
                log.append("key")
                raise
            else:
                log.append("fine")
            finally:
                log.append("finally")
        except (LookupError, ValueError):
            log.append("outer")
    with Ring(log) as ring:
        if n:
            return len(ring), log
    return log


@program
def matching(n):
    found = []
    for value in [n, (n, 1), [1, 2, n], Point(n), Colour.RED, None, "go", {"k": n}, Job(n), 2.5]:
        match value:
            case 0 | 1:
                found.append("small")
            case int(x) if x > 5:
                found.append(x)
            case Point(x, y=0.5):
                found.append(-x)
            case (a, 1):
                found.append(a)
            case [first, *rest]:
                found.append((first, rest))
            case Colour.RED | None | "go":
                found.append("word")
            case {"k": x} | Job(due=x):
                found.append(x * 2)
            case _:
                found.append("other")
    return found


@program
def enums(n):
    move, colour = Move(n % 2), Colour["RED"].other
    by_colour = {c: c.value for c in Colour}
    return (
        move.flipped(),
        move + 1,
        [5, 6][move],
        move == 1,
        colour.name,
        by_colour[colour],
        len(Move),
        str(colour),
        np.array([move]),
    )


@program
def records(n):
    p, jobs = Point(n) + Point(y=1.5, x=2), sorted([Job(n), Job(2, [1]), Job(due=-n)])
    keys = {Key("a"): 1, Key("a", n): 2}
    x, y = p
    return (
        p._replace(x=0),
        p._asdict(),
        x,
        y,
        jobs,
        jobs[0] == Job(2),
        keys,
        dataclasses.replace(jobs[0], due=9),
        dataclasses.astuple(Key("b")),
    )


@program
def objects(n):
    shapes = [Shape(n), Square(n), Square.unit()]
    shapes[1].size -= 2
    shapes[0].sides, shapes[0].extra = 9, n
    del shapes[0].extra
    ranks, ring, bag = {shape: at for at, shape in enumerate(shapes)}, Ring([n, 2]), types.SimpleNamespace(a=n)
    bag.b = bag.a + 1
    return (
        [
            (s.area(), s.sides, s.twice(2), isinstance(s, Square), hasattr(s, "extra"), getattr(s, "made", 0), ranks[s])
            for s in shapes
        ],
        (
            shapes[1].label is shapes[1].label,
            shapes.index(shapes[2]),
            ring(3),
            bool(ring),
            2 in ring,
            ring.first,
            getattr(ring, "no", 5),
            bag,
        ),
    )


@program
def aliasing(n):
    row = [0] * 3
    grid, array = [row] * 2, np.zeros((2, 3))
    grid[0][1] = n
    view, copy = array[1], array[1].copy()
    view += n
    array[:, 0], pair = (7, 8), collections.deque([row])
    pair[0] += [4]
    a = b = []
    a.append(n)
    row[0], row[1] = row[1], row[0]
    return grid, array, view, copy, b, array.T[2], a is b


@program
def numpy_rules(n):
    small = np.float32(0.1) * n + 1
    return (
        small,
        small + np.float64(1),
        np.int8(100) + np.int8(n * 9),
        np.array([1, 2]) / 2,
        -7 // 2,
        7 % -3,
        round(2.5),
        True + True,
        math.pi * n,
    )


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_program_agrees(function):
    assert disagreements(function, CASES) == []


def endless(n):
    while n:
        n = n or 1


def bottomless(n):
    return bottomless(n + 1) + 1


def hoarding(n):
    kept = [n]
    while True:
        kept += kept


def used_twice(n):
    numbers = (x for x in range(n))
    return sum(numbers), sum(numbers)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda n: n * 2**62, "more than 64 bits"),
        (lambda n: [1][n], "IndexError"),
        (lambda n: np.zeros(2)[-n], "IndexError"),
        (lambda n: np.zeros((n * 2**31, 2**31, 2**31)), "more than 64 bits"),
        (lambda n: [0] * 10 ** (n * 4), "more memory"),
        (lambda n: print(n), "prints"),
        (lambda n: CASES.append(n), "all rows share"),
        (endless, "runs for longer"),
        (bottomless, "recurses too deeply"),
        (hoarding, "more memory"),
        (used_twice, "second time"),
    ],
)
def test_what_cannot_be_done_leaves_and_names_its_line(function, reason):
    (left,) = compiled_runs(function, [(3,)])
    assert isinstance(left, Left)
    assert reason in left.why.reason
    assert left.why.place.file == __file__


class Writer:
    """Writes random functions over integers, floats, lists, dicts, sets and arrays."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def fill(self, template, depth):
        return template.format_map(
            _Fresh({"i": self.integer, "n": self.number, "c": self.condition, "l": self.items}, depth - 1)
        )

    def pick(self, depth, leaves, *templates):
        return (
            self.rng.choice(leaves.split())
            if depth <= 0 or self.rng.random() < 0.2
            else self.fill(self.rng.choice(templates), depth)
        )

    def integer(self, depth):
        return self.pick(
            depth,
            "a b 0 1 2 7 -3 len(xs) len(s)",
            "({i} + {i})",
            "({i} - {i})",
            "({i} * {i} % 97)",
            "({i} // ({i} or 2))",
            "({i} % ({i} or -5))",
            "({i} & {i})",
            "({i} if {c} else {i})",
            "round({n} % 50)",
            "max({i}, {i})",
            "int({c})",
            "sum(v for v in s if {c})",
            "int(m.argmax())",
        )

    def number(self, depth):
        return self.pick(
            depth,
            "a x y 0.5 -2.25 3",
            "({n} + {n})",
            "({n} * {n} % 11.5)",
            "({n} / ({n} or 4))",
            "({n} // 1.5)",
            "min({n}, {n})",
            "abs({n})",
            "{i}",
            "({n} if {c} else {n})",
            "d.get({i}, {n})",
            "(xs or [0])[{i} % (len(xs) or 1)]",
            "m[{i} % 4]",
            "sum({l})",
            "m.sum()",
            "np.float32({n})",
        )

    def condition(self, depth):
        return self.pick(
            depth,
            "True a>b xs==[] x<y",
            "({n} < {n})",
            "({n} == {n})",
            "({i} <= {i} < {i})",
            "({c} and {c})",
            "({c} or not {c})",
            "({i} in s)",
            "({i} in d)",
            "({n} in xs)",
            "(({i}, {n}) < ({i}, {n}))",
        )

    def items(self, depth):
        return self.pick(
            depth,
            "xs list(s) list(d) xs[::-1]",
            "[{n}, {n}]",
            "{l}[{i}:{i}]",
            "({l} + {l})",
            "sorted({l})",
            "[v + {n} for v in {l}]",
            "[v for v in {l} if v > {n}]",
            "list(d.values())",
        )

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.rng.randint(2, 3)):
            if depth and self.rng.random() < 0.5:
                head = self.rng.choice(["if {c}:", "for b in range({i} % 5):", "for y in {l}[:4]:", "try:"])
                lines += [
                    self.fill(head, 3),
                    *(f"    {line}" for line in self.block(depth - 1, in_loop or "for" in head)),
                ]
                lines += [
                    "except (LookupError, ValueError):" if head == "try:" else "else:",
                    f"    x = {self.number(1)}",
                ]
            else:
                simple = [
                    "a = {i}",
                    "x = {n}",
                    "y += {n}",
                    "x, y = y, {n}",
                    "xs.append({n})",
                    "xs = {l}[:9]",
                    "d[{i}] = {n}",
                ]
                simple += [
                    "s.add({i})",
                    "s.discard({i})",
                    "d.pop({i}, 0)",
                    "m[{i} % 4] = {n}",
                    "m = np.clip(m * {n} + 1, -9, 9)",
                ]
                simple += ["x = xs.pop() if {c} else d[{i}]"] * (depth == 0) + [
                    "if {c}: break",
                    "if {c}: continue",
                ] * in_loop
                lines.append(self.fill(self.rng.choice(simple), 3))
        return lines

    def function(self, name):
        body = [
            "xs, d, s, m = [a, x], {1: y}, {a, b}, np.arange(4.0)",
            *self.block(2),
            "return a, b, x, y, xs, d, list(s), m",
        ]
        return "\n    ".join([f"def {name}(a, b, x, y):", *body])


class _Fresh:
    def __init__(self, makers, depth):
        self.makers, self.depth = makers, depth

    def __getitem__(self, name):
        return self.makers[name](self.depth)


def seeded_disagreements(seeds, folder):
    """Also how many of the calls that return in Python were compiled."""
    (path := folder / "generated.py").write_text(
        "\n\n".join(["import numpy as np", *(Writer(n).function(f"f{n}") for n in seeds)])
    )
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("generated", path))
    spec.loader.exec_module(module)
    rng = random.Random(0)
    cases = [
        (rng.randint(-9, 9), rng.randint(-9, 9), rng.uniform(-5, 5), rng.choice([0.0, 1.5, -3.0])) for _ in range(12)
    ]
    return {n: found for n in seeds if (found := disagreements(getattr(module, f"f{n}"), cases))}


@pytest.mark.parametrize("first", [0, 10, 20])
def test_seeded_programs_agree(first, tmp_path):
    assert seeded_disagreements(range(first, first + 10), tmp_path) == {}
