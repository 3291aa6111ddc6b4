"""The array itself: a block, an offset, a shape and strides; and walking over its elements."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    cast,
    copy_bytes,
    decayed,
    each,
    fields,
    fitted,
    fold,
    is_constant,
    is_fixed,
    leave,
    load,
    make,
    rarely,
    raw,
    slots,
    store,
)
from worldwright.compiler.kinds import SAME_NUMBERS
from worldwright.compiler.library.numbers import NUMBERS, as_index, checked_product
from worldwright.compiler.library.strings import Bytes
from worldwright.compiler.library.tuples import fixed, indices
from worldwright.compiler.models import (
    Block,
    Raw,
    Record,
    Slots,
    Static,
    Unsupported,
    Value,
    folded,
    inline,
    models,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
BOOL, INT, FLOAT, TEXT = np.dtype(bool), np.dtype(np.int64), np.dtype(float), np.dtype(str)
MOST_AXES = 6
folded(np.dtype, np.iinfo, np.finfo, np.issubdtype, np.promote_types)


@functools.cache
def array_class(dtype: np.dtype[Any], ndim: int) -> type:
    """Strings lie in slots. Their dtype is `TEXT` where its width is not known."""
    is_text = dtype.kind in "US"
    if ndim > MOST_AXES or not dtype.isnative or not (is_text or dtype.type in SAME_NUMBERS):
        raise Unsupported(f"uses an array of {dtype} with {ndim} axes, which is not compiled")
    scalar, step = (str, 16) if is_text else (SAME_NUMBERS[dtype.type], dtype.itemsize)
    return type(f"{dtype.name}[{ndim}]", (Array,), {"dtype": dtype, "ndim": ndim, "scalar": scalar, "step": step})


def dtype_of(given: Any) -> np.dtype[Any]:
    array_class(dtype := np.dtype(given), 0)
    return np.dtype(SAME_NUMBERS.get(dtype.type, dtype))


@models(np.ndarray)
class Array(Record):
    """Its fields go on with the shape and the strides, in bytes. Other modules add its methods."""

    block: Block
    offset: int
    fixed_fields = True  # they are always of the classes that are said here

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        try:
            return cls.complex_model if obj.dtype == complex else array_class(obj.dtype, obj.ndim)
        except Unsupported:
            return None

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        if obj.dtype.kind in "US":
            texts = [text if type(text) is str else text.decode("latin-1") for text in obj.ravel().tolist()]
            return Slots(texts), 0, *obj.shape, *(2 * stride for stride in np.empty(obj.shape).strides)
        owner = obj
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if owner is not obj and not (owner.flags.forc and not owner.dtype.hasobject and obj.size):
            owner = obj
        if not owner.flags.forc:
            owner = obj = obj.copy()
        offset = 0 if owner is obj else obj.ctypes.data - owner.ctypes.data
        return Raw(owner, owner), offset, *obj.shape, *obj.strides

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        (block, offset, *sizes), dtype, ndim = fields, cls.dtype, cls.ndim
        shape, strides = sizes[:ndim], sizes[ndim:]
        if dtype.kind in "US":
            chosen = np.ndarray(shape, np.int64, np.arange(len(block) + 1).repeat(2), offset, strides)
            texts = [block[at].encode("latin-1") if dtype.kind == "S" else block[at] for at in chosen.ravel().tolist()]
            return np.array(texts, dtype).reshape(shape)
        return np.ndarray(shape, dtype, block, offset, strides) if all(shape) else np.empty(shape, dtype)

    @property
    @inline
    def shape(self: Value) -> Value:
        return fields(self)[2 : 2 + self.ndim]

    @property
    @inline
    def strides(self: Value) -> Value:
        return fields(self)[2 + self.ndim :]

    @property
    @inline
    def size(self: Value) -> int:
        return product(self.shape)

    @property
    @inline
    def itemsize(self: Value) -> int:
        return self.dtype.itemsize

    @inline
    def __len__(self: Value) -> int:
        if self.ndim == 0:
            raise TypeError
        return fields(self)[2]

    def __iter__(self: Value) -> Iterator[Value]:
        for at in range(len(self)):
            yield along_first(self, at)

    @property
    @inline
    def flat(self: Value) -> Value:
        return make(Flat, self)

    def item(self: Value, *index: Value) -> Value:
        if len(index) == 0 and self.size != 1:
            raise ValueError
        return (
            element(self, self.offset) if len(index) == 0 else self.ravel()[index] if len(index) == 1 else self[index]
        ).item()

    def tolist(self: Value) -> Value:
        return self.item() if self.ndim == 0 else [part.item() if self.ndim == 1 else part.tolist() for part in self]

    def __bool__(self: Value) -> bool:
        return bool(self.item()) if self.size else leave("asks whether an empty array is true")

    def __float__(self: Value) -> float:
        return float(self.item()) if self.ndim == 0 or _CONVERTS_ONE else leave("turns an array into a number")

    def __int__(self: Value) -> int:
        return int(self.item()) if self.ndim == 0 or _CONVERTS_ONE else leave("turns an array into a number")

    def __index__(self: Value) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError
        return int(self.item())

    @inline
    def copy(self: Value) -> Value:
        return converted(self, self.dtype)

    __copy__ = copy

    @inline
    def __deepcopy__(self: Value, memo: Value) -> Value:
        return self.copy()

    @inline
    def astype(self: Value, dtype: Static, *, copy: Static = True) -> Value:
        wanted = fold(dtype_of, dtype)
        return converted(self, wanted) if copy else as_dtype(self, wanted)


class Flat(Record):
    base: Value

    def __iter__(self: Value) -> Iterator[Value]:
        for at in walk(self.base.shape, self.base.offset, self.base.strides):
            yield element(self.base, at)

    def __array__(self: Value) -> Value:
        return self.base.ravel()

    def __getitem__(self: Value, index: Value) -> Value:
        return self.base.ravel()[index].copy()

    def __setitem__(self: Value, index: Value, value: Value) -> None:
        if self.base.ndim > 1 and not is_dense(self.base.shape, self.base.strides, self.base.step):
            leave("assigns to `flat` of an array with gaps")
        self.base.reshape(-1)[index] = value


_CONVERTS_ONE = np.lib.NumpyVersion(np.__version__) < "2.4.0"  # `float` took any array of one element until then


def method(*names: str) -> Callable[[Any], Any]:
    """Make a function a method of arrays too, under these names or its own."""

    def register(function: Any) -> Any:
        for name in names or [function.__name__]:
            setattr(Array, name, function)
        return function

    return register


@inline
def product(sizes: Value) -> int:
    return 1 if len(sizes) == 0 else sizes[0] if len(sizes) == 1 else sizes[0] * product(sizes[1:])


@inline
def view(a: Value, offset: int, shape: Value, strides: Value) -> Value:
    return make(fold(array_class, a.dtype, len(shape)), a.block, offset, *shape, *strides)


@inline
def dense_strides(shape: Value, step: int) -> Value:
    return () if len(shape) == 0 else (*dense_strides(shape[:-1], step * shape[-1]), step)


def blank(dtype: Static, shape: Value) -> Value:
    """A new array whose elements are not set."""
    cls = fold(array_class, dtype, len(shape))
    size = cls.step
    for length in shape:
        if length < 0:
            raise ValueError
        size = checked_product(size, length)
    return make(cls, slots(size >> 4) if cls.scalar is str else raw(size), 0, *shape, *dense_strides(shape, cls.step))


@specialised
def shape_from(given: Value) -> Value:
    """A shape as a user gives it."""
    if isinstance(given, NUMBERS):
        return (as_index(given),)
    return each(as_index, given if is_fixed(given) else fixed(given, usual_length(given)))


@inline
def usual_length(items: Value) -> int:
    """A sequence's length as a constant, which is found by trying: each length is a rare case until it is met."""
    for length in (1, 2, 3, 4):
        if len(items) == length:
            rarely(f"a shape or an index whose length, {length}, is not written out")
            return length
    leave("uses a shape or an index whose length is not known while compiling")


