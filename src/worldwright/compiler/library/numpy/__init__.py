"""NumPy. An array's class holds its dtype and its number of axes, so both are known while compiling."""

from worldwright.compiler.library.numpy import (  # noqa: F401
    algebra,
    calling_out,
    complexes,
    conversion,
    creation,
    elementwise,
    indexing,
    legacy_random,
    random,
    reductions,
    shapes,
    sorting,
)
