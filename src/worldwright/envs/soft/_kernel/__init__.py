"""The engine for CPUs, in Numba. `layout` says how it is arranged, and `stepping` is its entry."""
