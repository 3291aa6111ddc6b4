"""How the settings and arrays of earlier runs differ from today's."""

import re
from typing import Any

import numpy as np

from worldwright.core.spaces.plain import MASK

# By format: each name that a record declares today (see `core.naming.stored`), with the one that it had then.
EARLIER_NAMES: dict[int, dict[str, str]] = {
    1: {
        # optimisers and normalisers
        "optimizer": "optimiser",
        "actor_optimizer": "actor_optimiser",
        "critic_optimizer": "critic_optimiser",
        "actor_critic_optimizer": "optimiser/1",
        "observation_stats": "observations",
        "return_stats": "returns",
        # networks
        "convolution": "patterns",
        "mlp": "rest",
        "input_gates": "from_input",
        "memory_gates": "from_memory",
        "representation": "reader",
        "dynamics_hidden": "dynamics/0",
        "dynamics_output": "dynamics/1",
        "prediction_hidden": "prediction/0",
        "prediction_output": "prediction/1",
        "reward_head": "consequences",
        # replay
        "episode_ids": "episodes",
        "current_episode_ids": "current",
        "max_priority": "highest",
        "action_weights": "weights",
        "random_move": "wandered",
        "next_value": "value_after",
        # tabular agents
        "next_action": "promised",
        "bootstrap_value": "tail",
        "pending": "waiting",
        # the loop and compiled batches
        "second_to_move": "second",
        "start_obs": "0",
        "start_state": "1",
    },
}

# By format: the prefix of arrays that may be missing, and then start at zero, or may have no place any more. Hindsight
# stores the numbers in a stateful environment's `info`, and format 1 chose them otherwise: it left out nested ones.
# Nor could a group be frozen then.
OPTIONAL_ARRAYS: dict[int, tuple[str, ...]] = {1: ("replay/steps/info/", "phases/")}
_OBSERVATIONS = re.compile(r"(^|/)(obs|next_obs|spare/0)(/|$)")


def is_dropped(name: str, wanted: list[str], version: int) -> bool:
    """Whether an array is of a group that has a single action. Format 1 gave such a group networks."""
    group = re.match(r"(policies|learners)/[^/]+/", name)
    return version == 1 and group is not None and not any(other.startswith(group[0]) for other in wanted)


# By agent: what a run that recorded no value for a setting was trained with.
_UNRECORDED_SETTINGS: dict[str, dict[str, Any]] = {
    **{name: {"anneal_share": 1.0, "residual_critic": False} for name in ("ddpg", "td3", "sac")},
    "ppo": {
        "optimizer": "adam",
        "anneal_share": 1.0,
        "max_kl": 0.0,
        "noise_correlation": 0.0,
        "seek_novelty": False,
        "score_items": False,
        "overlap": False,
        "separate_updates": False,
        "require_memory": False,
    },
}


def with_all_settings(data: dict[str, Any]) -> dict[str, Any]:
    """A run's or a saved policy's description, with the settings that its agent has gained since."""
    gained = {
        name: x for name, x in _UNRECORDED_SETTINGS.get(data["agent"], {}).items() if name not in data["settings"]
    }
    return data | {"settings": data["settings"] | gained}


def migrated(name: str, wanted: Any, arrays: dict[str, Any], version: int) -> Any:
    """Take the array for `name` out of `arrays`, or give None.

    Format 1's observations had no mask from `info` or `action_masks`, so those steps count as having forbidden nothing.
    It held 64-bit integers as int32, where they are now floats.
    """
    if version == 1 and name.startswith("group_returns/"):  # so the episodes under way are left out of that metric
        return np.full(wanted.shape, np.nan, wanted.dtype)
    if version > 1 or not _OBSERVATIONS.search(name):
        return arrays.pop(name, None)
    stem, _, last = name.rpartition("/")
    array = arrays.pop(name if name in arrays or last != "observation" else stem, None)
    if array is None:
        return np.ones(wanted.shape, wanted.dtype) if last == MASK else None
    return np.asarray(array, wanted.dtype) if array.dtype == np.int32 and wanted.dtype.kind == "f" else array
