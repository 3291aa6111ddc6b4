"""Options for XLA on a CPU, where compiling is most of a short run. On an accelerator they are all empty."""

import importlib.metadata
import importlib.util
from typing import Any

import jax


def _is_cpu_only() -> bool:
    """Whether JAX will compute on a CPU. Asking it would start its devices, before the user has configured them."""
    if platforms := jax.config.values["jax_platforms"]:
        return bool(platforms.split(",")[0] == "cpu")
    plugins = importlib.metadata.entry_points(group="jax_plugins")
    return not (plugins or importlib.util.find_spec("jax_plugins") or importlib.util.find_spec("libtpu"))


FOR_CPU = _is_cpu_only()

# For a program of many small operations. JAX 0.10's older code generator takes a third less time, and its
# code is as fast; later versions have only the new one.
QUICKLY: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if FOR_CPU and jax.__version_info__ < (0, 11) else {}

# Spreading each small elementwise operation over threads makes a network's update three times slower on a CPU.
ONE_THREAD_EACH: dict[str, Any] = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if FOR_CPU else {}

# For a network's update. XLA otherwise leaves half of each vector unused where the CPU has AVX-512.
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512} if FOR_CPU else {}

# For a program that runs once, or on a few rows: it compiles in half the time again.
UNOPTIMISED: dict[str, Any] = QUICKLY | {"xla_backend_optimization_level": 0} if FOR_CPU else {}
