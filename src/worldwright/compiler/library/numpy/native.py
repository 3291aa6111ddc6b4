"""NumPy's own machine code, which gives exactly its results: ufuncs' loops, sorts, dot products and samplers.

The structures that are read here are those of NumPy's public C interface.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from worldwright.compiler.models import Symbol, Unsupported, resolves

_ARRAY_FUNCTIONS = 365  # `PyDataType_GetArrFuncs`, in the table of the C interface
_HOMES = ("numpy", "scipy.special")  # of ufuncs whose loops need no interpreter
_PLACES = {"dot": 27, "sort": 33, "argsort": 36}  # words of `PyArray_ArrFuncs`


class _Ufunc(ctypes.Structure):
    """The fields of `PyUFuncObject` that follow those of every object."""

    _fields_ = [
        ("counts", ctypes.c_int * 4),
        *((name, ctypes.POINTER(ctypes.c_ssize_t)) for name in ("functions", "data")),
    ]


def loop(ufunc: np.ufunc, *dtypes: np.dtype[Any]) -> tuple[Symbol, Symbol]:
    """A ufunc's inner loop for these dtypes of its inputs and its output, and one more than its last argument."""
    home = next((name for name in _HOMES if getattr(sys.modules.get(name), ufunc.__name__, None) is ufunc), None)
    name = f"{home} {ufunc.__name__} {''.join(dtype.char for dtype in dtypes[:-1])}->{dtypes[-1].char}"
    if not home or name.split()[2] not in ufunc.types or not _from_ufunc(name):
        raise Unsupported(f"applies {ufunc.__name__} to {dtypes[0]}, which is not compiled")
    return Symbol(f"loop:{name}"), Symbol(f"loop data:{name}")


@resolves("loop")
def _from_ufunc(name: str, field: str = "functions") -> int:
    home, own, types = name.split()
    ufunc = getattr(sys.modules[home], own)
    table = getattr(_Ufunc.from_address(id(ufunc) + object.__basicsize__), field)
    return int(table[ufunc.types.index(types)]) if table else 0


@resolves("loop data")
def _loop_data(name: str) -> int:
    return _from_ufunc(name, "data") + 1  # a symbol's address cannot be 0


def dtype_function(name: str, dtype: np.dtype[Any]) -> Symbol:
    if dtype.kind not in "biuf" or not _from_dtype(f"{name} {dtype.char}"):
        raise Unsupported(f"needs `{name}` of an array of {dtype}, which is not compiled")
    return Symbol(f"dtype:{name} {dtype.char}")


@resolves("dtype")
def _from_dtype(name: str) -> int:
    words = ctypes.POINTER(ctypes.c_ssize_t)
    opened = ctypes.PYFUNCTYPE(words, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    interface = opened(np._core._multiarray_umath._ARRAY_API, None)
    function, code = name.split()
    return int(
        ctypes.PYFUNCTYPE(words, ctypes.py_object)(interface[_ARRAY_FUNCTIONS])(np.dtype(code))[_PLACES[function]]
    )


@functools.cache
def _samplers() -> ctypes.CDLL:
    return ctypes.CDLL(np.random._generator.__file__)


@resolves("sampler")
def _sampler(name: str) -> int:
    if not hasattr(_samplers(), f"random_{name}"):
        raise Unsupported(f"draws with NumPy's `{name}`, which this build of NumPy does not export")
    return int(np.frombuffer(getattr(_samplers(), f"random_{name}"), np.intp)[0])
