"""Running means and variances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.types import Array
from worldwright.core.naming import stored

_CLIP = 10.0
_TEMPERED_STD_RANGE = (0.3, 5.0)


@stored("mean", "variance", "count")
class RunningMeanStd(NamedTuple):
    """The mean and variance of everything seen so far."""

    mean: Array  # float[...]
    variance: Array  # float[...]
    count: Array  # type: ignore[assignment]  # float[]

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "RunningMeanStd":
        """Statistics of no data: mean 0 and variance 1."""
        return cls(np.zeros(shape, np.float32), np.ones(shape, np.float32), np.zeros((), np.float32))

    def updated(self, values: jax.Array, counted: jax.Array | None = None) -> "RunningMeanStd":
        """Merge in `values`, [n, ...], where `counted`, bool[n], is true (Chan et al., 1979)."""
        where = None if counted is None else jnp.expand_dims(counted, range(1, values.ndim))
        added = len(values) if counted is None else counted.sum()
        values = values.astype(jnp.float32)
        mean = values.sum(0, where=where) / jnp.maximum(added, 1)
        variance = jnp.square(values - mean).sum(0, where=where) / jnp.maximum(added, 1)
        share, shift = added / jnp.maximum(self.count + added, 1), mean - self.mean
        merged = (1 - share) * (self.variance + share * shift**2) + share * variance
        return RunningMeanStd(self.mean + share * shift, merged, self.count + added)

    def tempered(self) -> "RunningMeanStd":
        """Statistics that rescale only as far as a standard deviation from 0.3 to 5, and a mean within ±5."""
        least, most = _TEMPERED_STD_RANGE
        variance = self.variance / jnp.clip(self.variance, least**2, most**2)
        reach = most * jnp.sqrt(variance)
        return RunningMeanStd(self.mean - jnp.clip(self.mean, -reach, reach), variance, self.count)

    def normalize(self, values: jax.Array) -> jax.Array:
        """`values` in standard deviations from the mean, within ±10."""
        # The relative floor keeps the rounding errors of a large constant from being magnified.
        floor = 1e-12 + 1e-10 * jnp.square(self.mean)
        return jnp.clip((values - self.mean) * jax.lax.rsqrt(self.variance + floor), -_CLIP, _CLIP)
