"""Options for XLA. Compiling is most of a short run."""

from typing import Any

import jax

# For a program of many small operations. JAX 0.10's older code generator takes a third less time, and its
# code is as fast; later versions have only the new one.
QUICKLY: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

# Spreading each small elementwise operation over threads makes a network's update three times slower on a CPU.
ONE_THREAD_EACH: dict[str, Any] = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}

# For a program that runs once, or on a few rows: it compiles in half the time again.
UNOPTIMISED: dict[str, Any] = QUICKLY | {"xla_backend_optimization_level": 0}
