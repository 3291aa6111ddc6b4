"""Random numbers for machine code. Each row is seeded from its own key, so threads cannot change a result."""

import ctypes
import threading

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_local = threading.local()
_jitable = register_jitable(_nrt=False, no_cfunc_wrapper=True)  # nothing here allocates, so nothing counts references


@_jitable
def _mix(x: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@_jitable
def uniform(state: NDArray[np.uint64]) -> np.float64:
    """A draw from [0, 1) by SplitMix64, whose `state` is uint64[1]."""
    state[0] += _INCREMENT
    return np.int64(_mix(state[0]) >> np.uint64(11)) * 2.0**-53


def thread_generator(slot: int) -> tuple[np.random.Generator, NDArray[np.uint64]]:
    """One of this thread's SFC64 generators, and a view of its state for `reseed`."""
    generators = vars(_local).setdefault("generators", {})
    if slot not in generators:
        bits = np.random.SFC64(0)
        state = np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(bits.ctypes.state_address))
        generators[slot] = np.random.Generator(bits), state
    return generators[slot]


@_jitable
def reseed(state: NDArray[np.uint64], key: NDArray[np.uint32]) -> np.uint32:
    """Fill SFC64's four words from a JAX key with SplitMix64. Also gives a seed for Numba's global generators."""
    seed = np.uint64(0)
    for i in range(0, len(key), 2):  # mixed between pairs, since the halves of an "rbg" key may be equal
        seed = _mix(seed) ^ (np.uint64(key[i]) << np.uint64(32) | np.uint64(key[min(i + 1, len(key) - 1)]))
    for i in range(4):
        seed += _INCREMENT
        state[i] = _mix(seed)
    state[4] = 0  # half of a draw that NumPy keeps for the next 32-bit request
    return np.uint32(state[0] >> np.uint64(32))
