"""`RandomState`, and so the functions of `np.random`. Its samplers are frozen, and NumPy does not export them."""

import math
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import address, clone, leave, new, root, writable
from worldwright.compiler.library.numbers import as_index
from worldwright.compiler.library.numpy.arrays import FLOAT, INT, shape_from
from worldwright.compiler.library.numpy.conversion import as_array, wanted
from worldwright.compiler.library.numpy.random import Draws, Generator, bit_generator, distribution, normalised, require
from worldwright.compiler.library.random import WORDS, seeded_twister
from worldwright.compiler.models import (
    ROW_COPIES,
    Block,
    Container,
    Raw,
    Static,
    Symbol,
    Untyped,
    Value,
    inline,
    models,
    replaces,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True
_TWISTER = tuple(Symbol(f"bits:MT19937.{name}") for name in ("next_uint64", "next_uint32", "next_double"))
ROW_COPIES[id(np.random.random.__self__)] = "numpy_random"


def _gauss(rng: Value) -> float:
    """Marsaglia's polar method, which makes two numbers at a time."""
    writable(rng)
    if rng.has_spare:
        spare, rng.has_spare, rng.spare = rng.spare, 0, 0.0
        return spare
    x = y = square = 0.0
    while square >= 1.0 or square == 0.0:
        x, y = 2.0 * rng._double() - 1.0, 2.0 * rng._double() - 1.0
        square = x * x + y * y
    factor = math.sqrt(-2.0 * math.log(square) / square)
    rng.has_spare, rng.spare = 1, factor * x
    return factor * y


def _normal(rng: Value, loc: Value, scale: Value) -> float:
    require(scale >= 0)
    return float(loc) + float(scale) * _gauss(rng)


def _lognormal(rng: Value, mean: Value, sigma: Value) -> float:
    return math.exp(_normal(rng, mean, sigma))


def _exponential(rng: Value, scale: Value = 1.0) -> float:
    require(scale >= 0)
    return float(scale) * -math.log(1.0 - rng._double())


def _gamma(rng: Value, given: Value, scale: Value = 1.0) -> float:
    """Marsaglia and Tsang's method, or for a shape below 1 a rejection from a power of a uniform number."""
    require(given >= 0 and scale >= 0)
    if (shape := float(given)) in (0.0, 1.0):
        return float(scale) * (_exponential(rng) if shape else 0.0)
    while shape < 1.0:
        u, v = rng._double(), _exponential(rng)
        y = 0.0 if u <= 1.0 - shape else -math.log((1 - u) / shape)
        x = math.pow(u if u <= 1.0 - shape else 1.0 - shape + shape * y, 1.0 / shape)
        if x <= v + y:
            return float(scale) * x
    b = shape - 1.0 / 3.0
    while True:
        x = _gauss(rng)
        if (v := 1.0 + 1.0 / math.sqrt(9 * b) * x) > 0.0:
            v, u = v * v * v, rng._double()
            if u < 1.0 - 0.0331 * (x * x) * (x * x) or math.log(u) < 0.5 * x * x + b * (1.0 - v + math.log(v)):
                return float(scale) * (b * v)


def _beta(rng: Value, a: Value, b: Value) -> float:
    require(a > 0 and b > 0)
    while a <= 1.0 and b <= 1.0:  # Jöhnk's method
        x, y = math.pow(rng._double(), 1.0 / float(a)), math.pow(rng._double(), 1.0 / float(b))
        if x + y <= 1.0:
            require(x + y > 0)
            return x / (x + y)
    x, y = _gamma(rng, a), _gamma(rng, b)
    return x / (x + y)


def _student(rng: Value, df: Value) -> float:
    require(df > 0)
    return math.sqrt(df / 2) * _gauss(rng) / math.sqrt(_gamma(rng, df / 2))


def _weibull(rng: Value, a: Value) -> float:
    require(a > 0)
    return math.pow(_exponential(rng), 1.0 / float(a))


def _pareto(rng: Value, a: Value) -> float:
    require(a > 0)
    return math.exp(_exponential(rng) / float(a)) - 1


def _geometric(rng: Value, p: Value) -> int:
    require(0 < p <= 1)
    u, count, total, chance = rng._double(), 1, float(p), float(p)
    if p < 0.333333333333333333333333:
        return math.ceil(math.log1p(-u) / math.log(1.0 - float(p)))
    while u > total:
        chance *= 1.0 - float(p)
        count, total = count + 1, total + chance
    return count


@models(np.random.RandomState)
class RandomState(Container, Draws):
    state: Block
    has_spare: int
    spare: float
    masked = True

    @staticmethod
    def accepts(obj: Any) -> bool:
        return bool(obj.get_state(legacy=False)["bit_generator"] == "MT19937")

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        _, words, at, has_spare, spare = obj.get_state()
        return Raw(np.append(words, np.uint32(at))), has_spare, spare

    @classmethod
    def blank(cls) -> Any:
        return unseeded()

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        words = fields[0].view(np.uint32)
        obj.set_state(("MT19937", words[:WORDS], int(words[WORDS]), *fields[1:]))

    def _bits(self: Untyped) -> int:
        writable(self)
        return bit_generator(address(self.state), _TWISTER)

    @inline
    def __copy__(self: Value) -> Value:
        made = clone(self)
        made.state = clone(self.state)
        return made

    def _deepen(self: Value, memo: Value) -> None:
        pass

    def seed(self: Value, seed: Value = None) -> None:
        if seed is None or not 0 <= as_index(seed) < 2**32:
            leave("seeds np.random from the operating system, or with a number that is out of range")
        writable(self)
        self.state, self.has_spare, self.spare = seeded_twister(as_index(seed)), 0, 0.0

    @inline
    def rand(self: Value, *shape: Value) -> Value:
        return self.random(shape or None)

    @inline
    def randn(self: Value, *shape: Value) -> Value:
        return self.standard_normal(shape or None)

    @inline
    def randint(self: Value, low: Value, high: Value = None, size: Value = None, dtype: Static = int) -> Value:
        drawn = self._integers(low, high, size, wanted(dtype), False)
        return drawn.item() if (dtype is int or dtype is bool) and not isinstance(drawn, np.ndarray) else drawn

    def dirichlet(self: Value, alpha: Value, size: Value = None) -> Value:
        require(np.min(alpha) > 0)
        return normalised(
            self.gamma(as_array(alpha, FLOAT), size=(*(() if size is None else shape_from(size)), len(alpha)))
        )

    random = random_sample = distribution(Draws._double)
    standard_normal, standard_exponential = distribution(_gauss), distribution(_exponential)
    normal, lognormal = distribution(_normal, loc=0.0, scale=1.0), distribution(_lognormal, mean=0.0, sigma=1.0)
    exponential, gamma = distribution(_exponential, scale=1.0), distribution(_gamma, shape=None, scale=1.0)
    beta, standard_t = distribution(_beta, a=None, b=None), distribution(_student, df=None)
    weibull, pareto = distribution(_weibull, a=None), distribution(_pareto, a=None)
    geometric = distribution(_geometric, INT, p=None)
    laplace, logistic, gumbel, triangular = (
        Generator.laplace,
        Generator.logistic,
        Generator.gumbel,
        Generator.triangular,
    )
    multinomial = Generator.multinomial


class _NoSeed(np.random.bit_generator.ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.ones(n_words, dtype)


def unseeded() -> np.random.RandomState:
    """One whose state is still to be set. The usual way draws entropy for it, which is slow."""
    return np.random.RandomState(np.random.MT19937(_NoSeed()))


@replaces(np.random.RandomState)
@inline
def new_random_state(seed: Value = None) -> Value:
    (made := new(RandomState)).seed(seed)
    return made


@replaces(np.random.seed)
@inline
def seed_globally(seed: Value = None) -> None:
    root().numpy_random.seed(seed)
