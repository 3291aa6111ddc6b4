"""The engine for CPUs, in Numba. `_layout` says how it is arranged, and `_stepping` is its entry."""
