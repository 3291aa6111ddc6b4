"""The rules by which settings that are not given follow from the task and the budget."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from worldwright.agents.networks.distributions import amounts_of, counts_of
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.items import item_layout
from worldwright.sources.spec import EnvSpec

_SHORT_RUN = 100_000  # steps. Up to here, compiling is most of a run, and a trial of the task would not pay
_FEW_STEPS = 400_000  # too few for a wide network or a large batch to pay
_ANNEAL_SHARE = 0.4
_MAX_KL = 0.04
_NOISE_CORRELATION = 0.8
_SECONDS_PER_WEIGHT = 2e-10  # of one sample's pass through a network, forwards and back, on a CPU core


@dataclasses.dataclass(frozen=True)
class TaskProfile:
    """What the rules know. Where `steps` is given they read no clock, so that a seed repeats a run."""

    spec: EnvSpec
    steps: int | None = 0  # the budget, or None if that is in `seconds`
    seconds: float = 0.0
    agents: int = 1  # in each row, where `spec` is one group's
    imitates: bool = False  # it starts from a function or from recorded pairs
    # The rest are from a trial of random play.
    step_seconds: float = 0.0  # of one row
    in_python: bool = False  # the interpreter steps it
    fixed_length: int | None = None  # of its episodes, if all were cut off by a time limit
    unrewarded: bool = False  # all episodes earned the same
    unsolved: bool = False  # `info` says whether an episode succeeded, and none did
    harmless: bool = False  # no episode was terminated, and their returns were not clearly negative
    needs_memory: bool = False  # earlier observations foretold what the present one could not

    def of_group(self, group: str) -> "TaskProfile":
        return dataclasses.replace(self, spec=self.spec.by_group()[group], agents=(self.spec.groups or {})[group])

    @property
    def is_short(self) -> bool:
        return self.steps is not None and self.steps <= _SHORT_RUN

    @property
    def members(self) -> list[EnvSpec]:
        """What one agent of each group sees and does."""
        spec = self.spec.for_policy()
        return list(spec.by_group().values()) or [spec]

    @functools.cached_property
    def shapes(self) -> list[Features]:
        return [feature_shapes(spec.observation_space) for spec in self.members]

    @property
    def inputs(self) -> int:
        """The most numbers that a network is given, besides pictures."""
        return max(own.measurements.size + own.indicators.size for own in self.shapes)

    @property
    def amounts(self) -> int:
        """The most continuous components of an action."""
        return max(amounts_of(spec.action_space) for spec in self.members)

    @property
    def is_robot(self) -> bool:
        """Whether it has many motors, and sensors to match."""
        return self.amounts >= 3 and self.inputs >= 10


def ppo_settings(task: TaskProfile, given: Mapping[str, Any], own_network: bool) -> dict[str, Any]:
    """A value for each of PPO's open settings. Those `given`, which are None if open, bear on the others."""
    chosen = dict(given)

    def choose(name: str, value: Any) -> Any:
        chosen[name] = value if given[name] is None else given[name]
        return chosen[name]

    # The network.
    recurrent = choose("recurrent", task.needs_memory and not task.imitates and _holds_sequences(given))
    choose("require_memory", recurrent and given["recurrent"] is None)
    layouts = [item_layout(spec.observation_space, spec.action_space) for spec in task.members]
    items = max(layout.size if layout else 0 for layout in layouts)
    items *= choose("score_items", bool(items) and not (recurrent or own_network))
    wide = (task.steps is None or task.steps >= _FEW_STEPS) and not items and (task.amounts >= 4 or task.inputs > 400)
    hidden = choose("hidden", (128, 128) if wide else (64, 64))
    choose("activation", "tanh")

    # The batch grows with the steps that the budget buys, and the passes over it with what a step costs.
    agents = sum((task.spec.groups or {}).values()) or task.agents
    pass_seconds = agents * _SECONDS_PER_WEIGHT * _weights(task, hidden, items) * (3 if recurrent else 1)
    steps = task.steps if task.steps is not None else task.seconds / (task.step_seconds + 2 * pass_seconds + 1e-6)
    few = steps < _FEW_STEPS
    rows, length, minibatch = (16, 128, 256) if few else (64, 64, 512) if steps < 1e7 else (128, 64, 1024)
    rows = choose("num_envs", max(16, rows // (1 if agents == 1 else 2 if agents < 4 else 4)))
    length = choose("rollout_steps", _whole_sequences(length, given["sequence_steps"] or 1) if recurrent else length)
    choose("sequence_steps", max(n for n in range(1, (32 if task.is_short else 64) + 1) if length % n == 0))
    choose("minibatches", 8 if task.is_short else min(max(rows * length * agents // minibatch, 4), 32))
    if task.steps is None:
        cost = task.step_seconds / max(pass_seconds, 1e-9)  # of a step, in passes
        choose("epochs", 1 if cost < 0.3 and pass_seconds > 5e-6 else 2 if cost < 8 else 4 if cost < 64 else 8)
    else:
        choose("epochs", 10 if task.is_short else 8 if few else 4 if steps < 4e6 else 2)
    choose("overlap", task.steps is None and task.in_python and not task.imitates)
    choose("separate_updates", True)

    # The optimiser. A rate that is given was most likely tuned for Adam.
    plain = task.is_short or task.imitates or own_network or given["learning_rate"] is not None
    muon = choose("optimizer", "adam" if plain else "muon") == "muon"
    choose("learning_rate", 3e-4 if task.imitates else (3e-3 if chosen["epochs"] <= 2 else 1.5e-3) if muon else 1e-3)
    choose("anneal_share", 1.0 if task.is_short else _ANNEAL_SHARE)
    # At one rate, the KL divergence of an update grows with the number of motors, and as their noise narrows.
    choose("max_kl", _MAX_KL if task.amounts >= 3 and not plain else 0.0)

    # Exploration.
    choices = any(counts_of(spec.action_space) for spec in task.members)
    # Without a bonus, a robot's noise can die out while it still only dives forward. Entropy is a sum over motors.
    for_motors = round(0.015 / task.amounts, 4) if task.is_robot else 0.0
    choose("entropy_weight", 0.0 if task.is_short or task.imitates else 0.01 if choices else for_motors)
    # Many motors at full strength topple a rigid robot, but get a soft one moving. An imitation starts near its goal.
    shaking = 0.0 if task.amounts < 3 else -0.5 if task.amounts < 6 else 0.0 if task.harmless else -1.0
    choose("initial_log_std", -1.2 if task.imitates else 0.0 if task.is_short else shaking)
    # Fresh noise at each step averages out before a hand has closed and lifted. A gait is learned faster with it.
    choose("noise_correlation", _NOISE_CORRELATION if task.is_robot and task.unsolved and not plain else 0.0)
    choose("seek_novelty", task.unrewarded and not task.imitates)

    # The discount. One that is too steep trades a return for an earlier, smaller one, as 1 - 5/T does in a store.
    horizon = min(max(task.fixed_length, 50), 100) if task.fixed_length and not task.unrewarded else 100
    choose("gamma", 0.998 if task.imitates else round(1 - 1 / horizon, 3))
    choose("gae_lambda", 0.95)
    return chosen


def actor_critic_settings(task: TaskProfile) -> dict[str, Any]:
    """A value for each open setting of DDPG, TD3 and SAC. A robot gets more data for each update, and calmer ones."""
    robot = task.is_robot and not task.spec.goals
    return {
        "num_envs": 16 if robot else 4,
        "updates_per_step": 0.25 if robot else 0.5,
        "buffer_size": 1_000_000 if robot and task.inputs <= 128 else 300_000,
        "warm_up": 500 if not robot else 5000 if task.steps is None else min(5000, max(500, task.steps // 20)),
        "learning_rate": 1e-3 if robot else 2e-3,
        "tau": 0.01 if robot else 0.02,
        "residual_critic": robot,
        "anneal_share": 1.0 if task.is_short else _ANNEAL_SHARE,
    }


def _weights(task: TaskProfile, hidden: tuple[int, ...], items: int) -> int:
    """Roughly how many multiplications one network makes."""
    pictures = sum(image.size for own in task.shapes for image in own.images)
    sizes = (task.inputs, *hidden)
    return sum(a * b for a, b in zip(sizes, hidden, strict=False)) + 100 * pictures + items * sizes[-1] ** 2


def _holds_sequences(given: Mapping[str, Any]) -> bool:
    steps, sequence = given["rollout_steps"], given["sequence_steps"]
    return not (steps and sequence) or steps % min(sequence, steps) == 0


def _whole_sequences(steps: int, sequence: int) -> int:
    return -(-steps // sequence) * sequence
