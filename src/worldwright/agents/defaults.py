"""The rules by which settings that are not given follow from the task."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from worldwright.sources.spec import EnvSpec


@dataclasses.dataclass(frozen=True)
class TaskProfile:
    """What the rules know of a task and its budget."""

    spec: EnvSpec

    def of_group(self, group: str) -> "TaskProfile":
        return dataclasses.replace(self, spec=self.spec.by_group()[group])


def ppo_settings(task: TaskProfile, given: Mapping[str, Any], own_network: bool) -> dict[str, Any]:
    return {
        "num_envs": 16,
        "rollout_steps": 128,
        "epochs": 10,
        "minibatches": 8,
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "anneal_share": 1.0,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
        "seek_novelty": False,
        "initial_log_std": 0.0,
        "hidden": (64, 64),
        "activation": "tanh",
        "score_items": False,
        "recurrent": False,
        "overlap": False,
        "separate_updates": True,
    }