@inline
def element(a: Value, at: int) -> Value:
    value = load(a.scalar, a.block, at)
    return make(Bytes, value) if a.scalar is str and a.dtype.kind == "S" else value


@inline
def along_first(a: Value, index: int) -> Value:
    """`a[index]`, for an index that has been checked."""
    at = a.offset + index * fields(a)[2 + a.ndim]
    return element(a, at) if a.ndim == 1 else view(a, at, a.shape[1:], a.strides[1:])


def walk(shape: Value, start: int, strides: Value) -> Iterator[int]:
    """The offsets of an array's elements, in order."""
    if len(shape) == 0:
        yield start
    elif len(shape) == 1:
        for i in range(shape[0]):
            yield start + i * strides[0]
    else:
        for i in range(shape[0]):
            yield from walk(shape[1:], start + i * strides[0], strides[1:])


def walk_two(shape: Value, first: int, strides: Value, second: int, second_strides: Value) -> Iterator[Value]:
    if len(shape) == 0:
        yield first, second
    elif len(shape) == 1:
        for i in range(shape[0]):
            yield first + i * strides[0], second + i * second_strides[0]
    else:
        for i in range(shape[0]):
            yield from walk_two(
                shape[1:], first + i * strides[0], strides[1:], second + i * second_strides[0], second_strides[1:]
            )


