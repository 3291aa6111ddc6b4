"""Names for the types that recur among the agents."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray  # a new policy is built in NumPy, and then moves to the device
Metrics: TypeAlias = dict[str, jax.Array]  # scalars; NaN means that there was nothing to measure
OwnNetwork: TypeAlias = Callable[..., Any]  # a user's Equinox module, or a function from a random key to one
