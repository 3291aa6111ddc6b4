"""Whether this process was forked from one that had loaded JAX, whose threads a fork loses. It imports no JAX."""

import os
import sys

_lost_threads = False


def forked_from_jax() -> bool:
    return _lost_threads


def _after_fork() -> None:
    global _lost_threads
    _lost_threads = "jax" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
