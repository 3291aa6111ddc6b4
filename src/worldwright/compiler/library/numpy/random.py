"""`np.random.Generator` over PCG64. Its samplers are NumPy's own C functions, so the draws are the same."""

import ctypes
import functools
import math
import struct
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    call_c,
    cast,
    clone,
    each,
    fold,
    from_type,
    leave,
    load,
    make,
    new,
    raw,
    root,
    scratch,
    store,
    writable,
    zero,
)
from worldwright.compiler.library.lists import swap
from worldwright.compiler.library.numbers import INTEGERS, NUMBERS, as_index, is_finite
from worldwright.compiler.library.numpy.arrays import FLOAT, INT, blank, common_shape, shape_from
from worldwright.compiler.library.numpy.conversion import as_array, wanted
from worldwright.compiler.library.numpy.elementwise import finished, operand, shape_of
from worldwright.compiler.models import (
    Block,
    Container,
    Raw,
    Record,
    Static,
    Symbol,
    Untyped,
    Value,
    inline,
    is_model,
    models,
    replaces,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True
_STATE = struct.Struct("16s16sqiI")  # the 128-bit state and increment, then `pcg64_state`: a pointer, and a spare word
_MULTIPLIER_HIGH, _MULTIPLIER_LOW, _LOW_WORD = 2549297995355413924, 4865540595714422341, 0xFFFFFFFF
_WORDS = ("next_uint64", "next_uint32", "next_double")
_PCG = tuple(Symbol(f"bits:PCG64.{name}") for name in _WORDS)


def sampler(name: str) -> Symbol:
    return Symbol(f"sampler:{name}")


@inline
def bit_generator(state: int, functions: Static) -> int:
    """The address of NumPy's `bitgen_t`, which lasts until the scratch bytes are next used."""
    store(scratch(), 0, state)
    store(scratch(), 8, address(functions[0]))
    store(scratch(), 16, address(functions[1]))
    store(scratch(), 24, address(functions[2]))
    return scratch()


class Draws:
    """What `Generator` and `RandomState` have in common. A subclass has `_bits`, and says whether it is `masked`."""

    def _double(self: Value) -> float:
        bits = self._bits()
        return call_c(load(int, bits, 24), float, load(int, bits, 0))

    def _below(self: Value, last: int) -> int:
        """A whole number from 0 to `last`, as shuffles draw it."""
        return call_c(fold(sampler, "interval"), int, self._bits(), last)

    @inline
    def _each(self: Value, size: Value, dtype: Static, draw: Value, *parameters: Value) -> Value:
        """`draw` for each element of the broadcast parameters. With no array and no size, one of Python's numbers."""
        if size is None and from_type(_are_numbers, parameters):
            return draw(self, *parameters)
        return _drawn(self, None if size is None else shape_from(size), dtype, draw, *each(operand, parameters))

    @inline
    def uniform(self: Value, low: Value = 0.0, high: Value = 1.0, size: Value = None) -> Value:
        return self._each(size, FLOAT, _uniform, low, high)

    @inline
    def poisson(self: Value, lam: Value = 1.0, size: Value = None) -> Value:
        return self._each(size, INT, _poisson, lam)

    @inline
    def binomial(self: Value, n: Value, p: Value, size: Value = None) -> Value:
        return self._each(size, INT, _binomial, n, p)

    @inline
    def _integers(self: Value, low: Value, high: Value, size: Value, dtype: Static, endpoint: Value) -> Value:
        first, end = (0, low) if high is None else (low, high)
        if from_type(_are_numbers, (first, end)):
            return _bounded(
                self, int(first), int(end) - (not endpoint), None if size is None else shape_from(size), dtype
            )
        if dtype.itemsize < 4:
            leave("draws narrow integers between arrays of bounds")
        return self._each(size, dtype, _between, first, operand(end) - int(not endpoint))

    @specialised
    def multivariate_normal(self: Value, mean: Value, cov: Value, size: Value = None) -> Value:
        left, spread, right = np.linalg.svd(as_array(cov, FLOAT))
        shape = (*(() if size is None else shape_from(size)), len(mean))
        factor = (
            (left * np.sqrt(spread)).T if isinstance(self, np.random.Generator) else np.sqrt(spread)[:, None] * right
        )
        return (as_array(mean) + self.standard_normal(shape).reshape(-1, len(mean)) @ factor).reshape(shape)

    def shuffle(self: Value, x: Value) -> None:
        if type(x) is not list and not isinstance(x, np.ndarray):
            leave("shuffles something that is neither a list nor an array")
        for at in range(len(x) - 1, 0, -1):
            other = self._below(at)
            if isinstance(x, list):
                swap(x, at, other)
            else:
                x[at], x[other] = x[other], x[at] if x.ndim == 1 else x[at].copy()

    @specialised
    def permutation(self: Value, x: Value) -> Value:
        self.shuffle(made := np.arange(x) if isinstance(x, INTEGERS) else np.array(x))
        return made

    @inline
    def choice(self: Value, a: Value, size: Value = None, replace: Static = True, p: Value = None) -> Value:
        count = as_index(a) if isinstance(a, NUMBERS) else len(a)
        chosen = _chosen(
            self, count, None if size is None else shape_from(size), replace, None if p is None else as_array(p)
        )
        if isinstance(a, NUMBERS):
            return chosen
        return a[chosen] if size is None and from_type(_holds_objects, a) else as_array(a)[chosen]


def _are_numbers(outline: tuple[Any, ...]) -> bool:
    return all(
        isinstance(cls, type) and issubclass(cls, NUMBERS) for entry in outline for part in entry[1:] for cls in part
    )


def _holds_objects(outline: tuple[Any, ...]) -> bool:
    """Whether NumPy would make an array of these items as they are."""
    items = [cls for entry in outline if isinstance(entry, tuple) for part in entry[1:] for cls in part]
    plain = [isinstance(cls, type) and not is_model(cls) and not issubclass(cls, (*NUMBERS, str)) for cls in items]
    return bool(items) and (all(plain) or set(items) == {str})


@specialised
def _drawn(rng: Value, size: Value, dtype: Static, draw: Static, *parameters: Value) -> Value:
    shape = _common(parameters) if size is None else size
    made = blank(dtype, shape)
    flat = each(lambda x: np.broadcast_to(x, shape).ravel() if isinstance(x, np.ndarray) else x, parameters)
    for at in range(made.size):
        value = draw(rng, *each(lambda x: x[at] if isinstance(x, np.ndarray) else x, flat))
        store(made.block, at * made.step, cast(made.scalar, value))
    return made.item() if size is None and made.ndim == 0 else made


@inline
def _common(parameters: Value) -> Value:
    return common_shape(shape_of(parameters[0]), _common(parameters[1:])) if parameters else ()


@inline
def require(condition: Value) -> None:
    if not condition:
        leave("draws with a parameter that is out of range")


def _uniform(rng: Value, low: Value, high: Value) -> float:
    require(is_finite(width := float(high) - float(low)) and (rng.masked or width >= 0))
    return float(low) + width * rng._double()


def _poisson(rng: Value, lam: Value) -> int:
    require(0 <= lam < 1e18)
    return call_c(fold(sampler, "poisson"), int, rng._bits(), float(lam))


def _binomial(rng: Value, n: Value, p: Value) -> int:
    require(0 <= p <= 1 and as_index(n) >= 0)
    if rng.masked and (n == 0 or p == 0):  # the legacy sampler draws even so
        rng._double()
    return call_c(fold(sampler, "binomial"), int, rng._bits(), float(p), as_index(n), address(zero(raw(160))))


def _between(rng: Value, first: Value, last: Value) -> int:
    require(int(first) <= int(last))
    return call_c(
        fold(sampler, "bounded_uint64"),
        int,
        rng._bits(),
        int(first),
        int(last) - int(first),
        _mask(int(last) - int(first)),
        rng.masked,
    )


@inline
def _mask(width: int) -> int:
    return cast(int, cast(np.uint64, -1) >> cast(np.uint64, call_c("llvm.ctlz.i64", int, width | 1, None)))


def _filler(dtype: Any) -> Symbol:
    return sampler(f"bounded_{'bool' if dtype.kind == 'b' else f'uint{8 * dtype.itemsize}'}_fill")


@specialised
def _bounded(rng: Value, first: int, last: int, size: Value, dtype: Static) -> Value:
    if size is None and dtype == INT:
        return cast(np.int64, _between(rng, first, last))
    made, scalar = blank(dtype, () if size is None else size), dtype.type
    require(first <= last and cast(int, cast(scalar, first)) == first and cast(int, cast(scalar, last)) == last)
    call_c(
        fold(_filler, dtype),
        None,
        rng._bits(),
        cast(scalar, first),
        cast(scalar, last - first),
        made.size,
        rng.masked,
        address(made.block),
    )
    return finished(made) if size is None else made


@specialised
def _chosen(rng: Value, count: int, size: Value, replace: Static, p: Value) -> Value:
    """The indices that `choice` takes: one of Python's integers, or an array of `size`."""
    total = 1 if size is None else np.prod(size).item()
    require(count > 0 and (replace or total <= count))
    if p is None and replace:
        return _between(rng, 0, count - 1) if size is None else _bounded(rng, 0, count - 1, size, INT)
    if p is None:
        found = rng.permutation(count)[:total] if rng.masked else _distinct(rng, count, total)
    else:
        weights = p.astype(FLOAT)
        require(
            weights.shape == (count,)
            and weights.min() >= 0
            and abs(weights.sum() - 1) < (1e-4 if p.dtype == np.float32 else 1e-8)
        )
        found = _weighted(rng, weights, total) if replace else _weighted_and_distinct(rng, weights, total)
    return int(found[0]) if size is None else found.reshape(size)


def _weighted(rng: Value, weights: Value, total: int) -> Value:
    shares = weights.cumsum()
    return (shares / shares[-1]).searchsorted(rng.random(total), side="right")


def _weighted_and_distinct(rng: Value, weights: Value, total: int) -> Value:
    require(np.count_nonzero(weights) >= total)
    found, count = blank(INT, (total,)), 0
    while count < total:
        for index in _weighted(rng, weights, total - count):
            if weights[index]:
                found[count], weights[index], count = index, 0.0, count + 1
    return found


def _distinct(rng: Value, count: int, total: int) -> Value:
    """Floyd's algorithm and a shuffle, or for a large share of many the tail of a shuffle."""
    by_tail = count > 10000 and total > count // 50
    found = np.arange(count if by_tail else total)
    for at in range(0 if by_tail else total):
        last = count - total + at
        drawn = _between(rng, 0, last)
        found[at] = last if any(earlier == drawn for earlier in found[:at]) else drawn
    for at in range(len(found) - 1, max(len(found) - total, 1) - 1, -1):
        other = _between(rng, 0, at)
        found[at], found[other] = found[other], found[at]
    return found[len(found) - total :].copy()


def _positive(*parameters: Value) -> bool:
    return all(0 < parameter < math.inf for parameter in parameters)


def _scale_last(*parameters: Value) -> bool:
    return parameters[-1] >= 0 and math.copysign(1.0, parameters[-1]) > 0


def _probability(p: Value) -> bool:
    return 0 < p <= 1


def _anything() -> bool:
    return True


def _shape_and_scale(shape: Value, scale: Value) -> bool:
    return _scale_last(shape) and _scale_last(scale)


def _in_order(left: Value, mode: Value, right: Value) -> bool:
    return left <= mode <= right and left < right


def _successes(n: Value, p: Value) -> bool:
    return 0 < n < 1e9 and 1e-6 < p <= 1


def from_sampler(name: str, allowed: Any, result: type = float) -> Any:
    """A draw by one of NumPy's functions, whose parameters are all floats."""
    symbol = sampler(name)

    def draw(rng: Value, *parameters: Value) -> Value:
        given = each(float, parameters)
        require(allowed(*given))
        return call_c(symbol, result, rng._bits(), *given)

    return draw


def distribution(draw: Any, dtype: Any = FLOAT, **defaults: Any) -> Any:
    """A method with these parameters and then `size`. One whose default is None must be given."""
    names, values = (*defaults, "size"), (*defaults.values(), None)

    @inline
    def method(self: Value, *given: Value, **named: Value) -> Value:
        for name in named:
            if name not in names[len(given) :]:
                leave("draws with an argument that is not compiled")
        *parameters, size = (*given, *each(named.get, names[len(given) :], values[len(given) :]))
        return self._each(size, dtype, draw, *parameters)

    return method


@functools.cache
def _has_our_layout() -> bool:
    generator = np.random.PCG64(1)
    held = ctypes.string_at(ctypes.c_ssize_t.from_address(generator.ctypes.state_address).value, 32)
    return held == b"".join(generator.state["state"][name].to_bytes(16, "little") for name in ("state", "inc"))


_double = Draws._double
_float = from_sampler("standard_uniform_f", _anything, np.float32)
_normal, _narrow_normal = (
    from_sampler("standard_normal", _anything),
    from_sampler("standard_normal_f", _anything, np.float32),
)


@models(np.random.Generator)
class Generator(Container, Draws):
    state: Block
    entropy: int  # of its seed, if that is known, so that Python can still spawn from it. Otherwise -1.
    spawned: int
    masked = False

    @staticmethod
    def accepts(obj: Any) -> bool:
        return type(obj.bit_generator) is np.random.PCG64 and _has_our_layout()

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        state, seed = obj.bit_generator.state, obj.bit_generator.seed_seq
        words = (state["state"][name].to_bytes(16, "little") for name in ("state", "inc"))
        known = type(getattr(seed, "entropy", None)) is int and seed.entropy < 2**63 and not seed.spawn_key
        packed = Raw(_STATE.pack(*words, 0, state["has_uint32"], state["uinteger"]))
        return packed, seed.entropy if known else -1, getattr(seed, "n_children_spawned", 0)

    @classmethod
    def blank(cls) -> Any:
        return None

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> Any:
        (state, increment, _, has_word, word), entropy, spawned = _STATE.unpack(fields[0]), *fields[1:]
        words = {"state": int.from_bytes(state, "little"), "inc": int.from_bytes(increment, "little")}
        bits = np.random.PCG64(
            np.random.SeedSequence(words["inc"] if entropy < 0 else entropy, n_children_spawned=spawned)
        )
        bits.state = {"bit_generator": "PCG64", "state": words, "has_uint32": has_word, "uinteger": word}
        return np.random.Generator(bits)

    def _bits(self: Untyped) -> int:
        writable(self)
        store(self.state, 32, address(self.state))
        return bit_generator(address(self.state) + 32, _PCG)

    @inline
    def __copy__(self: Value) -> Value:
        return clone(self)

    def _deepen(self: Value, memo: Value) -> None:
        self.state = clone(self.state)

    @inline
    def random(self: Value, size: Value = None, dtype: Static = None) -> Value:
        kind = wanted(dtype, FLOAT)
        return _as_python(self._each(size, kind, _double if kind == FLOAT else _float))

    @inline
    def standard_normal(self: Value, size: Value = None, dtype: Static = None) -> Value:
        kind = wanted(dtype, FLOAT)
        return _as_python(self._each(size, kind, _normal if kind == FLOAT else _narrow_normal))

    @inline
    def integers(
        self: Value, low: Value, high: Value = None, size: Value = None, dtype: Static = None, endpoint: Value = False
    ) -> Value:
        drawn = self._integers(low, high, size, wanted(dtype, INT), endpoint)
        return _as_python(drawn) if dtype is int or dtype is bool else drawn

    normal = distribution(from_sampler("normal", _scale_last), loc=0.0, scale=1.0)
    lognormal = distribution(from_sampler("lognormal", _scale_last), mean=0.0, sigma=1.0)
    laplace = distribution(from_sampler("laplace", _scale_last), loc=0.0, scale=1.0)
    logistic = distribution(from_sampler("logistic", _scale_last), loc=0.0, scale=1.0)
    gumbel = distribution(from_sampler("gumbel", _scale_last), loc=0.0, scale=1.0)
    vonmises = distribution(from_sampler("vonmises", _scale_last), mu=None, kappa=None)
    exponential = distribution(from_sampler("exponential", _scale_last), scale=1.0)
    rayleigh = distribution(from_sampler("rayleigh", _scale_last), scale=1.0)
    weibull = distribution(from_sampler("weibull", _scale_last), a=None)
    gamma = distribution(from_sampler("gamma", _shape_and_scale), shape=None, scale=1.0)
    standard_gamma = distribution(from_sampler("standard_gamma", _scale_last), shape=None)
    standard_exponential = distribution(from_sampler("standard_exponential", _anything))
    standard_cauchy = distribution(from_sampler("standard_cauchy", _anything))
    standard_t = distribution(from_sampler("standard_t", _positive), df=None)
    chisquare = distribution(from_sampler("chisquare", _positive), df=None)
    pareto = distribution(from_sampler("pareto", _positive), a=None)
    power = distribution(from_sampler("power", _positive), a=None)
    beta = distribution(from_sampler("beta", _positive), a=None, b=None)
    wald = distribution(from_sampler("wald", _positive), mean=None, scale=None)
    triangular = distribution(from_sampler("triangular", _in_order), left=None, mode=None, right=None)
    geometric = distribution(from_sampler("geometric", _probability, int), INT, p=None)
    negative_binomial = distribution(from_sampler("negative_binomial", _successes, int), INT, n=None, p=None)

    def dirichlet(self: Value, alpha: Value, size: Value = None) -> Value:
        require(np.max(alpha) >= 0.1)  # below that, NumPy breaks sticks instead
        return normalised(
            self.standard_gamma(as_array(alpha, FLOAT), (*(() if size is None else shape_from(size)), len(alpha)))
        )

    def multinomial(self: Value, n: Value, pvals: Value) -> Value:
        chances = np.array(pvals, FLOAT)
        require(
            chances.ndim == 1
            and as_index(n) >= 0
            and chances.min() >= 0
            and chances.max() <= 1
            and chances[:-1].sum() <= 1 + 1e-13
        )
        made, memory = np.zeros(len(chances), INT), zero(raw(160))
        call_c(
            fold(sampler, "multinomial"),
            None,
            self._bits(),
            as_index(n),
            address(made.block),
            address(chances.block),
            len(chances),
            address(memory),
        )
        return made


def normalised(draws: Value) -> Value:
    return draws * (1.0 / draws.cumsum(-1)[..., -1:])


@inline
def _as_python(drawn: Value) -> Value:
    return drawn if isinstance(drawn, np.ndarray) else drawn.item()


@inline
def fresh_entropy() -> int:
    """What an unseeded generator is seeded with. It follows from the row's seed, so that a run can be repeated."""
    root().entropy = (root().entropy * 6364136223846793005 + 1442695040888963407) & 2**62 - 1
    return root().entropy


class SeedSequence(Record):
    python = np.random.SeedSequence
    entropy: int


@replaces(np.random.SeedSequence)
@specialised
def seed_sequence(entropy: Value = None) -> Value:
    if entropy is None:
        return make(SeedSequence, fresh_entropy())
    if isinstance(entropy, SeedSequence):
        return entropy
    return make(SeedSequence, seed) if (seed := as_index(entropy)) >= 0 else leave("seeds with a negative number")


def _seed_words(entropy: int) -> Value:
    """Eight words from `SeedSequence`, which is O'Neill's `seed_seq_fe` with a pool of four."""
    pool, words, factor = raw(16), raw(32), 0x43B0D7E5
    for turn in range(20):
        source, target = (turn, turn) if turn < 4 else divmod(turn - 4, 4)
        if turn < 4 or source != target:
            value = (
                cast(int, load(np.uint32, pool, 4 * source)) if turn >= 4 else entropy >> 32 * turn if turn < 2 else 0
            )
            value = (value ^ factor) * (factor := factor * 0x931E8875) & _LOW_WORD
            if turn >= 4:
                value = (
                    0xCA01F9DD * cast(int, load(np.uint32, pool, 4 * target)) - 0x4973F715 * (value ^ value >> 16)
                ) & _LOW_WORD
            store(pool, 4 * target, cast(np.uint32, value ^ value >> 16))
    factor = 0x8B51F9DD
    for at in range(8):
        value = (cast(int, load(np.uint32, pool, 4 * (at & 3))) ^ factor) * (factor := factor * 0x58F38DED) & _LOW_WORD
        store(words, 4 * at, cast(np.uint32, value ^ value >> 16))
    return words


class Pcg(Record):
    python = np.random.PCG64
    state: Block
    entropy: int


@replaces(np.random.PCG64)
def pcg(seed: Value = None) -> Value:
    entropy = seed_sequence(seed).entropy
    words, state = _seed_words(entropy), zero(raw(_STATE.size))
    high, low = load(int, words, 16), load(int, words, 24)
    high, low = high << 1 | (low < 0), low << 1 | 1  # the increment
    total = cast(np.uint64, low + load(int, words, 8))
    for at, word in (
        (0, cast(int, total)),
        (8, high + load(int, words, 0) + bool(total < cast(np.uint64, low))),
        (16, low),
        (24, high),
    ):
        store(state, at, word)
    store(state, 32, address(state))
    call_c(_PCG[0], int, address(state) + 32)  # seeding ends with one step
    return make(Pcg, state, entropy)


@replaces(np.random.default_rng, np.random.Generator)
@specialised
def default_rng(seed: Value = None) -> Value:
    if isinstance(seed, Generator):
        return seed
    bits, made = seed if isinstance(seed, Pcg) else pcg(seed), new(Generator)
    made.state, made.entropy = bits.state, bits.entropy
    return made
