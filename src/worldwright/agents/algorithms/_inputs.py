"""From an observation to a network's inputs, for every policy that has a network."""

import dataclasses
from typing import NamedTuple, Self

import jax

from worldwright.agents.networks.distributions import legal_actions
from worldwright.agents.networks.features import Features, feature_shapes, features_of
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.policy import Policy
from worldwright.core.naming import stored
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec


class Inputs(NamedTuple):
    """One observation's normalised features, and its action mask."""

    features: Features
    mask: jax.Array | None


@stored("observation_stats")
class NormalizingPolicy(Policy):
    """A policy that normalises its observations by their running mean and variance."""

    observation_stats: RunningMeanStd | None  # of the features' measurements

    def _inputs(self, obs: PyTree) -> Inputs:
        features = self._features(obs).normalized(self._normalizer())
        return Inputs(features, legal_actions(self.action_space, obs))

    def _features(self, obs: PyTree) -> Features:
        return features_of(self.observation_space, self._seen(obs))

    def _normalizer(self) -> RunningMeanStd | None:
        return self.observation_stats

    def _with_observations(self, obs: PyTree, counted: jax.Array) -> Self:
        """This policy with `obs` added to its statistics where `counted`, which has their leading axes, is true."""
        if self.observation_stats is None:
            return self
        flat = jax.tree.map(lambda x: x.reshape(counted.size, *x.shape[counted.ndim :]), obs)
        measurements = jax.vmap(self._features)(flat).measurements
        return dataclasses.replace(
            self, observation_stats=self.observation_stats.updated(measurements, counted.ravel())
        )


def new_observation_stats(spec: EnvSpec, enabled: bool) -> RunningMeanStd | None:
    """The statistics of a new `NormalizingPolicy`."""
    return RunningMeanStd.empty(feature_shapes(spec.observation_space).measurements.shape) if enabled else None
