"""Running means and variances."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_CLIP = 10.0
_WORKABLE_SPREADS = (0.3, 5.0)


class Moments(NamedTuple):
    """The mean and variance of everything seen so far."""

    mean: Any  # float[...]
    variance: Any  # float[...]
    count: Any  # float[]

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        """Moments that change nothing when they normalise."""
        return cls(np.zeros(shape, np.float32), np.ones(shape, np.float32), np.zeros((), np.float32))

    def including(self, values: jax.Array, counted: jax.Array | None = None) -> "Moments":
        """These moments merged with those of `values`, [n, ...], where `counted`, bool[n] (Chan et al., 1979)."""
        where = None if counted is None else jnp.expand_dims(counted, range(1, values.ndim))
        added = len(values) if counted is None else counted.sum()
        values = values.astype(jnp.float32)
        mean = values.sum(0, where=where) / jnp.maximum(added, 1)
        variance = jnp.square(values - mean).sum(0, where=where) / jnp.maximum(added, 1)
        share, shift = added / jnp.maximum(self.count + added, 1), mean - self.mean
        merged = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(self.mean + share * shift, merged, self.count + added)

    def tempered(self) -> "Moments":
        """Moments that leave a measurement of a workable size as it is, and bring any other just to such a size."""
        least, most = _WORKABLE_SPREADS
        variance = self.variance / jnp.clip(self.variance, least**2, most**2)
        reach = most * jnp.sqrt(variance)
        return Moments(self.mean - jnp.clip(self.mean, -reach, reach), variance, self.count)

    def normalise(self, values: jax.Array) -> jax.Array:
        """`values` in standard deviations from the mean, within ±10."""
        # The relative floor keeps the rounding errors of a large constant from being magnified.
        floor = 1e-12 + 1e-10 * jnp.square(self.mean)
        return jnp.clip((values - self.mean) * jax.lax.rsqrt(self.variance + floor), -_CLIP, _CLIP)
