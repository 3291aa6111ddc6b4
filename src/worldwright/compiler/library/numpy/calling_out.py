"""Calling, in the interpreter, the pure functions of NumPy and SciPy that the library does not stand in for.

The arguments cross as words, and arrays as read-only views. The result's type is guessed while compiling, from a call
on made-up arguments. A result of another type is noted, and its step leaves, so that the next build takes it.
"""

import _thread
import ctypes
import itertools
import struct
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    bits_as,
    block_of,
    call_c,
    cast,
    copy_bytes,
    decayed,
    each,
    fold,
    from_type,
    is_constant,
    is_fixed,
    is_opaque,
    keyword_names,
    leave,
    load,
    make,
    raw,
    store,
)
from worldwright.compiler.kinds import NUMBERS as CLASSES
from worldwright.compiler.kinds import SAME_NUMBERS
from worldwright.compiler.library.numbers import FLOATS, NUMBERS
from worldwright.compiler.library.numpy.arrays import MOST_AXES, Array, blank
from worldwright.compiler.library.tuples import indices
from worldwright.compiler.models import (
    CALLS_PYTHON,
    EXAMPLES,
    RARELY,
    Record,
    Static,
    Symbol,
    Unsupported,
    Value,
    helper,
    inline,
    resolves,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
_NUMBER, _ARRAY, _TUPLE, _LIST, _TEXT, _CONSTANT, _HANDLE = range(7)  # each value's first word
_RAISED, _UNFORESEEN = 0, 1  # or else the interpreter gives the address of the result's words
_CALL = Symbol(CALLS_PYTHON)
_DOUBLE, _WORD = struct.Struct("d"), struct.Struct("q")
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize // 2)).from_address(8)).toreadonly()  # by address, less 8
_constants: list[Any] = []  # that compiled code names by their place
_sites: dict[Any, "_Site"] = {}
_latest = threading.local()  # keeps a result alive until compiled code has copied it


# In compiled code


@helper
@inline
def call_python(function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return _one_type_each(keyword_names(keywords), (function,), *arguments, *keywords.values())


@inline
def _one_type_each(names: Static, given: Value, *rest: Value) -> Value:
    if rest:
        return _with_next(names, given, rest[0], rest[1:])
    site, forms = fold(_site, _sketch(given), names)
    return _result(_called(site[0], given), forms)


@helper
@inline
def python_method(owner: Value, name: Static) -> Value:
    return make(_Method, owner, name)


class _Method(Record):
    owner: Value
    name: Value

    @inline
    def __call__(self: Value, /, *arguments: Value, **keywords: Value) -> Value:
        return call_python(_call_method, self.owner, self.name, *arguments, **keywords)


@inline
@specialised
def _with_next(names: Static, given: Value, first: Value, rest: Value) -> Value:
    return _one_type_each(names, (*given, first), *rest)


@inline
def _sketch(value: Value) -> Value:
    """What is known of a value while compiling, as a constant."""
    if isinstance(value, tuple) and is_fixed(value):
        return _TUPLE, each(_sketch, value)
    if is_constant(value) and not isinstance(value, np.ndarray | list):
        return _CONSTANT, value
    return (_HANDLE, type(value)) if is_opaque(value) else from_type(_sketch_of_type, value)


def _called(site: int, given: Value) -> int:
    words: list[int] = []
    _write(words, given)
    block = raw(8 * len(words))
    for at, word in enumerate(words):
        store(block, 8 * at, word)
    if (result := call_c(_CALL, int, site, address(block), len(words))) == _RAISED:
        leave("calls a function that raises, changes its arguments, or gives a view of them")
    return result if result != _UNFORESEEN else leave(RARELY + "a result whose type was not foreseen")


@specialised
def _write(words: Value, value: Value) -> None:
    if isinstance(value, NUMBERS):
        number = decayed(value)
        bits = bits_as(int, cast(float, number)) if isinstance(number, FLOATS) else cast(int, number)
        words.extend((_NUMBER, fold(_code, type(number)), bits))
    elif isinstance(value, np.ndarray):
        code = fold(_code, value.scalar)
        words.extend((_ARRAY, code, value.ndim, address(value.block) + value.offset, *value.shape, *value.strides))
    elif isinstance(value, str):
        words.extend((_TEXT, len(value)))
        words.extend(map(ord, value))
    elif isinstance(value, tuple | list):
        words.extend((_LIST if isinstance(value, list) else _TUPLE, len(value)))
        for part in value:
            _write(words, part)
    elif is_opaque(value):
        words.extend((_HANDLE, address(block_of(value)) - 16))
    else:
        words.extend((_CONSTANT, int(fold(_constant, value)[0])))


@inline
def _result(words: int, forms: Static) -> Value:
    for which in indices(len(forms)):
        if which == len(forms) - 1 or load(int, words, 0) == which:
            return _read(words + 8, forms[which])
    leave(RARELY + "a result whose type was not foreseen")


def _read(words: int, form: Static) -> Value:
    if form[0] == _NUMBER:
        return cast(form[1], load(float if issubclass(form[1], FLOATS) else int, words, 0))
    if form[0] == _ARRAY:
        made = blank(form[1], each(lambda axis: load(int, words, 8 + 8 * axis), indices(form[2])))
        copy_bytes(made.block, 0, load(int, words, 0), 0, made.size * made.step)
        return made
    parts = each(lambda at: _read(words + 8 * fold(_width, form[2][:at]), form[2][at]), indices(len(form[2])))
    return parts if form[1] is tuple else list(parts) if form[1] is list else make(form[1], *parts)


# While compiling


class _Site:
    """Calls of one function with one kind of arguments."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names, self.seen = names, list[Any]()  # the forms of the results that there have been

    def call(self, given: tuple[Any, ...]) -> Any:
        function, *values = given
        count = len(values) - len(self.names)
        return function(*values[:count], **dict(zip(self.names, values[count:], strict=True)))

    def guess(self, sketch: Any) -> tuple[Any, ...]:
        for size in (3, 2, 4, 1):
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    result = self.call(_made_up(sketch, size))
            except Exception:  # made-up arguments may well be invalid
                continue
            return (_form(result),)
        return ()


def _site(sketch: Any, names: tuple[str, ...]) -> tuple[np.ndarray, tuple[Any, ...]]:
    """A number for the call and the forms that it is compiled for. The number is data, so a cached build takes any."""
    site = _sites.setdefault((repr(sketch), *map(id, _constants_in(sketch)), names), _Site(names))
    forms = tuple(site.seen) or site.guess(sketch)
    return _constant((site, forms)), forms


def _constants_in(sketch: Any) -> Iterator[Any]:
    if sketch[0] == _TUPLE:
        yield from itertools.chain.from_iterable(map(_constants_in, sketch[1]))
    elif sketch[0] == _CONSTANT and not isinstance(sketch[1], (*NUMBERS, str)):
        yield sketch[1]


def _code(cls: type) -> int:
    return CLASSES.index(cls)


def _constant(value: Any) -> np.ndarray:
    _constants.append(value)
    return np.array([len(_constants) - 1])


def _sketch_of_type(outline: tuple[Any, ...]) -> tuple[Any, ...]:
    entry = outline[-1] if outline else float
    if isinstance(entry, tuple):
        parts = tuple(map(_sketch_of_type, entry[1:]))
        return (_TUPLE, parts) if entry[0] == "fields" else (_LIST, parts[0])
    if issubclass(entry, Array) and entry.scalar is not str:
        return _ARRAY, entry.dtype, entry.ndim
    if issubclass(entry, (*NUMBERS, str)):
        return _NUMBER, SAME_NUMBERS.get(entry, float)
    raise Unsupported(
        f"passes a {entry.__name__} to a function that is not compiled. Only numbers and arrays can be passed to those"
    )


def _made_up(sketch: Any, size: int) -> Any:
    code, first = sketch[:2]
    if code == _ARRAY:
        shape = (size,) * sketch[2]
        whole = np.arange(size ** sketch[2]).reshape(shape) % size  # valid as indices
        return (whole if first.kind != "f" else (whole + 1) / 5 + (np.eye(size) if shape[1:] else 0)).astype(first)
    if code in (_TUPLE, _LIST):
        return tuple(_made_up(part, size) for part in first) if code == _TUPLE else [_made_up(first, size)] * size
    return EXAMPLES[first] if code == _HANDLE else first if code == _CONSTANT else first(1)


def _form(result: Any) -> tuple[Any, ...]:
    if cls := SAME_NUMBERS.get(type(result)):
        return _NUMBER, cls
    if type(result) is np.ndarray and result.dtype.type in SAME_NUMBERS and result.ndim <= MOST_AXES:
        return _ARRAY, np.dtype(SAME_NUMBERS[result.dtype.type]), result.ndim
    if (type(result) in (tuple, list) or hasattr(result, "_fields")) and len(result) <= 12:
        return _TUPLE, type(result), tuple(map(_form, result))
    what = f"an array of {result.dtype}" if isinstance(result, np.ndarray) else f"a {type(result).__name__}"
    raise Unsupported(f"calls a function that is not compiled, and that gives {what}. Call it in __init__")


def _width(forms: tuple[Any, ...]) -> int:
    return sum(1 if form[0] == _NUMBER else 1 + form[2] if form[0] == _ARRAY else _width(form[2]) for form in forms)


# In the interpreter, during a step


def _call_method(owner: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*arguments, **keywords)


def _decoded(words: Iterator[int]) -> Any:
    code, first = next(words), next(words)
    if code == _ARRAY:
        ndim, start = next(words), next(words)
        shape, strides = tuple(itertools.islice(words, ndim)), tuple(itertools.islice(words, ndim))
        return np.ndarray(shape, CLASSES[first], _MEMORY, start - 8, strides)
    if code == _NUMBER:
        cls, bits = CLASSES[first], next(words)
        return cls(_DOUBLE.unpack(_WORD.pack(bits))[0] if issubclass(cls, FLOATS) else bits)
    if code in (_TUPLE, _LIST):
        parts = [_decoded(words) for _ in range(first)]
        return parts if code == _LIST else tuple(parts)
    if code == _TEXT:
        return "".join(map(chr, itertools.islice(words, first)))
    return _constants[first] if code == _CONSTANT else ctypes.cast(first, ctypes.py_object).value


def _encoded(result: Any, kept: list[bytes]) -> bytes:
    if isinstance(result, np.ndarray):
        if not result.flags.writeable:
            raise ValueError  # a view of an argument, which a copy would not follow
        return struct.pack(f"{1 + result.ndim}q", _kept(result.tobytes(), kept), *result.shape)
    if isinstance(result, tuple | list):
        return b"".join([_encoded(part, kept) for part in result])
    return (_DOUBLE if isinstance(result, FLOATS) else _WORD).pack(int(result) if type(result) is np.bool_ else result)


def _kept(data: bytes, kept: list[bytes]) -> int:
    """The address of its contents."""
    kept.append(data)
    return id(data) + bytes.__basicsize__ - 1


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
def _serve(number: int, start: int, count: int) -> int:
    try:
        site, forms = _constants[number]
        result = site.call(_decoded(iter(struct.unpack_from(f"{count}q", _MEMORY, start - 8))))
        if (form := _form(result)) not in site.seen:
            site.seen.append(form)
        if form not in forms:
            return _UNFORESEEN
        _latest.kept = kept = list[bytes]()
        return _kept(_WORD.pack(forms.index(form)) + _encoded(result, kept), kept)
    except KeyboardInterrupt:
        _thread.interrupt_main()
    except Exception:  # the interpreter takes the step, and raises it again
        pass
    return _RAISED


@resolves(CALLS_PYTHON.partition(":")[0])
def _address(name: str) -> int:
    return int(ctypes.cast(_serve, ctypes.c_void_p).value or 0)
