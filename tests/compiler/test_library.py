"""Each function of the library against the real one. To add a function, add a line to the table for its arguments."""

import bisect
import cmath
import collections
import copy
import datetime
import functools
import heapq
import inspect
import itertools
import math
import operator
import random
import statistics

import numpy as np
import pandas as pd
import pytest
from compiler_harness import disagreements
from scipy import integrate, interpolate, signal, special, stats
from scipy.spatial import distance

NAN, INF = math.nan, math.inf
_rng = np.random.default_rng(0)
TABLES = {}


def table(name, cases, *functions, may_leave=False, tolerance=0.0):
    """With `may_leave`, the first case must still be compiled."""
    for at in range(0, len(functions), 8):
        TABLES[f"{name} {at // 8}"] = cases, functions[at : at + 8], may_leave, tolerance


def lone(*values):
    return [(value,) for value in values]


def pairs(*values):
    return list(itertools.product(values, repeat=2))


table(
    "numbers",
    pairs(7, -7, 0, 2, True, 2.5, -0.5, 0.0, 1e17),
    lambda a, b: (a + b, a - b, a * b, -a, +a, abs(a), a < b, a == b, a >= b, max(a, b), min(a, b)),
    lambda a, b: (a / b, a // b, a % b, divmod(a, b)),
    lambda a, b: (int(a), float(a), bool(a), round(a), hash(a), not a, a and b, a or b),
    lambda a, b: (math.floor(a), math.ceil(a), math.trunc(a), math.isclose(a, b), math.copysign(a, b)),
    lambda a, b: (math.atan2(a, b), math.hypot(a, b), math.sin(a), math.tanh(a), math.radians(a), math.isnan(a)),
    lambda a, b: (
        str(a),
        f"{a:.2f} {b:>7} {a:+08.1f} {b:.1%} {a:g}",
        "%5.1f%% %d %s" % (a, b, b),
        f"{a} {b}",
    ),
)
table(
    "numbers at the edges",
    pairs(3, 2, -2, 0, 70, 2**62, 2.5, -1.5, NAN, INF),
    lambda a, b: a**b if b < 100 else None,
    lambda a, b: (a + b, a * b, a / b, a // b, a % b, a < b),
    lambda a, b: (a << b if b < 100 else 0, a >> b, a & b, a | b, a ^ b, ~a),
    lambda a, b: (math.sqrt(a), math.log(a), math.exp(a), math.pow(a, b), math.log(a, b), int(a), round(a, 2)),
    lambda a, b: (math.gcd(a, b), math.isqrt(a), a.bit_length(), math.comb(a % 30, b % 30), math.factorial(a % 9)),
    may_leave=True,
)
table(
    "rounding",
    lone(*_rng.normal(0, 100, 300).tolist(), 0.125, 2.675, 0.5, 1.5, -2.5, 1e-7, 123456789.125, 0.1 + 0.2),
    lambda x: (
        round(x),
        round(x, 2),
        round(x, 0),
        round(np.float64(x), 2),
        hash(x),
        repr(x),
        x % 1.5,
        x // 0.3,
        x**2,
        hash(x * 1e-320),
    ),
    lambda x: (math.hypot(x, 1.7, -x / 3), math.dist((x, 2), (0.3, x)), math.fsum([x, 1e16, 0.1, -1e16, x / 7])),
)
table(
    "scalars",
    pairs(3, 0.1, np.float32(0.1), np.float64(-2.5), np.int8(100), np.uint8(200), np.int64(-7), np.True_),
    lambda a, b: (a + b, a * b, a / b, a < b, a == b),
    lambda a, b: (a // b, a % b, a - b),
    lambda a, b: (np.maximum(a, b), np.add(a, b), np.where(a > b, a, b)),
    lambda a, b: (abs(a), a**2, float(a), int(a), np.float32(a), np.clip(a, 0, 2), np.array([a, b])),
)
table(
    "lists",
    lone([3, 1, 2, 1], [], [5], [2.5, -1, 2.5, 0, 7, 7, -3, 4, 9, 1]),
    lambda x: (
        len(x),
        x[::-1],
        x[1:],
        x[:-1],
        x[-9:9:2],
        x + x,
        x * 2,
        0 * x,
        x == x[:],
        x < [3, 2],
        1 in x,
        x.count(1),
    ),
    lambda x: (x[0], x[-1], x.index(x[-1]), min(x), max(x), max(x, key=abs), min(x, key=lambda v: -v)),
    lambda x: (
        sum(x),
        any(x),
        all(x),
        sorted(x),
        sorted(x, key=abs, reverse=True),
        list(reversed(x)),
        tuple(x),
        max(x, default=0),
    ),
    lambda x: (x.append(4), x.insert(1, 8), x.insert(-99, 0), x.pop(), x.pop(0), x.extend(x), x.reverse(), x.remove(8)),
    lambda x: (
        x.__setitem__(slice(1, 3), [7, 8, 9]),
        x.__delitem__(slice(None, None, 2)),
        x.sort(reverse=True),
        x.copy(),
    ),
    lambda x: (
        list(enumerate(x, 2)),
        list(zip(x, x[1:], "abc")),
        list(map(abs, x)),
        list(filter(None, x)),
        list(zip(*zip(x, x))),
    ),
    lambda x: (
        heapq.heapify(x),
        heapq.heappush(x, 1),
        heapq.heappop(x),
        heapq.heappushpop(x, 2),
        heapq.nlargest(2, x),
        heapq.nsmallest(2, x),
    ),
    lambda x: (x.sort(), bisect.bisect(x, 1), bisect.bisect_left(x, 1), bisect.insort(x, 1.0)),
    lambda x: (
        list(itertools.combinations(x, 2)),
        list(itertools.permutations(x[:4])),
        list(itertools.product(x, "ab")),
    ),
    lambda x: (
        list(itertools.accumulate(x)),
        list(itertools.pairwise(x)),
        list(itertools.chain(x, x)),
        list(itertools.islice(x, 1, 9, 2)),
    ),
    lambda x: (
        list(itertools.chain.from_iterable([x, x])),
        list(itertools.zip_longest(x, [1, 2])),
        list(zip(itertools.count(3), x)),
    ),
    lambda x: ([(k, len(list(g))) for k, g in itertools.groupby(x)], list(itertools.islice(itertools.cycle(x), 7))),
    lambda x: (
        list(itertools.takewhile(bool, x)),
        list(itertools.dropwhile(bool, x)),
        list(itertools.compress(x, [1, 0, 1])),
    ),
    lambda x: (
        list(itertools.permutations(x[:4], 2)),
        list(itertools.combinations_with_replacement(x[:3], 2)),
        list(itertools.product(*[x[:2]] * 3)),
    ),
    lambda x: (
        functools.reduce(operator.add, x, 1),
        math.prod(x),
        functools.partial(max, 2)(len(x)),
        next(iter(x), None),
    ),
    lambda x: (statistics.mean(x), statistics.fmean(x), operator.itemgetter(0, -1)(x)),
    lambda x: (
        tuple(x)[1:],
        tuple(x) + (1,),
        hash(tuple(x)),
        tuple(x) < (3, 1),
        (1, 2) * 2,
        range(9)[2:7:2],
        list(range(9, 0, -len(x) - 1)),
    ),
    lambda x: (copy.deepcopy([x, x, {"a": x}, (x,)]), copy.copy(x), str(x)),
)
table(
    "deques",
    lone(
        collections.deque([1, 2, 3]),
        collections.deque(),
        collections.deque([1, 2, 3, 4], 4),
        collections.deque(maxlen=0),
    ),
    lambda d: (
        d.append(5),
        d.appendleft(0),
        d.extend(range(9)),
        d.extendleft([7, 8]),
        d.rotate(2),
        list(d),
        d.maxlen,
        5 in d,
    ),
    lambda d: (d.pop(), d.popleft(), d[0], d.reverse(), d.remove(d[-1]), d.copy(), d.clear()),
    lambda d: (collections.deque(d, maxlen=2), sum(d), d.rotate(-1), list(reversed(d)), copy.deepcopy(d)),
)
table(
    "dicts",
    lone({"a": 1, "b": 2.5}, {}, {n: n * n for n in range(-9, 30)}, {(0, 1): 2, 1.0: 3}),
    lambda d: (
        len(d),
        "a" in d,
        1 in d,
        d.get("b"),
        d.get(1, -1),
        list(d),
        list(d.values()),
        list(d.items()),
        d == dict(d),
    ),
    lambda d: (
        d.setdefault("c", 4),
        d.pop("a", 0),
        d.pop(5, None),
        d.update(dict.fromkeys(range(20, 50), 0), z=1),
        d.popitem(),
    ),
    lambda d: (
        d | {"x": 1},
        {**d, 3: 4},
        dict.fromkeys(d, 0),
        dict(zip("ab", [1, 2])),
        d.copy(),
        list(reversed(d)),
        d.clear(),
    ),
    lambda d: (d["a"], d.keys() & {"a"}, d.keys() - {"a"}),
    lambda d: (
        c := collections.Counter(d.values()),
        c[77],
        c.update([1, 1]),
        c.most_common(2),
        c.total(),
        c + c,
        list(c.elements()),
    ),
    lambda d: (g := collections.defaultdict(list), [g[v % 3].append(v) for v in d.values()], g[9], dict(g)),
    lambda d: (o := collections.OrderedDict(d), o.move_to_end(next(iter(o))), o.popitem(last=False)),
)
_sets = [{*_rng.integers(-40, 200, n).tolist()} for n in (0, 1, 4, 9, 40, 90)]
table(
    "the order of sets",
    pairs(*_sets),
    lambda a, b: (
        list(a | b),
        list(a & b),
        list(a - b),
        list(a ^ b),
        list(set(list(a))),
        list(a.copy()),
        a <= b,
        a > b,
        a == b,
    ),
    lambda a, b: ([a.discard(x) for x in list(a)[::2]], [a.add(x) for x in b], list(a), a.pop(), a.pop(), list(a)),
    lambda a, b: (
        a.update(b),
        list(a),
        a.difference_update(list(b)[::2]),
        list(a),
        a.intersection_update(b),
        list(a),
        a.isdisjoint(b),
    ),
    lambda a, b: (
        list({(x, y % 3) for x in a for y in (1, 2)}),
        list({str(x) for x in a}),
        list({x / 4 for x in b}),
        list({9, 1, 17, 33}),
    ),
    lambda a, b: (hash(frozenset(a)), frozenset(a) == b, sorted(frozenset(a) | b), len({frozenset(a), frozenset(b)})),
)
table(
    "strings",
    lone("Hello, World", "", " a  b ", "-12", "x_1_2", "ABC"),
    lambda s: (
        len(s),
        s[::-1],
        s[1:3],
        s + "!",
        s * 2,
        s < "b",
        s == "ABC",
        "o" in s,
        list(s),
        hash(s + "é"),
        hash(s + "€"),
    ),
    lambda s: (
        s.lower(),
        s.upper(),
        s.capitalize(),
        s.strip(),
        s.lstrip("x-"),
        s.isdigit(),
        s.isalpha(),
        s.isupper(),
        s.islower(),
    ),
    lambda s: (
        s.split(),
        s.split("_"),
        s.rsplit("_", 1),
        s.partition("_"),
        s.rpartition("_"),
        "-".join(s),
        s.replace("_", "::"),
    ),
    lambda s: (
        s.find("o"),
        s.rfind("o"),
        s.count("_"),
        s.startswith(("x", "H")),
        s.endswith("C"),
        s.removeprefix("x_"),
        s.zfill(6),
    ),
    lambda s: (int(s), s[0], ord(s[0]), chr(ord(s[0]) + 1)),
    lambda s: (f"{s:<8}|{s:*^9}|{s!r}|{s:.2}", s.ljust(5), s.rjust(5, ".")),
)
_vectors = [_rng.normal(size=n) for n in (5, 1, 37, 300)] + [
    np.array([1.0, 1, -2, -2, 0]),
    np.array([1, NAN, -INF, 2]),
    np.zeros(0),
]
_vectors += [_rng.normal(size=20).astype(np.float32), np.array([3, -1, 3, 0, 7, -4])]
table(
    "vectors",
    lone(*_vectors),
    lambda a: (
        a + 1,
        2.5 * a,
        a / 3,
        1 / a,
        a - a[::-1],
        -a,
        abs(a),
        a**2,
        a > 0,
        a == a,
        ~(a > 0),
        (a > 0) & (a < 1),
        a // 2,
        a % 2,
    ),
    lambda a: (
        np.exp(a),
        np.log(a),
        np.sqrt(a),
        np.sin(a),
        np.tanh(a),
        np.arctan2(a, 2),
        np.log1p(a),
        a**3,
        2.0**a,
        a**0.5,
    ),
    lambda a: (
        np.sign(a),
        np.floor(a),
        np.rint(a),
        np.isnan(a),
        np.isfinite(a),
        np.maximum(a, 0),
        np.round(a, 1),
        np.clip(a, -1, 1),
    ),
    lambda a: (
        a.sum(),
        a.prod(),
        a.mean(),
        a.std(),
        a.var(ddof=1),
        a.cumsum(),
        a.any(),
        a.all(),
        np.count_nonzero(a),
        np.diff(a),
    ),
    lambda a: (
        a.min(),
        a.max(),
        a.argmin(),
        a.argmax(),
        np.ptp(a),
        np.maximum.accumulate(a),
        np.nansum(a),
        np.nanmax(a),
    ),
    lambda a: (
        np.sort(a),
        a.argsort(),
        np.argsort(a, kind="stable"),
        np.unique(a, return_counts=True),
        np.searchsorted(np.sort(a), a),
    ),
    lambda a: (np.median(a), np.percentile(a, 30), np.quantile(a, 0.75), np.average(a, weights=np.arange(len(a)) + 1)),
    lambda a: (
        a[0],
        a[-1],
        a[1:],
        a[::-2],
        a[a > 0],
        a[[0, -1]],
        a[None],
        a[:, None],
        a[np.array([[0], [0]])],
        a.take([0]),
    ),
    lambda a: (
        np.where(a > 0),
        np.where(a > 0, a, 0),
        np.nonzero(a),
        np.flatnonzero(a),
        np.argwhere(a),
        np.nan_to_num(a),
        np.isin(a, [1, 3]),
    ),
    lambda a: (
        np.concatenate([a, [1, 2]]),
        np.append(a, 1),
        np.r_[a * np.float64(1), 1.5, 2],
        np.hstack((a, a)),
        np.stack([a, a], 1),
        np.vstack([a, a]),
    ),
    lambda a: (
        np.roll(a, 2),
        np.flip(a),
        np.tile(a, 2),
        np.repeat(a, 2),
        np.pad(a, (1, 2)),
        np.column_stack([a, a]),
        np.array_split(a, 3),
    ),
    lambda a: (
        np.delete(a, 0),
        np.delete(a, [0]),
        np.insert(a, 1, 5),
        np.pad(a, 2, mode="edge"),
        np.convolve(a, [1, 2, 3], "same"),
    ),
    lambda a: (
        a @ a,
        np.dot(a, a),
        np.linalg.norm(a),
        np.linalg.norm(a, 1),
        np.linalg.norm(a, np.inf),
        np.outer(a, a[:3]),
        np.polyval([1, 2], a),
    ),
    lambda a: (
        a.tolist(),
        list(a),
        a.astype(np.float32),
        a.astype(bool),
        a.copy(),
        a.shape,
        a.size,
        a.dtype,
        len(a),
        1 in a,
        sum(a),
    ),
    lambda a: (
        a.__iadd__(1),
        a.__imul__(a),
        a.__setitem__(a > 2, 0),
        a.__setitem__(slice(1, None), a[:-1]),
        a.sort(),
        np.clip(a, 0, 1, out=a),
    ),
    lambda a: (
        np.allclose(a, a),
        np.isclose(a, 1),
        np.array_equal(a, a),
        np.interp(a, [-1, 0, 2], [3, 1, 5]),
        np.digitize(a, [-1, 0, 1]),
    ),
    lambda a: (
        np.zeros_like(a),
        np.ones_like(a, int),
        np.full_like(a, 2),
        np.diag(a[:3]),
        a.fill(3),
        np.asarray(a) is not None,
    ),
)
_matrices = [_rng.normal(size=shape) for shape in [(3, 3), (9, 20), (1, 4), (0, 3)]] + [
    _rng.integers(-2, 3, (4, 5)).astype(np.int8)
]
table(
    "matrices",
    lone(*_matrices),
    lambda m: (
        m.sum(),
        m.sum(0),
        m.sum(axis=1),
        m.mean(-1, keepdims=True),
        m.std(0),
        m.any(1),
        m.cumsum(1),
        m.sum((0, 1)),
    ),
    lambda m: (
        m.max(0),
        m.min(axis=1),
        m.argmax(),
        m.argmin(1),
        np.sort(m, 0),
        m.argsort(),
        np.median(m, 0),
        np.linalg.norm(m, axis=1),
    ),
    lambda m: (
        m[0],
        m[0, 1],
        m[:, 1],
        m[-1, ::2],
        m[..., 0],
        m[m > 0],
        m[[0, 0], [1, 2]],
        m[:, [2, 0]],
        m[m[:, 0] > 0],
        m[0][1],
        m[tuple([0, 1])],
    ),
    lambda m: (
        m.T,
        m.reshape(-1),
        m.reshape(-1, 1, m.shape[1]),
        m.flatten(),
        m.T.ravel(),
        np.swapaxes(m, 0, 1),
        np.expand_dims(m, 1),
        m.tolist(),
    ),
    lambda m: (
        m + m[:1],
        m[:, None] - m[None],
        m * m[:, :1],
        np.exp(m * 1.0),
        np.where(m > 0, m, m[:1]),
        np.argwhere(m),
        np.nonzero(m),
    ),
    lambda m: (
        m @ m.T,
        m @ m[0],
        m.T.dot(m[:, 0]),
        np.trace(m),
        m.diagonal(),
        np.triu(m),
        np.tril(m, -1),
        np.cross(m[:, :3], m[0, :3]),
    ),
    lambda m: (
        np.roll(m, 1, 0),
        np.roll(m, (1, -1), (0, 1)),
        np.rot90(m),
        np.fliplr(m),
        np.pad(m, 1, constant_values=3),
        np.tile(m, (2, 1)),
    ),
    lambda m: (
        np.concatenate([m, m], 1),
        np.concatenate([m, m], axis=None),
        np.dstack([m, m]),
        np.delete(m, 0, 1),
        np.diff(m),
        np.c_[m, m],
    ),
    lambda m: (
        m.__setitem__((0, 1), 2),
        m.__setitem__(0, m[-1]),
        m.__setitem__((slice(None), 0), 1),
        m.__setitem__(([0], [2]), [3]),
        np.fill_diagonal(m, 0),
    ),
    lambda m: (
        np.unravel_index(m.argmax(), m.shape),
        np.ravel_multi_index((0, 1), m.shape),
        list(np.ndindex(m.shape)),
        m[np.ix_([0], [0, 1])],
        np.add.at(m, (0, [1, 1]), 1),
    ),
)
table(
    "to rounding",
    [(_rng.normal(size=(3, 3)), _rng.normal(size=3))],
    lambda m, v: (np.linalg.solve(m, v), np.linalg.inv(m), np.linalg.det(m), np.linalg.norm(v, 3), m.T.sum()),
    lambda m, v: (special.softmax(m, 1), special.expit(v), distance.pdist(m), signal.lfilter([1, 2], [1], v)),
    tolerance=1e-12,
)
table(
    "making arrays",
    lone(3, 0, 1),
    lambda n: (
        np.zeros(n),
        np.ones((n, 2), int),
        np.full((2, n), 1.5),
        np.eye(n),
        np.identity(n, np.float32),
        np.indices((n, 2)),
    ),
    lambda n: (
        np.arange(n),
        np.arange(1, n, 0.3),
        np.arange(n, -2, -1, np.float32),
        np.linspace(0, 1, n),
        np.linspace(1, n, 4, endpoint=False),
    ),
    lambda n: (
        np.array([n, 2.5]),
        np.array([[n, 1], [2, 3]], np.int8),
        np.array([n > 1]),
        np.array(n),
        np.array(list(range(n))),
        np.array([[1]] * n),
    ),
    lambda n: (
        np.fromiter(range(n), float),
        np.meshgrid(np.arange(n), [1, 2]),
        np.mgrid[0:n, 0:2],
        np.bincount([n, 1, 1]),
        np.float32([n]),
    ),
    lambda n: (
        np.histogram([0.5, n, 2], 3),
        np.squeeze(np.zeros((n, 1))),
        np.atleast_2d(n),
        np.broadcast_to(n, (2,)),
        np.lexsort(([n, 1], [0, 0])),
    ),
    lambda n: (
        g := np.full((2, 2), "."),
        g.__setitem__((0, 1), "#"),
        g == "#",
        g[0, 1],
        np.array(["ab", "c"])[n % 2],
        g.tolist(),
    ),
    lambda n: (
        distance.cdist(np.eye(3)[:n], np.arange(6).reshape(2, 3)),
        signal.lfilter([1], [1, -0.9], np.arange(n + 1.0)),
    ),
    lambda n: (
        np.sum([n, 1]),
        np.mean([n, 1.5]),
        np.max([n, 2]),
        np.prod((n, 2)),
        np.all([n]),
        np.shape([[n]]),
        np.setdiff1d([1, 2, 3], [n]),
    ),
)
_bitgens = [np.random.default_rng(seed) for seed in range(6)]
table(
    "generators",
    lone(*_bitgens),
    lambda r: (
        r.random(),
        r.random(3),
        r.random((2, 2), np.float32),
        r.uniform(-1, 2),
        r.uniform([0, 1], [2, 3]),
        r.uniform(0, 1, (2, 3)),
    ),
    lambda r: (
        r.integers(5),
        r.integers(-3, 3, 4),
        r.integers(2**40),
        r.integers(0, 1, endpoint=True),
        r.integers([3, 9]),
        r.integers(9, size=5, dtype=np.int8),
    ),
    lambda r: (
        r.normal(),
        r.normal(1, [1, 2]),
        r.standard_normal(3),
        r.lognormal(1, 0.5),
        r.exponential(2, 2),
        r.gamma(0.5),
        r.beta(2, 3),
        r.standard_t(4),
    ),
    lambda r: (
        r.poisson(3),
        r.poisson([2, 50]),
        r.binomial(10, 0.3),
        r.binomial(500, 0.4, 2),
        r.geometric(0.2),
        r.negative_binomial(3, 0.5),
        r.multinomial(9, [0.2, 0.8]),
    ),
    lambda r: (
        r.laplace(),
        r.logistic(),
        r.gumbel(),
        r.vonmises(0, 2),
        r.rayleigh(),
        r.weibull(2),
        r.chisquare(3),
        r.pareto(3),
        r.power(2),
        r.wald(1, 2),
    ),
    lambda r: (
        r.choice(7),
        r.choice([1.5, 2]),
        r.choice(["a", "bc"]),
        r.choice(5, 3),
        r.choice(9, 4, replace=False),
        r.choice([[1, 2], [3, 4]]),
    ),
    lambda r: (
        r.choice(3, p=[0.2, 0, 0.8]),
        r.choice(4, 3, replace=False, p=[0.7, 0.1, 0.1, 0.1]),
        r.choice(20000, 500, replace=False),
        r.dirichlet([1, 2]),
    ),
    lambda r: (
        r.permutation(6),
        r.permutation([1, 2, 3]),
        r.shuffle(x := [1, 2, 3, 4]),
        x,
        r.shuffle(m := np.eye(3)),
        m,
        r.triangular(0, 1, 3),
    ),
    lambda r: (
        np.random.default_rng(int(r.integers(2**50))).random(2),
        np.random.default_rng(7).random(),
        np.random.default_rng().random(),
        copy.deepcopy(r).random(),
        r.random(),
    ),
)
table(
    "legacy generators",
    lone(*[np.random.RandomState(seed) for seed in range(6)]),
    lambda r: (
        r.rand(),
        r.rand(2, 2),
        r.random_sample(2),
        r.uniform(2, 1),
        r.randint(5),
        r.randint(-3, 300, 4),
        r.randint(2**40),
        r.randint(9, size=3, dtype=np.int8),
    ),
    lambda r: (
        r.randn(),
        r.randn(3),
        r.normal(1, [1, 2]),
        r.lognormal(),
        r.exponential(2),
        r.gamma(0.5, 2, 9),
        r.gamma(3),
        r.beta(0.5, 0.5),
        r.beta(2, 3),
    ),
    lambda r: (
        r.poisson(30),
        r.binomial(10, 0.3),
        r.binomial(0, 0.5),
        r.binomial(500, 0.6),
        r.geometric(0.1),
        r.geometric(0.5),
        r.standard_t(3),
        r.multinomial(5, [0.5, 0.5]),
    ),
    lambda r: (
        r.choice(7),
        r.choice([1, 2], 3),
        r.choice(9, 4, replace=False),
        r.choice(3, p=[0.2, 0.3, 0.5]),
        r.permutation(5),
        r.dirichlet([1, 2]),
    ),
    lambda r: (
        r.weibull(2),
        r.pareto(2),
        r.laplace(),
        r.gumbel(),
        r.triangular(0, 1, 2),
        r.seed(4),
        r.rand(),
        np.random.RandomState(3).rand(),
    ),
    lambda r: (
        np.random.rand(),
        np.random.seed(r.randint(99)),
        np.random.normal(),
        np.random.choice(4),
        np.random.randint(0, 9),
        np.random.random(),
    ),
)
table(
    "random",
    lone(0, 5, 2**40),
    lambda n: (
        random.random(),
        random.seed(n),
        random.randint(1, 6),
        random.randrange(0, 99, 3),
        random.uniform(1, 2),
        random.getrandbits(50),
    ),
    lambda n: (
        random.seed(n),
        random.choice("abc"),
        random.sample(range(99), 3),
        random.sample([1, 2, 3], 2),
        random.choices([1, 2], [1, 3], k=4),
    ),
    lambda n: (
        r := random.Random(n),
        r.gauss(0, 1),
        r.gauss(0, 1),
        r.gauss(0, 1),
        r.normalvariate(0, 1),
        r.expovariate(2),
        r.betavariate(2, 3),
        r.shuffle(x := [1, 2, 3]),
        x,
    ),
)
_times = pd.date_range("2023-12-30", periods=400, freq="13h")
_prices = pd.DataFrame(
    {"time": _times, "price": _rng.normal(size=400), "units": np.arange(400), "side": ["buy", "sell"] * 200}
)
_numeric = _prices[["price", "units"]]
table(
    "mixed tables",
    [(_prices, at) for at in (7, 0, 113, -1)],
    lambda df, i: (
        len(df),
        df.shape,
        df.price.iloc[i],
        df["units"].values[i],
        df.side.iloc[i],
        df.at[i % 400, "price"],
        df.loc[i % 400, "side"],
        df.iat[i, 1],
    ),
    lambda df, i: (
        row := df.iloc[i],
        row.price,
        row["units"],
        row.side,
        row.time,
        row.name,
        row[["price", "units"]].values.astype(np.float32),
    ),
    lambda df, i: (
        t := df.time.iloc[i],
        t.year,
        t.month,
        t.day,
        t.hour,
        t.minute,
        t.dayofweek,
        t.dayofyear,
        t.quarter,
        t.weekday(),
        t < df.time[3],
    ),
    lambda df, i: (
        w := df.price.iloc[i % 400 : i % 400 + 9],
        w.to_numpy(),
        w.mean(),
        w.max(),
        w.sum(),
        np.mean(w),
        (w / 2).tolist(),
        df.iloc[i:],
        df.loc[2:5, "units"],
    ),
    lambda df, i: (
        df[["price", "units"]].iloc[i].values,
        df.iloc[:5][["price", "units"]].to_numpy(np.float32),
        [df[c].iloc[i] for c in ["price", "units"]],
    ),
)
table(
    "numeric tables",
    [(table, at) for table in (_numeric, _numeric.set_index(_times)) for at in (7, 0)],
    lambda df, i: (
        df.iloc[i],
        df.iloc[i].values,
        df.iloc[i]["units"],
        df.iloc[i : i + 3].values,
        df.values[i],
        np.asarray(df.price)[i],
        df.index[i],
    ),
    lambda df, i: (
        df.loc[df.index[i]],
        df.price.loc[df.index[i]],
        df.iloc[i, 0],
        df.iloc[i, :1].values,
        df.price.head(4).std(),
        np.array(df.iloc[i], np.float32),
    ),
)
table(
    "lists that are kept",
    lone(2),
    lambda n: (
        dict(a=[n]),
        sum([[n], [1]], []),
        dict.fromkeys([1], []),
        bin(-n),
        hex(255 * n),
        f"{n:06b}",
        "a\n\nb\n".splitlines(),
    ),
)
table(
    "rearranging",
    lone(*_matrices[:3]),
    lambda m: (
        np.kron(m, [1, 2]),
        np.block([[m, m], [m, m]]),
        np.ediff1d(m),
        np.roll(m, 1, len(m) % 2),
        m[np.s_[:1, 1]],
        m.flat[2],
    ),
    lambda m: (
        np.take_along_axis(m, m.argsort(), 1),
        np.lib.stride_tricks.sliding_window_view(m, (1, 2)).max((2, 3)),
        np.vectorize(abs)(m),
    ),
    lambda m: (
        np.divide(1, m, out=np.zeros_like(m), where=m > 0),
        np.put(m, [1], 7),
        np.putmask(m, m < 0, 0),
        np.stack([m[0]] * len(m), out=m),
    ),
)
table(
    "more to rounding",
    lone(*_matrices[:2]),
    lambda m: (
        np.einsum("ij,kj->ik", m, m),
        np.einsum("ii", m[:, : len(m)]),
        np.cov(m),
        np.cov(m[0], m[1]),
        np.corrcoef(m, rowvar=False),
    ),
    lambda m: (
        signal.convolve2d(m, m[:2, :3], "same"),
        signal.convolve2d(m, m[:3, :3], boundary="wrap"),
        special.erf(m),
        stats.norm.cdf(m, 1, 2),
        stats.norm.pdf(m[0, 0]),
    ),
    lambda m: (
        z := m + 1j * m[::-1],
        abs(z * z / (z[0] - 2j)),
        np.exp(z).sum(0),
        z @ z.T.conj(),
        np.angle(z[0, 1]),
        cmath.polar(complex(m[0, 0], 1) * 3),
    ),
    lambda m: integrate.solve_ivp(
        lambda t, y, k: [y[1], -k * math.sin(y[0]) + t], (0, 3), m[0, :2], args=(9,), rtol=1e-6
    ).y[:, -1],
    lambda m: (
        np.random.default_rng(1).multivariate_normal(m[:, 0], m @ m.T, 2),
        np.random.RandomState(1).multivariate_normal(m[:, 0], m @ m.T),
    ),
    tolerance=1e-10,
)
table(
    "calls to the interpreter",
    [(a, interpolate.interp1d([-9, 9], [0, 1]), stats.poisson(3)) for a in _vectors[:1] + _vectors[2:5]],
    lambda a, f, d: (
        np.argpartition(a, 2),
        np.unique(a, return_inverse=True),
        np.linalg.eigh(np.outer(a[:3], a[:3])).eigenvalues,
        np.modf(a),
        math.lgamma(len(a)),
    ),
    lambda a, f, d: (
        f(a),
        float(f(a[0])),
        d.pmf(len(a)),
        stats.expon.cdf(a, scale=2),
        np.polyfit(a, a, len(a) % 2 + 1),
    ),
    tolerance=1e-10,
)
table(
    "dates",
    [
        (datetime.datetime(2024, 2, 28, 23, 30), 0.75),
        (datetime.datetime(1969, 12, 31), -400),
        (datetime.datetime.max, 1),
    ],
    lambda t, n: (
        d := datetime.timedelta(days=n, minutes=45),
        u := t + d,
        u.year,
        u.month,
        u.day,
        u.hour,
        u.minute,
        u.weekday(),
        u - t,
        u < t,
    ),
    lambda t, n: (
        d := datetime.timedelta(hours=n),
        t.date() - d,
        t.time() < datetime.time(8),
        t.timetuple().tm_yday,
        d.days,
        d.seconds,
        2 * d / d,
        datetime.date(2023, 2, t.day),
    ),
)
table(
    "aligned tables",
    [(_numeric.set_index(_times), at) for at in (7, 0)],
    lambda df, i: (
        (df.iloc[i + 1] / df.iloc[1] - 1).sum(),
        df.price * df.units,
        np.log(df.units + 1),
        df[df.units > i].price.max(),
        df.iloc[:9].mean(),
    ),
    lambda df, i: (
        t := pd.Timestamp(year=2024, month=1, day=i + 1),
        t - pd.Timedelta(hours=i),
        t + datetime.timedelta(1),
        t + pd.Timedelta("1h"),
    ),
)
table(
    "columns in time",
    [(_numeric.set_index(_times), at) for at in (2, -1)],
    lambda df, i: (
        df.price[:5].diff(i),
        df.units[:5].shift(i).fillna(3),
        df.price[:9].pct_change().mean(),
        df.units[:4].cumsum(),
        df[3:6].reset_index(drop=True),
        str(df.index[i].date()),
    ),
)


def source_of(function):
    return inspect.getsourcelines(function)[0][0].strip()[:110]


@pytest.mark.parametrize("name", TABLES)
def test_agrees_with_python(name):
    cases, functions, may_leave, tolerance = TABLES[name]
    found = {}
    for function in functions:
        wrong = disagreements(function, cases, may_leave, tolerance)
        if wrong:
            found[source_of(function)] = wrong[:2]
    assert not found
