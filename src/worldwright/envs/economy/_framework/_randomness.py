"""Lets code that draws from `np.random` draw from its own economy's generator."""

import threading
from typing import Any

import numpy as np

_global: Any = np.random  # its stubs leave out the two functions that swap its bits
_lock = threading.RLock()  # there is one `np.random` for all threads


class GlobalGenerator:
    """While this context is open, `np.random` uses `rng`'s bits. The caller's own stream is put back after.

    Components written for Foundation draw from `np.random`, and expect the economy's seed to govern it.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._outer: list[np.random.BitGenerator] = []

    def __enter__(self) -> None:
        _lock.acquire()
        self._outer.append(_global.get_bit_generator())
        _global.set_bit_generator(self._rng.bit_generator)

    def __exit__(self, *_: object) -> None:
        _global.set_bit_generator(self._outer.pop())
        _lock.release()