def is_dense(shape: Value, strides: Value, step: int) -> bool:
    """Whether the elements lie in order, with no gaps."""
    for length, stride, dense in each(lambda *three: three, shape, strides, dense_strides(shape, step)):
        if length != 1 and stride != dense:
            return False
    return True


@inline
def stored(a: Value, value: Value) -> Value:
    """A scalar as an assignment puts it in `a`. Where NumPy would raise or cut it short, it leaves."""
    if a.scalar is not str:
        return number_for(a.scalar, value)
    text = value.text if isinstance(value, bytes) and a.dtype.kind == "S" else value if a.dtype.kind == "U" else None
    if not isinstance(text, str) or text.endswith("\0"):
        leave("puts something in an array of strings that is not one")
    return (
        decayed(text) if len(text) <= max(fold(_width, a.dtype), 1) else leave("puts a string in too narrow an array")
    )


def _width(dtype: np.dtype[Any]) -> int:
    return dtype.itemsize // (4 if dtype.kind == "U" else 1)


@inline
def number_for(scalar: Static, value: Value) -> Value:
    if isinstance(value, np.ndarray):
        return cast(scalar, value.item()) if value.ndim == 0 else leave("puts an array where one number belongs")
    if issubclass(scalar, np.integer) and type(value) is not scalar:
        return fitted(scalar, cast(int, value))
    return cast(scalar, value)


def copy_elements(target: Value, source: Value, strides: Value) -> None:
    """`source`, with `strides` that give it the target's shape."""
    if target.scalar is source.scalar and target.scalar is not str and target.ndim > 0 and target.size > 8:
        if is_dense(target.shape, target.strides, target.step) and is_dense(target.shape, strides, target.step):
            return copy_bytes(target.block, target.offset, source.block, source.offset, target.size * target.step)
    for to, at in walk_two(target.shape, target.offset, target.strides, source.offset, strides):
        if target.scalar is not str:
            store(target.block, to, cast(target.scalar, element(source, at)))
        elif source.scalar is str and (target.dtype == source.dtype or target.dtype == TEXT):
            store(target.block, to, load(str, source.block, at))
        else:
            store(target.block, to, stored(target, element(source, at)))
    return None


def converted(a: Value, dtype: Static) -> Value:
    """A dense copy."""
    copy_elements(made := blank(dtype, a.shape), a, a.strides)
    return made


@inline
def as_dtype(a: Value, dtype: Static) -> Value:
    return a if a.dtype == dtype else converted(a, dtype)


def dense(a: Value, dtype: Static) -> Value:
    return a if a.dtype == dtype and is_dense(a.shape, a.strides, a.step) else converted(a, dtype)


def common_shape(a: Value, b: Value) -> Value:
    """What two shapes broadcast to."""
    if len(a) < len(b):
        return common_shape(b, a)
    return (*a[: len(a) - len(b)], *each(_common_length, a[len(a) - len(b) :], b))


@inline
def _common_length(a: int, b: int) -> int:
    if a != b and a != 1 and b != 1:
        raise ValueError
    return b if a == 1 else a


def stretched(own_shape: Value, strides: Value, shape: Value) -> Value:
    """The strides that broadcast an array to `shape`."""
    extra = len(shape) - len(own_shape)
    if extra < 0:
        return (
            stretched(own_shape[1:], strides[1:], shape) if own_shape[0] == 1 else leave("mixes shapes that do not fit")
        )
    return (0,) * extra + each(_stretched_stride, own_shape, strides, shape[extra:])


@inline
def _stretched_stride(own: int, stride: int, length: int) -> int:
    if own == length:
        return stride
    if own != 1:
        raise ValueError
    return 0


def _axis(axis: int, ndim: int) -> int:
    return range(ndim)[axis]


@inline
def axis_of(axis: Static, ndim: Static) -> int:
    """An axis as a constant that counts from the start."""
    if is_constant(axis):
        return fold(_axis, axis, ndim)
    leave("names an axis by a variable. Write it as a number")


@inline
def for_axis(axis: Value, ndim: Static, function: Value) -> Value:
    """`function` of an axis that varies, compiled for each that it can be."""
    for at in indices(ndim):
        if range(ndim)[axis] == at:
            return function(at)
    raise IndexError


@inline
def without(sizes: Value, axis: Static) -> Value:
    return sizes[:axis] + sizes[axis + 1 :]


@inline
def replaced(sizes: Value, axis: Static, size: int) -> Value:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


@models(*(type(np.dtype(code)) for code in "?bhilqBHILQfdUS"))
class DataType:
    @inline
    def __eq__(self: Static, other: Static) -> bool:
        return fold(np.dtype.__eq__, self, other)
