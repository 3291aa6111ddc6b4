"""What both SIMD front ends know of LLVM's vectors, which hold one number for each of eight rows."""

LANES = 8
# LLVM's names for Python's operators on floats.
ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}  # ordered, so false where either side is NaN


def intrinsic_name(function: str, element: str = "f32") -> str:
    """The vector form of one of LLVM's element-wise functions, such as "sqrt"."""
    return f"llvm.{function}.v{LANES}{element}"
