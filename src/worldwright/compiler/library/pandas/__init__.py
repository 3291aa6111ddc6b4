"""pandas. It is never imported here: an object of its classes shows that the user has done so."""

from worldwright.compiler.library.pandas import tables, times  # noqa: F401
