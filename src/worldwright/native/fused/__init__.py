"""A JAX function as one function of machine code, which any thread can call with no runtime around it.

XLA runs a step as a hundred small operations in turn, so the threads that share a kernel's rows wait through all of
them, and one environment pays for each. A fused step is the same arithmetic in a single call.
"""
