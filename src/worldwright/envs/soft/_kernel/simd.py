"""Explicit SIMD for Numba: a vector holds one number for each of eight rows.

Arithmetic mixes vectors and scalars. A comparison gives an int with one bit for each lane. Nothing
is fused or reordered unless `fma` asks for it, so a lane's result never depends on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class Vectors(types.Type):  # type: ignore[misc]
    """A pointer to consecutive vectors. With `one_lane`, indexing gives that lane alone, as a float64."""

    def __init__(self, dtype: Any, one_lane: bool = False) -> None:
        self.dtype, self.one_lane = dtype, one_lane
        super().__init__(f"Vectors({dtype}, {one_lane})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vectors) -> None:
        super().__init__(manager, kind, manager.lookup(kind.dtype).get_value_type().as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _vector_among(kinds: Any) -> Vector | None:
    numbers = all(isinstance(kind, Vector | types.Float | types.Integer) for kind in kinds)
    return next((kind for kind in kinds if isinstance(kind, Vector)), None) if numbers else None


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = _vector_among(signature.args)
        assert wanted is not None
        given = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind, wanted) for value, kind in given))

    return lower


def _operator(symbol: Any, emit: Callable[..., Any], result: Any = None) -> None:
    type_callable(symbol)(lambda _: lambda a, b: (found := _vector_among((a, b))) and (result or found))
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(_lowered(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(symbol, a, b), ir.IntType(LANES)), ir.IntType(64))

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)

    return emit


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _operator(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
    _operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _emit))
for _name, _symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")):
    _operator(getattr(operator, _name), _comparison(_symbol), types.int64)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _lowered(_llvm("sqrt"))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return a(a), _lowered(_llvm("fabs"))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c. In float64 the product is rounded, as in Evolution Gym, where the last bit can decide a landing."""
    if (kind := _vector_among((a, b, c))) is None:
        return None
    if kind.dtype == types.float32:
        return kind(a, b, c), _lowered(_llvm("fmuladd"))
    return kind(a, b, c), _lowered(lambda builder, a, b, c: builder.fadd(builder.fmul(a, b), c))


@intrinsic
def divided(_: Any, a: Any, constant: Any) -> Any:
    """a / constant, which float32 may take as a product with the reciprocal."""
    flags = ("arcp",) if a.dtype == types.float32 else ()
    return a(a, constant), _lowered(lambda builder, a, b: builder.fdiv(a, b, flags=flags))


@intrinsic
def least(_: Any, a: Any, b: Any) -> Any:
    emit = _lowered(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
    return (kind := _vector_among((a, b))) and (kind(a, b), emit)


@intrinsic
def most(_: Any, a: Any, b: Any) -> Any:
    emit = _lowered(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
    return (kind := _vector_among((a, b))) and (kind(a, b), emit)


@intrinsic
def lowest_lane(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def pointer(_: Any, array: Any, row: Any) -> Any:
    """The address of `array[row]`, which costs no reference counting. The caller keeps the array alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.make_array(array)(context, builder, values[0])
        return cgutils.pointer_add(builder, held.data, builder.mul(values[1], builder.extract_value(held.strides, 0)))

    return types.CPointer(array.dtype)(array, types.int64), lower


@intrinsic
def vectors(_: Any, address: Any) -> Any:
    return Vectors(address.dtype)(address), lambda _, __, ___, values: values[0]


@intrinsic
def lane(_: Any, address: Any, index: Any) -> Any:
    """One lane of the vectors at `address`."""
    signature = Vectors(address.dtype, one_lane=True)(address, types.int64)
    return signature, lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic
def at(_: Any, address: Any, count: Any) -> Any:
    """`address` moved on by `count` items."""
    stride = ir.IntType(64)(LANES if isinstance(address, Vectors) else 1)
    signature = address(address, types.int64)
    return signature, lambda _, builder, __, values: builder.gep(values[0], [builder.mul(values[1], stride)])


def _item_type(address: Vectors) -> Any:
    return types.float64 if address.one_lane else Vector(address.dtype)


def _item_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, index = signature.args[0], context.cast(builder, values[1], signature.args[1], types.int64)
    item = builder.gep(values[0], [builder.mul(index, index.type(LANES))])
    return item if address.one_lane else builder.bitcast(item, context.get_value_type(_item_type(address)).as_pointer())


type_callable(operator.getitem)(lambda _: lambda a, index: _item_type(a) if isinstance(a, Vectors) else None)
type_callable(operator.setitem)(lambda _: lambda a, index, value: types.none if isinstance(a, Vectors) else None)


@lower_builtin(operator.getitem, Vectors, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = signature.args[0]
    item = builder.load(_item_address(context, builder, signature, values), align=4)
    return context.cast(builder, item, address.dtype, types.float64) if address.one_lane else item


@lower_builtin(operator.setitem, Vectors, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, _, given = signature.args
    if address.one_lane:
        item = context.cast(builder, values[2], given, address.dtype)
    else:
        item = _as_vector(context, builder, values[2], given, Vector(address.dtype))
    builder.store(item, _item_address(context, builder, signature, values), align=4)
    return context.get_dummy_value()
