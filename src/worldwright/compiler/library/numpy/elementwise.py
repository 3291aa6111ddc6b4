"""Ufuncs and operators. The simple ones are loops over the front end's arithmetic; the rest call NumPy's own loops."""

import operator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    call_c,
    cast,
    decayed,
    defines,
    each,
    fitted,
    fold,
    is_constant,
    is_fixed,
    leave,
    load,
    make,
    raw,
    scratch,
    store,
)
from worldwright.compiler.library.numbers import FLOATS, INFINITY, NUMBERS, as_index, is_finite, nearest, round_as_numpy
from worldwright.compiler.library.numpy import native
from worldwright.compiler.library.numpy.arrays import (
    BOOL,
    FLOAT,
    as_dtype,
    blank,
    common_shape,
    dense,
    element,
    method,
    stretched,
    view,
    walk,
    walk_two,
)
from worldwright.compiler.library.numpy.calling_out import call_python
from worldwright.compiler.library.numpy.conversion import array_function, as_array, assign, wanted
from worldwright.compiler.models import (
    Record,
    Static,
    Unsupported,
    Value,
    helper,
    inline,
    models,
    replaces,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def _maximum(a: Value, b: Value) -> Value:
    return a if a > b or a != a else b


def _minimum(a: Value, b: Value) -> Value:
    return a if a < b or a != a else b


def _sign(x: Value) -> Value:
    return x if x != x else cast(type(x), int(x > 0) - int(x < 0))


def _square(x: Value) -> Value:
    return x * x


def _is_nan(x: Value) -> Value:
    return x != x


def _is_infinite(x: Value) -> Value:
    return abs(cast(float, x)) == INFINITY


def _both(a: Value, b: Value) -> Value:
    return bool(a) & bool(b)


def _either(a: Value, b: Value) -> Value:
    return bool(a) | bool(b)


def _just_one(a: Value, b: Value) -> Value:
    return bool(a) ^ bool(b)


def _from_llvm(name: str) -> Any:
    def function(x: Value) -> Value:
        return call_c(intrinsic, float, cast(float, x)) if isinstance(x, FLOATS) else x

    intrinsic = f"llvm.{name}.f64"
    return function


_OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide}
_OPERATORS |= {"mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_OPERATORS |= {"lshift": np.left_shift, "rshift": np.right_shift}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_ON_SCALARS = {ufunc: getattr(operator, f"__{name}__") for name, ufunc in (_OPERATORS | _COMPARISONS | _UNARY).items()}
_ON_SCALARS |= {np.maximum: _maximum, np.minimum: _minimum, np.sign: _sign, np.square: _square, np.fabs: abs}
_ON_SCALARS |= {np.isnan: _is_nan, np.isinf: _is_infinite, np.isfinite: is_finite, np.rint: nearest}
_ON_SCALARS |= {np.logical_and: _both, np.logical_or: _either, np.logical_xor: _just_one, np.logical_not: operator.not_}
_ON_SCALARS |= {getattr(np, name): _from_llvm(name) for name in ("sqrt", "floor", "ceil", "trunc")}


def plan(ufunc: Any, *given: Any) -> tuple[Any, ...]:
    """The function of scalars, or None where NumPy's loop is called; and the dtypes of the inputs and the output."""
    if ufunc.nin != len(given) or ufunc.nout != 1 or ufunc.signature:
        raise Unsupported(f"calls {ufunc.__name__} in a way that is not compiled")
    if any(getattr(each, "kind", "") in ("U", "S") for each in given):
        if ufunc not in _COMPARISONS.values() or given[0].kind != given[1].kind:
            raise Unsupported(f"applies {ufunc.__name__} to an array of strings")
        return _ON_SCALARS[ufunc], *given, BOOL
    weak = all(each is int or each is float for each in given)  # Python's numbers give way only to NumPy's
    dtypes = ufunc.resolve_dtypes((*(np.dtype(each) if weak or each is bool else each for each in given), None))
    by_loop = ufunc is np.power and dtypes[-1].kind == "f"
    return None if by_loop else _ON_SCALARS.get(ufunc), *dtypes


@inline
def _kind(x: Value) -> Value:
    """What decides the result's dtype."""
    return x.dtype if isinstance(x, np.ndarray | np.generic) else type(x)


@inline
def operand(x: Value) -> Value:
    return x if isinstance(x, np.ndarray) else decayed(x) if isinstance(x, NUMBERS) else _other_operand(x)


@specialised
def _other_operand(x: Value) -> Value:
    if isinstance(x, bytes):
        made = blank(fold(np.dtype, "S"), ())
        store(made.block, 0, x.text)
        return made
    return as_array(x)


@inline
def shape_of(x: Value) -> Value:
    return x.shape if isinstance(x, np.ndarray) else ()


@inline
def _prepared(x: Value, dtype: Static) -> Value:
    return x if isinstance(x, np.ndarray) else fitted(dtype.type, x)


@inline
def _value(x: Value, at: int, dtype: Static) -> Value:
    if not isinstance(x, np.ndarray):
        return x
    return element(x, at) if x.scalar is str else cast(dtype.type, load(x.scalar, x.block, at))


@inline
def _place(x: Value, shape: Value) -> Value:
    """The offset and the strides with which to walk over an operand."""
    return (x.offset, stretched(x.shape, x.strides, shape)) if isinstance(x, np.ndarray) else (0, (0,) * len(shape))


@inline
def finished(a: Value) -> Value:
    """Functions give a scalar in place of an array with no axes."""
    return element(a, a.offset) if a.ndim == 0 else a


@specialised
def unary(ufunc: Static, x: Value) -> Value:
    function, given, dtype = fold(plan, ufunc, _kind(x))
    if function is None:
        return _by_loop(fold(native.loop, ufunc, given, dtype), (_flat(x, given, shape_of(x)),), dtype, shape_of(x))
    if not isinstance(x, np.ndarray):
        return cast(dtype.type, function(fitted(given.type, x)))
    made, to = blank(dtype, x.shape), 0
    for at in walk(x.shape, x.offset, x.strides):
        store(made.block, to, cast(made.scalar, function(_value(x, at, given))))
        to += made.step
    return finished(made)


@specialised
def binary(ufunc: Static, a: Value, b: Value) -> Value:
    function, first, second, dtype = fold(plan, ufunc, _kind(a), _kind(b))
    x, y = _prepared(a, first), _prepared(b, second)
    both = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
    shape = common_shape(x.shape, y.shape) if both else shape_of(x) + shape_of(y)
    if function is None:
        loop = fold(native.loop, ufunc, first, second, dtype)
        return _by_loop(loop, (_flat(x, first, shape), _flat(y, second, shape)), dtype, shape)
    if len(shape) == 0:
        return cast(dtype.type, function(_value(x, _place(x, ())[0], first), _value(y, _place(y, ())[0], second)))
    made, to = blank(dtype, shape), 0
    for i, j in walk_two(shape, *_place(x, shape), *_place(y, shape)):
        store(made.block, to, cast(made.scalar, function(_value(x, i, first), _value(y, j, second))))
        to += made.step
    return made


@inline
def _flat(x: Value, dtype: Static, shape: Value) -> Value:
    """An operand as an address and one stride."""
    if not isinstance(x, np.ndarray):
        store(block := raw(8), 0, fitted(dtype.type, x))
        return address(block), 0
    whole = view(x, x.offset, shape, stretched(x.shape, x.strides, shape))
    flat = as_dtype(whole, dtype) if len(shape) == 1 else dense(whole, dtype)
    return address(flat.block) + flat.offset, flat.strides[0] if len(shape) == 1 else flat.step


@inline
def _by_loop(loop: Static, inputs: Value, dtype: Static, shape: Value) -> Value:
    if len(shape) == 0:
        call_loop(loop, (*inputs, (address(block := raw(8)), dtype.itemsize)), (1,))
        return load(dtype.type, block, 0)
    made = blank(dtype, shape)
    call_loop(loop, (*inputs, (address(made.block), made.step)), (made.size,))
    return made


@inline
def call_loop(loop: Static, operands: Value, sizes: Value, inner_strides: Value = ()) -> None:
    """Call one of NumPy's loops. Each operand is an address and a stride."""
    words, at = (
        (*each(lambda pair: pair[0], operands), *each(lambda pair: pair[1], operands), *inner_strides, *sizes),
        scratch(),
    )
    for word in words:
        store(at, 0, word)
        at += 8
    call_c(loop[0], None, scratch(), at - 8 * len(sizes), scratch() + 8 * len(operands), address(loop[1]) - 1)


@inline
def deliver(result: Value, out: Value) -> Value:
    """A result, or `out` after it has been put there."""
    if out is None:
        return result
    if not fold(np.can_cast, result.dtype, out.dtype, "same_kind") or result.ndim > out.ndim:
        leave("puts a result in an array that cannot take it")
    assign(out, as_array(result))
    return out


@models(np.ufunc)
class Ufunc:
    @inline
    def __call__(
        self: Static, a: Value, *rest: Value, out: Value = None, dtype: Static = None, where: Value = None
    ) -> Value:
        if where is not None:
            return deliver(np.where(where, self(a, *rest, dtype=dtype), out), out)
        if defines(a, "apply_ufunc") and self.nin == 1 and out is None and dtype is None:
            return a.apply_ufunc(self, *rest)
        if self is np.matmul:
            return deliver(as_array(a) @ rest[0], out)
        if (self.nin > 2 or self.nout > 1 or self.signature) and out is None and dtype is None:
            return call_python(self, a, *rest)
        inputs = each(lambda x: operand(x) if dtype is None else as_array(x, wanted(dtype)), (a, *rest[: self.nin - 1]))
        result = unary(self, *inputs) if len(inputs) == 1 else binary(self, *inputs)
        return deliver(result, rest[-1] if len(rest) == self.nin else out)

    @inline
    def outer(self: Static, a: Value, b: Value) -> Value:
        x, y = as_array(a), as_array(b)
        return binary(self, view(x, x.offset, x.shape + (1,) * y.ndim, x.strides + (0,) * y.ndim), y)


def _add_operators(name: str, ufunc: Any) -> None:
    @inline
    def forward(self: Value, other: Value) -> Value:
        if ufunc is np.power and is_constant(other) and type(other) is int and other == 2:
            return unary(np.square, self)
        if other is None and name in ("eq", "ne"):
            return np.full(self.shape, name == "ne")
        return NotImplemented if defines(other, "__array__") else binary(ufunc, self, operand(other))

    @inline
    def reflected(self: Value, other: Value) -> Value:
        return binary(ufunc, operand(other), self)

    @inline
    def in_place(self: Value, other: Value) -> Value:
        return deliver(forward(self, operand(other)), self)

    @inline
    def alone(self: Value) -> Value:
        return unary(ufunc, self)

    method(f"__{name}__")(alone if name in _UNARY else forward)
    if name in _OPERATORS:
        method(f"__r{name}__")(reflected)
        method(f"__i{name}__")(in_place)


for _name, _ufunc in (_OPERATORS | _COMPARISONS | _UNARY).items():
    _add_operators(_name, _ufunc)


def _ufunc_of(op: Any) -> Any:
    return (_OPERATORS | _COMPARISONS)[op.__name__.strip("_")]


@helper
@inline
def scalar_with_sequence(op: Static, a: Value, b: Value) -> Value:
    """One of NumPy's scalars makes an array of a list or a tuple, except that a whole number repeats it."""
    if op is operator.mul and not (isinstance(a, FLOATS) or isinstance(b, FLOATS)):
        return a * as_index(b) if isinstance(a, list | tuple) else b * as_index(a)
    return binary(fold(_ufunc_of, op), operand(a), operand(b))


def _result_type(*kinds: Any) -> Any:
    return np.result_type(*(kind(0) if isinstance(kind, type) else kind for kind in kinds))


@replaces(np.clip)
@method("clip")
@inline
def clip(
    a: Value, a_min: Value = None, a_max: Value = None, out: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = operand(a) if isinstance(a, np.generic | np.ndarray) else _strong(a)
    return deliver(_clipped(x, None if low is None else operand(low), None if high is None else operand(high)), out)


@specialised
def _strong(x: Value) -> Value:
    """Python's numbers as NumPy's, where they do not give way."""
    return cast(fold(np.dtype, type(decayed(x))).type, x) if isinstance(x, NUMBERS) else as_array(x)


@specialised
def _clipped(a: Value, low: Value, high: Value) -> Value:
    if isinstance(low, NUMBERS) and isinstance(high, NUMBERS) and isinstance(a, np.ndarray) and a.ndim > 0:
        dtype = fold(_result_type, a.dtype, _kind(low), _kind(high))
        made, to, least, most = blank(dtype, a.shape), 0, fitted(dtype.type, low), fitted(dtype.type, high)
        for at in walk(a.shape, a.offset, a.strides):
            store(made.block, to, _minimum(_maximum(_value(a, at, dtype), least), most))
            to += made.step
        return made
    raised = a if low is None else binary(np.maximum, a, low)
    return +raised if high is None else binary(np.minimum, raised, high)


@replaces(np.where)
@inline
def where(condition: Value, *choices: Value) -> Value:
    return _chosen(as_array(condition), operand(choices[0]), operand(choices[1])) if choices else np.nonzero(condition)


@specialised
def _chosen(condition: Value, a: Value, b: Value) -> Value:
    dtype, shape = (
        fold(_result_type, _kind(a), _kind(b)),
        common_shape(common_shape(condition.shape, shape_of(a)), shape_of(b)),
    )
    tests = dense(view(condition, condition.offset, shape, stretched(condition.shape, condition.strides, shape)), BOOL)
    made, x, y, n = blank(dtype, shape), _prepared(a, dtype), _prepared(b, dtype), 0
    for i, j in walk_two(shape, *_place(x, shape), *_place(y, shape)):
        store(
            made.block, n * made.step, _value(x, i, dtype) if element(tests, tests.offset + n) else _value(y, j, dtype)
        )
        n += 1
    return made


@replaces(np.select)
def select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    if len(condlist) == 0:
        return default
    return (
        np.where(condlist[0], choicelist[0], select(condlist[1:], choicelist[1:], default))
        if is_fixed(condlist)
        else leave("selects from a list that is not written out")
    )


def mapped(a: Value, dtype: Static, function: Value) -> Value:
    made, to = blank(dtype, a.shape), 0
    for at in walk(a.shape, a.offset, a.strides):
        store(made.block, to, cast(made.scalar, function(element(a, at))))
        to += made.step
    return finished(made)


@array_function(np.round, np.around)
@method("round")
def rounded(a: Value, decimals: Value = 0) -> Value:
    return mapped(a, a.dtype, lambda x: round_as_numpy(x, as_index(decimals)))


@array_function(np.nan_to_num)
def nan_to_num(x: Value, *, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Value:
    if x.dtype.kind != "f":
        return finished(x.copy())
    most = fold(np.finfo, x.dtype).max
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    return mapped(x, x.dtype, lambda v: nan if v != v else high if v == INFINITY else low if v == -INFINITY else v)


@replaces(np.isclose)
def isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8) -> Value:
    x, y = operand(a), operand(b) * 1.0
    return np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | np.equal(x, y)


@replaces(np.allclose)
def allclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol)))


