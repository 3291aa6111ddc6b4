"""Names for the types that recur. It imports no JAX."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import gymnasium

PyTree: TypeAlias = Any  # arrays in tuples, lists, dicts and records; no type checker can follow its structure
Space: TypeAlias = gymnasium.Space[Any]
GymEnv: TypeAlias = gymnasium.Env[Any, Any]
Groups: TypeAlias = Mapping[str, int] | None  # the number of agents in each group, or None for a single agent
