"""Options for XLA."""

from typing import Any

# For a program that runs once, or on one row: it compiles in half the time.
UNOPTIMISED: dict[str, Any] = {"xla_backend_optimization_level": 0}