@array_function(np.array_equal, count=2)
def array_equal(a: Value, b: Value) -> bool:
    if a.shape != b.shape:
        return False
    for i, j in walk_two(a.shape, a.offset, a.strides, b.offset, b.strides):
        if element(a, i) != element(b, j):
            return False
    return True


@method("__contains__")
def contains(a: Value, value: Value) -> bool:
    return bool(np.any(a == value))


@replaces(np.interp)
@inline
def interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Value:
    known, values = as_array(xp, FLOAT), as_array(fp, FLOAT)
    if isinstance(x, NUMBERS):
        return _interpolated(cast(np.float64, x), known, values, left, right)
    return mapped(as_array(x, FLOAT), FLOAT, lambda one: _interpolated(one, known, values, left, right))


def _interpolated(x: Value, xp: Value, fp: Value, left: Value, right: Value) -> Value:
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError
    if x != x:
        return fp[0] if len(xp) == 1 else x
    if x < xp[0] or x > xp[-1]:
        given, end = (left, fp[0]) if x < xp[0] else (right, fp[-1])
        return end if given is None else cast(np.float64, given)
    low, high = 0, len(xp)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if x >= xp[middle] else (low, middle)
    if high == len(xp) or x == xp[low]:
        return fp[low]
    result = (fp[high] - fp[low]) / (xp[high] - xp[low]) * (x - xp[low]) + fp[low]
    return result if result == result else leave("interpolates between numbers that are not finite")


@replaces(np.polyval)
def polyval(p: Value, x: Value) -> Value:
    at = as_array(x)
    total = finished(np.zeros_like(at))
    for coefficient in as_array(p):
        total = total * at + coefficient
    return total


@replaces(np.vectorize)
@inline
def vectorize(pyfunc: Value, otypes: Static = None) -> Value:
    def applied(values: Value) -> Value:
        a = as_array(values)
        dtype = np.asarray(pyfunc(a.flat[0])).dtype if otypes is None else wanted(otypes[0])  # NumPy calls it so too
        return as_array(mapped(a, dtype, lambda x: pyfunc(x.item())))

    return applied


class ErrorState(Record):
    @inline
    def __enter__(self: Value) -> None:
        pass

    @inline
    def __exit__(self: Value, *exception: Value) -> None:
        pass


@replaces(np.errstate)
@inline
def errstate(**actions: Static) -> Value:
    for action in actions.values():
        if action not in ("ignore", "warn"):
            leave("asks NumPy to raise errors of arithmetic")
    return make(ErrorState)
