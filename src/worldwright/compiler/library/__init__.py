"""What stands in for Python's built-ins, its standard library, NumPy, SciPy and pandas, in the Python that is compiled.

Importing a module here registers its models and replacements. See `worldwright.compiler.models`.
"""

from worldwright.compiler.library import (  # noqa: F401
    builtins,
    deques,
    dicts,
    formatting,
    integration,
    iterators,
    lists,
    mathematics,
    numbers,
    numpy,
    objects,
    pandas,
    random,
    scipy,
    sets,
    standard,
    strings,
    times,
    tuples,
)
