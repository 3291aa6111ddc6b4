"""Explicit SIMD for Numba: a vector holds one number for each of eight rows.

Arithmetic mixes vectors and scalars. A comparison gives an int with one bit for each lane. Nothing
is fused or reordered unless `fma` asks for it, so a lane's result never depends on its neighbours.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from worldwright.native.simd.vectors import ARITHMETIC, COMPARISONS, LANES, intrinsic_name

Lowering = Callable[..., ir.Value]
Typed = tuple[Signature, Lowering] | None  # what an intrinsic gives for its arguments' types

compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class Vectors(types.Type):  # type: ignore[misc]
    """A pointer to consecutive vectors. With `one_lane`, indexing gives that lane alone, as a float64."""

    def __init__(self, dtype: types.Type, one_lane: bool = False) -> None:
        self.dtype, self.one_lane = dtype, one_lane
        super().__init__(f"Vectors({dtype}, {one_lane})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, kind: Vectors) -> None:
        super().__init__(manager, kind, manager.lookup(kind.dtype).get_value_type().as_pointer())


def _as_vector(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, given: types.Type, wanted: Vector
) -> ir.Value:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _vector_among(kinds: Sequence[types.Type]) -> Vector | None:
    numbers = all(isinstance(kind, Vector | types.Float | types.Integer) for kind in kinds)
    return next((kind for kind in kinds if isinstance(kind, Vector)), None) if numbers else None


def _lowered(emit: Lowering) -> Lowering:
    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        wanted = _vector_among(signature.args)
        assert wanted is not None
        given = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind, wanted) for value, kind in given))

    return lower


def _operator(symbol: object, emit: Lowering, result: types.Type = None) -> None:
    type_callable(symbol)(lambda _: lambda a, b: (found := _vector_among((a, b))) and (result or found))
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(_lowered(emit))


def _compare(symbol: str, builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(symbol, a, b), ir.IntType(LANES)), ir.IntType(64))


def _call(function: str, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    kind = values[0].type
    signature, name = ir.FunctionType(kind, [kind] * len(values)), intrinsic_name(function, kind.element.intrinsic_name)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


for _name, _instruction in ARITHMETIC.items():
    _operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name, _symbol in COMPARISONS.items():
    _operator(getattr(operator, _name), functools.partial(_compare, _symbol), types.int64)


@intrinsic
def sqrt(_: object, a: types.Type) -> Typed:
    return a(a), _lowered(functools.partial(_call, "sqrt"))


@intrinsic
def fabs(_: object, a: types.Type) -> Typed:
    return a(a), _lowered(functools.partial(_call, "fabs"))


@intrinsic
def fma(_: object, a: types.Type, b: types.Type, c: types.Type) -> Typed:
    """a * b + c. In float64 the product is rounded, as in Evolution Gym, where the last bit can decide a landing."""
    if (kind := _vector_among((a, b, c))) is None:
        return None
    if kind.dtype == types.float32:
        return kind(a, b, c), _lowered(functools.partial(_call, "fmuladd"))
    return kind(a, b, c), _lowered(lambda builder, a, b, c: builder.fadd(builder.fmul(a, b), c))


@intrinsic
def divide(_: object, a: types.Type, constant: types.Type) -> Typed:
    """a / constant, which float32 may take as a product with the reciprocal."""
    flags = ("arcp",) if a.dtype == types.float32 else ()
    return a(a, constant), _lowered(lambda builder, a, b: builder.fdiv(a, b, flags=flags))


def _extreme(comparison: str, a: types.Type, b: types.Type) -> Typed:
    emit = _lowered(lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b))
    return None if (kind := _vector_among((a, b))) is None else (kind(a, b), emit)


minimum = intrinsic(lambda _, a, b: _extreme("<", a, b))
maximum = intrinsic(lambda _, a, b: _extreme(">", a, b))


@intrinsic
def lowest_lane(_: object, bits: types.Type) -> Typed:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def pointer(_: object, array: types.Type, row: types.Type) -> Typed:
    """The address of `array[row]`, which costs no reference counting. The caller keeps the array alive."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        held = context.make_array(array)(context, builder, values[0])
        return cgutils.pointer_add(builder, held.data, builder.mul(values[1], builder.extract_value(held.strides, 0)))

    return types.CPointer(array.dtype)(array, types.int64), lower


@intrinsic
def vectors(_: object, address: types.Type) -> Typed:
    return Vectors(address.dtype)(address), lambda _, __, ___, values: values[0]


@intrinsic
def lane(_: object, address: types.Type, index: types.Type) -> Typed:
    """One lane of the vectors at `address`."""
    signature = Vectors(address.dtype, one_lane=True)(address, types.int64)
    return signature, lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic
def at(_: object, address: types.Type, count: types.Type) -> Typed:
    """`address` moved on by `count` items."""
    stride = ir.IntType(64)(LANES if isinstance(address, Vectors) else 1)
    signature = address(address, types.int64)
    return signature, lambda _, builder, __, values: builder.gep(values[0], [builder.mul(values[1], stride)])


def _item_type(address: Vectors) -> types.Type:
    return types.float64 if address.one_lane else Vector(address.dtype)


def _item_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
) -> ir.Value:
    address, index = signature.args[0], context.cast(builder, values[1], signature.args[1], types.int64)
    item = builder.gep(values[0], [builder.mul(index, index.type(LANES))])
    return item if address.one_lane else builder.bitcast(item, context.get_value_type(_item_type(address)).as_pointer())


type_callable(operator.getitem)(lambda _: lambda a, index: _item_type(a) if isinstance(a, Vectors) else None)
type_callable(operator.setitem)(lambda _: lambda a, index, value: types.none if isinstance(a, Vectors) else None)


@lower_builtin(operator.getitem, Vectors, types.Integer)
def _load(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
    address = signature.args[0]
    item = builder.load(_item_address(context, builder, signature, values), align=4)
    return context.cast(builder, item, address.dtype, types.float64) if address.one_lane else item


@lower_builtin(operator.setitem, Vectors, types.Integer, types.Any)
def _store(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
    address, _, given = signature.args
    if address.one_lane:
        item = context.cast(builder, values[2], given, address.dtype)
    else:
        item = _as_vector(context, builder, values[2], given, Vector(address.dtype))
    builder.store(item, _item_address(context, builder, signature, values), align=4)
    return context.get_dummy_value()
