"""The framework: what components and scenarios are written against. It imports no JAX."""
