"""Two ways to run one statement of the physics: as JAX arrays, and as SIMD machine code."""
