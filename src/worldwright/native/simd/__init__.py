"""SIMD over the rows of a batch: inside Numba code (`numba`), or from a program that also runs as JAX (`program`)."""
