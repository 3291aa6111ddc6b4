"""What both SIMD front ends know of LLVM's vectors, which hold one number for each of eight rows."""

from typing import Any, TypeAlias

LANES = 8
# Types that exist only inside compiled code, where Numba checks them.
Pointer: TypeAlias = Any  # to scalars or to vectors: `p[i]` reads and writes, and `at` moves it
Floats: TypeAlias = Any  # a vector, or a scalar that stands for one
# LLVM's names for Python's operators on floats.
ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}  # ordered, so false where either side is NaN


def intrinsic_name(function: str, element: str = "f32") -> str:
    """The vector form of one of LLVM's element-wise functions, such as "sqrt"."""
    return f"llvm.{function}.v{LANES}{element}"
